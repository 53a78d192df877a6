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
    objective: Objective, params: Any, steps: int, memory: int = 100, tol: float = 0.0, scaled: bool = False
) -> Iterator[Step]:
    """Yield the start, then up to `steps` updates, each of which lowers the cost.

    The curvature is estimated from how the gradient changed over the last `memory` moves. Say `scaled` if it is
    known to be near 1. It ends early when a step promises less than `tol`, or none along it lowers the cost.
    """
    flat = isinstance(params, np.ndarray) and params.ndim == 1

    def evaluate(theta: Array) -> tuple[float, Array, Any]:
        tree = theta if flat else unflatten(theta, params)
        cost, gradient = objective(tree)
        g = gradient if flat else flatten(gradient)
        return (float(cost) if math.isfinite(cost + np.vdot(g, g)) else np.inf), g, tree

    theta = flatten(params)
    cost, g, tree = evaluate(theta)
    if cost == np.inf:
        raise Diverged("The cost or its gradient is not finite at the start.")
    moves, changes = np.zeros((2, memory, theta.size))
    stored = 0
    yield Step(0, cost, tree)
    for k in range(1, steps + 1):
        if stored:
            move = _newton(g, moves, changes, stored, scaled)
        else:
            move = -g if scaled else -0.1 * g / (np.linalg.norm(g) or 1.0)
        slope = g.dot(move)
        if not abs(slope) > tol:
            return
        for _ in range(30):
            new_cost, new_g, tree = evaluate(theta + move)
            if new_cost < cost + 1e-4 * slope:
                break
            move = 0.3 * move
            slope *= 0.3
        else:
            return
        if move.dot(new_g) > slope:  # a pair that saw negative curvature would point uphill
            moves[stored % memory] = move
            changes[stored % memory] = new_g - g
            stored += 1
        theta = theta + move
        cost, g = new_cost, new_g
        yield Step(k, cost, tree)


@kernel
def _newton(g: Array, moves: Array, changes: Array, stored: int, scaled: bool) -> Array:
    """Minus the estimated inverse Hessian times g, by the two-loop recursion over the pairs that are kept."""
    kept = np.arange(max(stored - len(moves), 0), stored) % len(moves)  # a ring, from its oldest pair
    q = -g
    alpha, curvature = np.empty(len(moves)), np.empty(len(moves))
    for k in kept[::-1]:
        curvature[k] = moves[k] @ changes[k]
        alpha[k] = moves[k] @ q / curvature[k]
        for i in range(len(q)):
            q[i] -= alpha[k] * changes[k, i]
    q *= 1.0 if scaled else curvature[kept[-1]] / (changes[kept[-1]] @ changes[kept[-1]])
    for k in kept:
        step = alpha[k] - changes[k] @ q / curvature[k]
        for i in range(len(q)):
            q[i] += step * moves[k, i]
    return q
