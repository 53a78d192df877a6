"""One file as a list of cells, and the assignment that they answer."""

import ast
import functools
import json
import re
import warnings
from itertools import pairwise
from typing import NamedTuple

from course_lib.checks import all_exercises
from course_lib.checks.exercise import Exercise
from course_lib.grading import limits
from course_lib.grading.text import decoded
from course_lib.syllabus import find_lesson

_CELL_MARKER = re.compile(r"# ?(%%|In ?\[.*\]:)")
_DEFINED = re.compile(r"^[ \t]*def[ \t]+(\w+)|^(\w+)[ \t]*=(?!=)", re.MULTILINE)
_STUB = re.compile(  # a function whose whole body is a docstring, perhaps, and the raise
    r'^def \w+\([^)]{0,500}\):\s*+(?:"""[^"]*+"""\s*+)?raise NotImplementedError(?=\s*\Z|\s*\n\S)',
    re.MULTILINE,
)
_CHECKED = re.compile(r"^check\((\w+)\)", re.MULTILINE)


class Unmarkable(ValueError):
    """A submission that gets no score, and needs a person's attention. The message is the cause."""


class Unrelated(Unmarkable):
    """A file that is in good order, but is not an answer to any assignment."""


class Cell(NamedTuple):
    number: int  # counting every cell from the top, as a reader would
    is_code: bool
    source: str

    def defines(self) -> set[str]:
        """Read from the text, since a cell with a syntax error must be recognised too."""
        return {function or variable for function, variable in _DEFINED.findall(self.source)}


class Submission(NamedTuple):
    assignment: str  # a lesson's name, such as 03_bptt
    cells: list[Cell]  # the code, and any other cell that seems to hold an answer

    def code(self) -> str:
        return "\n".join(cell.source for cell in self.cells)

    def untouched(self) -> bool:
        """Whether every answer is still its stub."""
        topic = find_lesson(self.assignment).topic
        names = {name for name, exercise in _exercises().items() if exercise.topic == topic}
        return all(not names & Cell(0, True, _STUB.sub("", cell.source)).defines() for cell in self.cells)


def read_submission(name: str, data: bytes) -> Submission:
    """A notebook or its export as a script. The name and the metadata count for nothing else."""
    text = decoded(data)[0]
    if not text.strip():
        raise (Unrelated if name.lower().endswith(".py") else Unmarkable)("The file is empty.")
    if text.lstrip().startswith("{") or name.lower().endswith(".ipynb"):
        cells = _notebook_cells(text)
    else:
        cells = _script_cells(text) if len(text) <= limits.CODE else [Cell(1, True, text)]
    kept = [cell for cell in cells if cell.is_code or cell.defines() & _exercises().keys()]
    if sum(len(cell.source) for cell in kept) > limits.CODE:
        raise Unmarkable(f"The file holds more than {limits.CODE // limits.MB} MB of code.")
    return Submission(_assignment(kept), [cell for cell in kept if cell.source.strip()])


def _notebook_cells(text: str) -> list[Cell]:
    # Not through nbformat, which refuses a notebook whose metadata or version has been stripped.
    try:
        return [
            Cell(number, cell.get("cell_type", "code") == "code", "".join(cell.get("source") or ""))
            for number, cell in enumerate(json.loads(text, strict=False)["cells"], 1)
        ]
    except json.JSONDecodeError as error:
        fault = f"{error.msg.removesuffix(' at').lower()} at line {error.lineno}"
        raise Unmarkable(f"The file is cut short, damaged or not a notebook ({fault}).") from None
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        raise Unmarkable("The file is not a notebook: it has no list of cells.") from None


def _script_cells(text: str) -> list[Cell]:
    lines = re.split(r"\r\n?|\n", text)
    starts = [k for k, line in enumerate(lines) if _CELL_MARKER.match(line)] or _statement_starts(lines)
    pieces = ["\n".join(lines[start:end]) for start, end in pairwise(sorted({0, *starts, len(lines)}))]
    return [Cell(number, True, piece) for number, piece in enumerate(pieces, 1)]


def _statement_starts(lines: list[str]) -> list[int]:
    """Where to cut a script that marks no cells, so that one fault does not cost it everything."""
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse("\n".join(lines)).body
        return [min(n.lineno for n in (s, *getattr(s, "decorator_list", ()))) - 1 for s in statements]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        margin = [k for k, line in enumerate(lines) if re.match(r"[^\s#)]", line)]
        return [
            k
            for before, k in pairwise(margin)
            if lines[before].startswith("def ")
            or (lines[k].startswith(("def ", "@")) and not lines[before].startswith("@"))
        ]


@functools.cache
def _exercises() -> dict[str, Exercise]:
    return {exercise.name: exercise for exercise in all_exercises()}


def _assignment(cells: list[Cell]) -> str:
    """The lesson whose marked exercises the cells name. A helper borrowed from another does not count."""
    named = {name for cell in cells for name in (*cell.defines(), *_CHECKED.findall(cell.source))}
    found: dict[str, list[bool]] = {}
    for exercise in _exercises().values():
        if exercise.marks:
            found.setdefault(find_lesson(exercise.topic).name, []).append(exercise.name in named)
    most = max(map(sum, found.values()), default=0)
    if not most:
        raise Unrelated("The file defines no function that an assignment asks for.")
    likely = [lesson for lesson, hits in found.items() if sum(hits) == most or all(hits)]
    if len(likely) > 1:
        raise Unmarkable(f"The file answers {' and '.join(likely)} at once. Each needs its own file.")
    return likely[0]
