"""Does a fitted model describe its data? If so, its standardised one-step errors are independent N(0, 1).

A fault is reported only if it is both beyond chance and large enough to matter: on a long record of real
data, every model is a little wrong.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import chdtr, chdtrc

from course_lib.numerics.validate import Array

CHANCE = 1e-3  # that one test blames a right model, over all the columns
SIZES = (0.8, 1.25)  # of the root mean square, within which a band is still honest
BIAS, CORRELATION, EXPLAINED = 0.2, 0.1, 0.02  # the least mean, correlation and R² that matter
LAGS = 10  # that are tested together


class Check(NamedTuple):
    """One-step errors in units of their predicted standard deviations, and what is wrong with them."""

    errors: Array  # (N, N_y), the runs end to end; NaN where nothing was read
    size: Array  # (N_y,): the root mean square, which should be 1
    correlations: Array  # (lags, N_y), from lag 1 to 10, or to the lag of a fault; they should be 0
    message: str  # empty if nothing is wrong
    predicted: Array | None = None  # (N, any width): the state that was expected before each reading

    @property
    def passed(self) -> bool:
        return not self.message

    def __repr__(self) -> str:
        sizes = ", ".join(f"{size:.2f}" for size in self.size)
        return self.message or f"The one-step errors have size {sizes}, and show no pattern."


def check_errors(errors: Sequence[Array], predicted: Sequence[Array] | None = None) -> Check:
    """Judge standardised errors, one array (N, N_y) for each run.

    `predicted`, (N, any width) for each run, is what the model expected before each reading: the state
    or the reading. With it, errors whose mean or size depends on the state are found too.
    """
    runs = [np.reshape(run, (len(run), -1)) for run in errors]
    z = np.concatenate(runs)
    states = None if predicted is None else np.concatenate([np.reshape(x, (len(x), -1)) for x in predicted])
    counts = np.isfinite(z).sum(axis=0)
    size = np.sqrt(np.nansum(z * z, axis=0) / np.maximum(counts, 1))
    lags = shown = min(max(counts.max() // 5, 1), LAGS)
    reach = max(lags, len(z) // len(runs) // 2)  # a season must come round twice to be seen
    gap = np.full((reach, z.shape[1]), np.nan)  # so that no pair spans two runs
    spaced = np.concatenate([part for run in runs for part in (run, gap)])
    chance = CHANCE / z.shape[1]
    correlations, faults = [], []
    for j in range(z.shape[1]):
        r, lag, memory = _memory(spaced[:, j], lags, reach, chance)
        correlations.append(r)
        shown = max(shown, lag)
        subject = "The one-step errors" + (f" of column {j}" if z.shape[1] > 1 else "")
        faults += [f"{subject} {fault}" for fault in _faults(z[:, j], memory, states, chance) if fault]
    return Check(z, size, np.transpose(correlations)[:shown], " ".join(faults[:3]), states)


def ljung_box(errors: Array, lags: int) -> Array:
    """For k = 1, …, lags, the p-value of "no correlation up to lag k". NaN is missing."""
    e, seen = _centred(errors)
    n = np.count_nonzero(seen)
    pairs = np.array([np.count_nonzero(seen[k:] & seen[:-k]) for k in range(1, lags + 1)])
    r = np.array([e[k:] @ e[:-k] for k in range(1, lags + 1)]) / (e @ e or 1.0)
    Q = n * (n + 2) * np.cumsum(r * r / np.maximum(pairs, 1))
    return chdtrc(np.maximum(np.cumsum(pairs > 0), 1), Q)


def _centred(errors: Array) -> tuple[Array, np.ndarray]:
    """The errors less their mean, with 0 in the gaps; and which were seen."""
    seen = np.isfinite(errors)
    return np.where(seen, errors - errors[seen].sum() / max(seen.sum(), 1), 0.0), seen


def _memory(errors: Array, lags: int, reach: int, chance: float) -> tuple[Array, int, str]:
    """The correlations up to lag `reach`, the lag at which a fault shows, and that fault or "".

    Four tests share the `chance`: lag 1, the first `lags` together, the strongest lag, and the strongest wave.
    """
    e, seen = _centred(errors)
    length = next_fast_len(len(e), real=True)
    power = np.abs(rfft(e, length)) ** 2 / (e @ e or 1.0)  # about Exp(1) at each frequency, if all is well
    r = irfft(power, length)[1 : reach + 1]

    def correlated(lag: int, remedy: str) -> tuple[Array, int, str]:
        found = f"are correlated ({r[lag - 1]:.2f} at lag {lag})"
        return r, lag, f"{found}, so the past holds something that the model misses. Try {remedy}."

    lag = int(np.abs(r).argmax()) + 1
    if lag > lags and abs(r[lag - 1]) > CORRELATION:
        products = e[lag:] * e[:-lag]  # judged by their own scatter, so that two outliers make no season
        if chdtrc(1, products.sum() ** 2 / (products @ products)) < 0.1 * chance / reach:
            return correlated(lag, "a season of that length, or take the season out of the data")
    lag = int(np.abs(r[:lags]).argmax()) + 1
    if abs(r[lag - 1]) > CORRELATION and ljung_box(errors, lags)[[0, -1]].min() < 0.4 * chance:
        return correlated(lag, "another term, lag or hidden state")
    slowest = length // (2 * reach) + 1  # the first wave that is shorter than a run
    if reach > LAGS:
        k = slowest + power[slowest:].argmax()
        if 2 * power[k] > EXPLAINED * seen.sum() and np.exp(-power[k]) < 0.1 * chance / len(power):
            period = length / k
            return r, round(period), f"rise and fall about every {period:.0f} steps. Try a season or a trend."
    return r, 0, ""


def _faults(column: Array, memory: str, states: Array | None, chance: float) -> Iterator[str]:
    seen = np.isfinite(column)
    z = column[seen]
    n = len(z)
    if n == 0:
        return
    size = np.sqrt(z @ z / n)
    if size > SIZES[1] and chdtrc(n, z @ z) < chance:
        yield (
            f"are {size:.3g} times as large as the model expects, so its bands are too narrow. "
            "Allow more noise, or look for outliers and for a missing term."
        )
    elif n >= 20 and (worst := np.abs(z).max()) > 4 * size:
        usual = np.quantile(np.abs(z), 0.9) / 1.645  # their size, if they were Gaussian
        if usual < size / 2:
            yield (
                f"owe most of their size to outliers, such as {worst:.3g} in row {np.nanargmax(np.abs(column))}, so "
                "the bands are too wide elsewhere. If a reading is wrong, or stands for a gap, make it NaN."
            )
    if size < SIZES[0] and chdtr(n, z @ z) < chance:
        yield f"are {size:.2g} of the size that the model expects, so its bands are too wide. Allow less noise."
    yield memory
    if abs(z.mean()) > BIAS * size and chdtrc(1, z.sum() ** 2 / (z @ z)) < chance:
        yield f"average {z.mean():.2f}, not 0. Try a constant term or a trend."
    if states is not None and n >= 50:
        x = states[seen]
        x = (x - x.mean(axis=0)) / np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0)
        if _explains(_monomials(x, 3), z - z.mean(), EXPLAINED, chance):
            yield "depend on the state, so the drift or the sensor has the wrong shape. Try other terms."
        if _explains(_monomials(x, 1), np.abs(z) - np.abs(z).mean(), EXPLAINED, chance):
            yield "change size with the state. Let the noise depend on the state, or fit the readings' logarithm."


def _monomials(x: Array, degree: int) -> Array:
    """Centred products of the columns of x, in rising degree while there are ten rows for each."""
    powers = (p for k in range(1, degree + 1) for p in combinations_with_replacement(range(x.shape[1]), k))
    terms = np.transpose([x[:, p].prod(axis=1) for p, _ in zip(powers, range(min(len(x) // 10, 35)))])
    return terms - terms.mean(axis=0)


def _explains(terms: Array, target: Array, share: float, chance: float) -> bool:
    """Whether the terms explain over `share` of the target's square, by a score test that heavy tails cannot fool."""
    fitted = terms @ np.linalg.lstsq(terms, target)[0]
    if fitted @ fitted <= share * (target @ target):
        return False
    scores = terms * target[:, None]
    weights, _, rank, _ = np.linalg.lstsq(scores, np.ones(len(target)))
    return bool(chdtrc(rank, scores.sum(axis=0) @ weights) < chance)
