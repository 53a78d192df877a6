"""Fit one law: Gauss-Newton steps in the path and the coefficients together (lesson 14).

The path is held at the nodes of a grid. With Φ one Runge-Kutta step of dx/dt = θ ξ(x), the residuals are

    bending: (x_k − Φ(x_{k−1})) / √(D Δt),        misfit: (B x_k − y) / σ.

Linearised, they make the best q a Gaussian whose covariance is the inverse of the curvature. Its cost is
C = ½ Σ residual² + ½ log det curvature + the logarithms of the noises + the KL of θ + the prices of the terms.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from course_lib.models.svise.problem import Law, Problem, price_of
from course_lib.numerics import bordered
from course_lib.numerics.validate import Array

TOLERANCE = 0.03  # nats: a step that changes the cost by less ends a descent
BROAD = 3.0  # the prior of a first state and of a coefficient, in units of `spread` and `sizes`
NEGLIGIBLE = 0.02  # a noise that explains fewer readings than this is shrunk no further


class Guess(NamedTuple):
    law: Law
    mu: Array  # its coefficients
    m: Array  # (nodes, d)
    D: Array  # for each unknown equation
    sigma: Array


class Quadratic(NamedTuple):
    """The cost near a guess, as the path follows a change δ in the coefficients. With v = (δ, 1), it is

    ½ |E v|² + tilt @ δ + constant, and the path moves by X v.
    """

    E: Array
    tilt: Array
    constant: float
    rows: Array  # (nodes, d + sensors, ·): the residuals of each node, as `bordered` takes them
    X: Array  # for each node and the one before it
    P: Array  # their covariance if the coefficients were known


class Point(NamedTuple):
    """A guess, its cost, and the guess to try next."""

    guess: Guess
    cost: float
    covariance: Array  # of mu
    ahead: Guess
    near: Quadratic
    unmet: float  # by how much the residuals' squares exceed what the linearisation promises for them
    settled: bool = False


def flow(problem: Problem, guess: Guess) -> tuple[Array, Array]:
    """Φ for each step beside its slopes in x and mu, (d, 1 + d + len(law), nodes), and ∂ξ/∂x at mid-step."""
    offered, d, dt = problem.candidates, len(problem.centre), problem.grid.dt
    start, middle, end = problem.grid.forcing
    used = offered.used(guess.law)
    theta = offered.theta(guess.law, guess.mu)[:, used]
    rows, columns = np.divmod(np.array(guess.law, dtype=np.intp), len(used))
    columns, own = np.cumsum(used)[columns] - 1, 1 + d + np.arange(len(rows))

    def rate(x: Array, forcing: Array) -> tuple[Array, Array]:
        xi, dxi_dx = offered.terms.at(x[:, 0], forcing, used)
        change = np.einsum("ijn,jcn->icn", np.einsum("ik,kjn->ijn", theta, dxi_dx), x)
        change[:, 0] = theta @ xi
        change[rows, own] += xi[columns]
        return change * dt, dxi_dx

    x = np.zeros((d, 1 + d + len(rows), len(dt)))
    x[:, 0] = guess.m[np.arange(len(dt)) - (dt > 0)].T
    x[:, 1 : 1 + d] = np.eye(d)[..., None]
    k1, _ = rate(x, start)
    k2, _ = rate(x + k1 / 2, middle)
    k3, dxi_dx = rate(x + k2 / 2, middle)
    k4, _ = rate(x + k3, end)
    return x + (k1 + k4 + 2 * (k2 + k3)) / 6, dxi_dx[columns]


def _whitening(problem: Problem, D: Array) -> Array:
    """W, (nodes, d, d) and triangular, which gives each step's noise unit size. A fresh start has a broad prior."""
    fresh, n = problem.grid.dt == 0, len(D)
    dt = np.where(fresh, 1.0, problem.grid.dt)
    W = np.zeros((len(dt), *2 * problem.centre.shape))
    noisy = np.arange(-n, 0)
    W[:, noisy, noisy] = (dt[:, None] * D) ** -0.5
    if problem.candidates.order == 2:  # a position gets the integral of its velocity's noise
        W[:, noisy - n, noisy - n] = 12**0.5 / dt[:, None] * W[:, noisy, noisy]
        W[:, noisy - n, noisy] = -(3**0.5) * W[:, noisy, noisy]
    W[fresh] = np.diag(1 / (BROAD * problem.spread))
    return W


