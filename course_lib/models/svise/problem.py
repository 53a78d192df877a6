"""Observations made ready for lesson 14's bound: checked, whitened and placed on the spline's grid."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from course_lib.models.dictionary import Dictionary, polynomials
from course_lib.numerics import splines
from course_lib.numerics.validate import (
    Array,
    as_count,
    as_matrix,
    as_noise,
    as_positive,
    as_series,
    as_vector,
)

MAX_STATES = 6
MAX_ENTRIES = 100_000_000  # of all the arrays of one step
LONG_GAP = 10  # in typical spacings
FAR = 3  # from zero, in standard deviations of the record


class Grid(NamedTuple):
    """Spline intervals of one width, over each stretch of the record between long gaps.

    The stretches lie end to end, with three idle intervals between them, so that no bump serves two.
    """

    starts: Array
    counts: Array  # of intervals in each stretch
    width: float

    @property
    def intervals(self) -> int:
        return int((self.counts + 3).sum() - 3)

    def basis(self, t: Array) -> tuple[splines.Basis, NDArray[np.bool_]]:
        """The bumps at these times, and whether each time lies in a stretch at all."""
        k = np.maximum(np.searchsorted(self.starts, t, side="right") - 1, 0)
        position = (t - self.starts[k]) / self.width
        inside = (position > -1e-6) & (position < self.counts[k] + 1e-6)
        offsets = np.cumsum(self.counts + 3) - self.counts - 3
        return self._at(offsets[k] + np.clip(position, 0, self.counts[k])), inside

    def nodes(self) -> tuple[splines.Basis, Array]:
        """The bumps at three quadrature nodes in each interval, and the weights, (intervals, 3)."""
        position, weights = splines.quadrature(0, self.intervals, self.intervals)
        used = np.concatenate([np.arange(count + 3) < count for count in self.counts])[:-3]
        return self._at(position.reshape(-1, 3)), self.width * weights.reshape(-1, 3) * used[:, None]

    def _at(self, position: Array) -> splines.Basis:
        return splines.basis(position * self.width, 0, self.intervals * self.width, self.intervals)


class Problem(NamedTuple):
    """Each row of `y` is `B` x + N(0, I), since both are divided by sigma. A missing reading is all zeros.

    The last rows hold the prior of each stretch's first state, which acts as one more observation.
    """

    grid: Grid
    xi: Dictionary
    y: Array  # (rows, sensors + d)
    B: Array  # (rows, sensors + d, d)
    seen: splines.Basis  # at the rows' times
    nodes: splines.Basis
    weights: Array
    gather: csr_array  # sums rows, times their bumps, into (intervals × 4)
    gather_pairs: csr_array  # likewise with products of two bumps, into (intervals × 4 × 4)
    misfit_constant: float
    start_constant: float
    spacing: float  # the typical time between observations
    noise: Array  # (d,), how well one row of readings fixes each coordinate
    origin: Array  # (d,), a second origin for the terms, where the record is far from zero


def prepare(
    t: ArrayLike,
    y: ArrayLike,
    sigma: ArrayLike,
    xi: Dictionary | None = None,
    B: ArrayLike | None = None,
    intervals: int | None = None,
    max_gap: float | None = None,
) -> Problem:
    """Check the arguments of `svise.fit`, and compute all that does not change during a fit."""
    y = as_series("y", y, missing=True)
    t, sigma = as_vector("t", t, len(y)), as_noise(sigma, y.shape[1])
    B = np.eye(y.shape[1]) if B is None else as_matrix("B", B)
    d = B.shape[1]
    if len(B) != y.shape[1]:
        raise ValueError(f"B must have one row for each of y's {y.shape[1]} columns, got shape {B.shape}.")
    if not 1 <= d <= MAX_STATES:
        raise ValueError(f"y and B describe a state of {d} coordinates, and the limit is {MAX_STATES}.")
    xi = polynomials(list("xyzuvw"[:d]), 3) if xi is None else xi
    if not isinstance(xi, Dictionary) or len(xi.symbols) != d:
        raise ValueError(f"xi must be a Dictionary in {d} symbols, such as dictionary.polynomials makes.")

    kept = ~np.isnan(y).all(axis=1)
    t, y, present = t[kept], y[kept] / sigma, ~np.isnan(y[kept])
    B = B / sigma[:, None]
    _require_enough(t, present, B, len(xi.terms))
    spacing = float(np.median(np.diff(np.unique(t))))
    grid = _grid(np.unique(t), spacing, intervals, max_gap)
    if grid.intervals * (500 + 40 * d * d * (4 * d + len(xi.terms))) > MAX_ENTRIES:
        raise ValueError(f"intervals: {grid.intervals} is too many for this dictionary. Use fewer of either.")

    # The first state's prior is broad: the mean and spread of the whole record.
    centre, spread, noise = _rough_state(y, present, B)
    (n, sensors), stretches = y.shape, len(grid.starts)
    readings, maps = np.zeros((n + stretches, sensors + d)), np.zeros((n + stretches, sensors + d, d))
    readings[:n, :sensors], maps[:n, :sensors] = np.nan_to_num(y), present[..., None] * B
    readings[n:, sensors:], maps[n:, sensors:] = centre / spread, np.diag(1 / spread)
    seen, _ = grid.basis(np.r_[t, grid.starts])
    pairs = (seen.values[:, :, None] * seen.values[:, None]).reshape(-1, 16)
    nodes, weights = grid.nodes()
    return Problem(
        grid=grid,
        xi=xi,
        y=readings,
        B=maps,
        seen=seen,
        nodes=nodes,
        weights=weights,
        gather=_gather(seen, seen.values),
        gather_pairs=_gather(seen, pairs),
        misfit_constant=(present * np.log(2 * np.pi * sigma**2)).sum() / 2,
        start_constant=(np.log(spread) - 0.5).sum(),
        spacing=spacing,
        noise=noise,
        origin=_origin(centre, spread),
    )


def _rough_state(y: Array, present: Array, B: Array) -> tuple[Array, Array, Array]:
    """Solve each row of readings for x by least squares: the results' mean and spread, and their noise."""
    working = B * present.any(axis=0, keepdims=True).T
    lengths = np.linalg.norm(working, axis=0)  # divided out, since the coordinates may differ in their units
    recover = np.linalg.pinv(working / lengths) / lengths[:, None]
    average = np.nansum(y, axis=0) / np.maximum(present.sum(axis=0), 1)
    rough, noise = np.where(present, y, average) @ recover.T, np.linalg.norm(recover, axis=1)
    return rough.mean(axis=0), np.hypot(rough.std(axis=0), noise), noise


