"""The gradient and curvature of lesson 14's cost, over the vector (path, log_D, mu[kept]).

C is nearly ½ Σ ρ², with one residual ρ = r √(weight / D) for each point and equation. So the sum of the
outer products of the residuals' gradients is nearly its Hessian (Gauss and Newton), and is never negative.
An interval of the spline touches 4 bumps of 2d coefficients each; all is computed interval by interval.
"""

from typing import NamedTuple

import numpy as np

from course_lib.models.svise_bound import Bound, Params, readings, times
from course_lib.models.svise_data import Problem
from course_lib.numerics import bordered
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
    slope[-len(problem.grid.starts) :, d:] -= 1
    curvature = np.zeros((rows, 2 * d, 2 * d))
    curvature[:, :d, :d] = problem.B.mT @ problem.B
    curvature[:, d:, d:] = 2 * blur[:, None] * np.eye(d)
    blocks = (problem.gather_pairs @ curvature.reshape(rows, -1)).reshape(-1, 4, 4, 2 * d, 2 * d)
    return (problem.gather @ slope).reshape(-1, 4, 2 * d), blocks.transpose(0, 1, 3, 2, 4)


def quadratic(problem: Problem, params: Params, at: Bound) -> Quadratic:
    """C to second order about `params`, at which it has the value `at`."""
    weights, x, s, offset, G, xi, r = at.cloud
    D, d, intervals, values = np.exp(params.log_D), len(params.log_D), len(x), problem.nodes.values
    scale, pull = np.sqrt(weights / D), D / (2 * s * s) * offset
    dxi_dx = problem.xi.jacobian(x)
    J = np.moveaxis(np.tensordot(params.mu, dxi_dx, (1, 3)), 0, 3)

    # r depends on the path through the values and the slopes of (m, log s).
    eye = np.eye(d)
    dr_dlog_s = eye * (2 * pull - G * offset)[..., None] - J * offset[..., None, :]
    by_value = np.concatenate([-J, dr_dlog_s], axis=-1)
    by_slope = np.concatenate([np.broadcast_to(eye, J.shape), eye * offset[..., None]], axis=-1)
    both = np.stack([by_value, by_slope], axis=2) * scale[:, :, None, ..., None]
    chained = np.stack([values, problem.nodes.slopes], axis=-1) @ both.reshape(intervals, 3, 2, -1)
    # To the axes (interval, coefficient, equation, node and point).
    drho_dpath = chained.reshape(intervals, 3, 4, 2 * d, d, 2 * d).transpose(0, 2, 5, 4, 1, 3)
    drho_dpath = drho_dpath.reshape(intervals, 8 * d, d, 6 * d)
    rho = np.moveaxis(scale * r, 3, 1).reshape(intervals, d, 6 * d)

    gradient, blocks = observation_terms(problem, params)
    flat = drho_dpath.reshape(intervals, 8 * d, -1)
    gradient += (flat @ rho.reshape(intervals, -1, 1)).reshape(gradient.shape)
    blocks = blocks.reshape(intervals, 8 * d, 8 * d) + flat @ flat.mT
    # The spread of θ adds ½ ξᵀ Σ_i ξ / D_i. It is small, and we leave it out of the curvature.
    dC_dx = weights * np.einsum("...k,...kj->...j", times(xi, np.tensordot(1 / D, at.Sigma, 1)), dxi_dx)
    gradient += values.mT @ np.concatenate([dC_dx.sum(axis=2), (dC_dx * offset).sum(axis=2)], axis=-1)

    n = d + params.kept.sum()
    border, corner, tail = np.zeros((intervals, 8 * d, n)), np.zeros((n, n)), np.zeros(n)
    places = d - 1 + np.cumsum(params.kept).reshape(params.kept.shape)
    for i, among in enumerate(params.kept):  # log D_i and mu_i enter equation i only
        own, alpha = np.r_[i, places[i, among]], params.alpha[i, among]
        dr_dparams = -np.concatenate([pull[..., i, None] + r[..., i, None] / 2, xi[..., among]], axis=-1)
        drho_dparams = (scale[..., i, None] * dr_dparams).reshape(-1, len(own))
        border[..., own] = drho_dpath[:, :, i] @ drho_dparams.reshape(intervals, 6 * d, -1)
        # ρ is exponential in log D, which has a curvature of its own: without it the steps overshoot.
        corner[np.ix_(own, own)] = drho_dparams.T @ drho_dparams + np.diag(
            np.r_[(rho[:, i] ** 2).sum() / 4, alpha]
        )
        rest = np.r_[-(at.Sigma[i] * at.Gamma).sum() / (2 * D[i]), alpha * params.mu[i, among]]
        tail[own] = rho[:, i].ravel() @ drho_dparams + rest
    border = bordered.overlap(border.reshape(intervals, 4, 2 * d, n)).reshape(-1, n)
    return Quadratic(bordered.band(blocks), border, corner, np.r_[bordered.overlap(gradient).ravel(), tail])
