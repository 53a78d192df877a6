"""The linear SDE dx = (−G x + u) dt + L dβ, which is a Gaussian process (lesson 12)."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models import kalman, ode
from course_lib.models.kalman.model import Beliefs, as_arrays, as_roots
from course_lib.models.kalman.passes import beliefs
from course_lib.numerics.clock import Clock, as_record
from course_lib.numerics.limits import require_memory
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.validate import (
    Array,
    as_array,
    as_covariance,
    as_matrix,
    as_ordered_times,
    as_positive,
    as_scalar,
    as_vector,
)

_TERMS = 14  # of a Taylor series in G Δt, whose norm is at most 1/4: the rest is below rounding


class Model(NamedTuple):
    """dx = (−G x + u) dt + L dβ from x(t0) ~ N(m0, P0), observed as y = B x + N(0, R).

    A stationary model has t0 = None: then (m0, P0) holds at the earliest time asked about.
    With dates, the unit of time is a day, and t0 is a date or days since the first reading.
    """

    G: ArrayLike
    u: ArrayLike
    L: ArrayLike
    B: ArrayLike
    R: ArrayLike
    m0: ArrayLike
    P0: ArrayLike
    t0: Any = 0.0


class Moments(NamedTuple):
    means: Array  # (len(t), n)
    covs: Array  # (len(t), n, n)

    @property
    def mean(self) -> Array:
        return self.means

    @property
    def std(self) -> Array:
        return np.sqrt(np.abs(self.covs.diagonal(axis1=1, axis2=2)))

    def rows(self, which: Any) -> "Moments":
        return Moments(self.means[which], self.covs[which])


class Transition(NamedTuple):
    """x(t + Δt) = A x(t) + c + N(0, Q)."""

    A: Array
    c: Array
    Q: Array


def as_times(t: ArrayLike) -> Array:
    """Times that never decrease. Dates become days since the first."""
    return as_ordered_times("t", Clock.of(t).read("t", t))


def moments(G: Any, u: Any, L: Any, m0: ArrayLike, P0: ArrayLike, t: ArrayLike) -> Moments:
    """The mean and covariance of x at the times t, from x(t[0]) ~ N(m0, P0).

    Each of G, u and L is an array or a function of time. If all are arrays, the result is exact.
    """
    t = as_times(t)
    m0 = as_vector("m0", m0)
    P0 = as_covariance("P0", P0, len(m0))
    if not any(map(callable, (G, u, L))):
        A, c, Q = _transitions(*_coefficients(G, u, L, len(m0)), t - t[0], t)
        return Moments(A @ m0 + c, A @ P0 @ A.mT + Q)

    def at(now: float) -> tuple[Any, Any, Any]:
        G_t, u_t, L_t = (part(now) if callable(part) else part for part in (G, u, L))
        return G_t, u_t, L_t

    def slopes(now: float, state: Array) -> Array:
        """The state holds m − m0 in its first row, and P below. The solver checks what comes of the coefficients."""
        G, u, L = map(np.asarray, at(now))
        G = G.reshape(P0.shape)
        GP = G @ state[1:]
        D = L @ L.T if L.ndim == 2 else L * L * np.eye(len(m0))
        return np.vstack([u.ravel() - G @ (m0 + state[0]), D - GP - GP.T])

    G0, u0, D0 = _coefficients(*at(t[0]), len(m0))
    spread = np.sqrt(P0.diagonal() + D0.diagonal() * np.ptp(t))
    spread = np.where(spread > 0, spread, spread.max() or np.abs(u0 - G0 @ m0).max() * np.ptp(t) or 1.0)
    atol = ode.RTOL * np.vstack([spread, np.outer(spread, spread) / 1000])
    states = ode.solve(slopes, np.vstack([0 * m0, P0]), t, atol=atol)
    return Moments(m0 + states[:, 0], states[:, 1:])


def discretise(G: ArrayLike, u: ArrayLike, L: ArrayLike, dt: ArrayLike) -> Transition:
    """The exact step over a gap dt, however long. An array of gaps gives stacks of A, c and Q."""
    dt = Clock().read("dt", dt)
    if (dt < 0).any():
        raise ValueError(f"dt must be zero or positive, got {dt.min():g}.")
    steps = _transitions(*_coefficients(G, u, L, len(as_matrix("G", G))), dt.ravel(), dt.ravel())
    return Transition(*(part.reshape(dt.shape + part.shape[1:]) for part in steps))


def filter(model: Model, t: ArrayLike, y: ArrayLike, at: ArrayLike | None = None) -> Beliefs:
    """The state at each time, given the observations y at the times t up to then. See `smooth`."""
    return _through(model, t, y, at, smoothing=False)


def smooth(model: Model, t: ArrayLike, y: ArrayLike, at: ArrayLike | None = None) -> Beliefs:
    """The state given all the observations y, of shape (N,) or (N, d), made at the times t.

    NaN is missing. The result has a row for each time in `at`, which defaults to t and may be in any order.
    """
    return _through(model, t, y, at, smoothing=True)


def stationary(G: ArrayLike, u: ArrayLike, L: ArrayLike, B: ArrayLike, R: ArrayLike) -> Model:
    """The model that starts where its moments stand still: G m = u and G P + P Gᵀ = L Lᵀ."""
    from scipy.linalg import solve_continuous_lyapunov

    G, u, D = _coefficients(G, u, L, len(as_matrix("G", G)))
    slowest = np.linalg.eigvals(G).real.min()
    if slowest <= 0:
        raise ValueError(f"G must have eigenvalues with positive real parts to settle; one has {slowest:g}.")
    P = solve_continuous_lyapunov(G, D)
    return Model(G, u, L, B, R, np.linalg.solve(G, u), (P + P.T) / 2, t0=None)


def matern(nu: float, length: float, std: float = 1.0, R: float = 0.0) -> Model:
    """The Matérn process of smoothness nu = 0.5, 1.5 or 2.5, observed with noise of variance R.

    The state holds the process, then its nu − 1/2 derivatives.
    """
    if nu not in (0.5, 1.5, 2.5):
        raise ValueError(f"nu must be 0.5, 1.5 or 2.5, got {nu!r}.")
    n = int(nu + 0.5)
    rate = math.sqrt(2 * nu) / as_positive("length", length)
    # (d/dt + 1)ⁿ x = white noise, as n equations of first order.
    G = -np.eye(n, k=1)
    G[-1] += [math.comb(n, k) for k in range(n)]
    L = np.eye(n)[:, -1:]
    P = np.asarray(stationary(G, 0.0, L, 1.0, 0.0).P0)
    # Then change the units of time and of x. Solving in the user's units could be ill-conditioned.
    units = (as_positive("std", std) / math.sqrt(P[0, 0]) * rate ** np.arange(n))[:, None]
    G = rate * G * units / units.T
    L = math.sqrt(rate) * units * L
    P = P * units * units.T
    return Model(G, np.zeros(n), L, np.eye(n)[:1], as_positive("R", R, or_zero=True), np.zeros(n), P, t0=None)


def _coefficients(G: ArrayLike, u: ArrayLike, L: ArrayLike, n: int) -> tuple[Array, Array, Array]:
    """G, u and D = L Lᵀ. L has shape (n, m); a number or a vector of n entries stands for a diagonal matrix."""
    u, L = as_array("u", u), as_array("L", L)
    L = L * np.eye(n) if L.shape in ((), (n,)) else L
    if L.ndim != 2 or len(L) != n:
        raise ValueError(f"L must be a number, or have shape ({n},) or ({n}, m); got {L.shape}.")
    return as_matrix("G", G, (n, n)), np.full(n, u) if u.ndim == 0 else as_vector("u", u, n), L @ L.T


def _transitions(G: Array, u: Array, D: Array, gaps: Array, ends: Array) -> Transition:
    """Halve each gap until a Taylor series is exact, then double back. `ends` are the times to blame.

    Van Loan's block exponential holds exp(+G Δt), and so overflows on a long gap. This cannot.
    """
    n = len(G)
    require_memory(len(gaps) * (8 * n * n + 2 * _TERMS), f"{len(gaps):,} times", "Ask for fewer.")
    gaps, which = np.unique(gaps, return_inverse=True)
    # The longest step that the Taylor series can take.
    unit = 0.25 / (max(np.linalg.norm(G, 1), np.linalg.norm(G, np.inf)) or 0.25)
    halvings = np.maximum(np.frexp(gaps / unit)[1], 0)

    # The series are for E = A − I, whose small entries would lose digits beside a 1. Their first terms are
    # Euler's. The moment equations give term k from the last: multiply by −G Δt / k, and for Q add the transpose.
    terms = [(-G * unit, u[:, None] * unit, D * unit)]
    for k in range(2, _TERMS + 1):
        E, c, Q = (-G * (unit / k) @ term for term in terms[-1])
        terms.append((E, c, Q + Q.T))
    powers = np.vander(np.ldexp(gaps / unit, -halvings), _TERMS + 1, increasing=True)[:, 1:]
    E, c, Q = (np.tensordot(powers, np.array(series), 1) for series in zip(*terms))

    # Two equal steps make one with A², A c + c and A Q Aᵀ + Q. The gaps are sorted, so in each round those
    # still to double are the last ones, from `first` on.
    firsts = np.searchsorted(np.where(gaps > 0, halvings, 0), range(halvings.max(initial=0)), "right")
    with np.errstate(all="ignore"):
        for first in firsts:
            A = np.eye(n) + E[first:]
            Q[first:] += A @ Q[first:] @ A.mT
            c[first:] += A @ c[first:]
            E[first:] += A @ E[first:]  # A² − I = E + A E
        broken = ~np.all(np.isfinite(E + Q + c), axis=(1, 2))[which]
    if broken.any():
        raise Diverged(f"The moments are no longer finite at t = {ends[broken][0]:.6g}: the model blows up.")
    return Transition((np.eye(n) + E)[which], c[which, :, 0], ((Q + Q.mT) / 2)[which])


def _through(model: Model, t: ArrayLike, y: ArrayLike, at: ArrayLike | None, smoothing: bool) -> Beliefs:
    """Hand the problem to lesson 07. A time that is only asked about is an observation that is missing."""
    G, u, D = _coefficients(model.G, model.u, model.L, len(as_vector("m0", model.m0)))
    B = np.atleast_2d(as_array("B", model.B))
    B = as_matrix("B", B, (len(B), len(G)))
    clock, times, y = as_record(t, y, len(B))
    own = at is None and (np.diff(np.ravel(clock.read("t", t))) >= 0).all()  # each row answers for itself
    asked = np.r_[times, [] if own else as_vector("at", clock.read("at", t if at is None else at))]
    start = asked.min() if model.t0 is None else as_scalar("t0", clock.read("t0", model.t0))
    if asked.min() < start:
        raise ValueError(f"t and at must not come before the model's t0 = {start:g}, got {asked.min():g}.")
    times = np.concatenate([[start], asked])
    order = np.argsort(times, kind="stable")  # at a tie, the observation comes before the question
    row = np.argsort(order, kind="stable")  # where each of the times stands once they are sorted
    readings = np.full((len(times), len(B)), np.nan)
    readings[row[1 : len(y) + 1]] = y
    A, c, Q = _transitions(G, u, D, gaps=np.diff(times[order]), ends=times[order[1:]])
    roots = as_roots(as_arrays(kalman.Model(A, B, Q, model.R, model.m0, model.P0)))
    means, covs, loglik = beliefs(roots._replace(c=np.ascontiguousarray(c)), readings, smoothing)
    wanted = row[1:] if own else row[len(y) + 1 :]
    return Beliefs(means[wanted], covs[wanted], loglik)
