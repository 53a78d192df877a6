"""Gradient descent as generators, so that a loop, a widget and a test all drive the same code."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from course_lib.numerics.trees import flatten, unflatten
from course_lib.numerics.validate import Array, as_count, as_positive

Objective = Callable[[Any], tuple[float, Any]]  # params -> (cost, gradient)


class Step(NamedTuple):
    """The parameters after `iteration` updates, and the cost at those parameters."""

    iteration: int
    cost: float
    params: Any


class Diverged(ArithmeticError):
    """A fit or a solver left the finite numbers."""


def clip(gradient: Any, limit: float) -> Any:
    """Shorten the gradient, an array or a tree of them, to length `limit` if it is longer. Its direction is kept."""
    if isinstance(gradient, dict | tuple | list):
        return unflatten(clip(flatten(gradient), limit), gradient)
    largest = np.abs(gradient).max()
    if largest == 0:
        return gradient
    direction = gradient / largest  # an exploded gradient's squares would overflow
    return direction * min(largest, limit / np.linalg.norm(direction))


def descend(
    objective: Objective,
    params: Any,
    direction: Callable[[Array, int], Array],
    steps: int,
    rate: float,
    final_rate: float | None = None,
    max_norm: float | None = None,
) -> Iterator[Step]:
    """Yield the start, then `steps` updates θ ← θ − η direction(gradient, k), for k = 1, 2, ….

    η falls geometrically from `rate` to `final_rate`. Gradients are clipped at `max_norm`.
    """
    steps = as_count("steps", steps, minimum=0)
    rate = as_positive("rate", rate)
    rates = np.geomspace(rate, rate if final_rate is None else as_positive("final_rate", final_rate), steps)
    limit = None if max_norm is None else as_positive("max_norm", max_norm)
    theta = flatten(params)
    for k in range(steps + 1):
        params = unflatten(theta, params)
        cost, gradient = objective(params)
        g = flatten({name: gradient[name] for name in params} if isinstance(params, dict) else gradient)
        if not (np.isfinite(cost) and np.isfinite(g).all()):
            raise Diverged(f"The cost or its gradient is not finite at step {k}. Try a smaller rate.")
        yield Step(k, float(cost), params)
        if k < steps:
            theta = theta - rates[k] * direction(g if limit is None else clip(g, limit), k + 1)


def adam(
    objective: Objective,
    params: Any,
    steps: int,
    rate: float = 1e-2,
    final_rate: float | None = None,
    max_norm: float | None = None,
) -> Iterator[Step]:
    """Adam (Kingma and Ba, 2015): the gradient's running mean over its running root mean square.

    1e-8 is added to that root, so it stalls on gradients smaller than that: scale such a cost up.
    """
    mean = square = np.zeros(1)

    def direction(g: Array, k: int) -> Array:
        nonlocal mean, square
        mean = 0.9 * mean + 0.1 * g
        square = 0.99 * square + 0.01 * g * g
        return mean / (1 - 0.9**k) / (np.sqrt(square / (1 - 0.99**k)) + 1e-8)

    return descend(objective, params, direction, steps, rate, final_rate, max_norm)


def rmsprop(objective: Objective, params: Any, steps: int, rate: float = 1e-3) -> Iterator[Step]:
    """The gradient over its running root mean square, with PyTorch's constants."""
    square = np.zeros(1)

    def direction(g: Array, k: int) -> Array:
        nonlocal square
        square = 0.99 * square + 0.01 * g * g
        return g / (np.sqrt(square) + 1e-8)

    return descend(objective, params, direction, steps, rate)
