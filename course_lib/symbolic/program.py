"""The forward and backward equations of a system, as the text of a NumPy function, and that function."""

import ast
import functools
import keyword
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import scipy.special
import sympy as sp

from course_lib.numerics.limits import require_memory
from course_lib.numerics.validate import as_array, as_count
from course_lib.symbolic.printer import Printer, at
from course_lib.symbolic.system import System, base_of, indices_of, schedule, substituted
from course_lib.symbolic.typeset import SLOPE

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
        self.terms = {left: [right] for left, right in system.equations.values()}
        self.terms |= {
            left: [substituted(share, {}) for share in shares] for left, shares in backward.values()
        }
        self.shapes: dict[Any, list[Any]] = {
            u: [axis[0].upper if axis else None for axis in axes] for u, axes in system.given.items()
        }
        self.shapes |= {base_of(left): [i.upper for i in indices_of(left)] for left in self.terms}
        sizes = sp.Tuple(*[i.upper for i in system.indices]).free_symbols
        limits = [s.limits for _, right in system.equations.values() for s in right.atoms(sp.Sum)]
        sizes |= sp.Tuple(*[limit[1:] for each in limits for limit in each]).free_symbols
        # Where a size can be read off: an array and its axis.
        self.sizes = {
            n: (u, axis)
            for u in reversed(system.given)
            for axis, n in enumerate(self.shapes[u])
            if n in sizes
        }
        others = {*system.given, *sizes} - {*self.parameters, *self.sizes}
        self.arguments = [*self.parameters, *sorted(others, key=str)]
        self.whole = sizes | {u for u in others if u.is_Symbol and u.is_integer}
        self._names: dict[Any, str] = {}
        self._checked: Any = None

    @property
    def code(self) -> Code:
        gradient = ", ".join(
            f"{u.name!r}: {self._name(base_of(self.backward[u][0]))}" for u in self.parameters
        )
        return self._function("cost_and_gradient", f"{self._name(self.system.cost)}, {{{gradient}}}")

    def run(self, function: str, given: Mapping[str, Any]) -> Any:
        """Call "cost_and_gradient" or "everything", once the arguments are known to fit each other."""
        values = {}
        for u in [*self.arguments, *(size for size in self.sizes if size.name in given)]:
            if u.name not in given:
                raise ValueError(
                    f"Pass {u.name}=...: the equations need {', '.join(map(str, self.arguments))}."
                )
            value = given[u.name]
            values[u] = (
                as_count(u.name, value, minimum=int(bool(u.is_positive)))
                if u in self.whole
                else as_array(u.name, value)
            )
        layout = [value if u in self.whole else np.shape(value) for u, value in values.items()]
        if layout != self._checked:  # a training loop asks the same question every time
            self._check(values)
            self._checked = layout
        with np.errstate(all="ignore"):  # np.where computes what it then hides
            return self._functions[function](*[values[u] for u in self.arguments])

    def _check(self, values: Mapping[Any, Any]) -> None:
        """NumPy would broadcast an axis of length 1, and give a wrong gradient."""
        arrays = {u: axes for u, axes in self.system.given.items() if u not in self.whole}
        for u, axes in arrays.items():
            if values[u].ndim != len(axes) or values[u].size == 0:
                raise ValueError(
                    f"Pass {u.name}=..., an array with {len(axes)} axes; got shape {values[u].shape}."
                )
        sizes = {n: values[u].shape[axis] for n, (u, axis) in self.sizes.items()}
        sizes |= {n: values[n] for n in self.whole if n in values}
        for u, axes in arrays.items():
            for i, length in [(i, length) for axis, length in zip(axes, values[u].shape) for i in axis]:
                if (size := i.upper.subs(sizes)) != length:
                    raise ValueError(
                        f"{u.name} has shape {values[u].shape}, but its index {i} runs to {i.upper} = {size}."
                    )
        entries = sum(
            math.prod(int(n.subs(sizes)) for n in self.shapes[base_of(left)]) for left in self.terms
        )
        require_memory(2 * entries, "These sizes", "Use shorter or fewer sequences.")

    @functools.cached_property
    def _functions(self) -> dict[str, Any]:
        arrays = [base_of(left) for left in self.terms]
        everything = ", ".join(f"{u.name.replace(SLOPE, 'd')!r}: {self._name(u)}" for u in arrays)
        scope = dict(SCOPE)
        exec(f"{self.code}\n{self._function('everything', f'{{{everything}}}')}", scope)
        return scope

    def _function(self, name: str, result: str) -> Code:
        header = f"def {name}({', '.join(map(self._name, self.arguments))}):"
        return Code("\n    ".join([header, *self._body, f"return {result}"]))

    @functools.cached_property
    def _body(self) -> list[str]:
        slopes = {u: left for u, (left, _) in self.backward.items()}
        lines = [
            "# Forwards. Row 0 is entry 1, and at(u, row) is 0 outside u.",
            *self._sweep([left for left, _ in self.system.equations.values()]),
            "# Backwards",
            *self._sweep([slopes[u] for u in slopes if u not in self.parameters]),
            *[self._statement(slopes[u], False) for u in self.parameters],
        ]
        used = set(re.findall(r"\w+", " ".join(lines)))
        return [
            f"{self._name(n)} = " + (f"{self._name(u)}.shape[{axis}]" if axis else f"len({self._name(u)})")
            for n, (u, axis) in self.sizes.items()
            if self._name(n) in used
        ] + lines

    def _sweep(self, lefts: list[sp.Expr]) -> Iterator[str]:
        """Only the arrays that feed one another through time need a loop."""
        equations = {base_of(left): (left, sp.Tuple(*self.terms[left])) for left in lefts}
        for arrays, direction in schedule(equations):
            if direction:
                time = equations[arrays[0]][0].indices[0]
                steps = f"range({Printer(self._name, {}).tensor(time.upper).code[1:-1]})"
                yield from (f"{self._name(u)} = {self._zeros(u)}" for u in arrays)
                yield f"for {self._name(time)} in {steps if direction > 0 else f'reversed({steps})'}:"
            for u in arrays:
                yield "    " * abs(direction) + self._statement(equations[u][0], direction != 0)

    def _statement(self, left: sp.Expr, in_loop: bool) -> str:
        own = indices_of(left)
        printer = Printer(self._name, self.shapes, own[in_loop:], own[0] if in_loop else None)
        parts = [printer.tensor(printer.masked(term)) for term in self.terms[left]]
        terms = [part.along(printer.wanted) for part in parts]
        if not in_loop and own and {i for part in parts for i in part.axes} != set(own):
            terms.insert(0, self._zeros(base_of(left)))
        target = self._name(base_of(left)) + (f"[{self._name(own[0])}]" if in_loop else "")
        code = re.sub(r"\bnumpy\.", "np.", " + ".join(terms) or "0.0").replace(
            "scipy.special.expit", "sigmoid"
        )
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
