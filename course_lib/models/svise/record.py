"""The readings that `svise.fit` is given, laid end to end on one clock; and the grid that holds their path."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import Akima1DInterpolator

from course_lib.numerics.clock import Clock, subdivide
from course_lib.numerics.labels import alike, rows_like
from course_lib.numerics.validate import Array, as_array, as_positive, as_readings, as_vector

LONG_GAP = 10  # in typical spacings
FEWEST = 8  # distinct times
MAX_INTERVALS = 500_000


class Run(NamedTuple):
    clock: Clock
    shift: float  # from the run's own times to the common clock
    u: Callable[[Array], Array] | None  # its inputs, at its own times

    def forcing(self, times: Array) -> Array:
        """What a dictionary's terms may use beside the state: a row of the run's own times, and one for each input."""
        t = times - self.shift
        return np.vstack([t, self.u(t).T]) if self.u else t[None]


class Record(NamedTuple):
    times: Array  # on the common clock, rising
    y: Array
    owners: Any  # the number of each reading's run
    fresh: Any  # whether the path starts afresh at each reading: in a new run, or after a long gap
    runs: list[Run]
    spacing: float  # the typical time between readings

    def stretches(self, values: Array) -> list[Array]:
        """A row for each reading, cut wherever the path starts afresh."""
        return np.split(values, np.flatnonzero(self.fresh)[1:])

    def forcing(self, times: Array) -> Array:
        """`Run.forcing`, from the run that holds each time."""
        which = self.owners[np.searchsorted(self.times[:-1], times - 1e-6 * self.spacing)]
        parts = [self.runs[k].forcing(times[which == k]) for k in np.unique(which)]
        return np.hstack(parts)[:, np.argsort(np.argsort(which, kind="stable"))]


def read(t: Any, y: Any, u: Any, max_gap: float | None) -> Record:
    """One run, or lists with an entry for each. Times may come in any order, and NaN is missing."""
    if not (isinstance(t, list | tuple) and len(t) and np.ndim(t[0])):
        t, y, u = [t], [y], [u]
    u = u if isinstance(u, list | tuple) else [u] * len(t)
    if not len(t) == len(y) == len(u):
        raise ValueError(f"t holds {len(t)} runs, so y and any u must be lists of {len(t)} too.")
    runs: list[Run] = []
    parts: list[tuple[Array, Array, Any]] = []
    start = 0.0
    for own_t, own_y, own_u in zip(t, alike(y), alike(u)):
        clock = Clock.of(own_t)
        times = as_vector("t", clock.read("t", own_t))
        values = as_readings(own_y, times, parts[0][1].shape[1] if parts else None)
        for rows in _unstacked(times, values):
            seen, shift = rows[~np.isnan(values[rows]).all(axis=1)], start - times[rows[0]]
            parts.append((times[seen] + shift, values[seen], np.full(len(seen), len(runs))))
            runs.append(Run(clock, shift, as_input(rows_like(own_u, own_y), times, rows)))
            start += 1.5 * np.ptp(times) or start or 1.0  # well after this run
    times, y, owners = map(np.concatenate, zip(*parts))
    gaps = np.diff(times)[(np.diff(times) > 0) & (np.diff(owners) == 0)]
    if len(gaps) < FEWEST - 1:
        raise ValueError(f"y has too few observations: it needs readings at {FEWEST} distinct times or more.")
    # Not the median: readings that come in bursts would make every pause look long.
    spacing = float(np.mean(np.minimum(gaps, np.quantile(gaps, 0.95, method="lower"))))
    limit = LONG_GAP * spacing if max_gap is None else as_positive("max_gap", max_gap)
    if limit < (median := np.median(gaps)):
        raise ValueError(f"max_gap must exceed most gaps, whose median is {median:g}; got {limit:g}.")
    fresh = np.r_[True, (np.diff(times) > limit) | (np.diff(owners) > 0)]
    return Record(times, y, owners, fresh, runs, spacing)


def _unstacked(t: Array, y: Array) -> list[Any]:
    """Row numbers in order of time, for each run.

    A clock that starts again begins another run, if sorting would put very different readings side by side.
    """
    order = np.argsort(t, kind="stable")
    parts = np.split(np.arange(len(t)), np.flatnonzero(np.diff(t) < 0) + 1)
    jumps, jumps_if_sorted = (np.nansum(np.diff(rows, axis=0) ** 2, axis=0) for rows in (y, y[order]))
    stacked = min(map(len, parts)) > 2 and (jumps_if_sorted > 1.5 * jumps)[jumps > 0].any()
    return parts if stacked else [order]


def as_input(u: Any, t: Array, rows: Any) -> Callable[[Array], Array] | None:
    """A function from times (n,) to inputs (n, inputs). Measured values are joined by a curve that does not ring."""
    if u is None:
        return None
    if callable(u):
        return lambda times: as_array("u(t)", u(times)).reshape(len(times), -1)
    values = as_array("u", u)
    if values.shape[:1] != t.shape:
        raise ValueError(f"u must be a function of time, or have a row for each of the {len(t)} times.")
    times, first = np.unique(t[rows], return_index=True)
    curve = Akima1DInterpolator(times, values.reshape(len(t), -1)[rows][first], method="makima")

    def measured(at: Array) -> Array:
        if at.max() > 2 * times[-1] - times[-2] or at.min() < 2 * times[0] - times[1]:
            raise ValueError(
                f"u was measured from t = {times[0]:g} to {times[-1]:g}. Pass u for other times."
            )
        return np.asarray(curve(at, extrapolate=True))

    return measured


class Grid(NamedTuple):
    """The nodes at which the path is held, and the readings there."""

    times: Array  # on the common clock
    dt: Array  # the step that leads to each node; 0 where the path starts afresh
    y: Array  # (nodes, sensors)
    counts: Array  # how many raw readings each entry of y is the mean of; often 0
    scatter: Array  # for each sensor, the raw readings' squared distances from those means
    forcing: tuple[Array, ...]  # at the start, middle and end of each step

    @classmethod
    def of(cls, record: Record, width: float = 0.0, curve: Any = None) -> "Grid":
        """A node at each time of reading. Or one for each `width` of time, which averages them about a `curve`."""
        times, y = record.times, record.y
        new = record.fresh | (np.diff(np.floor(times / width) if width else times, prepend=0) > 0)
        first, node = np.flatnonzero(new), np.cumsum(new) - 1
        centres = np.add.reduceat(times, first) / np.bincount(node)
        y = y - curve(times) + curve(centres)[node] if width else y
        counts = np.add.reduceat(np.isfinite(y).astype(float), first)
        means = np.add.reduceat(np.nan_to_num(y), first) / np.maximum(counts, 1)
        dt = np.diff(centres, prepend=0.0) * ~record.fresh[first]
        scatter = np.nansum((y - means[node]) ** 2, axis=0)
        return cls(centres, dt, means, counts, scatter, (centres[None],) * 3)

    @property
    def intervals(self) -> int:
        return int(np.count_nonzero(self.dt))

    def cut(self, record: Record, longest: Any) -> "Grid":
        """The same readings on a grid whose steps are no longer than this, with the record's forcing."""
        times, old = subdivide(self.times, np.where(self.dt > 0, longest, np.inf)[1:], MAX_INTERVALS)
        dt = np.diff(times, prepend=0.0)
        dt[old[self.dt == 0]] = 0
        y, counts = np.zeros((2, len(times), self.y.shape[1]))
        y[old], counts[old] = self.y, self.counts
        forcing = tuple(record.forcing(times - share * dt) for share in (1, 0.5, 0))
        return Grid(times, dt, y, counts, self.scatter, forcing)
