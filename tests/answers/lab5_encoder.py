import math

import numpy as np
import sympy as sp
from scipy.signal import lfilter

from tests.answers import right, wrong


def by_lfilter(own=1, future=1, present=lambda r: ~np.isnan(r)):
    def answer(r, widths):
        def around(v, w):
            poles = [1, -np.exp(-1 / w)]
            return 1 + lfilter([1], poles, v) + future * (lfilter([1], poles, v[::-1])[::-1] - own * v)

        return np.log([around(np.nan_to_num(r * r), w) / around(1.0 * present(r), w) for w in widths]).T

    return answer


right("look_around")(by_lfilter())
wrong("look_around", "own day wrong")(by_lfilter(own=0))
wrong("look_around", "neighbours wrong")(by_lfilter(future=0))
wrong("look_around", "missing day")(by_lfilter(present=np.ones_like))


def by_columns(link=np.exp, unit=np.tanh):
    def answer(params, features):
        out = params[1] @ unit(params[3] @ features.T + params[2][:, None]) + params[0][:, None]
        return out[0], link(out[1])

    return answer


right("encode_days")(by_columns())
wrong("encode_days", "logarithm returned")(by_columns(link=np.positive))
wrong("encode_days", "wrong mean")(by_columns(unit=np.positive))


def root(sign):
    return lambda A, Q, u, s: (sign * sp.sqrt(Q**2 + (2 * A * u * s) ** 2) - Q) / (2 * A * u * s)


right("best_correlation")(root(1))
wrong("best_correlation", "other root")(root(-1))
wrong("best_correlation", "not the minimum")(lambda A, Q, u, s: A * u / s)


def day_by_day(yesterday=1, doubt=1, skips=np.isnan):
    def answer(m, s, r, A, Q):
        C, dm, ds = 0, 0 * m, 0 * s
        for n in range(1, len(m)):
            link = ((Q * Q + 4 * (A * s[n - 1] * s[n]) ** 2) ** 0.5 - Q) / 2  # A Cov(x_n, x_(n-1))
            gap = m[n] - A * m[n - 1]
            rest = s[n] ** 2 - (link / A / s[n - 1]) ** 2
            C += ((gap**2 + s[n] ** 2 + (A * s[n - 1]) ** 2 - 2 * link) / Q - 1 + math.log(Q / rest)) / 2
            dm[n - 1 : n + 1] += gap / Q * np.array([-A * yesterday, 1])
            ds[n - 1 : n + 1] += [(A * A * s[n - 1] - link / s[n - 1]) / Q, s[n] / Q - (link / Q + 1) / s[n]]
            if not skips(r[n]):
                size = r[n] ** 2 * math.exp(doubt * s[n] ** 2 / 2 - m[n]) / 2
                C += size + m[n] / 2 + math.log(2 * math.pi) / 2
                dm[n] += 0.5 - size
                ds[n] += size * s[n]
        return C, dm, ds

    return answer


right("window_cost")(day_by_day())
wrong("window_cost", "one step wrong")(day_by_day(yesterday=0))
wrong("window_cost", "misfit wrong")(day_by_day(doubt=0))
wrong("window_cost", "missing day")(day_by_day(skips=lambda r: not abs(r) > 0))


def summed(chain=True, pool=np.sum):
    def answer(params, features, dC_dm, dC_ds):
        (a, b, c, e), days = params, []
        for phi, dm, ds in zip(features, dC_dm, dC_ds):
            p = c + e @ phi
            out = np.array([dm, ds * np.exp(a + b @ np.tanh(p))[1] ** chain])
            back = b.T @ out / np.cosh(p) ** 2
            days.append((out, np.outer(out, np.tanh(p)), back, np.outer(back, phi)))
        return [pool(part, axis=0) for part in zip(*days)]

    return answer


right("encoder_gradient")(summed())
wrong("encoder_gradient", "path through s wrong")(summed(chain=False))
wrong("encoder_gradient", "days not summed")(summed(pool=lambda part, axis: part[-1]))


def scaled(overlap=1, count=lambda N, tau: len(range(1, N, tau)), distinct=list):
    def answer(one_window, N, tau, drawn):
        total = sum(np.hstack(one_window(tau * j, min(N, tau * j + tau + overlap))) for j in distinct(drawn))
        total = total * count(N, tau) / len(drawn)
        return total[0], total[1:]

    return answer


right("from_windows")(scaled())
wrong("from_windows", "wrong days")(scaled(overlap=0))
wrong("from_windows", "short window")(scaled(count=lambda N, tau: (N - 1) / tau))
wrong("from_windows", "draws misweighted")(scaled(distinct=set))


@wrong("from_windows", "raises RuntimeError")
def every_window_first(one_window, N, tau, drawn):
    every = {first: one_window(first, min(N, first + tau + 1)) for first in range(0, N - 1, tau)}
    return scaled()(lambda first, stop: every[first], N, tau, drawn)
