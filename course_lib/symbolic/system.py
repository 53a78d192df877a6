"""A system of indexed equations, and the test of whether the deriver can handle it."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import sympy as sp
from sympy.core.function import AppliedUndef


class OutOfReach(ValueError):
    """The deriver cannot promise a right formula for this system."""


class sigmoid(sp.Function):
    """1 / (1 + exp(-u)), whose derivative stays in terms of itself."""

    @classmethod
    def eval(cls, u: sp.Expr) -> sp.Expr | None:
        return 1 / (1 + sp.exp(-u)) if u.is_Float else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * (1 - self)


def indices(names: str, size: Any) -> Any:
    """Indices that run from 1 to `size`, a symbol or its name: `j, k = indices("j k", "N_h")`."""
    upper = sp.Symbol(size, integer=True, positive=True) if isinstance(size, str) else size
    return sp.symbols(names, cls=sp.Idx, range=(1, upper))


def base_of(entry: sp.Expr) -> Any:
    """The array that an entry belongs to. A plain symbol is an array with no index."""
    return entry.base if isinstance(entry, sp.Indexed) else entry


def indices_of(entry: sp.Expr) -> tuple[sp.Expr, ...]:
    return entry.indices if isinstance(entry, sp.Indexed) else ()


def split_index(index: sp.Expr) -> tuple[sp.Idx | None, sp.Expr]:
    """t - 1 as (t, -1); a fixed position such as T as (None, T)."""
    running = index.atoms(sp.Idx)
    if not running:
        return None, index
    runner = running.pop()
    if not (index - runner).is_Integer:
        raise OutOfReach(f"The index {index} is not one index plus a whole number, as t - 1 is.")
    return runner, index - runner


class Read(NamedTuple):
    """One place where the equation for `reader` reads `entry`."""

    reader: sp.Expr
    entry: sp.Expr


class System:
    """Equations `v[t, j] = ...`, of which the last gives the cost. A read outside an array's range is 0."""

    def __init__(self, equations: Iterable[sp.Eq]) -> None:
        self.equations: dict[Any, tuple[sp.Expr, sp.Expr]] = {}
        self.reads: list[Read] = []
        for equation in equations:
            left, right = _sides(equation)
            if base_of(left) in self.equations:
                raise OutOfReach(f"{base_of(left)} has two equations; an array can have only one.")
            self.equations[base_of(left)] = left, right
            self.reads += [Read(left, entry) for entry in _entries(right, set(indices_of(left)))]
        if not self.equations or not isinstance(left, sp.Symbol):
            raise OutOfReach("The last equation must give the cost, which is a plain symbol.")
        self.cost = left
        entries = [left for left, _ in self.equations.values()] + [read.entry for read in self.reads]
        seen: dict[str, sp.Expr] = {}
        for entry in entries:
            other = seen.setdefault(base_of(entry).name, entry)
            if base_of(other) != base_of(entry) or len(indices_of(other)) != len(indices_of(entry)):
                raise OutOfReach(f"{other} and {entry} have one name, but are not entries of one array.")
        if any(read.entry == self.cost for read in self.reads):
            raise OutOfReach(f"An equation reads the cost {self.cost}, which must come last.")
        self._require_an_order()

    def _require_an_order(self) -> None:
        """Each loop among the equations must step through time, always in one direction."""
        reads = [read for read in self.reads if base_of(read.entry) in self.equations]
        reaches = {(base_of(read.reader), base_of(read.entry)) for read in reads}
        for middle in self.equations:
            reaches |= {(u, w) for u, v in reaches if v == middle for x, w in reaches if x == middle}
        same_step: TopologicalSorter[Any] = TopologicalSorter()
        directions: dict[frozenset[Any], int] = {}
        for reader, entry in reads:
            v, u = base_of(reader), base_of(entry)
            if (u, v) not in reaches:
                continue
            shift = (
                indices_of(entry)[0] - indices_of(reader)[0]
                if indices_of(entry) and indices_of(reader)
                else None
            )
            if shift is None or not shift.is_Integer:
                raise OutOfReach(
                    f"{reader} reads {entry} in a loop, so time must be the first index of both."
                )
            loop = frozenset(w for w in self.equations if (v, w) in reaches and (w, v) in reaches)
            if shift == 0:
                same_step.add(v, u)
            elif directions.setdefault(loop, sp.sign(shift)) != sp.sign(shift):
                raise OutOfReach(f"The loop through {v} reads both the past and the future.")
        try:
            same_step.prepare()
        except CycleError as error:
            raise OutOfReach(f"{error.args[1][0]} depends on itself within one time step.") from None


def _sides(equation: Any) -> tuple[sp.Expr, sp.Expr]:
    if not isinstance(equation, sp.Eq) or not isinstance(equation.lhs, sp.Symbol | sp.Indexed):
        raise OutOfReach(f"Expected an equation such as sp.Eq(h[t, j], ...), got {equation}.")
    own = indices_of(equation.lhs)
    if len(set(own)) < len(own) or not all(isinstance(i, sp.Idx) and i.upper is not None for i in own):
        raise OutOfReach(f"The left side {equation.lhs} needs distinct, unshifted indices made by `indices`.")
    return equation.lhs, equation.rhs


def _entries(expression: sp.Expr, running: set[sp.Idx]) -> Iterator[sp.Expr]:
    """Every array entry and symbol that the expression reads, given the indices in scope."""
    if isinstance(expression, sp.Idx):
        if expression not in running:
            raise OutOfReach(f"The index {expression} is neither on the left side nor summed over.")
    elif isinstance(expression, sp.Symbol):
        yield expression
    elif isinstance(expression, sp.Indexed):
        for index in expression.indices:
            split_index(index)
            if not all(isinstance(part, sp.Symbol) and part.is_integer for part in _entries(index, running)):
                raise OutOfReach(f"The index {index} of {expression} must be made by `indices`.")
        yield expression
    elif isinstance(expression, sp.Sum):
        if len(set(expression.variables)) < len(expression.variables):
            raise OutOfReach(f"{expression} sums twice over one index.")
        for limit in expression.limits:
            if (
                len(limit) != 3
                or not isinstance(limit[0], sp.Idx)
                or limit[1:].has(sp.Idx, sp.Indexed, sp.oo)
            ):
                raise OutOfReach(f"A sum needs an index made by `indices` and fixed limits, not {limit}.")
        yield from _entries(expression.function, running | set(expression.variables))
    elif not expression.is_number:
        known = isinstance(expression, sp.Add | sp.Mul | sp.Pow | sp.Function | sp.Max | sp.Min)
        if not known or isinstance(expression, sp.Piecewise | AppliedUndef):
            raise OutOfReach(f"The deriver does not know how to differentiate {type(expression).__name__}.")
        for argument in expression.args:
            yield from _entries(argument, running)
