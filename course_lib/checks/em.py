"""Checks for lesson 08. An M-step is right if the expected cost has no slope at its answer."""

import itertools
from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import arrays, close, numbers, slopes
from course_lib.checks.edges import expect_any_units
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array


def _is_stationary(cost: Any, R: sp.Symbol, got: sp.Expr) -> bool:
    return same(sp.expand(R * cost.diff(R)).subs(R, got) + 1, 1)


@exercise("Two variances, tied together", "derive", marks=2)
def check_tied_variance(answer: Answer, rng: Generator) -> str:
    E_state, E_sensor, kappa, T, R = sp.symbols("E_state E_sensor kappa T R", positive=True)
    got = formula(answer(E_state, E_sensor, kappa, T), E_state, E_sensor, kappa, T)

    def cost(moves: Any) -> Any:
        return E_state / (kappa * R) + moves * sp.log(kappa * R) + E_sensor / R + T * sp.log(R)

    if _is_stationary(cost(T - 1), R, got):
        return "The expected cost is flat there. Both kinds of residual now measure R."
    if not got.has(E_state):
        raise Mistake("tie ignored", "Since Q = κR, the steps of the level also say something about R.")
    if _is_stationary(cost(T), R, got):
        raise Mistake("transitions miscounted", "Nearly. How many transitions are there between T states?")
    refuse_slips("Your R", got, lambda mended: _is_stationary(cost(T - 1), R, mended))
    raise Mistake(
        "not the maximum", "The expected cost still slopes at your R. Collect its terms in 1/R and in log R."
    )


@exercise("A prior that stops the collapse", "derive", marks=2)
def check_guarded_variance(answer: Answer, rng: Generator) -> str:
    E_sensor, T, alpha, beta, R = sp.symbols("E_sensor T alpha beta R", positive=True)
    got = formula(answer(E_sensor, T, alpha, beta), E_sensor, T, alpha, beta)
    fit, prior = (E_sensor / R + T * sp.log(R)) / 2, (alpha + 1) * sp.log(R) + beta / R
    if _is_stationary(fit + prior, R, got):
        return "That is the maximum, and it stays above zero even when every residual vanishes."
    if _is_stationary(2 * fit + prior, R, got):
        raise Mistake(
            "half dropped", "Your data count twice as much as they should. Where is the Gaussian's ½?"
        )
    if not (got.has(alpha) and got.has(beta)):
        raise Mistake("prior ignored", "Both α and β should appear. Add log p(R) before you differentiate.")
    refuse_slips("Your R", got, lambda mended: _is_stationary(fit + prior, R, mended))
    if _is_stationary(prior, R, got.subs({E_sensor: 0, T: 0})):
        raise Mistake(
            "not the maximum", "Right with no data, where the prior peaks, but not once there are some."
        )
    raise Mistake(
        "not the maximum", "Even with no data, T = 0 and E_sensor = 0, your R is not where the prior peaks."
    )


def _paths(rng: Generator, n: int, spread: float) -> Array:
    """Twelve equally likely paths of six steps. They stand in for q, so an expectation is a plain average."""
    paths = rng.normal(size=(6, n)) + spread * rng.normal(size=(12, 6, n))
    for t in range(1, 6):
        paths[:, t] += 0.7 * np.roll(paths[:, t - 1], 1, axis=1) * np.r_[-1, np.ones(n - 1)]
    return paths


def _e_step(paths: Array) -> tuple[Array, Array, Array]:
    m = paths.mean(axis=0)
    u = (paths - m) / np.sqrt(len(paths))
    return m, np.einsum("pti,ptj->tij", u, u), np.einsum("pti,ptj->tij", u[:, 1:], u[:, :-1])


def _misses(paths: Array, A: Array) -> Array:
    return (paths[:, 1:] - paths[:, :-1] @ A.T).reshape(-1, len(A))


def _is_flat(cost: Any, params: Any, tolerance: float = 1e-6) -> bool:
    return bool(np.abs(slopes(cost, params)).max() < tolerance)


_COVARIANCES = (
    "Right when the states are known exactly (P and lag zero), but not otherwise. So the fault is in how P or lag "
    "enters the expected products."
)


