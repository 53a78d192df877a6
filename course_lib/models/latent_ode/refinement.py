"""Second-order steps, in standard units: the best Gaussian q(z(0)) = N(m, P) for each series, and then the weights.

A fan is honest only if the model's error is small beside its width, and Adam does not get that far.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from course_lib.models.latent_ode.bound import Params, encode, generate, misfit, misses
from course_lib.numerics import tape
from course_lib.numerics.trees import flatten, unflatten
from course_lib.numerics.validate import Array

NUMBERS = 4000  # readings that estimate the curvature; the gradient and the cost use them all
NUDGE = 1e-6
STIFFNESS = 30.0  # the precision of the weights' prior, about Adam's answer; free weights would fit the noise
HEAT = 0.5  # the weight of q's entropy in a step; at 1 the bound bends the paths to make the starts look Gaussian


class Belief(NamedTuple):
    """q for each series, its −ELBO, and the straight line that stands in for the paths where q has its mass."""

    m: Array  # (series, N_z)
    precision: Array  # (series, N_z, N_z): the inverse of P
    cost: Array  # (series,)
    miss: Array  # (series, N N_y): the mean of the `misses`
    J: Array  # (series, N N_y, N_z): the path's slope with respect to z(0), over the noise

    def improve(self, rows: Any, rival: "Belief") -> Any:
        """Take over a rival for these rows wherever it costs less, and say where that is."""
        better = rival.cost < self.cost[rows]
        for part, new in zip(self, rival):
            part[rows[better]] = new[better]
        return better


def points(m: Array, precision: Array) -> Array:
    """Two points on each axis of q, (2 N_z, series, N_z). Together they have its mean and covariance."""
    axes = np.linalg.inv(np.linalg.cholesky(precision)).swapaxes(0, 1)
    return m + np.sqrt(m.shape[1]) * np.concatenate([axes, -axes])


def judge(params: Params, t: Array, y: Array, m: Array, precision: Array, heat: float = 1.0) -> Belief:
    """The belief N(m, P). A `heat` below 1 scales its covariance, and the entropy in its cost."""
    n_z = m.shape[1]
    z = points(m, precision / heat)
    miss = misses(params, y, generate(params, z, t))
    energy = misfit(params, y, miss) + (z * z).sum(axis=2) / 2
    cost = energy.mean(axis=0) + heat * (np.linalg.slogdet(precision)[1] - n_z) / 2
    J = np.linalg.inv((z[:n_z] - z[n_z:]).swapaxes(0, 1)) @ (miss[n_z:] - miss[:n_z]).swapaxes(0, 1)
    return Belief(m.copy(), precision.copy(), cost, miss.mean(axis=0), J.mT)


def refine(
    params: Params, t: Array, y: Array, m: Array, precision: Array, heat: float = 1.0, rounds: int = 30
) -> Belief:
    """Kalman updates of the prior, each on the latest straight line. One that raises the cost is shortened."""
    q = judge(params, t, y, m, precision, heat)
    rows = np.arange(len(t))
    omega = np.ones((len(t), 1))
    for _ in range(rounds):
        m, precision, cost, miss, J = (part[rows] for part in q)
        best = np.eye(m.shape[1]) + J.mT @ J
        m += omega[rows] * np.linalg.solve(best, J.mT @ miss[..., None] - m[..., None])[..., 0]
        precision += omega[rows, None] * (best - precision)
        trial = judge(params, t[rows], y[rows], m, precision, heat)
        omega[rows, 0] = np.minimum(omega[rows, 0] * np.where(q.improve(rows, trial), 2, 1 / 3), 1)
        rows = rows[(np.abs(trial.cost - cost) > 0.01) & (omega[rows, 0] > 0.02)]
        if not len(rows):
            break
    return q


def infer(params: Params, t: Array, y: Array, refined: bool = True) -> Belief:
    """The encoder's q, refined. It may lie in the wrong valley, so also try the best of 32 draws from the prior."""
    m, log_s = encode(params, t, y)
    precision = np.exp(-2 * log_s)[..., None] * np.eye(m.shape[1])
    if not refined:
        return judge(params, t, y, m, precision)
    draws = np.random.default_rng(0).normal(size=(32, 1, m.shape[1]))
    nearest = misfit(params, y, misses(params, y, generate(params, draws, t))).argmin(axis=0)
    q = refine(params, t, y, m, precision)
    q.improve(np.arange(len(t)), refine(params, t, y, draws[nearest, 0], precision))
    return q


