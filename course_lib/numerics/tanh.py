"""tanh for kernels. The C library's cannot be vectorised, and would take most of an RNN's time."""

from course_lib.numerics.jit import kernel
from course_lib.numerics.validate import Array


@kernel
def tanh_inplace(v: Array) -> None:
    """Replace each entry of a contiguous vector by its tanh, to within a few rounding errors."""
    for i in range(v.size):
        x = v[i]
        u = (20.0 if x > 20.0 else -20.0 if x < -20.0 else x) / 4  # written so that NaN survives
        w = u * u
        # Lambert's continued fraction for tanh(u), as top / bottom. The two halves of a sum are worked at once.
        top = u * ((34459425.0 + 4729725.0 * w) + w * w * (135135.0 + 990.0 * w + w * w))
        bottom = (34459425.0 + 16216200.0 * w) + w * w * (945945.0 + 13860.0 * w + 45.0 * (w * w))
        for _ in range(2):  # tanh 2u = 2 tanh u / (1 + tanh² u)
            top, bottom = 2 * top * bottom, bottom * bottom + top * top
        y = top / bottom
        v[i] = 1.0 if y > 1.0 else -1.0 if y < -1.0 else y
