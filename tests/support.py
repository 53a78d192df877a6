"""What several test modules share."""

import functools
import importlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from course_lib.assignments import find_assignment
from course_lib.numerics.trees import flatten, map_leaves, unflatten
from course_lib.publish.notebooks import BEGIN, from_source
from course_lib.syllabus import LESSONS, find_lesson

ROOT = Path(__file__).resolve().parent.parent
PROJECTS = ROOT / "solutions" / "projects"
WRITTEN = [lesson for lesson in LESSONS if (ROOT / "notebooks" / "src" / f"{lesson.name}.py").exists()]
each_lesson = pytest.mark.parametrize("lesson", WRITTEN, ids=lambda lesson: lesson.name)


def reference_cases(name):
    """The cases of an outside implementation, as pytest parameters; skipped where the file is absent."""
    path = ROOT.parent / "shared" / "reference" / f"{name}.json"
    if not path.exists():
        return [
            pytest.param(None, marks=pytest.mark.skip(reason=f"the reference file {name}.json is absent"))
        ]
    return [pytest.param(case, id=case["name"]) for case in json.loads(path.read_text(encoding="utf-8"))]


def complex_step(cost, params):
    """The gradient of an analytic cost to rounding error, in the structure of `params`."""
    theta = flatten(params)
    rises = [np.imag(cost(unflatten(theta + 1e-30j * nudge, params))) for nudge in np.eye(theta.size)]
    return unflatten(np.array(rises) / 1e-30, params)


def assert_trees_close(got, expected, tolerance=1e-9):
    assert map_leaves(np.shape, got) == map_leaves(np.shape, expected)
    np.testing.assert_allclose(flatten(got), flatten(expected), rtol=tolerance, atol=tolerance)


def notebook_of(lesson, edition):
    folder = "notebooks" if edition == "lesson" else "solutions"
    return from_source(ROOT / folder / "src" / f"{lesson.name}.py", edition)


