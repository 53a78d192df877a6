"""A dictionary ξ(x) of candidate terms, and the equations f = θ ξ(x) written out in SymPy (lesson 14)."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from course_lib.numerics.jit import kernel
from course_lib.numerics.validate import Array, as_count

MAX_TERMS = 500
TIME = sp.Symbol("t", real=True)


class Dictionary(NamedTuple):
    """Terms in the state's symbols, the time t and any inputs. Make one with `of` or `polynomials`."""

    symbols: tuple[sp.Symbol, ...]
    terms: tuple[sp.Expr, ...]
    inputs: tuple[sp.Symbol, ...] = ()

    def plus(self, *terms: Any) -> "Dictionary":
        """This dictionary and more terms."""
        return of(self.symbols, [*self.terms, *terms], self.inputs)

    def spelt(self, formula: Any) -> sp.Expr:
        """The formula in this dictionary's own symbols, which are matched by name."""
        ours = {u.name: u for u in (TIME, *self.symbols, *self.inputs)}
        formula = sp.sympify(formula) if isinstance(formula, int | float) else formula
        if not isinstance(formula, sp.Expr) or not {u.name for u in formula.free_symbols} <= set(ours):
            raise ValueError(f"terms must be SymPy expressions in {', '.join(ours)}; got {formula!r}.")
        return formula.xreplace({u: ours[u.name] for u in formula.free_symbols if u != ours[u.name]})

    def coefficients(self, *drift: Any) -> Array:
        """θ for a drift that is a sum of these terms, given one SymPy expression for each coordinate."""
        rows = []
        for formula in drift:
            shares = sp.expand(self.spelt(formula)).as_coefficients_dict()
            if strangers := [term for term, share in shares.items() if share and term not in self.terms]:
                raise ValueError(f"drift holds {strangers[0]}, which is not in the dictionary.")
            rows.append([shares[term] for term in self.terms])
        return np.array(rows, dtype=float)

    def about(self, origin: Array) -> "Dictionary":
        """The same functions, spelt in x − origin. A term that would need new ones, like sin x, stays.

        Further entries of `origin` are those of the time, and then of the inputs.
        """
        letters = zip((*self.symbols, TIME, *self.inputs), origin.tolist())
        centres = {u: int(c) if c.is_integer() else c for u, c in reversed(list(letters)) if c}
        shift = {u: sp.Add(u, -c, evaluate=False) for u, c in centres.items()}  # to print in this order
        terms = []
        for term in self.terms:
            moved = term.xreplace(shift)
            terms.append(moved if set(sp.expand(moved).as_coefficients_dict()) <= set(self.terms) else term)
        return self._replace(terms=tuple(terms))

    def values(self, x: Array, t: Any = None, u: Any = None) -> Array:
        """ξ at states (..., d): shape (..., terms). Terms that are forced need times (...) or inputs (..., inputs)."""
        return self._at(x, t, u, False)[0].T.reshape(*x.shape[:-1], len(self.terms))

    def jacobian(self, x: Array, t: Any = None, u: Any = None) -> Array:
        """∂ξ/∂x, likewise: shape (..., terms, d)."""
        return np.moveaxis(self._at(x, t, u, True)[1], 2, 0).reshape(*x.shape[:-1], len(self.terms), -1)

    def _at(self, x: Array, t: Any, u: Any, slopes: bool) -> tuple[Array, Array]:
        if t is None and TIME not in self.symbols and any(term.has(TIME) for term in self.terms):
            raise ValueError("The terms depend on the time: pass t.")
        if u is None and self.inputs:
            raise ValueError(f"The terms depend on the inputs {self.inputs}: pass u.")
        forcing = np.empty((*x.shape[:-1], 1 + len(self.inputs)))
        forcing[..., 0] = 0 if t is None else t
        forcing[..., 1:] = 0 if u is None else u
        columns = [array.reshape(-1, array.shape[-1]).T for array in (x, forcing)]
        return factored(self).at(columns[0], columns[1], slice(None), slopes)


class Factored(NamedTuple):
    """Each term as a product of powers of a few factors: the coordinates, then others such as sin x."""

    powers: NDArray[np.intp]  # (terms, factors)
    others: Callable[..., list[list[Any]]]  # for each other factor: its value, then its slopes in x

    def at(self, x: Array, forcing: Array, chosen: Any, slopes: bool = True) -> tuple[Array, Array]:
        """The chosen terms (terms, n) and their slopes (terms, d, n), at x (d, n) and the rows (t, inputs)."""
        d, n = x.shape
        z = np.zeros((self.powers.shape[1], 1 + d * slopes, n))
        z[:d, 0] = x
        z[:d, 1:] = np.eye(d)[:, : d * slopes, None]
        for factor, rows in zip(z[d:], self.others(*x, *forcing)):
            for row, value in zip(factor, rows):
                row[:] = value
        found = _products(z, self.powers[chosen])
        return found[:, 0], found[:, 1:]


