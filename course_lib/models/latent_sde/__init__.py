"""Learning a latent SDE with a neural drift. Lesson 15 builds the amortised estimate of the bound in its cells.

The bound searches for the drift's shape: "amortised" follows Course and Nair (2023), and solves no equation;
"simulated" follows Li et al. (2020), through Euler-Maruyama steps. Then a filter measures the noise (`likelihood`).
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models import ode
from course_lib.models.latent_sde.likelihood import Measured, last_inputs
from course_lib.models.latent_sde.trends import widened
from course_lib.models.latent_sde.windows import SLOT, Series, prepare
from course_lib.models.latent_sde_costs import Params, encode, estimate, net
from course_lib.models.linear_sde import Moments
from course_lib.numerics import networks, tape
from course_lib.numerics.optimise import Step, adam
from course_lib.numerics.progress import final, reported
from course_lib.numerics.results import concluded, summary, verdict
from course_lib.numerics.self_check import Check
from course_lib.numerics.validate import Array, Seed, as_array, as_count, as_ordered_times, as_rng, as_vector

METHODS = ("amortised", "simulated")
HIDDEN, MAX_BATCH = 32, 1024
FEW_SENSORS = 6  # for each state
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
    each of the encoder's rows weighs as one observation by a few sensors. In the next quarter all regain their weight.
    """
    params = init(series, method, seed)
    rng = as_rng(seed, 1)
    done = itertools.count()
    density = series.stride * max(1, len(series.scale) / (FEW_SENSORS * len(params.log_D)))

    def objective(params: Params) -> tuple[float, Params]:
        lightness = min(max(3 - 4 * next(done) / max(steps, 1), 0), 1)  # 1 up to half way, 0 from 3/4
        return cost_and_gradient(params, series._replace(weight=density**-lightness), rng, batch)

    return adam(objective, params, steps, rate=1e-2, final_rate=2e-4)


