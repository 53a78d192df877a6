"""The hidden Markov model: the Kalman recursions with sums in place of integrals (lesson 07).

The sensor is yours to choose. It enters as `log_evidence`, of shape (T, K), whose entry [t, k] is
log p(x_t | S_t = k). A missing reading is a row of NaN, and −inf rules a state out.

Lesson 07 builds the textbook form. But a state that falls to probability 1e-400 may yet be the only one that
fits later. So a faint prediction is stored as its logarithm, which its minus sign tells from a probability.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.dates import regular
from course_lib.numerics.jit import kernel
from course_lib.numerics.validate import Array, as_floats, as_matrix, as_series, as_vector

FAINT = 1e-140  # underflow loses under 1e-28 of a predicted probability that is above this
FEW = 10  # states, up to which a loop is quicker than a call to BLAS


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
    level = _level(evidence)
    filtered = np.exp(evidence)  # here, since NumPy's exp is vectorised and numba's is not
    smoothed = np.empty_like(filtered)
    with np.errstate(divide="ignore"):
        smoothed[0] = np.where(initial < FAINT, np.log(initial), initial)
    loglik, t = _forward(transition, evidence, filtered, smoothed)
    if t >= 0:
        raise ValueError(f"Row {t} of log_evidence is impossible: it rules out every state within reach.")
    _backward(transition, evidence, filtered, smoothed)
    return Beliefs(filtered, smoothed, float(level + loglik))


def _as_evidence(log_evidence: Any, states: int) -> Array:
    """`as_series`, but −inf is allowed, and a missing reading becomes evidence for nothing."""
    evidence = as_floats("log_evidence", log_evidence)
    if evidence.shape[1:] == (states,) and evidence.size and evidence.max() < np.inf:
        return evidence
    missing = np.isnan(as_series("log_evidence", evidence.clip(min=0), states, missing=True))
    if (missing != missing[:, :1]).any():
        raise ValueError("log_evidence has a row that is partly NaN. A gap is NaN for all states.")
    return np.where(missing, 0.0, evidence.reshape(missing.shape))


@kernel
def _level(log_e: Array) -> float:
    """Take each row's largest entry from it, and return the sum of those."""
    total = 0.0
    for t in range(len(log_e)):
        top = -1e300
        for k in range(log_e.shape[1]):
            top = max(top, log_e[t, k])
        for k in range(log_e.shape[1]):
            log_e[t, k] -= top
        total += top
    return total


@kernel
def _forward(M: Array, log_e: Array, alpha: Array, predicted: Array) -> tuple[float, int]:
    """Turn the evidence in `alpha` into the filtered α, and fill in the predictions after the first.

    Returns log p(x), and the first impossible row or −1.
    """
    T, K = log_e.shape
    shares = np.empty(K)
    ahead = np.empty(K)
    loglik = 0.0
    product = 1.0  # of the c that are not yet in loglik: one slow logarithm serves many steps
    for t in range(T):
        c = 0.0  # p(x_t | the past) is c exp(shift)
        shift = 0.0
        for k in range(K):  # update: a product
            p = predicted[t, k]
            alpha[t, k] *= p if p > 0 else math.exp(p)
            c += alpha[t, k]
        if c < FAINT:
            c, shift = 1.0, _shares(predicted[t], log_e[t], np.ones(K), alpha[t])
            if shift == -math.inf:
                return loglik, t
        if K > FEW:  # predict: a sum
            np.dot(alpha[t], M, ahead)
        else:
            for k in range(K):
                p = 0.0
                for j in range(K):
                    p += alpha[t, j] * M[j, k]
                ahead[k] = p
        for k in range(K):
            alpha[t, k] *= 1 / c
            p = ahead[k] * (1 / c)
            if p < FAINT:
                p = _shares(predicted[t], log_e[t], M[:, k], shares) - shift - math.log(c)
            if t + 1 < T:
                predicted[t + 1, k] = p
        loglik += shift
        product *= c
        if product < FAINT:
            loglik += math.log(product)
            product = 1.0
    return loglik + math.log(product), -1


@kernel
def _backward(M: Array, log_e: Array, alpha: Array, beliefs: Array) -> None:
    """Turn the predictions in `beliefs` into the smoothed α λ, from the last to the first."""
    T, K = log_e.shape
    shares = np.empty(K)
    weights = np.empty(K)  # e λ / c
    lam = np.ones(K)
    rescued = np.zeros((T, K))  # belief that comes back through faint states, where λ would overflow
    for t in range(T - 1, -1, -1):
        for k in range(K):
            prior = beliefs[t, k]
            belief = beliefs[t, k] = alpha[t, k] * lam[k] + rescued[t, k]
            weights[k] = belief * (1 / prior) if prior > 0 else 0.0
            if prior < 0 and belief > 0 and t > 0:
                _shares(beliefs[t - 1], log_e[t - 1], M[:, k], shares)
                for j in range(K):
                    rescued[t - 1, j] += shares[j] * belief
        if K > FEW:
            np.dot(M, weights, lam)
        else:
            for j in range(K):
                total = 0.0
                for k in range(K):
                    total += M[j, k] * weights[k]
                lam[j] = total


@kernel
def _shares(predicted: Array, log_e: Array, weights: Array, shares: Array) -> float:
    """log Σ_j predicted(j) e(j) weights(j), with no underflow. `shares` gets each j's share of the sum."""
    top = -math.inf
    for j in range(len(shares)):
        shares[j] = -math.inf
        if weights[j] > 0:
            p = predicted[j]
            shares[j] = (math.log(p) if p > 0 else p) + log_e[j] + math.log(weights[j])
            top = max(top, shares[j])
    total = 0.0
    for j in range(len(shares)):
        shares[j] = math.exp(shares[j] - top) if shares[j] > -math.inf else 0.0
        total += shares[j]
    if total == 0:
        return top
    for j in range(len(shares)):
        shares[j] /= total
    return top + math.log(total)
