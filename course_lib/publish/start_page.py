"""The page that JupyterLab opens on: the course map."""

from collections.abc import Collection

import nbformat
from nbformat import NotebookNode

from course_lib.assignments import LABS, Assignment
from course_lib.publish.notebooks import assemble
from course_lib.syllabus import LESSONS, PARTS, PRIMER, Lesson

_WELCOME = f"""\
# Recurrent statistical models

Fifteen lessons, and one idea: **a recursion forwards computes a value, and a recursion backwards computes
what the future says about the present.** You will meet it as back-propagation through time, as the Kalman
smoother, as the adjoint of an ODE, and as the Lagrange multipliers of an SDE. You need linear algebra,
probability and NumPy: test yourself with the one-page [primer](notebooks/{PRIMER}.ipynb).
"""
_HOW_TO_WORK = """
Open a lesson, choose **Run ▸ Run All Cells**, and read from
the top. When it asks you to predict, write your guess down before you touch the slider. Then work its
exercises: `check(answer)` tells you what works and where to look next. Before you hand a set in, save it
and run `course check exercises/01_sequences.ipynb` in a terminal, to see the marks that the grader will give.
The [guide for students](docs/students.md) explains the rest. Keep the [notation table](docs/notation.md) at hand."""


def start_page(
    available: Collection[Lesson] = LESSONS, advice: str = _HOW_TO_WORK, own: Collection[str] = ()
) -> NotebookNode:
    """The map of all fifteen lessons and the labs, with links to those that are available."""

    def row(lesson: Lesson) -> str:
        if lesson not in available:
            return f"| {lesson.number} | {lesson.title} | {lesson.question} | |"
        links = (
            f"[{lesson.title}](notebooks/{lesson.name}.ipynb)",
            f"[exercises](exercises/{lesson.name}.ipynb)",
        )
        return f"| {lesson.number} | {links[0]} | {lesson.question} | {links[1]} |"

    def lab_row(lab: Assignment) -> str:
        title = f"[{lab.title}](exercises/{lab.name}.ipynb)" if lab.lesson in available else lab.title
        return f"| | **Lab {lab.name.partition('_')[0].removeprefix('lab')}** | {title} | |"

    def rows(lesson: Lesson) -> str:
        return "\n".join([row(lesson), *(lab_row(lab) for lab in LABS if lab.lesson == lesson)])

    header = "| | Lesson | The question | |\n|:--|:--|:--|:--|\n"
    parts = [f"## {title}\n\n{header}" + "\n".join(map(rows, lessons)) for title, lessons in PARTS.items()]
    if own:
        parts.append(
            "## From your instructor\n\n" + "\n".join(f"- [{x}](exercises/{x}/{x}.ipynb)" for x in own)
        )
    return assemble([nbformat.v4.new_markdown_cell(text) for text in (_WELCOME + advice, *parts)])