def free_energy(params: Params, series: Series) -> float:
    """C from every window, with the same draws for any parameters, and several times over if there are few."""
    rng = np.random.default_rng(0)
    windows = np.tile(np.arange(series.n_windows), 1 + 2000 // series.n_windows)
    batches = np.array_split(windows, 1 + len(windows) // 64)
    return float(sum(len(batch) * estimate(params, series, batch, rng) for batch in batches) / len(windows))


@dataclass(frozen=True, repr=False, eq=False)
class Learned:
    """Parameters with their series. `D` is the diffusion's diagonal, and `sigma` the noise in each column of y."""

    series: Series
    params: Params
    end: Array | None = None  # the last state, if a filter has found it

    D = property(lambda self: np.exp(self.params.log_D) * self.series.state_units.scale**2 * self.series.pace)
    sigma = property(lambda self: np.exp(self.params.log_sigma) * self.series.scale)

    def drift(self, x: ArrayLike) -> Array:
        """f at states of shape (..., d)."""
        return net(self.params.drift, self._standard(x)) * self.series.state_units.scale * self.series.pace

    def decode(self, x: ArrayLike) -> Array:
        """The mean of y at states of shape (..., d)."""
        shown = net(self.params.decoder, self._standard(x)) if self.series.decoded else self._standard(x)
        return self.series.centre + self.series.scale * shown

    def states(self) -> tuple[Array, Array]:
        """The encoder's m and s at the times `series.t`."""
        series = self.series
        batches = np.array_split(np.arange(-1, len(series.t) + 1), 1 + len(series.t) // 1000)
        c = np.hstack([encode(self.params, series, slots) for slots in batches])
        m, log_s = (c[:, :-2] + 4 * c[:, 1:-1] + c[:, 2:]) / 6  # three bumps reach each slot
        return series.state_units.restore(m), series.state_units.scale * np.exp(log_s)

    def forecast(self, t: ArrayLike, x0: ArrayLike | None = None) -> Array:
        """States at rising times after the series, by dx/dt = f(x) from x(T) = x0, or else from m(T)."""
        run = self.series.runs[-1]
        t = as_ordered_times("t", run.clock.read("t", t))
        if t[0] < run.t[-1] - 1e-6 / self.series.pace:
            raise ValueError(f"t must not begin before the series ends, at {run.t[-1]:g}; got {t[0]:g}.")
        if x0 is None:
            x0 = self.states()[0][-1] if self.end is None else self.end
        x0 = as_vector("x0", x0, len(self.params.log_D))
        times = np.r_[run.t[-1], np.maximum(t, run.t[-1])]
        return ode.solve(lambda _, x: self.drift(x), x0, times, "rk4", dt=1.001 * SLOT / self.series.pace)[1:]

    def _standard(self, x: ArrayLike) -> Array:
        x = as_array("x", x)
        if x.shape[-1:] != self.params.log_D.shape or x.size == 0:
            raise ValueError(f"x must hold states, in shape (..., {len(self.params.log_D)}); got {x.shape}.")
        return self.series.state_units.standardise(x)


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

    def signal(self, t: ArrayLike, run: int = 0) -> Moments:
        """y without its noise, given the run's readings. Behind a decoder, this doubts the decoder too."""
        m, P = self.state(t, run)
        series, params = self.model.series, self.model.params
        if not series.decoded:
            return Moments(m, P)
        p, U = np.linalg.eigh(P)
        axes = np.sqrt(m.shape[1] * np.abs(p))[..., None] * U.mT
        shown = self.model.decode(m[:, None] + np.hstack([axes, -axes]))
        off = shown - shown.mean(axis=1, keepdims=True)
        # The last layer is a linear regression, and its weights have a prior of variance 1.
        _, s, Vh = np.linalg.svd(last_inputs(params.decoder, self._measured.path), full_matrices=False)
        precisions = 1 + np.outer(s, np.exp(-params.log_sigma)) ** 2
        doubt = (last_inputs(params.decoder, m) @ Vh.T) ** 2 @ (1 / precisions)
        covs = off.mT @ off / off.shape[1] + doubt[:, None] * np.diag(series.scale**2)
        # A decoder flattens out beyond the path, so it cannot continue a trend, and the rival may have all the weight.
        return self._widened(Moments(shown.mean(axis=1), covs), t, run, self.model.decode, 1.0)

    @cached_property
    def _paths(self) -> list[Moments]:
        return [self.state(run.t, k) for k, run in enumerate(self.model.series.runs)]

    def _elapsed(self, t: ArrayLike, run: int) -> Array:
        """Times as the networks count them, from the run's start."""
        series = self.model.series
        clock, times, *_ = series.runs[as_count("run", run, minimum=0, maximum=len(series.runs) - 1)]
        at = (as_vector("t", clock.read("t", t)) - times[0]) * series.pace
        if (at < 0).any():
            raise ValueError(f"t must not come before the run's start, {times[0]:g}.")
        return at

    def _widened(
        self, belief: Moments, t: ArrayLike, run: int, show: Callable[[Array], Array], most: float
    ) -> Moments:
        """A belief about show(state), with the doubt of its trends."""
        series, pieces, x = self.model.series, self._measured.pieces, self._measured.path
        at, runs = self._elapsed(t, run), []
        if not (at > max(piece.t[-1] for piece in pieces if piece.run == run)).any():
            return belief
        for k in range(len(series.runs)):
            _, times, _, paths = zip(*(piece for piece in pieces if piece.run == k))
            runs.append((np.concatenate(times), show(series.state_units.restore(np.vstack(paths)))))
        slopes = np.linalg.lstsq(x - x.mean(axis=0), show(series.state_units.restore(x)))[0]
        return widened(belief, at, run, runs, np.exp(self.model.params.log_D) @ slopes**2, most)

    def _beliefs(self, t: ArrayLike, run: int, smoothing: bool) -> Moments:
        """Each time belongs to the last piece of the run that starts by then."""
        at, d = self._elapsed(t, run), len(self.model.D)
        means, covs = np.empty((len(at), d)), np.empty((len(at), d, d))
        belief = self._measured.doubting.state if smoothing else self._measured.doubting.forecast
        left = np.ones(len(at), bool)
        for k, piece in reversed(list(enumerate(self._measured.pieces))):
            if piece.run == run and (own := left & (at >= piece.t[0])).any():
                means[own], covs[own] = belief(at[own], k)
                left &= ~own
        units = self.model.series.state_units
        found = Moments(units.restore(means), covs * np.outer(units.scale, units.scale))
        return self._widened(found, t, run, lambda x: x, 0.5)