def innovations(q: Belief) -> Array:
    """The standardised errors of lesson 07's filter, for a state z(0) that is read along q's straight line."""
    errors = np.empty_like(q.miss)
    m = -q.m  # the prior, seen from q's mean
    P = np.eye(m.shape[1])
    for n, B in enumerate(q.J.swapaxes(0, 1)):
        PB = (P @ B[..., None])[..., 0]
        std = np.sqrt(1 + (B * PB).sum(axis=1))
        errors[:, n] = (q.miss[:, n] - (B * m).sum(axis=1)) / std
        gain = PB / std[:, None]
        m = m + gain * errors[:, n, None]
        P = P - gain[:, :, None] * gain[:, None]
    return errors


def weights_of(params: Params) -> Array:
    return flatten((params.field, params.decoder))


def moved(params: Params, move: Any) -> Params:
    field, decoder = unflatten(weights_of(params) + move, (params.field, params.decoder))
    return params._replace(field=field, decoder=decoder)


def slopes(params: Params, t: Array, y: Array, m: Array, directions: Array) -> Array:
    """How the `misses` from m respond to each direction of the weights: (series, N N_y, directions)."""
    paths = np.array([generate(moved(params, move), m, t) for move in (0, *NUDGE * directions)])
    miss = misses(params, y, paths)
    return np.moveaxis(miss[1:] - miss[0], 0, -1) / NUDGE


def curvature(params: Params, t: Array, y: Array, q: Belief) -> Array:
    """Gauss-Newton's in the weights, with their prior, less what moving the starts makes up for."""
    eye = np.eye(len(weights_of(params)))
    rows = np.random.default_rng(0).permutation(len(t))[: max(32, NUMBERS * len(t) // np.isfinite(y).sum())]
    A = slopes(params, t[rows], y[rows], q.m[rows], eye)
    J = q.J[rows]
    B = np.linalg.solve(np.linalg.cholesky(np.eye(J.shape[2]) + J.mT @ J), J.mT @ A)
    A, B = A.reshape(-1, len(eye)), B.reshape(-1, len(eye))
    return STIFFNESS * eye + (A.T @ A - B.T @ B) * len(t) / len(rows)


def polish(params: Params, t: Array, y: Array) -> Iterator[tuple[Params, Belief]]:
    """Damped Gauss-Newton steps in the field and the decoder, without end. An EM update follows each."""

    def gradient(z: Array) -> Array:
        def cost(params: Params) -> Any:
            return misfit(params, y, misses(params, y, generate(params, z, t))).sum()

        return weights_of(tape.value_and_gradient(cost, params)[1])

    q = infer(params, t, y)
    total = np.zeros(len(weights_of(params)))
    damping = STIFFNESS
    while True:
        q = refine(params, t, y, q.m, q.precision, HEAT, 3)
        slope = np.mean([gradient(z) for z in points(q.m, q.precision / HEAT)], axis=0)
        H = curvature(params, t, y, q)
        for _ in range(8):
            move = -np.linalg.solve(H + damping * np.eye(len(H)), slope + STIFFNESS * total)
            trial = refine(moved(params, move), t, y, q.m, q.precision, HEAT, 3)
            if (q.cost - trial.cost).sum() > STIFFNESS * move @ (total + move / 2):
                params, q = moved(params, move), trial
                total += move
                damping /= 3
                break
            damping = 4 * damping + STIFFNESS
        params, q = _em_update(params, t, y, refine(params, t, y, q.m, q.precision, 1.0, 6))
        yield params, q


def _em_update(params: Params, t: Array, y: Array, q: Belief) -> tuple[Params, Belief]:
    """The best noise; and the same paths in coordinates where the starts have the prior's mean and covariance."""
    z = points(q.m, q.precision)
    variance = np.nanmean((y - generate(params, z, t)) ** 2, axis=(0, 1, 2))
    centre = q.m.mean(axis=0)
    root = np.linalg.cholesky(np.atleast_2d(np.cov(z.reshape(-1, len(centre)).T, bias=True)))
    back = np.linalg.inv(root).T
    field, decoder = (
        [(root.T @ W, bias + centre @ W), *rest] for (W, bias), *rest in (params.field, params.decoder)
    )
    field[-1] = field[-1][0] @ back, field[-1][1] @ back
    params = params._replace(field=field, decoder=decoder, log_noise=np.log(variance + 1e-8) / 2)
    return params, refine(params, t, y, (q.m - centre) @ back, root.T @ q.precision @ root, 1.0, 1)
