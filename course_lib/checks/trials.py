"""Trying an answer beside a referee, which finds the same result by another road."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import cloudpickle
import numpy as np

from course_lib.checks.compare import arrays, close, numbers
from course_lib.checks.edges import UNUSUAL, Factors, right_until, variations
from course_lib.checks.exercise import Answer
from course_lib.checks.slips import expect
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array


class Trials:
    """`names` lists the results, such as "m, P". The keywords are the usual arguments, in order.

    The referee takes the same arguments, and its results set the shapes. It must depend on nothing that changes,
    since its results are remembered. Each trial changes some of the arguments.
    """

    def __init__(
        self,
        answer: Answer,
        names: str,
        referee: Answer,
        /,
        rtol: Any = 1e-6,
        atol: Any = 1e-9,
        **usual: Any,
    ) -> None:
        self.answer, self.names, self.referee = answer, names.split(", "), referee
        self.rtol, self.atol, self.usual = rtol, atol, usual

    def results(self, referee: Answer | None = None, /, **changed: Any) -> dict[str, tuple[Array, Array]]:
        """For each name, the answer's result and the referee's."""
        inputs = (self.usual | changed).values()
        got = self.answer(*inputs)
        right = _refereed(cloudpickle.dumps((referee or self.referee, list(inputs))))
        if len(self.names) == 1:
            return {self.names[0]: (numbers(got, np.shape(right)), right)}
        shapes = {name: np.shape(part) for name, part in zip(self.names, right)}
        return dict(zip(shapes, zip(arrays(got, **shapes), right)))

    def off(self, referee: Answer | None = None, /, **changed: Any) -> list[str]:
        """The results that differ from the referee's, or from those of another that makes a known mistake."""
        results = self.results(referee, **changed)
        return [name for name, pair in results.items() if not close(*pair, self.rtol, self.atol)]

    def mistake(self, misconception: str, hint: str, /, **changed: Any) -> Mistake:
        return Mistake(misconception, hint, **self.usual | changed)

    def __call__(self, misconception: str, hint: str, /, only: Any = "", **changed: Any) -> None:
        """Require the referee's results, or `only` some of them."""
        self._require(misconception, hint, only.split(", ") if only else self.names, self.rtol, changed)

    def until(self, news: str, misconception: str = UNUSUAL, /, **changed: Any) -> None:
        """A trial after the usual ones. It has room for a harmless guard, such as adding 1e-12."""
        with right_until(news):
            self._require(misconception, "", self.names, max(self.rtol, 1e-4), changed)

    def vary(self, **factors: Factors) -> None:
        """Multiply each named argument by each of its factors in turn. See `edges.variations`."""
        for news, misconception, changed in variations(self.usual, **factors):
            self.until(news, misconception, **changed)

    def _require(self, misconception: str, hint: str, names: list[str], rtol: float, changed: Any) -> None:
        results = self.results(**changed)
        if good := [name for name, pair in results.items() if close(*pair, rtol, self.atol)]:
            hint = f"{hint} Right on this input: {', '.join(good)}."
        for name in names:
            expect(name, *results[name], self.mistake(misconception, hint, **changed), rtol, self.atol)


@lru_cache(4096)
def _refereed(question: bytes) -> Any:
    """A whole class is asked the same questions, so each is worked out once."""
    referee, inputs = cloudpickle.loads(question)
    return referee(*inputs)


def stand_in(name: str, function: Callable[..., Any], *constants: Any) -> Any:
    """A function to hand to an answer. Examples show its name, and a referee finds its constants in `.args`."""
    filled: Any = partial(function, *constants)
    filled.__name__ = name
    return filled
