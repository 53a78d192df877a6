"""Does a fitted model describe its data? If so, its standardised one-step errors are independent N(0, 1).

A fault is reported only if it is both beyond chance and large enough to matter: on a long record of real
data, every model is a little wrong.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.special import chdtr, chdtrc

from course_lib.numerics.validate import Array

CHANCE = 1e-3  # that one test blames a right model, over all the columns
SIZES = (0.8, 1.25)  # of the root mean square, within which a band is still honest
BIAS, CORRELATION, EXPLAINED = 0.2, 0.1, 0.02  # the least mean, correlation and R² that matter
LAGS = 10


class Check(NamedTuple):
    """One-step errors in units of their predicted standard deviations, and what is wrong with them."""

    errors: Array  # (N, N_y), the runs end to end; NaN where nothing was read
    size: Array  # (N_y,): the root mean square, which should be 1
    correlations: Array  # (lags, N_y), from lag 1; they should be 0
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
    lags = int(np.clip(counts.max() // 5, 1, LAGS))
    size, correlations, faults = np.sqrt(np.nansum(z * z, axis=0) / np.maximum(counts, 1)), [], []
    for j, column in enumerate(z.T):
        series = [run[:, j] for run in runs]
        r, p_value = ljung_box(series, lags)
        p_value = 2 * min(p_value, ljung_box(series, 1)[1])  # the usual fault, which many lags would dilute
        correlations.append(r)
        subject = "The one-step errors" + (f" of column {j}" if z.shape[1] > 1 else "")
        found = _faults(column, r, p_value, states, CHANCE / z.shape[1]) if counts[j] else iter(())
        faults += [f"{subject} {fault}" for fault in found]
    return Check(z, size, np.transpose(correlations), " ".join(faults[:3]), states)


def ljung_box(runs: Sequence[Array], lags: int, fitted: int = 0) -> tuple[Array, float]:
    """Correlations at lags 1 to `lags`, and the p-value of "they are all zero". NaN is missing.

    `fitted` coefficients take as many degrees of freedom.
    """
    e = np.concatenate([np.r_[run, np.full(lags, np.nan)] for run in runs])  # no pair spans two runs
    seen = np.isfinite(e)
    n = seen.sum()
    e = np.where(seen, e - e[seen].sum() / max(n, 1), 0.0)
    pairs = np.array([np.count_nonzero(seen[k:] & seen[:-k]) for k in range(1, lags + 1)])
    r = np.array([e[k:] @ e[:-k] for k in range(1, lags + 1)]) / (e @ e or 1.0)
    Q = n * (n + 2) * np.sum(r * r / np.maximum(pairs, 1))
    return r, float(chdtrc(max(np.count_nonzero(pairs) - fitted, 1), Q))


def _faults(column: Array, r: Array, p_value: float, states: Array | None, chance: float) -> Iterator[str]:
    seen = np.isfinite(column)
    z, n = column[seen], seen.sum()
    size, lag = np.sqrt(z @ z / n), np.abs(r).argmax()
    if size > SIZES[1] and chdtrc(n, z @ z) < chance:
        yield (
            f"are {size:.3g} times as large as the model expects, so its bands are too narrow. "
            "Allow more noise, or look for outliers and for a missing term."
        )
    if size < SIZES[0] and chdtr(n, z @ z) < chance:
        yield f"are {size:.2g} of the size that the model expects, so its bands are too wide. Allow less noise."
    if abs(r[lag]) > CORRELATION and p_value < chance:
        yield (
            f"are correlated ({r[lag]:.2f} at lag {lag + 1}), so the past holds something that the model misses. "
            "Try another term, lag or hidden state."
        )
    if _explains(np.ones((n, 1)), z, BIAS**2, chance):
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
