"""Indexed equations on numbers, entry by entry and exactly as they are written. For checking, not speed."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from course_lib.numerics.validate import Array, as_array, as_count
from course_lib.symbolic.system import base_of, indices_of
from course_lib.symbolic.typeset import is_slope

MAX_ENTRIES = 20_000
Key = tuple[str, tuple[int, ...]]


class _NotYet(Exception):
    """An entry is needed before it has been computed."""


class _Evaluator:
    def __init__(self, equations: Sequence[tuple[sp.Expr, sp.Expr]], given: Mapping[str, Any]) -> None:
        self.equations = {base_of(left).name: (left, right) for left, right in equations}
        self.given = {name: as_array(name, value) for name, value in given.items()}
        self.known: dict[Key, float] = {}
        every_index = {i for sides in equations for side in sides for i in side.atoms(sp.Idx)}
        for size in {size.name for i in every_index for size in sp.Tuple(*i.args[1:]).free_symbols}:
            as_count(size, given.get(size))
        self.ranges = {
            name: [self.span(i.lower, i.upper) for i in indices_of(left)]
            for name, (left, _) in self.equations.items()
        }
        if sum(math.prod(map(len, ranges)) for ranges in self.ranges.values()) > MAX_ENTRIES:
            raise ValueError(f"These sizes need over {MAX_ENTRIES:,} entries. Check on a smaller case.")

    def span(self, lower: sp.Expr, upper: sp.Expr) -> range:
        return range(round(self.value(lower, {})), round(self.value(upper, {})) + 1)

    def array(self, name: str) -> Array:
        keys = [(name, position) for position in itertools.product(*self.ranges[name])]
        pending = keys.copy()  # a stack of our own, since a long recurrence would overflow Python's
        while pending:
            left, right = self.equations[pending[-1][0]]
            try:
                if pending[-1] not in self.known:
                    self.known[pending[-1]] = self.value(right, dict(zip(indices_of(left), pending[-1][1])))
                pending.pop()
            except _NotYet as needed:
                pending.append(needed.args[0])
        return np.reshape([self.known[key] for key in keys], [len(span) for span in self.ranges[name]])

    def entry(self, node: sp.Expr, at: dict[sp.Idx, int]) -> float:
        name, position = base_of(node).name, tuple(round(self.value(i, at)) for i in indices_of(node))
        if name in self.equations:
            if not all(k in span for k, span in zip(position, self.ranges[name])):
                return 0.0
            if (name, position) not in self.known:
                raise _NotYet((name, position))
            return self.known[name, position]
        array = self.given.get(name)
        if array is None or array.ndim != len(position):
            raise ValueError(f"Pass {name}=..., an array with {len(position)} axes, as {node} has.")
        if all(1 <= k <= size for k, size in zip(position, array.shape)):
            return float(array[tuple(k - 1 for k in position)])
        for index, k, size in zip(node.indices, position, array.shape):
            if isinstance(index, sp.Idx) and k > size:
                raise ValueError(f"{name} has shape {array.shape}, too small for {node} at {index} = {k}.")
        return 0.0

    def value(self, node: sp.Expr, at: dict[sp.Idx, int]) -> float:
        if isinstance(node, sp.Idx):
            return at[node]
        if isinstance(node, sp.Indexed | sp.Symbol):
            return self.entry(node, at)
        if isinstance(node, sp.Sum):
            positions = itertools.product(*[self.span(lower, upper) for _, lower, upper in node.limits])
            return sum(self.value(node.function, at | dict(zip(node.variables, ks))) for ks in positions)
        if node.is_Atom:
            return float(node)
        if node.is_Mul and any(is_slope(factor) and self.entry(factor, at) == 0 for factor in node.args):
            return 0.0  # past the end of time, where the local derivative may have no value
        parts = [self.value(argument, at) for argument in node.args]
        if node.is_Add or node.is_Mul:
            return sum(parts) if node.is_Add else math.prod(parts)
        return float(node.func(*map(sp.Float, parts)))


def evaluate(equations: Sequence[tuple[sp.Expr, sp.Expr]], given: Mapping[str, Any]) -> dict[str, Array]:
    """Every array that the equations define. Entry 1 of an array is row 0; outside its range it is 0."""
    evaluator = _Evaluator(equations, given)
    return {name: evaluator.array(name) for name in evaluator.equations}
