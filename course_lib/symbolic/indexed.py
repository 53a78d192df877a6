"""Backward equations for symbolic indices and sizes.

It is the sweep of lesson 02. Where the equation for v[t, j] reads u[t - 1, k], it owes dC/du the share

    Σ dC/dv[t, j] · (local derivative) · δ(t - 1, t') δ(k, j')

to the entry u[t', j'], summed over every index in scope. Each δ removes one sum, by fixing its index.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import sympy as sp

from course_lib.numerics.validate import Array
from course_lib.symbolic.evaluate import evaluate
from course_lib.symbolic.system import OutOfReach, System, base_of, indices_of, split_index
from course_lib.symbolic.typeset import SLOPE, aligned, latex

_PRIVATE = "#"  # an index named j#3 is a copy of j that no other sum or equation uses


class Derivation(NamedTuple):
    """For each left side dC/du, the shares of u's children. It displays as typeset equations."""

    system: System
    shares: dict[sp.Expr, list[sp.Expr]]

    @property
    def equations(self) -> list[sp.Eq]:
        return [sp.Eq(left, sp.Add(*shares), evaluate=False) for left, shares in self.shares.items()]

    def only(self, *arrays: Any) -> "Derivation":
        """The equations of these arrays alone, for display."""
        lefts = {base_of(left).name.rpartition(SLOPE)[2]: left for left in self.shares}
        if missing := [array.name for array in arrays if array.name not in lefts]:
            raise ValueError(f"There is no equation for {', '.join(missing)}, only for {', '.join(lefts)}.")
        return self._replace(shares={lefts[array.name]: self.shares[lefts[array.name]] for array in arrays})

    def evaluate(self, **given: Any) -> dict[str, Array]:
        """Run both sets of equations on numbers: pass each size, parameter and data array by name.

        The result holds every computed array by name, and each derivative under a name such as "dC/dh".
        """
        forward = list(self.system.equations.values())
        results = evaluate([*forward, *(equation.args for equation in self.equations)], given)
        return {name.replace(SLOPE, "d"): value for name, value in results.items()}

    def _repr_latex_(self) -> str:
        sides = [(left, " + ".join(map(latex, shares)) or "0") for left, shares in self.shares.items()]
        rows = [(latex(left), right.replace("+ -", "-")) for left, right in sides]
        short = len(rows) > 5 and max(len(right) for _, right in rows) < 190
        return aligned(rows, columns=2 if short else 1, note=r",\quad ".join(self._boundaries()))

    def _boundaries(self) -> list[str]:
        """Where a recursion starts: the derivatives that are 0 because they lie outside their range."""
        own = {
            _slope(self.system, left).base: left for left, _ in self.system.equations.values() if left.args
        }
        read = {e for shares in self.shares.values() for share in shares for e in share.atoms(sp.Indexed)}
        conditions = set()
        for entry in read:
            for index, runner in zip(entry.indices, indices_of(own.get(entry.base))):
                if (shift := split_index(index)[1]) != 0:
                    beyond = f"> {latex(runner.upper)}" if shift > 0 else f"< {latex(runner.lower)}"
                    slope = latex(_slope(self.system, own[entry.base]))
                    conditions.add(rf"{slope} = 0 \text{{ for }} {latex(runner)} {beyond}")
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
    known = sorted(
        {i for sides in system.equations.values() for s in sides for i in s.atoms(sp.Idx)}, key=str
    )
    collected: dict[Any, dict[Any, sp.Expr]] = {base: defaultdict(lambda: sp.S.Zero) for base in targets}
    serial = itertools.count()

    def private(index: sp.Idx, span: Any, visible: Any = ()) -> sp.Idx:
        return sp.Idx(f"{index.name}{_PRIVATE}{next(serial)}", span)

    for sides in system.equations.values():
        own = {i: private(i, (i.lower, i.upper)) for i in indices_of(sides[0])}
        left, right = sides[0].xreplace(own), _substituted(sides[1], own, private)
        slope = sp.S.One if left == system.cost else _slope(system, left)
        for entry, local, summed in _local_derivatives(right, sp.S.One, (), targets):
            if isinstance(right, sp.Function):
                local = local.xreplace({right: left})  # 1 - h², not 1 - tanh²(p)
            target = targets[base_of(entry)]
            scope, deltas = _contract(entry, target, summed, base_of(entry) in system.equations)
            readable = functools.partial(_readable, target=target, known=known)
            free = [i for i in (*own.values(), *summed) if i not in scope]
            for i in free:
                scope[i] = readable(i, (i.lower, i.upper), scope.values())
            key = slope.xreplace(scope), tuple(scope[i] for i in free)
            collected[base_of(entry)][key] += _substituted(local, scope, readable) * deltas
    return Derivation(system, {_slope(system, targets[u]): _shares(collected[u]) for u in targets})


