"""Adaptive solving that does not step over a pulse: its steps are compared with what `Equation.search` finds."""

import bisect
import functools
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import scipy

from course_lib.models.ode import dop853
from course_lib.models.ode.equation import MAX_STEPS, Equation, Field, blown_up
from course_lib.models.ode.tracing import reads
from course_lib.numerics.clock import subdivide
from course_lib.numerics.validate import Array


def search_grid(f: Field, t: Array) -> tuple[Array, np.ndarray]:
    """The times t, with more between them if f reads the time; and where in that grid the times t are."""
    if t[-1] == t[0] or not reads(f):
        return t, np.arange(len(t))
    pieces = min(max(50 * (len(t) - 1), 500), 5000)
    return subdivide(t, abs(t[-1] - t[0]) / pieces, pieces)


def explicit(equation: Equation, t: Array, max_steps: int = MAX_STEPS) -> Array:
    """The flat states at the times t, read off the interpolants."""
    rising = equation.sign * t
    path = np.tile(equation.y0, (len(t), 1))
    for curve, y in _stretches(equation, rising, max_steps, equation.timed):
        first, last = rising.searchsorted(curve.x[[0, -1]])
        path[first:last] = curve(rising[first:last])
        path[last : rising.searchsorted(curve.x[-1], "right")] = y
    return path


def interpolant(f: Field, y0: Array, grid: Array, atol: Any = np.inf) -> Callable[[float], Array]:
    """The solution over this search grid, as a function of one time. `atol` can only tighten the default."""
    with np.errstate(all="ignore"):
        equation = Equation(f, y0, grid, reads(f))
        equation.atol = np.minimum(equation.atol, atol)
        ends = equation.grid[[0, -1]]
        curves = equation.solved(lambda: [curve for curve, _ in _stretches(equation, ends, MAX_STEPS, True)])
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
    probes, y0 = equation.probes, equation.y0
    pace = equation.rtol * (abs(equation.slope0) / equation.tolerance(y0, y0)).max()
    h = max(0.1 * min(equation.span, 1 / pace), equation.shortest_step(t[0]))
    last = dop853.Step(float(t[0]), y0, float(h), np.zeros((16, len(y0))))
    reach = most = max(2**17 // len(y0), 8)  # of a run, in probes; and in steps, to bound its memory
    missed = np.inf
    switches = equation.switches(equation.grid, y0)
    if len(switches) > 5000:  # a fine table, whose entries a step may span
        switches = switches[:0]
    idle = 0  # steps since the last of the times t

    def is_read(start: float, end: float) -> bool:
        return everywhere or probes[probes.searchsorted(start, "right")] < end

    while last.time < t[-1]:
        if idle >= max_steps:
            raise blown_up(equation.sign * last.time, f"It is stuck after {idle} steps. Try method='stiff'.")
        ahead = probes[probes.searchsorted(last.time, "right") :][:reach]
        stop = min(missed, ahead[-1])
        stops = [*switches[switches < stop].tolist(), float(stop)]
        steps = dop853.steps(equation, last, stops, is_read)
        taken = [last]
        try:
            taken += islice(steps, min(most, 128, max_steps - idle))
        finally:  # a dip may also be the cause of a blow-up
            states = np.array([step.y for step in taken])
            if equation.dips:
                equation.dips.watch([step.time for step in taken], states)
        curve = dop853.interpolant(taken)
        times = np.concatenate([[last.time], ahead[ahead < taken[-1].time], [taken[-1].time]])
        missed = _first_disagreement(equation, curve, times, states)
        reach = min(2 * reach, most)
        if missed < np.inf:
            taken = [step for step in taken if step.time < missed]
            reach = int(ahead.searchsorted(missed) - ahead.searchsorted(taken[-1].time)) + 1
        if taken[1:]:
            last = taken[-1]
            before, after = t.searchsorted([taken[0].time, last.time], "right")
            idle = 0 if after > before else idle + len(taken) - 1
            yield dop853.interpolant(taken) if missed < np.inf else curve, last.y


def _first_disagreement(equation: Equation, curve: Any, times: Array, states: Array) -> float:
    """The first time inside these steps at which the interpolant's slope is not f, by enough to matter."""
    times, slopes = equation.search(times, curve)
    inside = times[1:-1]
    step = curve.x.searchsorted(inside, "right") - 1
    widths = np.minimum(times[2:] - times[:-2], (curve.x[1:] - curve.x[:-1])[step])
    drift = abs(slopes[1:-1] - curve(inside, 1)) * widths[:, None]
    agrees = drift <= 100 * equation.tolerance(states[:-1], states[1:]).take(step, axis=0)
    if agrees.all():
        return np.inf
    return inside[~agrees.all(axis=1) & (inside > curve.x[step])].min(initial=np.inf)


def stiff(equation: Equation, t: Array, max_steps: int = MAX_STEPS) -> Array:
    """The same by SciPy's Radau. Its stages are under half a step apart, and no step crosses a switch or the grid."""
    rising = equation.sign * t
    path = np.tile(equation.y0, (len(t), 1))
    start = functools.partial(scipy.integrate.Radau, equation.f, rtol=equation.rtol, atol=equation.atol)
    solver = start(rising[0], equation.y0, rising[-1])
    idle = 0

    def stops() -> Iterator[float]:
        for first in range(0, len(equation.grid), 20):
            times = equation.grid[first : first + 21]
            yield from np.union1d(times, equation.switches(times, solver.y))

    for stop in stops():
        while (time := solver.t) < stop:
            solver.t_bound, solver.status, y = stop, "running", solver.y
            solver.step()
            if solver.status == "failed" or not np.isfinite(solver.y).all():
                solver = start(*equation.across_a_jump(time, y)[:2], rising[-1])
            if equation.dips:
                equation.dips.watch([time, solver.t], np.array([y, solver.y]))
            if (idle := idle + (solver.t < stop)) >= max_steps:
                raise blown_up(equation.sign * time, f"It is stuck after {idle} steps.")
        here = slice(rising.searchsorted(stop), rising.searchsorted(stop, "right"))
        path[here] = solver.y
        idle = 0 if here.stop > here.start else idle
    return path
