"""A series made ready for amortised inference (lesson 15): standardised, and cut into windows.

Observations sit in evenly spaced slots. The networks never meet the user's units: each column has mean 0
and spread 1, and one slot lasts SLOT.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from course_lib.numerics.validate import Array, as_count, as_series, as_vector

SLOT = 0.1
REACH = 8  # the encoder sees this many slots on each side
MIN_TIMES, MAX_GAP, MAX_COLUMNS, MAX_WINDOW = 20, 8, 100, 200


class Series(NamedTuple):
    t: Array  # (slots,), in the user's units
    y: Array  # (slots, N_y): the mean of each slot's standardised observations, gaps bridged by lines
    counts: Array  # (slots, N_y): how many observations that is
    scatter: Array  # (slots, N_y): their sum of squares about that mean
    padded: Array  # y and a column that marks gaps, continued past both ends
    guess: Array  # the linear map from a neighbourhood to a first guess of the state
    centre: Array
    scale: Array
    sigma: Array | None  # the standardised noise, if it is known
    decoded: bool  # whether the state is hidden behind a decoder
    window: int  # slots

    @property
    def n_windows(self) -> int:
        return -(-(len(self.t) - 1) // self.window)

    def slots(self, windows: Any, beyond: int = 0) -> Any:
        """The slots of each window from its start to its end, and `beyond` more on each side."""
        return self.window * np.asarray(windows)[:, None] + np.arange(-beyond, self.window + beyond + 1)

    def near(self, slots: Any) -> Array:
        """What the encoder sees of each slot: its 17 nearest rows, flattened."""
        rows = np.minimum(slots, len(self.t))[..., None] + np.arange(1, 2 * REACH + 2)
        return self.padded[rows].reshape(*slots.shape, -1)

    def inside(self, windows: Any) -> Array:
        """(N_b, window, 1): 1 for each interval between slots, or 0 where the last window overhangs."""
        return 1.0 * (self.slots(windows)[:, 1:, None] < len(self.t))

    def owned(self, windows: Any) -> tuple[Array, Array, Array]:
        """y, counts and scatter at the windows' slots. A window leaves its first slot to the one before."""
        slots = self.slots(windows)
        own = slots < len(self.t)
        own[:, 0] = slots[:, 0] == 0
        rows = np.minimum(slots, len(self.t) - 1)
        return self.y[rows], self.counts[rows] * own[..., None], self.scatter[rows] * own[..., None]


def prepare(
    t: ArrayLike, y: ArrayLike, sigma: ArrayLike | None = None, n_latent: int | None = None, window: int = 10
) -> Series:
    """Times lie on an even grid, in any order. They may repeat or skip a few slots; NaN in y is missing.

    `sigma` is the noise's standard deviation, one number or one a column; without it, it is learned.
    With `n_latent`, y is decoded from a state of that dimension; without it, y is the state plus noise.
    """
    t, y, window = as_vector("t", t), as_series("y", y, missing=True), as_count("window", window)
    if len(y) != len(t):
        raise ValueError(f"y must have one row for each of the {len(t)} times in t, got {len(y)}.")
    if y.shape[1] > MAX_COLUMNS:
        raise ValueError(f"y may have at most {MAX_COLUMNS} columns, got {y.shape[1]}.")
    if window > MAX_WINDOW:
        raise ValueError(f"window may be at most {MAX_WINDOW} slots, got {window}.")
    grid, slot = _even_grid(t)
    counts, means, scatter = np.zeros((3, len(grid), y.shape[1]))
    np.add.at(counts, slot, ~np.isnan(y))
    for column, seen in enumerate(~np.isnan(y.T)):
        _refuse_long_gaps(f"Column {column} of y", t, slot[seen], len(grid) - 1)
    centre, scale = np.nanmean(y, axis=0), np.nanstd(y, axis=0)
    if (flat := scale <= 1e-12 * np.abs(centre)).any():
        raise ValueError(f"Column {flat.argmax()} of y is constant. Leave it out.")
    y = (y - centre) / scale
    np.add.at(means, slot, np.nan_to_num(y))
    for mean, count in zip(means.T, counts.T):
        mean[:] = np.interp(grid, grid[count > 0], mean[count > 0] / count[count > 0])
    np.add.at(scatter, slot, np.nan_to_num(y - means[slot]) ** 2)
    ends = ((REACH + 1, REACH + 1), (0, 0))
    gaps = np.pad((counts == 0).mean(axis=1, keepdims=True), ends, "reflect")
    if n_latent is None:
        guess, longer = _local_mean(y.shape[1]), np.pad(means, ends, "reflect", reflect_type="odd")
    else:  # a reflection would show the encoder pictures that no state can make
        guess = _principal_components(means, n_latent)
        longer = np.vstack([_continuation(means[::-1])[::-1], means, _continuation(means)])
    padded = np.hstack([longer, gaps])
    guess = np.pad(guess, ((0, 0), (0, 1), (0, 0))).reshape(-1, guess.shape[-1])  # it ignores the marks
    noise = None if sigma is None else _noise(sigma, y.shape[1]) / scale
    return Series(
        grid, means, counts, scatter, padded, guess, centre, scale, noise, n_latent is not None, window
    )


