"""What `sde.fit` is asked: the user's functions and parameters as one vector u, and the runs as one record."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.extended_filter.gaps import System, diffusion_of, rows_of
from course_lib.models.extended_filter.sweeps import Record, interpolated, typical_gap, with_stops
from course_lib.models.extended_filter.vetting import Function as Function
from course_lib.models.extended_filter.vetting import samples, vetted
from course_lib.models.linear_sde import Moments
from course_lib.numerics.clock import Clock, as_record
from course_lib.numerics.labels import alike
from course_lib.numerics.limits import require_memory
from course_lib.numerics.trees import unflatten
from course_lib.numerics.units import Units
from course_lib.numerics.validate import Array, as_array, as_matrix, as_series, as_vector

Runs = tuple[list[Clock], Record]
MAX_STATES, MAX_PARAMETERS = 30, 300
LEAST_SIGMA = 1e-4  # that is learned, as a share of the readings' usual step: exact data have no best sigma


class Problem:
    """u holds the entries of the guess, then the variances of the readings if they are learned.

    An entry that only scales the noise is held as its square. Its best value may be zero, and a square
    gets there at a finite slope.
    """

    def __init__(
        self, functions: dict[str, Any], guess: Mapping[str, ArrayLike], runs: Runs, sigma: ArrayLike | None
    ) -> None:
        if not isinstance(guess, Mapping):
            raise ValueError(f"guess must be a dict, like {{'a': 1.0}}; got {guess!r:.60}.")
        self.like = {name: as_array(f"guess[{name!r}]", value) for name, value in guess.items()}
        self.names = [f"{k}{list(i) or ''}" for k, part in self.like.items() for i in np.ndindex(part.shape)]
        values = np.concatenate([[], *(array.ravel() for array in self.like.values())])
        self.clocks, record = runs
        (T, columns), d, self.count = record.y.shape, len(record.size), len(values)
        if d > MAX_STATES or self.count > MAX_PARAMETERS:
            raise ValueError(
                f"sde.fit takes up to {MAX_STATES} states and {MAX_PARAMETERS} parameters, got {d} and {self.count}."
            )
        floats = 16 * (2 * d + columns) ** 2 + 4 * columns * self.count
        require_memory(T * floats, f"{T:,} readings", "Use fewer.")

        spread = Units.of(record.y).scale
        step, noise = np.transpose([_changes(column, unit) for column, unit in zip(record.y.T, spread)])
        self.sigma = None if sigma is None else as_vector("sigma", sigma)
        if self.sigma is None:
            self.names += [f"sigma[{j}]" if columns > 1 else "sigma" for j in range(columns)]
            values = np.r_[values, noise]
        elif len(self.sigma) not in (1, columns) or (self.sigma < 0).any():
            raise ValueError(f"sigma must be one number, or one for each of {columns} columns, all ≥ 0.")
        if (read := np.isfinite(record.y).sum()) <= len(values) + d * len(record.first):
            raise ValueError(f"{read} readings are too few for {len(values)} parameters and the first state.")
        self.columns = columns
        with np.errstate(all="ignore"):
            self._classify(functions, values, record)
            sensed, size = self._sizes(values, record, spread)
        self.stride = sensed * min((step / spread).max(), 0.3)  # each read coordinate's usual step
        self.record = record._replace(size=size)
        self.signs = np.where(self.squared & (values < 0), -1.0, 1.0)
        self.guess = np.where(self.squared, values**2, values)
        self.least = np.where(self.squared | self.positive, 0.0, -np.inf)
        self.least[self.count :] = (LEAST_SIGMA * step[: len(values) - self.count]) ** 2
        # Pulses are looked for once, unless the parameters move them. An amplitude may be guessed as zero.
        near = (self._system(np.where(values == 0, 1, values) * factor) for factor in (1.0, 0.99))
        one, other = (with_stops(system, self.record, record.t).stops for system in near)
        self.stops = one if np.array_equal(one, other) else None

    def values(self, u: Array) -> Array:
        return np.where(self.squared, self.signs * np.sqrt(np.abs(u)), u)

    def named(self, values: Array) -> dict[str, Any]:
        """A dict shaped like the guess."""
        return {name: part[()] for name, part in unflatten(values.copy(), self.like).items()}

    def R(self, u: Array) -> Array:
        return np.eye(self.columns) * (np.abs(u[self.count :]) if self.sigma is None else self.sigma**2)

    def system(self, u: Array, drift: Function | None = None) -> System:
        return self._system(self.values(u), drift)._replace(R=self.R(u), stops=self.stops)

    def _system(self, values: Array, drift: Function | None = None) -> System:
        p, f, L, observe = self.named(values), drift or self.drift, self.diffusion, self.observe
        sensor = observe and (lambda x: observe(x, p))
        return System(lambda t, x: f(t, x, p), lambda t, x: L(t, x, p), None, sensor)

    def _classify(self, functions: dict[str, Any], values: Array, record: Record) -> None:
        """Try the functions on a few states, to see what each parameter does."""
        (t, x), p = samples(record), self.named(values)
        n, d = x.shape
        self.drift = vetted("drift", functions["drift"], t, x, d, p)
        self.diffusion = vetted("diffusion", functions["diffusion"], t, x, d, p)
        self.observe = functions["observe"]
        if self.observe is not None:
            vetted("observe", self.observe, t, x, self.columns, p)

        def tried(values: Array) -> tuple[Array, Array]:
            drift, diffusion, _, observe, _ = self._system(values)
            f = rows_of("drift", drift(t, x.copy()), n, d)
            seen = rows_of("observe", observe(x.copy()), n, self.columns) if observe else x
            return np.c_[f, seen], diffusion_of(diffusion(t, x.copy()), n, d)

        shape, D = tried(values)
        if not (np.isfinite(shape).all(axis=1).any() and np.isfinite(D).all(axis=1).any()):
            raise ValueError("drift, diffusion and observe must be finite at the guess, near the start.")
        self.noisy, self.squared = np.ones((2, len(values)), bool)
        self.positive, self.switches = np.zeros((2, len(values)), bool)
        self.waves: dict[int, Array] = {}  # for a frequency or the like, values to try
        for i in range(self.count):
            own = np.arange(len(values)) == i
            above = 1.1 * values[i] or 1.0
            shape_above, D_above = tried(np.where(own, above, values))
            try:
                D_below = tried(np.where(own, -above, values))[1]
            except ValueError:  # such as math.sqrt's
                D_below = np.nan * D
            acts = not np.array_equal(D_above, D, equal_nan=True)
            self.noisy[i] = acts and np.array_equal(shape_above, shape, equal_nan=True)
            self.squared[i] = self.noisy[i] and np.array_equal(D_above, D_below, equal_nan=True)
            self.positive[i] = values[i] >= 0 and np.isnan(D_below).any(axis=1).all()

            # A change that has stopped growing with the parameter is a wave's, and one without a slope is
            # a switch's. Their likelihoods have many summits.
            moved = (tried(np.where(own, factor * values, values))[0] for factor in (1 + 1e-6, 1.5))
            slope, change = (np.linalg.norm(np.nan_to_num(other - shape)) for other in moved)
            self.switches[i] = slope == 0 < change
            if self.switches[i] or 0.5e6 * slope > 3 * change > 0:
                count = min(int(5e6 * slope / change), 2000) or 200
                self.waves[i] = values[i] * np.geomspace(1 / 1.6, 1.6, count)

    def _sizes(self, values: Array, record: Record, spread: Array) -> tuple[Array, Array]:
        """For each coordinate, the move that shifts a reading by its spread (0 if none does); and its size.

        A hidden coordinate's size is the move that shifts another by its size within a gap, or x0 if that is less.
        """
        drift, _, _, observe, _ = self._system(values)
        x0, d = np.median(record.rough, axis=0), len(record.size)
        moves = np.outer(2.0 ** np.arange(-100, 100, 0.5), [1, -1]).ravel()

        def least_moves(function: Function, enough: Array) -> Array:
            x = np.vstack([x0, (x0 + moves[:, None, None] * np.eye(d)).reshape(-1, d)])
            shown = rows_of("observe", function(x), len(x), len(enough))
            shifted = (np.abs(shown[1:] - shown[0]) >= enough).any(axis=1).reshape(-1, d)
            return np.where(shifted.any(axis=0), np.abs(moves[shifted.argmax(axis=0)]), np.inf)

        spread = np.where(np.isnan(record.y).all(axis=0), np.inf, spread)
        size = least_moves(observe, spread) if observe else spread
        sensed = np.where(np.isfinite(size), size, 0.0)
        for _ in range(d - np.count_nonzero(sensed)):
            pushes = least_moves(lambda x: drift(np.full(len(x), record.t[0]), x), size / record.gap)
            size = np.where(np.isfinite(size), size, pushes)
        size = np.where(sensed > 0, size, np.minimum(size, np.where(x0 != 0, np.abs(x0), np.inf)))
        return sensed, np.where(np.isfinite(size), size, sensed.max() or 1.0)


def _changes(column: Array, spread: float) -> tuple[float, float]:
    """The usual step between readings, and a first guess at their noise."""
    steps = np.diff(column[~np.isnan(column)])
    usual = 1.5 * (float(np.median(np.abs(steps[steps != 0]))) if steps.any() else spread)
    # Much of what bends the readings may be signal. But noise alone makes each step undo part of the last.
    bends = np.diff(steps)
    cautious = np.clip(np.sqrt(bends @ bends / (24 * len(bends) or 1)), 0.01 * usual, 0.3 * spread)
    undone = -(steps[1:] @ steps[:-1]) / (len(bends) or 1)
    return usual, float(max(cautious**2, undone) ** 0.5)


def as_runs(t: Any, y: Any, x0: ArrayLike | None, path: Any, sensor: bool) -> Runs:
    """Each run's clock, and the runs end to end, without the blank rows after their first."""
    if not (isinstance(t, list | tuple) and len(t) and np.ndim(t[0])):
        t, y, path = [t], [y], [path]
    path = [None] * len(t) if path is None else path
    if not len(t) == len(y) == len(path):
        raise ValueError(f"t holds {len(t)} runs, so y and any path must too; y has {len(y)}.")
    if sensor and x0 is None and path[0] is None:
        raise ValueError("With observe, pass x0: a rough first state, with an entry for each coordinate.")
    starts = None if x0 is None else np.atleast_2d(as_array("x0", x0))
    if starts is not None and (starts.ndim > 2 or len(starts) not in (1, len(t))):
        raise ValueError(f"x0 must be one state, or one for each of {len(t)} runs; got {starts.shape}.")
    clocks = []
    runs: list[tuple[Array, Array, Array]] = []
    for k, (given, rows, rough) in enumerate(zip(t, alike(y), alike(path))):
        clock, when, rows = as_record(given, rows, runs[0][1].shape[1] if runs else None)
        start = np.zeros(rows.shape[1]) if starts is None else starts[k % len(starts)]
        if not sensor and len(start) != rows.shape[1]:
            raise ValueError(f"x0 has {len(start)} entries, unlike y: say what is read with observe.")
        if rough is not None:
            rough = as_series("path", rough, None if sensor and starts is None else len(start))
            rough = as_matrix("path", rough, (len(when), rough.shape[1]))
            rough = rough[np.argsort(np.ravel(clock.read("t", given)), kind="stable")]
        else:
            rough = np.tile(start, (len(when), 1)) if sensor else interpolated(when, rows, start)
        kept = np.r_[True, ~np.isnan(rows[1:]).all(axis=1)]
        clocks.append(clock)
        runs.append((when[kept], rows[kept], rough[kept]))
    if not (gap := typical_gap(*(run[0] for run in runs))):
        raise ValueError("y must hold readings at two or more different times.")
    first = np.cumsum([0] + [len(run[0]) for run in runs[:-1]])
    when, rows, rough = map(np.concatenate, zip(*runs))
    prior = Moments(rough[first], np.zeros((len(first), rough.shape[1], rough.shape[1])))
    return clocks, Record(when, rows, first, prior, rough, Units.of(rough).scale, gap, vague=True)
