"""One indexed expression as NumPy code. Each running index becomes an axis, and each sum a product.

Entry 1 of an array is row 0, so in the code an index stands for its value less one.
"""

import string
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from sympy.printing.numpy import SciPyPrinter

from course_lib.symbolic.functions import at_most, sigmoid
from course_lib.symbolic.system import OutOfReach, extent, within
from course_lib.symbolic.typeset import is_slope

BRACKETS = {at_most: "<=", sp.KroneckerDelta: "=="}
EVERYWHERE_FINITE = (sigmoid, sp.tanh, sp.exp, sp.sin, sp.cos, sp.Abs, sp.sign, sp.Heaviside, *BRACKETS)


def at(array: Any, rows: Any, axis: int = 0) -> Any:
    """array[rows] along an axis, with zeros for the rows that lie outside it."""
    if axis == 0 and isinstance(rows, int):
        return array[rows] if 0 <= rows < len(array) else np.zeros(array.shape[1:])
    rows = np.asarray(rows)
    inside = ((rows >= 0) & (rows < array.shape[axis])).reshape(rows.shape + (1,) * (array.ndim - axis - 1))
    return np.where(inside, array.take(rows, axis, mode="clip"), 0.0)


class Tensor(NamedTuple):
    code: str  # safe to put beside any operator
    axes: tuple[sp.Idx, ...] = ()

    def along(self, axes: Sequence[sp.Idx]) -> str:
        """Code that broadcasts against an array with these axes."""
        order = tuple(self.axes.index(i) for i in axes if i in self.axes)
        turn = "" if order == tuple(sorted(order)) else ".T" if len(order) == 2 else f".transpose{order}"
        places = [":" if i in self.axes else "None" for i in axes]
        places = places[places.index(":") :] if order else []
        return self.code + turn + (f"[{', '.join(places)}]" if "None" in places else "")


class Printer(NamedTuple):
    name: Callable[[Any], str]  # in the code, of an array, a symbol or the loop's index
    shapes: Mapping[Any, Sequence[Any]]  # None for an axis that is read at fixed positions only
    wanted: tuple[sp.Idx, ...] = ()  # the axes of the left side
    time: sp.Idx | None = None  # the index of the loop that we are in: a number, and no axis

    def tensor(self, expression: sp.Expr, rows: bool = False) -> Tensor:
        """Arithmetic entry by entry. With `rows`, the expression is a position and indices are row numbers."""
        if rows:
            expression = expression.xreplace({i: i + 1 for i in expression.atoms(sp.Idx)})
        leaves = {leaf: self._leaf(leaf, rows) for leaf in _leaves(expression)}
        largest_first = sorted(leaves.values(), key=lambda leaf: -len(leaf.axes))
        axes = tuple(dict.fromkeys(i for leaf in largest_first for i in leaf.axes))
        code = _Arithmetic({leaf: tensor.along(axes) for leaf, tensor in leaves.items()}).doprint(expression)
        return Tensor(f"({code})", axes)

    def _leaf(self, leaf: sp.Expr, rows: bool) -> Tensor:
        if isinstance(leaf, sp.Indexed):
            return self._entry(leaf)
        if isinstance(leaf, sp.Sum):
            return self._sum(self.masked(leaf.function), leaf.variables)
        if isinstance(leaf, sp.Idx) and leaf != self.time:
            ends = [leaf.upper] if leaf.lower == 1 else [leaf.lower - 1, leaf.upper]
            row = Tensor(f"np.arange({', '.join(self.tensor(end).code for end in ends)})", (leaf,))
        else:
            row = Tensor(self.name(leaf))
        return Tensor(f"({row.code} + 1.0)", row.axes) if isinstance(leaf, sp.Idx) and not rows else row

    def _entry(self, entry: sp.Indexed) -> Tensor:
        """Slices and single rows where they cannot leave the array, and `at` for the rest."""
        places, gathers = [], []
        axes: list[sp.Idx] = []
        for index, size in zip(entry.indices, self.shapes[entry.base]):
            row = self.tensor(index - 1, rows=True)
            least, greatest = extent(index)
            inside = within(index, 1, greatest if size is None else size) == 1
            if inside and not row.axes:
                places.append(row.code)
            elif inside and all(n.is_Integer for n in (index - row.axes[0], least, greatest - size)):
                places.append(f"{least - 1 or ''}:{greatest - size or ''}")
            else:
                places.append(":")
                gathers.append(row.code + (f", axis={len(axes)}" if axes else ""))
            axes += row.axes
        while places and places[-1] == ":":
            places.pop()
        code = self.name(entry.base) + (f"[{', '.join(places)}]" if places else "")
        for rows in gathers:
            code = f"at({code}, {rows})"
        whole, distinct = Tensor(code, tuple(axes)), tuple(dict.fromkeys(axes))
        return whole if whole.axes == distinct else _einsum([whole], distinct)

    def masked(self, share: sp.Expr) -> sp.Expr:
        """Past the end of time dC/dv is 0, which is not enough if the local derivative has no value there."""
        if is_finite(share):
            return share
        slopes = [factor for factor in sp.Mul.make_args(share) if is_slope(factor) and factor.is_Indexed]
        brackets = [within(i, 1, n) for s in slopes for i, n in zip(s.indices, self.shapes[s.base])]
        return sp.Mul(share, *brackets)

    def _sum(self, term: sp.Expr, summed: Sequence[sp.Idx]) -> Tensor:
        """Factors with the same axes multiply entry by entry. Those groups then contract."""
        factors = sp.Mul.make_args(term)
        if any(type(factor) in BRACKETS for factor in factors) and not is_finite(term):
            factors = (term,)  # the bracket must stay with what it hides
        groups: dict[frozenset[sp.Idx], list[sp.Expr]] = defaultdict(list)
        for factor in factors:
            axes = frozenset(self.tensor(factor).axes)
            groups[axes if axes & set(summed) else frozenset()].append(factor)
        counts = [sp.Max(i.upper - i.lower + 1, 0) for i in summed if not any(i in axes for axes in groups)]
        outside = sp.Mul(*groups.pop(frozenset(), []), *counts)
        total = self._contracted([self.tensor(sp.Mul(*group)) for group in groups.values()], summed)
        if outside == 1:
            return total
        scale = self.tensor(outside)
        kept = tuple(dict.fromkeys(total.axes + scale.axes))
        return Tensor(f"({scale.along(kept)} * {total.along(kept)})", kept)

    def _contracted(self, parts: list[Tensor], summed: Sequence[sp.Idx]) -> Tensor:
        every = dict.fromkeys(i for part in parts for i in part.axes)
        kept = tuple(i for i in every if i not in summed)
        if not parts:
            return Tensor("1.0")
        if len(parts) == 1:
            over = tuple(n for n, i in enumerate(parts[0].axes) if i in summed)
            return Tensor(f"{parts[0].code}.sum({(over if over[1:] else over[0]) if kept else ''})", kept)
        kept = (*[i for i in kept if i not in self.wanted], *[i for i in self.wanted if i in kept])
        shared = tuple(i for i in parts[0].axes if i in parts[1].axes)
        if len(parts) == 2 and len(shared) == 1 and set(every) - set(kept) == set(shared):
            straight = parts[1].axes[-1:] == shared == parts[0].axes[:1]  # the second goes first, unturned
            for u, v in (parts[::-1], parts) if straight else (parts, parts[::-1]):
                rows, columns = ([i for i in part.axes if i not in shared] for part in (u, v))
                if (*rows, *columns) == kept and len(columns) < 2:
                    return Tensor(f"({u.along([*rows, *shared])} @ {v.along([*shared, *columns])})", kept)
        return _einsum(parts, kept, optimize=not self.time)  # in a loop, planning would outlast the product


