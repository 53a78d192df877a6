"""The functions that SymPy lacks, and local derivatives that have a value wherever the slope exists."""

import sympy as sp


class sigmoid(sp.Function):
    """1 / (1 + exp(-u)), whose derivative stays in terms of itself."""

    @classmethod
    def eval(cls, u: sp.Expr) -> sp.Expr | None:
        return 1 / (1 + sp.exp(-u)) if u.is_Float else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * (1 - self)


class at_most(sp.Function):
    """Iverson's bracket [m ≤ n]. Where it is 0 so is its product, even if another factor has no value."""


class power_log(sp.Function):
    """uⁿ log u, the slope of uⁿ in n. It is 0 at u = 0, where the product would be 0 · ∞."""

    @classmethod
    def eval(cls, u: sp.Expr, n: sp.Expr) -> sp.Expr | None:
        return sp.S.Zero if u.is_zero else u**n * sp.log(u) if u.is_number else None


class _power(sp.Function):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        u, n = self.args
        return n * u ** (n - 1) if argindex == 1 else power_log(u, n)  # SymPy's n uⁿ / u is 0 / 0 at zero


def derivative(formula: sp.Expr, u: sp.Symbol) -> sp.Expr:
    """∂formula/∂u, for real symbols."""
    # A plain symbol may be complex, and SymPy then cannot differentiate Abs or sign.
    plain = [s for s in formula.free_symbols if not s.is_real] if formula.has(sp.Abs, sp.sign) else []
    real = {s: sp.Dummy(s.name, real=True) for s in plain}
    formula = formula.xreplace(real).replace(sp.Pow, lambda v, n: v**n if n.is_number else _power(v, n))
    return formula.diff(real.get(u, u)).replace(_power, sp.Pow).xreplace({r: s for s, r in real.items()})
