"""Keep the built notebooks level with their sources, without ever overwriting someone's edits.

A built notebook carries two hashes. `built` identifies what the source gave, so running or answering the
notebook does not put it behind. `text` is that of its cells as written, so an edit can be seen.
"""

import hashlib
import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Literal

import nbformat
from nbformat import NotebookNode

from course_lib.assignments import assignments_for
from course_lib.publish.notebooks import Edition, from_source
from course_lib.publish.start_page import start_page
from course_lib.syllabus import LESSONS, PRIMER, Lesson

State = Literal["current", "behind", "edited"]
FOLDERS: dict[Edition, tuple[str, str]] = {  # where the source is, and where the notebook goes
    "lesson": ("notebooks/src", "notebooks"),
    "exercises": ("solutions/src", "exercises"),
    "solutions": ("solutions/src", "solutions"),
}


def _hash(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _text_hash(notebook: NotebookNode) -> str:
    return _hash([(cell.cell_type, cell.source) for cell in notebook.cells if cell.source.strip()])


def stamped(notebook: NotebookNode) -> NotebookNode:
    notebook.metadata["course"] = {"built": _hash(notebook.cells), "text": _text_hash(notebook)}
    return notebook


def state_of(path: Path, fresh: NotebookNode) -> State:
    """How the file stands to a stamped notebook. "edited" is behind, and holds work that must be kept."""
    if not path.exists():
        return "behind"
    try:
        existing = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
        stamp, text = existing.metadata.get("course", {}), _text_hash(existing)
    except (ValueError, AttributeError, nbformat.ValidationError):
        return "edited"  # not ours to judge
    if stamp.get("built") == fresh.metadata.course.built:
        return "current"
    return "behind" if text in (stamp.get("text"), fresh.metadata.course.text) else "edited"


def as_bytes(notebook: NotebookNode) -> bytes:
    return (nbformat.writes(notebook) + "\n").encode()


def notebooks_of(root: Path, lessons: Collection[Lesson] = LESSONS) -> Iterator[tuple[Path, NotebookNode]]:
    """Each notebook that the sources give for these lessons and their labs, and where it belongs."""
    for name in (PRIMER, *(assignment.name for assignment in assignments_for(lessons))):
        for edition, (sources, folder) in FOLDERS.items():
            source = root / sources / f"{name}.py"
            if source.exists():
                yield root / folder / f"{name}.ipynb", stamped(from_source(source, edition))
    yield root / "start.ipynb", stamped(start_page())


def build(root: Path, lessons: Collection[Lesson] = LESSONS, *, dry_run: bool = False) -> dict[Path, State]:
    """Write the notebooks that are behind, and return the state in which each was found."""
    fresh = dict(notebooks_of(root, lessons))  # one bad source stops the build before anything is written
    states = {path: state_of(path, notebook) for path, notebook in fresh.items()}
    for path, state in states.items():
        if state == "behind" and not dry_run:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(as_bytes(fresh[path]))
    return states
