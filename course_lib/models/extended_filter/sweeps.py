"""The sequential filter, computed for all times at once.

A step of the filter needs the belief that the step before it left, so it would call the user's functions
several times for each reading. We guess all those beliefs, cross every gap in one batch, run lesson 07's
filter on the linear steps that result, and take its beliefs as the next guess. A sweep makes at least one more
belief right, and usually a few sweeps settle them all. Each gap is then linearised with no sight of the readings
that it predicts. Linearising along the smoothed path would let them leak in, and bias a fit.

A *vague* start is too wide to linearise over. There the beliefs come from a second filter, which starts where
the smoother puts the first state. Without noise, it follows the solution that fits the readings best.
"""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from course_lib.models.extended_filter.gaps import Method, System, cross, points, regression, rows_of
from course_lib.models.extended_filter.pulses import turns
from course_lib.models.kalman import passes
from course_lib.models.kalman.model import Roots
from course_lib.models.linear_sde import Moments, Transition
from course_lib.numerics.cubature import mirrored
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.small_matrices import roots_of
from course_lib.numerics.validate import Array

DAMPING = 0.7  # of a sweep's move


class Record(NamedTuple):
    """One or more runs, end to end."""

    t: Array
    y: Array
    first: Any  # the row at which each run starts
    prior: Moments  # of the state at those rows
    rough: Array  # (len(t), d): a first guess at the path
    size: Array  # (d,): a large move in each coordinate
    gap: float  # the usual time between readings
    vague: bool = False
    slack: Any = 0.0  # (d,): extra variance for each unit of time, which lets a wrong model follow the data

    def rows_of_run(self, run: int) -> slice:
        return slice(self.first[run], np.r_[self.first, len(self.t)][run + 1])

    def widened(self, width: float) -> "Record":
        """With priors that are so many sizes wide."""
        covs = np.tile(np.diag((width * self.size) ** 2), (len(self.first), 1, 1))
        return self._replace(prior=Moments(self.prior.means, covs))

    def part(self, rows: slice, prior: Moments) -> "Record":
        """Some rows of one run, as a record of their own."""
        t, y, rough = self.t[rows], self.y[rows].copy(), self.rough[rows]
        return self._replace(t=t, y=y, first=self.first[:1], prior=prior, rough=rough)


class Guide(NamedTuple):
    """The beliefs to linearise about: before each run's first reading, and after every reading."""

    start: Moments
    after: Moments


class Linear(NamedTuple):
    """The step into each row, of the state and then of what a nonlinear sensor would show."""

    step: Transition
    sensor: Transition | None
    predicted: Moments
    failed_at: Array  # for each row, the time from which the functions gave no finite answer; else NaN
    steps: int

    @property
    def failed(self) -> Any:
        return np.isfinite(self.failed_at)


class Sweep(NamedTuple):
    guide: Guide
    linear: Linear
    trail: passes.Trail


