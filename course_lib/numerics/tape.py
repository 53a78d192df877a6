"""Reverse-mode differentiation of NumPy code (lesson 02).

Each operation computes its value and appends a node to the tape. The node has one edge for each parent:
a rule that turns dC/d(node) into that parent's share. Read backwards, the tape meets every child before
its parents. The functions here also take plain arrays, so one piece of model code trains and predicts.
"""

import gc
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, xlogy

from course_lib.numerics.trees import map_leaves
from course_lib.numerics.validate import as_array

Rule = Callable[[Any], Any]
Axis = int | tuple[int, ...] | None


def _elementwise(function: Rule, slope: Callable[[Any, Any], Any]) -> Rule:
    """A function for the tape, given its slope in terms of its input u and its output y."""

    def operation(x: Any) -> Any:
        u = value(x)
        y = function(u)
        return record(y, (x, lambda g: g * slope(u, y)))

    return operation


tanh = _elementwise(np.tanh, lambda u, y: 1 - y * y)
sigmoid = _elementwise(expit, lambda u, y: y * (1 - y))  # as 1 / (1 + exp(-u)), it would meet 0 · ∞
exp = _elementwise(np.exp, lambda u, y: y)
log = _elementwise(np.log, lambda u, y: 1 / u)
sin = _elementwise(np.sin, lambda u, y: np.cos(u))
cos = _elementwise(np.cos, lambda u, y: -np.sin(u))


