"""What stays fixed while laws are compared: the candidate coefficients, the grid, and the path's scales."""

from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from course_lib.models import dictionary
from course_lib.models.dictionary import Dictionary, Factored
from course_lib.models.svise.record import FEWEST, Grid, Record
from course_lib.numerics.validate import Array, as_matrix

Law = tuple[int, ...]  # the places in θ.ravel() whose entries are fitted, in order


class Candidates(NamedTuple):
    """The entries of θ, (d, terms)."""

    xi: Dictionary
    terms: Factored
    known: Array  # (d, terms): coefficients that are given
    kept: Law  # the places that every law has
    degrees: Array  # of each place; infinite if no law may have it
    prices: Array  # (2, places), in nats: of each place's term, and of its degree
    order: int  # if 2, the state is positions and then velocities, and only velocities have noise

    def theta(self, law: Law, mu: Any) -> Array:
        theta = self.known.copy()
        theta.flat[list(law)] = mu
        return theta

    def used(self, law: Law) -> Any:
        """Which terms stand in some equation."""
        return self.theta(law, 1).any(axis=0)


def price_of(prices: Array, laws: Any) -> Any:
    """The prior's cost of a law, or of each row of an array of laws: every term, and the highest degree."""
    return prices[0, laws].sum(axis=-1) + prices[1, laws].max(axis=-1, initial=0)


def candidates(xi: Dictionary, order: int, known: Any, keep: Any, price: float) -> Candidates:
    """Terms of `known` and `keep` that the dictionary lacks are added to it, for their own equation alone."""
    d = len(xi.symbols)
    n = d // order
    offered = len(xi.terms)
    given = []
    for name, formulas in (("known", known), ("keep", keep)):
        formulas = [0] * n if formulas is None else list(formulas) if np.iterable(formulas) else [formulas]
        if len(formulas) != n:
            raise ValueError(f"{name} must list a SymPy expression for each of the {n} unknown equations.")
        given.append([*(xi.symbols[n:] if name == "known" else [0] * (d - n)), *formulas])
    for formula in given[0] + given[1]:
        shares = sp.expand(xi.spelt(formula)).as_coefficients_dict()
        xi = xi.plus(*(term for term, share in shares.items() if share and term not in xi.terms))
    fixed, kept = xi.coefficients(*given[0]), xi.coefficients(*given[1]) != 0
    if (kept & (fixed != 0)).any():
        raise ValueError("known and keep share a term: its coefficient is either given or fitted.")
    terms = dictionary.factored(xi)
    degree = np.maximum(terms.powers.sum(axis=1), 1)
    # Among many terms one will fit by chance, so a degree that offers more terms than the first is dearer.
    peers = ((degree[:, None] == degree[:offered]).sum(axis=1) / (d + 1)).clip(1)
    prices = np.tile([price + np.log(peers), price * (degree - 1)], d) * ~kept.ravel()
    free = (fixed == 0) & (np.arange(d) >= d - n)[:, None] & (np.arange(len(degree)) < offered)
    degrees = np.where(kept, 1, np.where(free, degree, np.inf)).ravel()
    return Candidates(xi, terms, fixed, tuple(np.flatnonzero(kept).tolist()), degrees, prices, order)


class Problem(NamedTuple):
    record: Record
    grid: Grid
    candidates: Candidates
    B: Array  # (sensors, d)
    least_sigma: Array  # zero if σ is given
    centre: Array  # (d,): the mean of a rough path
    spread: Array  # its standard deviation
    sizes: Array  # for each place in θ, the coefficient with which its term alone would give the path's speed


def as_sensors(record: Record, B: ArrayLike | None) -> Array:
    """The map from the state, or from the positions of a second-order system, to the sensors."""
    y = record.y
    B = np.eye(y.shape[1]) if B is None else as_matrix("B", B)
    if len(B) != y.shape[1]:
        raise ValueError(f"B must have one row for each of y's {y.shape[1]} columns, got shape {B.shape}.")
    useful = B[np.isfinite(y).sum(axis=0) >= FEWEST]
    useful = useful / np.abs(useful).max(axis=1, keepdims=True, initial=1e-300)
    lengths = np.linalg.norm(useful, axis=0)
    if not lengths.all() or np.linalg.matrix_rank(useful / lengths) < B.shape[1]:
        raise ValueError(
            f"y and B must determine the whole state: the sensors with at least {FEWEST} readings must have rank "
            f"{B.shape[1]}. If the hidden coordinates are the velocities of those that are read, pass order=2."
        )
    return B
