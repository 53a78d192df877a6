"""LaTeX as a lecturer writes it: h_{(t-1)k}, sums without limits, ∂C/∂v before its local derivative."""

from collections.abc import Iterable, Mapping
from typing import Any

import sympy as sp
from sympy.printing.latex import LatexPrinter

SLOPE = "∂"  # the symbol named ∂C/∂h stands for that derivative


def slope(cost: str, of: str) -> str:
    return rf"\frac{{\partial {cost}}}{{\partial {of}}}"


def is_slope(expression: sp.Basic) -> bool:
    named = expression.base if isinstance(expression, sp.Indexed) else expression
    return isinstance(named, sp.Symbol | sp.IndexedBase) and named.name.startswith(SLOPE)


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

    def _print_Idx(self, expr: sp.Idx) -> str:
        return self._name(expr.name)

    def _print_Indexed(self, expr: sp.Indexed) -> str:
        parts = [
            self._print(i) if i.is_Atom or isinstance(i, sp.Idx) else f"({self._print(i)})"
            for i in expr.indices
        ]
        return self._name(expr.base.name, " ".join(parts))

    def _print_Sum(self, expr: sp.Sum) -> str:
        body = self._print(expr.function)
        if expr.function.is_Add or body.startswith("-"):
            body = rf"\left({body}\right)"
        if all(
            isinstance(i, sp.Idx) and (1, i.upper) == (lo, hi) and hi.is_Atom for i, lo, hi in expr.limits
        ):
            return rf"\sum_{{{','.join(self._print(i) for i in expr.variables)}}} {body}"
        signs = [
            rf"\sum_{{{self._print(i)}={self._print(lo)}}}^{{{self._print(hi)}}}" for i, lo, hi in expr.limits
        ]
        return " ".join([*signs, body])

    def _print_at_most(self, expr: sp.Expr) -> str:
        return r"[{} \leq {}]".format(*map(self._print, expr.args))

    def _print_power_log(self, expr: sp.Expr) -> str:
        return self._print(sp.Pow(*expr.args) * sp.log(expr.args[0]))

    def _print_Mul(self, expr: sp.Expr) -> str:
        slopes, others = sp.sift(expr.args, is_slope, binary=True)
        coefficient, rest = expr.as_coeff_Mul()
        if (
            not slopes
            and coefficient.is_Rational
            and coefficient.q > 1
            and (rest.is_Pow or isinstance(rest, sp.Sum))
        ) and not (rest.is_Pow and rest.exp.is_negative):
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


def latex(expression: Any) -> str:
    return _Lecturer().doprint(expression)


def aligned(rows: Iterable[tuple[str, str]], columns: int = 1, note: str = "") -> str:
    """Displayed equations with their equals signs in line, reading down each column."""
    cells = [f"{left} &= {right}" for left, right in rows]
    height = -(-len(cells) // columns)
    lines = [r" &\qquad ".join(cells[k::height]) for k in range(height)] + [
        rf"&\text{{with }} {note}"
    ] * bool(note)
    return r"$$\begin{aligned}" + r" \\[3pt] ".join(lines) + r"\end{aligned}$$"


class Typeset(str):
    """LaTeX that a notebook displays as mathematics."""

    def _repr_latex_(self) -> str:
        return str(self)


def show(equations: Iterable[sp.Eq] | Mapping[Any, Any], columns: int = 1) -> Typeset:
    """Typeset equations, given as `sp.Eq`s or as a dict. A side that is a string is taken as LaTeX."""
    pairs = equations.items() if isinstance(equations, Mapping) else [equation.args for equation in equations]
    rows = [(_side(left), _side(right)) for left, right in pairs]
    return Typeset(aligned(rows, columns))


def _side(side: Any) -> str:
    return side if isinstance(side, str) else latex(side)
