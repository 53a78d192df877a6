"""A particle with two resting places, at −1 and +1, and readings that show one crossing (lesson 13)."""

import numpy as np

from course_lib.numerics.validate import Array, as_count


def drift(x: Array) -> Array:
    """f(x) = 4x(1 − x²), the downhill slope of the landscape (1 − x²)²."""
    return 4 * x * (1 - x * x)


def readings(n: int = 16) -> tuple[Array, Array]:
    """n even times in (0, 8], and made-up readings: −1 up to t = 4 and +1 later, with a wobble of 0.2."""
    t = 8 * np.arange(1, as_count("n", n) + 1) / n
    return t, np.where(t <= 4, -1.0, 1.0) + 0.2 * np.sin(7 * t)
