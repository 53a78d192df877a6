"""A fit's one-step errors: lesson 07's filter, on the model made linear along q.

A filter that linearises as it goes would blame a right model for every crossing between two valleys.
"""

import numpy as np

from course_lib.models import kalman
from course_lib.models.vgpa.chain import Chain
from course_lib.models.vgpa.sweep import Trial
from course_lib.numerics.cubature import Rule
from course_lib.numerics.self_check import Check, check_errors
from course_lib.numerics.validate import Array


def checked(chain: Chain, rule: Rule, q: Trial) -> Check:
    problem, model, dt = chain.problem, chain.problem.model, np.diff(chain.t)[:, None, None]
    (N, N_y), d = problem.y.shape, len(model.D)

    # The filter's state is (x − m, 1, reading − y). Each reading takes a step of no length, to fill the last.
    n = d + 1 + N_y
    moves = np.tile(np.diag(np.arange(n) <= d) * 1.0, (len(dt), 1, 1))
    moves[:, :d, : d + 1] += dt * _lines(rule, q.f, q.P[:-1])
    moves[:, :d, d] -= np.diff(q.m, axis=0)
    reads = np.tile(np.diag(np.arange(n) <= d) * 1.0, (N, 1, 1))
    reads[:, d + 1 :, : d + 1] = _lines(rule, q.expected - np.nan_to_num(problem.y)[:, None], q.P[chain.step])
    A = np.insert(moves, chain.step, reads, axis=0)
    Q = np.insert(dt * np.pad(model.D, (0, n - d)), chain.step, 0.0, axis=0)
    before = chain.step + np.arange(N)  # the filter's row just before each reading
    seen = np.full((len(A) + 1, N_y), np.nan)
    seen[before + 1] = 0 * problem.y
    m0, P0 = np.r_[model.mu0 - q.m[0], 1, np.zeros(N_y)], np.pad(model.Sigma0, (0, n - d))
    beliefs = kalman.filter(kalman.Model(A, np.eye(n)[d + 1 :], Q, model.R, m0, P0), seen)

    B = reads[:, d + 1 :]
    v = seen[before + 1] - (B @ beliefs.means[before, :, None])[..., 0]
    V = (B @ beliefs.covs[before] @ B.mT + model.R).diagonal(axis1=1, axis2=2)
    return check_errors([v / np.sqrt(V)], [q.m[chain.step] + beliefs.means[before, :d]])


def _lines(rule: Rule, values: Array, P: Array) -> Array:
    """The best line through values at cubature points, as a matrix that multiplies (x − m, 1)."""
    weighted = values.mT * rule.weights
    slopes = weighted @ rule.points @ np.linalg.inv(np.linalg.cholesky(P))
    return np.concatenate([slopes, weighted.sum(axis=-1, keepdims=True)], axis=-1)
