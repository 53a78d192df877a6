"""Autoregression (lesson 01): y_t = c + a_1 y_t−1 + … + a_p y_t−p + ε_t, with ε_t ~ N(0, σ²).

The first p values are taken as given, so this is lesson 01's regression. NaN is missing, and a step whose
value or whose p predecessors hold one is left out. `arma` has the exact likelihood, which leaves out nothing.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from course_lib.numerics.dates import step_of
from course_lib.numerics.limits import require_memory
from course_lib.numerics.prediction import Prediction
from course_lib.numerics.progress import reported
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
    as_steps,
    as_vector,
)

MAX_ORDER = 500


class Model(NamedTuple):
    """The intercept c, the coefficients a (a_1 first), and the variance σ² of the noise."""

    intercept: float
    ar: ArrayLike
    sigma2: float


class Fit(Model):
    """A model that also says how its fit went."""

    converged: bool
    message: str
    check: Check

    @property
    def model(self) -> Model:
        return Model(*self)

    def _replace(self, **changes: Any) -> Model:  # type: ignore[override]
        return self.model._replace(**changes)

    def __repr__(self) -> str:
        return summary(f"AR({np.size(self.ar)})", self.message, self._asdict())


class Scores(NamedTuple):
    """Mean log density per step, on the steps that the fit saw and on those that it did not."""

    training: float
    held_out: float


def lagged(y: ArrayLike, p: int) -> tuple[Array, Array]:
    """A series as a regression table: rows (y_t−1, …, y_t−p) of inputs and targets y_t, for t = p+1, …, T."""
    y = _series(y)
    p = as_count("p", p, minimum=0, maximum=MAX_ORDER)
    require_memory(4 * len(y) * p, f"A table of {len(y):,} rows and {p} lags", "Lower p.")
    windows = sliding_window_view(y, p + 1)[:, ::-1] if len(y) > p else np.zeros((0, p + 1))
    return windows[:, 1:].copy(), windows[:, 0].copy()


def fit(*sequences: ArrayLike, p: int, progress: bool = True) -> Fit:
    """Maximum likelihood, given the first p values of each independent sequence: least squares."""
    series = as_sequences("y", sequences, 1)
    tables = [np.column_stack(lagged(y, p)) for y in reported(series, "AR", len(series), progress)]
    model, rank = _least_squares(np.vstack(tables))
    result = Fit(*model)
    result.check = check_errors([residuals(model, y) for y in series])
    result.converged = bool(rank == p)
    stopped = "least squares has one solution" if result.converged else "other weights fit as well. Lower p"
    result.message = verdict(result.converged, stopped, result.check.message)
    return concluded(result)


def _least_squares(table: Array) -> tuple[Model, int]:
    """From rows of p inputs and a target: the model, and the rank of the inputs."""
    p = table.shape[1] - 1
    table = table[~np.isnan(table).any(axis=1)]
    if len(table) < p + 2:
        raise ValueError(f"y has too few observations: {len(table)} complete rows for {p + 2} parameters.")
    size = np.abs(table).max()
    if size and not 1e-140 < size < 1e140:
        raise ValueError(
            f"y reaches {size:g}, so its variance would leave the floating-point range. Rescale it."
        )
    centre = table.mean(axis=0)  # regressing about the means works at any level and in any units
    inputs = (table - centre)[:, :p]
    targets = table[:, p] - centre[p]
    ar, _, rank, _ = np.linalg.lstsq(inputs, targets)
    sigma2 = float(np.mean((targets - inputs @ ar) ** 2))
    if sigma2 <= 1e-24 * np.var(targets) or np.ptp(targets) == 0:
        raise ValueError("y is constant or is predicted exactly, so the likelihood has no maximum.")
    return Model(float(centre[p] - centre[:p] @ ar), ar, sigma2), int(rank)


def predict(model: Model, y: ArrayLike) -> Array:
    """The mean of each y_t given the p values before it; NaN where those are not all there."""
    c, ar, _ = _checked(model)
    y = _series(y)
    means = np.full(len(y), np.nan)
    means[len(ar) :] = c + lagged(y, len(ar))[0] @ ar
    return means


def log_densities(model: Model, y: ArrayLike) -> Array:
    """log p(y_t | the p values before it) for each t; NaN for the steps that are left out."""
    return Prediction(predict(model, y), np.sqrt(_checked(model)[2])).log_densities(y)


def residuals(model: Model, y: ArrayLike) -> Array:
    """The one-step errors over σ: independent N(0, 1) if the model is right."""
    return (_series(y) - predict(model, y)) / np.sqrt(_checked(model)[2])


def held_out(y: ArrayLike, p: int, split: int, max_p: int | None = None) -> Scores:
    """Fit AR(p) to y[:split], and score its one-step predictions of y[:split] and of y[split:].

    Only steps with `max_p` predecessors are used, so that all orders up to it meet the same steps.
    """
    first = step_of(y, as_count("split", split))
    p = as_count("p", p, minimum=0)
    max_p = p if max_p is None else as_count("max_p", max_p, minimum=p)
    inputs, targets = lagged(y, max_p)
    steps = max_p + np.flatnonzero(~np.isnan(inputs.sum(axis=1) + targets))
    early = steps[steps < first]
    late = steps[steps >= first]
    if len(early) < p + 2 or len(late) == 0:
        raise ValueError(
            f"split = {split} leaves too few steps: {len(early)} to fit and {len(late)} to score."
        )
    model, _ = _least_squares(np.column_stack([inputs[:, :p], targets])[early - max_p])
    scores = log_densities(model, y)
    return Scores(float(scores[early].mean()), float(scores[late].mean()))


def continued(model: Model, y: ArrayLike, steps: int, seed: Seed = 0) -> Array:
    """One possible future of y: each value is drawn given the ones before it, and then joins them."""
    c, ar, sigma2 = _checked(model)
    y = _series(y)
    steps = as_count("steps", steps, maximum=10**8)
    p = len(ar)
    rng = as_rng(seed)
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
    return as_steps("y", y, 1).ravel()


def _checked(model: Model) -> tuple[float, Array, float]:
    if not isinstance(model, Model):
        raise ValueError(f"model must be an autoregression.Model, got {type(model).__name__}.")
    c, ar, sigma2 = model
    return as_scalar("intercept", c), as_vector("ar", ar), as_positive("sigma2", sigma2)
