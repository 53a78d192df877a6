"""The best Gaussian q(z(0)) = N(m, P) for each series by itself, from the encoder's guess. Units are standard."""

from typing import NamedTuple

import numpy as np

from course_lib.models.latent_ode.bound import Params, encode, generate, misfit
from course_lib.models.latent_ode.irregular import was_read
from course_lib.numerics.self_check import Check, check_errors
from course_lib.numerics.validate import Array


class Belief(NamedTuple):
    """q for each series, its −ELBO, and the straight line that stands in for the paths where q has its mass."""

    m: Array  # (series, N_z)
    precision: Array  # (series, N_z, N_z): the inverse of P
    cost: Array  # (series,)
    miss: Array  # (series, N N_y): y less the mean path, over the noise; 0 where y is missing
    J: Array  # (series, N N_y, N_z): the path's slope with respect to z(0), likewise


def points(m: Array, precision: Array) -> Array:
    """Two points on each axis of q, (2 N_z, series, N_z). Together they have its mean and covariance."""
    axes = np.linalg.inv(np.linalg.cholesky(precision)).swapaxes(0, 1)
    return m + np.sqrt(m.shape[1]) * np.concatenate([axes, -axes])


def scaled(params: Params, y: Array, values: Array) -> Array:
    """Values (..., series, N, N_y) over the noise, 0 where y is missing, with a row for each series."""
    return np.where(np.isnan(y), 0.0, values / np.exp(params.log_noise)).reshape(*values.shape[:-2], -1)


def judge(params: Params, t: Array, y: Array, m: Array, precision: Array, heat: float = 1.0) -> Belief:
    """The belief N(m, P). A `heat` below 1 scales its covariance, and the entropy in its cost."""
    n_z = m.shape[1]
    z = points(m, precision / heat)
    paths = generate(params, z, t)
    energy = misfit(params, y, paths).sum(axis=(2, 3)) + (z * z).sum(axis=2) / 2
    cost = energy.mean(axis=0) + heat * (np.linalg.slogdet(precision)[1] - n_z) / 2
    rise = scaled(params, y, paths[:n_z] - paths[n_z:])
    run = z[:n_z] - z[n_z:]
    J = (np.linalg.inv(run.swapaxes(0, 1)) @ rise.swapaxes(0, 1)).mT
    return Belief(m, precision, cost, scaled(params, y, y - paths.mean(axis=0)), J)


def refine(
    params: Params, t: Array, y: Array, m: Array, precision: Array, heat: float = 1.0, rounds: int = 30
) -> Belief:
    """Kalman updates of the prior, each on the latest straight line. One that raises the cost is shortened."""
    q = judge(params, t, y, m.copy(), precision.copy(), heat)
    rows = np.arange(len(t))
    omega = np.ones((len(t), 1))
    for _ in range(rounds):
        m, precision, cost, miss, J = (part[rows] for part in q)
        best = np.eye(m.shape[1]) + J.mT @ J
        move = np.linalg.solve(best, J.mT @ miss[..., None] - m[..., None])[..., 0]
        precision += omega[rows, None] * (best - precision)
        trial = judge(params, t[rows], y[rows], m + omega[rows] * move, precision, heat)
        better = trial.cost < cost
        for part, new in zip(q, trial):
            part[rows[better]] = new[better]
        omega[rows, 0] = np.minimum(omega[rows, 0] * np.where(better, 2, 1 / 3), 1)
        rows = rows[(np.abs(trial.cost - cost) > 0.01) & (omega[rows, 0] > 0.02)]
        if not len(rows):
            break
    return q


def guess(params: Params, t: Array, y: Array) -> tuple[Array, Array]:
    """The encoder's q, as m and a precision."""
    m, log_s = encode(params, t, y)
    return m, np.exp(-2 * log_s)[..., None] * np.eye(m.shape[1])


def infer(params: Params, t: Array, y: Array) -> Belief:
    """Refine the encoder's q. It may lie in the wrong valley, so also try the best of 32 draws from the prior."""
    m, precision = guess(params, t, y)
    draws = np.random.default_rng(0).normal(size=(32, 1, m.shape[1])).repeat(len(t), axis=1)
    nearest = misfit(params, y, generate(params, draws, t)).sum(axis=(2, 3)).argmin(axis=0)
    q, rival = (refine(params, t, y, start, precision) for start in (m, draws[nearest, 0]))
    better = rival.cost < q.cost
    for part, new in zip(q, rival):
        part[better] = new[better]
    return q


def self_check(y: Array, q: Belief) -> Check:
    """Judge the innovations of lesson 07's filter, for a state z(0) that is read along q's straight line."""
    v, V = np.empty((2, *q.miss.shape))
    m = -q.m  # the prior, seen from q's mean
    P = np.tile(np.eye(m.shape[1]), (len(m), 1, 1))
    for n, B in enumerate(q.J.swapaxes(0, 1)):
        PB = np.einsum("sij,sj->si", P, B)
        v[:, n] = q.miss[:, n] - (B * m).sum(axis=1)
        V[:, n] = 1 + (B * PB).sum(axis=1)
        K = PB / V[:, n, None]
        m = m + K * v[:, n, None]
        P = P - K[:, :, None] * PB[:, None]
    errors = np.where(np.isnan(y), np.nan, (v / np.sqrt(V)).reshape(y.shape))
    return check_errors([run[read] for run, read in zip(errors, was_read(y))])
