"""The variational Gaussian-process approximation of Archambeau et al. (2007), lesson 13.

Among the linear SDEs dx = (−G(t) x + u(t)) dt + L dβ, find the one closest to the posterior of a
nonlinear SDE. Both are Euler chains on one grid, so the cost is a true bound for the model's chain.
"""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models import sde
from course_lib.models.vgpa import passes
from course_lib.models.vgpa.chain import Chain, Model, on_grid
from course_lib.numerics.cubature import Rule, gauss_hermite
from course_lib.numerics.limits import require_memory
from course_lib.numerics.progress import final, reported
from course_lib.numerics.validate import Array, as_count, as_positive

__all__ = ["Model", "Posterior", "fit", "sample", "sweeps"]

ORDERS = {1: 30, 2: 8, 3: 5}  # by dimension; 5 is exact for a cubic drift
MAX_POINTS = 5_000_000  # cubature points on the whole grid
HALVINGS = 20
STALLED = 0.01  # nats


class Posterior(NamedTuple):
    """The linear SDE q after some sweeps, on a grid of K steps."""

    t: Array  # (K + 1,)
    m: Array  # (K + 1, d)
    P: Array  # (K + 1, d, d)
    G: Array  # (K, d, d)
    u: Array  # (K, d)
    D: Array  # (d, d)
    lam: Array  # (K + 1, d): ∂C/∂m, the observations at that time included
    Psi: Array  # (K + 1, d, d): ∂C/∂P, likewise
    cost: float  # the free energy C, at least −log p(y)
    iteration: int
    omega: float  # the damping of the sweep that led here
    converged: bool

    @property
    def std(self) -> Array:
        """Standard deviations, (K + 1, d)."""
        return np.sqrt(self.P.diagonal(axis1=1, axis2=2))


class _Trial(NamedTuple):
    """A linear SDE after its forward pass, with the model's drift f at its cubature points x."""

    G: Array
    u: Array
    m: Array
    P: Array
    x: Array
    f: Array
    cost: float


def fit(
    model: Model,
    t: ArrayLike,
    y: ArrayLike,
    dt: float | None = None,
    start: float | None = None,
    order: int | None = None,
    tol: float = 1e-6,
    max_iter: int = 200,
    progress: bool = True,
) -> Posterior:
    """Sweep until the cost settles, and warn if it does not. The arguments are those of `sweeps`."""
    states = sweeps(model, t, y, dt, start, order, tol, max_iter)
    q = final(reported(states, "Sweeps", show=progress))
    if not q.converged:
        advice = "Raise max_iter." if q.iteration == max_iter else "Try a smaller dt or a higher order."
        message = f"The fit has not converged after {q.iteration} sweeps. {advice}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return q


def sweeps(
    model: Model,
    t: ArrayLike,
    y: ArrayLike,
    dt: float | None = None,
    start: float | None = None,
    order: int | None = None,
    tol: float = 1e-6,
    max_iter: int = 200,
) -> Iterator[Posterior]:
    """Yield a first guess, then q after each sweep. The cost never rises.

    `vgpa.chain.on_grid` explains t, y, dt and start. Averages use `order` points along each axis:
    by default 30, 8 or 5 in one, two or three dimensions.
    """
    chain = on_grid(model, t, y, dt, start)
    tol, max_iter = as_positive("tol", tol), as_count("max_iter", max_iter, minimum=0)
    d = len(chain.model.mu0)
    if d not in ORDERS:
        raise ValueError(f"mu0 has {d} entries, but the state may have at most {max(ORDERS)}.")
    rule = gauss_hermite(d, ORDERS[d] if order is None else as_count("order", order, minimum=3))
    if len(chain.t) * len(rule.weights) > MAX_POINTS:
        raise ValueError(f"dt and order ask for over {MAX_POINTS:,} values of the drift a sweep. Raise dt.")
    return _iterate(chain, rule, _first_guess(chain, rule), tol, max_iter)


def _iterate(chain: Chain, rule: Rule, q: _Trial, tol: float, max_iter: int) -> Iterator[Posterior]:
    omega, converged = 1.0, False
    for iteration in range(max_iter + 1):
        _, _, lam, Psi = _backward(chain, rule, q, 0.0)
        yield Posterior(
            chain.t, q.m, q.P, q.G, q.u, chain.model.D, lam, Psi, q.cost, iteration, omega, converged
        )
        if converged or iteration == max_iter:
            return
        q, omega, converged = _improve(chain, rule, q, min(1.0, 2 * omega), tol)
        if omega == 0 and not converged:
            return


def _improve(chain: Chain, rule: Rule, q: _Trial, omega: float, tol: float) -> tuple[_Trial, float, bool]:
    """Halve ω until a sweep lowers the cost. Returns the new q, its ω, and whether it has converged."""
    for _ in range(HALVINGS):
        new = _sweep(chain, rule, q, omega)
        if new is not None and new.cost <= q.cost:
            return new, omega, q.cost - new.cost < omega * tol  # a short step gains little from anywhere
        omega /= 2
    # Rounding, or the cubature's error in a drift that is no polynomial, now outweighs what is left to
    # gain. That is convergence if even a whole sweep hardly changes the cost.
    new = _sweep(chain, rule, q, 1.0)
    return q, 0.0, new is not None and new.cost - q.cost < STALLED