def _even_grid(t: Array) -> tuple[Array, Any]:
    """The grid that the times lie on, and the slot of each."""
    times = np.unique(t)
    steps = np.diff(times)
    steps = steps[steps > 1e-9 * np.ptp(times)]  # times that differ by rounding alone are one time
    if len(steps) + 1 < MIN_TIMES:
        raise ValueError(f"t must hold at least {MIN_TIMES} different times, got {len(steps) + 1}.")
    intervals = int(np.round(steps / steps[steps < 1.5 * steps.min()].mean()).sum())
    position = (t - times[0]) / np.ptp(times) * intervals
    slot = np.round(position).astype(np.intp)
    if np.abs(position - slot).max() > 0.1 or np.median(steps) > REACH * steps.min():
        raise ValueError("t must lie on an even grid. Round it to one: repeats and short gaps are allowed.")
    _refuse_long_gaps("t", t, slot, intervals)
    return np.linspace(times[0], times[-1], intervals + 1), slot


def _refuse_long_gaps(name: str, t: Array, slot: Any, last: int) -> None:
    """In the middle of a long gap the encoder sees no data, and the drift would be fitted to a guess."""
    filled = np.r_[-1, np.unique(slot), last + 1]
    missing = np.diff(filled) - 1
    if missing.max() > MAX_GAP:
        when = t.min() + (filled[missing.argmax()] + 1) * np.ptp(t) / last
        raise ValueError(
            f"{name} has a gap of {missing.max()} slots from t = {when:g}, and the encoder can bridge "
            f"{MAX_GAP}. Fit a stretch without it, or round t to a coarser grid."
        )


def _noise(sigma: ArrayLike, columns: int) -> Array:
    values = as_vector("sigma", sigma)
    if len(values) not in (1, columns) or (values <= 0).any():
        raise ValueError(f"sigma must be one positive number, or one for each of the {columns} columns of y.")
    return values


def _local_mean(columns: int) -> Array:
    """Gaussian weights, two slots wide, for each column by itself."""
    weights = np.exp(-0.5 * (np.arange(-REACH, REACH + 1) / 2) ** 2)
    return weights[:, None, None] / weights.sum() * np.eye(columns)


def _principal_components(y: Array, n_latent: int) -> Array:
    """The directions in which neighbourhoods differ most. They hold speeds as well as positions."""
    if as_count("n_latent", n_latent) > REACH:
        raise ValueError(f"n_latent may be at most {REACH}, got {n_latent}.")
    rows = _neighbourhoods(y)
    variances, directions = np.linalg.eigh(rows.T @ rows / len(rows))
    leading = (directions / np.sqrt(np.maximum(variances, 1e-6)))[:, ::-1][:, :n_latent]
    leading *= np.sign(leading[np.abs(leading).argmax(axis=0), np.arange(n_latent)])  # eigh picks any sign
    return leading.reshape(-1, y.shape[1], n_latent)


def _continuation(y: Array) -> Array:
    """The next rows after the end, by a ridge regression on the last few (lesson 01)."""
    past, future = np.split(_neighbourhoods(y), [REACH * y.shape[1]], axis=1)
    weights = np.linalg.solve(past.T @ past + np.eye(past.shape[1]), past.T @ future)
    return (y[-REACH:].ravel() @ weights).reshape(REACH + 1, -1)


def _neighbourhoods(y: Array) -> Array:
    views = sliding_window_view(y, 2 * REACH + 1, axis=0).mT
    return views[:: 1 + len(views) // 5000].reshape(-1, views[0].size)
