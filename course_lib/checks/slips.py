"""Slips that are common to every exercise. Each is tested before it is named, so the hint is never a guess."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import sympy as sp

from course_lib.checks.compare import close
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array

_FACTORS = (
    (-1, "wrong sign", "has the wrong sign"),
    (sp.S.Half, "factor of 2", "is twice what it should be"),
    (2, "factor of 2", "is half what it should be"),
)
_MISPLACED = ("transposed", "reversed order", "shifted by one step", "running total")


def expect(
    what: str, got: Any, right: Any, otherwise: Mistake, rtol: float = 1e-6, atol: float = 1e-9
) -> None:
    """Require numbers to be `close`. Name the slip if it is a common one; else raise `otherwise`, with a value."""
    if close(got, right, rtol, atol):
        return
    got, right = np.asarray(got, dtype=float), np.asarray(right, dtype=float)
    if close(got, right, 5e-4, 0):  # too near for the fault that the experiment looks for
        otherwise.hint = "Off by under 0.05%. Does your code add a small number, clip, or approximate?"
    for mended, target, misconception, fault in _array_slips(got, right):
        if np.abs(target).max() > 1e3 * atol and close(mended, target, rtol, atol):
            # Entries in the wrong places are the whole story. For a wrong size, the experiment tells where to look.
            seen = "" if misconception in _MISPLACED else f"{otherwise.hint} "
            raise Mistake(misconception, f"{seen}Here {what} {fault}.", **otherwise.inputs)
    worst = np.unravel_index(np.abs(got - right).argmax(), got.shape)
    where = f" at {[int(k) for k in worst]}" * (got.size > 1)
    otherwise.hint += f" Here {what} is {got[worst]:.7g}{where}, and should be {right[worst]:.7g}."
    raise otherwise


def _array_slips(got: Array, right: Array) -> Iterator[tuple[Array, Array, str, str]]:
    """What the result would be without the slip, what that must equal, and the slip's name and description."""
    for factor, misconception, fault in _FACTORS:
        yield float(factor) * got, right, misconception, fault
    if got.ndim > 1:
        yield got.mT, right, "transposed", "is the transpose of what it should be"
    if got.ndim:
        yield got[::-1], right, "reversed order", "is right, but in reverse order"
    if got.ndim and len(got) > 2:
        shifted = "shifted by one step"
        yield got[1:], right[:-1], shifted, "is one step late: row t + 1 holds what row t should"
        yield got[:-1], right[1:], shifted, "is one step early: row t holds what row t + 1 should"
        yield got, right.cumsum(axis=0), "running total", "holds the running totals of what it should"
    if len(np.unique(np.abs(right[right != 0]).round(6))) > 1:  # for one number, these two are always true
        ratio, gap = np.vdot(got, right) / np.vdot(right, right), np.mean(got - right)
        if abs(ratio) > 1e-6:
            yield got, ratio * right, "constant factor", f"is {ratio:.7g} times what it should be"
        yield got - gap, right, "constant offset", f"is off by {gap:.7g} in every entry"


def refuse_slips(what: str, got: sp.Expr, is_right: Callable[[sp.Expr], bool]) -> None:
    """For a formula that is not right: raise a Mistake if one common slip is all that is wrong with it."""
    nodes = list(islice(sp.preorder_traversal(got), 150))
    if len(nodes) == 150 or not got.free_symbols:
        return
    for mended, misconception, fault in (
        *((factor * got, misconception, fault) for factor, misconception, fault in _FACTORS),
        (1 / got, "upside down", "is the reciprocal of what it should be"),
        (sp.sqrt(got), "squared", "is the square of what it should be"),
        (got**2, "not squared", "is the square root of what it should be"),
    ):
        if is_right(mended):
            raise Mistake(misconception, f"{what} {fault}.")
    for total in reversed([node for node in nodes if node.is_Add]):  # the innermost sums first
        for term in reversed(total.args):  # a bare number last
            for factor, misconception, fault in _FACTORS:
                if is_right(got.xreplace({total: total + (factor - 1) * term})):
                    hint = f"{what} is right but for the term {term}, in {total}, which {fault}."
                    raise Mistake(f"{misconception} in one term", hint)
