"""State estimation with unknown equations (lesson 14), after Course and Nair (Nature, 2023).

dx = θ ξ(x) dt + √D dβ is seen as y_n = B x(t_n) + N(0, σ²). A fit finds the path, D and a sparse θ.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import solveh_banded

from course_lib.models import dictionary
from course_lib.models.dictionary import Dictionary, Equations
from course_lib.models.svise.cost import Bound, Params, bound
from course_lib.models.svise.problem import Grid, Problem, prepare
from course_lib.models.svise.slopes import observation_terms, quadratic
from course_lib.numerics import bordered
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.progress import final, reported
from course_lib.numerics.validate import Array, as_array, as_count, as_positive, as_vector

TOLERANCE = 0.05  # nats: a step that gains less than this ends a descent
TRIAL_STEPS = 10  # to recover from the removal of a term


class Fit(NamedTuple):
    """The equations, the path, and how the search for them went."""

    theta: Array  # (d, terms): the mean of q(θ), zero where a term was removed
    covariance: Array  # of theta.ravel(), allowing for the uncertainty of the path
    Sigma: Array  # (d, terms, terms): the covariance of each row under q(θ), which does not allow for it
    D: Array  # (d,)
    cost: float  # −ELBO
    converged: bool
    message: str  # what the fit has just done, or why it stopped
    xi: Dictionary
    grid: Grid
    path: Array  # the splines' coefficients; read them through `state`
    centred: "Fit | None" = None  # this fit in x − c, if it was found so; theta multiplies it out

    @property
    def std(self) -> Array:
        """The error bars of theta."""
        return np.sqrt(self.covariance.diagonal()).reshape(self.theta.shape)

    @property
    def q_std(self) -> Array:
        """The standard deviations of q(θ), which are too small."""
        return np.sqrt(self.Sigma.diagonal(axis1=1, axis2=2))

    def state(self, t: ArrayLike) -> tuple[Array, Array]:
        """The mean m and standard deviation s of x(t), each (len(t), d). NaN in a long gap or outside."""
        basis, inside = self.grid.basis(as_vector("t", t))
        m, log_s = np.split(np.where(inside[:, None], basis.value(self.path), np.nan), 2, axis=1)
        return m, np.exp(log_s)

    def drift(self, x: ArrayLike) -> Array:
        """The fitted f at states (..., d)."""
        x = as_array("x", x)
        if x.shape[-1:] != self.D.shape:
            raise ValueError(f"x must have shape (..., {len(self.D)}), got {x.shape}.")
        law = self.centred or self  # multiplied out, its terms are huge and nearly cancel
        return law.xi.values(x) @ law.theta.T

    def equations(self) -> Equations:
        """The drift in SymPy, with error bars."""
        law = self.centred or self
        return dictionary.equations(law.xi, law.theta, law.std)

    def __repr__(self) -> str:
        return f"{self.equations()}\ncost {self.cost:.1f}; {self.message}"


class _Point(NamedTuple):
    """Where the search stands: the parameters, the bound `at` them, and the covariance of θ."""

    params: Params
    at: Bound
    covariance: Array
    settled: bool = False


def fit(
    t: ArrayLike,
    y: ArrayLike,
    sigma: ArrayLike,
    xi: Dictionary | None = None,
    *,
    B: ArrayLike | None = None,
    intervals: int | None = None,
    max_gap: float | None = None,
    price: float = 3.0,
    max_steps: int = 100,
    progress: bool = True,
) -> Fit:
    """Find the path and its equations from readings y, (N, sensors), at times t in any order.

    `sigma` is the standard deviation of the noise, for all sensors or for each. NaN is missing.
    `xi` holds the candidate terms: by default the monomials up to degree 3. `B`, (sensors, d), maps the state
    to the sensors. The splines have about as many `intervals` as there are times. After a pause longer than
    `max_gap` (ten typical spacings) the path starts afresh. A term must save `price` nats to be kept.
    """
    states = train(
        t, y, sigma, xi, B=B, intervals=intervals, max_gap=max_gap, price=price, max_steps=max_steps
    )
    return final(reported(states, "Fitting equations", show=progress))


def train(
    t: ArrayLike,
    y: ArrayLike,
    sigma: ArrayLike,
    xi: Dictionary | None = None,
    *,
    B: ArrayLike | None = None,
    intervals: int | None = None,
    max_gap: float | None = None,
    price: float = 3.0,
    max_steps: int = 100,
) -> Iterator[Fit]:
    """`fit`, one state at a time: the start, each step of the descent, each removal, and the result."""
    price, max_steps = as_positive("price", price, or_zero=True), as_count("max_steps", max_steps)
    problem = prepare(t, y, sigma, xi, B, intervals, max_gap)
    centred = problem.xi.about(problem.origin)
    if centred != problem.xi:
        return _search_about_both_origins(problem, centred, price, max_steps)
    return _search(problem, _start(problem), price, max_steps)


def _search_about_both_origins(
    problem: Problem, centred: Dictionary, price: float, max_steps: int
) -> Iterator[Fit]:
    """Far from zero, 1, x and x² look alike, and a search among them goes astray. Powers of x − c do not.

    Yet the law may be shorter about zero, as Lotka and Volterra's is. So we try both, and keep the cheaper.
    """
    moved, spelling = problem._replace(xi=centred), _spelling(problem.xi, centred)
    for state in _search(moved, _start(moved), price, max_steps):
        best = _multiplied_out(state, problem.xi, spelling)
        yield best._replace(converged=False, message=f"about the centre: {state.message}")
    with contextlib.suppress(Diverged, ValueError):  # about zero, the terms may be too alike to compute with
        to_beat = state.cost + price * np.count_nonzero(state.theta)
        for state in _search(problem, _start(problem), price, max_steps):
            yield state._replace(converged=False, message=f"about zero: {state.message}")
        if state.cost + price * np.count_nonzero(state.theta) < to_beat:
            best = state
    yield best


def _spelling(xi: Dictionary, centred: Dictionary) -> Array:
    """Row k holds the coefficients, in xi, of term k of `centred`."""
    same = zip(np.eye(len(xi.terms)), xi.terms, centred.terms)
    return np.array([row if moved == term else xi.coefficients(moved)[0] for row, term, moved in same])


def _multiplied_out(found: Fit, xi: Dictionary, spelling: Array) -> Fit:
    each_row = np.kron(np.eye(len(found.D)), spelling)
    covariance, q_covariance = each_row.T @ found.covariance @ each_row, spelling.T @ found.Sigma @ spelling
    return found._replace(
        theta=found.theta @ spelling, covariance=covariance, Sigma=q_covariance, xi=xi, centred=found
    )


def _search(problem: Problem, point: _Point, price: float, max_steps: int) -> Iterator[Fit]:
    """Steps 2 and 3 of the lesson's algorithm: descend, then remove each term that does not pay its price."""

    def report(point: _Point, message: str, converged: bool = False) -> Fit:
        params, at = point.params, point.at
        found = params.mu, point.covariance, at.Sigma, np.exp(params.log_D), at.cost
        return Fit(*found, converged, message, problem.xi, problem.grid, params.path)

    yield report(point, "smoothed, then regressed")
    for k in range(1, max_steps + 1):
        point = _step(problem, point)
        yield report(point, "descending")
        if point.settled:
            break
        crushed = point.params.mu**2 < 0.01 * point.at.variances  # by the feedback loop of α
        if k > 5 and crushed.any():
            point = _without(problem, point, crushed)
    else:
        yield report(point, f"not converged: the cost was still falling after {max_steps} steps")
        return

    while point.params.kept.any():
        trial = _descend(problem, _without(problem, point, _weakest(point)), TRIAL_STEPS)
        if trial.at.cost > point.at.cost + price:
            break
        point = trial
        yield report(point, "removed the weakest term")
    point = _descend(problem, point, max_steps)
    yield report(point, "converged" if point.settled else "not converged after pruning", point.settled)


