"""Parameters as one flat vector, and back. A tree is an array, or a tuple, list or dict of trees."""

from collections.abc import Callable
from typing import Any

import numpy as np

from course_lib.numerics.validate import Array

NUMBER = float, int, np.number


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same structure, with `function` applied to each array. A list of numbers is one array."""
    if isinstance(tree, tuple) or (isinstance(tree, list) and not _only_numbers(tree)):
        branches = [function(b) if type(b) is np.ndarray else map_leaves(function, b) for b in tree]
        return tree._make(branches) if hasattr(tree, "_make") else type(tree)(branches)
    if isinstance(tree, dict):
        return {key: map_leaves(function, branch) for key, branch in tree.items()}
    return function(tree)


def _only_numbers(tree: Any) -> bool:
    return all(map(_only_numbers, tree)) if isinstance(tree, list) else isinstance(tree, NUMBER)


def flatten(tree: Any) -> Array:
    """Every number of the tree, in one new vector."""
    leaves: list[Any] = []
    map_leaves(leaves.append, tree)
    return np.concatenate(leaves, axis=None, dtype=np.float64)


def unflatten(vector: Array, like: Any) -> Any:
    """Undo `flatten`: views of `vector`, in the structure and shapes of `like`."""
    end = 0

    def take(leaf: Any) -> Array:
        nonlocal end
        template = np.asarray(leaf)
        end += template.size
        return vector[end - template.size : end].reshape(template.shape)

    return map_leaves(take, like)
