"""A system of indexed equations, and the test of whether the deriver can handle it."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from course_lib.symbolic.functions import at_most

Equations = Mapping[Any, tuple[sp.Expr, sp.Expr]]  # each array's left and right side
Scope = tuple[sp.Idx, ...]  # the indices that are running
PRIVATE = "#"  # an index named j#3 is a copy of j that no other sum or equation uses
_serial = itertools.count()


class OutOfReach(ValueError):
    """The deriver cannot promise a right formula for this system."""


def indices(names: str, size: Any) -> Any:
    """Indices that run from 1 to `size`, a symbol or its name: `j, k = indices("j k", "N_h")`."""
    upper = sp.Symbol(size, integer=True, positive=True) if isinstance(size, str) else size
    return sp.symbols(names, cls=sp.Idx, range=(1, upper))


def base_of(entry: sp.Expr) -> Any:
    """The array that an entry belongs to. A plain symbol is an array with no index."""
    return entry.base if isinstance(entry, sp.Indexed) else entry


def indices_of(entry: sp.Expr) -> tuple[sp.Expr, ...]:
    return entry.indices if isinstance(entry, sp.Indexed) else ()


def extent(index: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The least and the greatest value of an index such as t - w."""
    ends = {i: (i.lower, i.upper) if index.coeff(i) > 0 else (i.upper, i.lower) for i in index.atoms(sp.Idx)}
    return index.xreplace({i: ends[i][0] for i in ends}), index.xreplace({i: ends[i][1] for i in ends})


def within(index: sp.Expr, lower: Any, upper: Any) -> sp.Expr:
    """[lower ≤ index] [index ≤ upper], without a bracket that always holds."""
    least, greatest = extent(index)
    above = sp.S.One if (least - lower).is_nonnegative else at_most(lower, index)
    return above if (upper - greatest).is_nonnegative else above * at_most(index, upper)


def private(index: sp.Idx, span: Any, visible: Any = ()) -> sp.Idx:
    return sp.Idx(f"{index.name}{PRIVATE}{next(_serial)}", span)


def substituted(
    expression: sp.Expr, scope: Mapping[sp.Idx, sp.Expr], rename: Callable[..., sp.Idx] = private
) -> sp.Expr:
    """Replace the indices in scope. Each sum gets new ones, which capture none and range over its limits."""
    if isinstance(expression, sp.Sum):
        inner = dict(scope)
        summed = []
        for i, lower, upper in expression.limits:
            inner[i] = rename(i, (lower, upper), inner.values())
            summed.append(inner[i])
        return sp.Sum(substituted(expression.function, inner, rename), *summed)
    if not expression.has(sp.Sum):
        return expression.xreplace(scope)
    return expression.func(*[substituted(argument, scope, rename) for argument in expression.args])


class System:
    """Equations `v[t, j] = ...`, of which the last gives the cost. A read outside an array's range is 0."""

    def __init__(self, equations: Iterable[sp.Eq]) -> None:
        self.equations: dict[Any, tuple[sp.Expr, sp.Expr]] = {}
        self.indices: set[sp.Idx] = set()
        reads: list[tuple[sp.Expr, Scope]] = []
        for equation in equations:
            left, right = _sides(equation)
            if base_of(left) in self.equations:
                raise OutOfReach(f"{base_of(left)} has two equations; an array can have only one.")
            reads += _entries(right, indices_of(left))
            self.equations[base_of(left)] = left, substituted(right, {})
            self.indices |= equation.atoms(sp.Idx)
        if not self.equations or not isinstance(left, sp.Symbol):
            raise OutOfReach("The last equation must give the cost, which is a plain symbol.")
        self.cost = left
        seen: dict[str, sp.Expr] = {}
        for entry in [left for left, _ in self.equations.values()] + [entry for entry, _ in reads]:
            other = seen.setdefault(base_of(entry).name, entry)
            if base_of(other) != base_of(entry) or len(indices_of(other)) != len(indices_of(entry)):
                raise OutOfReach(f"{other} and {entry} have one name, but are not entries of one array.")
        if any(entry == self.cost for entry, _ in reads):
            raise OutOfReach(f"An equation reads the cost {self.cost}, which must come last.")
        # For each axis of an array that no equation gives, the indices that run along it.
        self.given: dict[Any, list[list[sp.Idx]]] = {}
        for entry, running in reads:
            if base_of(entry) not in self.equations:
                axes = self.given.setdefault(base_of(entry), [[] for _ in indices_of(entry)])
                for axis, index in zip(axes, indices_of(entry)):
                    axis += [i for i in running if index.coeff(i) == 1][:1]
        schedule(self.equations)


