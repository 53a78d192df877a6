"""SciPy's adaptive solvers, made to notice pulses, cross jumps, and judge each entry in its own units."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.optimise import Diverged
from course_lib.numerics.validate import Array, as_array, as_positive

ADAPTIVE = {"adaptive": "DOP853", "stiff": "Radau"}
Field = Callable[[Any, Any], Any]


def adaptive_path(
    f: Field, y0: Array, t: Array, method: str, rtol: float, atol: ArrayLike | None, max_steps: int
) -> Array:
    """The solver chooses its own steps. After each, we read off the states at the times that it has passed."""
    if atol is not None:
        atol = as_array("atol", atol)
        if atol.shape not in ((), y0.shape) or (atol <= 0).any():
            raise ValueError(f"atol must be one positive number, or one for each entry of y0, {y0.shape}.")
        atol = np.broadcast_to(atol, y0.shape).ravel()
    path = np.tile(y0.ravel(), (len(t), 1))
    sign = 1 if t[-1] >= t[0] else -1
    rising = sign * t
    done = np.searchsorted(rising, rising[0], "right")  # rows filled
    steps = 0  # since the last of them
    for time, y, piece in adaptive_steps(guarded(f, y0.shape), y0.ravel(), t, method, rtol, atol):
        reached = np.searchsorted(rising, sign * time, "right")
        steps += 1
        if reached > done:
            path[done:reached] = y if t[done] == time else piece()(t[done:reached]).T
            done = reached
            steps = 0
        elif steps >= max_steps:
            raise stuck(time, max_steps)
    return path.reshape(len(t), *y0.shape)


def adaptive_steps(f: Field, y: Array, t: Array, method: str, rtol: float, atol: Any) -> Iterator[Any]:
    """After each of SciPy's steps: the time, the state, and a call that gives the step's interpolant.

    A long step samples f at a few times only. So we compare f with the interpolant's slope at the times t and
    midway between them, and take the step again, only as far as the first that disagrees.
    """
    import scipy.integrate

    rtol = as_positive("rtol", rtol)
    if not np.isfinite(f(t[0], y)).all():  # SciPy would try steps of length NaN for ever
        raise blown_up(t[0], "f(t, y0) holds NaN or infinity.")
    sign = 1 if t[-1] >= t[0] else -1
    probes = np.unique(sign * np.r_[t, (t[1:] + t[:-1]) / 2])  # times sign, so that they rise
    atol = 1e-3 * rtol * _sizes(f, y, sign * probes) if atol is None else atol
    time, stop = t[0], t[-1]
    while sign * time < sign * t[-1]:
        solver = getattr(scipy.integrate, ADAPTIVE[method])(f, time, y, stop, rtol=rtol, atol=atol)
        stop = t[-1]
        while solver.status == "running":
            solver.step()
            if solver.status == "failed" or not np.isfinite(solver.y).all():
                time, y = _across_a_jump(f, time, y, t[-1])
                yield time, y, lambda y=y: lambda times: np.multiply.outer(y, np.ones_like(times))
                break
            piece = functools.cache(solver.dense_output)  # it costs three more slopes
            first = probes.searchsorted(sign * time, "right")
            last = probes.searchsorted(sign * solver.t)
            if first < last:
                spans = (probes[first + 1 : last + 1] - probes[first - 1 : last - 1]).clip(
                    max=solver.step_size
                )
                allowed = 10 * (atol + rtol * np.maximum(abs(y), abs(solver.y))) / spans[:, None]
                missed = _disagree(f, piece(), sign * probes[first:last], solver.step_size, allowed)
                if missed.size:
                    stop = missed[0]
                    break
            time, y = solver.t, solver.y
            yield time, y, piece


def _disagree(f: Field, piece: Any, times: Array, step: float, allowed: Array) -> Array:
    """The times at which a step's interpolant does not obey the equation."""
    around = times + 1e-5 * step * np.array([[-1], [0], [1]])
    before, here, after = piece(around.ravel()).T.reshape(3, len(times), -1)
    widths = (around[2] - around[0])[:, None]
    rounding = 1e-15 * abs(here) / widths
    defect = np.array(list(map(f, times, here))) - (after - before) / widths
    return times[~(abs(defect) <= allowed + rounding).all(axis=1)]


def _sizes(f: Field, y0: Array, times: Array) -> Array:
    """Each entry's own size. For one that starts at zero, only its slope can tell us that its units are tiny."""
    sizes = abs(y0)
    if not sizes.all():
        if (abs(f(times[0], y0))[y0 == 0] * np.ptp(times) >= 1).all():  # no later slope would add to a size
            times = times[[0, -1]]
        speeds = np.nan_to_num([abs(f(time, y0)) for time in times], posinf=0)
        fastest, speed = speeds.argmax(axis=0), speeds.max(axis=0)
        # So small a slope may be only rounding, which does not recur when y0 moves a little.
        suspect = (
            (y0 == 0) & (speed > 0) & (speed < 1e-8 * max(speed.max(), sizes.max() / (np.ptp(times) or 1)))
        )
        for k in np.unique(fastest[suspect]):
            again = np.array([abs(f(times[k], y0 * (1 + 1e-9 * n**0.5))) for n in range(40)])
            speed[suspect & (fastest == k) & ~(np.ptp(again, axis=0) <= 1e-3 * speed)] = 0
        sizes = np.where(y0 == 0, np.minimum(speed * np.ptp(times), 1), sizes)
    return np.where(sizes > 0, sizes, sizes[sizes > 0].min(initial=1))


def _across_a_jump(f: Field, time: float, y: Array, end: float) -> tuple[float, Array]:
    """No step is short enough to meet the tolerance. If f merely jumps here, one tiny Euler step crosses it."""
    dt = np.copysign(min(100 * np.spacing(abs(time)), abs(end - time)), end - time)
    here = f(time, y)
    near, far = (f(time + n * dt, y + n * dt * here) for n in (1, 2))
    if not (abs(far - near) <= 1e-3 * np.maximum(abs(here), abs(near)).max()).all() or np.isinf(near).any():
        raise blown_up(time, "Either it blows up, or f returns NaN.")
    return time + dt, y + dt * near


def blown_up(time: float, cause: str) -> Diverged:
    return Diverged(f"The solution cannot be followed past t = {time:.4g}. {cause}")


def stuck(time: float, steps: int) -> Diverged:
    return Diverged(f"The solver is stuck at t = {time:.4g} after {steps} steps. Try method='stiff'.")


def guarded(f: Field, shape: tuple[int, ...]) -> Field:
    """f, working on copies: it may overwrite its argument, or return the same array every time."""

    def slope(t: float, y: Array) -> Array:
        k = np.asarray(f(t, np.array(y).reshape(shape)))
        if k.shape != shape or k.dtype.kind not in "fiub":
            raise ValueError(f"f must return real numbers of y0's shape {shape}, got {k.dtype} {k.shape}.")
        return k.astype(np.float64).reshape(y.shape)

    return slope
