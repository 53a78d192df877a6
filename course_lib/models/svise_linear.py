"""How tight is the bound (lesson 15)? Its drift matrix G from P(t), and a linear SDE where we know the answer."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline
from scipy.optimize import least_squares
from scipy.sparse import kron

from course_lib.numerics.progress import reported
from course_lib.numerics.results import concluded, summary, verdict
from course_lib.numerics.validate import Array, as_count, as_matrix, as_positive, as_series, as_vector

MAX_UNKNOWNS = 1500  # in P


def symmetric_G(P: Array, dP_dt: Array, D: Array) -> Array:
    """The symmetric G with G P + P G = D − dP/dt, for matrices or stacks of them."""
    p, U = np.linalg.eigh(P)
    return U @ (U.mT @ (D - dP_dt) @ U / (p[..., :, None] + p[..., None, :])) @ U.mT


def best_G(P: Array, dP_dt: Array, D: Array, J: Array) -> Array:
    """Of all G with G P + P Gᵀ = D − dP/dt, the one with the least KL from a prior of mean Jacobian J."""
    L = np.linalg.cholesky(D)
    W = np.linalg.inv(L)  # in the coordinates W x, D is I and G + J is symmetric
    unexplained = dP_dt - J @ P - P @ J.mT
    return L @ symmetric_G(W @ P @ W.T, W @ unexplained @ W.T, np.eye(len(D))) @ W - J


class LinearFit(NamedTuple):
    cost: float  # −ELBO
    converged: bool
    mean: Callable[[ArrayLike], Array]  # times -> (len(t), d)
    covariance: Callable[[ArrayLike], Array]  # times -> (len(t), d, d)
    message: str

    def __repr__(self) -> str:
        return summary("The bound for a linear SDE", self.message, {"cost": self.cost})

    def std(self, times: ArrayLike) -> Array:
        return np.sqrt(self.covariance(times).diagonal(axis1=1, axis2=2))


def fit(
    J: ArrayLike,
    t: ArrayLike,
    y: ArrayLike,
    R: float,
    best: bool = False,
    pieces: int = 6,
    progress: bool = True,
) -> LinearFit:
    """The best splines m(t) and P(t) for dx = J x dt + dβ, x(0) ~ N(0, I) and y_n ~ N(x(t_n), R I).

    G is the symmetric one, or with `best` the best one. There are `pieces` between observations.
    """
    y = as_series("y", y)
    d = y.shape[1]
    t = as_vector("t", t, len(y))
    R = as_positive("R", R)
    J = as_matrix("J", J, (d, d))
    if (np.diff(t, prepend=0) <= 0).any():
        raise ValueError("t must be positive, each time later than the one before.")
    own = np.tri(d, d + 1, 1, bool)  # the unknowns in (m, S), where P = S Sᵀ and S is lower triangular
    if len(t) * (as_count("pieces", pieces) + 2) * (own.sum() - d) > MAX_UNKNOWNS:
        raise ValueError(f"y is too long for this demonstration, whose limit is {MAX_UNKNOWNS} unknowns.")
    # Cubic bumps with triple knots at t, where the exact m and P have kinks; and four nodes in each piece.
    edges = np.interp(np.arange(len(t) * pieces + 1) / pieces, np.arange(len(t) + 1), np.r_[0, t])
    knots = np.sort(np.r_[edges, [0] * 3, t, t, t[-1]])
    points, shares = np.polynomial.legendre.leggauss(4)
    nodes = (edges[:-1, None] + np.outer(np.diff(edges), (points + 1) / 2)).ravel()
    weights = np.outer(np.diff(edges), shares / 2).ravel()
    size = len(knots) - 4

    def curves(c: Array, times: ArrayLike, order: int = 0) -> tuple[Array, Array]:
        """m as a column and S, or their derivatives."""
        both = np.zeros((size, d, d + 1))
        both[:, own] = c.reshape(size, -1)
        both = BSpline(knots, both, 3, extrapolate=False)(as_vector("times", times), order)
        return both[..., :1], both[..., 1:]

    def residuals(c: Array) -> Array:
        """Like (m, S), for the start, each observation and each node. Half their squares are the cost."""
        next(bar)
        m, S = curves(c, 0.0)
        s = abs(S[0].diagonal())  # twice the start's KL has s² − 1 − 2 log s for these, and squares elsewhere
        np.fill_diagonal(S[0], np.sign(s - 1) * np.sqrt(abs(s * s - 1 - 2 * np.log(s))))
        start = np.dstack([m, S])
        m, S = curves(c, t)
        misfit = np.dstack([m - y[..., None], S]) / np.sqrt(R)
        (m, S), (dm_dt, dS_dt) = curves(c, nodes), curves(c, nodes, 1)
        moving = S @ S.mT, dS_dt @ S.mT + S @ dS_dt.mT, np.eye(d)
        G = best_G(*moving, J) if best else symmetric_G(*moving)
        bending = np.sqrt(weights)[:, None, None] * np.dstack([dm_dt - J @ m, (G + J) @ S])
        return np.vstack([start, misfit, bending]).ravel()

    reach = BSpline.design_matrix(np.r_[0, t, nodes], knots, 3)
    pattern = kron(reach, np.ones((own.size, own.sum())))
    initial = np.tile(np.sqrt(min(R, 0.5)) * np.eye(d, d + 1, 1)[own], size)
    bar = reported(count(), "Fitting", show=progress)
    found = least_squares(residuals, initial, jac_sparsity=pattern, x_scale="jac", max_nfev=100)

    def covariance(times: ArrayLike) -> Array:
        S = curves(found.x, times)[1]
        return S @ S.mT

    cost = float(found.cost + y.size * np.log(2 * np.pi * R) / 2)
    stopped = (
        "the cost has stopped falling" if found.success else "the cost was still falling after 100 steps"
    )
    message = verdict(found.success, stopped)
    return concluded(
        LinearFit(cost, found.success, lambda t: curves(found.x, t)[0][..., 0], covariance, message)
    )
