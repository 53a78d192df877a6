"""Gauss-Newton steps in the field and the decoder, with each series' own q in place of the encoder's.

A fan is honest only if the model's error is small beside its width, and Adam does not get that far.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from course_lib.models.latent_ode.bound import Params, generate, misfit
from course_lib.models.latent_ode.refinement import Belief, infer, points, refine, scaled
from course_lib.numerics import tape
from course_lib.numerics.trees import flatten, unflatten
from course_lib.numerics.validate import Array

NUMBERS = 4000  # readings that estimate the curvature; the gradient and the cost use them all
NUDGE = 1e-6
STIFFNESS = 30.0  # the precision of the weights' prior, about Adam's answer; free weights would fit the noise
HEAT = 0.5  # the weight of q's entropy in a step; at 1 the bound bends the paths to make the starts look Gaussian


def weights_of(params: Params) -> Array:
    return flatten((params.field, params.decoder))


def moved(params: Params, move: Array) -> Params:
    field, decoder = unflatten(weights_of(params) + move, (params.field, params.decoder))
    return params._replace(field=field, decoder=decoder)


def slopes(params: Params, t: Array, y: Array, m: Array, directions: Array) -> Array:
    """How the scaled paths from m respond to each direction of the weights: (series, N N_y, directions)."""
    paths = np.array([generate(moved(params, NUDGE * direction), m, t) for direction in directions])
    return np.moveaxis(scaled(params, y, paths - generate(params, m, t)), 0, -1) / NUDGE


def polish(params: Params, t: Array, y: Array) -> Iterator[tuple[Params, Belief]]:
    """Damped steps without end, each followed by EM's updates of the noise and of the prior."""
    q = infer(params, t, y)
    counts = np.isfinite(y).sum(axis=(0, 1))
    total = np.zeros(len(weights_of(params)))
    damping = STIFFNESS
    while True:
        cold = refine(params, t, y, q.m, q.precision, HEAT, 3)
        slope = tape.value_and_gradient(_mean_misfit, params, t, y, points(cold.m, cold.precision / HEAT))[1]
        gradient = weights_of(slope) + STIFFNESS * total
        H = curvature(params, t, y, cold)
        for _ in range(8):
            move: Any = -np.linalg.solve(H + damping * np.eye(len(H)), gradient)
            trial = refine(moved(params, move), t, y, cold.m, cold.precision, HEAT, 3)
            if (cold.cost - trial.cost).sum() > STIFFNESS * move @ (total + move / 2):
                params = moved(params, move)
                cold = trial
                total += move
                damping /= 3
                break
            damping = 4 * damping + STIFFNESS
        q = refine(params, t, y, cold.m, cold.precision, 1.0, 6)
        misses = y - generate(params, points(q.m, q.precision), t)
        variance = np.nansum(misses * misses, axis=(1, 2)).mean(axis=0) / counts
        params, m, precision = _whitened(params._replace(log_noise=np.log(variance + 1e-8) / 2), q)
        q = refine(params, t, y, m, precision, 1.0, 1)
        yield params, q


def _mean_misfit(params: Params, t: Array, y: Array, z: Array) -> float:
    return misfit(params, y, generate(params, z, t)).sum() / len(z)


def curvature(params: Params, t: Array, y: Array, q: Belief) -> Array:
    """Gauss-Newton's in the weights, with their prior, less what moving the starts makes up for."""
    eye = np.eye(len(weights_of(params)))
    rows = np.random.default_rng(0).permutation(len(t))[: max(32, NUMBERS * len(t) // np.isfinite(y).sum())]
    A = slopes(params, t[rows], y[rows], q.m[rows], eye)
    J = q.J[rows]
    B = np.linalg.solve(np.linalg.cholesky(np.eye(J.shape[2]) + J.mT @ J), J.mT @ A)
    A = A.reshape(-1, len(eye))
    B = B.reshape(-1, len(eye))
    return STIFFNESS * eye + (A.T @ A - B.T @ B) * len(t) / len(rows)


def _whitened(params: Params, q: Belief) -> tuple[Params, Array, Array]:
    """The same paths, and q's m and precision, in coordinates where the starts have mean 0 and covariance I."""
    centre = q.m.mean(axis=0)
    root = np.linalg.cholesky(
        (q.m - centre).T @ (q.m - centre) / len(q.m) + np.linalg.inv(q.precision).mean(0)
    )
    back = np.linalg.inv(root).T
    field, decoder = (
        [(root.T @ W, bias + centre @ W), *rest] for (W, bias), *rest in (params.field, params.decoder)
    )
    field[-1] = field[-1][0] @ back, field[-1][1] @ back
    return params._replace(field=field, decoder=decoder), (q.m - centre) @ back, root.T @ q.precision @ root