def quadratic(problem: Problem, guess: Guess) -> Quadratic:
    """Linearise the residuals, and eliminate the path."""
    grid, d = problem.grid, len(problem.centre)
    Phi, dxi_dx = flow(problem, guess)
    Phi = np.moveaxis(Phi, 2, 0)
    Phi[grid.dt == 0] = 0
    Phi[grid.dt == 0, :, 0] = problem.centre
    ends, A, by_mu = np.split(Phi, [1, 1 + d], axis=2)
    W, weights = _whitening(problem, guess.D), np.sqrt(grid.counts) / guess.sigma
    rows = np.zeros((len(W), d + len(problem.B), 2 * d + len(guess.law) + 1))
    rows[:, :d] = W @ np.concatenate([-A, 0 * A + np.eye(d), -by_mu, guess.m[..., None] - ends], axis=2)
    rows[:, d:, d : 2 * d] = weights[..., None] * problem.B
    rows[:, d:, -1] = weights * (guess.m @ problem.B.T - grid.y)
    U, E = bordered.eliminate(rows, d)
    X, P = bordered.substitute(U)

    # Through the spread of q, the bending also depends on the slopes of the terms: G s ε in the lesson.
    half_step = (np.eye(d) + A.mT) / 2
    pull = grid.dt[:, None, None] * (half_step @ W.mT @ (rows[:, :d, : 2 * d] @ P[..., :d]) @ half_step)
    equations = np.array(guess.law, dtype=np.intp) // len(problem.candidates.xi.terms)
    tilt = -np.einsum("kjn,nkj->k", dxi_dx, pull[:, equations])

    noises = grid.scatter / guess.sigma**2 + grid.counts.sum(axis=0) * np.log(2 * np.pi * guess.sigma**2)
    log_det = np.log(np.einsum("nii->ni", U[..., :d]) / np.einsum("nii->ni", W)).sum()
    return Quadratic(E[grid.counts > 0], tilt, noises.sum() / 2 + log_det, rows, X, P)


def parameters_cost(mu: Array, Sigma: Array) -> Any:
    """What doubt about θ adds to the bending, and its KL at the best α: ½ log(Π(μ² + Σ_jj) / det Σ) + ½ each."""
    second_moments = mu**2 + np.einsum("...jj->...j", Sigma)
    return (np.log(second_moments).sum(axis=-1) - np.linalg.slogdet(Sigma)[1] + mu.shape[-1]) / 2


def _point(problem: Problem, guess: Guess, alpha: Array) -> Point | None:
    """The cost, and one step under the prior precisions `alpha`. None where the guess is too wild to compute with."""
    near = quadratic(problem, guess)
    moments = near.E.T @ near.E
    if not np.isfinite(moments.sum() + near.constant + near.tilt.sum()):
        return None
    scale = (moments.diagonal()[:-1] + alpha) ** -0.5
    curvature = scale * (moments[:-1, :-1] + np.diag(alpha)) * scale[:, None]
    Sigma = scale * np.linalg.inv(curvature + 1e-13 * np.eye(len(scale))) * scale[:, None]
    v = np.r_[-Sigma @ (moments[:-1, -1] + near.tilt + alpha * guess.mu), 1.0]
    cost = moments[-1, -1] / 2 + near.constant + parameters_cost(guess.mu, Sigma)
    cost += price_of(problem.candidates.prices, list(guess.law))
    unmet = ((near.rows[..., -1] ** 2).sum() - moments[-1, -1]) / 2
    if not np.isfinite(cost + unmet):
        return None
    D_factors, R_factors = np.split(_noise_factors(problem, guess, near, v, Sigma), [len(guess.D)])
    sigma = np.maximum(guess.sigma * R_factors**0.5, problem.least_sigma)
    m = guess.m + near.X[:, len(problem.centre) :] @ v
    ahead = Guess(guess.law, guess.mu + v[:-1], m, guess.D * D_factors, sigma)
    return Point(guess, float(cost), Sigma, ahead, near, float(unmet))


