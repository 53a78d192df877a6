"""Learning a latent SDE with a neural drift (lesson 15).

"amortised" follows Course and Nair (2023), and solves no equation. "simulated" follows Li et al. (2020),
and differentiates through Euler-Maruyama steps.
"""

import itertools
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models import ode
from course_lib.models.latent_sde.windows import SLOT, Series, prepare
from course_lib.models.latent_sde_costs import (
    Params,
    encode,
    estimate,
    marginals,
    net,
    simulate,
)
from course_lib.numerics import networks, tape
from course_lib.numerics.optimise import Step, adam
from course_lib.numerics.progress import final, reported
from course_lib.numerics.validate import Array, as_array, as_count, as_ordered_times, as_vector

__all__ = ["Fit", "Learned", "cost_and_gradient", "fit", "free_energy", "init", "prepare", "train"]

METHODS = ("amortised", "simulated")
HIDDEN = 32
MAX_BATCH = 1024
RESTART, SETTLED = 100, 0.01  # steps, and the nats that they may gain for each observed number
HORIZON = 30  # of the forecasts that test a fit, in the encoder's rows


class Learned(NamedTuple):
    """Parameters with their series, read in the units of the data. A hidden state has units of its own."""

    series: Series
    params: Params

    @property
    def D(self) -> Array:
        """The diagonal of the diffusion matrix."""
        return np.exp(self.params.log_D) * self._scale**2 * self._pace

    @property
    def sigma(self) -> Array:
        """The standard deviation of the noise in each column of y."""
        return np.exp(self.params.log_sigma) * self.series.scale

    def drift(self, x: ArrayLike) -> Array:
        """f at states of shape (..., d)."""
        return net(self.params.drift, self._standard(x)) * self._scale * self._pace

    def decode(self, x: ArrayLike) -> Array:
        """The mean of y at states of shape (..., d)."""
        x = self._standard(x)
        return self.series.centre + self.series.scale * (
            net(self.params.decoder, x) if self.series.decoded else x
        )

    def states(self, seed: int = 0) -> tuple[Array, Array]:
        """m and s at the times `series.t`. For a simulated posterior, they come from 32 paths a window."""
        series, rng, parts = self.series, np.random.default_rng(seed), []
        for windows in _in_batches(series):
            if self.params.correction:
                paths = simulate(self.params, series, np.tile(windows, 32), rng)[0]
                paths = paths.reshape(32, len(windows), *paths.shape[1:])
                parts.append([paths.mean(axis=0), paths.std(axis=0)])
            else:
                parts.append(list(marginals(series, *encode(self.params, series, series.slots(windows, 1)))))
        # Join the windows. Each starts on the slot where the last one ended, so only the first keeps its start.
        m, s = (np.vstack([w[0, 0], *w[:, 1:]])[: len(series.t)] for w in np.concatenate(parts, axis=1))
        return self._centre + self._scale * m, self._scale * s

    def forecast(self, t: ArrayLike, x0: ArrayLike | None = None) -> Array:
        """States at rising times after the series, by dx/dt = f(x) from x(T) = x0, or else from m(T)."""
        t, end = as_ordered_times("t", t), self.series.t[-1]
        if t[0] < end - 1e-6 / self._pace:
            raise ValueError(f"t must not begin before the series ends, at {end:g}; got {t[0]:g}.")
        x0 = self.states()[0][-1] if x0 is None else as_vector("x0", x0, len(self.params.log_D))
        times = np.r_[end, np.maximum(t, end)]
        return ode.solve(lambda _, x: self.drift(x), x0, times, "rk4", dt=1.001 * SLOT / self._pace)[1:]

    @property
    def _pace(self) -> float:
        """The networks' units of time in one of the user's."""
        return self.series.dt * (len(self.series.t) - 1) / np.ptp(self.series.t)

    @property
    def _centre(self) -> Any:
        return 0.0 if self.series.decoded else self.series.centre

    @property
    def _scale(self) -> Any:
        return 1.0 if self.series.decoded else self.series.scale

    def _standard(self, x: ArrayLike) -> Array:
        """States in the networks' units."""
        x, d = as_array("x", x), len(self.params.log_D)
        if x.shape[-1:] != (d,) or x.size == 0:
            raise ValueError(f"x must hold states, in shape (..., {d}); got {x.shape}.")
        return (x - self._centre) / self._scale


class Fit(NamedTuple):
    model: Learned
    t: Array  # every slot, in order
    m: Array  # (slots, d)
    s: Array
    cost: float  # C, estimated from every window
    costs: Array  # the noisy estimate at each step
    converged: bool


def init(series: Series, method: str = "amortised", seed: int = 0) -> Params:
    """Networks that start near the first guess of the state, and near a drift of zero."""
    if method not in METHODS:
        raise ValueError(f'method must be "amortised" or "simulated", got {method!r}.')
    rng = np.random.default_rng(as_count("seed", seed, minimum=0))
    (seen, d), n_y = series.guess.shape, len(series.scale)
    return Params(
        encoder=networks.init((seen, HIDDEN, 2 * d), rng, 0.1),
        drift=networks.init((d, HIDDEN, HIDDEN, d), rng, 0.1),
        log_D=np.full(d, np.log(0.05)),
        log_sigma=np.log(np.full(n_y, 0.3) if series.sigma is None else series.sigma),
        decoder=networks.init((d, HIDDEN, n_y), rng, 0.1) if series.decoded else (),
        correction=networks.init((d + seen, HIDDEN, HIDDEN, d), rng, 0.1) if method == "simulated" else (),
    )


