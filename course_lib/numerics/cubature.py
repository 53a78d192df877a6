"""Averages under a Gaussian, as weighted sums over a few well-chosen points."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from course_lib.numerics.validate import Array, as_count


class Rule(NamedTuple):
    """E[g(ε)] ≈ weights @ g(points), for a standard normal ε."""

    points: Array  # (n, d)
    weights: Array  # (n,), adding up to 1

    def around(self, m: Array, P: Array) -> Array:
        """The points moved to N(m, P): shape (..., n, d), from m (..., d) and P (..., d, d)."""
        return m[..., None, :] + self.points @ np.linalg.cholesky(P).mT


def gauss_hermite(dimension: int, order: int = 5) -> Rule:
    """`order` points along each axis. Exact for polynomials of degree below 2 × order in each variable."""
    dimension, order = as_count("dimension", dimension), as_count("order", order)
    if order > 100 or dimension > 20 or order**dimension > 100_000:
        raise ValueError(
            f"order may be at most 100 and order ** dimension 100,000; got {order} ** {dimension}."
        )
    nodes, weights = np.polynomial.hermite_e.hermegauss(order)
    picks = np.array(list(itertools.product(range(order), repeat=dimension)))
    return Rule(nodes[picks], (weights / weights.sum())[picks].prod(axis=1))


def fifth_degree(dimension: int) -> Rule:
    """2 d² + 1 points, on the axes and between each pair of them, exact up to a total degree of five."""
    return mirrored(dimension, corners=True)


@functools.cache
def mirrored(d: int, corners: bool) -> Rule:
    """Zero, points √3 along each axis (and each two, with `corners`), and then the negatives of those points."""
    axes = np.sqrt(3) * np.eye(d)
    pairs = [a + sign * b for a, b in itertools.combinations(axes, 2) for sign in (1, -1) if corners]
    half = np.vstack([axes, *pairs])
    weights = np.r_[np.full(d, (4 - d) / 18 if corners else 1 / 6), np.full(len(pairs), 1 / 36)]
    return Rule(np.vstack([np.zeros(d), half, -half]), np.r_[1 - 2 * weights.sum(), weights, weights])
