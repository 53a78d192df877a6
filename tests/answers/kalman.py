from functools import partial

import numpy as np
import sympy as sp

from course_lib.models import hmm, kalman
from tests.answers import right, wrong


def two_updates(m, P, x1, R1, x2, R2, shrink=True):
    m, P = m + P / (P + R1) * (x1 - m), P * R1 / (P + R1) if shrink else P
    return m + P / (P + R2) * (x2 - m)


right("two_sensor_mean")(two_updates)
wrong("two_sensor_mean", "wrong weights")(lambda *args: two_updates(*args, shrink=False))
wrong("two_sensor_mean", "prior ignored")(lambda m, P, x1, R1, x2, R2: (x1 * R2 + x2 * R1) / (R1 + R2))
wrong("two_sensor_mean", "weights do not sum to one")(lambda m, P, x1, R1, x2, R2: m / P + x1 / R1 + x2 / R2)

right("settled_variance")(lambda Q, R: Q * (1 + sp.sqrt(1 + 4 * R / Q)) / 2)
wrong("settled_variance", "negative root")(lambda Q, R: (Q - sp.sqrt(Q**2 + 4 * Q * R)) / 2)
wrong("settled_variance", "filtered variance")(lambda Q, R: (sp.sqrt(Q**2 + 4 * Q * R) - Q) / 2)
wrong("settled_variance", "not a fixed point")(lambda Q, R: Q + R)


def information_filter(model, x, limit=np.inf, fault=None):
    A, B, Q, R, m, P = model
    means, covs, loglik = [], [], 0
    for t, x_t in enumerate(x):
        if (t or fault == "predicts first") and not (fault == "time stops" and np.isnan(x_t).any()):
            m, P = A @ m, A @ P @ A.T + (fault != "no Q") * Q
        v, V = x_t - B @ m, B @ P @ B.T + R
        size = v @ np.linalg.inv(R if fault == "R for V" else V) @ v
        if (np.sqrt(size) if fault == "root" else size) <= limit:
            loglik -= (size + np.log(np.linalg.det(V)) + (fault != "no 2π") * len(v) * np.log(2 * np.pi)) / 2
            P = np.linalg.inv(np.linalg.inv(P) + B.T @ np.linalg.inv(R) @ B)
            m = m + P @ B.T @ np.linalg.inv(R) @ v
        means.append(m)
        covs.append(P)
    return means, covs, loglik


def named(function, **options):
    answer = partial(function, **options)
    answer.__name__ = f"{function.__name__} with {options}"
    return answer


right("filter_by_hand")(information_filter)
right("filter_by_hand")(lambda model, x: kalman.filter(kalman.Model(*model), x))
wrong("filter_by_hand", "first step")(named(information_filter, fault="predicts first"))
wrong("filter_by_hand", "prediction")(named(information_filter, fault="no Q"))
wrong("filter_by_hand", "gaps")(named(information_filter, fault="time stops"))
wrong("filter_by_hand", "likelihood")(named(information_filter, fault="no 2π"))


@right("gated_filter")
def gated(model, x, limit, fault=None):
    return information_filter(model, x, limit, fault)[:2]


wrong("gated_filter", "filter itself")(named(gated, fault="no Q"))
wrong("gated_filter", "rejected step")(lambda model, x, limit: gated(model, x, np.inf))
wrong("gated_filter", "size of the surprise")(named(gated, fault="root"))
wrong("gated_filter", "size of the surprise")(named(gated, fault="R for V"))


@right("likeliest_path")
def from_the_end(initial, M, e, rescale=True):
    ahead = np.ones(e.shape)
    for t in reversed(range(len(e) - 1)):
        ahead[t] = (M * e[t + 1] * ahead[t + 1]).max(axis=1)
        ahead[t] /= ahead[t].max() if rescale else 1
    path = []
    for t in range(len(e)):
        path.append(int(np.argmax((M[path[-1]] if t else initial) * e[t] * ahead[t])))
    return path


wrong("likeliest_path", "first step")(lambda initial, M, e: from_the_end(np.ones(len(M)), M, e))
wrong("likeliest_path", "transposed moves")(lambda initial, M, e: from_the_end(initial, M.T, e))
wrong("likeliest_path", "path reversed")(lambda initial, M, e: from_the_end(initial, M, e)[::-1])
wrong("likeliest_path", "underflow")(named(from_the_end, rescale=False))
wrong("likeliest_path", "not the best path")(
    lambda initial, M, e: hmm.forward_backward(hmm.Model(initial, M), np.log(e)).smoothed.argmax(axis=1)
)
