"""Five classic dynamical systems, and noisy observations of them. A drift maps (..., d) to (..., d).

Call it as drift(x) or as drift(t, x), so that `ode.solve` and `sde.simulate` take it as it is.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.validate import Array, Seed, as_positive, as_rising_times, as_rng, as_vector

SPIRAL = np.array([[-0.1, 2.0], [-2.0, -0.1]])
SPIRAL.flags.writeable = False


def _timeless(drift: Callable[[Array], Array]) -> Callable[..., Array]:
    @functools.wraps(drift)
    def either(t: Any = None, x: Any = None) -> Array:
        return drift(np.asarray(t if x is None else x))

    del either.__wrapped__  # so that its signature is its own
    return either


@_timeless
def spiral(x: Array) -> Array:
    """The cubic spiral: ẋ = −0.1x³ − 2y³, ẏ = 2x³ − 0.1y³. Try it from (2, 0)."""
    return (x * x * x) @ SPIRAL


@_timeless
def lorenz(x: Array) -> Array:
    """Lorenz (1963): ẋ = 10(y − x), ẏ = x(28 − z) − y, ż = xy − 8z/3. Try it from (−8, 7, 27)."""
    u, v, w = x[..., 0], x[..., 1], x[..., 2]
    return np.stack([10 * (v - u), u * (28 - w) - v, u * v - 8 / 3 * w], axis=-1)


@_timeless
def van_der_pol(x: Array) -> Array:
    """Van der Pol's oscillator: ẋ = y, ẏ = (1 − x²)y − x. Try it from (0.5, 0)."""
    u, v = x[..., 0], x[..., 1]
    return np.stack([v, (1 - u * u) * v - u], axis=-1)


@_timeless
def pendulum(x: Array) -> Array:
    """A damped pendulum's angle and angular speed: ẋ = y, ẏ = −sin x − 0.2y. Try it from (2.8, 0)."""
    u, v = x[..., 0], x[..., 1]
    return np.stack([v, -np.sin(u) - 0.2 * v], axis=-1)


@_timeless
def lotka_volterra(x: Array) -> Array:
    """Prey and predators: ẋ = 2x/3 − 4xy/3, ẏ = xy − y. Try it from (0.9, 0.2)."""
    u, v = x[..., 0], x[..., 1]
    return np.stack([2 / 3 * u - 4 / 3 * u * v, u * v - v], axis=-1)


class Observed(NamedTuple):
    t: Array  # (N,)
    x: Array  # (N, d), the true path
    y: Array  # (N, d), what is seen


def observe(
    drift: Callable[[Array], Array], x0: ArrayLike, t: ArrayLike, sigma: float, seed: Seed = 0
) -> Observed:
    """Solve ẋ = drift(x) from x(t[0]) = x0, and add independent N(0, sigma²) noise at the rising times t."""
    times, sigma = as_rising_times("t", t), as_positive("sigma", sigma, or_zero=True)
    x = path(drift, as_vector("x0", x0), times)
    return Observed(times, x, x + sigma * as_rng(seed).normal(size=x.shape))


def path(drift: Callable[[Array], Array], x0: Array, t: Array, rtol: float = 1e-9) -> Array:
    """The solution of ẋ = drift(x), by SciPy alone, so that it can judge the course's own solvers."""
    from scipy.integrate import solve_ivp

    atol = rtol * min(np.abs(x0).max() or 1.0, 0.01)  # a state in tiny units needs a tiny tolerance
    solution = solve_ivp(lambda _, x: drift(x), t[[0, -1]], x0, "DOP853", t, rtol=rtol, atol=atol)
    if not solution.success:
        raise ValueError(f"drift has no solution from x0 up to t = {t[-1]:g}: {solution.message}")
    return np.ascontiguousarray(solution.y.T)