def _weakest(point: _Point) -> NDArray[np.bool_]:
    """A mask for the kept term that is smallest beside its error bar."""
    kept = point.params.kept
    strength = point.params.mu[kept] ** 2 / point.covariance.diagonal()[kept.ravel()]
    weakest = np.zeros_like(kept)
    weakest.flat[np.flatnonzero(kept)[strength.argmin()]] = True
    return weakest


def _start(problem: Problem) -> _Point:
    """Step 1 of the lesson's algorithm: start from a lightly smoothed path, and regress."""
    d, terms, noise = len(problem.noise), len(problem.xi.terms), problem.noise
    path, ones = np.zeros((problem.seen.size, 2 * d)), np.ones((d, terms))
    log_D = np.log(0.1 * noise**2 / problem.spacing)
    blank = Params(path, log_D, mu=0 * ones, alpha=ones, kept=ones > 0)
    m = _smoothed(problem, blank)
    path[:, :d], path[:, d:] = m, np.log(noise / 3)
    mu, alpha = _regressed(problem, m)
    params = blank._replace(path=path, mu=mu, alpha=alpha)
    if (at := _tried(problem, params)) is None:
        raise ValueError("xi must be finite all round the path, and its terms distinct there.")
    return _Point(params, at, np.diag(at.variances.ravel()))


