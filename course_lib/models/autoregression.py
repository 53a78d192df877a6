"""Autoregression (lesson 01): y_t = c + a_1 y_t−1 + … + a_p y_t−p + ε_t, with ε_t ~ N(0, σ²).

The first p values are taken as given, so this is plain regression. NaN is missing, and a step whose value
or whose p predecessors hold one is left out. `arma` has the exact likelihood, which leaves out nothing.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from course_lib.numerics.validate import (
    Array,
    as_count,
    as_positive,
    as_scalar,
    as_sequences,
    as_series,
    as_vector,
)

MAX_ORDER = 500


class Model(NamedTuple):
    """The intercept c, the coefficients a (a_1 first), and the variance σ² of the noise."""

    intercept: float
    ar: ArrayLike
    sigma2: float


class Scores(NamedTuple):
    """Mean log density per step, on the steps that the fit saw and on those that it did not."""

    training: float
    held_out: float


def lagged(y: ArrayLike, p: int) -> tuple[Array, Array]:
    """A series as a regression table: rows (y_t−1, …, y_t−p) of inputs and targets y_t, for t = p+1, …, T."""
    y, p = _series(y), as_count("p", p, minimum=0)
    if p > MAX_ORDER:
        raise ValueError(f"p must be at most {MAX_ORDER}, got {p}.")
    windows = sliding_window_view(y, p + 1)[:, ::-1] if len(y) > p else np.zeros((0, p + 1))
    return windows[:, 1:].copy(), windows[:, 0].copy()


def fit(*sequences: ArrayLike, p: int) -> Model:
    """Maximum likelihood, given the first p values of each independent sequence: least squares."""
    table = np.vstack([np.column_stack(lagged(y, p)) for y in as_sequences("y", sequences, 1)])
    table = table[~np.isnan(table).any(axis=1)]
    if len(table) < p + 2:
        raise ValueError(f"y has too few observations: {len(table)} complete rows for {p + 2} parameters.")
    size = np.abs(table).max()
    if size and not 1e-140 < size < 1e140:
        raise ValueError(
            f"y reaches {size:g}, so its variance would leave the floating-point range. Rescale it."
        )
    centre = table.mean(axis=0)  # regressing about the means works at any level and in any units
    inputs, targets = (table - centre)[:, :p], table[:, p] - centre[p]
    ar = np.linalg.lstsq(inputs, targets)[0]
    sigma2 = float(np.mean((targets - inputs @ ar) ** 2))
    if sigma2 <= 1e-24 * np.var(targets) or np.ptp(targets) == 0:
        raise ValueError("y is constant or is predicted exactly, so the likelihood has no maximum.")
    return Model(float(centre[p] - centre[:p] @ ar), ar, sigma2)


def predict(model: Model, y: ArrayLike) -> Array:
    """The mean of each y_t given the p values before it; NaN where those are not all there."""
    (c, ar, _), y = _checked(model), _series(y)
    means = np.full(len(y), np.nan)
    means[len(ar) :] = c + lagged(y, len(ar))[0] @ ar
    return means


def log_densities(model: Model, y: ArrayLike) -> Array:
    """log p(y_t | the p values before it) for each t; NaN for the steps that are left out."""
    sigma2, errors = _checked(model)[2], _series(y) - predict(model, y)
    return -(np.log(2 * np.pi * sigma2) + errors**2 / sigma2) / 2


def held_out(y: ArrayLike, p: int, split: int, max_p: int | None = None) -> Scores:
    """Fit AR(p) to y[:split], and score its one-step predictions of y[:split] and of y[split:].

    Only steps with `max_p` predecessors are used, so that all orders up to it meet the same steps.
    """
    y, p, split = _series(y), as_count("p", p, minimum=0), as_count("split", split)
    max_p = p if max_p is None else as_count("max_p", max_p, minimum=p)
    inputs, targets = lagged(y, max_p)
    steps = max_p + np.flatnonzero(~np.isnan(inputs.sum(axis=1) + targets))
    early, late = steps[steps < split], steps[steps >= split]
    if len(early) < p + 2 or len(late) == 0:
        raise ValueError(
            f"split = {split} leaves too few steps: {len(early)} to fit and {len(late)} to score."
        )
    runs = np.split(early, np.flatnonzero(np.diff(early) > 1) + 1)
    scores = log_densities(fit(*(y[run[0] - p : run[-1] + 1] for run in runs), p=p), y)
    return Scores(float(scores[early].mean()), float(scores[late].mean()))


def continued(model: Model, y: ArrayLike, steps: int, seed: int = 0) -> Array:
    """One possible future of y: each value is drawn given the ones before it, and then joins them."""
    (c, ar, sigma2), y, steps = _checked(model), _series(y), as_count("steps", steps)
    p, rng = len(ar), np.random.default_rng(as_count("seed", seed, minimum=0))
    if len(y) < p or np.isnan(y[len(y) - p :]).any():
        raise ValueError(f"y must end with {p} observed values, for the model to start from.")
    path = np.append(y[len(y) - p :], rng.normal(c, np.sqrt(sigma2), size=steps))
    with np.errstate(all="ignore"):
        for t in range(p, p + steps):
            path[t] += ar @ path[t - p : t][::-1]
    if not np.isfinite(path[-1]):
        raise ValueError(f"model is explosive: its path overflows within {steps} steps.")
    return path[p:]


def _series(y: ArrayLike) -> Array:
    return as_series("y", y, 1, missing=True).ravel()


def _checked(model: Model) -> tuple[float, Array, float]:
    if not isinstance(model, Model):
        raise ValueError(f"model must be an autoregression.Model, got {type(model).__name__}.")
    c, ar, sigma2 = model
    return as_scalar("intercept", c), as_vector("ar", ar), as_positive("sigma2", sigma2)
