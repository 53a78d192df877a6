"""A series made ready for amortised inference (lesson 15): standardised, and cut into windows.

Observations sit in evenly spaced slots. The networks never meet the user's units: each column has mean 0
and spread 1. The encoder reads 17 rows, one SLOT of time apart. Usually these are neighbouring slots. If the
series is sampled so finely that they would show no movement, each row is the mean of `stride` slots.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from course_lib.numerics.validate import Array, as_count, as_noise, as_readings, as_vector

SLOT = 0.1
REACH = 8  # the encoder sees this many rows on each side
ROWS_A_CYCLE = {False: 80, True: 30}  # by `decoded`: a hidden state shows only over half a cycle or so
MIN_ROWS = 100  # that a stride must leave
MIN_TIMES, MAX_GAP, MAX_COLUMNS, MAX_WINDOW = 20, 8, 100, 200


class Series(NamedTuple):
    t: Array  # (slots,), in the user's units
    y: Array  # (slots, N_y): the mean of each slot's standardised observations, gaps bridged by lines
    counts: Array  # (slots, N_y): how many observations that is
    scatter: Array  # (slots, N_y): their sum of squares about that mean
    padded: Array  # the rows: y and a column that marks gaps, continued past both ends
    guess: Array  # the linear map from a neighbourhood to a first guess of the state
    centre: Array
    scale: Array
    sigma: Array | None  # the standardised noise, if it is known
    decoded: bool  # whether the state is hidden behind a decoder
    window: int  # slots
    stride: int  # slots from one of the encoder's rows to the next
    weight: float = 1.0  # of each observation; training may begin with less

    @property
    def dt(self) -> float:
        """How long one slot lasts."""
        return SLOT / self.stride

    @property
    def n_windows(self) -> int:
        return -(-(len(self.t) - 1) // self.window)

    def slots(self, windows: Any, beyond: int = 0) -> Any:
        """The slots of each window from its start to its end, and `beyond` more on each side."""
        return self.window * np.asarray(windows)[:, None] + np.arange(-beyond, self.window + beyond + 1)

    def near(self, slots: Any) -> Array:
        """What the encoder sees of each slot: the 17 rows around it, flattened."""
        rows = np.minimum(slots, len(self.t))[..., None] + self.stride * np.arange(1, 2 * REACH + 2)
        return self.padded[rows].reshape(*slots.shape, -1)

    def inside(self, windows: Any) -> Array:
        """(N_b, window, 1): 1 for each interval between slots, or 0 where the last window overhangs."""
        return 1.0 * (self.slots(windows)[:, 1:, None] < len(self.t))

    def owned(self, windows: Any) -> tuple[Array, Array, Array]:
        """y, counts and scatter at the windows' slots. A window leaves its first slot to the one before."""
        slots = self.slots(windows)
        own = slots < len(self.t)
        own[:, 0] = slots[:, 0] == 0
        rows, share = np.minimum(slots, len(self.t) - 1), self.weight * own[..., None]
        return self.y[rows], self.counts[rows] * share, self.scatter[rows] * share


def prepare(
    t: ArrayLike, y: ArrayLike, sigma: ArrayLike | None = None, n_latent: int | None = None, window: int = 10
) -> Series:
    """Times lie on an even grid, in any order. They may repeat or skip a few slots; NaN in y is missing.

    `sigma` is the noise's standard deviation, one number or one a column; without it, it is learned.
    With `n_latent`, y is decoded from a state of that dimension; without it, y is the state plus noise.
    """
    t, window = as_vector("t", t), as_count("window", window)
    y = as_readings(y, t)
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
    noise = None if sigma is None else as_noise(sigma, y.shape[1]) / scale
    decoded = n_latent is not None
    stride = _stride(means, ROWS_A_CYCLE[decoded])
    padded, guess = _for_encoder(means, counts, n_latent, stride)
    return Series(grid, means, counts, scatter, padded, guess, centre, scale, noise, decoded, window, stride)