def _smoothed(problem: Problem, blank: Params) -> Array:
    """The coefficients of m that minimise the misfit plus a small penalty on their second differences.

    Both are quadratic, so one Newton step from the `blank` path of zeros lands on the answer.
    """
    d = len(problem.noise)
    gradient, blocks = observation_terms(problem, blank)
    second = np.diff(np.eye(4), 2, axis=0)
    stiffness = 0.005 * max(1, problem.spacing / problem.grid.width) ** 3 * problem.weights.any(axis=1)
    penalty = stiffness.reshape(-1, 1, 1) * np.kron(second.T @ second, np.diag(problem.noise**-2))
    diagonals = bordered.band(blocks[:, :, :d, :, :d].reshape(penalty.shape) + penalty)
    diagonals[0] *= 1 + 1e-9  # a stretch of one reading has no slope
    return solveh_banded(diagonals, -bordered.overlap(gradient)[:, :d].ravel(), lower=True).reshape(-1, d)


def _regressed(problem: Problem, m: Array) -> tuple[Array, Array]:
    """mu from least squares of m' on ξ(m), and an α so broad that any one term could explain all of m'."""
    d, terms, noise = len(problem.noise), len(problem.xi.terms), problem.noise
    root = np.sqrt(problem.weights / problem.weights.sum()).reshape(-1, 1)
    with np.errstate(all="ignore"):
        xi = root * problem.xi.values(problem.nodes.value(m)).reshape(-1, terms)
        size = np.linalg.norm(xi, axis=0)
    _require_usable(problem.xi, size)
    slope = root * problem.nodes.slope(m).reshape(-1, d)
    speed2 = (slope * slope).sum(axis=0) + noise**2 / problem.weights.sum() ** 2
    mu = np.linalg.lstsq(xi / size, slope, rcond=1e-6)[0].T / size
    return mu, size**2 / speed2.reshape(d, 1)


def _require_usable(xi: Dictionary, size: Array) -> None:
    if useless := [term for term, rms in zip(xi.terms, size) if not 0 < rms < np.inf]:
        raise ValueError(f"xi must be finite and not zero along y, but its term {useless[0]} is not.")


def _tried(problem: Problem, params: Params) -> Bound | None:
    """The bound, or None where it is not a number."""
    try:
        with np.errstate(all="ignore"):
            at = bound(problem, params)
    except np.linalg.LinAlgError:
        return None
    return at if np.isfinite(at.cost) else None


def _step(problem: Problem, point: _Point) -> _Point:
    """One Gauss-Newton step in the path, D and mu together, halved until the cost falls."""
    params, at, d = point.params, point.at, len(point.params.log_D)
    diagonals, border, corner, gradient = quadratic(problem, params, at)
    try:
        step, inverse = bordered.solve(diagonals, border, corner, -gradient)
    except np.linalg.LinAlgError:
        raise Diverged("The curvature is singular. Check sigma, or try fewer terms.") from None
    path_step, log_D_step, kept_step = np.split(step, [params.path.size, params.path.size + d])
    mu_step, covariance, kept = np.zeros_like(params.mu), np.zeros_like(point.covariance), params.kept.ravel()
    mu_step[params.kept] = kept_step
    covariance[np.ix_(kept, kept)] = inverse[d:, d:]  # the error bars: the curvature's inverse, in mu
    promised = float(-gradient @ step) / 2  # a short step gains little too, so the gain alone proves nothing
    for length in 0.5 ** np.arange(30):
        mu = params.mu + length * mu_step
        alpha = 1 / np.where(params.kept, mu**2 + at.variances, 1)  # automatic relevance determination
        path = params.path + length * path_step.reshape(params.path.shape)
        trial = Params(path, params.log_D + length * log_D_step, mu, alpha, params.kept)
        there = _tried(problem, trial)
        if there and there.cost < at.cost:
            return _Point(trial, there, covariance, max(at.cost - there.cost, promised / 10) < TOLERANCE)
    return _Point(params, at, covariance, promised / 10 < TOLERANCE)


def _descend(problem: Problem, point: _Point, steps: int) -> _Point:
    for _ in range(steps):
        if point.settled:
            break
        point = _step(problem, point)
    return point


def _without(problem: Problem, point: _Point, removed: NDArray[np.bool_]) -> _Point:
    """Condition q(θ) on these coefficients being zero, so that the others take over their work."""
    mu, kept = point.params.mu.copy(), point.params.kept & ~removed
    for i, (Sigma, gone) in enumerate(zip(point.at.Sigma, removed)):
        mu[i] -= Sigma[:, gone] @ np.linalg.solve(Sigma[np.ix_(gone, gone)], mu[i, gone])
    params = point.params._replace(mu=np.where(kept, mu, 0), kept=kept)
    return _Point(params, bound(problem, params), point.covariance * np.outer(kept, kept))
