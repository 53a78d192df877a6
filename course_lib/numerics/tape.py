"""Reverse-mode differentiation of NumPy code (lesson 02).

Each operation computes its value and appends a node to the tape. The node has one edge for each parent:
a rule that turns dC/d(node) into that parent's share. Read backwards, the tape meets every child before
its parents. The functions here also take plain arrays, so one piece of model code trains and predicts.
"""

import gc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, xlogy

from course_lib.numerics.trees import map_leaves
from course_lib.numerics.validate import as_array

Rule = Callable[[Any], Any]


class Patch(NamedTuple):
    """A share that is zero outside `index`. Writing the zeros would make a loop over x[t] cost T²."""

    where: Any
    values: Any


class Node:
    """An array that remembers how it was computed."""

    __slots__ = ("value", "edges", "tape", "gradient", "owns_gradient")
    __array_ufunc__ = None  # so that `array * node` comes to our __rmul__

    def __init__(self, value: Any, edges: list[tuple["Node", Rule]], tape: list["Node"]) -> None:
        self.value = value
        self.edges = edges
        self.tape = tape
        self.gradient: Any = None
        self.owns_gradient = False
        tape.append(self)

    def receive(self, share: Any) -> None:
        """Add one child's share to dC/d(self)."""
        if type(share) is Patch:
            if not self.owns_gradient:  # until now it may be the very array that another node holds
                self.gradient = np.zeros(self.shape) + (0.0 if self.gradient is None else self.gradient)
                self.gradient = np.asarray(self.gradient)
                self.owns_gradient = True
            np.add.at(self.gradient, share.where, share.values)
        else:
            if share.shape != self.value.shape:
                share = _sum_to_shape(share, self.value.shape)
            self.gradient = share if self.gradient is None else self.gradient + share

    def __add__(self, other: Any) -> Any:
        return record(self.value + value(other), (self, _same), (other, _same))

    def __sub__(self, other: Any) -> Any:
        return record(self.value - value(other), (self, _same), (other, np.negative))

    def __rsub__(self, other: Any) -> Any:
        return record(other - self.value, (self, np.negative))

    def __neg__(self) -> Any:
        return record(-self.value, (self, np.negative))

    def __mul__(self, other: Any) -> Any:
        u, v = self.value, value(other)
        return record(u * v, (self, lambda g: g * v), (other, lambda g: g * u))

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> Any:
        u, v = self.value, value(other)
        return record(u / v, (self, lambda g: g / v), (other, lambda g: -g * u / (v * v)))

    def __rtruediv__(self, other: Any) -> Any:
        v = self.value
        return record(other / v, (self, lambda g: -g * other / (v * v)))

    def __pow__(self, n: Any) -> Any:
        return _power(self, n)

    def __rpow__(self, base: Any) -> Any:
        return _power(base, self)

    def __abs__(self) -> Any:
        return record(np.abs(self.value), (self, lambda g: g * np.sign(self.value)))

    def __matmul__(self, other: Any) -> Any:
        return matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return matmul(np.asarray(other), self)

    def __getitem__(self, index: Any) -> Any:
        return record(self.value[index], (self, lambda g: Patch(index, g)))

    def sum(self, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Any:
        def spread(g: Any) -> Any:
            return np.broadcast_to(g if keepdims or axis is None else np.expand_dims(g, axis), self.shape)

        return record(self.value.sum(axis, keepdims=keepdims), (self, spread))

    def mean(self, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Any:
        total = self.sum(axis, keepdims)
        return total * (total.value.size / self.value.size)

    def reshape(self, *shape: Any) -> Any:
        return record(self.value.reshape(*shape), (self, lambda g: g.reshape(self.shape)))

    @property
    def T(self) -> Any:
        return record(self.value.T, (self, np.transpose))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise TypeError(
            "NumPy would lose this node's gradient. Use the tape's functions, such as tape.stack."
        )

    def __repr__(self) -> str:
        return f"Node({self.value!r})"


def value(x: Any) -> Any:
    """The numbers in a node; anything else as it is. No gradient flows through the result."""
    return x.value if type(x) is Node else x


def record(result: Any, *edges: tuple[Any, Rule]) -> Any:
    """Put one operation on the tape: its result, and (input, rule) for each input. Constants get no edge."""
    live = [edge for edge in edges if type(edge[0]) is Node]
    if not live:
        return result
    tape = live[0][0].tape
    if live[-1][0].tape is not tape:
        raise ValueError("These nodes come from two calls of value_and_gradient, which cannot be nested.")
    return Node(result, live, tape)


def backward(cost: Node) -> None:
    """The reverse sweep: leave dC/d(node) in every node that the cost depends on."""
    cost.gradient = np.ones_like(cost.value)
    for node in reversed(cost.tape):
        if node.gradient is not None:
            for parent, rule in node.edges:
                parent.receive(rule(node.gradient))


def value_and_gradient(cost: Callable[..., Any], params: Any, *args: Any) -> tuple[float, Any]:
    """`cost(params, *args)` and its gradient, which has the structure of `params`.

    `params` is an array, or a tuple, NamedTuple, list or dict of them.
    """
    tape: list[Node] = []
    leaves = map_leaves(lambda leaf: Node(as_array("params", leaf), [], tape), params)
    collecting = gc.isenabled()
    gc.disable()  # Python would search the growing tape for garbage again and again, and find none
    try:
        result = cost(leaves, *args)
        if result is None or np.size(value(result)) != 1:
            got = "None" if result is None else f"shape {np.shape(value(result))}"
            raise ValueError(f"cost must return one number, got {got}.")
        if isinstance(result, Node):
            backward(result)
    finally:
        tape.clear()  # nodes and tape point at each other; this frees the arrays now
        if collecting:
            gc.enable()
    gradient = map_leaves(lambda u: np.zeros(u.shape) if u.gradient is None else np.array(u.gradient), leaves)
    return np.asarray(value(result), dtype=float).item(), gradient


def tanh(x: Any) -> Any:
    y = np.tanh(value(x))
    return record(y, (x, lambda g: g * (1 - y * y)))


def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x)). Typed like that, its gradient at -1000 would be 0 · ∞."""
    y = expit(value(x))
    return record(y, (x, lambda g: g * y * (1 - y)))


def exp(x: Any) -> Any:
    y = np.exp(value(x))
    return record(y, (x, lambda g: g * y))


def log(x: Any) -> Any:
    u = value(x)
    return record(np.log(u), (x, lambda g: g / u))


def sin(x: Any) -> Any:
    u = value(x)
    return record(np.sin(u), (x, lambda g: g * np.cos(u)))


def cos(x: Any) -> Any:
    u = value(x)
    return record(np.cos(u), (x, lambda g: -g * np.sin(u)))


def matmul(left: Any, right: Any) -> Any:
    u, v = value(left), np.asarray(value(right))
    if v.ndim == 1:  # a vector is a matrix of one column, or on the left of one row
        return matmul(left, record(v[:, None], (right, np.ravel)))[..., 0]
    if u.ndim == 1:
        return matmul(left.reshape(1, -1), right)[..., 0, :]
    return record(u @ v, (left, lambda g: g @ v.mT), (right, lambda g: u.mT @ g))


def stack(parts: Sequence[Any], axis: int = 0) -> Any:
    result = np.stack([value(part) for part in parts], axis)
    return record(result, *[(part, _piece(k, axis % result.ndim)) for k, part in enumerate(parts)])


def concatenate(parts: Sequence[Any], axis: int = 0) -> Any:
    arrays = [np.asarray(value(part)) for part in parts]
    result = np.concatenate(arrays, axis)
    ends = np.cumsum([0] + [array.shape[axis] for array in arrays])
    rules = [_piece(slice(start, end), axis % result.ndim) for start, end in zip(ends, ends[1:])]
    return record(result, *zip(parts, rules))


def _power(base: Any, exponent: Any) -> Any:
    """Both rules have a value at a base of zero, wherever the slope has one."""
    u, n = np.asarray(value(base)), value(exponent)
    y = u**n
    return record(y, (base, lambda g: g * n * u ** (n - (n != 0))), (exponent, lambda g: g * xlogy(y, u)))


def _piece(index: int | slice, axis: int) -> Rule:
    return lambda g: g[(slice(None),) * axis + (index,)]


def _same(g: Any) -> Any:
    return g


def _sum_to_shape(share: Any, shape: tuple[int, ...]) -> Any:
    """Broadcasting used one entry many times, so that entry has many children: add their shares."""
    extra = share.ndim - len(shape)
    axes = (*range(extra), *(extra + k for k, size in enumerate(shape) if size == 1))
    return share.sum(axes).reshape(shape)
