"""Sequences of any lengths, as batches of equal length. Nothing is padded, so no work is wasted."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from course_lib.numerics.validate import Array, as_array, as_series


class Batch(NamedTuple):
    values: Array  # (T, sequences, N)
    positions: list[int]  # where these sequences stood in the input


def _is_list_of_sequences(value: Any) -> bool:
    # A plain nested list of numbers is the rows of one sequence; a list of arrays is several sequences.
    if not isinstance(value, (list, tuple)) or not value:
        return False
    first = value[0]
    if isinstance(first, list | tuple):
        return bool(first) and np.ndim(first[0]) > 0
    return np.ndim(first) > 0


def is_several(value: Any) -> bool:
    """Whether it is a list of sequences or a stack of them, and not the rows of one."""
    return _is_list_of_sequences(value) or getattr(value, "ndim", 0) == 3


def as_batches(name: str, value: Any, width: int | None) -> list[Batch]:
    """Read (T,), (T, N), (sequences, T, N) or a list of (T_i, N) arrays."""
    if _is_list_of_sequences(value):
        sequences = [as_series(f"{name}[{k}]", part, width) for k, part in enumerate(value)]
        if len({sequence.shape[1] for sequence in sequences}) > 1:
            raise ValueError(f"Every sequence of {name} must have the same number of columns.")
        by_length = defaultdict(list)
        for k, sequence in enumerate(sequences):
            by_length[len(sequence)].append(k)
        return [Batch(np.stack([sequences[k] for k in ks], axis=1), ks) for ks in by_length.values()]
    array = as_array(name, value)
    stacked = array.reshape(1, -1, 1) if array.ndim == 1 else array[None] if array.ndim == 2 else array
    if stacked.ndim != 3 or stacked.size == 0 or width not in (None, stacked.shape[2]):
        N = width or "N"
        expected = f"(T, {N}) or (sequences, T, {N}) with T > 0, or be a list of (T_i, {N}) arrays"
        raise ValueError(f"{name} must have shape {expected}; got {array.shape}.")
    return [Batch(np.ascontiguousarray(stacked.swapaxes(0, 1)), list(range(len(stacked))))]


def paired(x: list[Batch], y: list[Batch]) -> list[tuple[Batch, Batch]]:
    """Inputs with their targets, which must match sequence by sequence."""
    lengths = [
        [T for _, T in sorted((k, len(b.values)) for b in side for k in b.positions)] for side in (x, y)
    ]
    if lengths[0] != lengths[1]:
        got = " and ".join(str(side[:8]) for side in lengths)
        raise ValueError(f"x and y must hold sequences of the same lengths, got {got}.")
    return list(zip(x, y))


def restored(batches: list[Batch], results: list[Array], like: Any) -> Any:
    """One (T, sequences, N) result for each batch, arranged as the input `like` was."""
    if not _is_list_of_sequences(like):
        return results[0].swapaxes(0, 1) if np.ndim(like) == 3 else results[0][:, 0]
    placed = {
        k: result[:, s] for batch, result in zip(batches, results) for s, k in enumerate(batch.positions)
    }
    return [placed[k] for k in range(len(placed))]
