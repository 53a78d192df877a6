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
from course_lib.numerics.jit import inlined, kernel
from course_lib.numerics.labels import by_name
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
    if hasattr(model.transition, "columns") or hasattr(model.initial, "reindex"):
        model, log_evidence = _by_state(model, log_evidence)
    initial = as_floats("initial", model.initial)
    M = as_floats("transition", model.transition)
    log_e = as_floats("log_evidence", regular(log_evidence, "log_evidence"))
    fits = initial.ndim == 1 and M.shape == 2 * initial.shape == 2 * log_e.shape[1:] and log_e.size
    level = _level(initial, M, log_e) if fits else math.nan
    if math.isnan(level):
        initial, M, log_e = _checked(model, regular(log_evidence, "log_evidence"))
        level = _level(initial, M, log_e)
    filtered = np.exp(log_e)  # here, since NumPy's exp is vectorised and numba's is not
    smoothed = np.empty(log_e.shape)
    loglik, t = _passes(initial, M, log_e, filtered, smoothed)
    if t >= 0:
        raise ValueError(f"Row {t} of log_evidence is impossible: it rules out every state within reach.")
    return Beliefs(filtered, smoothed, level + loglik)


def _by_state(model: Model, log_evidence: Any) -> tuple[Model, Any]:
    """All that names the states, in the order of `initial`, or else of the rows of `transition`."""
    states = list((model.initial if hasattr(model.initial, "reindex") else model.transition).index)
    transition = by_name(by_name(model.transition, states), states, axis=0)
    return Model(model.initial, transition), by_name(log_evidence, states)


def _checked(model: Model, log_evidence: Any) -> tuple[Array, Array, Array]:
    """The slow checks, which name a fault. A missing reading becomes evidence for nothing."""
    initial = as_vector("initial", model.initial)
    M = as_matrix("transition", model.transition, (len(initial), len(initial)))
    for name, rows in (("initial", initial), ("each row of transition", M)):
        if not all(map(_is_distribution, np.atleast_2d(rows))):
            raise ValueError(f"{name} must hold probabilities that sum to 1, got {rows}.")
    log_e = as_floats("log_evidence", log_evidence)
    missing = np.isnan(as_series("log_evidence", log_e.clip(min=0), len(M), missing=True))
    if (missing != missing[:, :1]).any():
        raise ValueError("log_evidence has a row that is partly NaN. A gap is NaN for all states.")
    return initial, M, np.where(missing, 0.0, log_e.reshape(missing.shape))


@kernel
def _is_distribution(p: Array) -> bool | np.bool:
    return p.size > 0 and p.min() >= 0 and abs(p.sum() - 1) <= 1e-6  # as in single precision


@kernel
def _level(initial: Array, M: Array, log_e: Array) -> float:
    """Take each row's largest entry from it, and return the sum of those; NaN if the input needs a closer look."""
    sound = _is_distribution(initial)
    for row in M:
        sound &= _is_distribution(row)
    total = 0.0
    for t in range(len(log_e)):
        top = -1e300
        for k in range(len(M)):
            top = max(top, log_e[t, k])
            sound &= log_e[t, k] < math.inf
        for k in range(len(M)):
            log_e[t, k] -= top
        total += top
    return total if sound else math.nan


@kernel
def _passes(initial: Array, M: Array, log_e: Array, alpha: Array, beliefs: Array) -> tuple[float, int]:
    """Short loops are quicker if the compiler knows their length."""
    if len(M) == 2:
        return _forward_backward(2, initial, M, log_e, alpha, beliefs)
    if len(M) == 3:
        return _forward_backward(3, initial, M, log_e, alpha, beliefs)
    if len(M) == 4:
        return _forward_backward(4, initial, M, log_e, alpha, beliefs)
    return _forward_backward(len(M), initial, M, log_e, alpha, beliefs)


@inlined
def _forward_backward(
    K: int, initial: Array, M: Array, log_e: Array, alpha: Array, beliefs: Array
) -> tuple[float, int]:
    """Turn the evidence in `alpha` into the filtered α. `beliefs` gets the predictions, and then the smoothed α λ.

    Returns log p(x), and the first impossible row or −1.
    """
    T = len(log_e)
    shares, by_blas = np.empty(K), np.zeros(K)
    for k, p in enumerate(initial):
        beliefs[0, k] = p if p >= FAINT else math.log(p) if p else -math.inf
    loglik = 0.0
    product = 1.0  # of the c that are not yet in loglik: one slow logarithm serves many steps
    for t in range(T):
        c = 0.0  # p(x_t | the past) is c exp(shift)
        shift = 0.0
        for k in range(K):  # update: a product
            p = beliefs[t, k]
            alpha[t, k] *= p if p > 0 else math.exp(p)
            c += alpha[t, k]
        if c < FAINT:
            c, shift = 1.0, _shares(beliefs[t], log_e[t], np.ones(K), 1.0, alpha[t])
            if shift == -math.inf:
                return loglik, t
        if K > FEW:
            np.dot(alpha[t], M, by_blas)
        for k in range(K):  # predict: a sum
            p = by_blas[k]
            for j in range(K if K <= FEW else 0):
                p += alpha[t, j] * M[j, k]
            p *= 1 / c
            if p < FAINT:
                p = _shares(beliefs[t], log_e[t], M[:, k], c, shares) - shift
            if t + 1 < T:
                beliefs[t + 1, k] = p
        for k in range(K):
            alpha[t, k] *= 1 / c
        loglik += shift
        product *= c
        if product < FAINT:
            loglik += math.log(product)
            product = 1.0

    weights = np.zeros((2, K))  # e λ / c: this step's and the next one's take turns in the two rows
    direct = alpha[T - 1].copy()  # belief that no λ carries: the last, and what comes through faint states
    for t in range(T - 1, -1, -1):
        now = t & 1
        if K > FEW:
            np.dot(M, weights[1 - now], by_blas)
        faint = False
        for k in range(K):
            lam = by_blas[k]
            for j in range(K if K <= FEW else 0):
                lam += M[k, j] * weights[1 - now, j]
            prior = beliefs[t, k]
            belief = beliefs[t, k] = alpha[t, k] * lam + direct[k]
            weights[now, k] = belief * (1 / prior) if prior > 0 else 0.0
            faint |= prior < 0
            direct[k] = 0.0
        for k in range(K if faint and t > 0 else 0):
            if weights[now, k] == 0 and beliefs[t, k] > 0:
                _shares(beliefs[t - 1], log_e[t - 1], M[:, k], 1.0, shares)
                for j in range(K):
                    direct[j] += shares[j] * beliefs[t, k]
    return loglik + math.log(product), -1


@kernel
def _shares(predicted: Array, log_e: Array, weights: Array, c: float, shares: Array) -> float:
    """log Σ_j predicted(j) e(j) weights(j) / c, with no underflow. `shares` gets each j's share of the sum."""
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
    for j in range(len(shares) if total else 0):
        shares[j] /= total
    return top + math.log(total / c) if total else top
