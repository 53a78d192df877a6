"""A test of memory (lesson 04): a cue, a wait filled with noise, and then the question."""

import numpy as np

from course_lib.numerics.validate import Array, as_count


def cues(delay: int, sequences: int = 64, seed: int = 0) -> tuple[Array, Array]:
    """x (sequences, 1 + delay, 2) and y (sequences, 1 + delay, 1). The cues are +1 and -1 in turn.

    The first input holds the cue at the first step, and y holds it at the last; both are 0 otherwise.
    The second input is noise with standard deviation ½.
    """
    T, sequences = 1 + as_count("delay", delay, minimum=0), as_count("sequences", sequences)
    x, y = np.zeros((sequences, T, 2)), np.zeros((sequences, T, 1))
    x[:, 0, 0] = y[:, -1, 0] = np.resize([1.0, -1.0], sequences)
    x[:, :, 1] = np.random.default_rng(seed).normal(0, 0.5, (sequences, T))
    return x, y
