"""The slopes of log p(x) in all six parameters, from lesson 07's backward pass for λ and Λ.

This is Fisher's identity with Q⁻¹ and R⁻¹ cancelled, so it holds where a variance is zero. With e for the
slope of C = −log p in a reading, D for its second derivative, and λ and Λ those of the next state,

    ∂/∂Q = ½ Σ (λ λᵀ − Λ)        ∂/∂A = −Σ (λ m_sᵀ + Λ A P)
    ∂/∂R = ½ Σ (e eᵀ − D)        ∂/∂B = Σ (e m_sᵀ − Kᵀ (I − Aᵀ Λ A P)).
"""

import math
from typing import Any

import numpy as np

from course_lib.models.kalman.learning import Filtered
from course_lib.models.kalman.model import Model
from course_lib.numerics.jit import kernel
from course_lib.numerics.small_matrices import add_product, multiply
from course_lib.numerics.validate import Array


def score(here: Filtered, weights: bool = True) -> tuple[Model, dict[str, Array]]:
    """The slopes, those in A and B only with `weights`; and Σ Λ, Σ D and Λ_1, how sharply each noise is felt."""
    A, B = here.roots[:2]
    d, n = B.shape
    sums = [np.zeros(shape) for shape in ((n, n), (d, n), (n, n), (d, d), n, (n, n), (n, n), (d, d), (n, n))]
    for m, _, table, L, _, gains, u, *_ in here.trails:
        _add_slopes(A if A.ndim == 3 else A[None], B, m, table, L[: len(L) * weights], gains, u, tuple(sums))
    return Model(*sums[:6]), dict(zip(("Q", "R", "P0"), sums[6:]))


@kernel
def _add_slopes(
    As: Array, B: Array, m: Array, table: Any, L: Array, gains: Array, u: Array, sums: Any
) -> None:
    dA, dB, dQ, dR, dm0, dP0, Lam_sum, D_sum, Lam_1 = sums
    d, n = B.shape
    lam, lam_m, m_s = [np.zeros(n) for _ in range(3)]  # lam_m = Aᵀ λ is the slope in the filtered mean
    Lam, Lam_m, At_Lam, Lam_AP, P = [np.zeros((n, n)) for _ in range(5)]
    Kt, Kt_Lam, DB, doubt = [np.zeros((d, n)) for _ in range(4)]
    W, D, e = np.zeros((d, d)), np.zeros((d, d)), np.zeros(d)  # W = √V⁻¹
    settled = False
    for t in range(len(m) - 1, -1, -1):
        k = table[t]
        A = As[min(t, len(As) - 1)] if len(As) else Lam  # a single step has no move, and λ = 0

        # Second derivatives never look at the data, so once they have settled they wait for another table.
        if not (settled and k == table[t + 1]):
            for i in range(d):
                for j in range(i + 1):
                    total = 1.0 if i == j else 0.0
                    for h in range(j, i):
                        total -= gains[k, i, h] * W[h, j]
                    W[i, j] = total / gains[k, i, i] if gains[k, i, i] != 0 else 0.0
            multiply(W.T, gains[k, d:].T, Kt)
            for i in range(n * n):
                At_Lam.flat[i] = Lam_m.flat[i] = 0.0
            add_product(A.T, Lam, At_Lam)
            add_product(A.T, At_Lam.T, Lam_m)
            multiply(Kt, Lam_m, Kt_Lam)
            multiply(W.T, W, D)
            add_product(Kt_Lam, Kt.T, D)  # D = V⁻¹ + Kᵀ Λ_m K
            if len(L):
                multiply(L[k], L[k].T, P)
                multiply(At_Lam.T, P, Lam_AP)
                multiply(Kt_Lam, P, doubt)
            # Λ = Bᵀ V⁻¹ B + (I − K B)ᵀ Λ_m (I − K B) is the symmetric part of Λ_m + Bᵀ (D B − 2 Kᵀ Λ_m).
            for i in range(d * n):
                DB.flat[i] = -2 * Kt_Lam.flat[i]
            add_product(D, B, DB)
            add_product(B.T, DB, Lam_m)
            settled = True
            for i in range(n):
                for j in range(i + 1):
                    total = (Lam_m[i, j] + Lam_m[j, i]) / 2
                    settled = settled and (total - Lam[i, j]) ** 2 <= 1e-26 * Lam[i, i] * Lam[j, j]
                    Lam[i, j] = Lam[j, i] = total

        for i in range(n):
            total = 0.0
            for j in range(n):
                total += A[j, i] * lam[j]
            lam_m[i] = total
        for i in range(d):  # e = V⁻¹ v + Kᵀ λ_m
            total = 0.0
            for j in range(i, d):
                total += 0.0 if math.isnan(u[t, j]) else W[j, i] * u[t, j]
            for j in range(n):
                total += Kt[i, j] * lam_m[j]
            e[i] = total
            for j in range(i + 1):
                dR[i, j] = dR[j, i] = dR[i, j] + (e[i] * e[j] - D[i, j]) / 2
                D_sum[i, j] = D_sum[j, i] = D_sum[i, j] + D[i, j]
        for j in range(n if len(L) else 0):
            m_s[j] = m[t, j]
            for i in range(n):
                m_s[j] -= P[j, i] * lam_m[i]
            for i in range(n):
                dA[i, j] -= lam[i] * m_s[j] + Lam_AP[i, j]
            for i in range(d):
                dB[i, j] += e[i] * m_s[j] - Kt[i, j] + doubt[i, j]
        for i in range(n):
            total = lam_m[i]
            for j in range(d):
                total -= B[j, i] * e[j]
            lam[i] = total
        slope, felt = (dQ, Lam_sum) if t > 0 else (dP0, Lam_1)  # the prior is the first state's noise
        for i in range(n):
            for j in range(n):
                slope[i, j] += (lam[i] * lam[j] - Lam[i, j]) / 2
                felt[i, j] += Lam[i, j]
    for i in range(n):
        dm0[i] -= lam[i]
