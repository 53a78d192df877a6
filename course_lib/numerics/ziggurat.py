"""Standard normal numbers by the ziggurat (Marsaglia and Tsang, 2000), which is NumPy's method too.

Drawing is most of the cost of an SDE path. Taking the random bits in bulk halves it.
"""

import math

import numpy as np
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


def standard_normal(rng: np.random.Generator, size: int) -> Array:
    """A vector of draws from N(0, 1). The generator must make 64 bits at a time, as SFC64 and PCG64 do."""
    return _from_bits(rng.bit_generator.random_raw(size).view(np.int64), _WIDTHS, rng)


@kernel
def _from_bits(bits: NDArray[np.int64], widths: Array, rng: np.random.Generator) -> Array:
    draws = np.empty(len(bits))
    for i in range(len(bits)):
        layer = bits[i] & (_LAYERS - 1)
        x = (bits[i] >> 11) * 2.0**-52 * widths[layer]  # uniform across the box
        if abs(x) >= widths[layer + 1]:  # rarely, the point may lie above the bell
            if layer == 0:
                beyond = rng.standard_exponential() / _TAIL
                while 2 * rng.standard_exponential() < beyond * beyond:
                    beyond = rng.standard_exponential() / _TAIL
                x = math.copysign(_TAIL + beyond, x)
            else:
                floor, ceiling = math.exp(-(widths[layer] ** 2) / 2), math.exp(-(widths[layer + 1] ** 2) / 2)
                if floor + rng.random() * (ceiling - floor) > math.exp(-x * x / 2):
                    x = rng.standard_normal()  # it does, so start afresh
        draws[i] = x
    return draws
