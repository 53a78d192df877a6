"""Linear algebra for matrices so small that a call to LAPACK would cost more than the work.

A *root* of a covariance P is any L with L Lᵀ = P. Its rows are variables, and its columns are the
independent standard normal shocks that they are made of.
"""

import math
from typing import Any

import numpy as np

from course_lib.numerics.jit import inlined, kernel
from course_lib.numerics.validate import Array

ROUNDING = 1e-14  # of a variance or a root, relative to its size
UNDERFLOW = 1e-153  # the square of a smaller standard deviation has no reciprocal


@inlined
def copy(source: Array, out: Array) -> None:
    """Fill `out` from the top left corner of `source`."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = source[i, j]


@inlined
def multiply(left: Array, right: Array, out: Array) -> None:
    """out = left @ right."""
    for i in range(left.shape[0]):
        for j in range(right.shape[1]):
            total = 0.0
            for k in range(left.shape[1]):
                total += left[i, k] * right[k, j]
            out[i, j] = total


@inlined
def add_product(thin: Array, wide: Array, out: Array) -> None:
    """out += thin @ wide, a row at a time. It is the quicker product if `thin` has few columns, or many zeros."""
    for i in range(thin.shape[0]):
        for k in range(thin.shape[1]):
            factor = thin[i, k]
            if factor != 0:
                for j in range(wide.shape[1]):
                    out[i, j] += factor * wide[k, j]


@kernel
def squares(roots: Array) -> Array:
    """L Lᵀ for each L in a stack."""
    covariances = np.empty(roots.shape)
    for k in range(len(roots)):
        multiply(roots[k], roots[k].T, covariances[k])
    return covariances


@kernel
def triangularise(root: Array, floors: Array, out: Array) -> None:
    """Rotate the columns of `root`, which is destroyed, into a lower triangular root of the same covariance.

    out[i, i] is the standard deviation of variable i given those before it. Where that is at most floors[i],
    if there is one, column i is zero. Givens's rotations, from the right, spare the zeros that lags and seasons
    leave in `root`: with those the work is O(n²), and not O(n³).
    """
    height, width = np.uint64(len(root)), np.uint64(root.shape[1])  # unsigned indices are the quicker
    one = np.uint64(1)
    for i in range(height):
        variance = std = 0.0
        emptied = width - one
        for back in range(width):
            k = width - one - back
            entry = root[i, k]
            if abs(entry) <= UNDERFLOW:
                continue
            if variance == 0:  # the first column only moves
                emptied = k
                variance = entry * entry
                std = abs(entry)
                for j in range(i + one, height):
                    out[j, i] = root[j, k] if entry > 0 else -root[j, k]
                    root[j, k] = 0.0
                continue
            variance += entry * entry
            before, std = std, math.sqrt(variance)
            cos, sin = before * (1 / std), entry * (1 / std)
            for j in range(i + one, height):
                kept, other = out[j, i], root[j, k]
                if kept != 0 or other != 0:
                    out[j, i] = cos * kept + sin * other
                    root[j, k] = cos * other - sin * kept
        out[i, i] = std
        if i < len(floors) and std <= floors[i] or std == 0:  # it takes no shock, so the column goes back
            for j in range(i, height):
                root[j, emptied] += out[j, i] if std > 0 else 0.0
                out[j, i] = 0.0


@inlined
def _least_explained(rest: Array, whole: Array, among: Any) -> int:
    """Which of these variables has the largest share of its variance left; −1 if none has any."""
    pivot = -1
    largest = ROUNDING
    for i in among:
        if whole[i, i] > 0 and rest[i, i] > largest * whole[i, i]:
            pivot = i
            largest = rest[i, i] / whole[i, i]
    return pivot


@kernel
def regress(moments: Array, given: Any) -> tuple[Array, Array]:
    """Least squares of every variable on those whose indices are `given`, from the second moments of them all.

    Returns the weights and the second moments of the residuals. A redundant regressor gets no weight.
    """
    residuals = np.eye(len(moments))  # each as a sum of the variables
    rest = moments.copy()
    for _ in given:
        pivot = _least_explained(rest, moments, given)
        if pivot < 0:
            break
        slopes = rest[pivot] / rest[pivot, pivot]
        residuals -= np.outer(slopes, residuals[pivot])
        rest -= np.outer(slopes, rest[pivot])
    return np.eye(len(moments)) - residuals, rest


@kernel
def roots_of(covariances: Array) -> tuple[Array, int]:
    """A root of each matrix in a stack, and the index of one that seems to be no covariance, or −1.

    Cholesky's method with pivots: a singular matrix gets zero columns at the end, whatever its units.
    """
    n = covariances.shape[1]
    suspect = -1
    roots = np.zeros(covariances.shape)
    rest = np.empty((n, n))
    for t in range(len(covariances)):
        P = covariances[t]
        copy(P, rest)
        for k in range(n):
            pivot = _least_explained(rest, P, range(n))
            if pivot < 0:
                break
            std = math.sqrt(rest[pivot, pivot])
            for i in range(n):
                if rest[i, i] > 0:
                    limit = math.sqrt(rest[i, i] + ROUNDING * P[i, i])  # no correlation exceeds one
                    roots[t, i, k] = min(max(rest[i, pivot] / std, -limit), limit)
            for i in range(n):
                for j in range(n):
                    rest[i, j] -= roots[t, i, k] * roots[t, j, k]
            rest[pivot, pivot] = 0.0
        for i in range(n):
            for j in range(n):
                if P[i, i] < 0 or abs(rest[i, j]) > 1e-9 * math.sqrt(abs(P[i, i])) * math.sqrt(abs(P[j, j])):
                    suspect = t if suspect < 0 else suspect
    return roots, suspect


@kernel
def solve(M: Array, X: Array) -> None:
    """X ← M⁻¹ X by elimination with pivots, destroying M. A singular M gives inf or NaN."""
    n, width = X.shape
    for i in range(n):
        pivot = i
        for row in range(i + 1, n):
            if abs(M[row, i]) > abs(M[pivot, i]):
                pivot = row
        for j in range(n):
            M[i, j], M[pivot, j] = M[pivot, j], M[i, j]
        for j in range(width):
            X[i, j], X[pivot, j] = X[pivot, j], X[i, j]
        for row in range(i + 1, n):
            factor = M[row, i] / M[i, i]
            for j in range(i + 1, n):
                M[row, j] -= factor * M[i, j]
            for j in range(width):
                X[row, j] -= factor * X[i, j]
    for i in range(n - 1, -1, -1):
        for j in range(width):
            for k in range(i + 1, n):
                X[i, j] -= M[i, k] * X[k, j]
            X[i, j] /= M[i, i]