def begin(system: System, method: Method, record: Record) -> Sweep:
    """Settle from the rough path. If that is too poor a guess, advance a few readings at a time."""
    start = Moments(record.prior.means, record.prior.covs / (10 if record.vague else 1))
    after = Moments(record.rough.copy(), np.zeros((*record.rough.shape, len(record.size))))
    with contextlib.suppress(Diverged, ValueError):
        return settle(system, method, record, Guide(start, after), 40, cold=True)
    for run in range(len(record.first)):
        rows, belief, width = record.rows_of_run(run), start.rows([run]), 8
        row = end = rows.start
        while end < rows.stop:
            window = slice(row, min(row + width, rows.stop))
            part = record.part(window, belief)._replace(vague=False)
            if row > rows.start:
                part.y[0] = np.nan  # the belief has had that reading
            guide = Guide(belief, belief.rows(np.zeros(len(part.t), int)))
            try:
                found = settle(system, method, part, guide, 8, cold=width > 2)
            except (Diverged, ValueError):
                if width == 2:
                    raise
                width = max(width // 2, 2)
                continue
            after.means[window], after.covs[window] = filtered(found.trail)
            end = window.stop
            row = end - 1
            belief = after.rows([row])
            width += 2
    guide = Guide(start, after)
    linear = linearise(system, method, record, guide)
    return Sweep(guide, linear, run_filter(linear, system.R, record))


def settle(
    system: System,
    method: Method,
    record: Record,
    guide: Guide,
    max_sweeps: int,
    cold: bool = False,
    held: bool = False,
) -> Sweep:
    """Sweep until the filter returns the beliefs that it was linearised about.

    A `cold` guide may hold absurd states, which are not worth many steps.
    """
    for count in range(1, max_sweeps + 1):
        budget = int(min(4 * method.tolerance**-0.25 * 1.5**count if cold else np.inf, method.max_steps))
        now, guide = sweep(system, method._replace(max_steps=budget), record, guide, count, held)
        old, new = now.guide.after, guide.after
        moves = np.abs(new.means - old.means) + np.abs(new.std - old.std)
        scale = now.linear.predicted.std + new.std + 1e-6 * record.size + 1e-9 * np.abs(new.means)
        unsettled = (moves > count * method.tolerance * scale).any(axis=1) | (cold & now.linear.failed)
        if not unsettled.any():
            return now
        if cold and count >= 10 and unsettled.mean() > 0.2:
            break
    raise Diverged(f"The filter does not settle from t = {record.t[unsettled.argmax()]:.6g} on.")


def sweep(
    system: System, method: Method, record: Record, guide: Guide, count: int, held: bool = False
) -> tuple[Sweep, Guide]:
    """Linearise about the guide, and filter. The second result is a better guide, whose start may be `held`."""
    linear = linearise(system, method, record, guide)
    start = guide.start if record.vague else record.prior
    # A start that hangs on a first gap which hangs on it may never come to rest, so it moves less and less.
    if record.vague and count < 12 and not held:
        means, covs = smoothed(run_filter(linear, system.R, record, smoothing=True))
        variances = np.minimum(covs[record.first] * np.eye(len(record.size)), (0.01 * record.size) ** 2)
        start = _towards(start, Moments(means[record.first], variances), 0.6 ** max(count - 5, 0))
    trail = run_filter(linear, system.R, record._replace(prior=start))
    # Under heavy noise a fit's whole moves ring for ever. But only whole moves make one more belief right.
    after = _towards(guide.after, filtered(trail), DAMPING if record.vague and count > 1 else 1.0)
    return Sweep(guide, linear, trail), Guide(start, after)


def _towards(old: Moments, new: Moments, share: float) -> Moments:
    return Moments(*((1 - share) * a + share * b for a, b in zip(old, new)))


@np.errstate(all="ignore")
def linearise(system: System, method: Method, record: Record, guide: Guide) -> Linear:
    """A linear step for each gap, and a linear sensor for each reading. Where one fails, it forgets the state."""
    T, d = record.rough.shape
    m, P = guide.after.means.copy(), guide.after.covs.copy()
    A, c, Q = np.zeros((T, d, d)), record.rough.copy(), np.tile(np.diag(record.size**2), (T, 1, 1))
    ahead = Moments(c.copy(), Q.copy())
    ahead.means[record.first], ahead.covs[record.first] = guide.start
    failed = np.full(T, np.nan)
    curves = np.zeros((T, d))  # b, since the last reading
    most = 0
    system = with_stops(system, record, record.t)

    # A row without a reading needs no guess: its belief is the prediction. So it waits for the row before it.
    blank = np.isnan(record.y).min(axis=1)
    later = np.ones(T + 1, bool)
    later[record.first] = later[T] = False
    known = np.flatnonzero(~blank | ~later[:T])
    wide = np.diff(record.t[known], append=np.inf) > 3 * record.gap  # where beliefs have time to spread
    for corners in (False, True):
        rule = method._replace(corners=corners and method.width == 1)
        rows = known[(wide == corners) & later[known + 1]] + 1
        while len(rows):
            about = m[rows - 1]
            ends, reached, steps = _crossed(system, rule, record, rows, about, P[rows - 1])
            most = max(most, steps)
            good = np.isfinite(ends.sum(axis=(1, 2)))
            failed[rows[~good]] = reached[~good]
            k, ends = rows[good], ends[good]
            A[k] = ends[:, 1 : d + 1]
            c[k] = ends[:, 0] - _times(A[k], about[good])
            b = ends[:, -1] + _times(A[k], curves[k - 1])
            curves[k] = b * blank[k, None]
            Q[k] = ends[:, d + 1 : -1] + 2 * (b - curves[k])[:, None] * b[:, :, None]
            ahead.means[k] = _times(A[k], m[k - 1]) + c[k]
            ahead.covs[k] = A[k] @ P[k - 1] @ A[k].mT + Q[k]
            rows = rows[blank[rows] & later[rows + 1]] + 1
            m[rows - 1], P[rows - 1] = ahead.rows(rows - 1)
    if system.observe is None:
        return Linear(Transition(A, c, Q), None, ahead, failed, most)

    axes = mirrored(d, False)
    states = np.hstack([ahead.means[:, None], 0 * A, ahead.covs])
    x, roots = points(states, P, record.size, method.width, axes.points)
    values = rows_of("observe", system.observe(x), len(x), record.y.shape[1])
    expected, B, bends = regression(values, roots, *axes)
    lost = ~np.isfinite(expected + B.sum(axis=2))
    B[lost] = bends[lost] = expected[lost] = 0.0
    scatter = 2 * bends @ bends.mT  # of a curve about its line
    sensor = Transition(B, expected - _times(B, ahead.means), scatter)
    failed = np.where((lost & ~np.isnan(record.y)).any(axis=1), np.fmin(failed, record.t), failed)
    return Linear(Transition(A, c, Q), sensor, ahead, failed, most)


def with_stops(system: System, record: Record, t: Array) -> System:
    """The system, told where its pulses lie among these times."""
    if system.stops is not None:
        return system
    return system._replace(stops=turns(system[:2], t, record.rough.mean(axis=0), record.size))


def _crossed(
    system: System, method: Method, record: Record, rows: Any, m: Array, P: Array
) -> tuple[Array, Array, int]:
    """`cross` the gaps before these rows. A reading may pull m out of the drift's domain: move it back, in place."""
    t, gaps = record.t[rows - 1], record.t[rows] - record.t[rows - 1]
    ends, reached, steps = cross(system, method, t, gaps, m, P, record.size)
    for share in (0.02, 0.1, 0.5) if record.vague else ():
        if (out := np.isnan(ends[:, 0, 0]) & (reached == t)).any():
            m[out] += share * (np.median(record.rough, axis=0) - m[out])
            ends[out], reached[out], _ = cross(system, method, t[out], gaps[out], m[out], P[out], record.size)
    return ends, reached, steps


def _times(A: Array, x: Array) -> Array:
    return np.asarray(np.einsum("kij,kj->ki", A, x))


def run_filter(linear: Linear, R: Array, record: Record, smoothing: bool = False) -> passes.Trail:
    """Lesson 07's filter. The step into a run's first row forgets the state, and draws it from the prior."""
    A, c, Q = linear.step
    dt, c, eye = np.diff(record.t, prepend=record.t[0]), c.copy(), np.eye(len(record.size))
    Q = Q + dt[:, None, None] * (record.slack * eye)
    c[record.first], Q[record.first] = record.prior
    B, offset, scatter = linear.sensor or (eye, 0.0, np.zeros((1, 1, 1)))
    root_Q, root_R = roots_of(Q)[0], roots_of(R + scatter)[0]
    model = Roots(A[1:], B, root_Q[1:], root_R, c[0], root_Q[0], c[1:])
    return passes.forward(model, record.y - offset, smoothing, gains=True)


def filtered(trail: passes.Trail) -> Moments:
    return Moments(trail.means, passes.filtered_covs(trail))


def smoothed(trail: passes.Trail) -> Moments:
    return Moments(*passes.backward(trail, lags=False)[:2])


def beliefs(system: System, method: Method, record: Record, guide: Guide, at: Array) -> list[Moments]:
    """The filtered and the smoothed state at any times, in one settled run. Each new time gets a blank row."""
    if len(at) and at.min() < record.t[0]:
        raise ValueError(f"Times must not come before the start, {record.t[0]:g}; got {at.min():g}.")
    extra = np.setdiff1d(at, record.t)
    where = np.searchsorted(record.t, extra)
    source = np.insert(np.arange(len(record.t)), where, where - 1)
    t, y = np.insert(record.t, where, extra), np.insert(record.y, where, np.nan, axis=0)
    record = record._replace(t=t, y=y, rough=record.rough[source])
    linear = linearise(system, method, record, Guide(guide.start, guide.after.rows(source)))
    trail = run_filter(require_finite(linear), system.R, record, smoothing=True)
    asked = np.searchsorted(t, at, "right") - 1
    return [filtered(trail).rows(asked), smoothed(trail).rows(asked)]


def require_finite(linear: Linear) -> Linear:
    if linear.failed.any():
        raise Diverged(
            f"The filter cannot go beyond t = {linear.failed_at[linear.failed][0]:.6g}. The state blows up, "
            "leaves the domain of the drift or the sensor, or changes too fast for so long a gap."
        )
    return linear


def interpolated(t: Array, y: Array, otherwise: Array) -> Array:
    """The columns of y with their gaps filled by straight lines. A column with no reading takes `otherwise`."""
    lines = np.tile(otherwise, (len(t), 1))
    for j, seen in enumerate(~np.isnan(y.T)):
        if seen.any():
            lines[:, j] = np.interp(t, t[seen], y[seen, j])
    return lines


def typical_gap(*times: Array) -> float:
    """The median time between two readings of a run; 0 if there is none."""
    gaps = np.concatenate([np.diff(np.unique(t)) for t in times])
    return float(np.median(gaps)) if len(gaps) else 0.0