def _noise_factors(problem: Problem, guess: Guess, near: Quadratic, v: Array, Sigma: Array) -> Array:
    """By what to multiply each D and each σ², after the step v.

    At the best noises, the squares of each one's residuals add up to what the spread of q leaves free of them.
    D and σ can stand in for each other, so the step towards that point allows for the curvature between them.
    """
    grid, d, n = problem.grid, len(problem.centre), len(guess.D)
    by_path = near.rows[..., : 2 * d]
    response = by_path @ near.X + near.rows[..., 2 * d :]
    blur = np.einsum("nic,nic->ni", by_path @ near.P, by_path)  # each residual's variance under q
    blur += np.einsum("nic,nic->ni", np.tensordot(response[..., :-1], Sigma, 1), response[..., :-1])
    counts = np.c_[np.repeat(grid.dt[:, None] > 0, d, axis=1), grid.counts]
    owners = np.eye(n + len(guess.sigma))[np.r_[np.arange(d) % n, n : n + len(guess.sigma)]]
    residuals = np.tensordot(response, v, 1) * (counts > 0)
    scatter = np.r_[np.zeros(n), grid.scatter / guess.sigma**2]
    squares = ((residuals**2).sum(axis=0) @ owners + scatter).clip(1e-12)  # exact readings leave none
    free = (counts - blur * (counts > 0)).sum(axis=0) @ owners
    wanted = np.log(squares / np.maximum(free, NEGLIGIBLE / 10))
    moving = (wanted > 0) | (free > NEGLIGIBLE)
    moving[n:] &= problem.least_sigma > 0

    # The curvature is the part of each noise's residuals that neither the path nor the coefficients can absorb.
    rows = np.concatenate([near.rows[..., :-1], residuals[..., None] * owners[:, moving]], axis=2)
    slopes, rest = np.split(bordered.eliminate(rows, d)[1][grid.counts > 0], [len(Sigma)], axis=1)
    curvature = rest.T @ rest - rest.T @ slopes @ Sigma @ (slopes.T @ rest)
    curvature += np.diag((scatter + squares / 50)[moving])
    step = np.zeros(len(free))
    step[moving] = np.linalg.solve(curvature, (squares * wanted)[moving])
    # A noise may not go far beyond what it wants for itself.
    return np.exp(step.clip((2 * wanted).clip(-1.5, 0) - 0.5, (2 * wanted).clip(0, 3.5) + 0.5))


def descend(problem: Problem, guess: Guess, steps: int, relevance: bool = False) -> Iterator[Point]:
    """Steps until the cost settles; none if the guess is too wild. With `relevance`, α is fitted too."""
    broad = (BROAD * problem.sizes[list(guess.law)]) ** -2.0
    alpha = broad * (BROAD**2 if relevance else 1)
    with np.errstate(all="ignore"):
        point = _point(problem, guess, alpha)
    for _ in range(steps):
        if point is None:
            return
        yield point
        if point.settled:
            return
        if relevance:
            with np.errstate(over="ignore"):
                alpha = np.maximum(1 / (point.ahead.mu**2 + point.covariance.diagonal()), broad)
        point = _step(problem, point, alpha)


@np.errstate(all="ignore")  # a step that overflows is refused
def _step(problem: Problem, point: Point, alpha: Array) -> Point | None:
    """Move the path by at most its spread, and halve the step while the cost jumps up."""
    here, ahead = point.guess, point.ahead
    reach = np.abs((ahead.m - here.m) / problem.spread).max()
    for length in 0.5 ** np.arange(5) / max(reach, 1):
        mu, m = here.mu + length * (ahead.mu - here.mu), here.m + length * (ahead.m - here.m)
        D, sigma = (old * (new / old) ** length for old, new in zip(here[3:], ahead[3:]))
        there = _point(problem, Guess(here.law, mu, m, D, sigma), alpha)
        if there and there.cost < point.cost + 1 + point.unmet:
            calm = abs(there.cost - point.cost) < TOLERANCE and there.unmet < 10 * TOLERANCE
            return there._replace(settled=calm and bool((there.ahead.D < 4 * D).all()))
    return None
