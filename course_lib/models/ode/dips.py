"""An entry may sink far below its absolute tolerance and then multiply, as the infected do between two epidemics.

When it comes back then hangs on digits that were never kept, so the solver starts again with a finer tolerance.
To follow every decay that far would be slow, and would stall on entries that only rounding moves.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from course_lib.numerics.validate import Array


class Regrown(Exception):
    """Its argument marks the entries."""


class Dips:
    def __init__(self, f: Callable[[float, Array], Array], atol: Array, rtol: float) -> None:
        self.f, self.atol = f, atol
        self.faint = 1e-3 * atol / rtol  # below this, an entry has lost three of rtol's digits
        self.was_clear = np.zeros(len(atol), bool)
        self.lows = np.full(len(atol), np.inf)

    def watch(self, times: Any, states: Array) -> None:
        """Raise `Regrown` if, over these steps, an entry has risen from a dip with no help from outside."""
        levels = np.maximum(abs(states[1:]), abs(states[:-1]))  # a sign change is no dip
        if (np.minimum(levels, self.lows) > self.faint).all():
            self.was_clear[:] = True
            return
        for time, y, level in zip(times[1:], states[1:], levels):
            self.was_clear |= level > self.faint
            np.minimum(self.lows, level, out=self.lows, where=self.was_clear)
            sunk = self.lows < self.faint
            risen = sunk & (level > 1e3 * np.maximum(self.lows, self.atol))
            if risen.any():
                starved = self.f(time, np.where(sunk, y / 1000, y))
                if (abs(starved) < abs(self.f(time, y)) / 10)[risen].all() and self.atol[
                    risen
                ].min() > 1e-270:
                    raise Regrown(risen)
                self.lows[risen] = np.inf
