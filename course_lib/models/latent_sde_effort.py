"""What one training step of a latent SDE costs, and how noisy its gradient is (lesson 15)."""

import sys
import time
from typing import NamedTuple

import numpy as np

from course_lib.models.latent_sde import Params, Series, cost_and_gradient, estimate
from course_lib.numerics.tape import Node
from course_lib.numerics.trees import flatten
from course_lib.numerics.validate import Seed, as_count, as_rng

# Processor time ignores other programs, but on Windows it ticks too coarsely to time one step.
clock = time.perf_counter if sys.platform == "win32" else time.thread_time


class Effort(NamedTuple):
    parameters: int
    calls: int  # of the drift network, one after another
    evaluations: int  # states at which the drift is evaluated, in all calls
    milliseconds: float  # the fastest of the steps
    variance: float  # of the gradient for the drift's weights, summed over them


def measure(params: Params, series: Series, repeats: int = 50, batch: int = 16, seed: Seed = 0) -> Effort:
    """Compute the gradient `repeats` times at the same parameters, with new windows and new noise."""
    rng = as_rng(seed)
    ticks = [clock()]
    gradients = []
    for _ in range(as_count("repeats", repeats, minimum=2)):
        gradients.append(flatten(cost_and_gradient(params, series, rng, batch)[1].drift))
        ticks.append(clock())
    (W, bias), *rest = params.drift
    watched = Node(W, [], [])  # each call of the drift will be one child of it
    estimate(params._replace(drift=[(watched, bias), *rest]), series, np.zeros(batch, int), rng)
    calls = [node.value.size // len(W) for node in watched.tape if watched in dict(node.edges)]
    variance = float(np.var(gradients, axis=0, ddof=1).sum())
    return Effort(flatten(params).size, len(calls), sum(calls), 1e3 * np.diff(ticks).min(), variance)