def _stride(y: Array, rows_a_cycle: int) -> int:
    """The most slots to a row that leave enough rows in a cycle, and average away nothing but noise."""
    leading = y @ np.linalg.eigh(y.T @ y)[1][:, -1]
    spectrum = np.abs(np.fft.rfft(leading - leading.mean(), 2 * len(y))) ** 2
    cycle = 4 * np.argmax(np.fft.irfft(spectrum) < 0)  # a sine forgets itself in a quarter of its cycle
    noise = np.mean(np.diff(y, 2, axis=0) ** 2, axis=0) / 6  # as long as y is smooth from slot to slot
    stride = max(1, min(round(cycle / rows_a_cycle), len(y) // MIN_ROWS))
    while stride > 1 and (np.mean((y - _running_mean(y, stride)) ** 2, axis=0) > 1.2 * noise + 0.01).any():
        stride = stride * 3 // 4
    return stride


def _running_mean(y: Array, stride: int) -> Array:
    half = stride // 2
    longer = np.pad(y, ((half, half), (0, 0)), "reflect", reflect_type="odd")
    return sliding_window_view(longer, 2 * half + 1, axis=0).mean(axis=-1)


def _for_encoder(y: Array, counts: Array, n_latent: int | None, stride: int) -> tuple[Array, Array]:
    """`Series.padded` and `Series.guess`."""
    y, ends = _running_mean(y, stride), (((REACH + 1) * stride,) * 2, (0, 0))
    gaps = np.pad(_running_mean((counts == 0).mean(axis=1, keepdims=True), stride), ends, "reflect")
    if n_latent is None:
        guess, longer = _local_mean(y.shape[1]), np.pad(y, ends, "reflect", reflect_type="odd")
    else:  # a reflection would show the encoder pictures that no state can make
        guess = _principal_components(y, n_latent, stride)
        longer = np.vstack([_continuation(y[::-1], stride)[::-1], y, _continuation(y, stride)])
    guess = np.pad(guess, ((0, 0), (0, 1), (0, 0)))  # it ignores the marks
    return np.hstack([longer, gaps]), guess.reshape(-1, guess.shape[-1])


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


def _local_mean(columns: int) -> Array:
    """Gaussian weights, two rows wide, for each column by itself."""
    weights = np.exp(-0.5 * (np.arange(-REACH, REACH + 1) / 2) ** 2)
    return weights[:, None, None] / weights.sum() * np.eye(columns)


def _principal_components(y: Array, n_latent: int, stride: int) -> Array:
    """The directions in which neighbourhoods differ most. They hold speeds as well as positions."""
    if as_count("n_latent", n_latent) > REACH:
        raise ValueError(f"n_latent may be at most {REACH}, got {n_latent}.")
    rows = _neighbourhoods(y, stride)
    variances, directions = np.linalg.eigh(rows.T @ rows / len(rows))
    leading = (directions / np.sqrt(np.maximum(variances, 1e-6)))[:, ::-1][:, :n_latent]
    leading *= np.sign(leading[np.abs(leading).argmax(axis=0), np.arange(n_latent)])  # eigh picks any sign
    return leading.reshape(-1, y.shape[1], n_latent)


def _continuation(y: Array, stride: int) -> Array:
    """The next rows after the end, by a ridge regression on the last few (lesson 01)."""
    past, future = np.split(_neighbourhoods(y, stride), [REACH * y.shape[1]], axis=1)
    weights = np.linalg.solve(past.T @ past + np.eye(past.shape[1]), past.T @ future)
    last = y[-REACH * stride :].reshape(REACH, stride, -1).swapaxes(0, 1)  # `stride` interleaved series
    following = (last.reshape(stride, -1) @ weights).reshape(stride, REACH + 1, -1)
    return following.swapaxes(0, 1).reshape(-1, y.shape[1])


def _neighbourhoods(y: Array, stride: int) -> Array:
    views = sliding_window_view(y, 2 * REACH * stride + 1, axis=0)[..., ::stride].mT
    return views[:: 1 + len(views) // 5000].reshape(-1, views[0].size)
