"""Reading an answer's result and comparing it: by value, with exact shapes, and never through its text."""

from collections.abc import Callable
from typing import Any

import numpy as np

from course_lib.checks.verdict import Mistake
from course_lib.numerics.trees import flatten, unflatten
from course_lib.numerics.validate import Array

EXACT = 1e-20j  # a step for `slopes` that loses no digits, if the cost is analytic


def numbers(result: Any, shape: tuple[int, ...] = (), what: str = "Your result") -> Array:
    """The result as a float array of exactly this shape, all finite; otherwise a Mistake."""
    try:
        raw = np.asarray(result)
        if raw.dtype.kind in "USc":
            raise TypeError
        array = raw.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        hint = f"{what} should be real numbers of shape {shape}, but it is a {type(result).__name__}."
        raise Mistake("not numbers", hint) from None
    if array.shape != tuple(shape):
        expected = f"have shape {tuple(shape)}" if shape else "be one number, of shape ()"
        raise Mistake("wrong shape", f"{what} should {expected}, but its shape is {array.shape}.")
    if not np.isfinite(array).all():
        first = np.argwhere(~np.isfinite(array))[0].tolist()
        raise Mistake("not finite", f"{what} holds NaN or infinity{f', first at {first}' * bool(first)}.")
    return array


def parts(result: Any, *names: str) -> tuple[Any, ...]:
    """A result that should be several things, such as `parts(result, "m", "P")`."""
    if getattr(result, "shape", ()):  # a NumPy array or a SymPy matrix
        result = list(result)
    if not isinstance(result, tuple | list) or len(result) != len(names):
        found = len(result) if isinstance(result, tuple | list) else 1
        hint = f"Expected {len(names)} things, ({', '.join(names)}), and found {found} in their place."
        raise Mistake("wrong number of results", hint)
    return tuple(result)


def arrays(result: Any, **shapes: tuple[int, ...]) -> tuple[Array, ...]:
    """A result that should be several arrays, such as `arrays(result, m=(2,), P=(2, 2))`."""
    return tuple(numbers(part, shapes[name], name) for name, part in zip(shapes, parts(result, *shapes)))


def close(got: Any, expected: Any, rtol: float = 1e-6, atol: float = 1e-9) -> bool:
    """Equal shapes, and no gap above atol + rtol × the largest expected entry. NaN is close to nothing."""
    got, expected = np.asarray(got, dtype=float), np.asarray(expected, dtype=float)
    tolerance = atol + rtol * np.abs(expected).max(initial=0.0)
    return got.shape == expected.shape and bool((np.abs(got - expected) <= tolerance).all())


def slopes(cost: Callable[[Any], Any], params: Any, step: complex = 1e-5) -> Any:
    """The gradient of a scalar `cost`, in the structure of `params`: by central differences, or a complex step."""
    theta = flatten(params)

    def slope(nudge: Array) -> float:
        ahead = cost(unflatten(theta + nudge, params))
        if step.imag:
            return np.imag(ahead) / step.imag
        return (ahead - cost(unflatten(theta - nudge, params))) / (2 * step)

    return unflatten(np.array([slope(nudge) for nudge in step * np.eye(theta.size)], dtype=float), params)


def bowl(cost: Callable[[Array], Any], size: int) -> tuple[Array, Array]:
    """Where a quadratic cost of `size` numbers is least, and its inverse curvature. Both are found by measuring."""
    at_zero, *nearby = (slopes(cost, point, 1.0) for point in np.eye(size + 1, size, k=-1))
    inverse = np.linalg.inv(np.array(nearby) - at_zero)
    return -inverse @ at_zero, inverse


def log_density(x: Array, mean: Any, covariance: Array) -> float:
    """log N(x; mean, covariance) by one dense solve, which shares nothing with the recursion that it checks."""
    miss = x - mean
    return -(miss @ np.linalg.solve(covariance, miss) + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2


def divergence(m: Array, P: Array, mean: Array, K: Array) -> float:
    """The KL of N(m, P) from N(mean, K), both dense."""
    return log_density(m, m, P) - log_density(m, mean, K) + (np.linalg.solve(K, P).trace() - len(m)) / 2