def _reflected(operator: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda right, left: operator(left, right)


class Node:
    """An array that remembers how it was computed. Either side of an operator may be a plain array."""

    __slots__ = ("value", "edges", "tape", "gradient", "private")
    __array_ufunc__ = None  # so that `array * node` comes to our __rmul__
    __pandas_priority__ = 5000  # and so does `series * node`

    def __init__(self, value: Any, edges: list[tuple["Node", Rule]], tape: list["Node"]) -> None:
        self.value = value
        self.edges = edges
        self.tape = tape
        self.gradient: Any = None
        self.private = False  # whether no other node holds the very same array as its gradient
        tape.append(self)

    def receive(self, share: Any) -> None:
        """Add one child's share to dC/d(self). A pair (index, values) is a share that is zero elsewhere."""
        if type(share) is not tuple:
            if share.shape != self.value.shape:
                share = _sum_to_shape(share, self.value.shape)
            self.gradient = share if self.gradient is None else self.gradient + share
            self.private = False
            return
        if not self.private:  # copy once, then add in place: or a loop over x[t] would cost T²
            self.gradient = np.zeros(self.shape) if self.gradient is None else np.array(self.gradient)
            self.private = True
        part = self.gradient[share[0]]
        if np.may_share_memory(part, self.gradient):
            part += share[1]
        else:  # a list of indices may name an entry twice
            np.add.at(self.gradient, *share)

    def __add__(left: Any, right: Any) -> Any:
        return record(value(left) + value(right), (left, lambda g: g), (right, lambda g: g))

    def __sub__(left: Any, right: Any) -> Any:
        return record(value(left) - value(right), (left, lambda g: g), (right, np.negative))

    def __mul__(left: Any, right: Any) -> Any:
        u, v = value(left), value(right)
        return record(u * v, (left, lambda g: g * v), (right, lambda g: g * u))

    def __truediv__(left: Any, right: Any) -> Any:
        u, v = value(left), value(right)
        y = u / v
        return record(y, (left, lambda g: g / v), (right, lambda g: -g * y / v))

    def __pow__(left: Any, right: Any) -> Any:
        u, n = np.asarray(value(left)), value(right)
        y = u**n  # both rules have a value at a base of zero, wherever the slope has one
        return record(y, (left, lambda g: g * n * u ** (n - (n != 0))), (right, lambda g: g * xlogy(y, u)))

    def __matmul__(left: Any, right: Any) -> Any:
        u, v = np.asarray(value(left)), np.asarray(value(right))
        if v.ndim == 1:
            rules = (lambda g: g[..., None] * v), (lambda g: g.ravel() @ u.reshape(-1, len(v)))
        elif u.ndim == 1:
            rules = (lambda g: (v @ g[..., None])[..., 0]), (lambda g: u[:, None] * g[..., None, :])
        else:
            rules = (lambda g: g @ v.mT), (lambda g: u.mT @ g)
        return record(u @ v, (left, rules[0]), (right, rules[1]))

    __radd__, __rmul__ = __add__, __mul__
    __rsub__, __rtruediv__, __rpow__, __rmatmul__ = map(
        _reflected, (__sub__, __truediv__, __pow__, __matmul__)
    )
    __neg__ = _elementwise(np.negative, lambda u, y: -1)
    __abs__ = _elementwise(np.abs, lambda u, y: np.sign(u))
    shape = property(lambda self: self.value.shape)
    T = property(lambda self: record(self.value.T, (self, np.transpose)))

    def __getitem__(self, index: Any) -> Any:
        return record(self.value[index], (self, lambda g: (index, g)))

    def sum(self, axis: Axis = None, keepdims: bool = False) -> Any:
        def spread(g: Any) -> Any:
            return np.full(self.shape, g if keepdims or axis is None else np.expand_dims(g, axis))

        return record(self.value.sum(axis, keepdims=keepdims), (self, spread))

    def mean(self, axis: Axis = None, keepdims: bool = False) -> Any:
        total = self.sum(axis, keepdims)
        return total * (total.value.size / self.value.size)

    def reshape(self, *shape: Any) -> Any:
        return record(self.value.reshape(*shape), (self, lambda g: g.reshape(self.shape)))

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise TypeError(
            "NumPy or math would lose this node's gradient. Use the tape's functions, like tape.stack."
        )

    def __eq__(self, other: Any) -> bool:
        raise TypeError("A comparison has no slope. If the gradient may ignore it, compare tape.value(node).")

    __lt__ = __le__ = __gt__ = __ge__ = __eq__
    __float__, __hash__ = __array__, object.__hash__

    def __repr__(self) -> str:
        return f"Node({self.value!r})"


def value(x: Any) -> Any:
    """The numbers in a node or a pandas object; anything else as it is. No gradient flows through the result."""
    return x.value if type(x) is Node else x.to_numpy() if hasattr(x, "to_numpy") else x


def record(result: Any, *edges: tuple[Any, Rule]) -> Any:
    """Put one operation on the tape: its result, and (input, rule) for each input. Constants get no edge."""
    live = []
    for edge in edges:
        if type(edge[0]) is Node:
            live.append(edge)
            if edge[0].tape is not live[0][0].tape:
                raise ValueError(
                    "These nodes come from two calls of value_and_gradient, which cannot be nested."
                )
    return Node(result, live, live[0][0].tape) if live else result


def record_jointly(result: Any, inputs: Sequence[Any], rule: Rule) -> Any:
    """`record`, where one rule gives the shares of all the inputs, in their order."""
    shares: list[Any] = []

    def share(k: int, g: Any) -> Any:
        if not shares:
            shares.extend(rule(g))
        return shares[k]

    return record(result, *[(x, partial(share, k)) for k, x in enumerate(inputs) if type(x) is Node])


def record_several(results: Sequence[Any], inputs: Sequence[Any], rule: Callable[..., Any]) -> list[Any]:
    """`record_jointly` for several results. The rule is handed dC/d(result) for each of them."""
    gradients = [np.zeros(result.shape) for result in results]
    hub = record_jointly(
        np.zeros(()), inputs, lambda _: rule(*gradients)
    )  # the sweep meets it after them all

    def keep(k: int, g: Any) -> Any:
        gradients[k] = g
        return hub.value

    return [record(result, (hub, partial(keep, k))) for k, result in enumerate(results)]


def stack(parts: Sequence[Any], axis: int = 0) -> Any:
    result = np.stack([value(part) for part in parts], axis)
    return record_jointly(result, parts, lambda g: np.moveaxis(g, axis, 0))


def concatenate(parts: Sequence[Any], axis: int = 0) -> Any:
    arrays = [np.asarray(value(part)) for part in parts]
    cuts = np.cumsum([array.shape[axis] for array in arrays[:-1]], dtype=int)
    return record_jointly(np.concatenate(arrays, axis), parts, lambda g: np.split(g, cuts, axis))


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


def _sum_to_shape(share: Any, shape: tuple[int, ...]) -> Any:
    """Broadcasting used one entry many times, so that entry has many children: add their shares."""
    if len(shape) == 1 and share.shape[-1:] == shape != (0,):  # the usual case, and a product is quicker
        return np.ones(share.size // shape[0]) @ share.reshape(-1, *shape)
    extra = share.ndim - len(shape)
    axes = (*range(extra), *(extra + k for k, size in enumerate(shape) if size == 1))
    return share.sum(axes).reshape(shape)