def _slope(system: System, entry: sp.Expr) -> sp.Expr:
    name = f"{SLOPE}{system.cost.name}/{SLOPE}{base_of(entry).name}"
    return sp.IndexedBase(name)[entry.indices] if isinstance(entry, sp.Indexed) else sp.Symbol(name)


def _entry_of_parameter(base: Any, system: System) -> sp.Expr:
    """A parameter has no equation, so it takes its indices from where it is first read."""
    entries = [read.entry for read in system.reads if base_of(read.entry) == base]
    if not entries or base in system.equations:
        raise OutOfReach(f"{base} is no parameter: a parameter is read by the equations and given by none.")
    for entry in entries:
        own = indices_of(entry)
        if len(set(own)) < len(own) or not all(isinstance(i, sp.Idx) and i.upper is not None for i in own):
            raise OutOfReach(f"The parameter {entry} needs distinct, unshifted indices made by `indices`.")
    if not own and base.is_integer:
        raise OutOfReach(f"{base} is a whole number, and has no derivative.")
    return entries[0]


def _substituted(
    expression: sp.Expr, scope: Mapping[sp.Idx, sp.Expr], rename: Callable[..., sp.Idx]
) -> sp.Expr:
    """Replace the indices in scope. Each sum gets new indices from `rename`, so that it captures none."""
    if isinstance(expression, sp.Sum):
        inner, summed = dict(scope), []
        for i, lower, upper in expression.limits:
            inner[i] = rename(i, (lower, upper), inner.values())
            summed.append(inner[i])
        return sp.Sum(_substituted(expression.function, inner, rename), *summed)
    if not expression.has(sp.Sum):
        return expression.xreplace(scope)
    return expression.func(*[_substituted(argument, scope, rename) for argument in expression.args])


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
                local = expression.func(*slots).diff(slot)
                if local.has(sp.Derivative, sp.Subs, sp.DiracDelta):
                    raise OutOfReach(
                        f"{type(expression).__name__} has no derivative that the deriver can use."
                    )
                local = local.xreplace(dict(zip(slots, expression.args)))
                yield from _local_derivatives(argument, outer * local, summed, targets)


def _contract(
    entry: sp.Expr, target: sp.Expr, summed: tuple[sp.Idx, ...], computed: bool
) -> tuple[dict[sp.Idx, sp.Expr], sp.Expr]:
    """Solve entry = target for the running indices. What cannot be solved stays as Kronecker deltas."""
    fixed: dict[sp.Idx, sp.Expr] = {}
    deltas = sp.S.One
    for index, wanted in zip(indices_of(entry), indices_of(target)):
        runner, shift = split_index(index)
        if runner is None or runner in fixed:
            deltas *= sp.KroneckerDelta(wanted, index.xreplace(fixed))
            continue
        # Past the end of a left side's range, dC/dv is 0 and the share vanishes. A sum has no such guard.
        gaps = wanted.lower - (runner.lower + shift), runner.upper + shift - wanted.upper
        covered = runner not in summed or all(gap.is_nonnegative for gap in gaps)
        if not (covered if computed else gaps == (0, 0)):
            raise OutOfReach(
                f"{target.base} is read from {runner.lower + shift} to {runner.upper + shift}, but its index "
                f"{wanted} runs from {wanted.lower} to {wanted.upper}. Sum over the whole range, with a mask."
            )
        fixed[runner] = wanted - shift
    return fixed, deltas


def _readable(
    index: sp.Idx, span: Any, visible: Iterable[sp.Expr], target: sp.Expr, known: list[sp.Idx]
) -> sp.Idx:
    """The index under its own name if that is free, else another with its range (k for j), else primed."""
    taken = {i.name for i in sp.Tuple(target, *visible).atoms(sp.Idx)}
    name = index.name.partition(_PRIVATE)[0]
    alike = [i.name for i in known if (i.lower, i.upper) == span]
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
    return sum(abs(split_index(index)[1]) for index in indices_of(slope))
