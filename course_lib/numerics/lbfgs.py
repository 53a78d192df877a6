"""L-BFGS (Liu and Nocedal, 1989) as a generator of steps, for costs that do not change between calls."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from course_lib.numerics.jit import kernel
from course_lib.numerics.optimise import Diverged, Objective, Step
from course_lib.numerics.trees import flatten, unflatten
from course_lib.numerics.validate import Array


def lbfgs(
    objective: Objective, params: Any, steps: int, memory: int = 100, tol: float = 0.0
) -> Iterator[Step]:
    """Yield the start, then up to `steps` updates, each of which lowers the cost.

    The curvature is estimated from how the gradient changed over the last `memory` moves.
    It ends early when a step promises less than `tol`, or none along its direction lowers the cost.
    """

    def evaluate(theta: Array) -> tuple[float, Array, Any]:
        tree = unflatten(theta, params)
        cost, gradient = objective(tree)
        g = flatten(gradient)
        return (float(cost) if math.isfinite(cost) and np.isfinite(g).all() else np.inf), g, tree

    theta = flatten(params)
    cost, g, tree = evaluate(theta)
    if cost == np.inf:
        raise Diverged("The cost or its gradient is not finite at the start.")
    moves, changes = np.zeros((2, memory, theta.size))
    stored = 0
    yield Step(0, cost, tree)
    for k in range(1, steps + 1):
        if not g.any():
            return
        kept = np.arange(max(stored - memory, 0), stored) % memory  # a ring, from its oldest pair
        move = -_newton(g, moves, changes, kept) if stored else -0.1 * g / np.linalg.norm(g)
        if abs(g @ move) < tol:
            return
        for _ in range(30):
            new_cost, new_g, tree = evaluate(theta + move)
            if new_cost < cost + 1e-4 * (g @ move):
                break
            move = 0.3 * move
        else:
            return
        if move @ (new_g - g) > 0:  # a pair that saw negative curvature would point uphill
            moves[stored % memory] = move
            changes[stored % memory] = new_g - g
            stored += 1
        theta = theta + move
        cost, g = new_cost, new_g
        yield Step(k, cost, tree)


@kernel
def _newton(g: Array, moves: Array, changes: Array, kept: Any) -> Array:
    """The estimated inverse Hessian times g, by the two-loop recursion over the pairs that are kept."""
    q = g.copy()
    alpha, curvature = np.empty(len(moves)), np.empty(len(moves))
    for k in kept[::-1]:
        curvature[k] = moves[k] @ changes[k]
        alpha[k] = moves[k] @ q / curvature[k]
        for i in range(len(q)):
            q[i] -= alpha[k] * changes[k, i]
    q *= curvature[kept[-1]] / (changes[kept[-1]] @ changes[kept[-1]])
    for k in kept:
        step = alpha[k] - changes[k] @ q / curvature[k]
        for i in range(len(q)):
            q[i] += step * moves[k, i]
    return q
