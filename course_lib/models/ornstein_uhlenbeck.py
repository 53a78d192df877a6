"""Exact maximum likelihood for dx = rate (mean − x) dt + sigma dβ, observed without noise (lesson 12)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri

from course_lib.models.linear_sde import discretise
from course_lib.numerics.clock import as_record
from course_lib.numerics.progress import reported
from course_lib.numerics.results import concluded, summary, verdict
from course_lib.numerics.self_check import CHANCE, Check, check_errors
from course_lib.numerics.validate import Array, as_series


@dataclass(frozen=True)
class Fit:
    rate: float
    mean: float
    sigma: float
    loglik: float
    converged: bool
    message: str
    check: Check

    def __repr__(self) -> str:
        rows = {name: getattr(self, name) for name in ("rate", "mean", "sigma", "loglik")}
        return summary("Ornstein-Uhlenbeck process", self.message, rows)


def fit_ou(t: ArrayLike, x: ArrayLike, *, stationary: bool = False, progress: bool = True) -> Fit:
    """Fit the values x at the times t, which may be uneven, or dates. NaN is missing.

    The likelihood is conditional on the first value, or with `stationary` draws it from the steady state.
    """
    from scipy.optimize import minimize_scalar

    _, t, rows = as_record(t, as_series("x", x, 1, missing=True))
    seen = ~np.isnan(rows[:, 0])
    gaps = np.diff(t[seen])
    x = rows[seen, 0]
    if len(x) < 4:
        raise ValueError(f"x has too few observations: expected at least 4, got {len(x)}.")
    if np.ptp(x) == 0:
        raise ValueError("x is constant, so it says nothing about the rate.")
    if gaps.min() == 0:
        raise ValueError("t must not repeat a time: without noise, there is one value at each.")

    def cost(log_rate: float) -> float:
        return -_best_at(np.exp(log_rate), gaps, x, stationary)[2]

    # From a memory far longer than the record to one far shorter than any gap.
    grid = np.linspace(np.log(1e-4 / gaps.sum()), np.log(15 / gaps.min()), 30)
    best = int(np.argmin([cost(log_rate) for log_rate in reported(grid, "Fitting", len(grid), progress)]))
    if best == 0:
        raise ValueError("x shows no pull towards a mean: the likelihood rises as the rate falls to zero.")
    if cost(grid[-1]) < cost(grid[best]) + 1e-9:
        raise ValueError("x shows no memory at these gaps: the likelihood rises with the rate, without end.")
    found = minimize_scalar(cost, bounds=grid[[best - 1, best + 1]], options={"xatol": 1e-8})
    rate = float(np.exp(found.x))
    mean, sigma, loglik, errors = _best_at(rate, gaps, x, stationary)
    check = check_errors([errors[-len(gaps) :]], [x[:-1]])
    doubts = _sensor_noise(rate, loglik, gaps, x, stationary), check.message
    check = check._replace(message=" ".join(doubts).strip())
    stopped = "the best rate is bracketed to eight digits" if found.success else "the best rate was not found"
    message = verdict(found.success, stopped, check.message)
    return concluded(Fit(rate, mean, sigma, loglik, bool(found.success), message, check))


def _sensor_noise(rate: float, loglik: float, gaps: Array, x: Array, stationary: bool) -> str:
    """A doubt, if noisy readings explain x better than chance allows, and would move the rate by a tenth."""
    from scipy.optimize import minimize

    def cost(logs: Array) -> float:
        return loglik - _best_at(np.exp(logs[0]), gaps, x, stationary, np.exp(logs[1]))[2]

    tries = np.log([[rate, np.median(gaps) * share] for share in np.geomspace(1e-4, 1, 5)])
    costs = [cost(logs) for logs in tries]
    if min(costs) >= 0:
        return ""
    start = tries[np.argmin(costs)]
    options = {"initial_simplex": start + [[0, 0], [-0.5, 0], [0, 1]], "xatol": 0.02, "fatol": 0.02}
    found = minimize(cost, start, method="Nelder-Mead", bounds=start[:, None] + [-15, 15], options=options)
    slower, noise = np.exp(found.x)
    if -2 * found.fun < chdtri(1, 2 * CHANCE) or abs(slower / rate - 1) < 0.1:
        return ""
    size = _best_at(slower, gaps, x, stationary, noise)[1] * np.sqrt(noise)
    return (
        f"The values seem to hold sensor noise of about {size:.2g}, which this model takes for motion. "
        f"Allowing for it, as sde.fit does, the rate is about {slower:.2g}."
    )


def _best_at(
    rate: float, gaps: Array, x: Array, stationary: bool, noise: float = 0.0
) -> tuple[float, float, float, Array]:
    """Given the rate, x_(k+1) − A x_k = (1 − A) mean + N(0, sigma² Q) is a weighted regression.

    Returns its mean, sigma, log-likelihood and standardised errors. Sensor noise of variance sigma² `noise` enters
    two neighbouring rows, so their covariance is tridiagonal, and we first whiten them.
    """
    from scipy.linalg import cholesky_banded, solve_banded

    A, _, Q = (part.ravel() for part in discretise(rate, 0.0, 1.0, gaps))
    target = x[1:] - A * x[:-1]
    weight = 1 - A
    if stationary:  # the first value follows an endless gap
        target = np.append(x[0], target)
        weight = np.append(1.0, weight)
        Q = np.append(0.5 / rate, Q)
        A = np.append(0.0, A)
    if noise:
        root = cholesky_banded([Q + noise * (1 + A * A), -noise * np.roll(A, -1)], lower=True)
        target, weight = root[0] * solve_banded((1, 0), root, np.c_[target, weight]).T
        Q = root[0] ** 2
    mean = np.sum(weight * target / Q) / np.sum(weight * weight / Q)
    shocks = (target - weight * mean) / np.sqrt(Q)
    sigma2 = max(np.mean(shocks**2), np.finfo(float).tiny / Q.min())
    loglik = -0.5 * np.sum(np.log(2 * np.pi * sigma2 * Q) + 1)
    return float(mean), float(np.sqrt(sigma2)), float(loglik), shocks / np.sqrt(sigma2)
