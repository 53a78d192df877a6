"""Right and wrong answers to lesson 14's exercises."""

import numpy as np
import sympy as sp
from scipy.linalg import solve_continuous_lyapunov

from tests.answers import right, wrong


def tube(pull=1, sign=1, doubt=1):
    def answer(m, s, dm, ds, mu, v, D):
        g1, second = ds - pull * D / (2 * s), m * m + s * s
        cross = 2 * sign * mu * (m * dm + s * g1)
        return sp.expand(dm**2 + g1**2 + cross + (mu**2 + doubt * v) * second) / D / 2

    return answer


right("tube_bending")(tube())
wrong("tube_bending", "wrong drift of q")(tube(pull=0))
wrong("tube_bending", "wrong prior drift")(tube(sign=-1))
wrong("tube_bending", "spread of theta")(tube(doubt=0))

right("resting_precision")(lambda a, b: 1 / ((b / a) ** 2 - 1 / a))
wrong("resting_precision", "one update only")(lambda a, b: a**2 / (b**2 + a))
wrong("resting_precision", "upside down")(lambda a, b: (b**2 - a) / a**2)

right("kronecker_drift")(lambda P, dP, D: solve_continuous_lyapunov(P, D - dP))
wrong("kronecker_drift", "wrong in one dimension")(lambda P, dP, D: solve_continuous_lyapunov(P, D + dP))
wrong("kronecker_drift", "wrong slope of P")(lambda P, dP, D: np.linalg.solve(P, D - dP) / 2)
wrong("kronecker_drift", "not symmetric")(lambda P, dP, D: (D - dP) @ np.linalg.inv(P) / 2)


def regression(weights, Xi, g, D, alpha):
    whiten = np.sqrt(weights)[:, None, None] * np.linalg.inv(np.linalg.cholesky(D))
    design = np.r_[(whiten @ Xi).reshape(-1, len(alpha)), np.diag(np.sqrt(alpha))]
    inverse = np.linalg.pinv(design)
    return inverse @ np.r_[(whiten @ g[..., None]).ravel(), 0 * alpha], inverse @ inverse.T


right("shared_coefficients")(regression)
for misconception, change in {
    "wrong regression": lambda w, Xi, g, D, alpha: (w, Xi, g, D, 0 * alpha),
    "prior precision": lambda w, Xi, g, D, alpha: (w, Xi, g, D, 1 / alpha),
    "weights": lambda w, Xi, g, D, alpha: (w * w, Xi, g, D, alpha),
    "scale of D": lambda w, Xi, g, D, alpha: (w, Xi, g, np.linalg.inv(D), alpha),
    "correlated noise": lambda w, Xi, g, D, alpha: (w, Xi, g, np.diag(D.diagonal()), alpha),
}.items():
    wrong("shared_coefficients", misconception)(lambda *args, change=change: regression(*change(*args)))


@wrong("shared_coefficients", "wrong covariance")
def precision_returned(*args):
    mu, Sigma = regression(*args)
    return mu, np.linalg.inv(Sigma)


def forecast(slip=None):
    def answer(xi, mu, covariance, D, x0, dt, steps, seed):
        rng = np.random.default_rng(seed)
        variances, axes = np.linalg.eigh(np.diag(covariance.diagonal()) if slip == "diagonal" else covariance)

        def draw():
            eps = rng.normal(size=(1 if slip == "once" else len(x0), mu.size))
            return mu + (eps * np.sqrt(variances.clip(0)) @ axes.T).reshape(-1, *mu.shape)

        x, theta = np.tile(x0, (steps + 1, 1, 1)), draw()
        for k in range(steps):
            theta = draw() if slip == "again" else theta
            kick = np.sqrt(D) * (dt if slip == "dt" else np.sqrt(dt)) * rng.normal(size=x0.shape)
            x[k + 1] = x[k] + dt * (theta @ xi(x0 if slip == "frozen" else x[k])[..., None])[..., 0] + kick
        return x

    return answer


right("doubtful_forecast")(forecast())
wrong("doubtful_forecast", "wrong Euler step")(forecast("frozen"))
wrong("doubtful_forecast", "wrong noise")(forecast("dt"))
wrong("doubtful_forecast", "theta drawn again")(forecast("again"))
wrong("doubtful_forecast", "one theta for all")(forecast("once"))
wrong("doubtful_forecast", "wrong spread of theta")(forecast("diagonal"))
