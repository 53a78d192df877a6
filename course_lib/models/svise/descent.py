"""Fit one law: Gauss-Newton steps in the path and the coefficients together (lesson 14).

The path is held at the nodes of a grid. With Φ one Runge-Kutta step of dx/dt = θ ξ(x), the residuals are

    bending: (x_k − Φ(x_{k−1})) / √(D Δt),        misfit: (B x_k − y) / σ.

Linearised, they make the best q a Gaussian whose covariance is the inverse of the curvature. Its cost is
C = ½ Σ residual² + ½ log det curvature + the logarithms of the noises + the KL of θ + the prices of the terms.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from course_lib.models.svise.problem import Law, Problem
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
    X: Array
    P: Array  # (nodes, d, d): the covariance of the path if the coefficients were known
    chain: bordered.Chain
    blur: Array  # (nodes, d): the variance of each bending residual, likewise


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
    known, (start, middle, end) = problem.candidates.known, problem.grid.forcing
    d, dt = len(known), problem.grid.dt
    rows, columns = np.divmod(np.array(guess.law, dtype=np.intp), known.shape[1])
    theta = problem.candidates.theta(guess.law, guess.mu)
    used = np.count_nonzero(known, axis=0) > 0
    used[columns] = True
    theta, columns = theta[:, used], np.cumsum(used)[columns] - 1
    own = 1 + d + np.arange(len(rows))

    def rate(x: Array, forcing: Array) -> tuple[Array, Array]:
        xi, dxi_dx = problem.candidates.terms.at(x[:, 0], forcing, used)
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
    grid, m, d = problem.grid, guess.m, len(problem.centre)
    Phi, dxi_dx = flow(problem, guess)
    Phi = np.moveaxis(Phi, 2, 0)
    Phi[grid.dt == 0] = 0
    Phi[grid.dt == 0, :, 0] = problem.centre
    W = _whitening(problem, guess.D)
    pulled = W @ np.concatenate([-Phi[..., 1:], m[..., None] - Phi[..., :1]], axis=2)
    links = np.concatenate([pulled[..., :d], W, pulled[..., d:]], axis=2)
    weights = np.sqrt(grid.counts) / guess.sigma[grid.sensors]
    readings = np.zeros((len(grid.y), d + len(guess.law) + 1))
    readings[:, :d] = weights[:, None] * problem.B[grid.sensors]
    readings[:, -1] = np.einsum("ji,ji->j", readings[:, :d], m[grid.nodes]) - weights * grid.y
    chain = bordered.Chain(links, readings, grid.nodes)
    U, E = bordered.eliminate(*chain)
    X, P, lag = bordered.substitute(U)

    # The covariances of each bending residual with the two states that it links.
    before, P_before, lag = pulled[..., :d], np.roll(P, 1, axis=0), np.roll(lag, 1, axis=0)
    with_before = before @ P_before + W @ lag.mT
    with_after = before @ lag + W @ P
    blur = np.einsum("nij,nij->ni", with_before, before) + np.einsum("nij,nij->ni", with_after, W)
    # Through the spread of q, the bending also depends on the slopes of the terms: G s ε in the lesson.
    half_step = (np.eye(d) + Phi[..., 1 : 1 + d].mT) / 2
    pull = grid.dt[:, None, None] * (half_step @ W.mT @ with_before @ half_step)
    rows = np.array(guess.law, dtype=np.intp) // problem.candidates.known.shape[1]
    tilt = -np.einsum("kjn,nkj->k", dxi_dx, pull[:, rows])

    squares, free = grid.scatter
    raw = free + np.bincount(grid.sensors, minlength=len(free))
    noises = (squares / guess.sigma**2 + raw * np.log(2 * np.pi * guess.sigma**2)).sum() / 2
    log_det = np.log(np.einsum("nii->ni", U[..., :d]) / np.einsum("nii->ni", W)).sum()
    return Quadratic(E, tilt, noises + log_det, X, P, chain, blur)


def parameters_cost(mu: Array, Sigma: Array) -> Any:
    """What doubt about θ adds to the bending, and its KL at the best α: ½ log(Π(μ² + Σ_jj) / det Σ) + ½ each."""
    second_moments = mu**2 + np.einsum("...jj->...j", Sigma)
    return (np.log(second_moments).sum(axis=-1) - np.linalg.slogdet(Sigma)[1] + mu.shape[-1]) / 2


def _point(problem: Problem, guess: Guess, alpha: Array) -> Point | None:
    """The cost, and one step under the prior precisions `alpha`. None where the guess is too wild to compute with."""
    near, places = quadratic(problem, guess), list(guess.law)
    moments = near.E.T @ near.E
    if not np.isfinite(moments.sum() + near.constant + near.tilt.sum()):
        return None
    scale = (moments.diagonal()[:-1] + alpha) ** -0.5
    curvature = scale * (moments[:-1, :-1] + np.diag(alpha)) * scale[:, None]
    Sigma = scale * np.linalg.inv(curvature + 1e-13 * np.eye(len(scale))) * scale[:, None]
    v = np.r_[-Sigma @ (moments[:-1, -1] + near.tilt + alpha * guess.mu), 1.0]
    cost = moments[-1, -1] / 2 + near.constant + parameters_cost(guess.mu, Sigma)
    cost += problem.candidates.prices.of(places)
    unmet = (sum((rows[..., -1] ** 2).sum() for rows in near.chain[:2]) - moments[-1, -1]) / 2
    if not np.isfinite(cost + unmet):
        return None
    D_factors, R_factors = np.split(_noise_factors(problem, guess, near, v, Sigma), [len(guess.D)])
    sigma = np.maximum(
        guess.sigma * R_factors**0.5, 0 if problem.least_sigma is None else problem.least_sigma
    )
    ahead = Guess(guess.law, guess.mu + v[:-1], guess.m + near.X @ v, guess.D * D_factors, sigma)
    return Point(guess, float(cost), Sigma, ahead, near, float(unmet))


def _noise_factors(problem: Problem, guess: Guess, near: Quadratic, v: Array, Sigma: Array) -> Array:
    """By what to multiply each D and each σ², after the step v.

    At the best noises, the squares of each one's residuals add up to what the spread of q leaves free of them.
    D and σ can stand in for each other, so the step towards that point allows for the curvature between them.
    """
    (links, readings, nodes), grid, d, n = near.chain, problem.grid, len(problem.centre), len(guess.D)
    B = readings[:, :d]
    bending = links[..., :d] @ np.roll(near.X, 1, axis=0) + links[..., d : 2 * d] @ near.X
    bending += links[..., 2 * d :]
    misfit = np.einsum("ji,jic->jc", B, near.X[nodes]) + readings[:, d:]
    response = np.concatenate([bending.reshape(-1, len(v)), misfit])
    blur = np.concatenate([near.blur.ravel(), np.vecdot(np.einsum("ji,jik->jk", B, near.P[nodes]), B)])
    blur += np.einsum("jk,jk->j", response[:, :-1] @ Sigma, response[:, :-1])
    owner = np.concatenate([np.where(grid.dt[:, None] > 0, np.arange(d) % n, -1).ravel(), n + grid.sensors])
    owned = (owner[:, None] == np.arange(n + len(guess.sigma))).astype(float)
    residuals = (response @ v)[:, None] * owned
    scatter = np.concatenate([np.zeros(n), grid.scatter[0] / guess.sigma**2])
    squares = np.einsum("jg,jg->g", residuals, residuals) + scatter
    free = (1 - blur) @ owned + np.concatenate([np.zeros(n), grid.scatter[1]])
    squares = squares.clip(1e-12)  # exact readings leave none
    wanted = np.log(squares / np.maximum(free, NEGLIGIBLE / 10))
    moving = (wanted > 0) | (free > NEGLIGIBLE)
    moving[n:] &= problem.least_sigma is not None

    # The curvature is the part of each noise's residuals that neither the path nor the coefficients can absorb.
    of_links, of_readings = np.split(residuals[:, moving], [near.blur.size])
    links = np.concatenate([links[..., :-1], of_links.reshape(len(links), d, -1)], axis=2)
    E = bordered.eliminate(links, np.concatenate([readings[:, :-1], of_readings], axis=1), nodes)[1]
    slopes, rest = E[:, : len(Sigma)], E[:, len(Sigma) :]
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
