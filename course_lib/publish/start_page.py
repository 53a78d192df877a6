"""The page that JupyterLab opens on: the course map."""

from collections.abc import Collection

import nbformat
from nbformat import NotebookNode

from course_lib.publish.notebooks import assemble
from course_lib.syllabus import LESSONS, PARTS, Lesson

_WELCOME = """\
# Recurrent statistical models

Fifteen lessons, and one idea: **a recursion forwards computes a value, and a recursion backwards computes
what the future says about the present.** You will meet it as back-propagation through time, as the Kalman
smoother, as the adjoint of an ODE, and as the Lagrange multipliers of an SDE. You need linear algebra,
probability and NumPy.
"""
_HOW_TO_WORK = """
Open a lesson, choose **Run ▸ Run All Cells**, and read from
the top. When it asks you to predict, write your guess down before you touch the slider. Then work its
exercises: `check(answer)` tells you what works and where to look next.
Keep the [notation table](docs/notation.md) at hand."""


def start_page(available: Collection[Lesson] = LESSONS, advice: str = _HOW_TO_WORK) -> NotebookNode:
    """The map of all fifteen lessons, with links to those that are available."""

    def row(lesson: Lesson) -> str:
        if lesson not in available:
            return f"| {lesson.number} | {lesson.title} | {lesson.question} | |"
        links = (
            f"[{lesson.title}](notebooks/{lesson.name}.ipynb)",
            f"[exercises](exercises/{lesson.name}.ipynb)",
        )
        return f"| {lesson.number} | {links[0]} | {lesson.question} | {links[1]} |"

    header = "| | Lesson | The question | |\n|:--|:--|:--|:--|\n"
    parts = [f"## {title}\n\n{header}" + "\n".join(map(row, lessons)) for title, lessons in PARTS.items()]
    return assemble([nbformat.v4.new_markdown_cell(text) for text in (_WELCOME + advice, *parts)])
