"""The readings that `svise.fit` is given: checked, and laid end to end on one clock."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import Akima1DInterpolator

from course_lib.numerics.clock import Clock
from course_lib.numerics.validate import Array, as_array, as_positive, as_readings, as_vector

LONG_GAP = 10  # in typical spacings
FEWEST = 8  # distinct times


class Stretch(NamedTuple):
    """Part of one run, with no long gap. The path starts afresh in each."""

    run: int
    t: Array  # on the run's own clock, rising
    y: Array
    start: float  # on the common clock

    @property
    def times(self) -> Array:
        """Of the readings, on the common clock."""
        return self.t - self.t[0] + self.start


class Record(NamedTuple):
    stretches: list[Stretch]
    clocks: list[Clock]  # for each run
    inputs: list[Callable[[Array], Array] | None]  # for each run, as a function of its own time
    spacing: float  # the typical time between readings

    @property
    def times(self) -> Array:
        return np.concatenate([stretch.times for stretch in self.stretches])

    @property
    def y(self) -> Array:
        return np.concatenate([stretch.y for stretch in self.stretches])

    def stretch_of(self, times: Array) -> Any:
        """The number of the stretch that holds each time of the common clock."""
        return np.searchsorted([stretch.start - self.spacing / 2 for stretch in self.stretches[1:]], times)

    def forcing(self, times: Array) -> Array:
        """What a dictionary's terms may use beside the state: a row of the runs' own times, and one for each input."""
        which = self.stretch_of(times)
        t = times + np.array([stretch.t[0] - stretch.start for stretch in self.stretches])[which]
        runs = np.array([stretch.run for stretch in self.stretches])[which]
        parts = [u(t[runs == run]) for run, u in enumerate(self.inputs) if u and run in runs]
        if not parts:
            return t[None]
        return np.vstack([t, np.concatenate(parts)[np.argsort(np.argsort(runs, kind="stable"))].T])


def read(t: Any, y: Any, u: Any, max_gap: float | None) -> Record:
    """One run, or lists with an entry for each. Times may come in any order, and NaN is missing."""
    if not (isinstance(t, list | tuple) and len(t) and np.ndim(t[0])):
        t, y, u = [t], [y], [u]
    u = u if isinstance(u, list | tuple) else [u] * len(t)
    if not len(t) == len(y) == len(u):
        raise ValueError(f"t holds {len(t)} runs, so y and any u must be lists of {len(t)} too.")
    runs: list[tuple[Array, Array]] = []
    clocks, inputs = [], []
    for own_t, own_y, own_u in zip(t, y, u):
        clock = Clock.of(own_t)
        times = as_vector("t", clock.read("t", own_t))
        rows = as_readings(own_y, times, runs[0][1].shape[1] if runs else None)
        for part in _unstacked(times, rows):
            seen = part[~np.isnan(rows[part]).all(axis=1)]
            runs.append((times[seen], rows[seen]))
            clocks.append(clock)
            inputs.append(as_input(own_u, times, part))
    gaps = np.concatenate([np.diff(np.unique(times)) for times, _ in runs])
    if len(gaps) < FEWEST - 1:
        raise ValueError(f"y has too few observations: it needs readings at {FEWEST} distinct times or more.")
    # Not the median: readings that come in bursts would make every pause look long.
    spacing = float(np.mean(np.minimum(gaps, np.quantile(gaps, 0.95, method="lower"))))
    limit = LONG_GAP * spacing if max_gap is None else as_positive("max_gap", max_gap)
    if limit < np.median(gaps):
        raise ValueError(
            f"max_gap must exceed most gaps, whose median is {np.median(gaps):g}; got {limit:g}."
        )
    stretches: list[Stretch] = []
    for run, (times, rows) in enumerate(runs):
        for part in np.split(np.arange(len(times)), np.flatnonzero(np.diff(times) > limit) + 1):
            if len(part):
                start = stretches[-1].times[-1] + spacing if stretches else 0.0
                stretches.append(Stretch(run, times[part], rows[part], start))
    return Record(stretches, clocks, inputs, spacing)


def _unstacked(t: Array, y: Array) -> list[Any]:
    """Row numbers in order of time, for each run.

    A clock that starts again begins another run, if sorting would put very different readings side by side.
    """
    order = np.argsort(t, kind="stable")
    parts = np.split(np.arange(len(t)), np.flatnonzero(np.diff(t) < 0) + 1)
    jumps, jumps_if_sorted = (np.nansum(np.diff(rows, axis=0) ** 2, axis=0) for rows in (y, y[order]))
    stacked = min(map(len, parts)) > 2 and (jumps_if_sorted > 1.5 * jumps)[jumps > 0].any()
    return parts if stacked else [order]


def as_input(
    u: ArrayLike | Callable[[Array], Any] | None, t: Array, rows: Any
) -> Callable[[Array], Array] | None:
    """A function from times (n,) to inputs (n, inputs). Measured values are joined by a curve that does not ring."""
    if u is None:
        return None
    if callable(u):
        return lambda times: as_array("u(t)", u(times)).reshape(len(times), -1)
    values = as_array("u", u)
    if values.shape[:1] != t.shape:
        raise ValueError(f"u must be a function of time, or have a row for each of the {len(t)} times.")
    times, first = np.unique(t[rows], return_index=True)
    curve = Akima1DInterpolator(
        times, values.reshape(len(t), -1)[rows][first], method="makima", extrapolate=True
    )

    def measured(at: Array) -> Array:
        if at.max() > 2 * times[-1] - times[-2] or at.min() < 2 * times[0] - times[1]:
            raise ValueError(
                f"u was measured from t = {times[0]:g} to {times[-1]:g}. Pass u for the other times too."
            )
        return np.asarray(curve(at))

    return measured
