"""A series made ready for amortised inference (lesson 15): standardised, and cut into windows.

Observations go to the nearest of evenly spaced slots. A long gap is cut short, and the bound skips it. Only the
search works so: the filter reads the true times.

The networks never meet the user's units: each column has mean 0 and spread 1. The encoder reads 17 rows, one
SLOT of time apart. Usually these are neighbouring slots. If the series is sampled so finely that they would
show no movement, each row is the mean of `stride` slots.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy.ndimage import binary_dilation, binary_opening

from course_lib.numerics.clock import Clock, as_record
from course_lib.numerics.units import Units
from course_lib.numerics.validate import Array, as_count, as_noise

SLOT = 0.1
REACH = 8  # the encoder sees this many rows on each side
ROWS_A_CYCLE = {False: 80, True: 30}  # by `decoded`: a hidden state shows only over half a cycle or so
MIN_ROWS = 100  # that a stride must leave
MAX_GAP = 8  # empty slots that the encoder can bridge
MIN_TIMES, MAX_STATES, MAX_COLUMNS, MAX_WINDOW = 20, 30, 100, 200


class Run(NamedTuple):
    clock: Clock
    t: Array
    y: Array  # standardised
    slots: Array  # where each time falls, in slots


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
    step: float  # the user's time from one slot to the next
    searched: Any  # (slots,): false in and beside long gaps
    runs: list[Run]
    weight: float = 1.0  # of each observation; training may begin with less

    @property
    def dt(self) -> float:
        """How long one slot lasts."""
        return SLOT / self.stride

    @property
    def pace(self) -> float:
        """The networks' units of time in one of the user's."""
        return self.dt / self.step

    @property
    def state_units(self) -> Units:
        """Those of y, unless the state is hidden."""
        return Units(np.zeros(1), np.ones(1)) if self.decoded else Units(self.centre, self.scale)

    @property
    def n_windows(self) -> int:
        return -(-(len(self.t) - 1) // self.window)

    def batches(self) -> list[Any]:
        """Every window, a few at a time."""
        return np.array_split(np.arange(self.n_windows), 1 + self.n_windows // 64)

    def slots(self, windows: Any, beyond: int = 0) -> Any:
        """The slots of each window from its start to its end, and `beyond` more on each side."""
        return self.window * np.asarray(windows)[:, None] + np.arange(-beyond, self.window + beyond + 1)

    def near(self, slots: Any) -> Array:
        """What the encoder sees of each slot: the 17 rows around it, flattened."""
        rows = np.minimum(slots, len(self.t))[..., None] + self.stride * np.arange(1, 2 * REACH + 2)
        return self.padded[rows].reshape(*slots.shape, -1)

    def inside(self, windows: Any) -> Array:
        """(N_b, window, 1): 1 for each interval between slots, or 0 in a long gap or beyond the end."""
        slots = self.slots(windows)
        searched = self.searched.take(slots, mode="clip") & (slots < len(self.t))
        return 1.0 * (searched[:, 1:] & searched[:, :-1])[..., None]

    def owned(self, windows: Any) -> tuple[Array, Array, Array]:
        """y, counts and scatter at the windows' slots. A window leaves its first slot to the one before."""
        slots = self.slots(windows)
        own = slots < len(self.t)
        own[:, 0] = slots[:, 0] == 0
        rows = np.minimum(slots, len(self.t) - 1)
        share = self.weight * own[..., None]
        return self.y[rows], self.counts[rows] * share, self.scatter[rows] * share


def prepare(
    t: Any, y: Any, sigma: ArrayLike | None = None, n_latent: int | None = None, window: int = 10
) -> Series:
    """Times may be uneven, repeated or dates, and NaN in y is missing. Several runs are lists of t and of y.

    `sigma` is the noise's standard deviation, one number or one a column; without it, it is learned.
    With `n_latent`, y is decoded from a state of that dimension; without it, y is the state plus noise.
    """
    window = as_count("window", window, maximum=MAX_WINDOW)
    records = _records(t, y)
    t, y = (np.concatenate([record[k] for record in records]) for k in (1, 2))
    firsts = np.cumsum([len(record[1]) for record in records])[:-1]
    if y.shape[1] > (MAX_STATES if n_latent is None else MAX_COLUMNS):
        raise ValueError(
            f"y may have at most {MAX_STATES} columns, or {MAX_COLUMNS} with n_latent; got {y.shape[1]}."
        )
    centre, scale = Units.of(y)
    y = (y - centre) / scale
    if (flat := ~(np.abs(y) > 0.5).any(axis=0)).any():
        raise ValueError(f"Column {flat.argmax()} of y is constant or empty. Leave it out.")
    step, position = _positions(t, y, firsts)
    slot = np.round(position).astype(np.intp)
    every = np.arange(slot[-1] + 1)
    counts, means, scatter = np.zeros((3, len(every), y.shape[1]))
    for j, seen in enumerate(~np.isnan(y.T)):
        filled, own, count = np.unique(slot[seen], return_inverse=True, return_counts=True)
        when, mean = (np.bincount(own, values[seen]) / count for values in (position, y[:, j]))
        counts[filled, j] = count
        means[:, j] = np.interp(every, when, mean)  # which also moves a reading along the path to its slot
        scatter[filled, j] = np.bincount(own, (y[seen, j] - mean[own]) ** 2)
    decoded = n_latent is not None
    stride = _stride(means, ROWS_A_CYCLE[decoded])
    padded, guess = _for_encoder(means, counts, n_latent, stride)
    # With a decoder, the other sensors can stand in for one that is missing.
    empty = (counts == 0).all(axis=1, keepdims=True) if decoded else counts == 0
    searched = ~binary_dilation(
        binary_opening(empty, np.ones((MAX_GAP + 1, 1))).any(axis=1), iterations=2 * stride
    )
    counts[~searched] = scatter[~searched] = 0
    if counts.any(axis=1).sum() < MIN_TIMES:
        raise ValueError(
            f"y must have at least {MIN_TIMES} different times away from its columns' long gaps."
        )
    noise = None if sigma is None else as_noise(sigma, y.shape[1]) / scale
    parts = zip(records, np.split(y, firsts), np.split(position, firsts))
    runs = [Run(clock, times, rows, slots) for (clock, times, _), rows, slots in parts]
    layout = decoded, window, stride, step, searched, runs
    return Series(
        np.interp(every, position, t), means, counts, scatter, padded, guess, centre, scale, noise, *layout
    )


