"""Small state-space models, and the slow and obvious oracle for them."""

import mpmath
import numpy as np
from scipy.linalg import block_diag

from course_lib.models import kalman

NAN = np.nan
SCALAR = kalman.Model(A=0.5, B=1, Q=1, R=1, m0=2, P0=3)
PLANAR = kalman.Model(
    A=np.array([[0.5, 1], [0, 0.8]]),
    B=np.array([[1, 0], [1, 1], [0, 2]]),
    Q=np.diag([1, 0.5]),
    R=np.array([[1, 0.5, 0], [0.5, 2, 0.5], [0, 0.5, 1]]),
    m0=np.array([0, 1]),
    P0=np.eye(2),
)


def root(cov):
    values, vectors = np.linalg.eigh(cov)
    return vectors * np.sqrt(np.where(values > 1e-13 * values.max(), values, 0))


def dense(model, x):
    """Means (T, n), covariance (T, n, T, n) and log p(x), from every variable as a sum of all the shocks."""
    (T, d), n = x.shape, len(model.m0)
    A, Q = (np.broadcast_to(matrix, (T - 1, n, n)) for matrix in (model.A, model.Q))
    links = np.eye(T * n)
    links[n:, :-n] -= block_diag(*A, np.zeros((0, 0)))
    spread = np.linalg.inv(links)
    mean = spread[:, :n] @ model.m0
    states = np.hstack([spread @ block_diag(root(model.P0), *map(root, Q)), np.zeros((T * n, T * d))])
    B = np.kron(np.eye(T), model.B)
    readings = B @ states
    readings[:, T * n :] = np.kron(np.eye(T), root(model.R))
    misses = x.ravel() - B @ mean
    kept = list(np.flatnonzero(~np.isnan(misses)))
    if np.linalg.matrix_rank(model.R) < d:  # a reading that those before it determine has no density
        kept, seen = [], kept
        for k in seen:
            kept += [k] * int(np.linalg.matrix_rank(readings[[*kept, k]], tol=1e-11) > len(kept))
    basis, triangle = np.linalg.qr(readings[kept].T, mode="complete")
    u = np.linalg.solve(triangle[: len(kept)].T, misses[kept])
    loglik = -u @ u / 2 - np.log(np.sqrt(2 * np.pi) * np.abs(triangle.diagonal())).sum()
    rest = states @ basis[:, len(kept) :]
    return (
        (mean + states @ basis[:, : len(kept)] @ u).reshape(T, n),
        (rest @ rest.T).reshape(T, n, T, n),
        loglik,
    )


@mpmath.workdps(400)
def precise_case(model, gaps, seed=0):
    """Data rounded to floats, and the smoothed means and log p(x) of those data before rounding.

    Dense conditioning with 400 digits. Each variable is a mean followed by its weights on all the shocks.
    """
    precise = np.vectorize(mpmath.mpf, otypes=[object])
    (T, d), n = gaps.shape, len(model.m0)
    A, Q = (np.broadcast_to(matrix, (T - 1, n, n)) for matrix in (model.A, model.Q))
    noise = block_diag(root(model.P0), *map(root, Q), *[root(model.R)] * T)
    noise = precise(np.column_stack([np.r_[model.m0, np.zeros(len(noise) - n)], noise[:, noise.any(axis=0)]]))
    states = noise[: T * n].reshape(T, n, -1)
    for t in range(1, T):
        states[t] += precise(A[t - 1]) @ states[t - 1]
    readings = precise(model.B) @ states + noise[T * n :].reshape(T, d, -1)
    count = noise.shape[1] - 1
    x = readings @ precise(np.r_[1, np.random.default_rng(seed).normal(size=count)])
    shocks, known, loglik = precise(np.zeros(count)), [], 0
    for row, value in zip(readings[~gaps], x[~gaps]):
        new = row[1:] - sum(direction * (direction @ row[1:]) for direction in known)
        std = mpmath.sqrt(new @ new)
        if std > 1e-11:
            u = (value - row[0] - row[1:] @ shocks) / std
            known.append(new / std)
            shocks, loglik = shocks + known[-1] * u, loglik + mpmath.log(mpmath.npdf(u) / std)
    return np.where(gaps, NAN, x.astype(float)), (states @ np.r_[1, shocks]).astype(float), float(loglik)


def random_case(rng, singular=False, stacks=False, steps=None):
    """A model with up to four states and three sensors, and its own data with random gaps."""
    n, d, T = rng.integers(1, 5), rng.integers(1, 4), steps or int(rng.integers(1, 9))

    def covariance(size):
        rank = rng.integers(size + 1) if singular else size
        factor = np.linalg.qr(rng.normal(size=(size, size)))[0][:, :rank] * rng.uniform(0.5, 2, rank)
        factor[rng.random(size) < 0.2 * singular] = 0
        return factor @ factor.T

    def transition():
        left, right = np.linalg.qr(rng.normal(size=(2, n, n)))[0]
        return left * rng.uniform(0.5, 1.05, n) * (rng.random(n) > 0.15 * singular) @ right

    A, Q = transition(), covariance(n)
    if stacks:
        A = np.reshape([transition() for _ in range(T - 1)], (T - 1, n, n))
        Q = np.reshape([covariance(n) for _ in range(T - 1)], (T - 1, n, n))
    model = kalman.Model(A, rng.normal(size=(d, n)), Q, covariance(d), rng.normal(size=n), covariance(n))
    x = kalman.simulate(model, T, seed=int(rng.integers(2**32))).x
    x[rng.random(x.shape) < rng.choice([0, 0.2, 0.5])] = NAN
    return model, x


def rescaled(model, W, sensors=1.0):
    """The same model for the state W s, with each sensor's readings multiplied by a number."""
    A, B, Q, R, m0, P0 = model
    back, units = np.linalg.inv(W), np.diag(sensors * np.ones(len(B)))
    return kalman.Model(W @ A @ back, units @ B @ back, W @ Q @ W.T, units @ R @ units, W @ m0, W @ P0 @ W.T)


def assert_covariances(*stacks):
    for covs in stacks:
        assert np.isfinite(covs).all() and (covs == covs.mT).all()
        assert (covs.diagonal(0, -2, -1) >= 0).all()
        values = np.linalg.eigvalsh(covs)
        assert (values[..., 0] >= -1e-14 * values[..., -1]).all()
