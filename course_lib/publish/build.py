"""Keep the built notebooks level with their sources, without ever overwriting someone's edits.

A built notebook carries the hash of its cells as the source gave them. So running or answering it does not put it
behind, and an edit to its text, tags or slide types can be seen.
"""

import hashlib
import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal

import nbformat
from nbformat import NotebookNode

from course_lib.assignments import Assignment, assignments_for
from course_lib.publish.notebooks import Edition, as_built, from_source, own_notebook
from course_lib.publish.start_page import start_page
from course_lib.syllabus import LESSONS, PRIMER, Lesson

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


def fingerprint(notebook: NotebookNode) -> str:
    """A hash of what was written in a notebook, which running it does not change."""
    return hashlib.sha256(json.dumps(as_built(notebook.cells), sort_keys=True).encode()).hexdigest()[:16]


def stamped(notebook: NotebookNode) -> NotebookNode:
    notebook.metadata["course"] = {"built": fingerprint(notebook)}
    return notebook


def hashes(content: bytes) -> tuple[str | None, str]:
    """A notebook's fingerprint when it was built, if it was, and its fingerprint now."""
    try:
        notebook = nbformat.reads(content.decode("utf-8-sig"), as_version=4)
        return notebook.metadata.get("course", {}).get("built"), fingerprint(notebook)
    except (ValueError, AttributeError, nbformat.ValidationError):
        return None, hashlib.sha256(content).hexdigest()  # not ours to judge


def has_edits(path: Path) -> bool:
    return path.is_file() and len(set(hashes(path.read_bytes()))) > 1


def state_of(path: Path, fresh: NotebookNode) -> State:
    """How the file stands to a stamped notebook. "edited" is behind, and holds work that must be kept."""
    if not path.exists():
        return "behind"
    built, now = hashes(path.read_bytes())
    if built == fresh.metadata.course.built:
        return "current"
    return "behind" if now in (built, fresh.metadata.course.built) else "edited"


def as_bytes(notebook: NotebookNode) -> bytes:
    return (nbformat.writes(notebook) + "\n").encode()


def notebooks_of(root: Path, lessons: Collection[Lesson] = LESSONS) -> Iterator[tuple[Path, NotebookNode]]:
    """Each notebook that the sources give for these lessons and their labs, and where it belongs."""
    for name in (PRIMER, *(assignment.name for assignment in assignments_for(lessons))):
        for edition, (sources, folder) in FOLDERS.items():
            source = root / sources / f"{name}.py"
            if source.exists():
                notebook = from_source(source, edition)
                if edition != "lesson":
                    notebook.cells[0].source += _HOW_IT_IS_MARKED.format(name=name)
                yield root / folder / f"{name}.ipynb", stamped(notebook)
    yield root / "start.ipynb", stamped(start_page())


def build(
    root: Path | None,
    lessons: Collection[Lesson] = LESSONS,
    own: Collection[Assignment] = (),
    *,
    dry_run: bool = False,
) -> dict[Path, State]:
    """Write the notebooks that are behind, and return the state in which each was found."""
    fresh = dict(
        notebooks_of(root, lessons) if root else ()
    )  # one bad source stops the build before any writing
    for assignment in own:
        assert assignment.folder
        fresh[assignment.folder / f"{assignment.name}.ipynb"] = stamped(own_notebook(assignment, "exercises"))
        fresh[assignment.folder / f"{assignment.name}_solutions.ipynb"] = stamped(
            own_notebook(assignment, "solutions")
        )
    states = {path: state_of(path, notebook) for path, notebook in fresh.items()}
    for path, state in states.items():
        if state == "behind" and not dry_run:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(as_bytes(fresh[path]))
    return states
