"""Mathematical equality of SymPy answers.

Two formulas are compared at fixed random points that respect their symbols' assumptions. Simplification
may never end and may miss an identity; floating-point evaluation takes one step per node, and gives the
same verdict every time.
"""

import cmath
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp

from course_lib.checks.verdict import Mistake

MAX_NODES = 20_000
POINTS = 12

# The node types that an answer may hold, here and on the grader's pipe.
OPERATIONS: dict[type, Callable[..., complex]] = {
    sp.Add: lambda *terms: sum(terms),
    sp.Mul: lambda *factors: math.prod(factors),
    sp.Pow: pow,
    sp.Abs: abs,
    sp.sign: lambda u: u / abs(u) if u else 0,
    sp.Max: lambda *us: max(u.real for u in us),
    sp.Min: lambda *us: min(u.real for u in us),
    sp.sech: lambda u: 1 / cmath.cosh(u),
    sp.csch: lambda u: 1 / cmath.sinh(u),
    sp.coth: lambda u: 1 / cmath.tanh(u),
    sp.sec: lambda u: 1 / cmath.cos(u),
    sp.csc: lambda u: 1 / cmath.sin(u),
    sp.cot: lambda u: 1 / cmath.tan(u),
    sp.factorial: lambda u: math.gamma(u.real + 1),
    sp.gamma: lambda u: math.gamma(u.real),
    sp.erf: lambda u: math.erf(u.real),
    sp.erfc: lambda u: math.erfc(u.real),
    **{
        getattr(sp, name): getattr(cmath, name)
        for name in ("exp", "log", "sin", "cos", "tan", "atan", "sinh", "cosh", "tanh", "asinh", "atanh")
    },
}


def formula(result: Any, *symbols: sp.Symbol, what: str = "Your result") -> sp.Expr:
    """The result as an expression in these symbols and no others; otherwise a Mistake."""
    if isinstance(result, np.ndarray | np.generic) and result.ndim == 0:
        result = result.item()
    if isinstance(result, int | float):
        result = sp.sympify(result, strict=True)
    if not isinstance(result, sp.Expr) or result.is_Matrix:
        hint = f"{what} should be one SymPy expression, but it is a {type(result).__name__}."
        raise Mistake("not a formula", hint)
    for count, node in enumerate(sp.preorder_traversal(result)):
        if count > MAX_NODES:
            raise Mistake("formula too large", f"{what} has over {MAX_NODES} nodes. Simplify it.")
        if not (node.is_Atom or type(node) in OPERATIONS):
            raise unfinished(type(node).__name__)
    # A symbol that was made again by name has lost its assumptions, and is not equal to ours.
    ours = {symbol.name: symbol for symbol in symbols}
    strangers = sorted(symbol.name for symbol in result.free_symbols if symbol.name not in ours)
    if strangers:
        hint = f"{what} may depend on {', '.join(ours)} only, but it holds {', '.join(strangers)}."
        raise Mistake("other symbols", hint)
    with sp.evaluate(False):
        return result.xreplace({s: ours[s.name] for s in result.free_symbols if s != ours[s.name]})


def unfinished(node_type: str) -> Mistake:
    hint = f"Your formula holds {node_type}. Work it out to elementary functions; `.doit()` may help."
    return Mistake("unfinished formula", hint)


def value_at(expression: sp.Expr, point: dict[sp.Symbol, float]) -> complex:
    """The expression's value, or NaN where it has none."""

    def value(node: Any) -> complex:
        if node.is_Atom:
            return complex(point[node] if node.is_Symbol else node)
        return complex(OPERATIONS[type(node)](*map(value, node.args)))

    try:
        return value(expression)
    except (ArithmeticError, ValueError, TypeError):
        return complex("nan")


def same(got: Any, expected: Any, ranges: dict[sp.Symbol, tuple[float, float]] | None = None) -> bool:
    """Whether two formulas agree. `ranges` confines symbols, such as {h: (-1, 1)} for a tanh."""
    got, expected = sp.sympify(got, strict=True), sp.sympify(expected, strict=True)
    rng = np.random.default_rng(0)
    symbols = sorted(got.free_symbols | expected.free_symbols, key=str)
    compared = 0
    for _ in range(20 * POINTS):
        point = {symbol: _draw(symbol, rng, (ranges or {}).get(symbol)) for symbol in symbols}
        target = value_at(expected, point)
        if not cmath.isfinite(target) or abs(target.imag) > 1e-9 * abs(target):
            continue  # outside the domain of the question
        if not cmath.isclose(value_at(got, point), target, rel_tol=1e-7, abs_tol=1e-9):
            return False
        compared += 1
        if compared == POINTS:
            return True
    return False


def _draw(symbol: sp.Symbol, rng: np.random.Generator, span: tuple[float, float] | None) -> float:
    if span:
        return rng.uniform(*span)
    size = float(rng.integers(1, 8)) if symbol.is_integer else rng.uniform(0.2, 2.0)
    sign = 1 if symbol.is_nonnegative else -1 if symbol.is_nonpositive else rng.choice([-1, 1])
    return float(sign * size)
