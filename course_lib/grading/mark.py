"""Mark one submission. Its code runs in a worker; the checks run here, out of its reach."""

import contextlib
import functools
import secrets
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from course_lib.assignments import Assignment, assignments
from course_lib.checks.exercise import Exercise, with_note_on_globals
from course_lib.checks.verdict import Mistake, Verdict
from course_lib.grading import confine, limits
from course_lib.grading.files import decoded
from course_lib.grading.session import Session
from course_lib.grading.submission import (
    OWN_ADVICE,
    Cell,
    Submission,
    Unmarkable,
    Unrelated,
    read_submissions,
)
from course_lib.warmup import warm_for

NOT_FOUND = "function not found"


class Conditions(NamedTuple):
    timeout: float
    confined: bool
    secret: int  # from which the fresh inputs are drawn
    workers: int | None = None  # by default, one for each core


class Result(NamedTuple):
    title: str
    score: int
    max_score: int  # 0 for practice
    verdict: Verdict  # its name is that of the student's function
    public_only: bool = False  # it passed on the inputs that students can read, and failed on fresh ones


class Marks(NamedTuple):
    assignment: str
    results: list[Result]  # one for each exercise, in order
    problems: list[str]  # cells that failed or were skipped

    @property
    def score(self) -> int:
        return sum(result.score for result in self.results)

    @property
    def max_score(self) -> int:
        return sum(result.max_score for result in self.results)


def mark_file(path: Path | str, timeout: float = limits.SECONDS, confined: bool = True) -> Marks:
    """Mark a notebook or its `.py` export, as the assignment that its content shows it to be.

    Raises Unmarkable, a ValueError, if the file should get no score; OSError if it cannot be confined.
    """
    return next(marks_in(Path(path), timeout, confined))


def marks_in(path: Path, timeout: float, confined: bool, own: Sequence[Path] = ()) -> Iterator[Marks]:
    """The marks for each assignment that the file answers."""
    if confined:
        confine.require(*own)
    known = {assignment.name: assignment for assignment in assignments(*own)}
    conditions = Conditions(timeout, confined, secrets.randbits(128))
    try:
        found = read_file(path, tuple(known.values()))
    except Unrelated as reason:
        raise Unrelated(f"{reason} {OWN_ADVICE}") from None
    for submission in found:
        warm_for(submission.sources())
        yield mark(submission, known[submission.assignment].exercises, conditions)


def read_file(path: Path, known: tuple[Assignment, ...]) -> list[Submission]:
    def beside(name: str) -> dict[str, str]:
        home = path.parent.resolve()
        files = [*home.glob(f"{name[:200]}.py"), *sorted(home.glob(f"{name[:200]}/**/*.py"))]
        usable = [f for f in files if f.resolve() == f and f.is_file() and f.stat().st_size <= limits.CODE]
        return {f.relative_to(home).as_posix()[:-3]: decoded(f.read_bytes()).unicode_markup for f in usable}

    if path.stat().st_size > limits.FILE:
        raise Unmarkable(f"The file is larger than {limits.FILE // limits.MB} MB. Clear its outputs.")
    return [found.with_modules(beside) for found in read_submissions(path.name, path.read_bytes(), known)]


def mark(submission: Submission, exercises: list[Exercise], conditions: Conditions) -> Marks:
    """The kernels that it calls should be compiled already: see `warm_for`."""
    results, worked = [], submission.worked()
    with contextlib.closing(Session(submission, conditions.timeout, conditions.confined)) as session:
        for exercise in (exercise.as_answered(worked) for exercise in exercises):
            judged = functools.partial(_result, exercise, session, submission.cells, conditions.secret)
            try:
                rewound = session.rewind(exercise.name)
                result = judged()
                if rewound and not result.verdict:  # a cell further down may have mended a helper
                    session.rewind("")
                    result = max(result, judged(), key=lambda result: bool(result.verdict))
            except Mistake as mistake:
                verdict = Verdict(exercise.name, "not yet", mistake.hint, mistake.misconception)
                result = Result(exercise.title, 0, exercise.marks, verdict)
            session.require_time()
            results.append(result)
    return Marks(submission.assignment, results, [text for _, text in sorted(session.problems.items())])


def _result(exercise: Exercise, session: Session, cells: list[Cell], secret: int) -> Result:
    variables = session.leaned_on(exercise.name)
    if variables is None:
        raise Mistake(NOT_FOUND, _why_missing(exercise.name, cells, session.problems))
    session.rules = exercise.rules
    answer = functools.partial(session.call, exercise.name)
    with _bounded_work():
        verdict = public = exercise.judge(answer, rng := np.random.default_rng(0))
        if public and exercise.marks and rng.random() != np.random.default_rng(0).random():  # it drew inputs
            fresh = exercise.judge(answer, [secret, *exercise.name.encode()])
            verdict = public if fresh else fresh
    score, noted = exercise.marks * bool(verdict), with_note_on_globals(verdict, variables)
    return Result(exercise.title, score, exercise.marks, noted, bool(public and not verdict))


def _why_missing(name: str, cells: list[Cell], problems: dict[int, str]) -> str:
    homes = [cell for cell in cells if name in cell.defines()]
    for cell in reversed(homes):
        if cell.number in problems:
            return f"{name} was never defined. {problems[cell.number]}"
    if not homes:
        return f"There is no function named {name}. Keep the name that the stub has."
    if not homes[-1].is_code:
        return f"{name} stands in cell {homes[-1].number}, which is a text cell. Make it a code cell."
    return f"Once every cell has run, {name} is not a function. Is it indented, or is its name used again?"


@contextlib.contextmanager
def _bounded_work() -> Iterator[None]:
    """Limit our own CPU time: a small formula, such as 9**9**9**9, can keep a check busy for ever."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return

    def give_up(*_: Any) -> None:
        raise Mistake("unusable result", "The check could not finish working with your result. Simplify it.")

    previous = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, limits.CHECK_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
