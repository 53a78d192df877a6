"""Adaptive solving that does not step over a pulse: one that lasts over half a gap of the search grid is seen."""

import bisect
import dis
import functools
import inspect
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import scipy

from course_lib.models.ode import dop853
from course_lib.models.ode.equation import MAX_STEPS, Equation, Field, blown_up
from course_lib.numerics.clock import subdivide
from course_lib.numerics.validate import Array


def search_grid(f: Field, t: Array) -> tuple[Array, np.ndarray]:
    """The times t, with more between them if f reads the time; and where in that grid the times t are."""
    pieces = min(max(50 * (len(t) - 1), 500), 5000)
    return subdivide(t, abs(t[-1] - t[0]) / pieces if t[-1] != t[0] and _reads(f, 0) else None, pieces)


def _reads(f: Any, argument: int) -> bool:
    """False only for a plain function whose code never mentions this argument."""
    if isinstance(f, functools.partial):
        return _reads(f.func, argument + len(f.args))
    if not inspect.isfunction(f) or f.__code__.co_argcount <= argument:
        return True
    named = [op.argval if isinstance(op.argval, tuple) else [op.argval] for op in dis.get_instructions(f)]
    return any(name in names for names in named for name in (f.__code__.co_varnames[argument], "locals"))


def explicit(equation: Equation, t: Array, max_steps: int = MAX_STEPS) -> Array:
    """The flat states at the times t, read off the interpolants."""
    rising = equation.sign * t
    path = np.tile(equation.y0, (len(t), 1))
    for curve, y in _stretches(equation, rising, max_steps, everywhere=False):
        first, last = rising.searchsorted(curve.x[[0, -1]])
        path[first:last] = curve(rising[first:last])
        path[last : rising.searchsorted(curve.x[-1], "right")] = y
    return path


def interpolant(f: Field, y0: Array, grid: Array) -> Callable[[float], Array]:
    """The solution over this search grid, as a function of one time."""
    with np.errstate(all="ignore"):
        equation = Equation(f, y0, grid)
        curves = [curve for curve, _ in _stretches(equation, equation.grid[[0, -1]], MAX_STEPS, True)]
    starts = [curve.x[0] for curve in curves[1:]]

    def state(time: float) -> Array:
        time = equation.sign * time
        return curves[bisect.bisect(starts, time)](time).reshape(y0.shape) if curves else y0

    return state


def _stretches(equation: Equation, t: Array, max_steps: int, everywhere: bool) -> Iterator[tuple[Any, Array]]:
    """The interpolant of a run of steps, and its last state; then those of the next run.

    A long step samples f at a few times only. So each run is compared with f at the probes that it passed, and
    a step that disagrees with one is taken again, only as far as that probe.
    """
    probes, y0 = equation.probes.tolist(), equation.y0
    pace = equation.rtol * np.max(abs(equation.slope0) / equation.tolerance(y0, y0))
    h = max(0.01 * min(equation.span, 1 / pace), equation.shortest_step(t[0]))
    last = dop853.Step(t[0], y0, h, np.zeros((16, len(y0))))
    reach = most = min(
        max(2**17 // len(y0), 8), 512
    )  # of a run, in probes; and in steps, to bound its memory
    idle = 0  # steps since the last of the times t

    def is_read(start: float, end: float) -> bool:
        return everywhere or probes[bisect.bisect(probes, start)] < end

    while last.time < t[-1]:
        if idle >= max_steps:
            raise blown_up(equation.sign * last.time, f"It is stuck after {idle} steps. Try method='stiff'.")
        stop = equation.probes[min(bisect.bisect(probes, last.time) + reach, len(probes)) - 1]
        taken = [last, *islice(dop853.steps(equation, last, stop, is_read), min(most, max_steps - idle))]
        curve = dop853.interpolant(taken)
        missed = _disagreements(equation, curve, np.array([step.y for step in taken]))
        reach = min(2 * reach, most)
        if len(missed):
            taken = [step for step in taken if step.time < missed[0]]
            reach = bisect.bisect(probes, missed[0]) - bisect.bisect(probes, taken[-1].time)
        if taken[1:]:
            last = taken[-1]
            idle = 0 if np.ptp(t.searchsorted([taken[0].time, last.time], "right")) else idle + len(taken) - 1
            yield dop853.interpolant(taken) if len(missed) else curve, last.y


def _disagreements(equation: Equation, curve: Any, states: Array) -> Array:
    """The probes inside these steps at which the interpolant's slope is not f, by enough to matter."""
    first, last = equation.probes.searchsorted(curve.x[0], "right"), equation.probes.searchsorted(curve.x[-1])
    times = equation.probes[first:last]
    step = curve.x.searchsorted(times, "right") - 1
    widths = equation.probes[first + 1 : last + 1] - equation.probes[first - 1 : last - 1]
    widths = np.minimum(widths, np.diff(curve.x)[step])
    drift = abs(equation.slopes(times, curve(times)) - curve(times, 1)) * widths[:, None]
    agrees = (drift <= 100 * equation.tolerance(states[step], states[step + 1])).all(axis=1)
    return times[~agrees & (times > curve.x[step])]


def stiff(equation: Equation, t: Array, max_steps: int = MAX_STEPS) -> Array:
    """The same by SciPy's Radau. No step crosses a time of the grid, and its stages are under half a step apart."""
    rising = equation.sign * t
    path = np.tile(equation.y0, (len(t), 1))
    start = functools.partial(scipy.integrate.Radau, equation.f, rtol=equation.rtol, atol=equation.atol)
    solver = start(rising[0], equation.y0, rising[-1])
    idle = 0
    for stop in equation.grid:
        while (time := solver.t) < stop:
            solver.t_bound, solver.status, y = stop, "running", solver.y
            solver.step()
            if solver.status == "failed" or not np.isfinite(solver.y).all():
                solver = start(*equation.across_a_jump(time, y)[:2], rising[-1])
            if (idle := idle + (solver.t < stop)) >= max_steps:
                raise blown_up(equation.sign * time, f"It is stuck after {idle} steps.")
        here = slice(rising.searchsorted(stop), rising.searchsorted(stop, "right"))
        path[here] = solver.y
        idle = 0 if here.stop > here.start else idle
    return path