def cost_and_gradient(
    params: Params, series: Series, rng: np.random.Generator, batch: int = 16
) -> tuple[float, Params]:
    """One step's estimate, from `batch` windows drawn with replacement."""
    if as_count("batch", batch) > MAX_BATCH:
        raise ValueError(f"batch may be at most {MAX_BATCH}, got {batch}.")
    return tape.value_and_gradient(estimate, params, series, rng.integers(series.n_windows, size=batch), rng)


def train(
    series: Series, method: str = "amortised", steps: int = 2000, batch: int = 16, seed: int = 0
) -> Iterator[Step]:
    """Yield the start and each step of Adam, whose rate falls from 0.01 to 0.0002.

    Dense observations would fix the path before the drift had any say in its shape. So for half the steps
    each of the encoder's rows weighs as one observation, and in the next quarter they regain their weight.
    """
    params, rng, done = init(series, method, seed), np.random.default_rng([seed, 1]), itertools.count()

    def objective(params: Params) -> tuple[float, Params]:
        lightness = min(max(3 - 4 * next(done) / max(steps, 1), 0), 1)  # 1 up to half way, 0 from 3/4
        return cost_and_gradient(params, series._replace(weight=series.stride**-lightness), rng, batch)

    return adam(objective, params, steps, rate=1e-2, final_rate=2e-4)


def fit(
    t: ArrayLike,
    y: ArrayLike,
    sigma: ArrayLike | None = None,
    n_latent: int | None = None,
    method: str = "amortised",
    steps: int = 2000,
    seed: int = 0,
    progress: bool = True,
) -> Fit:
    """Learn the drift, the noise and the path. `prepare` explains the first four arguments.

    A fit has converged if more training gains next to nothing, and its drift can follow its own path.
    """
    series, steps, costs = prepare(t, y, sigma, n_latent), as_count("steps", steps), []
    for step in reported(train(series, method, steps, seed=seed), "Training", steps + 1, progress):
        costs.append(step.cost)
    model, cost = Learned(series, step.params), free_energy(step.params, series)
    m, s = model.states()
    complaint = _still_falling(model, cost, seed) or _astray(model, m)
    if complaint:
        warnings.warn(f"The fit has not converged: {complaint}", RuntimeWarning, stacklevel=2)
    return Fit(model, series.t, m, s, cost, np.array(costs), not complaint)


def _still_falling(model: Learned, cost: float, seed: int) -> str:
    """A falling rate freezes any fit, good or bad. So we restart Adam for a few more steps, on a copy."""
    series, rng = model.series, np.random.default_rng([seed, 2])
    restarted = final(adam(lambda p: cost_and_gradient(p, series, rng), model.params, RESTART, 5e-3, 2e-4))
    gain = cost - free_energy(restarted.params, series)
    if gain < SETTLED * series.counts.sum():
        return ""
    return f"{RESTART} more steps lower C by {gain:.3g}. Raise steps."


def _astray(model: Learned, m: Array) -> str:
    """C sees only short steps, so a drift that stalls at one point of a cycle costs little. A long run tells.

    Noise spoils any forecast, so we compare with a linear one, from the path now and a little earlier.
    """
    x, stride = model._standard(m), model.series.stride
    rows = min(HORIZON, len(x) // (3 * stride))
    lag, ahead = stride * (rows // 6), stride * rows
    now = np.unique(np.linspace(2 * lag, len(x) - ahead - 1, 200).astype(int))
    known, future = np.c_[x[now], x[now - lag], x[now - 2 * lag], np.ones(len(now))], x[now + ahead]
    if len(now) < 4 * known.shape[1]:  # the regression would know so few by heart
        return ""
    linear = known @ np.linalg.lstsq(known, future)[0]
    free = ode.unroll(
        ode.rk4_step, lambda _, x: net(model.params.drift, x), x[now], SLOT * np.arange(rows + 1)
    )
    ours, theirs = (np.mean((guess - future) ** 2) / x.var(axis=0).mean() for guess in (free[-1], linear))
    if ours < 2 * theirs + 0.1:  # a forecast that never fades to the mean may fairly be twice as bad
        return ""
    return (
        f"left to itself for {ahead} slots, the drift strays from the path (its squared error is {ours:.0%} of "
        f"the variance, and a linear forecast's {theirs:.0%}). Try another seed, more steps or more hidden states."
    )


def _in_batches(series: Series) -> list[Any]:
    return np.array_split(np.arange(series.n_windows), 1 + series.n_windows // 64)


def free_energy(params: Params, series: Series) -> float:
    """C from every window, with the same draws for any parameters, and several times over if there are few."""
    rng, repeats = np.random.default_rng(0), 1 + 2000 // series.n_windows
    shares = [len(w) * estimate(params, series, np.tile(w, repeats), rng) for w in _in_batches(series)]
    return float(sum(shares) / series.n_windows)
