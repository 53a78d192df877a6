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
        log_alpha, log_lam, log_steps = _passes(np.log(initial), np.log(transition), evidence)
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


@kernel
def _passes(log_initial: Array, log_transition: Array, log_evidence: Array) -> tuple[Array, Array, Array]:
    """All in logarithms: a state that falls to probability 1e-400 may yet be the only one that fits later."""
    T, K = log_evidence.shape
    log_alpha, log_lam, log_steps, terms = np.zeros((T, K)), np.zeros((T, K)), np.zeros(T), np.zeros(K)
    for t in range(T):
        for k in range(K):
            for j in range(K):
                terms[j] = log_alpha[t - 1, j] + log_transition[j, k]
            log_alpha[t, k] = (_log_sum(terms) if t else log_initial[k]) + log_evidence[t, k]  # sum, product
        log_steps[t] = _log_sum(log_alpha[t])  # log p(x_t | the past)
        if log_steps[t] == -math.inf:
            return log_alpha, log_lam, log_steps
        for k in range(K):
            log_alpha[t, k] -= log_steps[t]
    for t in range(T - 1, 0, -1):
        for j in range(K):
            for k in range(K):
                terms[k] = log_transition[j, k] + log_evidence[t, k] + log_lam[t, k]
            log_lam[t - 1, j] = _log_sum(terms) - log_steps[t]
    return log_alpha, log_lam, log_steps
