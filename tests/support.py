"""What several test modules share."""

import functools
import importlib
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from course_lib.numerics.trees import flatten, map_leaves, unflatten
from course_lib.publish.notebooks import BEGIN, from_source
from course_lib.syllabus import LESSONS

ROOT = Path(__file__).resolve().parent.parent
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


def worked_through(assignment):
    """The names that the whole solution notebook computes, the cells that put its answers to work included."""
    namespace = {"__name__": "solutions", "display": lambda *shown: None}
    for cell in notebook_of(assignment, "solutions").cells:
        if cell.cell_type == "code":
            exec(cell.source, namespace)
    return SimpleNamespace(**namespace)
