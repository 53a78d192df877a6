"""Side-by-side timing. A benchmark module has any of `races()`, `table()` and `calls()`."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from course_lib.numerics.trees import flatten

Call = Callable[[], Any]
MINUTE = 60  # a call that takes longer is timed only once


@dataclass
class Race:
    """One workload. Each call returns its answer as a number or a tree of arrays, ready to compare.

    `agree(ours, theirs)` replaces the comparison where answers need not be equal, as for two fits.
    """

    workload: str
    ours: Call
    peers: dict[str, Call]
    target: float | None = None
    tolerance: float = 1e-6
    agree: Callable[[Any, Any], bool] | None = field(default=None, repr=False)
    repeats: int = 1  # how many times each call does the work

    def run(self, seconds: float = 2.0) -> dict[str, float]:
        """Compare the answers, which also warms every call; then the best time of each, ours first."""
        calls, answers, first = {"ours": self.ours, **self.peers}, {}, {}
        for name, call in calls.items():
            start = time.perf_counter()
            answers[name] = call()
            first[name] = time.perf_counter() - start
        for name in self.peers:
            if not (self.agree or self._close)(answers["ours"], answers[name]):
                raise AssertionError(f"{self.workload}: our answer and that of {name} differ")
        again = {name: call for name, call in calls.items() if first[name] < MINUTE}
        return {name: best / self.repeats for name, best in (first | best_times(again, seconds)).items()}

    def _close(self, ours: Any, theirs: Any) -> bool:
        return np.allclose(flatten(ours), flatten(theirs), self.tolerance, self.tolerance)


def best_times(calls: dict[str, Call], seconds: float, rounds: int = 5) -> dict[str, float]:
    """The shortest time of each call, taking turns so that all meet the same load."""
    best = dict.fromkeys(calls, np.inf)
    for turn in range(rounds):
        for name, call in calls.items():
            if turn and seconds < best[name] * turn:
                continue  # a long call varies little
            deadline = time.perf_counter() + seconds / rounds / len(calls)
            while True:
                start = time.perf_counter()
                call()
                end = time.perf_counter()
                best[name] = min(best[name], end - start)
                if end > deadline:
                    break
    return best
