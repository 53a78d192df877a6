"""Turn one percent-format source into a notebook."""

import hashlib
import json
import re
from html import escape
from pathlib import Path
from string import ascii_uppercase
from typing import Literal

import jupytext
import nbformat
from nbformat import NotebookNode

from course_lib.assignments import SOURCE, Assignment

Edition = Literal["lesson", "exercises", "solutions", "nbgrader"]
BEGIN, END = "### BEGIN SOLUTION", "### END SOLUTION"
KERNEL = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}
_LIKE_A_MARKER = re.compile(r"^\W*(BEGIN|END)[\W_]*SOL\w*\W*$|#\s*(BEGIN|END)[\W_]*SOL", re.IGNORECASE)
_CHOICE = re.compile(r"^- \[([ x])\] (.*)\n?((?:^  \S.*\n?)*)", re.MULTILINE)  # with its explanation below
_QUESTION = re.compile(f"(?:{_CHOICE.pattern})+", re.MULTILINE)


def from_source(path: Path, edition: Edition) -> NotebookNode:
    """The notebook that this source stands for, without outputs."""
    notebook = jupytext.reads(path.read_text(encoding="utf-8"), fmt="py:percent")
    for number, cell in enumerate(notebook.cells, 1):
        try:
            cell.source = _with_markers_applied(cell, edition)
            if cell.cell_type == "markdown":
                cell.source = _QUESTION.sub(_as_html, cell.source)
            cell.metadata = _metadata(cell, edition)
        except ValueError as error:
            raise ValueError(f"{path}, cell {number}: {error}") from None
    return assemble(notebook.cells)


def own_notebook(assignment: Assignment, edition: Edition) -> NotebookNode:
    """An instructor's assignment. The students' edition has a `check` cell only where the check is public."""
    if assignment.source is None:
        raise ValueError(f"{assignment.folder} has no {SOURCE}, for the questions and their answers.")
    source, cells = assignment.source, from_source(assignment.source, "exercises").cells
    names = {exercise.name for exercise in assignment.exercises}
    public = {exercise.name for exercise in assignment.public_exercises}
    cells = [cell for cell in cells if cell.source not in [f"check({name})" for name in names - public]]
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    for name in sorted(names):
        if not re.search(rf"^def {name}\((.*\n(?=[\s)]))*\s+raise NotImplementedError", code, re.MULTILINE):
            raise ValueError(f"{source} needs a function {name}, with its answer between {BEGIN} and {END}.")
    for call, name in re.findall(r"\b(check|passed)\((\w+)\)", code):
        if name not in public:
            raise ValueError(f"{source}: students cannot run {call}({name}), which has no public check.")
    return assemble(cells) if edition == "exercises" else from_source(source, edition)


def assemble(cells: list[NotebookNode]) -> NotebookNode:
    """A notebook of these cells, the same byte for byte each time, and stamped with their fingerprint."""
    for number, cell in enumerate(cells, 1):
        cell.id = f"cell-{number}"
    metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    metadata["course"] = {"built": fingerprint(cells)}
    return nbformat.from_dict({"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5})


def fingerprint(cells: list[NotebookNode]) -> str:
    """A hash without what running, folding and saving add: outputs, blank cells and JupyterLab's defaults."""
    plain = []
    for number, cell in enumerate((cell for cell in cells if cell.source.strip()), 1):
        slide_type, tags = cell.metadata.get("slideshow", {}).get("slide_type"), cell.metadata.get("tags")
        metadata = _folding(cell) | ({"slideshow": {"slide_type": slide_type}} if slide_type else {})
        metadata |= {"tags": tags} if tags else {}
        kept = {"id": f"cell-{number}", "cell_type": cell.cell_type, "source": cell.source}
        kept |= {"execution_count": None, "outputs": []} if cell.cell_type == "code" else {}
        plain.append(kept | {"metadata": metadata})
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]


def _with_markers_applied(cell: NotebookNode, edition: Edition) -> str:
    kept, inside = [], False
    for line in cell.source.split("\n"):
        if not _LIKE_A_MARKER.search(line):
            if not (inside and edition == "exercises"):
                kept.append(line)
            continue
        if edition == "lesson":
            raise ValueError("a solution marker belongs in solutions/src, not in a lesson.")
        if line.strip() != (expected := END if inside else BEGIN):
            raise ValueError(f"expected {expected!r} alone on its line, found {line.strip()!r}.")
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
    return nbformat.from_dict(metadata | _folding(cell))


def _folding(cell: NotebookNode) -> dict[str, dict[str, object]]:
    is_figure = cell.cell_type == "code" and cell.source.startswith("# Figure")
    return {"jupyter": {"source_hidden": True}} if is_figure else {}


def _as_html(question: re.Match[str]) -> str:
    """Each choice opens on a click, so a question needs no kernel and no script."""
    choices, html = _CHOICE.findall(question[0]), ""
    if len(choices) < 2 or [mark for mark, _, _ in choices].count("x") != 1:
        raise ValueError("a question needs two or more choices, and exactly one of them marked [x].")
    for letter, (mark, choice, why) in zip(ascii_uppercase, choices):
        if not why:
            raise ValueError(f"the choice {choice!r} needs an explanation, indented on the next line.")
        reply = f"<blockquote><b>{'✓ Yes.' if mark == 'x' else '✗ No.'}</b> {_inline(why)}</blockquote>"
        summary = f"<summary><b>{letter}.</b> {_inline(choice)}</summary>"
        html += f'<details class="choice">{summary}{reply}</details>\n'
    return html


def _inline(text: str) -> str:
    """Markdown is not read inside HTML, so `code` and *stress* are spelled out. Mathematics is still typeset."""
    parts = re.split(r"(\$[^$]+\$|`[^`]+`)", " ".join(text.split()))
    for k, part in enumerate(parts):
        if k % 2 == 0:
            parts[k] = re.sub(r"\*([^*]+)\*", r"<em>\1</em>", escape(part, quote=False))
        elif part.startswith("`"):
            parts[k] = f"<code>{escape(part[1:-1], quote=False)}</code>"
        else:
            parts[k] = part.replace("<", r"\lt ").replace(">", r"\gt ")
    return "".join(parts)
