"""Normal numbers by the ziggurat (Marsaglia and Tsang, 2000), which is NumPy's method too.

Drawing is most of the cost of an SDE path. Taking the random bits in bulk makes it cheaper.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from course_lib.numerics.jit import kernel
from course_lib.numerics.validate import Array

_LAYERS, _TAIL = 256, 3.6541528853610088  # with the tail cut here, the layers end at the top of the bell


def _widths() -> Array:
    """Half-widths of boxes of equal area, stacked to cover exp(−x²/2). The lowest stands for the tail too."""
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    widths = [area / height, _TAIL]
    while len(widths) < _LAYERS:
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    return np.array([*widths, 0.0])


_WIDTHS = _widths()


def normal_rows(rng: Generator, stds: Array, size: int) -> Array:
    """A row of `size` draws from N(0, std²) for each std. The generator must make 64 bits at a time."""
    draws = rng.bit_generator.random_raw((len(stds), size))
    _from_bits(draws.view(np.int64), stds, _WIDTHS, rng, draws.view(np.float64))  # in place
    return draws.view(np.float64)


@kernel
def _from_bits(bits: NDArray[np.int64], stds: Array, widths: Array, rng: Generator, draws: Array) -> None:
    for k in range(len(bits)):
        for i in range(bits.shape[1]):
            layer = bits[k, i] & (_LAYERS - 1)
            x = (bits[k, i] >> 11) * 2.0**-52 * widths[layer]  # uniform across the box
            if abs(x) >= widths[layer + 1]:  # rarely, the point may lie above the bell
                x = _at_the_edge(x, widths[layer], widths[layer + 1], rng)
            draws[k, i] = stds[k] * x


@kernel
def _at_the_edge(x: float, width: float, width_above: float, rng: Generator) -> float:
    if width > _TAIL:
        beyond = rng.standard_exponential() / _TAIL
        while 2 * rng.standard_exponential() < beyond * beyond:
            beyond = rng.standard_exponential() / _TAIL
        return math.copysign(_TAIL + beyond, x)
    floor, ceiling = math.exp(-width * width / 2), math.exp(-width_above * width_above / 2)
    under_the_bell = floor + rng.random() * (ceiling - floor) < math.exp(-x * x / 2)
    return x if under_the_bell else rng.standard_normal()
