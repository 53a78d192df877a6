"""A latent ODE (lesson 10), trained on the tape by the evidence lower bound.

    z(0) ~ N(0, I)        dz/dt = f(z)        y_n = decode(z(t_n)) + N(0, diag(noise²))

An RNN reads a series and its times backwards, and returns q(z(0)) = N(m, diag(s²)).
`encode`, `generate` and `negative_elbo` work in standard units: times in [0, 1], and y of spread 1.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models import ode
from course_lib.models.latent_ode.irregular import Units, as_irregular
from course_lib.numerics import networks, optimise, tape
from course_lib.numerics.networks import Layers
from course_lib.numerics.progress import final, reported
from course_lib.numerics.validate import Array, as_count, as_vector

GRID = np.linspace(0, 1, 13)  # the solver's steps: enough for a turn or two in the data's span
PACE = 3.0  # the speed of z, and the spread of the encoder's clock, when the weights are of order one
BATCH = 32


class Params(NamedTuple):
    reader: Layers  # the encoder's input weights and bias
    memory: Array  # its recurrent weights
    head: Layers  # from its last state to m and log s
    field: Layers
    decoder: Layers
    log_noise: Array


def init(n_y: int, n_z: int = 4, decoder: str = "linear", seed: int = 0) -> Params:
    """Random weights. The decoder is "linear" (B z + bias), or "nonlinear" with one tanh layer."""
    n_y, n_z, rng = as_count("n_y", n_y), as_count("n_z", n_z), np.random.default_rng(seed)
    if decoder not in ("linear", "nonlinear"):
        raise ValueError(f"decoder must be 'linear' or 'nonlinear', got {decoder!r}.")
    reader = networks.init((n_y + 2, 32), rng, last_scale=0.5)
    ((W, bias),) = networks.init((32, 2 * n_z), rng, last_scale=0.3)
    head = [(W, bias - np.repeat([0, 1], n_z))]  # a narrow q, so that z says something from the first step
    (W, bias), last = networks.init((n_z, 16, n_z), rng, last_scale=1.5)
    field = [(0.3 * W, bias), last]  # almost linear
    sizes = (n_z, n_y) if decoder == "linear" else (n_z, 16, n_y)
    return Params(reader, 0.8 * np.eye(32), head, field, networks.init(sizes, rng), np.full(n_y, np.log(0.2)))


def encode(params: Params, t: Array, y: Array) -> tuple[Any, Any]:
    """m and log s of q(z(0)), for times t (series, N) and observations y (series, N, N_y)."""
    x = np.dstack([y, PACE * (t - 0.5), PACE * np.diff(t, prepend=0)])  # what, when, and the gap before
    h = np.zeros((len(t), len(params.memory)))
    for n in reversed(range(t.shape[1])):
        h = tape.tanh(h @ params.memory + networks.apply(params.reader, x[:, n]))
    both = networks.apply(params.head, h).reshape(len(t), 2, -1)
    return both[:, 0], both[:, 1]


def field(params: Params, t: float, z: Any) -> Any:
    """dz/dt at each row of z. It does not depend on t."""
    return PACE * networks.apply(params.field, z)


def generate(params: Params, z0: Any, t: Array) -> Any:
    """The decoded paths from z0 (series, N_z), each at its own times t (series, N)."""
    from scipy.interpolate import CubicSpline

    path = tape.stack(ode.unroll(ode.rk4_step, partial(field, params), z0, GRID), axis=1)
    weights = CubicSpline(GRID, np.eye(len(GRID)))(t)  # interpolation is linear in the path
    return networks.apply(params.decoder, weights @ path)


def negative_elbo(params: Params, t: Array, y: Array, eps: Array) -> Any:
    """An estimate of -ELBO per series, from one standard normal draw eps (series, N_z) for each."""
    m, log_s = encode(params, t, y)
    s = tape.exp(log_s)
    miss = (y - generate(params, m + s * eps, t)) / tape.exp(params.log_noise)
    misfit = (0.5 * miss * miss + params.log_noise + 0.5 * np.log(2 * np.pi)).sum()
    kl = (0.5 * (m * m + s * s - 1) - log_s).sum()
    return (misfit + kl) / len(t)


class Posterior(NamedTuple):
    m: Array
    s: Array


class Fit(NamedTuple):
    """A model after `iteration` updates. `cost` is -ELBO per observation of one batch, in standard units.

    The methods take many series, t (series, N) and y (series, N, N_y), or one without the first axis.
    """

    params: Params
    units: Units
    iteration: int
    cost: float

    @property
    def noise(self) -> Array:
        """The learned standard deviation of each coordinate's noise."""
        return self.units.scale * np.exp(self.params.log_noise)

    def posterior(self, t: ArrayLike, y: ArrayLike) -> Posterior:
        """q of the state at the earliest time of the training data."""
        times, seen = as_irregular(t, y, len(self.noise))
        m, log_s = encode(self.params, self.units.times(times), self.units.standardise(seen))
        shape = (*np.shape(t)[:-1], -1)
        return Posterior(m.reshape(shape), np.exp(log_s).reshape(shape))

    def states(self, z0: ArrayLike, times: ArrayLike) -> Array:
        """The hidden paths (..., len(times), N_z) from z0 (..., N_z), at times in rising order."""
        when, n_z = self.units.times(as_vector("times", times)), len(self.params.field[0][0])
        if np.shape(z0)[-1:] != (n_z,):
            raise ValueError(f"z0 must have shape (..., {n_z}), got {np.shape(z0)}.")
        if when.size == 0 or (np.diff(when) < 0).any():
            raise ValueError("times must hold at least one time, and be in rising order.")
        solve = partial(ode.solve, partial(field, self.params), method="rk4", dt=GRID[1])
        first = solve(z0, [0, when[0]])[1]  # z0 belongs to time 0, which need not be among the times
        return np.moveaxis(solve(first, when), 0, -2)

    def decode(self, z: Array) -> Array:
        """The noiseless observation of each row of z."""
        return self.units.restore(networks.apply(self.params.decoder, z))

    def predict(self, t: ArrayLike, y: ArrayLike, times: ArrayLike) -> Array:
        """The decoded path from q's mean, of shape (series, len(times), N_y)."""
        return self.decode(self.states(self.posterior(t, y).m, times))

    def sample(self, t: ArrayLike, y: ArrayLike, times: ArrayLike, n_paths: int = 50, seed: int = 0) -> Array:
        """Decoded paths from draws of q, of shape (n_paths, series, len(times), N_y)."""
        m, s = self.posterior(t, y)
        if as_count("n_paths", n_paths) * m.size * np.size(times) > 10**8:
            raise ValueError("n_paths is too large: the paths would hold over 10⁸ numbers.")
        eps = np.random.default_rng(seed).normal(size=(n_paths, *m.shape))
        return self.decode(self.states(m + s * eps, times))