def _records(t: Any, y: Any) -> list[tuple[Clock, Array, Array]]:
    if not (isinstance(t, list | tuple) and len(t) and np.ndim(t[0])):
        return [as_record(t, y)]
    if len(y) != len(t):
        raise ValueError(f"t holds {len(t)} runs, so y must too; it has {len(y)}.")
    width = as_record(t[0], y[0])[2].shape[1]
    return [as_record(*run, width) for run in zip(t, y)]


def _positions(t: Array, y: Array, firsts: Any) -> tuple[float, Array]:
    """The length of a slot, and each time in slots. A long gap, or a new run, comes out just too long to bridge."""
    gaps = np.diff(t)
    gaps[firsts - 1] = np.inf
    real = gaps[
        np.isfinite(gaps) & (gaps > 1e-9 * np.ptp(t))
    ]  # times that differ by rounding alone are one time
    if len(real) + 1 < MIN_TIMES:
        raise ValueError(f"t must hold at least {MIN_TIMES} different times, got {len(real) + 1}.")
    usual = real[np.abs(real / np.quantile(real, 0.5, method="lower") - 1) < 0.5].mean()
    # Readings that come in bursts, or a column that is seldom read, need longer slots.
    seldom = max(np.quantile(np.abs(np.diff(t[seen])), 0.8) for seen in ~np.isnan(y.T))
    step = float(max(usual, seldom / 4))
    stretches = []
    end = -MAX_GAP - 2.0
    for times in np.split(t, np.flatnonzero(gaps > (MAX_GAP + 1.5) * step) + 1):
        stretches.append((times - times[0]) / step + end + MAX_GAP + 2)
        end = stretches[-1][-1].round()
    return step, np.concatenate(stretches)


def _stride(y: Array, rows_a_cycle: int) -> int:
    """The most slots to a row that leave enough rows in a cycle, and average away nothing but noise."""
    leading = y @ np.linalg.eigh(y.T @ y)[1][:, -1]
    spectrum = np.abs(np.fft.rfft(leading - leading.mean(), 2 * len(y))) ** 2
    cycle = 4 * np.argmax(np.fft.irfft(spectrum) < 0)  # a sine forgets itself in a quarter of its cycle

    def roughness(lag: int) -> Array:
        """The noise's variance, as long as y is smooth over `lag` slots. A rough path adds to it."""
        return np.mean(np.diff(y[::lag], 2, axis=0) ** 2, axis=0) / 6

    stride = max(1, min(round(cycle / rows_a_cycle), len(y) // MIN_ROWS))
    limit = 1.2 * roughness(1) + 0.01
    while stride > 1:
        blurred = np.mean((y - _running_mean(y, stride)) ** 2, axis=0)
        if (np.maximum(blurred, roughness(stride) / 1.5) <= limit).all():
            break
        stride = stride * 3 // 4
    return stride


def _running_mean(y: Array, stride: int) -> Array:
    half = stride // 2
    longer = np.pad(y, ((half, half), (0, 0)), "reflect", reflect_type="odd")
    return sliding_window_view(longer, 2 * half + 1, axis=0).mean(axis=-1)


def _for_encoder(y: Array, counts: Array, n_latent: int | None, stride: int) -> tuple[Array, Array]:
    """`Series.padded` and `Series.guess`."""
    y = _running_mean(y, stride)
    ends = (((REACH + 1) * stride,) * 2, (0, 0))
    gaps = np.pad(_running_mean((counts == 0).mean(axis=1, keepdims=True), stride), ends, "reflect")
    if n_latent is None:
        guess = _local_mean(y.shape[1])
        longer = np.pad(y, ends, "reflect", reflect_type="odd")
    else:  # a reflection would show the encoder pictures that no state can make
        guess = _principal_components(y, n_latent, stride)
        longer = np.vstack([_continuation(y[::-1], stride)[::-1], y, _continuation(y, stride)])
    guess = np.pad(guess, ((0, 0), (0, 1), (0, 0)))  # it ignores the marks
    return np.hstack([longer, gaps]), guess.reshape(-1, guess.shape[-1])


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
