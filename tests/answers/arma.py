from functools import partial

import numpy as np
import sympy as sp
from scipy.linalg import toeplitz

from course_lib.models import arma
from tests.answers import right, wrong

right("first_autocorrelation")(lambda a, b: a + b * (1 - a**2) / (1 + 2 * a * b + b**2))
wrong("first_autocorrelation", "covariance for correlation")(lambda a, b: (a + b) * (1 + a * b) / (1 - a**2))
wrong("first_autocorrelation", "wrong for AR(1)")(lambda a, b: a**2 + b)
wrong("first_autocorrelation", "wrong for MA(1)")(lambda a, b: a + b)
wrong("first_autocorrelation", "cross term missing")(lambda a, b: (a + b) / (1 + b**2))

right("variance_on_circle")(lambda sigma2, t: sigma2 / (1 - 1 / (t + 1)))
wrong("variance_on_circle", "new shock left out")(lambda sigma2, t: sigma2 / t)
wrong("variance_on_circle", "one step ahead")(lambda sigma2, t: sigma2 * (t + 2) / (t + 1))
wrong("variance_on_circle", "wrong variance")(lambda sigma2, t: sigma2 * (1 + sp.S(2) ** (1 - t)))
wrong("variance_on_circle", "wrong units")(lambda sigma2, t: sigma2**2 * (t + 1) / t)


def variant(register, function, **fault):
    answer = partial(function, **fault)
    answer.__name__ = f"{function.__name__} {fault}"
    register(answer)


def loglik(a, b, sigma2, x, start=1, whole=False, constant=2 * np.pi):
    m, P, total = 0, start * sigma2 * (a + b) ** 2 / (1 - a**2), 0
    for value in x[~np.isnan(x)]:
        v, V = value - m, P + sigma2
        total -= (np.log(constant * V) + v * v / V) / 2
        m, P = a * value + b * v * (1 if whole else sigma2 / V), b * b * sigma2 * P / V
    return total


right("arma11_loglik")(lambda a, b, sigma2, x: arma.loglik(arma.Model([a], [b], sigma2), x))
variant(wrong("arma11_loglik", "wrong Gaussian"), loglik, constant=1)
wrong("arma11_loglik", "wrong sign")(lambda a, b, sigma2, x: -loglik(a, b, sigma2, x))
variant(wrong("arma11_loglik", "wrong start"), loglik, start=0)
variant(wrong("arma11_loglik", "wrong MA step"), loglik, whole=True)
variant(wrong("arma11_loglik", "wrong at a gap"), loglik)


@right("shocks_in_hindsight")
def by_dense_conditioning(a, b, sigma2, x):
    model, T = arma.Model([a], [b], 1.0), len(x)
    covariance = toeplitz(arma.autocorrelation(model, T - 1)) * (1 + (a + b) ** 2 / (1 - a**2))
    return np.triu(toeplitz([1, *(a + b) * a ** np.arange(T - 1)])) @ np.linalg.solve(covariance, x)


def hindsight(a, b, sigma2, x, sign=-1, memory=1):
    mean, std = arma.predict(arma.Model([a], [b], sigma2), x)
    lam, shocks = 0, []
    for v, V in zip((x - mean)[::-1], std[::-1] ** 2):
        shocks.append(sigma2 / V * (v + sign * b * (V - sigma2) * lam))
        lam = -(v + memory * b * sigma2 * lam) / V
    return shocks[::-1]


variant(right("shocks_in_hindsight"), hindsight)
wrong("shocks_in_hindsight", "wrong forward estimate")(lambda a, b, sigma2, x: x)
variant(wrong("shocks_in_hindsight", "future ignored"), hindsight, sign=0)
variant(wrong("shocks_in_hindsight", "wrong correction"), hindsight, sign=1)
variant(wrong("shocks_in_hindsight", "wrong backward recursion"), hindsight, memory=0)


def total(a, b, sigma2, m, P, n, correlated=1, doubt=1):
    """Carry the running total beside the state."""
    mean, variance, shared = 0, 0, 0
    for step in range(n):
        mean, variance = mean + m, variance + P + sigma2 + 2 * correlated * shared
        P *= 1 if step else doubt
        m, shared, P = a * m, a * (shared + P) + (a + b) * sigma2, a * a * P + (a + b) ** 2 * sigma2
    return mean, variance


variant(right("total_forecast"), total)
variant(wrong("total_forecast", "correlations ignored"), total, correlated=0)
variant(wrong("total_forecast", "wrong echoes"), total, correlated=0.5)
variant(wrong("total_forecast", "doubt about the state"), total, doubt=0)
wrong("total_forecast", "state taken as known")(lambda a, b, sigma2, m, P, n: total(a, b, sigma2, m, 0, n))
wrong("total_forecast", "wrong mean")(lambda a, b, sigma2, m, P, n: (n * m, n * (P + sigma2)))
wrong("total_forecast", "wrong for one step")(lambda *given: (total(*given)[0], np.sqrt(total(*given)[1])))
