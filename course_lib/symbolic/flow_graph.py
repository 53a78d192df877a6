"""A computation as a graph of SymPy expressions. SymPy gives the local derivatives; the sweep is ours."""

import itertools
from collections.abc import Mapping
from typing import Any

import sympy as sp

from course_lib.symbolic.functions import derivative, power_log
from course_lib.symbolic.typeset import aligned, latex, slope_of


class FlowGraph:
    """Nodes in the order in which they are computed, each a formula in inputs and earlier nodes.

    The last node is the cost: `FlowGraph({h: sp.tanh(w * x), C: (h - y) ** 2})`.
    """

    def __init__(self, formulas: Mapping[sp.Symbol, Any]) -> None:
        if not formulas or not all(isinstance(v, sp.Symbol) for v in formulas):
            raise ValueError("formulas must be a dict from SymPy symbols to expressions, with the cost last.")
        self.formulas = {v: _as_expression(formula) for v, formula in formulas.items()}
        self.cost = list(formulas)[-1]
        self.parents = {v: sorted(formula.free_symbols, key=str) for v, formula in self.formulas.items()}
        read = dict.fromkeys(u for parents in self.parents.values() for u in parents)
        self.inputs = [u for u in read if u not in formulas]
        self.nodes = [*self.inputs, *formulas]
        if len({u.name for u in self.nodes}) < len(self.nodes):
            raise ValueError("Two symbols have one name but different assumptions. Make each symbol once.")
        self.children: dict[sp.Symbol, list[sp.Symbol]] = {u: [] for u in self.inputs}
        self.local: dict[tuple[sp.Symbol, sp.Symbol], sp.Expr] = {}  # local[v, u] is ∂v/∂u
        for v, formula in self.formulas.items():
            flat = {stair: sp.Dummy() for stair in formula.atoms(sp.floor, sp.ceiling)}  # between its jumps
            for u in self.parents[v]:
                if u not in self.children:
                    raise ValueError(f"{v} reads {u}, which has not been computed yet.")
                self.children[u].append(v)
                slope = derivative(formula.xreplace(flat), u).xreplace({d: s for s, d in flat.items()})
                self.local[v, u] = slope.xreplace({formula: v} if formula.args else {})
            self.children[v] = []

    @classmethod
    def of(cls, expression: sp.Expr) -> "FlowGraph":
        """Break an expression into one node for each operation. A repeated part is computed once."""
        expression = _as_expression(expression)
        taken = {symbol.name for symbol in expression.free_symbols}
        names = (sp.Symbol(f"v_{k}") for k in itertools.count(1) if f"v_{k}" not in taken)
        formulas: dict[sp.Symbol, sp.Expr] = {}
        known: dict[sp.Expr, sp.Symbol] = {}

        def formula(part: sp.Expr) -> sp.Expr:
            plain = part.is_Add or part.is_Mul or part.is_Pow or part.is_Function
            return part.func(*map(node, part.args)) if plain and not part.is_Piecewise else part

        def node(part: sp.Expr) -> sp.Expr:
            if part.is_Atom or part.is_number:
                return part
            if part.is_Mul and part.args[0] == -1 and len(part.args) == 2:  # x - y is one operation
                return -node(part.args[1])
            if part not in known:
                computed = formula(part)
                known[part] = next(names)
                formulas[known[part]] = computed
            return known[part]

        last = formula(expression)
        return cls(formulas | {next(names) if "C" in taken else sp.Symbol("C"): last})

    def forward(self, inputs: Mapping[Any, Any] | None = None) -> dict[sp.Symbol, sp.Expr]:
        """The value of every node. An input that is given no value stays a symbol."""
        named = {u.name: u for u in self.inputs}
        given = {named.get(u, u): number for u, number in (inputs or {}).items()}
        if strangers := [u for u in given if u not in self.inputs]:
            u = strangers[0]
            twin = f" Its {u} has other assumptions. Make each symbol once." if str(u) in named else ""
            raise ValueError(f"{u} is not among this graph's inputs, {self.inputs}.{twin}")
        value = {u: _as_expression(given.get(u, u)) for u in self.inputs}
        for v, formula in self.formulas.items():
            value[v] = formula.xreplace(value)
        return value

    def backward(self, inputs: Mapping[Any, Any] | None = None) -> dict[sp.Symbol, sp.Expr]:
        """dC/du for every node u, by one sweep from the cost to the inputs."""
        value = self.forward(inputs)
        dC = {self.cost: sp.Integer(1)}
        for u in reversed(self.nodes[:-1]):
            dC[u] = sp.Add(*[dC[v] * self._slope(v, u, value) for v in self.children[u]])
        return {u: total.replace(power_log, lambda v, n: v**n * sp.log(v)) for u, total in dC.items()}

    def _slope(self, v: sp.Symbol, u: sp.Symbol, value: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
        try:
            return self.local[v, u].xreplace(value)
        except ValueError as error:
            if not self.local[v, u].has(sp.Derivative):
                raise
            raise ValueError(
                f"SymPy knows no derivative of {self.formulas[v]} with respect to {u}."
            ) from error

    def flatten(self) -> sp.Expr:
        """The cost as one formula in the inputs."""
        return self.forward()[self.cost]

    def operations(self) -> tuple[int, int]:
        """How many arithmetic operations the forward and the backward sweep take."""
        along_edges = sum(sp.count_ops(local) + (local != 1) for local in self.local.values())
        at_forks = sum(len(children) - 1 for children in self.children.values() if children)
        return sum(map(sp.count_ops, self.formulas.values())), along_edges + at_forks

    def backward_latex(self, u: sp.Symbol) -> str:
        """The right side of the sweep's equation for dC/du."""
        slopes = {v: 1 if v == self.cost else slope_of(self.cost, v) for v in self.children[u]}
        return "1" if u == self.cost else latex(*[slopes[v] * self.local[v, u] for v in slopes])

    def _repr_latex_(self) -> str:
        return aligned([(latex(v), latex(formula)) for v, formula in self.formulas.items()])


def _as_expression(formula: Any) -> sp.Expr:
    if isinstance(formula, str):
        raise ValueError(f"Expected a SymPy expression or a number, got the text {formula!r}.")
    expression = sp.sympify(formula)
    if not isinstance(expression, sp.Expr) or expression.is_Matrix or expression.has(sp.Indexed):
        raise ValueError(f"A node holds one number, and {formula} is not one. For indices, use `derive`.")
    return expression