def train(
    t: ArrayLike, y: ArrayLike, decoder: str = "linear", n_z: int = 4, steps: int = 1000, seed: int = 0
) -> Iterator[Fit]:
    """Adam on random batches of series. One batch in four is thinned, so the encoder meets short series."""
    times, seen = as_irregular(t, y)
    units = Units.of(times, seen)
    times, seen = units.times(times), units.standardise(seen)
    (n_series, n_points, n_y), rng = seen.shape, np.random.default_rng([seed, 1])
    kept = n_points

    def objective(params: Params) -> tuple[float, Params]:
        nonlocal kept
        kept = int(rng.integers(1, n_points + 1)) if rng.random() < 0.25 else n_points
        rows = rng.integers(n_series, size=(BATCH, 1))
        shuffled = rng.random((BATCH, n_points)).argsort()
        batch = rows, np.sort(shuffled[:, :kept])  # `kept` random points of each series, in time order
        eps = rng.normal(size=(BATCH, n_z))
        return tape.value_and_gradient(negative_elbo, params, times[batch], seen[batch], eps)

    start = init(n_y, n_z, decoder, seed)
    for step in optimise.adam(objective, start, steps, rate=0.008, final_rate=0.0005, max_norm=5 * n_points):
        yield Fit(step.params, units, step.iteration, step.cost / kept)


def fit(
    t: ArrayLike,
    y: ArrayLike,
    decoder: str = "linear",
    n_z: int = 4,
    steps: int = 1000,
    seed: int = 0,
    progress: bool = True,
) -> Fit:
    """Learn from series y (series, N, N_y) at times t (series, N): the last state of `train`.

    Warns if what the fitted paths leave over does not look like noise. A trial of under 10 steps is not judged.
    """
    total = as_count("steps", steps, minimum=0) + 1
    last = final(reported(train(t, y, decoder, n_z, steps, seed), "Fitting", total, progress))
    times, seen = (part[:256] for part in as_irregular(t, y))
    times, seen = last.units.times(times), last.units.standardise(seen)
    miss = seen - generate(last.params, encode(last.params, times, seen)[0], times)
    # Noise is new at each reading, while a path that is wrong stays wrong from one reading to the next.
    lasting = (miss[:, 1:] * miss[:, :-1]).sum() / max(miss[:, 1:].size, 1)
    if steps >= 10 and lasting > max(0.2 * (miss * miss).mean(), 0.01):
        warnings.warn(
            f"The fit has not converged: beyond the noise, its paths miss {lasting:.0%} of the variance. "
            "Raise steps or n_z. If the series hold more than a turn or two, cut them into pieces.",
            RuntimeWarning,
            stacklevel=2,
        )
    return last