def schedule(equations: Equations) -> list[tuple[list[Any], int]]:
    """Groups of arrays in an order of computation, each with its direction in time: 1, -1, or 0 for no loop."""
    reads = {
        v: sorted((e for e in right.atoms(sp.Indexed, sp.Symbol) if base_of(e) in equations), key=str)
        for v, (_, right) in equations.items()
    }
    needs = {v: set(map(base_of, reads[v])) for v in equations}
    for middle, v in itertools.product(equations, repeat=2):
        if middle in needs[v]:
            needs[v] |= needs[middle]
    loops = {v: tuple(u for u in equations if u == v or (u in needs[v] and v in needs[u])) for v in equations}
    before = {loop: [loops[u] for u in loops if u in needs[v] and u not in loop] for v, loop in loops.items()}
    return [_one_step(loop, equations, reads) for loop in TopologicalSorter(before).static_order()]


def _one_step(loop: tuple[Any, ...], equations: Equations, reads: Mapping[Any, Any]) -> tuple[list[Any], int]:
    """A loop among the equations must step through time, always in one direction."""
    same_step: dict[Any, list[Any]] = {v: [] for v in loop}
    directions = set()
    for v, entry in [(u, read) for u in loop for read in reads[u] if base_of(read) in loop]:
        own, other = indices_of(equations[v][0]), indices_of(equations[base_of(entry)][0])
        if not (own and other and own[0].upper == other[0].upper and entry.indices[0].coeff(own[0]) == 1):
            raise OutOfReach(f"{v} reads {base_of(entry)} in a loop: time must be the first index of both.")
        earliest, latest = extent(entry.indices[0] - own[0])
        directions |= {1} if not earliest.is_nonnegative else set()
        directions |= {-1} if not latest.is_nonpositive else set()
        if not (latest.is_negative or earliest.is_positive):
            same_step[v].append(base_of(entry))
    if len(directions) > 1:
        raise OutOfReach(f"The loop through {loop[0]} reads both the past and the future.")
    try:
        return list(TopologicalSorter(same_step).static_order()), sum(directions)
    except CycleError as error:
        raise OutOfReach(f"{error.args[1][0]} depends on itself within one time step.") from None


def _sides(equation: Any) -> tuple[sp.Expr, sp.Expr]:
    if not isinstance(equation, sp.Eq) or not isinstance(equation.lhs, sp.Symbol | sp.Indexed):
        raise OutOfReach(f"Expected an equation such as sp.Eq(h[t, j], ...), got {equation}.")
    own = indices_of(equation.lhs)
    if len(set(own)) < len(own) or not all(isinstance(i, sp.Idx) and i.upper is not None for i in own):
        raise OutOfReach(f"The left side {equation.lhs} needs distinct, unshifted indices made by `indices`.")
    for i in equation.atoms(sp.Idx):
        if i.lower != 1 or i.upper is sp.oo:
            raise OutOfReach(f"The index {i} must run from 1 to a size: make it with `indices`.")
    return equation.lhs, equation.rhs


def _entries(expression: sp.Expr, running: Scope) -> Iterator[tuple[sp.Expr, Scope]]:
    """Every array entry and symbol that the expression reads, with the indices in scope there."""
    if isinstance(expression, sp.Idx):
        if expression not in running:
            raise OutOfReach(f"The index {expression} is neither on the left side nor summed over.")
    elif isinstance(expression, sp.Symbol):
        yield expression, running
    elif isinstance(expression, sp.Indexed):
        for index in expression.indices:
            parts = list(_entries(index, running))
            if not all(isinstance(part, sp.Symbol) and part.is_integer for part, _ in parts):
                raise OutOfReach(f"The index {index} of {expression} must be made by `indices`.")
            terms = [term for term in sp.Add.make_args(index) if term.has(sp.Idx)]
            if not index.is_integer or not all(term in running or -term in running for term in terms):
                raise OutOfReach(f"The index {index} must add or subtract indices and whole numbers.")
            if extent(index)[1].is_nonpositive:
                raise OutOfReach(f"{expression} is never an entry of its array: indices start at 1.")
            yield from parts
        yield expression, running
    elif isinstance(expression, sp.Sum):
        if len(set(expression.variables)) < len(expression.variables):
            raise OutOfReach(f"{expression} sums twice over one index.")
        for limit in expression.limits:
            if not isinstance(limit[0], sp.Idx) or limit[1:].has(sp.Idx, sp.Indexed, sp.oo):
                raise OutOfReach(f"A sum needs an index made by `indices` and fixed limits, not {limit}.")
        yield from _entries(expression.function, (*running, *expression.variables))
    elif not expression.is_number:
        known = isinstance(expression, sp.Add | sp.Mul | sp.Pow | sp.Function | sp.Max | sp.Min)
        if not known or isinstance(expression, sp.Piecewise | AppliedUndef):
            raise OutOfReach(f"The deriver does not know how to differentiate {type(expression).__name__}.")
        for argument in expression.args:
            yield from _entries(argument, running)
