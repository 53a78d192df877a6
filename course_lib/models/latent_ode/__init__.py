"""A latent ODE. Lesson 10 builds its bound for one hidden number, and refines q by hand for one series.

    z(0) ~ N(0, I)        dz/dt = f(z)        y_n = decode(z(t_n)) + N(0, diag(noise²))

An RNN reads a series backwards and guesses q(z(0)) (`bound`). Kalman updates make that guess the best Gaussian
for the series. Training is Adam on the bound, then Gauss-Newton with the refined q (`refinement`).
"""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.latent_ode.bound import Params, encode, generate, init, negative_elbo
from course_lib.models.latent_ode.fitted import Fit, Posterior
from course_lib.models.latent_ode.irregular import Window, as_irregular, was_read
from course_lib.models.latent_ode.refinement import curvature, infer, innovations, polish, weights_of
from course_lib.numerics import optimise, tape
from course_lib.numerics.limits import require_memory
from course_lib.numerics.progress import final, reported
from course_lib.numerics.results import concluded, verdict
from course_lib.numerics.self_check import check_errors
from course_lib.numerics.trees import map_leaves
from course_lib.numerics.validate import Array, Seed, as_count, as_rng

__all__ = ["Fit", "Params", "Posterior", "encode", "fit", "generate", "init", "negative_elbo", "train"]

BATCH, POINTS = 32, 60  # the series in a step of Adam, and the most points that it takes of each
SETTLED = 0.005  # the nats for each observed number that three Gauss-Newton steps may gain


def fit(
    t: ArrayLike,
    y: ArrayLike,
    decoder: str = "linear",
    n_z: int = 4,
    steps: int = 1000,
    seed: Seed = 0,
    progress: bool = True,
) -> Fit:
    """Learn from series y (series, N, N_y) at times t (series, N), or from lists with an array for each."""
    return concluded(final(reported(train(t, y, decoder, n_z, steps, seed), "Fitting", None, progress)))


def train(
    t: ArrayLike, y: ArrayLike, decoder: str = "linear", n_z: int = 4, steps: int = 1000, seed: Seed = 0
) -> Iterator[Fit]:
    """Every state of `fit`: `steps` of Adam, a Gauss-Newton step for each 25 at most, and the encoder's catching up."""
    steps = as_count("steps", steps, minimum=0)
    rng = as_rng(seed, 1)
    window = Window.of(as_irregular(t, y))
    t, y, *_ = window.read(t, y)
    t, y = (part[was_read(y)[:, 0]] for part in (t, y))
    t = t if window.shared else t - t[:, :1]
    params = init(y.shape[2], n_z, decoder, seed)
    floats = y.size * 40 * n_z + 4 * y[:32].size * len(weights_of(params))
    require_memory(floats, f"Fitting y of shape {y.shape}", "Use fewer series, points or columns.")
    count = itertools.count()
    costs = [np.inf] * 3

    for step in _adam(params, t, y, steps, rng):
        yield Fit(step.params, window, next(count), step.cost)
    for polished, q in itertools.islice(polish(step.params, t, y), 1 + steps // 25):
        costs.append(q.cost.sum() / np.isfinite(y).sum())
        if costs[-1] == min(costs):
            params = polished
        yield Fit(params, window, next(count), cost := min(costs))
        if converged := bool(min(costs[:-3]) - cost < SETTLED):
            break
    for step in _adam(params, t, y, steps // 4, rng, encoder_only=True):
        yield Fit(step.params, window, next(count), cost)

    q = infer(step.params, t, y)
    errors = np.where(np.isnan(y), np.nan, innovations(q).reshape(y.shape))
    check = check_errors([run[read] for run, read in zip(errors, was_read(y))])
    advice = check.message and "Raise n_z; or, if series hold more than a turn or two, cut them into pieces."
    stopped = "more steps gain next to nothing" if converged else "the cost was still falling. Raise steps"
    message = verdict(converged, stopped, check.message, advice)
    root = np.linalg.inv(np.linalg.cholesky(curvature(step.params, t, y, q)))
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
