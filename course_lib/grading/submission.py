"""One file as a list of cells, and the assignments that they answer."""

import ast
import functools
import json
import re
import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from course_lib.assignments import Assignment
from course_lib.grading import limits
from course_lib.grading.files import decoded

_CELL_MARKER = re.compile(r"# ?(%%(?!\w)|In ?\[.*\]:)")
_DEFINED = re.compile(r"^[ \t]*def[ \t]+(\w+)|^(\w+)[ \t]*=(?!=)", re.MULTILINE)
_STUB = re.compile(  # a function whose whole body is a docstring, perhaps, and the raise
    r"^def \w+\((?:[^()]|\([^()]{0,99}\)){0,500}\)(?: *->[^:\n]{1,200})?:\s*+"
    r'(?:r?"""(?:[^"]|"(?!""))*+"""\s*+)?raise NotImplementedError(?=\s*\Z|\s*\n\S)',
    re.MULTILINE,
)
_CHECKED = re.compile(r"^check\((\w+)\)", re.MULTILINE)
_IMPORTED = re.compile(r"^[ \t]*(?:from +(\w+)|import +([\w, ]+)|%run +(?:-i +)?(\w+))", re.MULTILINE)
# Colab's export turns a whole cell into comments if it starts with a cell magic.
_COMMENTED = re.compile(r"^# Commented out IPython magic.*\n# %%(?:capture|time|prun)\b.*((?:\n#.*)*)", re.M)
_STRING = re.compile(r"""#.*|(?P<margin>^)?(?P<quote>"{3}|'{3})[\s\S]*?(?P=quote)""", re.MULTILINE)
_QUESTION = re.compile(r"^\*\*([A-Z])\.\*\*([\s\S]*?)(?=^\*\*[A-Z]\.\*\*|^## \d|\Z)", re.MULTILINE)
OWN_ADVICE = "For an instructor's own assignment, give its folder with --own."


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
    assignment: str  # its name, such as 03_bptt
    cells: list[Cell]  # the code, and any other cell that seems to hold an answer
    modules: dict[str, str] = {}  # the student's own files that it imports
    words: dict[str, str] = {}  # under each written question's letter, the question and all that follows it
    untouched: bool = False  # every answer is still its stub

    def sources(self) -> list[str]:
        return [*self.modules.values(), *(cell.source for cell in self.cells)]

    def worked(self) -> set[str]:
        """The names that it defines as more than a stub."""
        return {name for source in self.sources() for name in Cell(0, True, _STUB.sub("", source)).defines()}

    def with_modules(self, sources_of: Callable[[str], dict[str, str]]) -> "Submission":
        """Add the files and packages that it imports, and that those import, of the ones handed in beside it."""
        modules: dict[str, str] = {}
        pending = self.sources()
        while pending:
            for name in re.findall(r"\w+", " ".join(map(" ".join, _IMPORTED.findall(pending.pop())))):
                found = {} if name == "course_lib" else sources_of(name)
                pending += [found[path] for path in found if path not in modules]
                modules |= found
        return self._replace(modules=modules, untouched=self.untouched and not modules)


def read_submissions(name: str, data: bytes, known: tuple[Assignment, ...]) -> list[Submission]:
    """A notebook or its export as a script, once for each assignment that it answers, the likeliest first."""
    text = decoded(data).unicode_markup
    if not text.strip():
        raise (Unrelated if name.lower().endswith(".py") else Unmarkable)("The file is empty.")
    if text.lstrip().startswith("{") or name.lower().endswith(".ipynb"):
        cells = _notebook_cells(text)
        prose = "\n\n".join(cell.source for cell in cells)
    else:
        text = re.sub(r"\r\n?", "\n", text)
        cells = _script_cells(text) if len(text) <= limits.CODE else [Cell(1, True, text)]
        prose = re.sub(r'(?m)^# ?(%%.*|In ?\[.*)?|^"""|"""$', "", text)
    asked = _asked(known)
    wanted = {name for marks in asked.values() for name in marks}
    kept = [cell for cell in cells if cell.source.strip() and (cell.is_code or cell.defines() & wanted)]
    if sum(len(cell.source) for cell in kept) > limits.CODE:
        raise Unmarkable(f"The file holds more than {limits.CODE // limits.MB} MB of code.")
    checked = {name for cell in kept for name in _CHECKED.findall(cell.source)}
    named = checked.union(*(cell.defines() for cell in kept))
    worked = Submission("", kept).worked()

    def count(assignment: str, names: set[str]) -> int:
        return sum(name in names for name, marks in asked[assignment].items() if marks)

    ranked = sorted(asked, key=lambda assignment: (-count(assignment, named), -count(assignment, worked)))
    if not count(ranked[0], named):
        raise Unrelated("The file defines no function that an assignment asks for.")
    # One function of another assignment, which the file does not check, is a borrowed helper.
    answered = [a for a in ranked if count(a, worked) > 1 or count(a, worked & checked)]
    words: dict[str, str] = {}
    for letter, passage in _QUESTION.findall(prose):
        words[letter] = f"{words.get(letter, '')}\n\n{passage}".strip()[: limits.WORDS]
    return [Submission(a, kept, {}, words, not worked & asked[a].keys()) for a in answered or ranked[:1]]


@functools.cache
def _asked(known: tuple[Assignment, ...]) -> dict[str, dict[str, int]]:
    return {a.name: {e.name: e.marks for new in a.exercises for e in (new, new.replaces) if e} for a in known}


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
    text = _COMMENTED.sub(lambda cell: re.sub(r"(?m)^# ?", "", cell[1]), text)
    # A text cell may be exported as a string, in which LaTeX's \underbrace would be a syntax error.
    lines = _STRING.sub(lambda found: "r" * (found["margin"] is not None) + found[0], text).split("\n")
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
        above = {k: lines[before] for before, k in pairwise(margin)}
        starts = [k for k in above if lines[k].startswith(("def ", "@")) and not above[k].startswith("@")]
        return starts + [k for k in above if above[k].startswith("def ")]