def _origin(centre: Array, spread: Array) -> Array:
    """A round number near the centre of each coordinate that stays far from zero, and 0 for the others."""
    rounded = [round(c, -math.floor(math.log10(s))) for c, s in zip(centre.tolist(), spread)]
    return np.where(np.abs(centre) > FAR * spread, rounded, 0.0)


def _gather(seen: splines.Basis, factors: Array) -> csr_array:
    """The matrix that multiplies each row by its `factors`, and adds it to the interval that holds its time."""
    rows, width = factors.shape
    places = (width * seen.bumps[:, :1] + np.arange(width)).ravel(), np.repeat(np.arange(rows), width)
    return csr_array((factors.ravel(), places), shape=(width * (seen.size - 3), rows))


def _require_enough(t: Array, present: Array, B: Array, terms: int) -> None:
    needed = max(terms + 2, 8)
    if len(np.unique(t)) < needed:
        raise ValueError(
            f"y has too few observations: {len(np.unique(t))} distinct times, where a dictionary of "
            f"{terms} terms needs at least {needed}."
        )
    useful = B[[len(np.unique(t[column])) >= needed for column in present.T]]
    lengths = np.linalg.norm(useful, axis=0)
    if not lengths.all() or np.linalg.matrix_rank(useful / lengths) < B.shape[1]:
        raise ValueError(
            f"y and B must determine the whole state: the sensors with at least {needed} readings must have "
            f"rank {B.shape[1]}. The equations of a coordinate that is never seen are not identifiable."
        )


def _grid(times: Array, spacing: float, intervals: int | None, max_gap: float | None) -> Grid:
    """Break the record at its long gaps, and cut the stretches into intervals of one width."""
    gaps = np.diff(times)
    # Not the median: readings that come in bursts would make every pause look long.
    typical = float(np.mean(np.minimum(gaps, np.quantile(gaps, 0.95, method="lower"))))
    limit = LONG_GAP * typical if max_gap is None else as_positive("max_gap", max_gap)
    breaks = np.flatnonzero(gaps > limit)
    if len(breaks) > len(gaps) / 2:
        raise ValueError(f"max_gap must exceed most gaps, whose median is {spacing:g}; got {limit:g}.")
    starts, ends = times[np.r_[0, breaks + 1]], times[np.r_[breaks, -1]]
    lengths = ends - starts
    if intervals is None:
        intervals = max(round(lengths.sum() / typical), 100)
    width = lengths.sum() / as_count("intervals", intervals)
    return Grid(starts, np.maximum(np.ceil(lengths / width - 1e-6), 1), width)
