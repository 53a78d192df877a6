"""Checks for lesson 08. An M-step is right if the expected cost has no slope at its answer."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import bowl, close, numbers
from course_lib.checks.edges import expect_any_units
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.trials import Trials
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
    hint = "The expected cost still slopes at your R. Collect its terms in 1/R and in log R."
    raise Mistake("not the maximum", hint)


@exercise("A prior that stops the collapse", "derive", marks=2)
def check_guarded_variance(answer: Answer, rng: Generator) -> str:
    E_sensor, T, alpha, beta, R = sp.symbols("E_sensor T alpha beta R", positive=True)
    got = formula(answer(E_sensor, T, alpha, beta), E_sensor, T, alpha, beta)
    fit, prior = (E_sensor / R + T * sp.log(R)) / 2, (alpha + 1) * sp.log(R) + beta / R
    if _is_stationary(fit + prior, R, got):
        return "That is the maximum, and it stays above zero even when every residual vanishes."
    if _is_stationary(2 * fit + prior, R, got):
        hint = "Your data count twice as much as they should. Where is the Gaussian's ½?"
        raise Mistake("half dropped", hint)
    if not (got.has(alpha) and got.has(beta)):
        raise Mistake("prior ignored", "Both α and β should appear. Add log p(R) before you differentiate.")
    refuse_slips("Your R", got, lambda mended: _is_stationary(fit + prior, R, mended))
    if _is_stationary(prior, R, got.subs({E_sensor: 0, T: 0})):
        hint = "Right with no data, where the prior peaks, but not once there are some."
        raise Mistake("not the maximum", hint)
    hint = "Even with no data, T = 0 and E_sensor = 0, your R is not where the prior peaks."
    raise Mistake("not the maximum", hint)


def _paths(rng: Generator, n: int, spread: float, kept: float = 0.0, T: int = 6) -> Array:
    """Twelve equally likely paths. They stand in for q, so an expectation is a plain average."""
    paths = rng.normal(size=(T, n)) + spread * rng.normal(size=(12, T, n))
    for t in range(1, T):
        turned = np.roll(paths[:, t - 1], 1, axis=1) * np.r_[-1, np.ones(n - 1)]
        paths[:, t] += kept * paths[:, t - 1] + 0.7 * turned
    return paths


def _m_step_trials(answer: Answer, names: str, regress: Answer, paths: Array) -> Trials:
    """The answer gets the paths' moments. `regress` gets every state that has a successor, and that successor."""
    m, n = paths[0] + (paths - paths[0]).mean(axis=0), paths.shape[2]
    u = (paths - m) / np.sqrt(len(paths))
    P, lag = np.einsum("pti,ptj->tij", u, u), np.einsum("pti,ptj->tij", u[:, 1:], u[:, :-1])
    right = regress(paths[:, :-1].reshape(-1, n), paths[:, 1:].reshape(-1, n))
    return Trials(answer, names, lambda *_: right, m=m, P=P, lag=lag)


def _try_uncertain_paths(on: Callable[[Array], Trials], n: int, powers: Any, rng: Generator) -> None:
    hint = "Right when the states are known exactly (P and lag zero), but not otherwise. "
    hint += "So the fault is in how P or lag enters the expected products."
    trial = on(_paths(rng, n, 1))
    trial("covariances", hint)
    on(_paths(rng, n, 1, 1.2)).until("the state grows")
    on(_paths(rng, n, 1, -1.2) * np.r_[-1, np.ones(n - 1)]).until("the state flips, and turns the other way")
    on(_paths(rng, n, 1, T=2)).until("T is 2")
    on(_paths(rng, n, 0.1, T=200) + 30).until("T is 200, and the state is far from zero")
    expect_any_units(trial.answer, trial.usual, powers, m=1, P=2, lag=2)


