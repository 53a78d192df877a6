import numpy as np
from scipy.stats import norm

from tests.answers import right, wrong


def waves(first=np.cos, second=np.sin, speed=lambda h: h):
    def answer(times, H):
        angles = [[2 * np.pi * speed(h) * (time % 1) for h in range(1, H + 1)] for time in times]
        return [[1, 0, *(wave(angle) for angle in row for wave in (first, second))] for row in angles]

    return answer


right("season_inputs")(waves())
wrong("season_inputs", "first wave wrong")(waves(np.sin, np.cos))
wrong("season_inputs", "later waves wrong")(waves(speed=lambda h: 1 / h))


def in_precisions(transposed=False, zero_filled=False, filtered=False):
    def answer(model, u, x):
        A, Q, R, m, P = model
        rows, total = [], 0
        for b, value in zip(u, np.nan_to_num(x) if zero_filled else x):
            before = m, P
            if value == value:
                total += norm.logpdf(value, b @ m, (b @ P @ b + R) ** 0.5)
                P = np.linalg.inv(np.linalg.inv(P) + np.outer(b, b) / R)
                m = m + P @ b * (value - b @ m) / R
            rows.append((m, P) if filtered else before)
            m, P = A @ m, (A.T @ P @ A if transposed else A @ P @ A.T) + Q
        return *zip(*rows), total

    return answer


right("filter_with_inputs")(in_precisions())
wrong("filter_with_inputs", "A transposed")(in_precisions(transposed=True))
wrong("filter_with_inputs", "missing reading")(in_precisions(zero_filled=True))
wrong("filter_with_inputs", "first prediction wrong")(in_precisions(filtered=True))


def in_two_moves(through_gain=1, stops_at_gaps=False):
    def answer(model, u, x, m_pred, P_pred):
        A, n = model[0], u.shape[1]
        lam, Lam, rows = np.zeros(n), np.zeros((n, n)), []
        for b, value, m, P in zip(u[::-1], x[::-1], m_pred[::-1], P_pred[::-1]):
            if value == value or not stops_at_gaps:
                lam, Lam = lam @ A, A.T @ Lam @ A
            if value == value:
                V = b @ P @ b + model[2]
                rest = np.eye(n) - through_gain * np.outer(P @ b, b) / V
                lam, Lam = lam @ rest + b * (b @ m - value) / V, rest.T @ Lam @ rest + np.outer(b, b) / V
            rows.insert(0, (lam, Lam))
        return tuple(zip(*rows))

    return answer


right("slopes_of_surprise")(in_two_moves())
wrong("slopes_of_surprise", "steps not linked")(in_two_moves(through_gain=0))
wrong("slopes_of_surprise", "missing reading")(in_two_moves(stops_at_gaps=True))


def averaged(first=1, sign=-1):
    return lambda Q, lam, Lam: np.mean(
        [Q + Q @ (np.outer(a, a) + sign * b) @ Q for a, b in zip(lam, Lam)][first:], 0
    )


right("shock_moments")(averaged())
wrong("shock_moments", "first step counted")(averaged(first=0))
wrong("shock_moments", "half of the moment")(averaged(sign=0))
wrong("shock_moments", "wrong moments")(averaged(sign=1))


def mean_miss(u, x, means, covs, doubt=1):
    return np.mean([(v - b @ m) ** 2 + doubt * b @ P @ b for b, v, m, P in zip(u, x, means, covs) if v == v])


def by_ratios(shocks=-1, doubt=1, count=lambda x: np.isfinite(x).sum()):
    def answer(new, old, loglik, M, u, x, means, covs):
        change = np.linalg.inv(old[0]) - np.linalg.inv(new[0])
        state = np.log(np.linalg.det(old[0]) / np.linalg.det(new[0])) + np.sum(change * M)
        sensor = np.log(old[1] / new[1]) + mean_miss(u, x, means, covs, doubt) * (1 / old[1] - 1 / new[1])
        return loglik + ((len(x) + shocks) * state + count(x) * sensor) / 2

    return answer


right("noise_bound")(by_ratios())
wrong("noise_bound", "shocks' term wrong")(by_ratios(shocks=0))
wrong("noise_bound", "sensor's term wrong")(by_ratios(doubt=0))
wrong("noise_bound", "missing reading")(by_ratios(count=len))


def pooled(pool=np.mean, doubt=1):
    def answer(groups, M, u, x, means, covs):
        variances = [pool([M[j, j] for j, other in enumerate(groups) if other == group]) for group in groups]
        return np.diag(variances), mean_miss(u, x, means, covs, doubt)

    return answer


right("tied_noises")(pooled())
wrong("tied_noises", "groups wrong")(pooled(np.sum))
wrong("tied_noises", "not the top")(pooled(doubt=0))
wrong("tied_noises", "wrong form")(lambda groups, M, *rest: (M, mean_miss(*rest)))