class _Arithmetic(SciPyPrinter):
    """SymPy's own printer, given the code of each leaf."""

    def __init__(self, leaves: Mapping[sp.Expr, str]) -> None:
        super().__init__({"strict": True})
        self.leaves = leaves

    def _print(self, expr: Any, **settings: Any) -> str:
        if isinstance(expr, sp.Expr) and expr in self.leaves:
            return self.leaves[expr]
        factors = sp.Mul.make_args(expr) if isinstance(expr, sp.Expr) else ()
        if brackets := [factor for factor in factors if type(factor) in BRACKETS]:
            tests = [f"({BRACKETS[type(b)].join(map(self._print, b.args))})" for b in brackets]
            rest = sp.Mul(*[factor for factor in factors if factor not in brackets])
            return f"np.where({' & '.join(tests)}, {self._print(rest)}, 0.0)"
        if isinstance(expr, sp.Function | sp.Max | sp.Min) and (name := type(expr).__name__) in _CALLS:
            first, *others = expr.args
            if name in ("Max", "Min"):
                others = [expr.func(*others)]
            return _CALLS[name].format(*map(self._print, (first, *others)))
        try:
            return super()._print(expr, **settings)
        except NotImplementedError:
            raise OutOfReach(f"NumPy and SciPy have no function for {type(expr).__name__}.") from None

    def _as_ordered_terms(self, expr: sp.Expr, order: Any = None) -> list[sp.Expr]:
        terms = super()._as_ordered_terms(expr, order)
        return sorted(terms, key=lambda term: term.as_coeff_Mul()[0].is_negative)


_CALLS = {
    "sigmoid": "sigmoid({})",
    "power_log": "scipy.special.xlogy(({0}) ** ({1}), {0})",
    "Heaviside": "np.heaviside({}, {})",
    "Max": "np.maximum({}, {})",
    "Min": "np.minimum({}, {})",
}


def _leaves(expression: sp.Expr) -> Iterator[sp.Expr]:
    if isinstance(expression, sp.Indexed | sp.Sum | sp.Idx | sp.Symbol):
        yield expression
    else:
        for argument in expression.args:
            yield from _leaves(argument)


def is_finite(expression: sp.Expr) -> bool:
    """Whether it has a value whatever it reads, the zeros outside an array included."""
    whole_powers = all(p.exp.is_Integer and p.exp > 0 or p.base.is_positive for p in expression.atoms(sp.Pow))
    return whole_powers and all(isinstance(f, EVERYWHERE_FINITE) for f in expression.atoms(sp.Function))


def _einsum(parts: Sequence[Tensor], kept: tuple[sp.Idx, ...], optimize: bool = False) -> Tensor:
    letters: dict[sp.Idx, str] = {}
    for i in dict.fromkeys(i for part in parts for i in part.axes):
        spare = [letter for letter in string.ascii_letters if letter not in letters.values()]
        letters[i] = i.name[0] if i.name[0] in spare else spare[0]
    *given, result = ("".join(letters[i] for i in axes) for axes in [*(part.axes for part in parts), kept])
    arguments = [repr(f"{','.join(given)}->{result}"), *(part.code for part in parts)]
    return Tensor(f"np.einsum({', '.join(arguments + ['optimize=True'] * optimize)})", kept)
