"""Tell an answer that does the work from one that borrows or measures it.

This stops shortcuts, and says why. It runs beside the answer, so it is no defence against forgery.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from course_lib.numerics.trees import flatten, map_leaves

_ALWAYS = ("checks", "numerics.tape.Node", "numerics.tape.backward", "numerics.tape.value_and_gradient")
_MEASURING = ("scipy.differentiate", "scipy.optimize._numdiff", "symbolic")
# No answer lives in these, and loading one kernel makes thousands of calls in them.
_BYSTANDERS = {"numpy", "sympy", "mpmath", "numba", "llvmlite", *sys.stdlib_module_names}
MEASURED = "That is a good way to test a derivative, but this exercise asks you to derive it."


class NotOwnWork(BaseException):
    """Raised in place of the result of an answer that broke its rules."""


class Overwrote(NotOwnWork):
    pass


class Rules(NamedTuple):
    """Names are dotted paths within `course_lib`: a package, a module or a function."""

    library: tuple[str, ...] = ()  # the library's own versions of what is asked
    allowed: tuple[str, ...] = ()  # what the statement allows, although it would be refused
    exact: bool = False  # derivatives must come from the chain rule
    keeps_arguments: bool = False  # the answer may not overwrite them

    def call(self, answer: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call the answer where it lives: in the notebook's kernel, or in the grader's worker."""
        refused = (*_ALWAYS, *self.library, *_MEASURING * self.exact)
        given = {getattr(value, "__code__", None) for value in _within([*args, *kwargs.values()])}
        base, seen, faults = sys._getframe(), set(), []

        def consider(module: str, function: str, frame: FrameType) -> None:
            name = f"{module.removeprefix('course_lib.')}.{function}"
            if _among(name, refused) and not _among(name, self.allowed) and not _excused(frame, base, given):
                faults.append(f"Your answer calls {name}. This exercise asks you to do that work yourself.")

        def entered(frame: FrameType, event: str, arg: Any) -> Any:
            module = frame.f_globals.get("__name__") or ""
            if module.startswith(("course_lib.", "scipy.")):
                if not faults:
                    consider(module, frame.f_code.co_qualname, frame)
            elif module.partition(".")[0] not in _BYSTANDERS and frame.f_code not in seen:
                frame.f_trace_lines = False
                return left

        def left(frame: FrameType, event: str, result: Any) -> Any:
            if event != "return" or faults or _excused(frame, base, given):
                return left
            values = list(_within([result, *frame.f_locals.values()]))
            if not self.exact:
                seen.add(frame.f_code)
            elif any(map(_is_complex_step, values)):
                faults.append(f"Your answer measures its slopes by a complex step. {MEASURED}")
            for kernel in _kernels_named(frame, values):  # compiled, so a call of one leaves no trace
                consider(kernel.__module__, kernel.__qualname__, frame)

        kept = args if self.keeps_arguments else ()
        before, lent = sys.gettrace(), _fingerprints(kept)
        sys.settrace(entered)
        try:
            result = answer(*args, **kwargs)
        finally:
            sys.settrace(before)
            if faults:
                raise NotOwnWork(faults[0])
        for number, (old, new) in enumerate(zip(lent, _fingerprints(kept)), 1):
            if old != new:
                hint = f"Your function overwrites its argument number {number}, which the caller still needs."
                raise Overwrote(f"{hint} On an array, `x += …` and `x[k] = …` do that. Use a copy.")
        return result


def _fingerprints(args: tuple[Any, ...]) -> list[list[Any]]:
    """The arrays, numbers and names in each argument, in their order."""
    plain = [[x for x in _within([arg]) if isinstance(x, np.ndarray | int | float | str)] for arg in args]
    return [[np.asarray(x).tobytes() for x in values] for values in plain]


def _among(name: str, paths: tuple[str, ...]) -> bool:
    return any(f"{name}.".startswith(f"{path}.") for path in paths)


def _excused(frame: FrameType | None, base: FrameType, given: set[Any]) -> bool:
    """Whether this code runs for an import, or for a function that the check handed to the answer."""
    while frame and frame is not base:
        code, module = frame.f_code, frame.f_globals.get("__name__") or ""
        made_by_a_check = module.startswith("course_lib.checks.") and "<locals>" in code.co_qualname
        if made_by_a_check or code in given or module.startswith("importlib"):
            return True
        frame = frame.f_back
    return False


def _within(values: Any, depth: int = 3) -> Iterator[Any]:
    for value in list(values)[:100] if depth else ():
        yield value
        if isinstance(value, tuple | list | dict):
            yield from _within(value.values() if isinstance(value, dict) else value, depth - 1)
        elif isinstance(value, partial):
            yield value.func


def _is_complex_step(value: Any) -> bool:
    is_complex = isinstance(value, complex | np.ndarray) and np.iscomplexobj(value)
    return is_complex and 0 < np.abs(value.imag).max(initial=0) < 1e-3


def _kernels_named(frame: FrameType, values: list[Any]) -> list[Any]:
    names = frame.f_code.co_names
    values = values + [frame.f_globals[name] for name in names if name in frame.f_globals]
    for _ in range(4):  # as deep as course_lib.models.rnn.passes.kernel
        modules = {x for x in values if isinstance(x, ModuleType) and x.__name__.startswith("course_lib")}
        values += [vars(module)[name] for module in modules for name in names if name in vars(module)]
    return [value.py_func for value in values if type(value).__name__ == "CPUDispatcher"]


def jitter(answer: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> float:
    """The relative rounding noise in a result, as the arrays among the arguments grow by parts in 10⁹.

    The chain rule loses a digit or two of the sixteen. A finite difference with the step h loses a factor 1/h.
    """

    def scaled(by: float) -> Any:
        return map_leaves(lambda x: x * by if isinstance(x, np.ndarray) and x.dtype == float else x, args)

    results = np.array([flatten(answer(*scaled(1 + k * 1e-9), **kwargs)) for k in range(1, 6)])
    results /= np.abs(results).max()
    if np.ptp(results, axis=0).max() > 0.01:  # it has no steady digit to lose: it is all but zero, or random
        return 0.0
    return np.abs(np.diff(results, 3, axis=0)).max()
