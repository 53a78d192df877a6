"""Forward mode and truncated BPTT (lesson 04), and what a gradient costs in each direction."""

from typing import NamedTuple

from course_lib.models.rnn.windowed import rtrl as rtrl
from course_lib.models.rnn.windowed import truncated_bptt as truncated_bptt
from course_lib.numerics.validate import as_count


class Price(NamedTuple):
    """What one gradient takes."""

    multiplications: int  # in products with a matrix; the few entrywise ones are left out
    memory: int  # numbers that are kept, the gradient included and the data not


def prices(n_in: int, n_hidden: int, n_out: int, T: int) -> dict[str, Price]:
    """The price of "BPTT" and of "RTRL" on one sequence, counted for their textbook forms."""
    N_x, N_h, N_y = as_count("n_in", n_in), as_count("n_hidden", n_hidden), as_count("n_out", n_out)
    T = as_count("T", T)
    weights = N_h * (1 + N_h + N_x)
    shared = weights + 3 * N_y * N_h  # p_t; ŷ_t, and its shares of dC/dh and dC/db
    gradient = weights + N_y * (1 + N_h)
    return {
        "BPTT": Price(T * (shared + N_h**2 + weights), gradient + T * N_h),
        "RTRL": Price(T * (shared + N_h**2 * weights + N_h * weights), gradient + N_h + N_h * weights),
    }
