"""The forward and backward equations of a system, as the text of a NumPy function, and that function."""

import ast
import functools
import keyword
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import scipy.special
import sympy as sp

from course_lib.numerics.limits import require_memory
from course_lib.numerics.validate import as_array, as_count
from course_lib.symbolic.printer import Printer, at, is_finite
from course_lib.symbolic.system import PRIVATE, System, base_of, indices_of, schedule, substituted
from course_lib.symbolic.typeset import SLOPE

Terms = dict[sp.Expr, list[sp.Expr]]  # for each left side, what adds up to it
SCOPE = {"np": np, "scipy": scipy, "at": at, "sigmoid": scipy.special.expit}  # all that the code needs
RESERVED = {*SCOPE, *keyword.kwlist, "numpy", "abs", "len", "range", "reversed"}


class Code(str):
    """Python that a notebook displays as Python."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_markdown_(self) -> str:
        return f"```python\n{self}\n```"


class Program:
    """`backward` holds, for each computed array and then each parameter, dC/du and the shares that add up to it."""

    def __init__(self, system: System, backward: Mapping[Any, tuple[sp.Expr, list[sp.Expr]]]) -> None:
        self.system = system
        self.backward = backward
        self.parameters = [u for u in backward if u in system.given]
        self.terms: Terms = {}
        self.passes = [
            self._add_pass({left: [right] for left, right in system.equations.values()}),
            self._add_pass(
                {left: [substituted(s, {}) for s in shares] for left, shares in backward.values()}
            ),
        ]
        self.shapes: dict[Any, list[Any]] = {
            u: [axis[0].upper if axis else None for axis in axes] for u, axes in system.given.items()
        }
        self.shapes |= {base_of(left): [i.upper for i in indices_of(left)] for left in self.terms}
        sizes = sp.Tuple(*[i.upper for i in system.indices]).free_symbols
        limits = [s.limits for _, right in system.equations.values() for s in right.atoms(sp.Sum)]
        sizes |= sp.Tuple(*[limit[1:] for each in limits for limit in each]).free_symbols
        axes = [(n, (u, axis)) for u in reversed(system.given) for axis, n in enumerate(self.shapes[u])]
        self.sizes = {n: place for n, place in axes if n in sizes}  # an array and an axis to read each off
        others = {*system.given, *sizes} - {*self.parameters, *self.sizes}
        self.arguments = [*self.parameters, *sorted(others, key=str)]
        self.whole = sizes | {u for u in others if u.is_Symbol and u.is_integer}
        self._names: dict[Any, str] = {}
        self._checked: Any = None

    def _add_pass(self, terms: Terms) -> list[sp.Expr]:
        """Its left sides, with those of the arrays that spare its loops some work."""
        start = len(self.terms)
        self.terms |= terms
        for lefts, direction in self._scheduled(list(terms)):
            for left in lefts if direction else []:
                hoist = functools.partial(self._hoisted, left, list(map(base_of, lefts)))
                self.terms[left] = [
                    term.replace(lambda e: e.is_Add or e.is_Mul, hoist) for term in terms[left]
                ]
        return list(self.terms)[start:]

    def _hoisted(self, left: sp.Expr, loop: list[Any], whole: sp.Expr) -> sp.Expr:
        """The terms or factors that need not wait for the loop become one array, if they are costly."""
        running = {i for part in whole.args if part.has(*loop) for i in _running(part) if i.lower == 1}
        ready = [p for p in whole.args if not p.has(*loop) and _running(p) <= running and is_finite(p)]
        value = whole.func(*ready)
        own = sorted(_running(value), key=lambda i: (i != left.indices[0], i.name))  # time first
        if not (own and (value.has(sp.Function, sp.Sum) or len(value.atoms(sp.Add, sp.Mul)) > 2)):
            return whole
        kind = ("drive" if whole.is_Add else "local") + PRIVATE
        entry = sp.IndexedBase(f"{kind}{1 + sum(kind in base_of(v).name for v in self.terms)}")[tuple(own)]
        self.terms[entry] = [value]
        return whole.func(entry, *[part for part in whole.args if part not in ready])

    def _scheduled(self, lefts: list[sp.Expr]) -> list[tuple[list[sp.Expr], int]]:
        equations = {base_of(left): (left, sp.Tuple(*self.terms[left])) for left in lefts}
        return [([equations[u][0] for u in arrays], direction) for arrays, direction in schedule(equations)]

    @functools.cached_property
    def code(self) -> Code:
        gradient = [f"{u.name!r}: {self._name(base_of(self.backward[u][0]))}" for u in self.parameters]
        return self._text(f"{self._name(self.system.cost)}, {{{', '.join(gradient)}}}")

    def run(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every computed array and derivative by name, once the arguments are known to fit each other."""
        values: dict[Any, Any] = {}
        for u in [*self.arguments, *(size for size in self.sizes if size.name in given)]:
            if u.name not in given:
                raise ValueError(f"Pass {u.name}=...: the code needs {', '.join(map(str, self.arguments))}.")
            if u in self.whole:
                values[u] = as_count(u.name, given[u.name], minimum=int(bool(u.is_positive)))
            else:
                values[u] = as_array(u.name, given[u.name])
        layout = [value if u in self.whole else np.shape(value) for u, value in values.items()]
        if layout != self._checked:  # a training loop asks the same question every time
            self._check(values)
            self._checked = layout
        with np.errstate(all="ignore"):  # np.where computes what it then hides
            return self._function(*[values[u] for u in self.arguments])

    def _check(self, values: Mapping[Any, Any]) -> None:
        """NumPy would broadcast an axis of length 1, and give a wrong gradient."""
        arrays = {u: axes for u, axes in self.system.given.items() if u not in self.whole}
        for u, axes in arrays.items():
            if values[u].ndim != len(axes) or values[u].size == 0:
                raise ValueError(f"Pass {u.name}=... with {len(axes)} axes; got shape {values[u].shape}.")
        sizes = {n: values[u].shape[axis] for n, (u, axis) in self.sizes.items()}
        sizes |= {n: values[n] for n in self.whole if n in values}
        for u, axes in arrays.items():
            for i, length in [(i, length) for axis, length in zip(axes, values[u].shape) for i in axis]:
                if (size := i.upper.subs(sizes)) != length:
                    raise ValueError(f"{u.name} is {values[u].shape}, but {i} runs to {i.upper} = {size}.")
        entries = sp.Add(*[sp.Mul(*self.shapes[base_of(left)]) for left in self.terms])
        require_memory(2 * int(entries.subs(sizes)), "These sizes", "Use shorter or fewer sequences.")

    @functools.cached_property
    def _function(self) -> Any:
        """`code`, with another last line."""
        arrays = [u for u in map(base_of, self.terms) if PRIVATE not in u.name]
        everything = ", ".join(f"{u.name.replace(SLOPE, 'd')!r}: {self._name(u)}" for u in arrays)
        exec(self._text(f"{{{everything}}}"), scope := dict(SCOPE))
        return scope["cost_and_gradient"]

    def _text(self, result: str) -> Code:
        header = f"def cost_and_gradient({', '.join(map(self._name, self.arguments))}):"
        lines = ["# Forwards. Row 0 is entry 1, and at(u, row) is 0 outside u.", *self._sweep(self.passes[0])]
        gradient = [self.backward[u][0] for u in self.parameters]
        lines += ["# Backwards", *self._sweep([left for left in self.passes[1] if left not in gradient])]
        lines += [self._statement(left, False) for left in gradient]
        used = set(re.findall(r"\w+", " ".join(lines)))
        sizes = [
            f"{self._name(n)} = " + (f"{self._name(u)}.shape[{axis}]" if axis else f"len({self._name(u)})")
            for n, (u, axis) in self.sizes.items()
            if self._name(n) in used
        ]
        return Code("\n    ".join([header, *sizes, *lines, f"return {result}"]))

    def _sweep(self, lefts: list[sp.Expr]) -> Iterator[str]:
        """Only the arrays that feed one another through time need a loop."""
        for group, direction in self._scheduled(lefts):
            if direction:
                time = group[0].indices[0]
                steps = f"range({Printer(self._name, {}).tensor(time.upper).code[1:-1]})"
                yield from (f"{self._name(left.base)} = {self._zeros(left.base)}" for left in group)
                yield f"for {self._name(time)} in {steps if direction > 0 else f'reversed({steps})'}:"
            yield from ("    " * abs(direction) + self._statement(left, direction != 0) for left in group)

    def _statement(self, left: sp.Expr, in_loop: bool) -> str:
        own = indices_of(left)
        printer = Printer(self._name, self.shapes, own[in_loop:], own[0] if in_loop else None)
        parts = [printer.tensor(printer.masked(term)) for term in self.terms[left]]
        terms = [part.along(printer.wanted) for part in parts]
        if not in_loop and own and {i for part in parts for i in part.axes} != set(own):
            terms.insert(0, self._zeros(base_of(left)))
        target = self._name(base_of(left)) + (f"[{self._name(own[0])}]" if in_loop else "")
        code = re.sub(r"\bnumpy\.", "np.", " + ".join(terms) or "0.0")
        return ast.unparse(ast.parse(f"{target} = {code}"))  # which drops the needless brackets

    def _zeros(self, u: Any) -> str:
        lengths = ", ".join(Printer(self._name, {}).tensor(size).code[1:-1] for size in self.shapes[u])
        return f"np.zeros(({lengths}))" if len(self.shapes[u]) > 1 else f"np.zeros({lengths})"

    def _name(self, u: Any) -> str:
        """A Python name that nothing else has. All the loops share one index."""
        key = "time" if isinstance(u, sp.Idx) else u
        if key not in self._names:
            plain = unicodedata.normalize("NFKC", u.name).replace(SLOPE, "d").replace("'", "_prime")
            name = re.sub(r"\W+", "_", plain).strip("_")
            name = name if name.isidentifier() else "u"
            while name in RESERVED or name in self._names.values():
                name += "_"
            self._names[key] = name
        return self._names[key]


def _running(expression: sp.Expr) -> set[sp.Idx]:
    """The indices that no sum inside it binds."""
    return expression.atoms(sp.Idx) - {i for total in expression.atoms(sp.Sum) for i in total.variables}
