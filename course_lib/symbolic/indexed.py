"""Backward equations for symbolic indices and sizes.

It is the sweep of lesson 02. Where the equation for v[t, j] reads u[t - 1, k], it owes dC/du the share

    Σ dC/dv[t, j] · (local derivative) · δ(t - 1, t') δ(k, j')

to the entry u[t', j'], summed over every index in scope. Each δ removes one sum, by fixing its index.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from course_lib.numerics.validate import Array, Seed, as_count, as_rng
from course_lib.symbolic.functions import derivative
from course_lib.symbolic.program import Code, Program
from course_lib.symbolic.system import (
    PRIVATE,
    OutOfReach,
    System,
    base_of,
    extent,
    indices_of,
    private,
    substituted,
    within,
)
from course_lib.symbolic.typeset import SLOPE, aligned, latex, slope_of


@dataclass(frozen=True, repr=False)
class Derivation:
    """For each left side dC/du, the shares of u's children. It displays as typeset equations."""

    system: System
    shares: dict[sp.Expr, list[sp.Expr]]
    program: Program

    @property
    def equations(self) -> list[sp.Eq]:
        return [sp.Eq(left, sp.Add(*shares), evaluate=False) for left, shares in self.shares.items()]

    def only(self, *arrays: Any) -> "Derivation":
        """The equations of these arrays alone, for display."""
        lefts = {base_of(left).name.rpartition(SLOPE)[2]: left for left in self.shares}
        if missing := [array.name for array in arrays if array.name not in lefts]:
            raise ValueError(f"There is no equation for {', '.join(missing)}, only for {', '.join(lefts)}.")
        return replace(self, shares={lefts[array.name]: self.shares[lefts[array.name]] for array in arrays})

    @property
    def code(self) -> Code:
        """Both sets of equations as the text of a NumPy function."""
        return self.program.code

    def cost_and_gradient(self, /, **given: Any) -> tuple[float, dict[str, Array]]:
        """Run `code`, with each parameter and data array passed by name. The gradient is a dict by name too."""
        found, cost = self.program.run(given), self.system.cost.name
        parameters = [u.name for u in self.program.parameters]
        return float(found[cost]), {name: found[f"d{cost}/d{name}"] for name in given if name in parameters}

    def evaluate(self, /, **given: Any) -> dict[str, Array]:
        """The same run, for every computed array by name, and each derivative under a name such as "dC/dh"."""
        return {name: np.array(value, float) for name, value in self.program.run(given).items()}

    def init(self, /, seed: Seed = 0, **sizes: int) -> dict[str, Array]:
        """Parameters to train from, as `rnn.init` makes them: small random matrices, and zeros for the rest."""
        rng = as_rng(seed)
        params = {}
        for u in self.program.parameters:
            needed = sp.Tuple(*self.program.shapes[u]).free_symbols
            known = {size: as_count(size.name, sizes.get(size.name)) for size in needed}
            shape = [int(size.subs(known)) for size in self.program.shapes[u]]
            spread = 0.5 / np.prod(shape[1:]) ** 0.5
            params[u.name] = rng.normal(0, spread, shape) if shape[1:] else np.zeros(shape)
        return params

    def _repr_latex_(self) -> str:
        rows = [(latex(left), latex(*shares)) for left, shares in self.shares.items()]
        short = len(rows) > 5 and max(len(right) for _, right in rows) < 190
        return aligned(rows, columns=2 if short else 1, note=r",\quad ".join(self._boundaries()))

    def _boundaries(self) -> list[str]:
        """Where a recursion starts: the derivatives that are 0 because they lie outside their range."""
        slopes = [slope_of(self.system.cost, left) for left, _ in self.system.equations.values()]
        own = {base_of(slope): slope for slope in slopes}
        read = {e for shares in self.shares.values() for share in shares for e in share.atoms(sp.Indexed)}
        conditions = set()
        for entry in read:
            for index, runner in zip(entry.indices, indices_of(own.get(entry.base))):
                zero = rf"{latex(own[entry.base])} = 0 \text{{ for }} {latex(runner)}"
                least, greatest = extent(index)
                if not (least - 1).is_nonnegative:
                    conditions.add(f"{zero} < 1")
                if not (runner.upper - greatest).is_nonnegative:
                    conditions.add(f"{zero} > {latex(runner.upper)}")
        return sorted(conditions)

    def __repr__(self) -> str:
        return "\n".join(f"{equation.lhs} = {equation.rhs}" for equation in self.equations)


