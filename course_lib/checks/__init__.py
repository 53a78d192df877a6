"""The checks, one module a lesson. They test properties of an answer, and hold no solution."""

import contextlib
import difflib
import io
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec

from course_lib.checks.exercise import Answer, Exercise, leaned_on, with_note_on_globals
from course_lib.checks.verdict import Verdict
from course_lib.syllabus import LESSONS


def exercises_of(topic: str) -> list[Exercise]:
    """One lesson's exercises, in order."""
    name = f"{__name__}.{topic}"
    members = vars(import_module(name)).values() if find_spec(name) else []
    return [member for member in members if isinstance(member, Exercise) and member.topic == topic]


def all_exercises() -> Iterator[Exercise]:
    for lesson in LESSONS:
        yield from exercises_of(lesson.topic)


def find_exercise(name: str) -> Exercise:
    """The exercise that a function of this name answers."""
    for exercise in all_exercises():
        if exercise.name == name:
            return exercise
    near = difflib.get_close_matches(name, [exercise.name for exercise in all_exercises()], n=1)
    advice = f"Did you mean {near[0]}?" if near else "Keep the name that the stub has."
    raise ValueError(f"No exercise is answered by a function named {name}. {advice}")


def check_in_notebook(answer: Answer) -> Verdict:
    if not callable(answer):
        raise ValueError("check takes the function itself, not its result: check(name), without a call.")
    return _judged(getattr(answer, "__name__", repr(answer)), answer)


def _judged(name: str, answer: Answer) -> Verdict:
    return with_note_on_globals(find_exercise(name).judge(answer), leaned_on(answer))


def require(name: str, answer: Answer) -> None:
    """A check for nbgrader, which gives a cell its marks unless it raises or writes to standard error."""
    with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
        verdict = _judged(name, answer)
    if not verdict:
        raise NotYet(repr(verdict))
    print(repr(verdict))


class NotYet(AssertionError):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback, which nbgrader would copy into the feedback."""
        return str(self).splitlines()
