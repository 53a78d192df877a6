"""An exercise, and running its check on an answer. The same code serves the notebook and the grader."""

import copy
import dis
import inspect
import re
import warnings
from collections.abc import Callable, Container, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np

from course_lib.assignments import LABS
from course_lib.checks.own_work import MEASURED, NotOwnWork, Rules, jitter
from course_lib.checks.verdict import Mistake, Verdict

Answer = Callable[..., Any]
Check = Callable[[Answer, np.random.Generator], str]
Call = tuple[tuple[Any, ...], dict[str, Any]]
Kind = Literal["derive", "rebuild", "extend"]
_BROKEN_RULES = {"NotOwnWork": "not the answer's own work", "Overwrote": "argument overwritten"}
_ADVICE = {
    "must have different signs": "(The root does not lie between the two ends that you gave.)",
    r"for \^|bitwise_xor|expecting bool or Boolean": "In Python a power is written **, not ^.",
    "has no callable|Cannot convert expression to float": "On symbols, use SymPy's functions: sp.exp, sp.sqrt.",
}


class _NotStarted(Exception):
    pass


class Exercise(NamedTuple):
    name: str  # of the student's function; unique in the course
    topic: str  # of its assignment
    title: str
    kind: Kind
    marks: int
    check: Check
    rules: Rules = Rules()
    replaces: "Exercise | None" = None  # in an earlier edition, whose answers are still marked

    def judge(self, answer: Answer, seed: Any = 0) -> Verdict:
        """Run the check. Only what the answer returns counts: not what it prints, warns or changes.

        Seed 0 gives the public inputs, and any other gives fresh ones.
        """
        answered: list[Call] = []

        def guarded(*args: Any, **kwargs: Any) -> Any:
            try:
                result = answer(*copy.deepcopy(args), **copy.deepcopy(kwargs))
            except NotImplementedError:
                raise _NotStarted from None
            except Mistake:
                answered.clear()  # it may have run out of time, and must not be asked again
                raise
            except (Exception, SystemExit, NotOwnWork) as error:
                answered.clear()
                raise raised(type(error).__name__, str(error), args) from None
            if result is None:
                raise Mistake("returns nothing", "Your function returned None. Does it end with `return`?")
            answered.append((args, kwargs))
            return result

        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            try:
                verdict = Verdict(
                    self.name, "passed", _praise(self.check(guarded, np.random.default_rng(seed)))
                )
            except _NotStarted:
                hint = "Replace `raise NotImplementedError` with your answer."
                return Verdict(self.name, "not started", hint)
            except Mistake as mistake:
                if answered and self.kind != "derive":
                    _add_the_input(mistake, answered[-1][0])
                verdict = Verdict(self.name, "not yet", mistake.hint, mistake.misconception, mistake.example)
            except Exception as error:
                if not answered:
                    raise  # the answer has had no say yet, so the fault is the check's
                hint = f"The check could not use your result ({error}). Compare its form with the statement."
                return Verdict(self.name, "not yet", hint, "unusable result")
            if self.rules.exact and answered and (digits := _digits_lost(guarded, answered)):
                hint = f"Rounding has eaten {digits} of your result's 16 digits, as it does when slopes are measured"
                return Verdict(self.name, "not yet", f"{hint} by nudging. {MEASURED}", "measured by nudging")
        return verdict

    def as_answered(self, names: Container[str]) -> "Exercise":
        """The exercise to mark, in a file that defines these names: this one, or the one that it replaced."""
        old = self.replaces
        return old if old and self.name not in names and old.name in names else self


def _praise(returned: Any) -> str:
    """An instructor's check may end in `return close(...)`, and must not then pass every answer."""
    if isinstance(returned, Mistake):
        raise returned
    if not (isinstance(returned, str | None) or np.all(returned)):
        raise Mistake("wrong result", "That is not the right result.")
    return returned if isinstance(returned, str) else ""


