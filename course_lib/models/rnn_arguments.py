"""The recurrent network's parameters, and the input checks that both modes of its gradient share."""

from typing import Any, NamedTuple

from course_lib.models.costs import Cost, squared_error
from course_lib.numerics.batches import Batch, as_batches, paired
from course_lib.numerics.validate import Array, as_matrix, as_vector


class Params(NamedTuple):
    a: Array  # (N_y,)      output bias
    b: Array  # (N_y, N_h)  output weights
    c: Array  # (N_h,)      hidden bias
    d: Array  # (N_h, N_h)  recurrent weights
    e: Array  # (N_h, N_x)  input weights


def as_params(params: Any) -> Params:
    """Five finite arrays whose shapes fit each other."""
    if not isinstance(params, tuple | list) or len(params) != 5:
        raise ValueError("params must be the five arrays (a, b, c, d, e), as rnn.init returns them.")
    a, b, c, d, e = params
    a, c, e = as_vector("a", a), as_vector("c", c), as_matrix("e", e)
    if len(e) != len(c):
        raise ValueError(f"e must have shape ({len(c)}, N_x), a row for each entry of c; got {e.shape}.")
    return Params(a, as_matrix("b", b, (len(a), len(c))), c, as_matrix("d", d, (len(c), len(c))), e)


def as_examples(params: Params, x: Any, y: Any, cost: Cost) -> list[tuple[Batch, Batch]]:
    """Inputs and targets, batched alike. Other costs may have targets of another width than ŷ."""
    n_targets = len(params.a) if cost is squared_error else None
    return paired(as_batches("x", x, params.e.shape[1]), as_batches("y", y, n_targets))
