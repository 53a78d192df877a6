"""Dormand and Prince's explicit method of order 8.

SciPy's own loop spends several times as long on each stage as a small field takes. Here the state and the
slopes are the rows of one array, so that the point of each stage is a single product.
"""

import bisect
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from course_lib.models.ode.equation import Equation
from course_lib.models.ode.tableau import ERRORS, PLACES, POWERS, A
from course_lib.numerics.validate import Array

BACK = 1 - PLACES
END = 12  # the stage at the step's end. The three after it serve only the interpolant.


class Step(NamedTuple):
    time: float  # at its end
    y: Array
    h: float  # the length to try next
    slopes: Array  # (16, N): one for each stage


def steps(equation: Equation, start: Step, stops: list[float], is_read: Callable) -> Iterator[Step]:
    """Steps that land on each stop. Only one whose inside `is_read(from, to)` gets a true interpolant."""
    f = equation.unguarded
    time, y, h, _ = start
    rows = np.zeros((17, len(y)))
    k = rows[1:]
    weights = np.ones((16, 17))
    stages = [(weights[s, : s + 1].dot, rows[: s + 1], k[s]) for s in range(16)]
    rows[0], k[0] = y, equation.f(time, y)
    growth = 10.0
    while time < stops[-1]:
        stop = stops[bisect.bisect(stops, time)]
        end = min(time + h, stop)
        if end == stop == math.nextafter(time, end):  # from one side of a switch to the other
            k[1:] = k[0]
            time, y = end, y + (end - time) * k[0]
            yield Step(time, y, h, k.copy())
            rows[0], k[0] = y, equation.f(time, y)
            continue
        np.multiply(A, end - time, out=weights[:, 1:])
        times = end - (end - time) * BACK  # so that rounding cannot carry one past a stop
        for (point, known, slope), when in zip(stages[1:END], times[1:END]):
            slope[...] = f(when, point(known))
        new = weights[END, : END + 1].dot(rows[: END + 1])
        k[END] = equation.f(end, new)
        errors = ERRORS[:, : END + 1].dot(k[: END + 1]) * ((end - time) / equation.tolerance(y, new))
        (fifth, _), (_, third) = errors.dot(errors.T).tolist()
        error = fifth / math.sqrt((fifth + 0.01 * third) * len(y) + 1e-300)
        factor = 0.8 * (error + 1e-300) ** -0.125  # with the usual 0.9, up to a third of the steps fail
        if error < 1 and math.isfinite(new.sum()):
            if is_read(time, end):
                for (point, known, slope), when in zip(stages[END + 1 :], times[END + 1 :]):
                    slope[...] = f(when, point(known))
            h = h if end == stop else (end - time) * min(factor, growth)
            growth = 10.0
        else:
            h = (end - time) * (factor if 0.2 < factor < 1 else 0.2)
            growth = 1.0
            if h > equation.shortest_step(time):
                continue
            end, new, k[:] = equation.across_a_jump(time, y)
            h = end - time
        time, y = end, new
        yield Step(time, y, h, k.copy())
        rows[0], k[0] = y, k[END]


def interpolant(taken: list[Step]) -> Any:
    """A polynomial of degree 7 for each step after the first, which only says where they start."""
    times, y, _, slopes = map(np.array, zip(*taken))
    k = slopes[1:]
    lengths = (times[1:] - times[:-1])[:, None, None] ** np.arange(-1, 7)[:, None]
    powers = POWERS @ (k - k[:, :1]) / lengths  # differences, so that a constant slope is exact
    powers[:, 0], powers[:, 1] = y[:-1], k[:, 0]
    return scipy.interpolate.PPoly.construct_fast(powers.swapaxes(0, 1)[::-1].copy(), times)
