"""ARMA models (lesson 06): X_t − μ = ε_t + Σ a_i (X_t−i − μ) + Σ b_j ε_t−j, with ε_t ~ N(0, σ²).

Every sequence starts from the stationary distribution, and NaN is a missing value. Lesson 06 builds the
likelihood's loop. Ours is in `arma.recursion`, and `fit` finds its maximum with `arma.search`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.arma import recursion
from course_lib.models.arma.climb import unfolded
from course_lib.models.arma.recursion import Indices
from course_lib.models.arma.search import THOROUGH, Search
from course_lib.numerics.aliases import ALIASED
from course_lib.numerics.limits import require_memory
from course_lib.numerics.prediction import Prediction
from course_lib.numerics.progress import final, reported
from course_lib.numerics.results import concluded, summary, verdict
from course_lib.numerics.self_check import Check, check_errors
from course_lib.numerics.validate import (
    Array,
    Seed,
    as_count,
    as_positive,
    as_rng,
    as_scalar,
    as_sequences,
    as_vector,
)

MAX_LAGS = 400  # of a model; the stationary start costs their cube
MAX_ORDER = 30  # of p and of q in a fit
GRID = 2.0**-26  # to which the search rounds a series, in standard deviations


class Model(NamedTuple):
    """The coefficients a and b, the variance σ² of a shock, and the mean μ of the series."""

    ar: ArrayLike
    ma: ArrayLike
    sigma2: float
    mean: float = 0.0


@dataclass(frozen=True, repr=False)
class Fit:
    """`std_errors` holds the standard error of each entry of `model`; `n` counts the observed values."""

    model: Model
    std_errors: Model
    loglik: float
    aic: float
    bic: float
    n: int
    converged: bool
    message: str
    check: Check

    def __repr__(self) -> str:
        pairs = zip(Model._fields, self.model, self.std_errors)
        rows = {name: (value, error) for name, value, error in pairs if np.size(value)}
        title = f"ARMA({np.size(self.model.ar)}, {np.size(self.model.ma)})"
        return summary(title, self.message, rows | {"loglik": self.loglik, "AIC": self.aic})


def loglik(model: Model, *sequences: ArrayLike) -> float:
    """The exact log-likelihood of independent sequences, in time linear in their length."""
    x, ends = _joined(sequences)
    a, b, sigma2, mean = _stationary(model)
    unread = np.empty(len(x))  # the predictions, which we do not need
    log_det, squares, n = recursion.sweep(a, b, mean, x, ends, unread, unread)
    return float(-(n * math.log(2 * math.pi * sigma2) + log_det + squares / sigma2) / 2)


def predict(model: Model, x: ArrayLike) -> Prediction:
    """The distribution of each x_t given the values before it."""
    x, ends = _joined([x])
    a, b, sigma2, mean = _stationary(model)
    predicted, spread = np.empty((2, len(x)))
    recursion.sweep(a, b, mean, x, ends, predicted, spread)
    spread *= math.sqrt(sigma2)
    return Prediction(predicted, spread)


def residuals(model: Model, x: ArrayLike) -> Array:
    """The one-step errors over their standard deviations: independent N(0, 1) if the model is right."""
    return predict(model, x).residuals(x)


def log_densities(model: Model, x: ArrayLike) -> Array:
    """(T,): log p(x_t | the values before it). NaN where x_t is missing."""
    return predict(model, x).log_densities(x)


def forecast(model: Model, x: ArrayLike, steps: int) -> Prediction:
    """The distribution of each of the next `steps` values. The future is a gap at the end."""
    steps = as_count("steps", steps)
    require_memory(6 * steps, f"{steps:,} steps", "Forecast fewer.")
    mean, std = predict(model, np.append(_joined([x])[0], np.full(steps, np.nan)))
    return Prediction(mean[-steps:].copy(), std[-steps:].copy())


def fit(*sequences: ArrayLike, p: int, q: int, progress: bool = True) -> Fit:
    """The stationary ARMA(p, q) model of highest likelihood, with no MA root outside the unit circle."""
    p = as_count("p", p, minimum=0)
    q = as_count("q", q, minimum=0)
    x, ends = _joined(sequences)
    seen = x[~np.isnan(x)]
    if len(seen) < p + q + 2:
        raise ValueError(f"x has too few observations, {len(seen)}, for the {p + q + 2} parameters.")
    if max(p, q) > MAX_ORDER:
        raise ValueError(f"p and q must be at most {MAX_ORDER}, got {p} and {q}.")
    if np.diff(ends, prepend=0).max() <= p + q:
        raise ValueError(
            f"The sequences are too short: ARMA({p}, {q}) needs one of at least {p + q + 1} steps."
        )
    centre, scale = _centre_and_scale(seen)
    z = (x - centre) / scale
    rounded, sign = _unit_free(z)
    search = Search(rounded, ends)
    orders = list(np.ndindex(p + 1, q + 1)) if p + q <= THOROUGH else [(p, q)]
    summits = (search.summits(*order)[0] for order in orders)
    _, theta, converged = final(reported(summits, "ARMA", len(orders), progress))
    exact = Search(sign * z, ends)
    cost, sigma2 = exact.measure(theta, p)
    if sigma2 < (1e-11 if converged else 1e-6):  # of the series' own variance
        raise ValueError(
            f"x is predicted almost exactly by an ARMA({p}, {q}) model, so no maximum can be found. Take out "
            "its trend or wave (np.diff may do), or lower the order if there are few observations."
        )
    sigma2 *= scale**2
    mean = centre + sign * scale * theta.item(-1)
    ar, ma = np.split(unfolded(theta, p)[:-1], [p])
    model = Model(ar, ma, sigma2, mean)
    errors = search.standard_errors(theta, p)
    std_errors = Model(errors[:p], errors[p:-2], sigma2 * errors.item(-1), scale * errors.item(-2))
    n = len(seen)
    height = -float(cost) - n / 2 * (math.log(2 * math.pi / n) + 1) - n * math.log(scale)
    misses = exact.errors  # the residuals, up to a factor; at the best σ² their mean square is 1
    misses = np.where(np.isnan(x), np.nan, sign * misses / np.sqrt(misses @ misses / n))
    check = check_errors(np.split(misses, ends[:-1]))
    stopped = "no start climbed higher" if converged else "the last climb was still rising. Try a lower order"
    ridge = "The summit is a flat ridge, so there are no standard errors. Try a lower order."
    twin = ALIASED if search.has_twin(p, q, errors) else ""
    message = verdict(converged, stopped, twin, ridge if np.isnan(errors).any() else "", check.message)
    aic, bic = (price * (p + q + 2) - 2 * height for price in (2, math.log(n)))
    return concluded(Fit(model, std_errors, height, aic, bic, n, converged, message, check))


def simulate(model: Model, T: int, seed: Seed = 0) -> Array:
    """T values, stationary from the first. One seed gives every model the same standardised shocks."""
    from scipy.signal import lfilter  # slow to import

    ar, ma, sigma2, mean = _stationary(model)
    rng = as_rng(seed)
    T = as_count("T", T)
    require_memory(3 * T, f"{T:,} steps", "Simulate fewer.")
    shocks = rng.normal(size=T)
    a, b, P = recursion.stationary(ar, ma)
    variances, axes = np.linalg.eigh(P, UPLO="U")
    state = axes @ (np.sqrt(variances.clip(0)) * (rng.normal(size=len(P)) @ axes))
    return mean + math.sqrt(sigma2) * lfilter(np.append(1, b), np.append(1, -a), shocks, zi=state[:-1])[0]


def autocorrelation(model: Model, lags: int) -> Array:
    """The correlation of X_t and X_t+k for k = 0, …, lags: the forecast from a single value 1 above μ."""
    ahead = forecast(Model(*_stationary(model)[:3]), [1.0], as_count("lags", lags, minimum=0) + 1)
    return np.append(1.0, ahead.mean[:-1])


def sample_autocorrelation(x: ArrayLike, lags: int) -> Array:
    """The usual estimate of the autocorrelation at lags 0, …, lags. With gaps, each lag uses its complete pairs."""
    x = _joined([x])[0]
    lags = as_count("lags", lags, minimum=0)
    if lags >= len(x) or np.isnan(x).all():
        raise ValueError(f"x has too few observations for {lags} lags.")
    centre, scale = _centre_and_scale(x[~np.isnan(x)])
    z = np.nan_to_num((x - centre) / scale)
    T = len(z)
    sums, pairs = (np.array([v[k:] @ v[: T - k] for k in range(lags + 1)]) for v in (z, 1.0 - np.isnan(x)))
    return (sums / np.where(pairs, pairs, np.nan) * (1 - np.arange(lags + 1) / T)).clip(-1, 1)


def spectrum(model: Model, frequencies: ArrayLike) -> Array:
    """The spectral density at frequencies in cycles per step. Over [−½, ½] it integrates to Var X."""
    a, b, sigma2, _ = _stationary(model)
    z = np.exp(2j * np.pi * as_vector("frequencies", frequencies))
    return sigma2 * np.abs(np.polyval(np.append(1, b), z) / np.polyval(np.append(1, -a), z)) ** 2


def roots(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The roots of z^p − a_1 z^(p−1) − … − a_p and of z^q + b_1 z^(q−1) + … + b_q.

    The model is stationary if the first are inside the unit circle, and invertible if the second are.
    """
    ar, ma = _coefficients(model)
    return np.roots(np.append(1, -ar)).astype(complex), np.roots(np.append(1, ma)).astype(complex)