@exercise("The M-step for the dynamics", "rebuild")
def check_dynamics_step(answer: Answer, rng: Generator) -> str:
    def regress(before: Array, after: Array) -> tuple[Any, Array]:
        A = np.linalg.lstsq(before, after)[0].T
        misses = after - before @ A.T
        return A, misses.T @ misses / len(misses)

    on = partial(_m_step_trials, answer, "A, Q", regress)
    trial = on(_paths(rng, 3, 0))
    hint = "Even with P and lag zero, A is not the least-squares fit of each state on the one before."
    trial("regression", hint, "A")
    trial("noise", "Even with P and lag zero, Q is not the mean square of the T − 1 residuals.")
    _try_uncertain_paths(on, 3, (0, 2), rng)
    on(_paths(rng, 1, 1)).until("there is one state")
    return "No change to A or Q would raise the bound."


@exercise("An M-step that must rotate", "extend", marks=3)
def check_rotation_step(answer: Answer, rng: Generator) -> str:
    def regress(before: Array, after: Array) -> tuple[float, ...]:
        def error(ab: Array) -> float:
            return np.mean((after - before @ [[ab[0], ab[1]], [-ab[1], ab[0]]]) ** 2)

        best = bowl(error, 2)[0]
        return *best, error(best)

    on = partial(_m_step_trials, answer, "a, b, sigma2", regress)
    trial = on(_paths(rng, 2, 0))
    got, b = trial.results()["b"]
    if close(got, -b):
        raise trial.mistake("turns backwards", "Your state turns the wrong way. Which entry of A is −b?")
    hint = "Even with P and lag zero, another a and b fit the T − 1 steps better than yours."
    trial("not the best rotation", hint, "a, b")
    trial("noise", "Even with P and lag zero, σ² is not the mean square of the numbers in the residuals.")
    _try_uncertain_paths(on, 2, (0, 0, 2), rng)
    return "Among all rotations and noise levels, yours gives the highest bound."


@exercise("EM for a hidden Markov model", "extend", marks=3)
def check_transition_step(answer: Answer, rng: Generator) -> str:
    def trial(M: Array, e: Array, misconception: str, hint: str, atol: float = 1e-7) -> None:
        T, K = e.shape
        paths = np.array(list(itertools.product(range(K), repeat=T)))
        weights = M[paths[:, :-1], paths[:, 1:]].prod(axis=1)[:, None] * e[range(T), paths].cumprod(axis=1)
        weights /= weights.sum(axis=0)
        filtered = np.array([np.bincount(paths[:, t], weights[:, t]) for t in range(T)])
        smoothed = np.array([np.bincount(paths[:, t], weights[:, -1]) for t in range(T)])
        moves = np.zeros((K, K))
        np.add.at(moves, (paths[:, :-1], paths[:, 1:]), weights[:, -1:])
        mistake = Mistake(misconception, hint, M=M, filtered=filtered, smoothed=smoothed)
        new = numbers(answer(M, filtered, smoothed), (K, K))
        if (new < 0).any() or not close(new.sum(axis=1), np.ones(K), atol):
            hint = "Each row should be positive and sum to one: from j, the chain must go somewhere."
            raise Mistake("rows", hint)
        expect("the new M", new, moves / moves.sum(axis=1, keepdims=True), mistake, atol=atol)

    M, e = rng.dirichlet(np.full(3, 2), 3), rng.uniform(0.05, 1, (9, 4))
    hint = "Off even when all rows of M are equal, so that neighbours are independent. Each pair's table of "
    trial(
        M[[0] * 3],
        e[:4, :3],
        "expected counts",
        f"{hint}probabilities is then the outer product of two rows of `smoothed`.",
    )
    hint = "Right when all rows of M are equal, but not when the chain has a memory. Neighbours are then "
    hint += "dependent, even given x. What is the probability of j, once you are told that k came next?"
    trial(M, e[:5, :3], "neighbours independent", hint)
    trial(rng.dirichlet(np.full(4, 2), 4), e[:2], "other sizes", "Right until K is 4 and T is 2.")
    trial(0.9998 * np.eye(2) + 1e-4, e[:, :2], "rare state", "Right until the chain almost never moves.")
    M[:, 0] *= 1e-7
    e[2, 1:] *= 1e-7  # and yet the third reading points to that state
    hint = (
        "Right until a state is very rarely entered. Does your code add a fixed number, or compare with one?"
    )
    trial(M / M.sum(axis=1, keepdims=True), e[:4, :3], "rare state", hint, 1e-3)
    return "Summed over every path, the bound is flat at your matrix."
