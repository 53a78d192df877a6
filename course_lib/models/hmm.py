"""The hidden Markov model: the Kalman recursions with sums in place of integrals (lesson 07).

The sensor is yours to choose. It enters as `log_evidence`, of shape (T, K), whose entry [t, k] is
log p(x_t | S_t = k). A missing reading is a row of NaN, and −inf rules a state out.

We work with probabilities, rescaled at every step, for as long as that is safe. But a state that falls to
probability 1e-400 may yet be the only one that fits later, so if one gets faint we start again in logarithms.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.jit import inlined, kernel
from course_lib.numerics.validate import Array, as_matrix, as_series, as_vector

FAINT = 1e-140  # while no predicted probability is below this, underflow loses under 1e-28 of any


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
    evidence = _as_evidence(log_evidence, len(initial))
    filtered, smoothed = np.empty((2, *evidence.shape))
    loglik = _rescaled(initial, transition, evidence, filtered, smoothed)
    if math.isnan(loglik):
        return _in_logarithms(initial, transition, evidence)
    return Beliefs(filtered, smoothed, float(loglik))


def _as_evidence(log_evidence: ArrayLike, states: int) -> Array:
    """`as_series`, but −inf is allowed, and a missing reading becomes evidence for nothing."""
    try:
        ruled_out = np.asarray(log_evidence, dtype=float) == -np.inf
    except (TypeError, ValueError):
        ruled_out = np.array(False)  # `as_series` names the fault
    finite = np.where(ruled_out, 0.0, log_evidence) if ruled_out.any() else log_evidence
    evidence = as_series("log_evidence", finite, states, missing=True)
    missing = np.isnan(evidence)
    if missing.any():
        if (missing != missing[:, :1]).any():
            raise ValueError("log_evidence has a row that is partly NaN. A gap is NaN for all states.")
        evidence[missing] = 0.0
    if ruled_out.any():
        evidence[ruled_out.reshape(evidence.shape)] = -np.inf
    return evidence


@kernel
def _rescaled(
    initial: Array, transition: Array, log_evidence: Array, filtered: Array, smoothed: Array
) -> float:
    """Fill in the beliefs and return log p(x), or NaN as soon as underflow could matter."""
    T, K = log_evidence.shape
    predicted, arrivals = smoothed, transition.T.copy()  # the backward pass overwrites each prediction
    loglik, scale = 0.0, 1.0
    for t in range(T):
        top, total = -math.inf, 0.0
        for k in range(K):  # predict: a sum
            prior = initial[k] if t == 0 else 0.0
            for j in range(K if t else 0):
                prior += filtered[t - 1, j] * arrivals[k, j]
            predicted[t, k] = prior
            if prior >= FAINT:
                top = max(top, log_evidence[t, k])
            elif prior > 0:
                return math.nan
            elif t > 0:  # a true zero is safe: no state that was possible leads here
                for j in range(K):
                    if arrivals[k, j] > 0 and predicted[t - 1, j] > 0 and log_evidence[t - 1, j] > -math.inf:
                        return math.nan
        if top == -math.inf:
            return math.nan
        for k in range(K):  # update: a product
            filtered[t, k] = predicted[t, k] * math.exp(min(log_evidence[t, k] - top, 0.0))
            total += filtered[t, k]
        for k in range(K):
            filtered[t, k] *= 1 / total
        loglik, scale = loglik + top, scale * total
        if scale < FAINT:  # a logarithm is slow, so one serves many steps
            loglik, scale = loglik + math.log(scale), 1.0

    surprise = np.ones(K)  # smoothed over predicted: what the future says of the next state
    lam = np.ones(K)
    for t in range(T - 1, -1, -1):
        for k in range(K):
            belief = filtered[t, k] * lam[k]
            surprise[k] = belief / max(predicted[t, k], FAINT)
            smoothed[t, k] = belief
        for j in range(K):
            total = 0.0
            for k in range(K):
                total += transition[j, k] * surprise[k]
            lam[j] = total
    return loglik + math.log(scale)


def _in_logarithms(initial: Array, transition: Array, log_evidence: Array) -> Beliefs:
    with np.errstate(divide="ignore"):
        log_alpha, log_lam, log_steps = _log_passes(np.log(initial), transition, log_evidence)
    if not np.isfinite(log_steps).all():
        t = np.flatnonzero(~np.isfinite(log_steps))[0]
        raise ValueError(f"Row {t} of log_evidence is impossible: it rules out every state within reach.")
    return Beliefs(np.exp(log_alpha), np.exp(log_alpha + log_lam), float(log_steps.sum()))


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
def _log_passes(log_initial: Array, transition: Array, log_evidence: Array) -> tuple[Array, Array, Array]:
    """The logarithms of the filtered beliefs, of λ, and of each p(x_t | the past)."""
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
