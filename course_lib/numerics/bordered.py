"""Linear systems that are banded but for a few dense rows and columns, solved in linear time.

They arise when a spline is fitted together with a few parameters: a bump meets only its neighbours,
while a parameter meets every bump.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cho_solve_banded, cholesky_banded

from course_lib.numerics.validate import Array


def overlap(pieces: Array) -> Array:
    """Add up each interval's share of its four bumps: (intervals, 4, ...) -> (intervals + 3, ...)."""
    total = np.zeros((len(pieces) + 3, *pieces.shape[2:]))
    for k in range(4):
        total[k : k + len(pieces)] += pieces[:, k]
    return total


def band(blocks: Array) -> Array:
    """The sum of symmetric blocks (intervals, 4n, 4n), each n further down the diagonal than the last.

    Row k of the result is the k-th diagonal below the main one, as LAPACK stores it.
    """
    intervals, width, _ = blocks.shape
    n = width // 4
    diagonals = np.zeros((width, (intervals + 3) * n))
    for j in range(width):
        diagonals[: width - j, j : j + intervals * n : n] += blocks[:, j:, j].T
    return diagonals


def solve(diagonals: Array, border: Array, corner: Array, right: Array) -> tuple[Array, Array]:
    """Solve [[H, border], [borderᵀ, corner]] z = right, where H has these `diagonals`.

    Returns z and the corner of the inverse. Raises LinAlgError unless the matrix is positive definite.
    """
    n = len(border)
    factor = cholesky_banded(diagonals, lower=True, check_finite=False)
    eliminated = cho_solve_banded((factor, True), np.c_[border, right[:n]], check_finite=False)
    schur = corner - border.T @ eliminated[:, :-1]
    inverse = cho_solve(cho_factor(schur, check_finite=False), np.eye(len(schur)), check_finite=False)
    tail = inverse @ (right[n:] - border.T @ eliminated[:, -1])
    return np.r_[eliminated[:, -1] - eliminated[:, :-1] @ tail, tail], inverse
