"""One sweep of lesson 13: the cost of a linear SDE going forwards, and better springs coming back.

Step k takes x to A x + dt u plus noise of covariance dt D, where A = I − dt G.
"""

from typing import Any, NamedTuple

import numpy as np

from course_lib.models.kalman import passes
from course_lib.models.kalman.model import Roots
from course_lib.models.vgpa.model import Problem
from course_lib.numerics.jit import kernel
from course_lib.numerics.small_matrices import copy, multiply, solve
from course_lib.numerics.validate import Array

HALVINGS = 20
STALLED = 0.01  # nats, or as many for each hundred readings


class Trial(NamedTuple):
    """A linear SDE after its forward pass, with the model's values at its cubature points."""

    G: Array
    u: Array
    m: Array
    L: Array  # the triangular root of P
    x: Array  # (K + 1, points, d)
    f: Array  # (K, points, d)
    expected: Array  # (N, points, N_y): what the sensor would read
    cost: float = np.inf


def placed(problem: Problem, G: Array, u: Array, m: Array, L: Any) -> Trial:
    """Evaluate the model around the path. The cost is not yet known."""
    x = m[:, None] + problem.rule.points @ L.mT
    return Trial(G, u, m, L, x, problem.step_drift(x[:-1]), problem.sensor(x[problem.step]))


@np.errstate(all="ignore")  # a step that overflows is refused, and tried again at half the length
def forward(problem: Problem, G: Array, u: Array, m0: Array, P0: Array) -> Trial | None:
    """m, P and C = start + bending + misfit; None if they are not finite, or P is no covariance."""
    model, dt = problem.model, np.diff(problem.grid)[:, None, None]
    A, root_Q = np.eye(len(m0)) - dt * G, np.sqrt(dt) * np.linalg.cholesky(model.D)
    try:  # the moments are those of lesson 07's filter with no sensor
        root_P0: Any = np.linalg.cholesky(P0)
        roots = Roots(A, np.zeros((0, len(m0))), root_Q, np.eye(0), m0, root_P0, c=dt[:, 0] * u)
        path = passes.forward(roots, np.zeros((len(dt) + 1, 0)), smoothing=False)
    except ValueError:
        return None
    q = placed(problem, G, u, path.means, path.L)
    # The start is the KL from N(m0, P0) to the prior.
    ratio, shift = np.linalg.solve(model.Sigma0, P0), m0 - model.mu0
    start = ratio.trace() - len(m0) - np.linalg.slogdet(ratio)[1]
    start += shift @ np.linalg.solve(model.Sigma0, shift)
    costs = problem.misfit(q.expected)
    _add_bending(dt.ravel(), np.linalg.inv(model.D), G, u, q.x, q.f, costs)
    cost = float(start / 2 + (costs @ problem.rule.weights).sum() + problem.constant)
    return q._replace(cost=cost) if np.isfinite(cost) else None


def backward(problem: Problem, q: Trial, omega: float) -> tuple[Array, Array, Array, Array]:
    """New springs G and u, with the prices λ and Ψ. At ω = 0 nothing moves, and the prices are gradients."""
    D, dt = problem.model.D, np.diff(problem.grid)
    G, u, lam, Psi = new = q.G.copy(), q.u.copy(), np.zeros_like(q.m), np.zeros_like(q.L)
    costs = problem.misfit(q.expected)
    _backward(omega, dt, D, np.linalg.inv(D), *problem.rule, q.m, q.L, q.x, q.f, costs, G, u, lam, Psi)
    return new


@np.errstate(all="ignore")
def sweep(problem: Problem, q: Trial, omega: float) -> Trial | None:
    """Backwards for better springs, then a better first state, then forwards.

    At ω = 1 the first state is the lesson's `best_start`: P0⁻¹ = Σ0⁻¹ + 2Ψ, and m0 moves by
    −P0 (λ + Σ0⁻¹ (m0 − μ0)).
    """
    G, u, lam, Psi = backward(problem, q, omega)
    Sigma0_inv = np.linalg.inv(problem.model.Sigma0)
    try:
        P0 = np.linalg.inv((1 - omega) * np.linalg.inv(q.L[0] @ q.L[0].T) + omega * (Sigma0_inv + 2 * Psi[0]))
    except np.linalg.LinAlgError:
        return None
    m0 = q.m[0] - omega * P0 @ (lam[0] + Sigma0_inv @ (q.m[0] - problem.model.mu0))
    return forward(problem, G, u, m0, (P0 + P0.T) / 2)