def derive(equations: Iterable[sp.Eq], parameters: Iterable[Any]) -> Derivation:
    """The backward equation of every computed array, and the gradient for each of `parameters`.

    The last equation gives the cost. Raises OutOfReach for a system that it cannot do rightly.
    """
    system = System(equations)
    targets = {base: left for base, (left, _) in reversed(system.equations.items()) if base != system.cost}
    targets |= {base: _entry_of_parameter(base, system) for base in parameters}
    collected: dict[Any, dict[Any, sp.Expr]] = {base: defaultdict(lambda: sp.S.Zero) for base in targets}
    for sides in system.equations.values():
        own = {i: private(i, (1, i.upper)) for i in indices_of(sides[0])}
        left = sides[0].xreplace(own)
        right = substituted(sides[1], own)
        slope = sp.S.One if left == system.cost else slope_of(system.cost, left)
        for entry, local, summed in _local_derivatives(right, sp.S.One, (), targets):
            if isinstance(right, sp.Function):
                local = local.xreplace({right: left})  # 1 - h², not 1 - tanh²(p)
            target = targets[base_of(entry)]
            running = (*own.values(), *summed)
            fixed, deltas = _contract(entry, target, running)
            # Past the end of a left side's range, dC/dv is 0 and the share vanishes. A sum needs a bracket.
            brackets = sp.Mul(*[within(fixed[i], i.lower, i.upper) for i in summed if i in fixed])
            readable = functools.partial(_readable, system, target)
            free: dict[sp.Idx, sp.Idx] = {}
            for i in running:
                if i not in fixed:
                    free[i] = readable(i, (i.lower, i.upper), free.values())
            scope = {i: value.xreplace(free) for i, value in fixed.items()} | free
            share = substituted(local, scope, readable) * (deltas * brackets).xreplace(scope)
            collected[base_of(entry)][slope.xreplace(scope), tuple(free.values())] += share
    slopes = {u: slope_of(system.cost, targets[u]) for u in targets}
    shares = {slopes[u]: _shares(collected[u]) for u in targets}
    return Derivation(system, shares, Program(system, {u: (slopes[u], shares[slopes[u]]) for u in targets}))


def _entry_of_parameter(base: Any, system: System) -> sp.Expr:
    """A parameter has no equation, so it takes its indices from where it is read."""
    if base not in system.given:
        raise OutOfReach(f"{base} is no parameter: a parameter is read by the equations and given by none.")
    if not system.given[base] and base.is_integer:
        raise OutOfReach(f"{base} is a whole number, and has no derivative.")
    if not all(system.given[base]):
        raise OutOfReach(f"The parameter {base} has an axis of unknown size, since no index runs along it.")
    own: list[sp.Idx] = []
    for first, *_ in system.given[base]:
        own.append(_readable(system, sp.S.One, first, (1, first.upper), own))
    return base[tuple(own)] if own else base


def _local_derivatives(
    expression: sp.Expr, outer: sp.Expr, summed: tuple[sp.Idx, ...], targets: Mapping[Any, sp.Expr]
) -> Iterator[tuple[sp.Expr, sp.Expr, tuple[sp.Idx, ...]]]:
    """For each place where a target is read: the entry, the chain rule down to it, and the sums around it."""
    if isinstance(expression, sp.Indexed | sp.Symbol):
        if base_of(expression) in targets:
            yield expression, outer, summed
    elif isinstance(expression, sp.Sum):
        yield from _local_derivatives(expression.function, outer, (*summed, *expression.variables), targets)
    elif not isinstance(expression, sp.Idx) and expression.has(*targets):
        slots = [argument if argument.is_number else sp.Dummy(real=True) for argument in expression.args]
        for slot, argument in zip(slots, expression.args):
            if argument.has(*targets):
                local = derivative(expression.func(*slots), slot)
                if local.has(sp.Derivative, sp.Subs, sp.DiracDelta):
                    raise OutOfReach(f"{type(expression).__name__} has no derivative that we can use.")
                local = local.xreplace(dict(zip(slots, expression.args)))
                yield from _local_derivatives(argument, outer * local, summed, targets)


def _contract(
    entry: sp.Expr, target: sp.Expr, running: tuple[sp.Idx, ...]
) -> tuple[dict[sp.Idx, sp.Expr], sp.Expr]:
    """Solve entry = target for the running indices. What cannot be solved stays as Kronecker deltas."""
    fixed: dict[sp.Idx, sp.Expr] = {}
    deltas = sp.S.One
    for index, wanted in zip(indices_of(entry), indices_of(target)):
        index = index.xreplace(fixed)
        runner = next((i for sign in (1, -1) for i in running if index.coeff(i) == sign), None)
        if runner is None:
            deltas *= sp.KroneckerDelta(wanted, index)
        else:
            solved = {runner: runner + index.coeff(runner) * (wanted - index)}
            fixed = {i: value.xreplace(solved) for i, value in fixed.items()} | solved
    return fixed, deltas


def _readable(system: System, target: sp.Expr, index: sp.Idx, span: Any, visible: Iterable[Any]) -> sp.Idx:
    """The index under its own name if that is free, else another with its range (k for j), else primed."""
    taken = {i.name for i in sp.Tuple(target, *visible).atoms(sp.Idx)}
    name = index.name.partition(PRIVATE)[0]
    alike = sorted(i.name for i in system.indices if (i.lower, i.upper) == span)
    primed = (name + "'" * count for count in itertools.count(1))
    return sp.Idx(next(n for n in itertools.chain([name], alike, primed) if n not in taken), span)


def _shares(collected: Mapping[tuple[sp.Expr, tuple[sp.Idx, ...]], sp.Expr]) -> list[sp.Expr]:
    """One term for each child, the children in the same time step first."""
    shares = []
    for (slope, free), local in sorted(collected.items(), key=lambda item: _lag(item[0][0])):
        if local != 0:
            shares.append(sp.Sum(slope * local, *free) if free else slope * local)
    return shares


def _lag(slope: sp.Expr) -> int:
    return sum(abs(index.as_coeff_Add()[0]) + index.is_Add for index in indices_of(slope))
