"""Learning a latent SDE with a neural drift. Lesson 15 builds the amortised estimate of the bound in its cells.

The bound searches for the drift's shape: "amortised" follows Course and Nair (2023), and solves no equation;
"simulated" follows Li et al. (2020), through Euler-Maruyama steps. Then a filter measures the noise (`likelihood`).
"""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.latent_sde.learned import Learned
from course_lib.models.latent_sde.likelihood import Measured
from course_lib.models.latent_sde.windows import Series, prepare
from course_lib.models.latent_sde_costs import Params, estimate
from course_lib.models.linear_sde import Moments
from course_lib.numerics import networks, tape
from course_lib.numerics.optimise import Step, adam
from course_lib.numerics.progress import final, reported
from course_lib.numerics.results import concluded, summary, verdict
from course_lib.numerics.self_check import Check
from course_lib.numerics.validate import Array, Seed, as_count, as_rng, as_vector

__all__ = ["Fit", "Learned", "cost_and_gradient", "fit", "free_energy", "init", "prepare", "train"]

METHODS = ("amortised", "simulated")
HIDDEN = 32
MAX_BATCH = 1024
RESTART, SETTLED = 100, 0.01  # steps, and the nats that they may gain for each observed number


def fit(
    t: Any,
    y: Any,
    sigma: ArrayLike | None = None,
    n_latent: int | None = None,
    method: str = "amortised",
    steps: int = 2000,
    seed: Seed = 0,
    progress: bool = True,
) -> "Fit":
    """Learn the drift, the noise and the path. `prepare` explains the first four arguments."""
    series = prepare(t, y, sigma, n_latent)
    steps = as_count("steps", steps)
    costs = []
    for step in reported(train(series, method, steps, seed=seed), "Training", steps + 1, progress):
        costs.append(step.cost)
    bound = Learned(series, step.params)
    cost = free_energy(step.params, series)
    measured = Measured(series, step.params, series.state_units.standardise(bound.states()[0]))
    model = Learned(series, measured.params, series.state_units.restore(measured.end))
    check = measured.fit.check
    falling = _still_falling(bound, cost, seed)
    converged = not falling and measured.fit.converged
    message = verdict(converged, falling or measured.fit.stopped, check.message)
    return concluded(Fit(model, bound, cost, np.array(costs), converged, message, check, measured))


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """`m` and `s` are the smoothed state at the readings' times `t`. They are computed when first asked for."""

    model: Learned
    bound: Learned  # as the search left it, with too little D
    cost: float  # its C, estimated from every window
    costs: Array  # the noisy estimate at each step
    converged: bool
    message: str
    check: Check
    _measured: Measured

    t = property(lambda self: np.concatenate([run.t for run in self.model.series.runs]))
    m = mean = property(lambda self: np.vstack([path.mean for path in self._paths]))
    s = std = property(lambda self: np.vstack([path.std for path in self._paths]))

    def __repr__(self) -> str:
        return summary("Latent SDE", self.message, {"D": self.model.D, "sigma": self.model.sigma})

    def state(self, t: ArrayLike, run: int = 0) -> Moments:
        """The state at any times from the run's start on, given its readings."""
        return self._beliefs(t, run, smoothing=True)

    def forecast(self, t: ArrayLike, run: int = 0) -> Moments:
        """The state at each time, given the readings up to then. Unlike `model.forecast`, it has the noise."""
        return self._beliefs(t, run, smoothing=False)

    @functools.cached_property
    def _paths(self) -> list[Moments]:
        return [self.state(run.t, k) for k, run in enumerate(self.model.series.runs)]

    def _beliefs(self, t: ArrayLike, run: int, smoothing: bool) -> Moments:
        series = self.model.series
        clock, times, *_ = series.runs[as_count("run", run, minimum=0, maximum=len(series.runs) - 1)]
        at = as_vector("t", clock.read("t", t))
        units = series.state_units
        if (at < times[0]).any():
            raise ValueError(f"t must not come before the run's start, {times[0]:g}; got {at.min():g}.")
        means, covs = self._measured.beliefs(run, (at - times[0]) * series.pace, smoothing)
        return Moments(units.restore(means), covs * np.outer(units.scale, units.scale))


def init(series: Series, method: str = "amortised", seed: Seed = 0) -> Params:
    """Networks that start near the first guess of the state, and near a drift of zero."""
    if method not in METHODS:
        raise ValueError(f'method must be "amortised" or "simulated", got {method!r}.')
    rng = as_rng(seed)
    seen, d = series.guess.shape
    n_y = len(series.scale)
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
    windows = rng.integers(series.n_windows, size=as_count("batch", batch, maximum=MAX_BATCH))
    return tape.value_and_gradient(estimate, params, series, windows, rng)


def train(
    series: Series, method: str = "amortised", steps: int = 2000, batch: int = 16, seed: Seed = 0
) -> Iterator[Step]:
    """Yield the start and each step of Adam, whose rate falls from 0.01 to 0.0002.

    Dense observations would fix the path before the drift had any say in its shape. So for half the steps
    each of the encoder's rows weighs as one observation, and in the next quarter they regain their weight.
    """
    params = init(series, method, seed)
    rng = as_rng(seed, 1)
    done = itertools.count()

    def objective(params: Params) -> tuple[float, Params]:
        lightness = min(max(3 - 4 * next(done) / max(steps, 1), 0), 1)  # 1 up to half way, 0 from 3/4
        return cost_and_gradient(params, series._replace(weight=series.stride**-lightness), rng, batch)

    return adam(objective, params, steps, rate=1e-2, final_rate=2e-4)


def _still_falling(model: Learned, cost: float, seed: Seed) -> str:
    """A falling rate freezes any fit, good or bad. So we restart Adam for a few more steps, on a copy."""
    series = model.series
    rng = as_rng(seed, 2)
    restarted = final(adam(lambda p: cost_and_gradient(p, series, rng), model.params, RESTART, 5e-3, 2e-4))
    gain = cost - free_energy(restarted.params, series)
    if gain < SETTLED * series.counts.sum():
        return ""
    return f"{RESTART} more steps lower C by {gain:.3g}. Raise steps"


def free_energy(params: Params, series: Series) -> float:
    """C from every window, with the same draws for any parameters, and several times over if there are few."""
    rng = np.random.default_rng(0)
    repeats = 1 + 2000 // series.n_windows
    shares = [len(w) * estimate(params, series, np.tile(w, repeats), rng) for w in series.batches()]
    return float(sum(shares) / series.n_windows)
