"""A series made ready for amortised inference (lesson 15): standardised, and cut into windows.

Observations go to the nearest of evenly spaced slots. A long gap is cut short, and the bound skips it. Only the
search works so: the filter reads the true times. The encoder reads 17 rows, one SLOT of time apart. Usually these
are neighbouring slots. If those would show no movement, each row is the mean of `stride` slots.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy.ndimage import binary_dilation, binary_opening, uniform_filter1d

from course_lib.numerics.clock import Clock, as_record
from course_lib.numerics.labels import alike, by_name, columns_of
from course_lib.numerics.units import Units
from course_lib.numerics.validate import Array, as_count, as_noise

SLOT = 0.1
REACH = 8  # the encoder sees this many rows on each side
ROWS_A_CYCLE = {False: 80, True: 30}  # by `decoded`: a hidden state shows only over half a cycle or so
MIN_ROWS = 100  # that a stride must leave
MAX_GAP = 8  # empty slots that the encoder can bridge
MIN_TIMES, MAX_STATES, MAX_HIDDEN, MAX_COLUMNS, MAX_WINDOW = 20, 30, 8, 100, 200


class Run(NamedTuple):
    clock: Clock
    t: Array
    y: Array  # standardised
    slots: Any  # the nearest to each time


class Series(NamedTuple):
    t: Array  # (slots,), in the user's units
    y: Array  # (slots, N_y): the mean of each slot's standardised observations, gaps bridged by lines
    counts: Array  # (slots + 1, N_y): how many observations that is; the last row stands for no slot
    scatter: Array  # (slots + 1, N_y): their sum of squares about that mean
    lengths: Array  # (slots,): the time to the next slot, or 0 in a long gap and at the end
    padded: Array  # the rows: y and a column that marks gaps, continued past both ends
    guess: Array  # the linear map from a neighbourhood to a first guess of the state
    centre: Array
    scale: Array
    sigma: Array | None  # the standardised noise, if it is known
    decoded: bool  # whether the state is hidden behind a decoder
    window: int  # slots
    stride: int  # slots from one of the encoder's rows to the next
    pace: float  # the networks' units of time in one of the user's
    runs: list[Run]
    weight: float = 1.0  # of each observation; training may begin with less

    @property
    def dt(self) -> float:
        """How long one slot lasts."""
        return SLOT / self.stride

    @property
    def n_windows(self) -> int:
        return -(-(len(self.t) - 1) // self.window)

    @property
    def state_units(self) -> Units:
        """Those of y, unless the state is hidden."""
        return Units(np.zeros(1), np.ones(1)) if self.decoded else Units(self.centre, self.scale)

    def slots(self, windows: Any, beyond: int = 0) -> Any:
        """The slots of each window from its start to its end, and `beyond` more on each side."""
        return self.window * np.asarray(windows)[:, None] + np.arange(-beyond, self.window + beyond + 1)

    def near(self, slots: Any) -> Array:
        """What the encoder sees of each slot: the 17 rows around it, flattened."""
        rows = slots[..., None] + self.stride * np.arange(1, 2 * REACH + 2)
        return self.padded.take(rows, axis=0, mode="clip").reshape(*slots.shape, -1)

    def owned(self, slots: Any) -> list[Array]:
        """y, counts and scatter at the slots of some windows. A window leaves its first to the one before."""
        rows = slots.copy()
        rows[slots[:, 0] > 0, 0] = len(self.t)
        return [part.take(rows, axis=0, mode="clip") for part in (self.y, self.counts, self.scatter)]


def prepare(
    t: Any, y: Any, sigma: ArrayLike | None = None, n_latent: int | None = None, window: int = 10
) -> Series:
    """Times may be uneven, repeated or dates, and NaN in y is missing. Several runs are lists of t and of y.

    `sigma` is the noise's standard deviation, one number or one a column; without it, it is learned.
    With `n_latent`, y is decoded from a state of that dimension; without it, y is the state plus noise.
    """
    window = as_count("window", window, maximum=MAX_WINDOW)
    decoded = n_latent is not None
    if not (isinstance(t, list | tuple) and len(t) and np.ndim(t[0])):
        t, y = [t], [y]
    if len(y) != len(t):
        raise ValueError(f"t holds {len(t)} runs, so y must too; it has {len(y)}.")
    width = as_record(t[0], y[0])[2].shape[1]
    if width > (MAX_COLUMNS if decoded else MAX_STATES):
        raise ValueError(f"y may have at most {MAX_STATES} columns, or {MAX_COLUMNS} with n_latent.")
    clocks, times, readings = zip(*(as_record(*run, width) for run in zip(t, alike(y))))
    sigma = by_name(sigma, columns_of(y[0]))
    firsts = np.cumsum([len(run) for run in times])[:-1]
    t = np.concatenate(times)
    centre, scale = Units.of(np.vstack(readings))
    y = (np.vstack(readings) - centre) / scale
    if (flat := ~(np.abs(y) > 0.5).any(axis=0)).any():
        raise ValueError(f"Column {flat.argmax()} of y is constant or empty. Leave it out.")
    step, position = _positions(t, y, firsts)
    slot = np.round(position).astype(np.intp)
    runs = list(map(Run, clocks, times, np.split(y, firsts), np.split(slot, firsts)))

    every = np.arange(slot[-1] + 1)
    means, counts, scatter = np.zeros((3, len(every), width))
    for j, seen in enumerate(~np.isnan(y.T)):
        filled, own, count = np.unique(slot[seen], return_inverse=True, return_counts=True)
        when, mean = (np.bincount(own, values[seen]) / count for values in (position, y[:, j]))
        counts[filled, j] = count
        means[:, j] = np.interp(every, when, mean)  # which also moves a reading along the path to its slot
        scatter[filled, j] = np.bincount(own, (y[seen, j] - mean[own]) ** 2)
    stride = _stride(means, ROWS_A_CYCLE[decoded])
    padded, guess = _for_encoder(means, (counts == 0).mean(axis=1), n_latent, stride)
    # With a decoder, the other sensors can stand in for one that is missing.
    empty = (counts == 0).all(axis=1, keepdims=True) if decoded else counts == 0
    in_gap = binary_opening(empty, np.ones((MAX_GAP + 1, 1))).any(axis=1)
    searched = ~binary_dilation(in_gap, iterations=2 * stride)[:, None]
    if (counts * searched).any(axis=1).sum() < MIN_TIMES:
        raise ValueError(f"y must have at least {MIN_TIMES} different times away from long gaps.")
    if decoded:  # past the ends the encoder sees reflections, which no hidden state could make
        searched[: 2 * stride] = searched[-2 * stride :] = False
    counts, scatter = (np.pad(part * searched, ((0, 1), (0, 0))) for part in (counts, scatter))
    lengths = SLOT / stride * np.append(searched[1:] & searched[:-1], False)
    noise = None if sigma is None else as_noise(sigma, width) / scale
    t = np.interp(every, position, t)
    layout = decoded, window, stride, SLOT / stride / step, runs
    return Series(t, means, counts, scatter, lengths, padded, guess, centre, scale, noise, *layout)


def _positions(t: Array, y: Array, firsts: Any) -> tuple[float, Array]:
    """The length of a slot, and each time in slots. A long gap, or a new run, comes out just too long to bridge."""
    gaps = np.diff(t)
    gaps[firsts - 1] = np.inf
    real = gaps[np.isfinite(gaps) & (gaps > 1e-9 * np.ptp(t))]  # more than rounding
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
    while stride > 1:
        blurred = np.mean((y - uniform_filter1d(y, stride | 1, axis=0)) ** 2, axis=0)
        if (np.maximum(blurred, roughness(stride) / 1.5) <= 1.2 * roughness(1) + 0.01).all():
            break
        stride = stride * 3 // 4
    return stride


def _for_encoder(y: Array, marks: Array, n_latent: int | None, stride: int) -> tuple[Array, Array]:
    """`Series.padded` and `Series.guess`."""
    ends = (REACH + 1) * stride
    longer = np.pad(y, ((ends, ends), (0, 0)), "reflect", reflect_type="odd")
    padded = uniform_filter1d(np.c_[longer, np.pad(marks, ends, "reflect")], stride | 1, axis=0)
    if n_latent is None:  # a local mean of each column by itself
        weights = np.exp(-0.5 * (np.arange(-REACH, REACH + 1) / 2) ** 2)
        return padded, np.kron(weights[:, None] / weights.sum(), np.eye(y.shape[1] + 1, y.shape[1]))
    # The directions in which neighbourhoods differ most hold speeds as well as positions.
    d = as_count("n_latent", n_latent, maximum=MAX_HIDDEN)
    unmarked = padded[ends:-ends] * (np.arange(padded.shape[1]) < y.shape[1])
    views = sliding_window_view(unmarked, 2 * REACH * stride + 1, axis=0)[..., ::stride].mT
    rows = views[:: 1 + len(views) // 5000].reshape(-1, views[0].size)
    variances, directions = np.linalg.eigh(rows.T @ rows / len(rows))
    leading = (directions / np.sqrt(np.maximum(variances, 1e-6)))[:, ::-1][:, :d]
    return padded, leading * np.sign(leading[np.abs(leading).argmax(axis=0), range(d)])  # eigh picks any sign
