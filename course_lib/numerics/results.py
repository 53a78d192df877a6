"""What every fit shares: one verdict, one warning, and one way to print."""

import inspect
import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np

from course_lib.paths import PACKAGE

Result = TypeVar("Result")


class FitWarning(RuntimeWarning):
    """A fit has not converged, its model does not describe the data, or the data cannot decide."""


def verdict(converged: bool, stopped: str, *doubts: str) -> str:
    """A fit's `.message`. `stopped` says why its search ended. Doubts come first; empty ones are dropped."""
    doubts = tuple(doubt for doubt in doubts if doubt)
    if not converged:
        return " ".join([f"Not converged: {stopped}.", *doubts])
    return " ".join(["Doubtful.", *doubts]) if doubts else f"Converged: {stopped}."


def concluded(fit: Result) -> Result:
    """Hand a finished fit to its caller, with a warning unless its `verdict` is a plain success."""
    message: str = fit.message  # type: ignore[attr-defined]
    if not message.startswith("Converged"):
        frame, level = inspect.currentframe(), 1
        while frame and frame.f_code.co_filename.startswith(str(PACKAGE)):  # point at the user's line
            frame, level = frame.f_back, level + 1
        warnings.warn(message, FitWarning, stacklevel=level)
    return fit


def quietly() -> AbstractContextManager[Any]:
    """Within `with quietly():`, fits do not warn. For sweeps over wrong models: read their `.message`."""
    return warnings.catch_warnings(action="ignore", category=FitWarning)


def summary(title: str, message: str, rows: Mapping[str, Any]) -> str:
    """A fit's `repr`. A row holds text, a number, an array, or a pair (estimate, standard error)."""
    width = max(map(len, rows), default=0)
    lines = [f"  {name:<{width}}  {_written(value)}" for name, value in rows.items()]
    return "\n".join([title, *lines, message])


def _written(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, tuple):
        return " ± ".join([_numbers(value[0], ".4g"), _numbers(value[1], ".2g")])
    return _numbers(value, ".6g" if np.size(value) == 1 else ".4g")


def _numbers(value: Any, style: str) -> str:
    array = np.squeeze(np.asarray(value, dtype=float))
    text = np.array2string(array, separator=", ", threshold=16, formatter={"all": f"{{:{style}}}".format})
    return " ".join(text.split())
