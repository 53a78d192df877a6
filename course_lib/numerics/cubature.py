"""Averages under a Gaussian, as weighted sums over a few well-chosen points."""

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
