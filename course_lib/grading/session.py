"""A submission that has been run, whose functions can be called. It outlives the workers that it kills."""

import math
import time
from typing import Any

from course_lib.checks.exercise import raised
from course_lib.checks.own_work import Rules
from course_lib.checks.verdict import Mistake
from course_lib.grading import limits
from course_lib.grading.submission import Submission, Unmarkable
from course_lib.grading.worker import Stopped, Worker


class Session:
    def __init__(self, submission: Submission, timeout: float, confined: bool) -> None:
        self.problems: dict[int, str] = {}  # what went wrong in a cell, by its number
        self.rules = Rules()  # what the function that is being judged may not call
        runs = {cell.number: ("run", cell.source) for cell in submission.cells if cell.is_code}
        self._requests: dict[int, Any] = {-1: ("modules", submission.modules), **runs, 0: ("finish",)}
        self._timeout, self._confined = timeout, confined
        self._deadline = math.inf
        self._worker: Worker | None = None

    def leaned_on(self, name: str) -> list[str] | None:
        """The globals that the function of this name reads, or None if there is no such function."""
        status, words, _ = self._ask("find", name)
        return None if status == "missing" else words if status == "done" else []

    def rewind(self, name: str) -> bool:
        """Put the globals as they stood at this function's check, or for "" as at the end. Say if they differ."""
        return self._ask("rewind", name)[2] is True

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call the student's function. A stub raises NotImplementedError, and any other failure a Mistake."""
        match self._ask("call", name, args, kwargs, self.rules):
            case "done", _, value:
                return value
            case "stub", _, _:
                raise NotImplementedError
            case "raised", [kind, message], _:
                raise raised(kind[:80], message, args)
        raise Mistake("unusable result", "Your function disturbed the process that runs it.")

    def require_time(self) -> None:
        if time.monotonic() > self._deadline:
            total = limits.TIMEOUTS * self._timeout
            raise Unmarkable(f"It ran for over {total:g} seconds in all. A larger --timeout allows more.")

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None

    def start(self) -> None:
        """Run the cells, unless a worker has. If one kills the worker, start again without it."""
        while not self._worker:
            self._worker = Worker(self._timeout, self._confined)
            self._deadline = min(self._deadline, time.monotonic() + limits.TIMEOUTS * self._timeout)
            for number, request in list(self._requests.items()):
                try:
                    _, errors, _ = self._ask(*request)
                except Mistake as error:
                    what = error.what if isinstance(error, Stopped) else "disturbed the process that runs it"
                    if number > 0:
                        self.problems[number] = f"Cell {number} {what}, and was skipped."
                    del self._requests[number]
                    break
                if errors and number > 0:
                    self.problems[number] = f"Cell {number} raised {': '.join(errors)}"

    def _ask(self, *request: Any) -> tuple[str, list[str], Any]:
        self.start()
        assert self._worker
        self.require_time()
        try:
            return self._worker.ask(*request)
        except Mistake:
            self.close()  # it is gone, or its pipe may be out of step
            raise
