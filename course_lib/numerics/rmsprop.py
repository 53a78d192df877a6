"""RMSprop, the optimiser of the spiral's original demonstration."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from course_lib.numerics.optimise import Objective, Step, descend
from course_lib.numerics.validate import Array


def rmsprop(objective: Objective, params: Any, steps: int, rate: float = 1e-3) -> Iterator[Step]:
    """The gradient over its running root mean square, with PyTorch's constants."""
    square = np.zeros(1)

    def direction(g: Array, k: int) -> Array:
        nonlocal square
        square = 0.99 * square + 0.01 * g * g
        return g / (np.sqrt(square) + 1e-8)

    return descend(objective, params, direction, steps, rate)
