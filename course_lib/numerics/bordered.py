"""Least squares in a chain of states and a few parameters, in time proportional to the chain's length.

A state meets only its neighbours, while a parameter meets every state, so the curvature is banded with a
dense border. We eliminate the states forwards, by rotations, and substitute backwards: lesson 07's smoother.

The residuals are rows[k] @ (x_{k−1}, x_k, v), where v holds the parameters and then a 1. Of each node's rows, the
first d link it to the node before, and the rest are readings.
"""

import math

import numpy as np

from course_lib.numerics.jit import inlined, kernel
from course_lib.numerics.small_matrices import multiply
from course_lib.numerics.validate import Array


@inlined
def _absorb(triangle: Array, row: Array) -> None:
    """Rotate `row` against each row of `triangle`, until its leading entries are zero. Squares are conserved."""
    for i in range(len(triangle)):
        if row[i] != 0:
            length = math.sqrt(triangle[i, i] ** 2 + row[i] ** 2)
            cos = triangle[i, i] / length
            sin = row[i] / length
            for j in range(i, len(row)):
                above = triangle[i, j]
                triangle[i, j] = cos * above + sin * row[j]
                row[j] = cos * row[j] - sin * above


@kernel
def eliminate(rows: Array, d: int) -> tuple[Array, Array]:
    """Triangular rows U[k] @ (x_k, x_{k+1}, v) that the states can bring to zero, and the rest, E[k] @ v.

    The rest has a row for each reading: its standardised one-step error.
    """
    n, height, width = rows.shape
    U = np.zeros((n, d, width))
    E = np.empty((n, height - d, width - 2 * d))
    row = np.empty(width)
    for k in range(n):
        for i in range(height):
            for c in range(width):
                row[c] = rows[k, i, c]
            if k:
                _absorb(U[k - 1], row)
            for c in range(d):  # x_k moves from second place to first
                row[c] = row[d + c]
                row[d + c] = 0.0
            _absorb(U[k], row)
            for c in range(2 * d, width if i >= d else 0):
                E[k, i - d, c - 2 * d] = row[c]
    return U, E


@kernel
def substitute(U: Array) -> tuple[Array, Array]:
    """For each pair (x_{k−1}, x_k): its best value X[k] @ v, and its inverse curvature P[k] for a fixed v."""
    n, d, width = U.shape
    X = np.zeros((n + 1, 2 * d, width - 2 * d))
    P = np.zeros((n + 1, 2 * d, 2 * d))
    T = np.empty((d, width))  # x_k = T @ (unit noise, x_{k+1}, v)
    for k in range(n - 1, -1, -1):
        for i in range(d - 1, -1, -1):
            for c in range(width):
                total = -U[k, i, c] if c >= d else 1.0 * (c == i)
                for j in range(i + 1, d):
                    total -= U[k, i, j] * T[j, c]
                T[i, c] = total / U[k, i, i]
        multiply(T[:, d : 2 * d], X[k + 1, d:], X[k, d:])
        multiply(T[:, d : 2 * d], P[k + 1, d:, d:], P[k + 1, :d, d:])
        for i in range(d):
            for c in range(width - 2 * d):
                X[k + 1, i, c] = X[k, d + i, c] = X[k, d + i, c] + T[i, 2 * d + c]
            for j in range(d):
                for c in range(d):
                    P[k, d + i, d + j] += T[i, c] * T[j, c] + P[k + 1, i, d + c] * T[j, d + c]
                P[k + 1, i, j] = P[k, d + i, d + j]
                P[k + 1, d + j, i] = P[k + 1, i, d + j]
    return X[:n], P[:n]
