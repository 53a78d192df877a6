"""An equation as the adaptive solvers see it: a flat state, a time that rises, and a tolerance for each entry."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.optimise import Diverged
from course_lib.numerics.validate import Array, as_array, as_positive

RTOL = 1e-9
MAX_STEPS = 100_000
Field = Callable[[Any, Any], Any]


class Equation:
    """The solvers look at f at the times of `grid` and midway between them: those are the `probes`."""

    def __init__(self, f: Field, y0: Array, grid: Array, rtol: float = RTOL, atol: ArrayLike | None = None):
        self.sign = 1 if grid[-1] >= grid[0] else -1
        checked = guarded(f, y0.shape)
        self.f = checked if self.sign > 0 else lambda time, y: -checked(-time, y)
        self.unguarded = f if self.sign > 0 and y0.ndim == 1 else self.f  # for callers that copy anyway
        self.y0 = y0.ravel()
        self.grid = self.sign * grid
        self.probes = np.unique(np.concatenate([self.grid, (self.grid[1:] + self.grid[:-1]) / 2]))
        self.span = self.grid[-1] - self.grid[0]
        self.slope0 = self.f(self.grid[0], self.y0)
        if not np.isfinite(self.slope0).all():
            raise blown_up(grid[0], "f(t, y0) holds NaN or infinity.")
        self.rtol = max(as_positive("rtol", rtol), 2e-14)  # rounding allows no less
        atol = 1e-3 * self.rtol * self._sizes().reshape(y0.shape) if atol is None else as_array("atol", atol)
        if atol.shape not in ((), y0.shape) or (atol <= 0).any():
            raise ValueError(f"atol must be one positive number, or one for each entry of y0, {y0.shape}.")
        self.atol = np.broadcast_to(atol, y0.shape).ravel()

    def tolerance(self, before: Array, after: Array) -> Array:
        return self.atol + self.rtol * np.maximum(abs(before), abs(after))

    def slopes(self, times: Array, states: Array) -> Array:
        """f at each time and row of `states`, which it may overwrite."""
        return np.fromiter(map(self.unguarded, times, states), (float, self.y0.shape), len(times))

    def shortest_step(self, time: float) -> float:
        return 10 * np.spacing(max(abs(time), 1e-20 * self.span))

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
        speed, fastest = np.zeros((2, len(y0)))
        for times in np.array_split(self.probes, 1 + len(self.probes) * len(y0) // 2**20):  # to save memory
            speeds = np.nan_to_num(abs(self.slopes(times, np.tile(y0, (len(times), 1)))), posinf=0)
            fastest = np.where(speeds.max(axis=0) > speed, times[speeds.argmax(axis=0)], fastest)
            speed = np.maximum(speed, speeds.max(axis=0))
        moves = speed * self.span
        # So small a slope may be only rounding, which does not recur when y0 moves a little.
        suspect = (y0 == 0) & (moves > 0) & (moves < 1e-8 * max(moves.max(), sizes.max()))
        for time in np.unique(fastest[suspect]):
            again = self.slopes(np.full(40, time), np.outer(1 + 1e-9 * np.arange(40) ** 0.5, y0))
            moves[suspect & (fastest == time) & ~(np.ptp(again, axis=0) <= 1e-3 * speed)] = 0
        sizes = np.where(y0 == 0, np.minimum(moves, 1), sizes)
        return np.where(sizes > 0, sizes, sizes[sizes > 0].min(initial=1))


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
