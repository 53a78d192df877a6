"""Least squares in a chain of states and a few parameters, in time proportional to the chain's length.

A state meets only its neighbours, while a parameter meets every state, so the curvature is banded with a
dense border. We eliminate the states forwards, by rotations, and substitute backwards: lesson 07's smoother.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from course_lib.numerics.jit import inlined, kernel
from course_lib.numerics.small_matrices import multiply
from course_lib.numerics.validate import Array


class Chain(NamedTuple):
    """Residuals that are linear in the states x_k and in a vector v: the parameters, then a 1.

    Link k is links[k] @ (x_{k−1}, x_k, v), and reading j is readings[j] @ (x_k, v) for k = nodes[j].
    """

    links: Array  # (n, d, 2d + len(v)); the first does not use x_{−1}
    readings: Array  # (count, d + len(v))
    nodes: NDArray[np.intp]  # rising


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
def eliminate(links: Array, readings: Array, nodes: NDArray[np.intp]) -> tuple[Array, Array]:
    """Triangular rows U[k] @ (x_k, x_{k+1}, v) that the states can bring to zero, and the rest, E @ v.

    The rest has a row for each reading: its standardised one-step error.
    """
    n, d, width = links.shape
    U = np.zeros((n, d, width))
    E = np.empty((len(readings), width - 2 * d))
    row = np.empty(width)
    j = 0
    for k in range(n):
        for i in range(d):
            for c in range(width):
                row[c] = links[k, i, c]
            if k:
                _absorb(U[k - 1], row)
            for c in range(d):  # x_k moves from second place to first
                row[c] = row[d + c]
                row[d + c] = 0.0
            _absorb(U[k], row)
        while j < len(nodes) and nodes[j] == k:
            for c in range(d):
                row[c] = readings[j, c]
                row[d + c] = 0.0
            for c in range(2 * d, width):
                row[c] = readings[j, c - d]
            _absorb(U[k], row)
            for c in range(2 * d, width):
                E[j, c - 2 * d] = row[c]
            j += 1
    return U, E


@kernel
def substitute(U: Array) -> tuple[Array, Array, Array]:
    """The best states, X[k] @ v, and the inverse curvature for a fixed v: P[k] of x_k, lag[k] with x_{k+1}."""
    n, d, width = U.shape
    X = np.zeros((n + 1, d, width - 2 * d))
    P = np.zeros((n + 1, d, d))
    lag = np.zeros((n, d, d))
    T = np.empty((d, width))  # x_k = T @ (unit noise, x_{k+1}, v)
    for k in range(n - 1, -1, -1):
        for i in range(d - 1, -1, -1):
            for c in range(width):
                total = -U[k, i, c] if c >= d else 1.0 * (c == i)
                for j in range(i + 1, d):
                    total -= U[k, i, j] * T[j, c]
                T[i, c] = total / U[k, i, i]
        multiply(T[:, d : 2 * d], X[k + 1], X[k])
        multiply(T[:, d : 2 * d], P[k + 1], lag[k])
        for i in range(d):
            for c in range(2 * d, width):
                X[k, i, c - 2 * d] += T[i, c]
            for j in range(d):
                for c in range(d):
                    P[k, i, j] += T[i, c] * T[j, c] + lag[k, i, c] * T[j, d + c]
    return X[:n], P[:n], lag
