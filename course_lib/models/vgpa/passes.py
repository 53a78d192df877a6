"""The two time loops of the variational Gaussian-process approximation (lesson 13).

Step k takes x to A x + dt u plus noise of covariance dt D, where A = I − dt G.
"""

import numpy as np

from course_lib.numerics.jit import kernel
from course_lib.numerics.small_matrices import add_sandwich, solve
from course_lib.numerics.validate import Array


@kernel
def forward(dt: Array, D: Array, G: Array, u: Array, m: Array, P: Array) -> None:
    """Fill m and P from their first rows, by m ← A m + dt u and P ← A P Aᵀ + dt D."""
    d = len(D)
    A, work = np.empty((d, d)), np.empty((d, d))
    for k in range(len(dt)):
        _transition(dt[k], G[k], A)
        for i in range(d):
            m[k + 1, i] = dt[k] * u[k, i]
            for j in range(d):
                m[k + 1, i] += A[i, j] * m[k, j]
                P[k + 1, i, j] = dt[k] * D[i, j]
        add_sandwich(A, P[k], work, P[k + 1])


@kernel
def mean_gap(dt: Array, D_inv: Array, G: Array, u: Array, weights: Array, x: Array, f: Array) -> float:
    """The bending, Σ dt E[ℓ], from the drift f at each step's cubature points x."""
    total, r, ell = 0.0, np.empty(len(D_inv)), np.empty(len(weights))
    for k in range(len(dt)):
        _gaps(D_inv, G[k], u[k], x[k], f[k], r, ell)
        for n in range(len(weights)):
            total += dt[k] * weights[n] * ell[n]
    return total


@kernel
def backward(
    omega: float, dt: Array, D: Array, D_inv: Array, weights: Array, x: Array, f: Array,
    m: Array, P: Array, G: Array, u: Array, lam: Array, Psi: Array,
) -> None:  # fmt: skip
    """Carry λ and Ψ from the last step to the first, moving G and u a fraction ω of the way to their best.

    lam and Psi come in holding the observations' jumps. They, G and u are changed in place.
    Each step is the lesson's `best_spring` and then its `step_back`, with the prices of step k + 1:

        best G = (I + 2 dt D Ψ)⁻¹ (2 D Ψ − J)
        δ / dt = (I + 2 dt D Ψ)⁻¹ (E[f] − D λ − v), where v = u − G m is the speed of the mean
        λ_k += Aᵀ (λ + 2 Ψ δ) + dt ∂E[ℓ]/∂m        Ψ_k += Aᵀ Ψ A + dt ∂E[ℓ]/∂P

    With the score P⁻¹ (x − m), every slope is an average over the cubature points:

        J = E[f scoreᵀ]        ∂E[ℓ]/∂m = E[ℓ score]        ∂E[ℓ]/∂P = ½ E[ℓ (score scoreᵀ − P⁻¹)]
    """
    n_points, d = x.shape[1], len(D)
    r, ell, score, new_lam = np.empty(d), np.empty(n_points), np.empty((n_points, d)), np.empty(d)
    A, work, P_inv, target = np.empty((d, d)), np.empty((d, d)), np.empty((d, d)), np.empty((d, d + 1))
    for k in range(len(dt) - 1, -1, -1):
        _scores(m[k], P[k], x[k], work, P_inv, score)

        # The best spring. One solve leaves the best G in `target`, and δ / dt in its last column.
        for i in range(d):
            target[i, d] = -u[k, i]
            for j in range(d):
                DPsi = 0.0
                for l in range(d):
                    DPsi += D[i, l] * Psi[k + 1, l, j]
                work[i, j] = (i == j) + 2 * dt[k] * DPsi
                target[i, j] = 2 * DPsi
                target[i, d] += G[k, i, j] * m[k, j] - D[i, j] * lam[k + 1, j]
            for n in range(n_points):
                target[i, d] += weights[n] * f[k, n, i]
                for j in range(d):
                    target[i, j] -= weights[n] * f[k, n, i] * score[n, j]
        solve(work, target)

        # Move a fraction ω of the way there. u makes up for the change in G, so that δ alone moves the mean.
        for i in range(d):
            u[k, i] += omega * target[i, d]
            new_lam[i] = lam[k + 1, i]
            for j in range(d):
                change = omega * (target[i, j] - G[k, i, j])
                G[k, i, j] += change
                u[k, i] += change * m[k, j]
                new_lam[i] += 2 * dt[k] * Psi[k + 1, i, j] * omega * target[j, d]  # λ + 2 Ψ δ

        # Step back: what the next state says through the new spring, and then the bending's share.
        _transition(dt[k], G[k], work)
        _gaps(D_inv, G[k], u[k], x[k], f[k], r, ell)
        for i in range(d):
            for j in range(d):
                A[i, j] = work[j, i]  # the transpose
                lam[k, i] += A[i, j] * new_lam[j]
        add_sandwich(A, Psi[k + 1], work, Psi[k])
        for n in range(n_points):
            share = dt[k] * weights[n] * ell[n]
            for i in range(d):
                lam[k, i] += share * score[n, i]
                for j in range(d):
                    Psi[k, i, j] += share * (score[n, i] * score[n, j] - P_inv[i, j]) / 2


@kernel
def _transition(dt: float, G: Array, A: Array) -> None:
    for i in range(len(G)):
        for j in range(len(G)):
            A[i, j] = (i == j) - dt * G[i, j]


@kernel
def _gaps(D_inv: Array, G: Array, u: Array, x: Array, f: Array, r: Array, ell: Array) -> None:
    """ℓ = ½ rᵀ D⁻¹ r at each point, where r = f + G x − u."""
    for n in range(len(x)):
        for i in range(len(u)):
            total = f[n, i] - u[i]
            for j in range(len(u)):
                total += G[i, j] * x[n, j]
            r[i] = total
        total = 0.0
        for i in range(len(u)):
            for j in range(len(u)):
                total += r[i] * D_inv[i, j] * r[j]
        ell[n] = total / 2


@kernel
def _scores(m: Array, P: Array, x: Array, work: Array, P_inv: Array, score: Array) -> None:
    """P⁻¹, and P⁻¹ (x − m) at each point: averaged against it, a function gives its mean slope."""
    for i in range(len(m)):
        for j in range(len(m)):
            work[i, j], P_inv[i, j] = P[i, j], i == j
    solve(work, P_inv)
    for n in range(len(x)):
        for i in range(len(m)):
            total = 0.0
            for j in range(len(m)):
                total += P_inv[i, j] * (x[n, j] - m[j])
            score[n, i] = total
