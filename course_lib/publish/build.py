"""Keep the built notebooks level with their sources, without ever overwriting someone's edits.

A built notebook carries the hash of its cells as the source gave them. So running or answering it does not put it
behind, and an edit to its text, tags or slide types can be seen.
"""

import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import nbformat
from nbformat import NotebookNode

from course_lib.assignments import LABS, Assignment, assignments_for
from course_lib.publish.notebooks import Edition, assemble, fingerprint, from_source, own_notebook
from course_lib.syllabus import LESSONS, PARTS, PRIMER, Lesson

State = Literal["current", "behind", "edited"]
FOLDERS: dict[Edition, tuple[str, str]] = {  # where the source is, and where the notebook goes
    "lesson": ("notebooks/src", "notebooks"),
    "exercises": ("solutions/src", "exercises"),
    "solutions": ("solutions/src", "solutions"),
}
_HOW_IT_IS_MARKED = """

**Marks.** An answer must do its own work. The tape, the checks' helpers and the library's version of what is asked
are refused, and so is a derivative measured by nudging: use those to test your answer, outside the function. Before
you hand in, save this notebook and run `course check exercises/{name}.ipynb` in a terminal, in the course folder.
The [guide for students](../docs/students.md) explains the rest."""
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


class Hashes(NamedTuple):
    built: str | None  # a notebook's fingerprint when it was built, if it was
    now: str


def hashes(content: bytes) -> Hashes:
    try:
        notebook = nbformat.reads(content.decode("utf-8-sig"), as_version=4)
        return Hashes(notebook.metadata.get("course", {}).get("built"), fingerprint(notebook.cells))
    except (ValueError, AttributeError, nbformat.ValidationError):
        return Hashes(None, hashlib.sha256(content).hexdigest())  # not ours to judge


def has_edits(path: Path) -> bool:
    return path.is_file() and len(set(hashes(path.read_bytes()))) > 1


def state_of(path: Path, fresh: NotebookNode) -> State:
    """How the file stands to a notebook just built. "edited" is behind, and holds work that must be kept."""
    if not path.exists():
        return "behind"
    built, now = hashes(path.read_bytes())
    if built == fresh.metadata.course.built:
        return "current"
    return "behind" if now in (built, fresh.metadata.course.built) else "edited"


def as_bytes(notebook: NotebookNode) -> bytes:
    return (nbformat.writes(notebook) + "\n").encode()


def start_page(
    available: Collection[Lesson] = LESSONS, advice: str = _HOW_TO_WORK, own: Collection[str] = ()
) -> NotebookNode:
    """The map of all fifteen lessons and the labs, with links to those that are available."""
    parts = [_WELCOME + advice]
    for part, lessons in PARTS.items():
        lines = [f"## {part}\n\n| | Lesson | The question | |\n|:--|:--|:--|:--|"]
        for lesson in lessons:
            here = lesson in available
            title = f"[{lesson.title}](notebooks/{lesson.name}.ipynb)" if here else lesson.title
            exercises = f"[exercises](exercises/{lesson.name}.ipynb) " if here else ""
            lines.append(f"| {lesson.number} | {title} | {lesson.question} | {exercises}|")
            for lab in (lab for lab in LABS if lab.lesson == lesson):
                title = f"[{lab.title}](exercises/{lab.name}.ipynb)" if here else lab.title
                lines.append(f"| | **Lab {lab.name.partition('_')[0][3:]}** | {title} | |")
        parts.append("\n".join(lines))
    links = [f"- [{name}](exercises/{name}/{name}.ipynb)" for name in own]
    parts += ["\n".join(["## From your instructor\n", *links])] if own else []
    return assemble([nbformat.v4.new_markdown_cell(text) for text in parts])


def notebooks_of(root: Path, lessons: Collection[Lesson] = LESSONS) -> Iterator[tuple[Path, NotebookNode]]:
    """Each notebook that the sources give for these lessons and their labs, and where it belongs."""
    for name in (PRIMER, *(assignment.name for assignment in assignments_for(lessons))):
        for edition, (sources, folder) in FOLDERS.items():
            source = root / sources / f"{name}.py"
            if source.exists():
                notebook = from_source(source, edition)
                if edition != "lesson":
                    notebook.cells[0].source += _HOW_IT_IS_MARKED.format(name=name)
                yield root / folder / f"{name}.ipynb", assemble(notebook.cells)
    yield root / "start.ipynb", start_page()


def build(
    root: Path | None, lessons: Collection[Lesson], own: Collection[Assignment] = (), dry_run: bool = False
) -> dict[Path, State]:
    """Write the notebooks that are behind, and return the state in which each was found."""
    fresh = dict(notebooks_of(root, lessons) if root else ())  # one bad source stops it before any writing
    for assignment in own:
        beside = assignment.own_checks[0].with_name
        fresh[beside(f"{assignment.name}.ipynb")] = own_notebook(assignment, "exercises")
        fresh[beside(f"{assignment.name}_solutions.ipynb")] = own_notebook(assignment, "solutions")
    states = {path: state_of(path, notebook) for path, notebook in fresh.items()}
    for path, state in states.items():
        if state == "behind" and not dry_run:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(as_bytes(fresh[path]))
    return states
