"""The hidden Markov model: the Kalman recursions with sums in place of integrals (lesson 07).

The sensor is yours to choose. It enters as `log_evidence`, of shape (T, K), whose entry [t, k] is
log p(x_t | S_t = k). A missing reading is a row of NaN, and −inf rules a state out.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.jit import inlined, kernel
from course_lib.numerics.validate import Array, as_matrix, as_series, as_vector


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
    initial = as_vector("initial", model.initial)
    transition = as_matrix("transition", model.transition, (len(initial), len(initial)))
    for name, rows in (("initial", initial), ("each row of transition", transition)):
        if (rows < 0).any() or (np.abs(rows.sum(axis=-1) - 1) > 1e-8).any():
            raise ValueError(f"{name} must hold probabilities that sum to 1, got {rows}.")
    evidence = _as_evidence(log_evidence, len(initial))
    with np.errstate(divide="ignore"):
        log_alpha, log_lam, log_steps = _passes(np.log(initial), transition, evidence)
    if not np.isfinite(log_steps).all():
        t = np.flatnonzero(~np.isfinite(log_steps))[0]
        raise ValueError(f"Row {t} of log_evidence is impossible: it rules out every state within reach.")
    return Beliefs(np.exp(log_alpha), np.exp(log_alpha + log_lam), float(log_steps.sum()))


def _as_evidence(log_evidence: ArrayLike, states: int) -> Array:
    try:
        ruled_out = np.isneginf(np.asarray(log_evidence, dtype=float))
    except (TypeError, ValueError):
        ruled_out = np.array(False)  # `as_series` names the fault
    finite = np.where(ruled_out, 0.0, log_evidence) if ruled_out.any() else log_evidence
    evidence = as_series("log_evidence", finite, states, missing=True)
    missing = np.isnan(evidence)
    if missing.any() and (missing != missing[:, :1]).any():
        raise ValueError(
            "log_evidence has a row that is partly NaN. A missing reading is NaN for all states."
        )
    evidence[missing] = 0.0
    return np.where(ruled_out.reshape(len(evidence), -1), -np.inf, evidence) if ruled_out.any() else evidence


@inlined
def _log_sum(terms: Array) -> float:
    """log Σ exp(terms), without overflow."""
    top, total = -math.inf, 0.0
    for k in range(len(terms)):
        top = max(top, terms[k])
    if top == -math.inf:
        return top
    for k in range(len(terms)):
        total += 1.0 if terms[k] == top else math.exp(terms[k] - top)
    return top + math.log(total)


@inlined
def _log_product(matrix: Array, log_vector: Array, work: Array, out: Array) -> None:
    """out = log(matrix @ exp(log_vector)). A sum too small for a float is added up in logarithms instead."""
    K, top = len(out), -math.inf
    for k in range(K):
        top = max(top, log_vector[k])
    for k in range(K):
        work[k] = math.exp(log_vector[k] - top)
    for j in range(K):
        out[j] = 0.0
        for k in range(K):
            out[j] += matrix[j, k] * work[k]
    for j in range(K):
        if out[j] > 1e-290:
            out[j] = top + math.log(out[j])
        else:
            for k in range(K):
                work[k] = log_vector[k] + math.log(matrix[j, k]) if matrix[j, k] > 0 else -math.inf
            out[j] = _log_sum(work)


@kernel
def _passes(log_initial: Array, transition: Array, log_evidence: Array) -> tuple[Array, Array, Array]:
    """In logarithms: a state that falls to probability 1e-400 may yet be the only one that fits later."""
    T, K = log_evidence.shape
    log_alpha, log_lam, log_steps = np.zeros((T, K)), np.zeros((T, K)), np.zeros(T)
    belief, work = log_initial.copy(), np.zeros(K)
    for t in range(T):
        for k in range(K):
            belief[k] += log_evidence[t, k]  # update: a product
        log_steps[t] = _log_sum(belief)  # log p(x_t | the past)
        if log_steps[t] == -math.inf:
            return log_alpha, log_lam, log_steps
        for k in range(K):
            log_alpha[t, k] = belief[k] - log_steps[t]
        _log_product(transition.T, log_alpha[t], work, belief)  # predict: a sum
    for t in range(T - 1, 0, -1):
        for k in range(K):
            belief[k] = log_evidence[t, k] + log_lam[t, k] - log_steps[t]
        _log_product(transition, belief, work, log_lam[t - 1])
    return log_alpha, log_lam, log_steps