def _coefficients(model: Model) -> tuple[Array, Array]:
    if not isinstance(model, Model):
        advice = " Pass the fit's .model." if isinstance(model, Fit) else ""
        raise ValueError(f"model must be an arma.Model, got {type(model).__name__}.{advice}")
    ar = as_vector("ar", model.ar)
    ma = as_vector("ma", model.ma)
    if max(len(ar), len(ma)) > MAX_LAGS:
        raise ValueError(f"ar and ma may have at most {MAX_LAGS} entries, got {len(ar)} and {len(ma)}.")
    return ar, ma


def _stationary(model: Model) -> tuple[Array, Array, float, float]:
    ar, ma = _coefficients(model)
    if not recursion.is_stationary(ar, ma):
        largest = np.abs(roots(model)[0]).max(initial=0)
        raise ValueError(
            f"ar is not stationary, or too nearly so: its largest root has size {largest:.6g}. "
            f"It must be below 1, and the series' variance below {recursion.MAX_VARIANCE:g} times sigma2."
        )
    return ar, ma, as_positive("sigma2", model.sigma2), as_scalar("mean", model.mean)


def _joined(sequences: Sequence[ArrayLike]) -> tuple[Array, Indices]:
    """The sequences end to end, and where each one finishes."""
    parts = as_sequences("x", sequences, 1)
    if len(parts) == 1:
        return parts[0].ravel(), np.array([len(parts[0])], dtype=np.int64)
    return np.concatenate(parts).ravel(), np.cumsum([len(part) for part in parts], dtype=np.int64)


def _centre_and_scale(seen: Array) -> tuple[float, float]:
    width = float(seen.max()) - float(seen.min())
    if width == 0:
        raise ValueError(f"x is constant: every observed value is {seen[0]:g}.")
    if not 1e-140 < width < 1e140:
        raise ValueError(
            f"x spans {width:g}, so its variance would leave the floating-point range. Rescale it."
        )
    return float(seen.mean()), float(seen.std())


def _unit_free(z: Array) -> tuple[Array, float]:
    """A standardised series that is the same to the last bit in any units, and the sign that it was given.

    Other units change only the sign and the last digits of z. But between two nearly equal summits, that is
    enough to turn a climb, so we fix the sign and round those digits away.
    """
    rounded = np.round(z / GRID) * GRID
    sign = math.copysign(1.0, rounded[np.argmax(np.abs(rounded) > 0)])
    return sign * rounded, sign
