"""A dictionary ξ(x) of candidate terms, and the equations f = θ ξ(x) written out in SymPy (lesson 14)."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from course_lib.numerics.validate import Array, as_count

MAX_TERMS = 100


class Dictionary(NamedTuple):
    """Terms in the state's symbols. Make one with `of` or `polynomials`, which check it."""

    symbols: tuple[sp.Symbol, ...]
    terms: tuple[sp.Expr, ...]

    def plus(self, *terms: Any) -> "Dictionary":
        """This dictionary and more terms."""
        return of(self.symbols, [*self.terms, *terms])

    def coefficients(self, *drift: Any) -> Array:
        """θ for a drift that is a sum of these terms, given one SymPy expression for each coordinate."""
        rows = []
        for formula in drift:
            shares = sp.expand(formula).as_coefficients_dict()
            if strangers := [term for term, share in shares.items() if share and term not in self.terms]:
                raise ValueError(f"drift holds {strangers[0]}, which is not in the dictionary.")
            rows.append([shares[term] for term in self.terms])
        return np.array(rows, dtype=float)

    def about(self, origin: Array) -> "Dictionary":
        """The same functions, spelt in x − origin. A term that would need new ones, like sin x, stays."""
        centres = {u: int(c) if c.is_integer() else c for u, c in zip(self.symbols, origin.tolist()) if c}
        shift = {u: sp.Add(u, -c, evaluate=False) for u, c in centres.items()}  # to print in this order
        terms = []
        for term in self.terms:
            moved = term.xreplace(shift)
            terms.append(moved if set(sp.expand(moved).as_coefficients_dict()) <= set(self.terms) else term)
        return Dictionary(self.symbols, tuple(terms))

    def values(self, x: Array) -> Array:
        """ξ at states (..., d): shape (..., terms)."""
        return _compiled(self, False)(x)

    def jacobian(self, x: Array) -> Array:
        """∂ξ/∂x at states (..., d): shape (..., terms, d)."""
        return _compiled(self, True)(x).reshape(*x.shape[:-1], len(self.terms), -1)


@functools.lru_cache(maxsize=32)
def _compiled(xi: Dictionary, differentiated: bool) -> Callable[[Array], Array]:
    formulas = [term.diff(u) for term in xi.terms for u in xi.symbols] if differentiated else xi.terms
    function = sp.lambdify(xi.symbols, list(formulas), "numpy", cse=True, docstring_limit=0)

    def evaluate(x: Array) -> Array:
        result = np.empty((len(formulas), *x.shape[:-1]))
        for k, column in enumerate(function(*np.moveaxis(x, -1, 0).copy())):
            result[k] = column  # a constant is broadcast
        return np.moveaxis(result, 0, -1)

    return evaluate


def _symbols(symbols: str | Iterable[Any]) -> tuple[sp.Symbol, ...]:
    names = symbols.replace(",", " ").split() if isinstance(symbols, str) else symbols
    found = tuple(sp.Symbol(str(name), real=True) for name in names)
    if not found or len(set(found)) < len(found):
        raise ValueError(f"symbols must name each coordinate of the state once, got {found}.")
    return found


def of(symbols: str | Iterable[Any], terms: Iterable[Any]) -> Dictionary:
    """Any SymPy expressions in these symbols, such as `of("x y", [x, y, sp.sin(x)])`."""
    ours = {symbol.name: symbol for symbol in _symbols(symbols)}
    found = []
    for term in terms:
        term = sp.sympify(term) if isinstance(term, int | float) else term
        if not isinstance(term, sp.Expr) or term == 0 or not {u.name for u in term.free_symbols} <= set(ours):
            raise ValueError(f"terms must be non-zero SymPy expressions in {', '.join(ours)}; got {term!r}.")
        found.append(term.xreplace({u: ours[u.name] for u in term.free_symbols}))
    if not 1 <= len(found) <= MAX_TERMS or len(set(found)) < len(found):
        raise ValueError(f"terms must hold 1 to {MAX_TERMS} expressions, each once; got {len(found)}.")
    return Dictionary(tuple(ours.values()), tuple(found))


def polynomials(symbols: str | Iterable[Any], degree: int) -> Dictionary:
    """Every monomial up to this degree: `polynomials("x y", 2)` holds 1, x, y, x², xy and y²."""
    state, degree = _symbols(symbols), as_count("degree", degree)
    if (count := math.comb(len(state) + degree, degree)) > MAX_TERMS:
        raise ValueError(f"degree {degree} gives {count} terms, and the limit is {MAX_TERMS}.")
    products = (itertools.combinations_with_replacement(state, k) for k in range(degree + 1))
    return of(state, [sp.Mul(*factors) for factors in itertools.chain(*products)])


class Measured(sp.Function):
    """A coefficient that prints with its error bar. `.doit()` leaves the value alone."""

    nargs = 2

    def _written(self, sign: str) -> str:
        value, std = map(float, self.args)
        places = max(0, 1 - math.floor(math.log10(std)))  # two digits of the error bar
        return f"({value:.{places}f} {sign} {std:.{places}f})"

    def _sympystr(self, printer: Any) -> str:
        return self._written("±")

    def _latex(self, printer: Any) -> str:
        return self._written(r"\pm")

    def doit(self, **hints: Any) -> sp.Expr:
        return self.args[0]


class Equations(tuple[sp.Eq, ...]):
    """One SymPy equation for each coordinate. A notebook typesets them."""

    def __repr__(self) -> str:
        return "\n".join(f"{eq.lhs.expr}' = {sp.sstr(eq.rhs, order='none')}" for eq in self)

    def _repr_latex_(self) -> str:
        lines = []
        for eq in self:
            terms = [sp.latex(term, order="none") for term in sp.Add.make_args(eq.rhs)]
            rows = [" + ".join(terms[k : k + 3]) for k in range(0, len(terms), 3)]
            lines.append(rf"d{sp.latex(eq.lhs.expr)}/dt &= " + r" \\ &\quad + ".join(rows))
        return r"$\displaystyle \begin{aligned}" + r" \\ ".join(lines) + r"\end{aligned}$"


def equations(xi: Dictionary, theta: Array, std: Array) -> Equations:
    """dx/dt = θ ξ(x), with the error bars `std` and without the terms whose coefficient is zero."""
    found = []
    for symbol, values, bars in zip(xi.symbols, theta, std):
        products = [
            sp.Mul(Measured(value, bar), *(u for u in term.as_ordered_factors() if u != 1), evaluate=False)
            for value, bar, term in zip(values, bars, xi.terms)
            if value
        ]
        rate = sp.Derivative(symbol, sp.Symbol("t"))
        found.append(sp.Eq(rate, sp.Add(*products, evaluate=False), evaluate=False))
    return Equations(found)
