"""What stays fixed while laws are compared: the grid with its readings, and the candidate coefficients."""

from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike, NDArray

from course_lib.models import dictionary
from course_lib.models.dictionary import Dictionary, Factored
from course_lib.models.svise.record import FEWEST, Record
from course_lib.numerics.clock import subdivide
from course_lib.numerics.validate import Array, as_matrix

Law = tuple[int, ...]  # the places in θ.ravel() whose entries are fitted, in order
MAX_STATES = 8
MAX_INTERVALS = 500_000


class Grid(NamedTuple):
    """The nodes at which the path is held, and the readings there, a sensor at a time."""

    times: Array  # on the record's common clock
    dt: Array  # the step that leads to each node; 0 where the path starts afresh
    forcing: tuple[Array, ...]  # at the start, middle and end of each step
    nodes: NDArray[np.intp]  # of each reading
    sensors: NDArray[np.intp]
    y: Array
    counts: Array  # how many raw readings each one is the mean of
    scatter: (
        Array  # (2, sensors): the raw readings' squared distances from those means, and how many are free
    )

    @property
    def intervals(self) -> int:
        return int(np.count_nonzero(self.dt))

    def between(self, values: Array, times: Array) -> Array:
        """Values at the nodes, (nodes, d), joined by straight lines."""
        return np.transpose([np.interp(times, self.times, column) for column in values.T])

    def cut(self, record: Record, longest: Any) -> "Grid":
        """The same readings on a grid whose steps are no longer than this."""
        limits = np.where(self.dt > 0, longest, np.inf)[1:]
        times, old = subdivide(self.times, limits, MAX_INTERVALS)
        dt = np.diff(times, prepend=0.0)
        dt[old[self.dt == 0]] = 0
        forcing = tuple(record.forcing(times - share * dt) for share in (1, 0.5, 0))
        return self._replace(times=times, dt=dt, forcing=forcing, nodes=old[self.nodes])


def grid_of(record: Record, width: float = 0.0, curve: Any = None) -> Grid:
    """A node at each time of reading. Or one for each `width` of time, whose readings are averaged about a `curve`."""
    times, y = record.times, record.y
    which = record.stretch_of(times)
    keys = np.floor(times / width) if width else times
    node = np.cumsum(np.r_[False, (np.diff(keys) > 0) | (np.diff(which) > 0)])
    first = np.flatnonzero(np.diff(node, prepend=-1))
    centres = np.add.reduceat(times, first) / np.bincount(node)
    y = y - curve(times) + curve(centres)[node] if width else y
    counts = np.add.reduceat(np.isfinite(y).astype(float), first)
    means = np.add.reduceat(np.nan_to_num(y), first) / np.maximum(counts, 1)
    scatter = np.array([np.nansum((y - means[node]) ** 2, axis=0), np.maximum(counts - 1, 0).sum(axis=0)])
    dt = np.diff(centres, prepend=0.0) * (np.diff(which[first], prepend=-1) == 0)
    nodes, sensors = np.nonzero(counts)
    return Grid(centres, dt, (), nodes, sensors, means[nodes, sensors], counts[nodes, sensors], scatter)


class Prices(NamedTuple):
    """The prior over laws, in nats, with an entry for each place in θ."""

    term: Array
    degree: Array  # a law pays only the highest of these

    def of(self, laws: Any) -> Any:
        """For a law, or for each row of an array of laws."""
        return self.term[laws].sum(axis=-1) + self.degree[laws].max(axis=-1, initial=0)

    def among(self, places: Any) -> "Prices":
        return Prices(self.term[places], self.degree[places])


class Candidates(NamedTuple):
    """The entries of θ, (d, terms)."""

    xi: Dictionary
    terms: Factored
    known: Array  # (d, terms): coefficients that are given
    kept: tuple[int, ...]  # the places that every law has
    degrees: Array  # of each place; infinite if no law may have it
    prices: Prices
    order: int  # if 2, the state is positions and then velocities, and only velocities have noise

    def theta(self, law: Law, mu: Any) -> Array:
        theta = self.known.copy()
        theta.flat[list(law)] = mu
        return theta

    def covariance(self, law: Law, own: Array) -> Array:
        """Of θ.ravel(), from that of the law's coefficients."""
        whole = np.zeros((self.known.size,) * 2)
        whole[np.ix_(law, law)] = own
        return whole

    def drift(self, law: Law, mu: Array, x: Array, forcing: Array) -> Array:
        """f at states (n, d), from the law's terms alone. mu may have a row for each state."""
        places = np.r_[law, np.flatnonzero(self.known)].astype(np.intp)
        rows, columns = np.divmod(places, self.known.shape[1])
        terms = self.terms.at(x.T, forcing, columns, False)[0].T
        terms[:, : len(law)] *= mu
        terms[:, len(law) :] *= self.known[self.known != 0]
        return terms @ np.eye(len(self.known))[rows]


def candidates(xi: Dictionary, order: int, known: Any, keep: Any, price: float) -> Candidates:
    """Terms of `known` and `keep` that the dictionary lacks are added to it, for their own equation alone."""
    d = len(xi.symbols)
    n = d // order
    offered = len(xi.terms)
    given = []
    for name, formulas in (("known", known), ("keep", keep)):
        formulas = [0] * n if formulas is None else list(formulas) if np.iterable(formulas) else [formulas]
        if len(formulas) != n:
            raise ValueError(
                f"{name} must be a list of {n} SymPy expressions, one for each unknown equation."
            )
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
    peers = (degree[:, None] == degree[:offered]).sum(axis=1)
    peers = (peers / (d + 1)).clip(1)
    prices = Prices(
        np.where(kept, 0, price + np.log(peers)).ravel(), np.where(kept, 0, price * (degree - 1)).ravel()
    )
    free = (fixed == 0) & (np.arange(d) >= d - n)[:, None] & (np.arange(len(degree)) < offered)
    degrees = np.where(kept, 1, np.where(free, degree, np.inf)).ravel()
    return Candidates(xi, terms, fixed, tuple(np.flatnonzero(kept).tolist()), degrees, prices, order)


class Problem(NamedTuple):
    record: Record
    grid: Grid
    candidates: Candidates
    B: Array  # (sensors, d)
    least_sigma: Array | None  # None if σ is given
    centre: Array  # (d,): the mean of a rough path
    spread: Array  # its standard deviation
    sizes: Array  # for each place in θ, a coefficient with which that term alone would move the path as fast as it goes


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
