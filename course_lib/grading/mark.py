"""Mark one submission. Its code runs in a worker; the checks run here, out of its reach."""

import contextlib
import functools
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from course_lib.checks import exercises_of
from course_lib.checks.exercise import Exercise, with_note_on_globals
from course_lib.checks.verdict import Mistake, Verdict
from course_lib.grading import confine, limits
from course_lib.grading.session import Session
from course_lib.grading.submission import Cell, Submission, Unmarkable, read_submission
from course_lib.syllabus import find_lesson
from course_lib.warmup import warm, warmups_for

NOT_FOUND = "function not found"


class Result(NamedTuple):
    title: str
    score: int
    max_score: int  # 0 for practice
    verdict: Verdict  # its name is that of the student's function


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
    path = Path(path)
    if confined:
        confine.require()
    if path.stat().st_size > limits.FILE:
        raise Unmarkable(f"The file is larger than {limits.FILE // limits.MB} MB. Clear its outputs.")
    submission = read_submission(path.name, path.read_bytes())
    warm_for(submission.code())
    return mark(submission, timeout, confined)


def warm_for(code: str) -> None:
    """Compile what this code may call, so that compiling never counts against its time limit."""
    for name in warmups_for(code):
        warm(name)


def mark(submission: Submission, timeout: float = limits.SECONDS, confined: bool = True) -> Marks:
    """The kernels that it calls should be compiled already: see `warm_for`."""
    results = []
    with contextlib.closing(Session(submission.cells, timeout, confined)) as session:
        for exercise in exercises_of(find_lesson(submission.assignment).topic):
            verdict = _verdict(exercise, session, submission.cells)
            session.require_time()
            results.append(Result(exercise.title, exercise.marks * bool(verdict), exercise.marks, verdict))
    return Marks(submission.assignment, results, [text for _, text in sorted(session.problems.items())])


def _verdict(exercise: Exercise, session: Session, cells: list[Cell]) -> Verdict:
    name = exercise.name
    try:
        variables = session.leaned_on(name)
    except Mistake as mistake:
        return Verdict(name, "not yet", mistake.hint, mistake.misconception)
    if variables is None:
        return Verdict(name, "not yet", _why_missing(name, cells, session.problems), NOT_FOUND)
    with _bounded_work():
        return with_note_on_globals(exercise.judge(functools.partial(session.call, name)), variables)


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