@exercise("The M-step for the dynamics", "rebuild")
def check_dynamics_step(answer: Answer, rng: Generator) -> str:
    for spread in (0, 1):
        paths = _paths(rng, 3, spread)
        A, Q = arrays(answer(*_e_step(paths)), A=(3, 3), Q=(3, 3))
        misses = _misses(paths, A)
        best_A = _is_flat(lambda A, paths=paths: np.mean(_misses(paths, A) ** 2), A)
        best_Q = close(Q, misses.T @ misses / len(misses))
        if spread and not (best_A and best_Q):
            raise Mistake("covariances", _COVARIANCES)
        if not best_A and _is_flat(lambda A, paths=paths: np.mean(_misses(paths, A) ** 2), A.T):
            raise Mistake("transposed", "A is the transpose of what it should be.", m=paths[0])
        if not best_A:
            hint = "Even with P and lag zero, A is not the least-squares fit of each state on the one before."
            raise Mistake("regression", hint, m=paths[0])
        hint = "A is right, but Q is not the mean square of its T − 1 residuals, even with P and lag zero."
        expect("Q", Q, misses.T @ misses / len(misses), Mistake("noise", hint, m=paths[0]))
    expect_any_units(answer, dict(zip(("m", "P", "lag"), _e_step(paths))), (0, 2), m=1, P=2, lag=2)
    return "No change to A or Q would raise the bound."


@exercise("An M-step that must rotate", "extend", marks=3)
def check_rotation_step(answer: Answer, rng: Generator) -> str:
    for spread in (0, 1, 0.5):
        paths = _paths(rng, 2, spread)
        a, b, sigma2 = arrays(answer(*_e_step(paths)), a=(), b=(), sigma2=())

        def error(ab: Array, paths: Array = paths) -> float:
            return float(np.mean(_misses(paths, np.array([[ab[0], -ab[1]], [ab[1], ab[0]]])) ** 2))

        best_turn, best_noise = _is_flat(error, np.array([a, b])), close(sigma2, error(np.array([a, b])))
        if spread and not (best_turn and best_noise):
            raise Mistake("covariances", _COVARIANCES)
        if not best_turn and _is_flat(error, np.array([a, -b])):
            raise Mistake("turns backwards", "Your state turns the wrong way. Which entry of A is −b?")
        if not best_turn:
            hint = "Even with P and lag zero, another a and b fit the T − 1 steps better than yours."
            raise Mistake("not the best rotation", hint, m=paths[0])
        hint = "The rotation is right. But σ² is not the mean square of the numbers in its residuals."
        expect("σ²", sigma2, error(np.array([a, b])), Mistake("noise", hint, m=paths[0]))
    expect_any_units(answer, dict(zip(("m", "P", "lag"), _e_step(paths))), (0, 0, 2), m=1, P=2, lag=2)
    return "Among all rotations and noise levels, yours gives the highest bound."


@exercise("EM for a hidden Markov model", "extend", marks=3)
def check_transition_step(answer: Answer, rng: Generator) -> str:
    for T, K, forgetful, rare in (
        (4, 3, True, False),
        (5, 3, False, False),
        (2, 4, False, False),
        (4, 3, False, True),
    ):
        paths = np.array(list(itertools.product(range(K), repeat=T)))
        M, e = rng.dirichlet(np.full(K, 2), K), rng.uniform(0.05, 1, (T, K))
        M = np.tile(M[0], (K, 1)) if forgetful else M
        if rare:  # a state that is almost never entered, and yet the third reading points to it
            M[:, 0] *= 1e-7
            M /= M.sum(axis=1, keepdims=True)
            e[2, 1:] *= 1e-7
        weights = M[paths[:, :-1], paths[:, 1:]].prod(axis=1)[:, None] * e[range(T), paths].cumprod(axis=1)
        posterior = weights[:, -1] / weights[:, -1].sum()
        filtered = np.array([np.bincount(paths[:, t], weights[:, t]) / weights[:, t].sum() for t in range(T)])
        smoothed = np.array([np.bincount(paths[:, t], posterior) for t in range(T)])
        new = numbers(answer(M, filtered, smoothed), (K, K))
        if (new <= 0).any() or not close(new.sum(axis=1), np.ones(K)):
            raise Mistake(
                "rows", "Each row should be positive and sum to one: from j, the chain must go somewhere."
            )

        def bound(logits: Array, paths: Any = paths, posterior: Array = posterior) -> float:
            log_M = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
            return float(posterior @ log_M[paths[:, :-1], paths[:, 1:]].sum(axis=1))

        if _is_flat(bound, np.log(new), 1e-3 if rare else 1e-6):
            continue
        if rare:
            hint = "Right until a state is very rarely entered. Does your code add a fixed number, or compare with one?"
            raise Mistake("rare state", hint, M=M, filtered=filtered, smoothed=smoothed)
        if forgetful:
            hint = (
                "Off even when all rows of M are equal, so that neighbours are independent. Each pair's table of "
                "probabilities is then the outer product of two rows of `smoothed`."
            )
            raise Mistake("expected counts", hint, M=M, filtered=filtered, smoothed=smoothed)
        hint = (
            "Right when all rows of M are equal, but not when the chain has a memory. Neighbours are then "
            "dependent, even given x. What is the probability of j, once you are told that k came next?"
        )
        raise Mistake("neighbours independent", hint, M=M, filtered=filtered, smoothed=smoothed)
    return "Summed over every path, the bound is flat at your matrix."
