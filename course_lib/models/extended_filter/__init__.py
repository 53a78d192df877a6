"""Gaussian filtering and smoothing for a nonlinear SDE. Lesson 12 builds the textbook form.

`gaps` turns the model into linear steps, and `sweeps` hands those to the Kalman filter.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models import ode
from course_lib.models.extended_filter import sweeps
from course_lib.models.extended_filter.gaps import AVERAGED, TANGENT, Method, System
from course_lib.models.extended_filter.pulses import around, reads_time
from course_lib.models.extended_filter.vetting import samples, vetted
from course_lib.models.kalman import Beliefs
from course_lib.models.linear_sde import Moments
from course_lib.numerics.clock import Clock, as_record
from course_lib.numerics.limits import require_memory
from course_lib.numerics.units import Units
from course_lib.numerics.validate import Array, as_array, as_covariance, as_scalar, as_vector

__all__ = ["System", "Track", "extended_filter", "track"]


class Track(NamedTuple):
    filtered: Moments
    smoothed: Moments
    loglik: float
    errors: Array  # (len(t), N_y): each reading's one-step error, in standard deviations; or NaN
    predicted: Array  # (len(t), d): the state that was expected before each reading, likewise


def extended_filter(
    drift: Callable[[Any, Array], Any],
    L: ArrayLike,
    R: ArrayLike,
    m0: ArrayLike,
    P0: ArrayLike,
    t: ArrayLike,
    y: ArrayLike,
    *,
    observe: Callable[[Array], Any] | None = None,
    t0: Any = 0.0,
) -> Beliefs:
    """Filter dx = drift(t, x) dt + L dβ, x(t0) ~ N(m0, P0), from y = observe(x) + N(0, R) at the times t.

    Both functions get several states at once, as the rows of x, and are replaced by their tangents at the mean.
    A row of NaN in y gives the prediction at that time. The result is exact if both functions are linear.
    """
    scale, m0, clock = as_array("L", L), as_vector("m0", m0), Clock.of(t)
    timed = reads_time(drift, m0)

    def batched(times: Array, x: Array) -> Any:
        """This drift takes one time a call, unless it ignores the time."""
        if not timed:
            return drift(times[0], x)
        cuts = np.flatnonzero(np.diff(times)) + 1
        parts = zip(times[np.r_[0, cuts]], np.split(x, cuts))
        return np.concatenate([drift(now, part) for now, part in parts])

    span = np.union1d(as_vector("t", clock.read("t", t)), as_vector("t0", clock.read("t0", t0)))
    system = System(
        batched, lambda t, x: scale, R, observe, around(ode.switches([drift], m0[None], span), span)
    )
    found = track(system, m0, P0, t, y, t0=t0, method=TANGENT)
    return Beliefs(*found.filtered, found.loglik)


def track(
    system: System,
    m0: ArrayLike,
    P0: ArrayLike,
    t: ArrayLike,
    y: ArrayLike,
    *,
    t0: Any = None,
    at: ArrayLike | None = None,
    method: Method = AVERAGED,
) -> Track:
    """Filter and smooth from x(t0) ~ N(m0, P0), averaging the system's functions over each belief.

    t0 defaults to the first time, and `at` to t.
    """
    m0 = as_vector("m0", m0)
    d = len(m0)
    P0 = as_covariance("P0", P0, d)
    clock, times, y = as_record(t, y, None if system.observe else d)
    given = as_vector("t", clock.read("t", t))
    asked = given if at is None else as_vector("at", clock.read("at", at))
    start = times[0] if t0 is None else as_scalar("t0", clock.read("t0", t0))
    if times[0] < start:
        raise ValueError(f"t must not come before t0 = {start:g}, got {times[0]:g}.")
    count = len(y) + len(asked)
    require_memory(12 * count * (2 * d + y.shape[1]) ** 2, f"{count:,} times", "Use fewer.")
    system = system._replace(R=as_covariance("R", system.R, y.shape[1]))

    read = np.isfinite(y).max(axis=1)
    rows = np.argsort(given, kind="stable")[read]  # where the readings stand in t
    rough = np.tile(m0, (len(y), 1)) if system.observe else sweeps.interpolated(times, y, m0)
    spread = np.sqrt(P0.diagonal())
    record = sweeps.Record(
        t=np.r_[start, times[read]],
        y=np.vstack([np.full(y.shape[1], np.nan), y[read]]),
        first=np.array([0]),
        prior=Moments(m0[None], P0[None]),
        rough=np.vstack([m0, rough[read]]),
        size=np.minimum(np.where(spread > 0, spread, np.inf), Units.of(y).scale.min()),
        gap=sweeps.typical_gap(times[read]),
    )
    drift, diffusion = (vetted(name, f, *samples(record), d) for name, f in zip(System._fields, system[:2]))
    system = system._replace(drift=drift, diffusion=diffusion)
    system = sweeps.with_stops(system, record, np.r_[record.t, asked.max(initial=start)])
    guide, linear, trail = sweeps.begin(system, method, record)
    sweeps.require_finite(linear)
    filtered, smoothed = sweeps.beliefs(system, method, record, guide, asked)
    if at is None:  # of two readings at one time, the first has not seen the second
        filtered.means[rows], filtered.covs[rows] = sweeps.filtered(trail).rows(slice(1, None))
    errors, predicted = np.full(y.shape, np.nan), np.full((len(y), d), np.nan)
    errors[rows], predicted[rows] = trail.u[1:], linear.predicted.means[1:]
    return Track(filtered, smoothed, trail.loglik, errors, predicted)
