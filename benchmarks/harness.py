"""Side-by-side timing. A benchmark module has any of `races()`, `table()` and `calls()`."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from course_lib.numerics.trees import flatten

Call = Callable[[], Any]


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
        answer = self.ours()
        for name, peer in self.peers.items():
            theirs = peer()
            if self.agree:
                agreed = self.agree(answer, theirs)
            else:
                agreed = np.allclose(flatten(answer), flatten(theirs), self.tolerance, self.tolerance)
            if not agreed:
                raise AssertionError(f"{self.workload}: our answer and that of {name} differ")
        times = best_times({"ours": self.ours, **self.peers}, seconds)
        return {name: time / self.repeats for name, time in times.items()}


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