@kernel
def _products(z: Array, powers: NDArray[np.intp]) -> Array:
    """Multiply factors together. Row 0 of each is its value, and the later rows follow the product rule."""
    found = np.zeros((len(powers), z.shape[1], z.shape[2]))
    for k in range(len(powers)):
        term = found[k]
        term[0] = 1.0
        for f in range(len(z)):
            for _ in range(powers[k, f]):
                for j in range(1, z.shape[1]):
                    for n in range(z.shape[2]):
                        term[j, n] = term[j, n] * z[f, 0, n] + term[0, n] * z[f, j, n]
                for n in range(z.shape[2]):
                    term[0, n] *= z[f, 0, n]
    return found


@functools.lru_cache(maxsize=32)
def factored(xi: Dictionary) -> Factored:
    """The form in which a dictionary is evaluated."""
    counts: list[Counter[sp.Expr]] = [Counter() for _ in xi.terms]
    for count, term in zip(counts, xi.terms):
        for factor in sp.Mul.make_args(term):
            whole = factor.is_Pow and factor.exp.is_Integer and factor.exp > 0
            count[factor.base if whole else factor] += int(factor.exp) if whole else int(factor != 1)
    factors = list(dict.fromkeys([*xi.symbols, *(factor for count in counts for factor in +count)]))
    others = [[factor, *map(factor.diff, xi.symbols)] for factor in factors[len(xi.symbols) :]]
    time = sp.Dummy() if TIME in xi.symbols + xi.inputs else TIME
    function = sp.lambdify([*xi.symbols, time, *xi.inputs], others, ["scipy", "numpy"], docstring_limit=0)
    return Factored(np.array([[count[f] for f in factors] for count in counts], dtype=np.intp), function)


def _symbols(symbols: str | Iterable[Any]) -> tuple[sp.Symbol, ...]:
    names = symbols.replace(",", " ").split() if isinstance(symbols, str) else symbols
    return tuple(sp.Symbol(str(name), real=True) for name in names)


def of(symbols: str | Iterable[Any], terms: Iterable[Any], inputs: str | Iterable[Any] = ()) -> Dictionary:
    """Any SymPy expressions in these symbols, t and the inputs, such as `of("x y", [x, y, sp.sin(x)])`."""
    xi = Dictionary(_symbols(symbols), (), _symbols(inputs))
    if not xi.symbols or len(set(names := xi.symbols + xi.inputs)) < len(names):
        raise ValueError(f"symbols must name each coordinate and input once, got {xi.symbols + xi.inputs}.")
    found = tuple(map(xi.spelt, terms))
    if not 1 <= len(found) <= MAX_TERMS or len(set(found)) < len(found) or 0 in found:
        raise ValueError(f"terms must hold 1 to {MAX_TERMS} distinct non-zero formulas; got {len(found)}.")
    return xi._replace(terms=found)


def polynomials(symbols: str | Iterable[Any], degree: int, inputs: str | Iterable[Any] = ()) -> Dictionary:
    """Every monomial up to this degree: `polynomials("x y", 2)` holds 1, x, y, x², xy and y².

    `inputs` names measured forces. They enter the monomials as the coordinates do.
    """
    state = _symbols(symbols)
    letters = state + _symbols(inputs)
    if (count := math.comb(len(letters) + as_count("degree", degree), degree)) > MAX_TERMS:
        raise ValueError(f"degree {degree} gives {count} terms, and the limit is {MAX_TERMS}.")
    products = (itertools.combinations_with_replacement(letters, k) for k in range(degree + 1))
    return of(state, [sp.Mul(*factors) for factors in itertools.chain(*products)], letters[len(state) :])


class Measured(sp.Function):
    """A coefficient that prints with its error bar. `.doit()` leaves the value alone."""

    nargs = 2

    def _written(self, sign: str) -> str:
        value, std = map(float, self.args)
        if not 0 < std < math.inf:  # a coefficient that was given, or that the data do not bound
            return f"({value:.6g} {sign} ∞)" if std else f"({value:.6g})"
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
