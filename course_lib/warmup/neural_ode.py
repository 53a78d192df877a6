"""Compile the kernels of `neural_ode`, and of L-BFGS."""

from itertools import islice

from course_lib.models import neural_ode


def warm() -> None:
    for fit in islice(neural_ode.train([0, 1, 2], [[1, 0], [0, 1], [-1, 0]]), 10):
        fit.predict([1, 0], [0, 1])
