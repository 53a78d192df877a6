"""Normal numbers by the ziggurat (Marsaglia and Tsang, 2000), which is NumPy's method too.

Drawing is most of the cost of an SDE path. Taking the random bits in bulk makes it cheaper.
"""

import math

import numpy as np
from numpy.random import Generator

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
_HEIGHTS = np.exp(-_WIDTHS * _WIDTHS / 2)  # of the bell, at each box's lower corners
_GRAINS = _WIDTHS * 2.0**-52


def normal_rows(rng: Generator, stds: Array, size: int) -> Array:
    """A row of `size` draws from N(0, std²) for each std. The generator must make 64 bits at a time."""
    draws = rng.bit_generator.random_raw((len(stds), size)).view(np.float64)
    _from_bits(draws, stds, rng)
    return draws


@kernel
def _from_bits(draws: Array, stds: Array, rng: Generator) -> None:
    """In place: 8 bits of each entry pick a box, and 53 more a point across it."""
    for k in range(len(draws)):
        row, std = draws[k], stds[k]
        bits = row.view(np.int64)
        for i in range(len(row)):
            layer = bits[i] & (_LAYERS - 1)
            x = (bits[i] >> 11) * _GRAINS[layer]
            if abs(x) >= _WIDTHS[layer + 1]:  # rarely, the point may lie above the bell
                x = _at_the_edge(x, layer, rng)
            row[i] = std * x


@kernel
def _at_the_edge(x: float, layer: int, rng: Generator) -> float:
    if layer == 0:
        beyond = rng.standard_exponential() / _TAIL
        while 2 * rng.standard_exponential() < beyond * beyond:
            beyond = rng.standard_exponential() / _TAIL
        return math.copysign(_TAIL + beyond, x)
    height = _HEIGHTS[layer] + rng.random() * (_HEIGHTS[layer + 1] - _HEIGHTS[layer])
    return x if height < math.exp(-x * x / 2) else rng.standard_normal()