@functools.cache
def solutions_of(lesson):
    """The names that the solution notebook defines, up to its last answer and without running checks."""
    code = [cell.source for cell in notebook_of(lesson, "solutions").cells if cell.cell_type == "code"]
    namespace = {"__name__": "solutions"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COURSE_MODE", "grading")
        for source in code[: max(k for k, source in enumerate(code) if BEGIN in source) + 1]:
            exec(source, namespace)
    return namespace


def explorers_of(lesson):
    module = importlib.import_module(f"course_lib.explore.{lesson.topic}")
    members = [member for member in vars(module).values() if getattr(member, "is_explorer", None) is True]
    return [member for member in members if member.__module__ == module.__name__]


def ends_of(control):
    """The values at which a control is tried: both ends of a slider, or every choice."""
    if hasattr(control, "options"):
        return [option[1] if isinstance(option, tuple) else option for option in control.options]
    if hasattr(control, "base"):
        return [control.base**control.min, control.base**control.max]
    return [control.min, control.max] if hasattr(control, "min") else [False, True]


@functools.cache
def names_of(lesson):
    """The names that the lesson's own cells compute, without its explorers and folded figures."""
    namespace = {"__name__": "lesson"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COURSE_MODE", "grading")
        for cell in notebook_of(lesson, "lesson").cells:
            if cell.cell_type == "code" and not cell.source.startswith("# Figure"):
                exec(cell.source, namespace)
    return SimpleNamespace(**namespace)


def drawn_in(lesson, title):
    """The lesson's names, with those of the folded figure whose first line holds these words."""
    cells = notebook_of(lesson, "lesson").cells
    (source,) = (cell.source for cell in cells if re.match(f"# Figure: .*{re.escape(title)}", cell.source))
    namespace = dict(vars(names_of(lesson)))
    exec(source, namespace)
    return SimpleNamespace(**namespace)


def numbers_at(explorer, **values):
    """Move the controls, and read the numbers in the caption."""
    for name, value in values.items():
        explorer.controls[name].value = value
        assert explorer.controls[name].value == pytest.approx(value), (
            f"the control {name} cannot reach {value}"
        )
    assert explorer.error is None
    return [float(number) for number in re.findall(r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?", explorer.text)]


def worked_through(assignment):
    """The names that the whole solution notebook computes, the cells that put its answers to work included."""
    namespace = {"__name__": "solutions", "display": lambda *shown: None}
    for cell in notebook_of(assignment, "solutions").cells:
        if cell.cell_type == "code":
            exec(cell.source, namespace)
    return SimpleNamespace(**namespace)


COUNTS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen twenty"""
TENS = "thirty forty fifty sixty seventy eighty ninety hundred"
PARTS = "half third quarter fifth sixth seventh eighth ninth tenth"
WORDS = {
    **{word: n for n, word in enumerate(COUNTS.split())},
    **{word: 10 * n for n, word in enumerate(TENS.split(), 3)},
    **{word: 1 / n for n, word in enumerate(PARTS.split(), 2)},
    **{"twice": 2, "double": 2, "dozen": 12, "thousand": 1000, "million": 10**6},
    **{"twentieth": 0.05, "hundredth": 0.01, "thousandth": 0.001},
}
DIGITS = r"[-−+]?\d+(?:,\d{3})*(?:\.\d+)?%?"
WORD = rf"(?i:{'|'.join(sorted(WORDS, key=len, reverse=True))})"
NUMBER = rf"((?<![\d.])(?<!\d,){DIGITS}(?![.,]?\d)|\b{WORD}(?:[ -]{WORD}s?)?(?=\b|fold))"


@dataclass(frozen=True, eq=False)
class Printed:
    """A number of the prose. It equals whatever rounds to it. An array must compare so in every entry."""

    value: float
    margin: float
    __array_ufunc__ = None  # NumPy then leaves comparisons to us

    def about(self, rel=0.0, abs=0.0):
        """The same number with a stated tolerance, for prose that says "about"."""
        return Printed(self.value, max(rel * np.abs(self.value), abs))

    def __eq__(self, other):
        return np.size(other) > 0 and bool(np.all(np.abs(np.asarray(other) - self.value) <= self.margin))

    def __lt__(self, other):
        return bool(self.value < np.min(other))

    def __le__(self, other):
        return bool(self.value <= np.min(other))

    def __gt__(self, other):
        return bool(self.value > np.max(other))

    def __ge__(self, other):
        return bool(self.value >= np.max(other))


def printed(text):
    """Read "0.25", "−1,200", "95%" (as 0.95), "four", "twenty-five", "three hundred" or "two thirds"."""
    if text[0].isalpha():
        first, *rest = (WORDS[word.removesuffix("s")] for word in re.split("[ -]", text.lower()))
        value = first + rest[0] if rest and 1 <= rest[0] < 10 else first * (rest or [1])[0]
        return Printed(
            value, 0.5 if value >= 1 else 0.1 * value
        )  # a fraction in words is good to a tenth of itself
    digits = text.replace("−", "-").replace(",", "").removesuffix("%")
    value = float(digits) if "." in digits else int(digits)
    margin = 0.5000001 * 10.0 ** -len(digits.partition(".")[2])
    return Printed(value / 100, margin / 100) if text.endswith("%") else Printed(value, margin)


def cells_of(key):
    """The source cells of a lesson ("03"), its exercises ("set 03"), a lab ("lab1") or a model project."""
    if key.isdigit():
        path = ROOT / "notebooks" / "src" / f"{find_lesson(key).name}.py"
    elif key.startswith(("set ", "lab")):
        path = ROOT / "solutions" / "src" / f"{find_assignment(key.removeprefix('set ')).name}.py"
    else:
        path = PROJECTS / f"{key}.py"
    return re.split(r"^# %%", path.read_text(encoding="utf-8"), flags=re.MULTILINE)


@functools.cache
def prose_of(key):
    """A page's text cells as they stand in its source, with every run of white space as one space."""
    cells = [cell for cell in cells_of(key) if cell.startswith(" [markdown]")]
    return " ".join(word for cell in cells for line in cell.splitlines()[1:] for word in line[1:].split())


def said(key, phrase):
    """The number at the {} of a phrase that the page's prose holds exactly once; a tuple if there are several."""
    found = list(re.finditer(NUMBER.join(map(re.escape, phrase.split("{}"))), prose_of(key)))
    assert len(found) == 1, f"{key} says {phrase!r} {len(found)} times"
    numbers = tuple(map(printed, found[0].groups()))
    return numbers[0] if len(numbers) == 1 else numbers


def given(key, phrase):
    """As `said`, but plain numbers: for the settings that the prose names, and for arithmetic."""
    numbers = said(key, phrase)
    return numbers.value if isinstance(numbers, Printed) else tuple(number.value for number in numbers)


def reader(key):
    """`said` and `given` for one page."""
    return functools.partial(said, key), functools.partial(given, key)
