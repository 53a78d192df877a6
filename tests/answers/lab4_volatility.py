import numpy as np
import sympy as sp
from scipy.optimize import brentq, minimize_scalar
from scipy.stats import norm

from tests.answers import right, wrong


@right("coast")
def by_expm1(m, P, gap, rate, level, D):
    return [m - (level - m) * np.expm1(-rate * gap), P - (D / rate / 2 - P) * np.expm1(-2 * rate * gap)]


wrong("coast", "wrong mean")(lambda m, P, gap, rate, level, D: (m + gap * rate * (level - m), P + D * gap))
wrong("coast", "wrong variance")(
    lambda m, P, gap, rate, level, D: (by_expm1(m, P, gap, rate, level, D)[0], P + D * gap)
)


def in_precisions(gaps=lambda t: np.diff(t), noise=lambda R: R, waits=False):
    def answer(move, m, P, t, z, R):
        rows, total = [], 0
        for gap, value, variance in zip([0, *gaps(t)], z, noise(R)):
            if value == value or not waits:
                m, P = move(m, P, gap)
            if value == value:
                total += norm.logpdf(value, m, (P + variance) ** 0.5)
                m, P = np.array([m / P + value / variance, 1]) / (1 / P + 1 / variance)
            rows.append((m, P))
        return *np.transpose(rows), total

    return answer


right("uneven_filter")(in_precisions())
wrong("uneven_filter", "wrong gap")(in_precisions(gaps=lambda t: np.ones(len(t))))
wrong("uneven_filter", "wrong R")(in_precisions(noise=lambda R: R[0] + 0 * R))
wrong("uneven_filter", "missing reading")(in_precisions(waits=True))


def by_zooming(drop):
    def answer(loglik, low, high):
        a, b = low, high
        for _ in range(16):
            grid = np.geomspace(a, b, 7)
            k = np.argmax([loglik(D) for D in grid])
            a, b = grid[max(k - 1, 0)], grid[min(k + 1, 6)]
        top = loglik(a)
        ends = [
            brentq(lambda s: loglik(10**s) - top + drop, np.log10(a), np.log10(end)) for end in (low, high)
        ]
        return 10 ** ends[0], a, 10 ** ends[1]

    return answer


right("likely_range")(by_zooming(2))
wrong("likely_range", "wrong ends")(by_zooming(1))


@wrong("likely_range", "peak missed at another scale")
def on_a_linear_scale(loglik, low, high):
    top = minimize_scalar(lambda D: -loglik(D), bounds=(low, high), method="bounded")
    lower, upper = (brentq(lambda D: loglik(D) + top.fun + 2, top.x, end) for end in (low, high))
    return lower, top.x, upper


def misfit_with(average):
    return lambda r, m, P: sp.log(sp.sqrt(2 * sp.pi)) + m / 2 + r * r / 2 * average(m, P)


right("return_misfit")(misfit_with(lambda m, P: sp.sqrt(sp.exp(P)) / sp.exp(m)))
wrong("return_misfit", "wrong average")(misfit_with(lambda m, P: sp.exp(-m)))
wrong("return_misfit", "wrong density")(misfit_with(lambda m, P: sp.exp(2 * P - 2 * m)))
wrong("return_misfit", "constant offset")(lambda r, m, P: (m + r**2 * sp.exp(P / 2 - m)) / 2)


def step_by_step(spread=1, column=0):
    def answer(prior, q, misfit):
        mean, variance, total, variances = 0, 0, 0, []
        for A, c, Q, m, a, S in zip(*prior, *q):
            total += (
                np.log(Q / S) / 2
                + (S - Q + (A * mean + c - m) ** 2 + spread * (A - a) ** 2 * variance) / Q / 2
            )
            mean, variance = m, a * a * variance + S
            variances.append(variance)
        return variances, total + sum(misfit(q[0], np.array(variances))[column])

    return answer


right("chain_cost")(step_by_step())
wrong("chain_cost", "slopes wrong")(step_by_step(spread=0))
wrong("chain_cost", "misfit wrong")(step_by_step(column=1))


def by_messages(carried=1, keeps_jumps=True):
    """The cost to come as h x + J x²/2, in the state itself and not in its shift."""

    def answer(prior, m, P, misfit):
        (A, c, Q), (_, j, k) = prior, misfit(m, P)
        h, J = j - 2 * k * m, 2 * k
        for n in range(len(m) - 1, 0, -1):
            share = carried * A[n] / (1 + Q[n] * J[n])
            h[n - 1] = keeps_jumps * h[n - 1] + share * (h[n] + J[n] * c[n])
            J[n - 1] = keeps_jumps * J[n - 1] + share * A[n] * J[n]
        means = [0]
        for n in range(len(m)):
            means.append((A[n] * means[-1] + c[n] - Q[n] * h[n]) / (1 + Q[n] * J[n]))
        return means[1:], A / (1 + Q * J), Q / (1 + Q * J)

    return answer


right("whole_sweep")(by_messages())
wrong("whole_sweep", "prices not carried")(by_messages(carried=0))
wrong("whole_sweep", "jumps not added")(by_messages(keeps_jumps=False))


@right("return_misfit")
def with_unsimplified_error_functions(r, m, P):
    one = sp.erf(sp.sqrt(P / 2)) + sp.erfc(sp.sqrt(P / 2))
    return (sp.log(2 * sp.pi) + m + r**2 * sp.exp(P / 2 - m) * one) / 2


@wrong("likely_range", "raises ValueError")
def beyond_the_range(loglik, low, high):
    return loglik(low / 2), loglik(low), loglik(2 * high)
