"""LaTeX as a lecturer writes it: h_{(t-1)k}, sums without limits, ∂C/∂v before its local derivative."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sympy as sp
from sympy.printing.latex import LatexPrinter

SLOPE = "∂"  # the symbol named ∂C/∂h stands for that derivative


def slope(cost: str, of: str) -> str:
    return rf"\frac{{\partial {cost}}}{{\partial {of}}}"


def slope_of(cost: sp.Symbol, entry: sp.Expr) -> sp.Expr:
    """∂cost/∂entry, as a symbol or as an entry of an array."""
    name = f"{SLOPE}{cost.name}/{SLOPE}{getattr(entry, 'base', entry).name}"
    return sp.IndexedBase(name)[entry.indices] if isinstance(entry, sp.Indexed) else sp.Symbol(name)


def is_slope(expression: sp.Basic) -> bool:
    return isinstance(expression, sp.Symbol | sp.Indexed) and expression.name.startswith(SLOPE)


class _Lecturer(LatexPrinter):
    def _name(self, name: str, subscript: str = "") -> str:
        if name.startswith(SLOPE):
            cost, of = name.removeprefix(SLOPE).split(f"/{SLOPE}")
            return slope(self._name(cost), self._name(of, subscript))
        text = self._deal_with_super_sub(name.replace("_hat", "hat").replace("_tilde", "tilde"))
        if not subscript:
            return text
        return f"{{{text}}}_{{{subscript}}}" if "_" in text else f"{text}_{{{subscript}}}"

    def _print_Symbol(self, expr: sp.Symbol, style: str = "plain") -> str:
        return self._name(expr.name)

    _print_Idx = _print_Symbol

    def _print_Indexed(self, expr: sp.Indexed) -> str:
        parts = [f"({self._print(i)})" if i.is_Add or i.is_Mul else self._print(i) for i in expr.indices]
        return self._name(expr.base.name, " ".join(parts))

    def _print_Sum(self, expr: sp.Sum) -> str:
        body = self._print(expr.function)
        if expr.function.is_Add or body.startswith("-"):
            body = rf"\left({body}\right)"
        limits = [list(map(self._print, limit)) for limit in expr.limits]
        if all((lo, hi) == (1, getattr(i, "upper", None)) and hi.is_Atom for i, lo, hi in expr.limits):
            return rf"\sum_{{{','.join(limit[0] for limit in limits)}}} {body}"
        return " ".join([*(rf"\sum_{{{i}={lo}}}^{{{hi}}}" for i, lo, hi in limits), body])

    def _print_at_most(self, expr: sp.Expr) -> str:
        return r"[{} \leq {}]".format(*map(self._print, expr.args))

    def _print_power_log(self, expr: sp.Expr) -> str:
        return self._print(sp.Pow(*expr.args) * sp.log(expr.args[0]))

    def _print_Mul(self, expr: sp.Expr) -> str:
        slopes, others = sp.sift(expr.args, is_slope, binary=True)
        coefficient, rest = expr.as_coeff_Mul()
        is_tall = isinstance(rest, sp.Sum) or (rest.is_Pow and not rest.exp.is_negative)
        if is_tall and coefficient.is_Rational and coefficient.q > 1:  # ½ Σ, not Σ over 2
            return f"{self._print(coefficient)} {self._print(rest)}"
        if len(slopes) != 1:
            return super()._print_Mul(expr)
        local = sp.Mul(*others)
        sign = "- " if not local.is_Add and local.could_extract_minus_sign() else ""
        local = -local if sign else local
        text = rf"\left({self._print(local)}\right)" if local.is_Add else self._print(local)
        return sign + self._print(slopes[0]) + ("" if local == 1 else rf"\, {text}")

    def _as_ordered_terms(self, expr: sp.Expr, order: Any = None) -> list[sp.Expr]:
        terms = super()._as_ordered_terms(expr, order)
        return sorted(terms, key=lambda term: (term.as_coeff_Mul()[0].is_negative, term.has(sp.Sum)))

    def _needs_add_brackets(self, expr: sp.Expr) -> bool:
        return expr.is_Add


def latex(*terms: Any) -> str:
    """An expression, or the sum of several in the order given."""
    first, *others = [_Lecturer().doprint(term) for term in terms] or ["0"]
    return " ".join([first, *(term if term.startswith("-") else f"+ {term}" for term in others)])


def aligned(rows: Iterable[Sequence[str]], columns: int = 1, note: str = "") -> str:
    """Displayed equations with their equals signs in line, reading down each column."""
    cells = [f"{left} &= {right}" for left, right in rows]
    height = -(-len(cells) // columns)
    lines = [r" &\qquad ".join(cells[k::height]) for k in range(height)]
    lines += [rf"&\text{{with }} {note}"] if note else []
    return r"$$\begin{aligned}" + r" \\[3pt] ".join(lines) + r"\end{aligned}$$"


class Typeset(str):
    """LaTeX that a notebook displays as mathematics."""

    def _repr_latex_(self) -> str:
        return str(self)


def show(equations: Iterable[sp.Eq] | Mapping[Any, Any], columns: int = 1) -> Typeset:
    """Typeset equations, given as `sp.Eq`s or as a dict. A side that is a string is taken as LaTeX."""
    pairs = equations.items() if isinstance(equations, Mapping) else [equation.args for equation in equations]
    rows = [[side if isinstance(side, str) else latex(side) for side in pair] for pair in pairs]
    return Typeset(aligned(rows, columns))
