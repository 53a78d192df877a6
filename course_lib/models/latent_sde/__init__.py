"""Learning a latent SDE with a neural drift. Lesson 15 builds the amortised estimate of the bound in its cells.

The bound searches for the drift's shape: "amortised" follows Course and Nair (2023), and solves no equation;
"simulated" follows Li et al. (2020), through Euler-Maruyama steps. Then a filter measures the noise (`likelihood`).
"""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.latent_sde.fitted import Fit, Learned
from course_lib.models.latent_sde.likelihood import Measured
from course_lib.models.latent_sde.windows import Series, prepare
from course_lib.models.latent_sde_costs import Params, estimate
from course_lib.numerics import networks, tape
from course_lib.numerics.optimise import Step, adam
from course_lib.numerics.progress import final, reported
from course_lib.numerics.results import concluded, verdict
from course_lib.numerics.validate import Seed, as_count, as_rng

METHODS = ("amortised", "simulated")
HIDDEN, MAX_BATCH = 32, 1024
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
) -> Fit:
    """Learn the drift, the noise and the path. `prepare` explains the first four arguments."""
    series = prepare(t, y, sigma, n_latent)
    steps = as_count("steps", steps)
    costs = []
    for step in reported(train(series, method, steps, seed=seed), "Training", steps + 1, progress):
        costs.append(step.cost)
    bound = Learned(series, step.params)
    cost = free_energy(step.params, series)
    # A falling rate freezes any fit, good or bad. So we restart Adam for a few more steps, on a copy.
    objective = partial(cost_and_gradient, series=series, rng=as_rng(seed, 2))
    gain = cost - free_energy(final(adam(objective, step.params, RESTART, 5e-3, 2e-4)).params, series)
    settled = bool(gain < SETTLED * series.counts.sum())

    measured = Measured(series, step.params, series.state_units.standardise(bound.states()[0]))
    best = measured.fit
    end = best.forecast(measured.sample[-1].t[-1:], len(measured.sample) - 1).mean[0]
    model = Learned(series, measured.params, series.state_units.restore(end))
    converged = settled and best.converged
    stopped = best.stopped if settled else f"{RESTART} more steps lower C by {gain:.3g}. Raise steps"
    message = verdict(converged, stopped, best.check.message)
    return concluded(Fit(model, bound, cost, np.array(costs), converged, message, best.check, measured))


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


def free_energy(params: Params, series: Series) -> float:
    """C from every window, with the same draws for any parameters, and several times over if there are few."""
    rng = np.random.default_rng(0)
    windows = np.tile(np.arange(series.n_windows), 1 + 2000 // series.n_windows)
    batches = np.array_split(windows, 1 + len(windows) // 64)
    return float(sum(len(batch) * estimate(params, series, batch, rng) for batch in batches) / len(windows))
