"""SDEs with known parameters, and records drawn from them, on which the fits of Part III are tested."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

DRAWS = 20  # simulated together


class Known(NamedTuple):
    """A model in the form that `sde.fit` takes. The parameter "L" scales its noise, so D is L²."""

    drift: Callable
    diffusion: Callable
    truth: dict
    x0: tuple
    span: float
    readings: int
    sigma: float
    observe: Any = None
    substeps: int = 20

    @property
    def t(self):
        return self.span / self.readings * np.arange(self.readings)

    def draw(self, seed):
        """The times, the true path (N, d), and its readings (N, N_y)."""
        x = _paths(self._replace(truth=tuple(self.truth.items())), seed // DRAWS)[:, seed % DRAWS].copy()
        shown = np.reshape(self.observe(x, self.truth), (len(x), -1)) if self.observe else x
        return self.t, x, shown + self.sigma * np.random.default_rng([1, seed]).normal(size=shown.shape)

    def guess(self, seed):
        """Every parameter 30% too large or too small."""
        rng = np.random.default_rng([2, seed])
        return {name: value * rng.choice([0.7, 1.3]) for name, value in self.truth.items()}


@functools.cache
def _paths(system, batch):
    """Heun's rule for the drift and Itô's for the noise, in NumPy alone."""
    p, rng = dict(system.truth), np.random.default_rng([0, batch])
    dt = system.span / system.readings / system.substeps
    x = np.tile(np.array(system.x0, float), (DRAWS, 1))
    paths = []
    for k in range(system.readings * system.substeps):
        if k % system.substeps == 0:
            paths.append(x)
        t = np.full(DRAWS, k * dt)
        kick = system.diffusion(t, x, p) * np.sqrt(dt) * rng.normal(size=x.shape)
        f = system.drift(t, x, p)
        x = x + (f + system.drift(t + dt, x + f * dt + kick, p)) * dt / 2 + kick
    return np.array(paths)


def ou(t, x, p):
    return p["rate"] * (p["mean"] - x)


def double_well(t, x, p):
    return p["a"] * x - p["b"] * x * x * x


def rotating(t, x, p):
    return x @ np.array([[-p["damping"], p["w"]], [-p["w"], -p["damping"]]])


def van_der_pol(t, x, p):
    u, v = x.T
    return np.stack([v, p["mu"] * (1 - u * u) * v - p["k"] * u], axis=-1)


def pendulum(t, x, p):
    return np.stack([x[:, 1], -p["g"] * np.sin(x[:, 0]) - p["friction"] * x[:, 1]], axis=-1)


def constant(t, x, p):
    return p["L"]


def square_root(t, x, p):
    return p["L"] * np.sqrt(np.maximum(x, 0))


def on_the_speed(t, x, p):
    return np.array([0, p["L"]])


def position(x, p):
    return x[:, 0]


SYSTEMS = {
    "ou": Known(ou, constant, {"rate": 1.0, "mean": 0.5, "L": 1.0}, (0.0,), 100, 1000, 0.05),
    "double_well": Known(double_well, constant, {"a": 1.0, "b": 1.0, "L": 0.7}, (1.0,), 100, 1000, 0.05),
    "rotating": Known(rotating, constant, {"damping": 0.5, "w": 3.0, "L": 1.0}, (1.0, 0.0), 20, 200, 0.1),
    "van_der_pol": Known(van_der_pol, constant, {"mu": 1.0, "k": 1.0, "L": 0.3}, (2.0, 0.0), 60, 600, 0.1),
    "cir": Known(ou, square_root, {"rate": 1.0, "mean": 1.0, "L": 0.5}, (1.0,), 100, 1000, 0.05),
    "pendulum": Known(
        pendulum, on_the_speed, {"g": 4.0, "friction": 0.3, "L": 0.5}, (2.0, 0.0), 60, 600, 0.05, position
    ),
}
