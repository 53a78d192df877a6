"""One step outside the ordinary inputs: zeros, other signs, other sizes and other units."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from course_lib.checks.compare import close
from course_lib.checks.exercise import Answer
from course_lib.checks.verdict import Mistake
from course_lib.numerics.trees import flatten, map_leaves

Factors = tuple[float, ...]
ANY = (0, 1e-3, 1e3, -1)
MILD = (0, 0.01, 5, -1)  # for what goes into an exponential
POSITIVE = (1e-3, 1e3)
UNUSUAL = (
    "wrong outside the usual cases"  # the misconception of an answer that only an edge shows to be wrong
)
_NEWS: dict[float, str] = {0: "holds an exact 0", -1: "changes sign"}

# A guard of 1e-12 on a variance, or of 1e-8 on a spread, does no harm in these units, and passes.
UNITS = (1e-4, 1e4)
TOLERANCE = 1e-3
NEARLY_ZERO = 1e-7


def variations(inputs: dict[str, Any], **factors: Factors) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """What is new, a misconception, and the inputs with one of them multiplied. By 0, only its end rows are."""
    for name, chosen in factors.items():
        for factor in chosen:
            news = _NEWS.get(factor, f"is multiplied by {factor:g}")
            misconception = UNUSUAL if factor else "zero treated specially"
            yield f"{name} {news}", misconception, inputs | {name: _times(inputs[name], factor)}


def expect_plain_zeros(answer: Answer, inputs: dict[str, Any], *names: str) -> None:
    """For each named input, the result must not jump as its first and last rows reach 0."""
    for name in names:
        exact, near = (inputs | {name: _with_ends(inputs[name], value)} for value in (0.0, NEARLY_ZERO))
        if not close(flatten(answer(*exact.values())), flatten(answer(*near.values())), TOLERANCE, 1e-5):
            hint = f"Right so far, but your result jumps when {name} holds an exact 0, not {NEARLY_ZERO:g}."
            raise Mistake("zero treated specially", f"{hint} Zero is a value like any other.", **exact)


def expect_any_units(answer: Answer, inputs: dict[str, Any], result: Any, /, **powers: Any) -> None:
    """Multiply each named input by a power of a unit. The result must change by the power `result`, and no more.

    A tuple of things has a tuple of powers.
    """
    for unit in UNITS:
        scaled = dict(inputs)
        for name, power in powers.items():
            value = _scaled(inputs[name], power, unit)
            scaled[name] = inputs[name]._make(value) if hasattr(inputs[name], "_make") else value
        got = _scaled(answer(*scaled.values()), result, 1 / unit)
        # Asked last, since the test for nudging repeats the latest call and needs ordinary numbers.
        right = _scaled(answer(*inputs.values()), result, 1.0)
        pairs = zip(got, right) if isinstance(result, tuple) else [(got, right)]
        if not all(close(*pair, TOLERANCE) for pair in pairs):
            hint = (
                f"Right for numbers near 1, but not for the same problem in other units ({', '.join(powers)} "
                "rescaled). Does your code add a fixed number, or compare with one?"
            )
            raise Mistake("depends on the units", hint, **scaled)


@contextmanager
def right_until(news: str) -> Iterator[None]:
    """Begin any hint with what is new in this trial, if anything is."""
    try:
        yield
    except Mistake as mistake:
        if news:
            mistake.hint = f"Right until {news}. {mistake.hint.strip()}"
        raise


def _with_ends(value: Any, end: float) -> Any:
    if np.ndim(value) == 0:
        return end
    changed = np.array(value, dtype=float)
    changed[[0, -1] if len(changed) > 2 else 0] = end  # some rows must stay as they were
    return changed


def _times(tree: Any, factor: float) -> Any:
    return map_leaves(lambda leaf: factor * leaf if factor else _with_ends(leaf, 0.0), tree)


def _scaled(value: Any, power: Any, unit: float) -> Any:
    if isinstance(power, tuple):
        return tuple(_scaled(part, its_power, unit) for part, its_power in zip(value, power))
    return np.asarray(value, dtype=float) * unit ** np.asarray(power)
