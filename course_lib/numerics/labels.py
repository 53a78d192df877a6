"""Matching pandas objects by their labels. Whatever has no labels, or other ones, goes by position."""

from collections.abc import Iterable
from typing import Any


def columns_of(x: Any) -> list[Any]:
    """The names of a table's columns, or of the first in a list of tables."""
    return list(getattr(x[0] if isinstance(x, list | tuple) and x else x, "columns", []))


def by_name(x: Any, names: list[Any], axis: int = -1) -> Any:
    """A table's columns, or a series' entries, in the order of these names."""
    if not hasattr(x, "reindex"):
        return x
    own = x.axes[axis]
    if list(own) == names or not own.is_unique or len(own) != len(names) or set(own) != set(names):
        return x
    return x.take(own.get_indexer(names), axis=axis % x.ndim)


def each_by_name(x: Any, names: list[Any]) -> Any:
    """A table, or each in a list of tables, with its columns in this order."""
    if isinstance(x, list | tuple):
        return [by_name(one, names) if hasattr(one, "columns") else one for one in x]
    return each_by_name([x], names)[0]


def alike(tables: Iterable[Any]) -> list[Any]:
    """Each with its columns in the order of the first one's."""
    return list(each_by_name(tables := list(tables), columns_of(tables)))


def rows_like(x: Any, other: Any) -> Any:
    """x with its rows in the order of the other's."""
    return by_name(x, list(other.index), axis=0) if hasattr(other, "reindex") and x is not None else x
