"""What one training step of a latent SDE costs, and how noisy its gradient is (lesson 15)."""

import sys
import time
from typing import NamedTuple

import numpy as np

from course_lib.models.latent_sde import cost_and_gradient
from course_lib.models.latent_sde.windows import Series
from course_lib.models.latent_sde_costs import Params, estimate
from course_lib.numerics.trees import flatten
from course_lib.numerics.validate import Array, Seed, as_count, as_rng

# Processor time ignores other programs, but on Windows it ticks too coarsely to time one step.
clock = time.perf_counter if sys.platform == "win32" else time.thread_time


class Effort(NamedTuple):
    parameters: int
    calls: int  # of the drift network, one after another
    evaluations: int  # states at which the drift is evaluated, in all calls
    milliseconds: float  # the fastest of the steps
    variance: float  # of the gradient for the drift's weights, summed over them


class _Counter:
    """Stands in for the drift's first weights, and notes how many states each call brings."""

    __array_ufunc__ = None

    def __init__(self, weights: Array) -> None:
        self.weights = weights
        self.sizes: list[int] = []

    def __rmatmul__(self, x: Array) -> Array:
        self.sizes.append(len(x))
        return x @ self.weights


def measure(params: Params, series: Series, repeats: int = 50, batch: int = 16, seed: Seed = 0) -> Effort:
    """Compute the gradient `repeats` times at the same parameters, with new windows and new noise."""
    rng = as_rng(seed)
    seconds = []
    gradients = []
    for _ in range(as_count("repeats", repeats, minimum=2)):
        start = clock()
        _, gradient = cost_and_gradient(params, series, rng, batch)
        seconds.append(clock() - start)
        gradients.append(flatten(gradient.drift))
    (weights, bias), *rest = params.drift
    counter = _Counter(weights)
    estimate(params._replace(drift=[(counter, bias), *rest]), series, np.zeros(batch, int), rng)
    variance = float(np.var(gradients, axis=0, ddof=1).sum())
    return Effort(flatten(params).size, len(counter.sizes), sum(counter.sizes), 1e3 * min(seconds), variance)