def improve(problem: Problem, q: Trial, omega: float, tol: float) -> tuple[Trial, float, bool]:
    """Halve ω until a sweep lowers the cost. Returns the new q, its ω, and whether it has converged."""
    hundreds = max(1, len(problem.t) / 100)
    for _ in range(HALVINGS):
        if new := sweep(problem, q, omega):
            gain = (q.cost - new.cost) / hundreds
            if gain >= 0:
                return new, omega, gain < omega * tol  # a short step gains little anywhere
            if omega == 1 and gain > -tol:  # the cubature's error now outweighs what is left to gain
                return q, 0.0, True
        omega /= 2
    new = sweep(problem, q, 1.0)
    return q, 0.0, new is not None and new.cost - q.cost < STALLED * hundreds


@kernel
def _add_bending(dt: Array, D_inv: Array, G: Array, u: Array, x: Array, f: Array, costs: Array) -> None:
    """Add dt ℓ = ½ dt rᵀ D⁻¹ r to the cost of each point of each step, where r = f + G x − u."""
    d = len(D_inv)
    r = np.empty(d)
    for k in range(len(dt)):
        for n in range(x.shape[1]):
            for i in range(d):
                r[i] = f[k, n, i] - u[k, i]
                for j in range(d):
                    r[i] += G[k, i, j] * x[k, n, j]
            total = 0.0
            for i in range(d):
                for j in range(d):
                    total += r[i] * D_inv[i, j] * r[j]
            costs[k, n] += dt[k] * total / 2


@kernel
def _backward(
    omega: float, dt: Array, D: Array, D_inv: Array, points: Array, weights: Array,
    m: Array, L: Array, x: Array, f: Array, costs: Array, G: Array, u: Array, lam: Array, Psi: Array,
) -> None:  # fmt: skip
    """Carry λ and Ψ from the last step to the first, moving G and u a fraction ω of the way to their best.

    Each step is the lesson's `best_spring` and then its `step_back`, with the prices of step k + 1:

        best G = (I + 2 dt D Ψ)⁻¹ (2 D Ψ − J)
        δ / dt = (I + 2 dt D Ψ)⁻¹ (E[f] − D λ − v), where v = u − G m is the speed of the mean
        λ_k = Aᵀ (λ + 2 Ψ δ) + ∂E[c]/∂m        Ψ_k = Aᵀ Ψ A + ∂E[c]/∂P

    Here c is the step's misfit and bending. With the score P⁻¹ (x − m), each slope is an average over the points:

        J = E[f scoreᵀ]        ∂E[c]/∂m = E[c score]        ∂E[c]/∂P = ½ E[(c − E[c]) score scoreᵀ]
    """
    d = len(D)
    A, work, L_inv = np.empty((d, d)), np.empty((d, d)), np.empty((d, d))
    identity, target, score = np.eye(d), np.empty((d, d + 1)), np.empty(points.shape)
    for k in range(len(dt), -1, -1):
        copy(L[k], work)
        copy(identity, L_inv)
        solve(work, L_inv)
        multiply(points, L_inv, score)
        if k < len(dt):
            # The best spring. One solve leaves the best G in `target`, and δ / dt in its last column.
            multiply(D, Psi[k + 1], work)
            for i in range(d):
                target[i, d] = -u[k, i]
                for j in range(d):
                    target[i, d] += G[k, i, j] * m[k, j] - D[i, j] * lam[k + 1, j]
                    target[i, j] = 2 * work[i, j]
                    work[i, j] = (i == j) + 2 * dt[k] * work[i, j]
                for n in range(len(points)):
                    target[i, d] += weights[n] * f[k, n, i]
                    for j in range(d):
                        target[i, j] -= weights[n] * f[k, n, i] * score[n, j]
            solve(work, target)

            # Move ω of the way there. u makes up for the change in G, so that δ alone moves the mean.
            for i in range(d):
                u[k, i] += omega * target[i, d]
                price = lam[k + 1, i]  # becomes λ + 2 Ψ δ
                for j in range(d):
                    change = omega * (target[i, j] - G[k, i, j])
                    G[k, i, j] += change
                    u[k, i] += change * m[k, j]
                    A[i, j] = (i == j) - dt[k] * G[k, i, j]
                    price += 2 * dt[k] * Psi[k + 1, i, j] * omega * target[j, d]
                for j in range(d):
                    lam[k, j] += A[i, j] * price
            multiply(Psi[k + 1], A, work)
            multiply(A.T, work, Psi[k])
            _add_bending(dt[k : k + 1], D_inv, G[k:], u[k:], x[k:], f[k:], costs[k:])
        average = costs[k] @ weights
        for n in range(len(points)):
            share = weights[n] * (costs[k, n] - average)
            for i in range(d):
                lam[k, i] += share * score[n, i]
                for j in range(d):
                    Psi[k, i, j] += share * score[n, i] * score[n, j] / 2
