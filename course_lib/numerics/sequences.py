"""The check on a function's `*sequences`: independent series, each a separate argument."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.validate import Array, as_series


def as_sequences(name: str, sequences: Sequence[ArrayLike], width: int) -> list[Array]:
    """Each as a (T, width) array, with NaN where missing. A lone sequence is called `name` in errors."""
    if not sequences:
        raise ValueError(f"sequences is empty: pass at least one series {name}.")
    if len(sequences) > 1:
        return [as_series(f"sequences[{k}]", x, width, missing=True) for k, x in enumerate(sequences)]
    x = sequences[0]
    try:
        return [as_series(name, x, width, missing=True)]
    except ValueError as error:
        if isinstance(x, list | tuple) and x and np.iterable(x[0]):
            raise ValueError(f"{error} If it is a list of sequences, unpack it: *{name}.") from None
        raise
