"""An equation as the adaptive solvers see it: a flat state, a time that rises, and a tolerance for each entry."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from course_lib.models.ode.dips import Dips, Regrown
from course_lib.models.ode.tracing import closed_in, sweep, traceable, traceable_into_blanks
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.validate import Array, as_array, as_positive

RTOL = 1e-9
MAX_STEPS = 100_000
Field = Callable[[Any, Any], Any]


class Equation:
    """The solvers look at f at the times of `grid` and midway between them: those are the `probes`.

    f is `timed` if it may read the time.
    """

    def __init__(self, f: Field, y0: Array, grid: Array, timed: bool, rtol: float = RTOL, atol: Any = None):
        self.sign = 1 if grid[-1] >= grid[0] else -1
        self.given, self.shape, self.timed = f, y0.shape, timed
        self.whole = y0.size <= 100  # whether to trace the state, and not the time alone
        checked = guarded(f, y0.shape)
        self.f = checked if self.sign > 0 else lambda time, y: -checked(-time, y)
        self.unguarded = f if self.sign > 0 and y0.ndim == 1 else self.f  # for callers that copy anyway
        self.y0 = y0.ravel()
        self.grid = self.sign * grid
        self.probes = _with_middles(self.grid)
        self.span = self.grid[-1] - self.grid[0]
        self.slope0 = self.f(self.grid[0], self.y0)
        if not np.isfinite(self.slope0).all():
            raise blown_up(grid[0], "f(t, y0) holds NaN or infinity.")
        self.rtol = max(as_positive("rtol", rtol), 2e-14)  # rounding allows no less
        self.dips: Dips | None = None
        if atol is None:
            self.atol = 1e-3 * self.rtol * self._sizes()
            self.dips = Dips(self.f, self.atol, self.rtol)
        elif (atol := as_array("atol", atol)).shape in ((), y0.shape) and (atol > 0).all():
            self.atol = np.full(y0.shape, atol).ravel()
        else:
            raise ValueError(f"atol must be one positive number, or one for each entry of y0, {y0.shape}.")

    def solved(self, attempt: Callable[[], Any]) -> Any:
        """The result of the first attempt in which no entry regrows from below its tolerance."""
        while True:
            try:
                return attempt()
            except Regrown as entries:
                self.atol = np.where(entries.args[0], 1e-30 * self.atol, self.atol)
                self.dips = Dips(self.f, self.atol, self.rtol)

    def tolerance(self, before: Array, after: Array) -> Array:
        return self.atol + self.rtol * np.maximum(abs(before), abs(after))

    def switches(self, times: Array, y: Array) -> Array:
        """Both sides of each place among these times at which f switches, while the state is held at y."""
        return (
            closed_in(times, lambda at: self._trace(at, y, False)[1], self.span) if self.timed else times[:0]
        )

    def search(self, times: Array, path: Callable[[Array], Array]) -> tuple[Array, Array]:
        """These times, with more at and between the places where f switches; and f along the path there."""
        slopes, branches = self._sweep(times, path)

        def ways(at: Array) -> Any:
            return self._sweep(at, path)[1]

        if self.timed and len(found := closed_in(times, ways, self.span, len(self.y0), branches)):
            times = np.union1d(times, _with_middles(found))
            slopes = self._sweep(times, path)[0]
        return times, self._slopes(times, path(times)) if slopes is None else slopes

    def _sweep(self, times: Array, path: Callable[[Array], Array]) -> tuple[Any, Any]:
        if self.whole and (self.timed or len(times) > 50):
            slopes, branches = self._trace(times, path(times), True)
            if branches is not None:
                return None if slopes is None else self.sign * slopes, branches
            self.whole = False
        return self._trace(times, path(times[:1]), False) if self.timed else (None, None)

    @cached_property
    def _of_traced_time(self) -> Field:
        return traceable(self.given)

    @cached_property
    def _of_traced_point(self) -> Field:
        return traceable_into_blanks(self.given, self.sign * self.grid[0], self.y0.reshape(self.shape))

    def _trace(self, times: Array, states: Array, whole: bool) -> tuple[Any, Any]:
        f = self._of_traced_point if whole else self._of_traced_time
        return sweep(f, self.sign * times, states.reshape(-1, *self.shape), whole)

    def _slopes(self, times: Array, states: Array) -> Array:
        """f at each time and row of `states`, which it may overwrite."""
        return np.fromiter(map(self.unguarded, times, states), (float, self.y0.shape), len(times))

    def shortest_step(self, time: float) -> float:
        return 10 * math.ulp(max(abs(time), 1e-20 * self.span))

    def across_a_jump(self, time: float, y: Array) -> tuple[float, Array, Array]:
        """No step meets the tolerance. If f merely jumps here, the time, state and slope a tiny Euler step on."""
        dt = min(10 * self.shortest_step(time), self.grid[-1] - time)
        here = self.f(time, y)
        near, far = (self.f(time + n * dt, y + n * dt * here) for n in (1, 2))
        after = y + dt * near
        if not (abs(far - near).max() <= 1e-3 * abs(np.r_[here, near]).max() and abs(after).max() < 1e300):
            raise blown_up(self.sign * time, "Either it blows up, or f returns NaN.")
        return time + dt, after, near

    def _sizes(self) -> Array:
        """Each entry's own size. For one that starts at zero, only its slope can tell that its units are tiny."""
        y0, sizes = self.y0, abs(self.y0)
        if (abs(self.slope0[y0 == 0]) * self.span >= 1).all():
            return np.where(y0 == 0, 1.0, sizes)
        moves, speed, fastest = np.zeros((3, len(y0)))
        reach = 2**20 // len(y0) + 1  # to save memory
        for first in range(0, len(self.probes), reach):
            times = self.probes[first : first + reach + 1]
            times, slopes = self.search(times, lambda at: np.tile(y0, (len(at), 1)))
            speeds = np.nan_to_num(abs(slopes), posinf=0)
            fastest = np.where(speeds.max(axis=0) > speed, times[speeds.argmax(axis=0)], fastest)
            speed = np.maximum(speed, speeds.max(axis=0))
            moves += np.trapezoid(speeds, times, axis=0)
        # So small a slope may be only rounding, which does not recur when y0 moves a little.
        suspect = (y0 == 0) & (moves > 0) & (moves < 1e-8 * max(moves.max(), sizes.max()))
        for time in np.unique(fastest[suspect]):
            again = self._slopes(np.full(40, time), np.outer(1 + 1e-9 * np.arange(40) ** 0.5, y0))
            moves[suspect & (fastest == time) & ~(np.ptp(again, axis=0) <= 1e-3 * speed)] = 0
        sizes = np.where(y0 == 0, np.minimum(moves, 1), sizes)
        return np.where(sizes > 0, sizes, sizes[sizes > 0].min(initial=1))


def _with_middles(times: Array) -> Array:
    return np.union1d(times, (times[1:] + times[:-1]) / 2)


def guarded(f: Field, shape: tuple[int, ...]) -> Field:
    """f, working on copies: it may overwrite its argument, or return the same array every time."""

    def slope(t: float, y: Array) -> Array:
        k = np.asarray(f(t, np.array(y).reshape(shape)))
        if k.shape != shape or k.dtype.kind not in "fiub":
            raise ValueError(f"f must return real numbers of y0's shape {shape}, got {k.dtype} {k.shape}.")
        return k.astype(np.float64).reshape(y.shape)

    return slope


def blown_up(time: float, cause: str) -> Diverged:
    return Diverged(f"The solution cannot be followed past t = {time:.4g}. {cause}")
