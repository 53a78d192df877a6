"""Lesson 14's cost C = −ELBO. No differential equation is solved.

q(x(t)) = N(m, diag s²), where m and log s are splines, and q(θ_i) = N(mu_i, Σ_i) for row i of θ.
The best Σ_i is known in closed form, so it is not a parameter.

    C = misfit + start + bending + parameters,    bending = ∫ E[½ rᵀ D⁻¹ r] dt,    r = θ ξ(x) − g

At x = m + s ε, the drift of q is g = m' − G s ε, with G = D / 2s² − s'/s.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from course_lib.models.svise.problem import Problem
from course_lib.numerics.validate import Array


class Params(NamedTuple):
    path: Array  # (bumps, 2d): the spline coefficients of m, then those of log s
    log_D: Array  # (d,)
    mu: Array  # (d, terms), zero where a term is not kept
    alpha: Array  # (d, terms), the prior precision of each coefficient
    kept: NDArray[np.bool_]  # (d, terms)


class Cloud(NamedTuple):
    """Everything at the points x = m + s ε, with axes (interval, node, point, ...)."""

    weights: Array  # ∫ E[g] dt is the sum of weights × g
    x: Array
    s: Array
    offset: Array  # s ε
    G: Array  # the diagonal of q's drift matrix
    xi: Array
    r: Array  # the gap θ ξ(x) − g, at θ = mu


class Bound(NamedTuple):
    """The cost in its four parts, and what they were computed from."""

    misfit: float  # to the observations
    start: float  # the KL of the first state
    drift: float  # the bending: the KL between the two SDEs, averaged over q(θ)
    parameters: float  # the KL of θ
    Sigma: Array  # (d, terms, terms), zero where a term is not kept
    Gamma: Array  # ∫ E[ξ ξᵀ] dt
    cloud: Cloud

    @property
    def cost(self) -> float:
        return self.misfit + self.start + self.drift + self.parameters

    @property
    def variances(self) -> Array:
        """Of each coefficient under q(θ)."""
        return self.Sigma.diagonal(axis1=1, axis2=2)


def cloud(problem: Problem, params: Params) -> Cloud:
    """The points over which we average, in place of random draws of t and ε, and the gap r at each."""
    D, d = np.exp(params.log_D), len(params.log_D)
    eps = np.sqrt(d) * np.r_[np.eye(d), -np.eye(d)]  # 2d points with the mean and covariance of N(0, I)
    m, log_s = np.split(problem.nodes.value(params.path)[:, :, None], 2, axis=-1)
    dm_dt, dlog_s_dt = np.split(problem.nodes.slope(params.path)[:, :, None], 2, axis=-1)
    s = np.exp(log_s)
    G = D / (2 * s * s) - dlog_s_dt
    offset = s * eps
    xi = problem.xi.values(m + offset)
    g = dm_dt - G * offset
    r = times(xi, params.mu.T) - g
    return Cloud(problem.weights[..., None, None] / (2 * d), m + offset, s, offset, G, xi, r)


def bound(problem: Problem, params: Params) -> Bound:
    """C at these parameters, with the best Σ."""
    points, D = cloud(problem, params), np.exp(params.log_D)
    mu, alpha, kept = params.mu, params.alpha, params.kept
    weighted = (np.sqrt(points.weights) * points.xi).reshape(-1, mu.shape[1])
    Gamma = weighted.T @ weighted
    Sigma, log_det = _best_Sigma(Gamma, D, alpha, kept)

    second_moment = mu * mu + Sigma.diagonal(axis1=1, axis2=2)
    parameters = ((alpha * second_moment - 1 - np.log(alpha))[kept].sum() - log_det) / 2

    at_the_mean = (points.weights * points.r**2 / D).sum()
    from_the_spread = (Sigma * Gamma).sum(axis=(1, 2)) @ (1 / D)  # of θ: tr(Σ_i Γ) / D_i for each equation
    bending = (at_the_mean + from_the_spread) / 2

    misfit, start = _misfit_and_start(problem, params)
    return Bound(misfit, start, float(bending), float(parameters), Sigma, Gamma, points)


def _best_Sigma(Gamma: Array, D: Array, alpha: Array, kept: NDArray[np.bool_]) -> tuple[Array, float]:
    """Σ_i = (diag α_i + Γ / D_i)⁻¹ among the kept terms of each equation, and the sum of log det Σ_i."""
    Sigma, log_det = np.zeros((len(D), *Gamma.shape)), 0.0
    for i, among in enumerate(kept):
        precision = (np.diag(alpha[i]) + Gamma / D[i])[among][:, among]
        root = np.linalg.inv(np.linalg.cholesky(precision))
        Sigma[i][np.ix_(among, among)] = root.T @ root
        log_det += 2 * np.log(root.diagonal()).sum()
    return Sigma, log_det


def _misfit_and_start(problem: Problem, params: Params) -> tuple[float, float]:
    """Each row costs ½ ‖B m − y‖² + ½ tr(B P Bᵀ). The last rows are priors, whose KL also has −log s."""
    miss, blur, log_s = readings(problem, params)
    costs = ((miss * miss).sum(axis=1) + blur.sum(axis=1)) / 2
    n = len(costs) - len(problem.grid.starts)  # the real observations
    misfit = costs[:n].sum() + problem.misfit_constant
    start = (costs[n:] - log_s[n:].sum(axis=1) + problem.start_constant).sum()
    return float(misfit), float(start)


def readings(problem: Problem, params: Params) -> tuple[Array, Array, Array]:
    """At each observation: B m − y, each coordinate's share of tr(B P Bᵀ), and log s."""
    m, log_s = np.split(problem.seen.value(params.path), 2, axis=-1)
    miss = np.einsum("nkj,nj->nk", problem.B, m) - problem.y
    return miss, np.einsum("nkj,nkj->nj", problem.B, problem.B) * np.exp(2 * log_s), log_s


def times(array: Array, matrix: Array) -> Array:
    """array @ matrix as one large product, where NumPy would make thousands of tiny ones."""
    return (array.reshape(-1, len(matrix)) @ matrix).reshape(*array.shape[:-1], matrix.shape[1])
