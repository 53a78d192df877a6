"""The checks, one module an assignment. They test properties of an answer, and hold no solution."""

import contextlib
import difflib
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from course_lib.assignments import PRIVATE, PUBLIC, assignments, find_assignment, own_assignment
from course_lib.checks.exercise import Answer, Exercise, leaned_on, with_note_on_globals
from course_lib.checks.own_work import Rules
from course_lib.checks.verdict import Verdict


def exercises_of(topic: str) -> list[Exercise]:
    """One set's or lab's exercises, in order."""
    return find_assignment(topic).exercises


def all_exercises() -> Iterator[Exercise]:
    for assignment in assignments():
        yield from assignment.exercises


def find_exercise(name: str) -> Exercise:
    """The exercise that a function of this name answers. An instructor's checks lie beside the notebook."""
    here = own_assignment(Path()).exercises if Path(PUBLIC).is_file() or Path(PRIVATE).is_file() else []
    for exercise in chain(here, all_exercises()):
        if (answered := exercise.as_answered([name])).name == name:
            return answered
    near = difflib.get_close_matches(name, [exercise.name for exercise in (*here, *all_exercises())], n=1)
    advice = f"Did you mean {near[0]}?" if near else "Keep the name that the stub has."
    raise ValueError(f"No exercise is answered by a function named {name}. {advice}")


def check_in_notebook(answer: Answer) -> Verdict:
    if not callable(answer):
        raise ValueError("check takes the function itself, not its result: check(name), without a call.")
    return _judged(getattr(answer, "__name__", repr(answer)), answer)


def _judged(name: str, answer: Answer) -> Verdict:
    exercise = find_exercise(name)

    def judged(rules: Rules, seed: int | None) -> Verdict:
        return exercise.judge(lambda *args, **kwargs: rules.call(answer, args, kwargs), seed)

    verdict = judged(exercise.rules, 0)
    if verdict:  # the grader has secret seeds
        fresh = judged(exercise.rules._replace(keeps_arguments=True), None)
        if fresh.misconception == "argument overwritten" and not exercise.rules.keeps_arguments:
            verdict = verdict._replace(note=f"It costs no marks here, but take care. {fresh.message}")
            fresh = judged(exercise.rules, None)
        if not fresh:
            verdict = fresh._replace(
                message=f"Right on the usual inputs, but not on fresh ones. {fresh.message}"
            )
    return with_note_on_globals(verdict, leaned_on(answer))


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
