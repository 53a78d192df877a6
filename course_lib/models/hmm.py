"""The hidden Markov model: the Kalman recursions with sums in place of integrals (lesson 07).

The sensor is yours to choose. It enters as `log_evidence`, of shape (T, K), whose entry [t, k] is
log p(x_t | S_t = k). A missing reading is a row of NaN, and −inf rules a state out.

Lesson 07 builds the textbook form. But a state that falls to probability 1e-400 may yet be the only one that
fits later. So the logarithm of a faint prediction moves into the log evidence, and −1 marks its place.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.dates import regular
from course_lib.numerics.jit import kernel
from course_lib.numerics.validate import Array, as_floats, as_matrix, as_series, as_vector

FAINT = 1e-140  # underflow loses under 1e-28 of a predicted probability that is above this


class Model(NamedTuple):
    """initial[k] = P(S_1 = k), and transition[j, k] = P(S_t = k | S_(t−1) = j): each row sums to one."""

    initial: Any
    transition: Any


class Beliefs(NamedTuple):
    filtered: Array  # (T, K): P(S_t = k | x_1, …, x_t)
    smoothed: Array  # (T, K): P(S_t = k | x_1, …, x_T)
    loglik: float


def forward_backward(model: Model, log_evidence: ArrayLike) -> Beliefs:
    """The filtered and smoothed probability of every state at every step, and log p(x)."""
    if not isinstance(model, Model):
        raise ValueError(f"model must be an hmm.Model(initial, transition), got {type(model).__name__}.")
    initial = as_vector("initial", model.initial)
    transition = as_matrix("transition", model.transition, (len(initial), len(initial)))
    for name, rows in (("initial", initial), ("each row of transition", transition)):
        if (rows < 0).any() or (np.abs(rows.sum(axis=-1) - 1) > 1e-8).any():
            raise ValueError(f"{name} must hold probabilities that sum to 1, got {rows}.")
    evidence = _as_evidence(regular(log_evidence, "log_evidence"), len(initial))
    filtered, smoothed = np.empty((2, *evidence.shape))
    loglik, t = _forward_backward(initial, transition, evidence, filtered, smoothed)
    if t >= 0:
        raise ValueError(f"Row {t} of log_evidence is impossible: it rules out every state within reach.")
    return Beliefs(filtered, smoothed, float(loglik))


def _as_evidence(log_evidence: Any, states: int) -> Array:
    """`as_series`, but −inf is allowed, and a missing reading becomes evidence for nothing."""
    evidence = as_floats("log_evidence", log_evidence)
    if evidence.shape[1:] == (states,) and evidence.size and evidence.max() < np.inf:
        return evidence
    ruled_out = evidence == -np.inf
    evidence = as_series("log_evidence", np.where(ruled_out, 0.0, evidence), states, missing=True)
    missing = np.isnan(evidence)
    if (missing != missing[:, :1]).any():
        raise ValueError("log_evidence has a row that is partly NaN. A gap is NaN for all states.")
    evidence[missing] = 0.0
    evidence[ruled_out.reshape(evidence.shape)] = -np.inf
    return evidence


@kernel
def _forward_backward(
    initial: Array, M: Array, log_e: Array, alpha: Array, smoothed: Array
) -> tuple[float, int]:
    """Fill in the filtered α and the smoothed α λ. Returns log p(x), and the first impossible row or −1.

    `log_e` is overwritten.
    """
    T, K = log_e.shape
    predicted = smoothed  # the backward pass overwrites each prediction once it has served
    arrivals = M.T.copy()
    shares = np.empty(K)
    loglik = top = 0.0  # p(x_t | the past) is c exp(top)
    c = product = 1.0  # of the c that are not yet in loglik: one slow logarithm serves many steps
    for t in range(T):
        for k in range(K):  # predict: a sum
            p = initial[k] if t == 0 else 0.0
            for j in range(K if t else 0):
                p += alpha[t - 1, j] * arrivals[k, j]
            if p < FAINT and t > 0:
                routes = _routes(predicted[t - 1], log_e[t - 1], arrivals[k], shares)
                log_e[t, k] += routes - top - math.log(c)
            elif p < FAINT:
                log_e[t, k] += np.log(p)
            predicted[t, k] = p if p >= FAINT else -1.0
        top = -math.inf
        for k in range(K):
            top = max(top, log_e[t, k])
        if top == -math.inf:
            return loglik, t
        c = 0.0
        for k in range(K):  # update: a product
            p = abs(predicted[t, k]) * math.exp(log_e[t, k] - top)
            alpha[t, k] = p
            c += p
        for k in range(K):
            alpha[t, k] *= 1 / c
        loglik += top
        product *= c
        if not FAINT < product < 1 / FAINT:
            loglik += math.log(product)
            product = 1.0

    lam = np.ones(K)
    prior = np.empty(K)
    rescued = np.zeros(K)  # belief that comes back through faint states, where λ would overflow
    for t in range(T - 1, -1, -1):
        for k in range(K):
            prior[k] = predicted[t, k]
            smoothed[t, k] = alpha[t, k] * lam[k] + rescued[k]
            lam[k] = rescued[k] = 0.0
        for k in range(K if t else 0):
            if prior[k] > 0:
                weight = smoothed[t, k] / prior[k]  # e λ / c
                for j in range(K):
                    lam[j] += arrivals[k, j] * weight
            elif smoothed[t, k] > 0:
                _routes(predicted[t - 1], log_e[t - 1], arrivals[k], shares)
                for j in range(K):
                    rescued[j] += shares[j] * smoothed[t, k]
    return loglik + math.log(product), -1


@kernel
def _routes(predicted: Array, log_e: Array, arrivals: Array, shares: Array) -> float:
    """log Σ_j predicted(j) e(j) M_jk for one state k, with no underflow. `shares` gets each j's share."""
    top = -math.inf
    for j in range(len(shares)):
        shares[j] = -math.inf
        if arrivals[j] > 0:
            shares[j] = math.log(abs(predicted[j])) + log_e[j] + math.log(arrivals[j])
            top = max(top, shares[j])
    if top == -math.inf:
        return top
    total = 0.0
    for j in range(len(shares)):
        shares[j] = math.exp(shares[j] - top)
        total += shares[j]
    for j in range(len(shares)):
        shares[j] /= total
    return top + math.log(total)
