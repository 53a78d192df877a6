"""A latent ODE. Lesson 10 builds its bound for one hidden number, and refines q by hand for one series.

    z(0) ~ N(0, I)        dz/dt = f(z)        y_n = decode(z(t_n)) + N(0, diag(noise²))

An RNN reads a series backwards and guesses q(z(0)) (`bound`). Kalman updates make that guess the best Gaussian
for the series. Training is Adam on the bound, then Gauss-Newton with the refined q (`refinement`).
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from course_lib.models.latent_ode import refinement
from course_lib.models.latent_ode.bound import STEPS, Params, encode, generate, init, negative_elbo, solve
from course_lib.models.latent_ode.irregular import Window, was_read
from course_lib.models.latent_ode.refinement import NUDGE, Belief, infer, moved
from course_lib.numerics import networks, optimise, tape
from course_lib.numerics.clock import subdivide
from course_lib.numerics.limits import require_memory
from course_lib.numerics.progress import final, reported
from course_lib.numerics.results import concluded, summary, verdict
from course_lib.numerics.self_check import Check, check_errors
from course_lib.numerics.trees import map_leaves
from course_lib.numerics.validate import Array, Seed, as_array, as_count, as_rng

__all__ = ["Fit", "Params", "Posterior", "encode", "fit", "generate", "init", "negative_elbo", "train"]

BATCH, POINTS = 32, 60  # the series in a step of Adam, and the most points that it takes of each
SETTLED = 0.005  # the nats for each observed number that three Gauss-Newton steps may gain
LONGEST = 20  # a new series, in lengths of the training window


def fit(
    t: ArrayLike,
    y: ArrayLike,
    decoder: str = "linear",
    n_z: int = 4,
    steps: int = 1000,
    seed: Seed = 0,
    progress: bool = True,
) -> "Fit":
    """Learn from series y (series, N, N_y) at times t (series, N), or from lists with an array for each."""
    return concluded(final(reported(train(t, y, decoder, n_z, steps, seed), "Fitting", None, progress)))


def train(
    t: ArrayLike, y: ArrayLike, decoder: str = "linear", n_z: int = 4, steps: int = 1000, seed: Seed = 0
) -> Iterator["Fit"]:
    """Every state of `fit`: `steps` of Adam, a Gauss-Newton step for each 25 at most, and the encoder's catching up."""
    steps = as_count("steps", steps, minimum=0)
    rng = as_rng(seed, 1)
    window, t, y = Window.of(t, y)
    params = init(y.shape[2], n_z, decoder, seed)
    floats = y.size * 40 * n_z + 4 * y[:32].size * len(refinement.weights_of(params))
    require_memory(floats, f"Fitting y of shape {y.shape}", "Use fewer series, points or columns.")
    count = itertools.count()
    costs = [np.inf] * 3

    for step in _adam(params, t, y, steps, rng):
        yield Fit(step.params, window, next(count), step.cost)
    for polished, q in itertools.islice(refinement.polish(step.params, t, y), 1 + steps // 25):
        costs.append(q.cost.sum() / np.isfinite(y).sum())
        if costs[-1] == min(costs):
            params = polished
        yield Fit(params, window, next(count), cost := min(costs))
        if converged := bool(min(costs[:-3]) - cost < SETTLED):
            break
    for step in _adam(params, t, y, steps // 4, rng, encoder_only=True):
        yield Fit(step.params, window, next(count), cost)

    q = infer(step.params, t, y)
    errors = np.where(np.isnan(y), np.nan, refinement.innovations(q).reshape(y.shape))
    check = check_errors([run[read] for run, read in zip(errors, was_read(y))])
    advice = check.message and "Raise n_z; or, if series hold more than a turn or two, cut them into pieces."
    stopped = "more steps gain next to nothing" if converged else "the cost was still falling. Raise steps"
    message = verdict(converged, stopped, check.message, advice)
    root = np.linalg.inv(np.linalg.cholesky(refinement.curvature(step.params, t, y, q)))
    yield Fit(step.params, window, next(count), cost, converged, message, check, root)


def _adam(
    params: Params, t: Array, y: Array, steps: int, rng: np.random.Generator, encoder_only: bool = False
) -> Iterator[optimise.Step]:
    """Adam on random batches of series. One batch in four is thinned, so the encoder meets short series."""
    padding = ~was_read(y)
    most = min(int(np.median(was_read(y).sum(axis=1))), POINTS)

    def objective(params: Params) -> tuple[float, Params]:
        kept = rng.integers(1, most + 1) if rng.random() < 0.25 else POINTS
        rows = rng.integers(len(t), size=(BATCH, 1))
        order = (rng.random((BATCH, t.shape[1])) + padding[rows[:, 0]]).argsort()  # readings before padding
        batch = rows, np.sort(order[:, :kept])
        eps = rng.normal(size=(BATCH, len(params.field[0][0])))
        cost, gradient = tape.value_and_gradient(negative_elbo, params, t[batch], y[batch], eps)
        if encoder_only:
            gradient = Params(*gradient[:3], *map_leaves(np.zeros_like, gradient[3:]))
        return cost * BATCH / np.isfinite(y[batch]).sum(), gradient

    return optimise.adam(objective, params, steps, rate=0.008, final_rate=0.0005, max_norm=5 * most)


@dataclass(frozen=True, eq=False)
class Posterior:
    """q of each series' state at its time t0: the start of the training window, or else its own first time."""

    m: Array
    s: Array
    P: Array
    t0: Array

    mean = property(lambda self: self.m)
    std = property(lambda self: self.s)


@dataclass(frozen=True, repr=False)
class Fit:
    """A model after `iteration` updates. `cost` is -ELBO for each observed number, in standard units.

    The methods take t and y as `fit` does, or one series alone. With `refine=False` they use the encoder's q.
    """

    params: Params
    window: Window
    iteration: int
    cost: float
    converged: bool = False
    message: str = "Not converged: training has not ended."
    check: Check | None = None
    doubt: Array | None = None  # a root of the covariance of the field's and the decoder's weights

    def __repr__(self) -> str:
        rows = {"hidden states": len(self.params.field[0][0]), "noise": self.noise, "cost": self.cost}
        return summary("Latent ODE", self.message, rows)

    @property
    def noise(self) -> Array:
        """The learned standard deviation of each coordinate's noise."""
        return self.window.units.scale * np.exp(self.params.log_noise)

    def posterior(self, t: ArrayLike, y: ArrayLike, refine: bool = True) -> Posterior:
        """The Gaussian q of each series' start."""
        shape, t0, _, _, q = self._infer(t, y, refine)
        P = np.linalg.inv(q.precision)
        parts = q.m, np.sqrt(P.diagonal(axis1=1, axis2=2)), P, self.window.start + self.window.span * t0
        return Posterior(*(part.reshape((*shape, *part.shape[1:])) for part in parts))

    def predict(self, t: ArrayLike, y: ArrayLike, times: ArrayLike, refine: bool = True) -> Array:
        """The decoded path from q's mean, of shape (series, len(times), N_y)."""
        q = self.posterior(t, y, refine)
        return self.decode(self.states(q.m, times, q.t0))

    def sample(
        self,
        t: ArrayLike,
        y: ArrayLike,
        times: ArrayLike,
        n_paths: int = 50,
        seed: Seed = 0,
        refine: bool = True,
    ) -> Array:
        """The fan: noiseless paths (n_paths, series, len(times), N_y). A refined one doubts the weights too."""
        shape, t0, t, y, q = self._infer(t, y, refine)
        when = self.window.times(times)
        rng = as_rng(seed)
        floats = 4 * as_count("n_paths", n_paths) * (y.size + q.m.size * len(when))
        require_memory(floats, "The fan", "Lower n_paths.")

        def path(params: Params, z0: Array) -> Array:
            return networks.apply(params.decoder, _flow(params, z0, t0, when))

        eps = rng.normal(size=(n_paths, *q.m.shape))
        roots = np.linalg.inv(np.linalg.cholesky(q.precision))
        paths = path(self.params, q.m + np.einsum("ksi,sij->ksj", eps, roots))
        if refine and self.doubt is not None:
            # To first order, since the weights' Gaussian is only local. Each start moves to stay on its readings.
            moves = rng.normal(size=(n_paths, len(self.doubt))) @ self.doubt
            shifts = np.linalg.solve(q.precision, q.J.mT @ refinement.slopes(self.params, t, y, q.m, moves))
            centre = path(self.params, q.m)
            for k, move in enumerate(NUDGE * moves):
                paths[k] += (path(moved(self.params, move), q.m + NUDGE * shifts[..., k]) - centre) / NUDGE
        return self.window.units.restore(paths).reshape(n_paths, *shape, len(when), -1)

    def states(self, z0: ArrayLike, times: ArrayLike, t0: ArrayLike | None = None) -> Array:
        """Hidden paths (..., len(times), N_z) from z0 (..., N_z) at t0, by default the training window's start."""
        z0 = as_array("z0", z0)
        n_z = len(self.params.field[0][0])
        if z0.shape[-1:] != (n_z,):
            raise ValueError(f"z0 must have shape (..., {n_z}), got {z0.shape}.")
        start = 0.0 if t0 is None else self.window.times(np.ravel(t0)).reshape(np.shape(t0))
        return _flow(self.params, z0, start, self.window.times(times))

    def decode(self, z: Array) -> Array:
        """The noiseless observation of each row of z."""
        return self.window.units.restore(networks.apply(self.params.decoder, z))

    def _infer(self, t: Any, y: Any, refine: bool) -> tuple[tuple[int, ...], Array, Array, Array, Belief]:
        """The series' shape, their starts t0, their times since then, their readings and q, in standard units.

        The field is the same at all times, so a series outside the window may start at its own first reading.
        If it lies near the window we try both starts, and keep the better bound.
        """
        t, y, _, shape = self.window.read(t, y)
        if np.ptp(t, axis=1).max() > LONGEST:
            raise ValueError(f"t spans over {LONGEST} times the training window. Cut the series into pieces.")
        require_memory(200 * y.size, f"Inference for y of shape {y.shape}", "Pass fewer series at a time.")
        near = self.window.shared & (t[:, 0] > -0.02) & (t[:, 0] < 1.5)
        t0 = np.where(near, 0.0, t[:, 0])
        q = infer(self.params, t - t0[:, None], y, refine)
        if len(both := np.flatnonzero(near & (t[:, -1] > 1.02))):
            later = both[q.improve(both, infer(self.params, t[both] - t[both, :1], y[both], refine))]
            t0[later] = t[later, 0]
        numbers = np.isfinite(y).sum(axis=(1, 2))
        squares = (q.miss * q.miss).sum(axis=1)
        strange = np.flatnonzero((squares > 2 * numbers) & (chdtrc(numbers, squares) < 1e-6))[:5].tolist()
        if refine and strange:
            doubt = f"No path of the model passes near series {strange}, so its fan is too narrow."
            concluded(replace(self, message=verdict(True, "", doubt, "Is it unlike the training series?")))
        return shape, t0, t - t0[:, None], y, q


def _flow(params: Params, z0: Array, t0: Array | float, when: Array) -> Array:
    """Solve outwards from each t0, in both directions, on one grid. A row waits until the grid reaches it."""
    starts = z0.reshape(-1, z0.shape[-1])
    t0 = np.broadcast_to(t0, z0.shape[:-1]).ravel()
    knots = np.unique(np.r_[when, t0.min(), t0.max()])
    grid, asked = subdivide(knots, 1 / STEPS, 10**6)
    require_memory(6 * len(grid) * starts.size, "Solving to these times", "Ask for fewer series or times.")
    asked = asked[np.searchsorted(knots, when)]
    z = solve(params, starts, np.diff(np.maximum(grid[:, None], t0), axis=0))[:, asked]
    if when.min() < t0.max():
        earlier = solve(params, starts, np.diff(np.minimum(grid[::-1, None], t0), axis=0))[:, ::-1][:, asked]
        z = np.where((when < t0[:, None])[..., None], earlier, z)
    return z.reshape(*z0.shape[:-1], len(when), -1)
