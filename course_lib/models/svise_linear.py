"""How tight is the bound (lesson 15)? Its drift matrix G from P(t), and a linear SDE where we know the answer."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline
from scipy.optimize import least_squares

from course_lib.numerics.progress import reported
from course_lib.numerics.results import concluded, summary, verdict
from course_lib.numerics.validate import Array, as_count, as_matrix, as_positive, as_series, as_vector

MAX_UNKNOWNS = 1500  # the fit below is dense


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
    eye = np.eye(d)
    lower = np.tril_indices(d)
    if (np.diff(t, prepend=0) <= 0).any():
        raise ValueError("t must be positive, each time later than the one before.")
    if len(t) * (as_count("pieces", pieces) + 2) * len(lower[0]) > MAX_UNKNOWNS:
        raise ValueError(f"y is too long for this demonstration, whose limit is {MAX_UNKNOWNS} unknowns.")
    bumps, nodes, root = _kinked_splines(t, pieces)
    first, seen, values, slopes = bumps([0.0]), bumps(t), bumps(nodes), bumps(nodes, nu=1)

    # For a linear drift the cost splits into a part in m, which is quadratic, and a part in P.
    # The first is least squares, with rows for the misfit (m − y), the start (m) and the bending (dm/dt − J m).
    gap = np.kron(root * slopes, eye) - np.kron(root * values, J)
    design = np.r_[np.kron(seen, eye) / np.sqrt(R), np.kron(first, eye), gap]
    target = np.r_[y.ravel() / np.sqrt(R), np.zeros(len(design) - y.size)]
    m = np.linalg.lstsq(design, target)[0]

    def factor(entries: Array) -> Array:
        """S, with P = S Sᵀ, from its lower triangle."""
        S = np.zeros((len(entries), d, d))
        S[:, *lower] = entries
        return S

    def residuals(value: Array, slope: Array) -> Array:
        """One matrix for each of: the start, the observations, the nodes. Half their squares are the cost."""
        S, dS_dt = factor(value), factor(slope)
        P = S @ S.mT
        dP_dt = dS_dt @ S.mT + S @ dS_dt.mT
        G = best_G(P, dP_dt, eye, J) if best else symmetric_G(P, dP_dt, eye)
        # Twice the start's KL is Σ S_ij² below the diagonal, and Σ (s² − 1 − 2 log s) on it.
        s = abs(S[0].diagonal())
        start = np.tril(S[0], -1) + np.diag(np.sign(s - 1) * np.sqrt(abs(s * s - 1 - 2 * np.log(s))))
        n = len(t) + 1
        misfit = S[1:n] / np.sqrt(R)  # tr P / R
        bending = root[..., None] * ((G + J) @ S)[n:]  # E‖(G + J)(x − m)‖², times each node's weight
        return np.r_[start[None], misfit, bending].reshape(-1, d * d)

    by_value = np.r_[first, seen, values]
    by_slope = np.r_[0 * first, 0 * seen, slopes]
    initial = np.tile(np.sqrt(min(R, 0.5)) * eye[lower], (by_value.shape[1], 1))
    entries, cost, converged = _minimise(residuals, by_value, by_slope, initial, progress)
    cost += ((design @ m - target) ** 2).sum() / 2 + y.size * np.log(2 * np.pi * R) / 2

    def covariance(times: ArrayLike) -> Array:
        S = factor(bumps(as_vector("times", times)) @ entries)
        return S @ S.mT

    def mean(times: ArrayLike) -> Array:
        return bumps(as_vector("times", times)) @ m.reshape(-1, d)

    stopped = "the cost has stopped falling" if converged else "the cost was still falling after 100 steps"
    return concluded(LinearFit(float(cost), converged, mean, covariance, verdict(converged, stopped)))


def _kinked_splines(t: Array, pieces: int) -> tuple[BSpline, Array, Array]:
    """Cubic bumps with triple knots at t, where the exact m and P have kinks; nodes; roots of weights."""
    edges = np.interp(np.arange(len(t) * pieces + 1) / pieces, np.arange(len(t) + 1), np.r_[0, t])
    knots = np.sort(np.r_[edges, [0] * 3, t, t, t[-1]])
    points, weights = np.polynomial.legendre.leggauss(4)
    half = np.diff(edges)[:, None] / 2
    bumps = BSpline(knots, np.eye(len(knots) - 4), 3, extrapolate=False)
    return bumps, (edges[:-1, None] + half * (points + 1)).ravel(), np.sqrt(half * weights).reshape(-1, 1)


def _minimise(
    residuals: Callable[[Array, Array], Array], values: Array, slopes: Array, initial: Array, progress: bool
) -> tuple[Array, float, bool]:
    """Least squares over spline coefficients, where each row of residuals sees one value and one slope."""
    bar = reported(itertools.count(), "Fitting", show=progress)  # it is erased when we return

    def local(c: Array) -> tuple[Array, Array]:
        return values @ c.reshape(initial.shape), slopes @ c.reshape(initial.shape)

    def jacobian(c: Array) -> Array:
        next(bar)
        u, v = local(c)
        nudges = 1e-7 * np.eye(initial.shape[1])
        here = residuals(u, v)
        by_value = np.stack([residuals(u + nudge, v) - here for nudge in nudges], axis=-1) / 1e-7
        by_slope = np.stack([residuals(u, v + nudge) - here for nudge in nudges], axis=-1) / 1e-7
        chained = np.einsum("nrk,nb->nrbk", by_value, values) + np.einsum("nrk,nb->nrbk", by_slope, slopes)
        return chained.reshape(here.size, -1)

    found = least_squares(
        lambda c: residuals(*local(c)).ravel(), initial.ravel(), jacobian, ftol=1e-7, max_nfev=100
    )
    return found.x.reshape(initial.shape), found.cost, bool(found.success)