def _add_the_input(mistake: Mistake, args: tuple[Any, ...]) -> None:
    mistake.inputs = mistake.inputs or {"arguments": args}
    gaps = any(isinstance(x, np.ndarray) and x.dtype == float and np.isnan(x).any() for x in args)
    if gaps and mistake.misconception == "not finite":
        mistake.misconception = "gap not skipped"
        mistake.hint += " The input has gaps, marked by NaN. A sum with a NaN is NaN."


def _digits_lost(answer: Answer, calls: list[Call]) -> int:
    """How many digits of the result are noise, if so many that it must have been measured; else 0."""
    try:  # on three inputs, since one may be ill conditioned
        noise = np.median([jitter(answer, *calls[k]) for k in (-1, len(calls) // 3, len(calls) // 8)])
    except Exception:  # a result of the wrong form, of which the check has said what there is to say
        return 0
    return round(16 + np.log10(noise)) if 1e-12 < noise < 1e-3 else 0


def raised(kind: str, message: str, args: tuple[Any, ...]) -> Mistake:
    """The mistake of an answer that raised an exception when called with `args`."""
    if kind in _BROKEN_RULES:
        return Mistake(_BROKEN_RULES[kind], message[:500])
    advice = "".join(f" {text}" for sign, text in _ADVICE.items() if re.search(sign, message[:500]))
    return Mistake(f"raises {kind}", f"Your function raised {kind}: {message[:500]}{advice}", arguments=args)


def exercise(
    title: str,
    kind: Kind,
    marks: int = 0,
    *,
    library: str = "",
    allowed: str = "",
    exact: bool = False,
    replaces: Exercise | None = None,
) -> Callable[[Check], Exercise]:
    """Declare `check_NAME(answer, rng)` as the check of the student's function NAME.

    The check raises a Mistake, or returns a sentence that says what it has confirmed. `library` lists what the
    answer may not call because it does the job, such as "models.rnn.gradient models.adjoint". The checks' helpers
    and the tape are refused too, unless `allowed`. `exact` refuses derivatives that are measured by nudging.
    """
    if (kind == "rebuild") != (marks == 0):
        raise ValueError(f"{title}: derive and extend exercises carry marks; rebuild exercises carry none.")

    def declare(check: Check) -> Exercise:
        name, topic = check.__name__.removeprefix("check_"), check.__module__.rpartition(".")[2]
        keeps_arguments = kind == "rebuild" or any(lab.name == topic for lab in LABS)
        rules = Rules(tuple(library.split()), tuple(allowed.split()), exact, keeps_arguments)
        return Exercise(name, topic, title, kind, marks, check, rules, replaces)

    return declare


def leaned_on(answer: Answer) -> list[str]:
    """The notebook variables that an answer, or a helper that it calls, reads but was not given."""
    answer = inspect.unwrap(answer)
    if not isinstance(answer, FunctionType):
        return []
    namespace, pending, seen, variables = answer.__globals__, [answer], set(), []
    while pending:
        for name in _global_names(pending.pop().__code__):
            if name in seen or name not in namespace:
                continue
            seen.add(name)
            value = namespace[name]
            if isinstance(value, FunctionType) and value.__globals__ is namespace:
                pending.append(value)
            elif not (isinstance(value, ModuleType) or inspect.isroutine(value) or _is_tool(value)):
                variables.append(name)
    return sorted(variables)


def _is_tool(value: Any) -> bool:
    return callable(value) and not getattr(value, "is_Symbol", False)  # SymPy's symbols can be callable


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def with_note_on_globals(verdict: Verdict, names: list[str]) -> Verdict:
    """Warn that the verdict depends on variables which a later cell may change."""
    if not names:
        return verdict
    return verdict._replace(
        note=f"Your answer leans on the global {', '.join(names)}, which another cell may change. "
        "Use the arguments, or set it inside the function."
    )
