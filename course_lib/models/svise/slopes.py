"""The gradient and curvature of lesson 14's cost, over the vector (path, log_D, mu[kept]).

C is nearly ½ Σ ρ², with one residual ρ = r √(weight / D) for each point and equation. So the sum of the
outer products of the residuals' gradients is nearly its Hessian (Gauss and Newton), and is never negative.
All is computed interval by interval. An interval touches 4 bumps of 2d coefficients each (8d in all), and
holds 3 quadrature nodes with 2d points each (6d in all).
"""

from typing import NamedTuple

import numpy as np

from course_lib.models.svise.cost import Bound, Cloud, Params, readings, times
from course_lib.models.svise.problem import Problem
from course_lib.numerics import bordered
from course_lib.numerics.splines import Basis
from course_lib.numerics.validate import Array


class Quadratic(NamedTuple):
    """The curvature in the form that `bordered.solve` takes, and the exact gradient."""

    diagonals: Array
    border: Array
    corner: Array
    gradient: Array


def observation_terms(problem: Problem, params: Params) -> tuple[Array, Array]:
    """Gradient (intervals, 4, 2d) and curvature (intervals, 4, 2d, 4, 2d) of misfit + start."""
    miss, blur, _ = readings(problem, params)
    rows, d = blur.shape
    slope = np.c_[np.einsum("nkj,nk->nj", problem.B, miss), blur]
    slope[-len(problem.grid.starts) :, d:] -= 1  # the start's −log s
    curvature = np.zeros((rows, 2 * d, 2 * d))
    curvature[:, :d, :d] = problem.B.mT @ problem.B
    curvature[:, d:, d:] = 2 * blur[:, None] * np.eye(d)
    blocks = (problem.gather_pairs @ curvature.reshape(rows, -1)).reshape(-1, 4, 4, 2 * d, 2 * d)
    return (problem.gather @ slope).reshape(-1, 4, 2 * d), blocks.transpose(0, 1, 3, 2, 4)


def quadratic(problem: Problem, params: Params, at: Bound) -> Quadratic:
    """C to second order about `params`, at which it has the value `at`."""
    points, D, d = at.cloud, np.exp(params.log_D), len(params.log_D)
    scale = np.sqrt(points.weights / D)  # ρ = scale × r
    pull = D / (2 * points.s * points.s) * points.offset  # the part of −g that undoes the diffusion
    dxi_dx, intervals = problem.xi.jacobian(points.x), len(points.x)
    rho = np.moveaxis(scale * points.r, 3, 1).reshape(intervals, d, 6 * d)
    drho_dpath = _slopes_in_path(problem.nodes, params.mu, points, dxi_dx, scale, pull)

    # The path with itself: the observations' terms, then the bending's ρ ∂ρ and ∂ρ ∂ρᵀ.
    gradient, blocks = observation_terms(problem, params)
    flat = drho_dpath.reshape(intervals, 8 * d, -1)
    gradient += (flat @ rho.reshape(intervals, -1, 1)).reshape(gradient.shape)
    blocks = blocks.reshape(intervals, 8 * d, 8 * d) + flat @ flat.mT
    gradient += _gradient_of_spread(problem.nodes, at, D, dxi_dx)

    # log D and mu: with the path (the border), with themselves (the corner), and their gradient (the tail).
    n = d + params.kept.sum()
    border, corner, tail = np.zeros((intervals, 8 * d, n)), np.zeros((n, n)), np.zeros(n)
    places = (
        d - 1 + np.cumsum(params.kept).reshape(params.kept.shape)
    )  # of each kept coefficient, among the n
    for i, among in enumerate(params.kept):  # log D_i and mu_i enter equation i only
        own, alpha = np.r_[i, places[i, among]], params.alpha[i, among]
        by_log_D = pull[..., i, None] - points.r[..., i, None] / 2  # through r, and through the scale
        by_params = np.concatenate([by_log_D, points.xi[..., among]], axis=-1)  # ∂r/∂mu is ξ
        drho_dparams = (scale[..., i, None] * by_params).reshape(-1, len(own))
        border[..., own] = drho_dpath[:, :, i] @ drho_dparams.reshape(intervals, 6 * d, -1)
        # ρ is exponential in log D, which has a curvature of its own: without it the steps overshoot.
        own_curvature = np.r_[(rho[:, i] ** 2).sum() / 4, alpha]
        corner[np.ix_(own, own)] = drho_dparams.T @ drho_dparams + np.diag(own_curvature)
        spread_and_prior = np.r_[-(at.Sigma[i] * at.Gamma).sum() / (2 * D[i]), alpha * params.mu[i, among]]
        tail[own] = rho[:, i].ravel() @ drho_dparams + spread_and_prior
    border = bordered.overlap(border.reshape(intervals, 4, 2 * d, n)).reshape(-1, n)
    return Quadratic(bordered.band(blocks), border, corner, np.r_[bordered.overlap(gradient).ravel(), tail])


def _slopes_in_path(
    nodes: Basis, mu: Array, points: Cloud, dxi_dx: Array, scale: Array, pull: Array
) -> Array:
    """∂ρ/∂(spline coefficients), with axes (interval, its 8d coefficients, equation, its 6d points).

    r = f(m + s ε) − m' + G s ε sees the path through the values and the slopes of m and log s:

        ∂r/∂m = J        ∂r/∂log s = (J + G − D/s²) s ε        ∂r/∂m' = −1        ∂r/∂(log s)' = −s ε

    Here J = ∂f/∂x at each point. A coefficient moves a value by its bump, and a slope by its bump's slope.
    """
    intervals, d, offset = len(points.x), len(mu), points.offset
    eye, J = np.eye(d), np.moveaxis(np.tensordot(mu, dxi_dx, (1, 3)), 0, 3)
    dr_dlog_s = J * offset[..., None, :] - eye * (2 * pull - points.G * offset)[..., None]
    by_value = np.concatenate([J, dr_dlog_s], axis=-1)
    by_slope = np.concatenate([np.broadcast_to(-eye, J.shape), -eye * offset[..., None]], axis=-1)
    both = np.stack([by_value, by_slope], axis=2) * scale[:, :, None, ..., None]
    chained = np.stack([nodes.values, nodes.slopes], axis=-1) @ both.reshape(intervals, 3, 2, -1)
    # The axes are (interval, node, bump, point, equation, entry of m or log s).
    chained = chained.reshape(intervals, 3, 4, 2 * d, d, 2 * d)
    return chained.transpose(0, 2, 5, 4, 1, 3).reshape(intervals, 8 * d, d, 6 * d)


def _gradient_of_spread(nodes: Basis, at: Bound, D: Array, dxi_dx: Array) -> Array:
    """The spread of θ adds ½ ξᵀ Σ_i ξ / D_i to the bending. It is small, so we leave out its curvature."""
    points = at.cloud
    dC_dxi = times(points.xi, np.tensordot(1 / D, at.Sigma, 1))
    dC_dx = points.weights * np.einsum("...k,...kj->...j", dC_dxi, dxi_dx)
    dC_dm, dC_dlog_s = dC_dx.sum(axis=2), (dC_dx * points.offset).sum(axis=2)
    return nodes.values.mT @ np.concatenate([dC_dm, dC_dlog_s], axis=-1)
