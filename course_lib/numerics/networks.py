"""A small multilayer network with tanh units, for the tape and for plain arrays alike."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from course_lib.numerics import tape
from course_lib.numerics.jit import kernel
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
    """The output at points x of shape (..., inputs). Every layer but the last is followed by tanh.

    It is one operation on the tape, which saves most of the time of a small network's step.
    """
    weights = [(tape.value(W), tape.value(bias)) for W, bias in layers]
    points = np.asarray(tape.value(x))
    h = [points.reshape(-1, points.shape[-1])]  # what each layer reads, and then the output
    for W, bias in weights:
        p = h[-1].dot(W)
        p += bias
        h.append(np.tanh(p, out=p) if len(h) < len(weights) else p)

    def back_propagate(g: Array) -> Iterator[Array]:
        g = g.reshape(h[-1].shape)
        dbias = np.ones(len(g)).dot(g)  # quicker than a sum down the rows
        for k in reversed(range(len(weights))):
            yield h[k].T.dot(g)
            yield dbias
            if k:
                g = g.dot(weights[k][0].T)
                dbias = _through_tanh(g, h[k])
        if isinstance(x, tape.Node):
            yield g.dot(weights[0][0].T).reshape(x.shape)

    y = h[-1].reshape(*points.shape[:-1], h[-1].shape[1])
    return tape.record_jointly(y, [*chain(*reversed(layers)), x], back_propagate)


@kernel
def _through_tanh(g: Array, h: Array) -> Array:
    """Turn dC/dh into dC/dp in place, where h = tanh p. Return its sum down the rows, the bias's share."""
    total = np.zeros(g.shape[1])
    for n in range(g.shape[0]):
        for j in range(g.shape[1]):
            g[n, j] *= 1 - h[n, j] * h[n, j]
            total[j] += g[n, j]
    return total
