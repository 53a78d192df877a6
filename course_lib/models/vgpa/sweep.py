"""One sweep of lesson 13: the cost of a linear SDE going forwards, and better springs coming back."""

from typing import NamedTuple

import numpy as np

from course_lib.models.vgpa import passes
from course_lib.models.vgpa.chain import Chain
from course_lib.numerics.cubature import Rule
from course_lib.numerics.validate import Array

HALVINGS = 20
STALLED = 0.01  # nats, or as many for each hundred readings


class Trial(NamedTuple):
    """A linear SDE after its forward pass, with the model's values at its cubature points."""

    G: Array
    u: Array
    m: Array
    P: Array
    x: Array  # (K + 1, points, d)
    f: Array  # (K, points, d)
    expected: Array  # (N, points, N_y): what the sensor would read
    cost: float


@np.errstate(all="ignore")  # a step that overflows is refused, and tried again at half the length
def forward(chain: Chain, rule: Rule, G: Array, u: Array, m0: Array, P0: Array) -> Trial | None:
    """m, P and C = start + bending + misfit; None if they are not finite, or P is no covariance."""
    problem, dt = chain.problem, np.diff(chain.t)
    D = problem.model.D
    m, P = np.tile(m0, (len(chain.t), 1)), np.tile(P0, (len(chain.t), 1, 1))
    passes.forward(dt, D, G, u, m, P)
    try:
        q = placed(chain, rule, G, u, m, P)
    except np.linalg.LinAlgError:
        return None
    bending = passes.mean_gap(dt, np.linalg.inv(D), G, u, rule.weights, q.x, q.f)
    misfit = (problem.misfit(q.expected) @ rule.weights).sum() + problem.constant
    cost = float(_start(m0, P0, problem.model.mu0, problem.model.Sigma0) + bending + misfit)
    return q._replace(cost=cost) if np.isfinite(cost) else None


def placed(chain: Chain, rule: Rule, G: Array, u: Array, m: Array, P: Array) -> Trial:
    """Evaluate the model around the path. The cost is not yet known."""
    x = rule.around(m, P)
    return Trial(G, u, m, P, x, chain.drift(x[:-1]), chain.problem.sensor(x[chain.step]), np.inf)


def _start(m0: Array, P0: Array, mu0: Array, Sigma0: Array) -> float:
    """The KL from N(m0, P0) to the first state's prior, N(mu0, Sigma0)."""
    ratio, shift = np.linalg.solve(Sigma0, P0), m0 - mu0
    twice = ratio.trace() - len(m0) - np.linalg.slogdet(ratio)[1] + shift @ np.linalg.solve(Sigma0, shift)
    return twice / 2


def _jumps(chain: Chain, rule: Rule, q: Trial) -> tuple[Array, Array]:
    """The misfit's slopes in m and P. A linear sensor adds Bᵀ R⁻¹ (B m − y) to λ, and ½ Bᵀ R⁻¹ B to Ψ."""
    misfit = chain.problem.misfit(q.expected)
    shares = (misfit - (misfit @ rule.weights)[:, None]) * rule.weights
    scores = rule.points @ np.linalg.inv(np.linalg.cholesky(q.P[chain.step]))  # P⁻¹ (x − m)
    weighted = shares[..., None] * scores
    lam, Psi = np.zeros_like(q.m), np.zeros_like(q.P)
    np.add.at(lam, chain.step, weighted.sum(axis=1))
    np.add.at(Psi, chain.step, weighted.mT @ scores / 2)
    return lam, Psi


def backward(chain: Chain, rule: Rule, q: Trial, omega: float) -> tuple[Array, Array, Array, Array]:
    """New springs G and u, with the prices λ and Ψ. At ω = 0 nothing moves, and the prices are gradients."""
    G, u = q.G.copy(), q.u.copy()
    lam, Psi = _jumps(chain, rule, q)
    D, dt = chain.problem.model.D, np.diff(chain.t)
    passes.backward(omega, dt, D, np.linalg.inv(D), rule.weights, q.x, q.f, q.m, q.P, G, u, lam, Psi)
    return G, u, lam, Psi


@np.errstate(all="ignore")
def sweep(chain: Chain, rule: Rule, q: Trial, omega: float) -> Trial | None:
    """Backwards for better springs, then a better first state, then forwards.

    At ω = 1 the first state is the lesson's `best_start`: P0⁻¹ = Σ0⁻¹ + 2Ψ, and m0 moves by
    −P0 (λ + Σ0⁻¹ (m0 − μ0)).
    """
    G, u, lam, Psi = backward(chain, rule, q, omega)
    model = chain.problem.model
    Sigma0_inv = np.linalg.inv(model.Sigma0)
    try:
        P0 = np.linalg.inv((1 - omega) * np.linalg.inv(q.P[0]) + omega * (Sigma0_inv + 2 * Psi[0]))
    except np.linalg.LinAlgError:
        return None
    m0 = q.m[0] - omega * P0 @ (lam[0] + Sigma0_inv @ (q.m[0] - model.mu0))
    return forward(chain, rule, G, u, m0, (P0 + P0.T) / 2)


def improve(chain: Chain, rule: Rule, q: Trial, omega: float, tol: float) -> tuple[Trial, float, bool]:
    """Halve ω until a sweep lowers the cost. Returns the new q, its ω, and whether it has converged."""
    hundreds = max(1, len(chain.step) / 100)
    for _ in range(HALVINGS):
        new = sweep(chain, rule, q, omega)
        if new is not None and new.cost <= q.cost:
            return (
                new,
                omega,
                q.cost - new.cost < omega * tol * hundreds,
            )  # a short step gains little anywhere
        # The cubature's error now outweighs what is left to gain, if even a whole sweep hardly changes the cost.
        if omega == 1 and new is not None and new.cost - q.cost < tol * hundreds:
            return q, 0.0, True
        omega /= 2
    new = sweep(chain, rule, q, 1.0)
    return q, 0.0, new is not None and new.cost - q.cost < STALLED * hundreds