def _first_guess(chain: Chain, rule: Rule) -> _Trial:
    """An Ornstein-Uhlenbeck process that keeps the prior of the first state, in whatever units it has."""
    _, D, _, mu0, Sigma0, _ = chain.model
    dt = np.diff(chain.t)
    G = np.tile(D @ np.linalg.inv(Sigma0 + dt.max() * D) / 2, (len(dt), 1, 1))
    q = _forward(chain, rule, G, G @ mu0, mu0, Sigma0)
    if q is None:
        raise ValueError("drift must be finite for every state that the prior N(mu0, Sigma0) makes likely.")
    return q


@np.errstate(all="ignore")  # a step that overflows is refused, and tried again at half the length
def _forward(chain: Chain, rule: Rule, G: Array, u: Array, m0: Array, P0: Array) -> _Trial | None:
    """m, P and C = start + bending + misfit; None if they are not finite, or P is no covariance."""
    _, D, _, mu0, Sigma0, _ = chain.model
    dt, m, P = np.diff(chain.t), np.tile(m0, (len(chain.t), 1)), np.tile(P0, (len(chain.t), 1, 1))
    passes.forward(dt, D, G, u, m, P)
    try:
        x = rule.around(m[:-1], P[:-1])
    except np.linalg.LinAlgError:
        return None
    if not np.isfinite(x).all():
        return None
    f = chain.drift(x)
    bending = passes.mean_gap(dt, np.linalg.inv(D), G, u, rule.weights, x, f)
    cost = float(_start(m0, P0, mu0, Sigma0) + bending + _misfit(chain, m, P) + chain.constant)
    return _Trial(G, u, m, P, x, f, cost) if np.isfinite(cost) else None


def _start(m0: Array, P0: Array, mu0: Array, Sigma0: Array) -> float:
    """The KL from N(m0, P0) to the first state's prior, N(mu0, Sigma0)."""
    ratio, shift = np.linalg.solve(Sigma0, P0), m0 - mu0
    twice = ratio.trace() - len(m0) - np.linalg.slogdet(ratio)[1] + shift @ np.linalg.solve(Sigma0, shift)
    return twice / 2


def _misfit(chain: Chain, m: Array, P: Array) -> float:
    """½ Σ (y − b·m)² + ½ Σ bᵀ P b. The chain has scaled each reading to have R = 1."""
    misses = chain.y - (chain.b * m[chain.step]).sum(axis=1)
    return (misses @ misses + np.einsum("ni,nij,nj->", chain.b, P[chain.step], chain.b)) / 2


def _jumps(chain: Chain, m: Array, P: Array) -> tuple[Array, Array]:
    """The misfit's slopes in m and P. Each reading adds b (b·m − y) to λ, and ½ b bᵀ to Ψ."""
    lam, Psi = np.zeros_like(m), np.zeros_like(P)
    misses = (chain.b * m[chain.step]).sum(axis=1) - chain.y
    np.add.at(lam, chain.step, chain.b * misses[:, None])
    np.add.at(Psi, chain.step, chain.b[:, :, None] * chain.b[:, None, :] / 2)
    return lam, Psi


def _backward(chain: Chain, rule: Rule, q: _Trial, omega: float) -> tuple[Array, Array, Array, Array]:
    """New springs G and u, with the prices λ and Ψ. At ω = 0 nothing moves, and the prices are gradients."""
    G, u = q.G.copy(), q.u.copy()
    lam, Psi = _jumps(chain, q.m, q.P)
    D, dt = chain.model.D, np.diff(chain.t)
    passes.backward(omega, dt, D, np.linalg.inv(D), rule.weights, q.x, q.f, q.m, q.P, G, u, lam, Psi)
    return G, u, lam, Psi


@np.errstate(all="ignore")
def _sweep(chain: Chain, rule: Rule, q: _Trial, omega: float) -> _Trial | None:
    """Backwards for better springs, then a better first state, then forwards.

    At ω = 1 the first state is the lesson's `best_start`: P0⁻¹ = Σ0⁻¹ + 2Ψ, and m0 moves by
    −P0 (λ + Σ0⁻¹ (m0 − μ0)).
    """
    G, u, lam, Psi = _backward(chain, rule, q, omega)
    Sigma0_inv = np.linalg.inv(chain.model.Sigma0)
    try:
        P0 = np.linalg.inv((1 - omega) * np.linalg.inv(q.P[0]) + omega * (Sigma0_inv + 2 * Psi[0]))
    except np.linalg.LinAlgError:
        return None
    m0 = q.m[0] - omega * P0 @ (lam[0] + Sigma0_inv @ (q.m[0] - chain.model.mu0))
    return _forward(chain, rule, G, u, m0, (P0 + P0.T) / 2)


def sample(q: Posterior, n_paths: int = 1, seed: int = 0) -> Array:
    """Paths of q on its grid, of shape (K + 1, n_paths, d)."""
    n_paths, rng = as_count("n_paths", n_paths), np.random.default_rng(as_count("seed", seed, minimum=0))
    require_memory(q.m.size * n_paths, f"n_paths = {n_paths:,}", "Ask for fewer paths.")
    x0 = rng.multivariate_normal(q.m[0], q.P[0], n_paths, method="cholesky")
    L = np.linalg.cholesky(q.D)

    def drift(t: float, x: Array) -> Array:
        k = q.t.searchsorted(t)
        return q.u[k] - x @ q.G[k].T

    return sde.simulate(drift, lambda t, x: L, x0, q.t, n_paths, seed, matrix=True, x0_per_path=True)
