"""Turn one percent-format source into a notebook."""

import re
from pathlib import Path
from typing import Literal

import jupytext
import nbformat
from nbformat import NotebookNode

from course_lib.publish.questions import with_questions

Edition = Literal["lesson", "exercises", "solutions", "nbgrader"]
BEGIN, END = "### BEGIN SOLUTION", "### END SOLUTION"
KERNEL = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}
_LIKE_A_MARKER = re.compile(r"^\W*(BEGIN|END)[\W_]*SOL\w*\W*$|#\s*(BEGIN|END)[\W_]*SOL", re.IGNORECASE)


def from_source(path: Path, edition: Edition) -> NotebookNode:
    """The notebook that this source stands for, without outputs."""
    notebook = jupytext.reads(path.read_text(encoding="utf-8"), fmt="py:percent")
    for number, cell in enumerate(notebook.cells, 1):
        try:
            cell.source = _with_markers_applied(cell, edition)
            if cell.cell_type == "markdown":
                cell.source = with_questions(cell.source)
            cell.metadata = _metadata(cell, edition)
        except ValueError as error:
            raise ValueError(f"{path}, cell {number}: {error}") from None
    return assemble(notebook.cells)


def assemble(cells: list[NotebookNode]) -> NotebookNode:
    """A notebook of these cells, the same byte for byte each time."""
    for number, cell in enumerate(cells, 1):
        cell.id = f"cell-{number}"
    metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    return nbformat.from_dict({"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5})


def _with_markers_applied(cell: NotebookNode, edition: Edition) -> str:
    kept, inside = [], False
    for line in cell.source.split("\n"):
        if not _LIKE_A_MARKER.search(line):
            if not (inside and edition == "exercises"):
                kept.append(line)
            continue
        if edition == "lesson":
            raise ValueError("a solution marker belongs in solutions/src, not in a lesson.")
        if line.strip() != (END if inside else BEGIN):
            raise ValueError(
                f"expected {END if inside else BEGIN!r} alone on its line, found {line.strip()!r}."
            )
        inside = not inside
        if edition == "exercises" and inside:
            stub = line.removesuffix(line.lstrip()) + "raise NotImplementedError"
            kept.append(stub if cell.cell_type == "code" else "*Your answer here.*")
        elif edition == "nbgrader" or (edition == "solutions" and cell.cell_type == "code"):
            kept.append(line)
    if inside:
        raise ValueError(f"{BEGIN!r} has no {END!r} in the same cell.")
    return "\n".join(kept)


def _metadata(cell: NotebookNode, edition: Edition) -> NotebookNode:
    """The tag `slide` starts a slide and `more` continues it; other cells stay off the slides."""
    tags = cell.metadata.get("tags", [])
    if unknown := set(tags) - {"slide", "more"} or set(cell.metadata) - {"tags", "lines_to_next_cell"}:
        raise ValueError(f"a cell takes the tag 'slide' or 'more' and nothing else; found {sorted(unknown)}.")
    metadata: dict[str, dict[str, object]] = {}
    if edition == "lesson" and "more" not in tags:  # the deck never shows a cell whose slide_type is "-"
        metadata["slideshow"] = {"slide_type": "slide" if tags else "skip"}
    if cell.cell_type == "code" and cell.source.startswith("# Figure"):
        metadata["jupyter"] = {"source_hidden": True}
    return nbformat.from_dict(metadata)
