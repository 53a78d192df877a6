"""The networks of a latent ODE, and its bound. Units are standard: times from 0 to 1, and y of spread 1."""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from course_lib.models.latent_ode.irregular import was_read
from course_lib.models.neural_ode import rk4_network
from course_lib.numerics import networks, tape
from course_lib.numerics.networks import Layers
from course_lib.numerics.validate import Array, Seed, as_count, as_rng

STEPS = 20  # of the solver, in a unit of time: enough for the turn or two that training can find
PACE = 3.0  # the speed of z, and the spread of the encoder's clock, when the weights are of order one


class Params(NamedTuple):
    reader: Layers  # the encoder's input weights and bias
    memory: Array  # its recurrent weights
    head: Layers  # from its last state to m and log s
    field: Layers
    decoder: Layers
    log_noise: Array


def init(n_y: int, n_z: int = 4, decoder: str = "linear", seed: Seed = 0) -> Params:
    """Random weights. The decoder is "linear" (B z + bias), or "nonlinear" with one tanh layer."""
    n_y, n_z = as_count("n_y", n_y), as_count("n_z", n_z, maximum=32)
    if decoder not in ("linear", "nonlinear"):
        raise ValueError(f"decoder must be 'linear' or 'nonlinear', got {decoder!r}.")
    rng = as_rng(seed)
    reader = networks.init((n_y + 2, 32), rng, last_scale=0.5)
    ((W, bias),) = networks.init((32, 2 * n_z), rng, last_scale=0.3)
    head = [(W, bias - np.repeat([0, 1], n_z))]  # a narrow q, so that z says something from the first step
    (W, bias), last = networks.init((n_z, 16, n_z), rng, last_scale=1.5)
    field = [(0.3 * W, bias), last]  # almost linear
    sizes = (n_z, n_y) if decoder == "linear" else (n_z, 16, n_y)
    return Params(reader, 0.8 * np.eye(32), head, field, networks.init(sizes, rng), np.full(n_y, np.log(0.2)))


def encode(params: Params, t: Array, y: Array) -> tuple[Any, Any]:
    """m and log s of q(z(0)), for times t (series, N) and observations y (series, N, N_y)."""
    x = np.dstack([np.nan_to_num(y), PACE * (t - 0.5), PACE * np.diff(t, prepend=0)])  # what, when, the gap
    drive = was_read(y)[..., None] * networks.apply(params.reader, x)  # a short series ends in NaN
    h = np.zeros((len(t), len(params.memory)))
    for n in reversed(range(t.shape[1])):
        h = tape.tanh(h @ params.memory + drive[:, n])
    both = networks.apply(params.head, h).reshape(len(t), 2, -1)
    return both[:, 0], both[:, 1]


def negative_elbo(params: Params, t: Array, y: Array, eps: Array) -> Any:
    """An estimate of -ELBO per series, from one standard normal draw eps (series, N_z) for each."""
    m, log_s = encode(params, t, y)
    s = tape.exp(log_s)
    kl = (0.5 * (m * m + s * s - 1) - log_s).sum(1)
    paths = generate(params, m + s * eps, t)
    return (misfit(params, y, misses(params, y, paths)) + kl).mean()


def misses(params: Params, y: Array, paths: Any) -> Any:
    """y less the paths, over the noise, and 0 where y is missing: (..., series, N N_y)."""
    miss = (np.nan_to_num(y) - paths) * (np.isfinite(y) * tape.exp(-params.log_noise))
    return miss.reshape(*miss.shape[:-2], -1)


def misfit(params: Params, y: Array, miss: Any) -> Any:
    """−log p(y | z) of each series, from its `misses`."""
    return 0.5 * (miss * miss).sum(-1) + np.isfinite(y).sum(1) @ (params.log_noise + 0.5 * np.log(2 * np.pi))


def generate(params: Params, z0: Any, t: Array) -> Any:
    """The decoded paths from z0 (..., series, N_z), each series at its own times t (series, N)."""
    steps = max(STEPS, int(np.ceil(STEPS * t.max() - 1e-9)))
    starts = z0.reshape(-1, z0.shape[-1])
    path = solve(params, starts, np.full((steps, len(starts)), 1 / STEPS))
    weights = _interpolation(steps, t.astype(float).tobytes()).reshape(*t.shape, -1)
    return networks.apply(params.decoder, weights @ path.reshape(*z0.shape[:-1], steps + 1, -1))


def solve(params: Params, z0: Any, dt: Array) -> Any:
    """RK4 on dz/dt = PACE × field(z), as one operation on the tape: (rows, steps + 1, N_z) for dt (steps, rows)."""
    inputs = *params.field[0], *params.field[1], z0
    W1, bias1, W2, bias2, start = (np.array(tape.value(part), order="C") for part in inputs)
    W1 = np.vstack([W1, bias1])
    on_tape = any(isinstance(part, tape.Node) for part in inputs)
    path, v, u, h = rk4_network.forward(W1, W2, bias2, False, start, PACE * dt, on_tape)

    def shares(dC_dpath: Array) -> list[Array]:
        direct = np.array(dC_dpath[:, 1:].swapaxes(0, 1), order="C")
        dC_dW1, dC_dW2, dC_dbias2, lam = rk4_network.backward(W1, W2, False, PACE * dt, v, u, h, direct)
        return [dC_dW1[:-1], dC_dW1[-1], dC_dW2, dC_dbias2, lam + dC_dpath[:, 0]]

    return tape.record_jointly(path.swapaxes(0, 1), inputs, shares)


@functools.lru_cache(1)
def _interpolation(steps: int, times: bytes) -> Array:
    """A spline is linear in the path that it joins. These are its weights, kept while the times are the same."""
    return _spline(steps)(np.frombuffer(times))


@functools.cache
def _spline(steps: int) -> CubicSpline:
    return CubicSpline(np.arange(steps + 1) / STEPS, np.eye(steps + 1))
