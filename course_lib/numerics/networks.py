"""A small multilayer network with tanh units, for the tape and for plain arrays alike."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from course_lib.numerics import tape
from course_lib.numerics.validate import Array, as_count

Layers = list[tuple[Array, Array]]


def init(sizes: Sequence[int], rng: np.random.Generator, last_scale: float = 1.0) -> Layers:
    """Random layers (W, bias) for sizes such as (2, 50, 2). W has shape (inputs, outputs).

    Weights have variance 1 / inputs and biases are zero. The last W is multiplied by `last_scale`.
    """
    sizes = [as_count("each of sizes", size) for size in sizes]
    if len(sizes) < 2:
        raise ValueError(f"sizes must give the numbers of inputs and of outputs at least, got {sizes}.")
    *hidden, (W, bias) = [(rng.normal(size=(m, n)) / np.sqrt(m), np.zeros(n)) for m, n in pairwise(sizes)]
    return [*hidden, (last_scale * W, bias)]


def apply(layers: Sequence[tuple[Any, Any]], x: Any) -> Any:
    """The network's output for each row of x. Every layer but the last is followed by tanh."""
    *hidden, (W_last, bias_last) = layers
    for W, bias in hidden:
        x = tape.tanh(x @ W + bias)
    return x @ W_last + bias_last
