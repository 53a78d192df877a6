"""The seven systems of Course and Nair's benchmark, each read sparsely and noisily."""

import functools
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from course_lib.data import systems
from course_lib.models import dictionary

x, y, z, w = sp.symbols("x y z w", real=True)
r2 = x**2 + y**2


class System(NamedTuple):
    drift: tuple[Any, ...]
    x0: tuple[float, ...]
    duration: float
    sparse: int  # readings in the sparse case


SYSTEMS = {
    "linear": System((-0.1 * x + 2 * y, -2 * x - 0.1 * y), (2.5, -5), 20, 16),
    "cubic": System((-0.1 * x**3 + 2 * y**3, -2 * x**3 - 0.1 * y**3), (0, -1), 25, 16),
    "Lorenz": System((10 * (y - x), x * (28 - z) - y, x * y - 8 * z / 3), (-8, 7, 27), 10, 64),
    "Hopf": System((x / 2 + y - x * r2, -x + y / 2 - y * r2), (2, 2), 20, 32),
    "Selkov": System((-x + 0.08 * y + x**2 * y, 0.6 - 0.08 * y - x**2 * y), (0.7, 1.25), 30, 32),
    "Duffing": System((y, x - x**3 - 0.35 * y), (3, 2), 20, 32),
    "coupled": System((z, w, -6 * x + 2 * y, 2 * x - 6 * y), (0, 1, 0, 0), 20, 64),
}
CASES = [(name, kind) for kind in ("sparse", "noisy") for name in SYSTEMS] + [("coupled", "positions")]


@functools.cache
def _clean(system: System, kind: str):
    xi = dictionary.polynomials([x, y, z, w][: len(system.x0)], 5)
    count, share = {"sparse": (system.sparse, 0.01), "noisy": (2048, 0.25), "positions": (32, 0.1)}[kind]
    t = np.linspace(0, system.duration, count)
    drift = sp.lambdify([xi.symbols], system.drift)
    path = systems.path(drift, np.array(system.x0, dtype=float), t)[:, : 2 if kind == "positions" else None]
    return t, path, share * np.ptp(path, axis=0) / 2, xi, xi.coefficients(*system.drift)


def draw(name: str, kind: str, seed: int):
    """Times, readings, their noise, the dictionary, and the true coefficients."""
    t, path, sigma, xi, theta = _clean(SYSTEMS[name], kind)
    return t, path + sigma * np.random.default_rng(seed).normal(size=path.shape), sigma, xi, theta


def score(found, theta) -> tuple[int, float]:
    """Terms missed or invented, and the relative error of the coefficients."""
    return int(((found != 0) != (theta != 0)).sum()), float(
        np.linalg.norm(found - theta) / np.linalg.norm(theta)
    )
