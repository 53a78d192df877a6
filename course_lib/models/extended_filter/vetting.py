"""Try a user's functions on a few states, while a wrong shape is still small enough to name."""

from collections.abc import Callable
from typing import Any

import numpy as np

from course_lib.models.extended_filter.gaps import diffusion_of, rows_of
from course_lib.models.extended_filter.sweeps import Record
from course_lib.numerics.validate import Array

Function = Callable[..., Any]


def samples(record: Record) -> tuple[Array, Array]:
    """Times and states like the record's."""
    d = len(record.size)
    n = 2 * (d + record.y.shape[1]) + 11  # unlike any other length, so that a wrong shape shows
    rows = np.linspace(0, len(record.t) - 1, n).astype(int)
    x = record.rough[rows] * 1.01 + 0.1 * record.size * np.abs(np.sin(np.arange(n * d))).reshape(n, d)
    return record.t[rows], x


@np.errstate(all="ignore")
def vetted(name: str, function: Function, t: Array, x: Array, width: int, *p: dict[str, Any]) -> Function:
    """The user's function, given t as a column if it needs that. It must treat each row of x on its own."""
    if not callable(function):
        raise ValueError(
            f"{name} must be a function{', whose last argument is p' * len(p)}; got {function!r}."
        )

    def rows(form: Function, order: Any) -> Array:
        value = form(x[order], *p) if name == "observe" else form(t[order], x[order], *p)
        return diffusion_of(value, n, width) if name == "diffusion" else rows_of(name, value, n, width)

    n = len(x)
    order, some = np.arange(n), np.arange(n)[::-1] // 2
    faults: list[Exception] = []
    for form in (function, lambda t, x, *p: function(t[:, None], x, *p)):
        try:
            whole = rows(form, order)
            rounding = 1e-5 * np.abs(np.nan_to_num(whole)).max()
            if (np.abs(rows(form, some) - whole[some % len(whole)]) > rounding).any():
                raise ValueError("its answer for one row of x depends on the other rows.")
            return form
        except KeyError as error:
            if not p:
                raise
            raise ValueError(f"{name} asks for p[{error}], but guess has {list(*p)}.") from error
        except (ValueError, TypeError, IndexError) as error:
            faults.append(error)
    raise ValueError(
        f"{name} fails on x of shape {x.shape}, which has a row for each state: {faults[0]}\n"
        "Write x[:, 0] for x[0], axis=-1 in a sum or norm, np.where for if, np.stack([...], axis=-1) for a list."
    ) from faults[0]
