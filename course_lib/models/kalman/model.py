"""The linear Gaussian state-space model, and the checks that every function of `kalman` makes on it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.small_matrices import roots_of
from course_lib.numerics.validate import Array, as_array, as_covariance, as_matrix, as_sequences, as_vector


class Model(NamedTuple):
    """S_1 ~ N(m0, P0),   S_t = A S_(t−1) + N(0, Q),   X_t = B S_t + N(0, R).

    With n states and d sensors, A, Q and P0 are (n, n), B is (d, n), R is (d, d) and m0 is (n,). A number
    in place of a covariance is that multiple of the identity. A or Q may be a stack (T − 1, n, n), whose
    entry k leads from row k of the data to row k + 1.
    """

    A: Any
    B: Any
    Q: Any
    R: Any
    m0: Any
    P0: Any


class Roots(NamedTuple):
    """A model as the kernels take it: a root for each covariance, and A and Q as stacks of 1 or T − 1."""

    A: Array
    B: Array
    root_Q: Array
    root_R: Array
    m0: Array
    root_P0: Array


class Problem(NamedTuple):
    """What to learn, from which data. A variance that is zero in the guess stays zero."""

    guess: Model
    series: list[Array]
    learn: set[str]
    diagonal: set[str]


def as_arrays(model: Model) -> Model:
    """The model with finite arrays of matching shapes. `as_roots` judges its covariances."""
    if not isinstance(model, Model):
        advice = " Pass its .model." if hasattr(model, "model") else ""
        raise ValueError(
            f"model must be a kalman.Model(A, B, Q, R, m0, P0), got {type(model).__name__}.{advice}"
        )
    A = as_array("A", model.A)
    A = A.reshape(1, 1) if A.size == 1 and A.ndim < 2 else A
    if A.ndim not in (2, 3) or A.shape[-1] != A.shape[-2] or A.shape[-1] == 0:
        raise ValueError(f"A must be a square matrix, or a stack of T - 1 of them; got shape {A.shape}.")
    n = A.shape[-1]
    B = np.atleast_2d(as_array("B", model.B))
    if B.ndim != 2 or B.shape[1] != n or len(B) == 0:
        raise ValueError(
            f"B needs a row for each sensor and a column for each of A's {n} states: "
            f"expected shape (d, {n}), got {np.shape(model.B)}."
        )
    Q = _square("Q", model.Q, n)
    R = _square("R", model.R, len(B))
    P0 = _square("P0", model.P0, n)
    return Model(A, B, Q, R, as_vector("m0", model.m0, n), P0)


def as_x(model: Model, sequences: Sequence[ArrayLike]) -> list[Array]:
    """The readings. Their dates set the steps, unless a stack already says what lies between the rows."""
    if model.A.ndim == 3 or model.Q.ndim == 3:
        steps = 1 + len(model.A if model.A.ndim == 3 else model.Q)
        sequences = [as_array("x", x, missing=True) if np.shape(x)[:1] == (steps,) else x for x in sequences]
    return as_sequences("x", sequences, len(model.B))


def as_roots(model: Model, steps: int) -> Roots:
    """The roots of a model from `as_arrays`, for a series of this many steps."""
    A, B, Q, R, m0, P0 = model
    for name, matrix in (("A", A), ("Q", Q)):
        if matrix.ndim == 3 and len(matrix) != steps - 1:
            raise ValueError(f"{name} is a stack of {len(matrix)}, but {steps} steps need {steps - 1}.")
    stack = A if A.ndim == 3 else A[None]
    return Roots(stack, B, _roots("Q", Q), _roots("R", R)[0], m0, _roots("P0", P0)[0])


def _square(name: str, value: ArrayLike, size: int) -> Array:
    array = as_array(name, value)
    if array.ndim == 0:
        return array * np.eye(size)
    if array.shape == (size, size) or (name == "Q" and array.shape[1:] == (size, size)):
        return array
    return as_matrix(name, array, (size, size))


def _roots(name: str, covariance: Array) -> Array:
    stack = covariance if covariance.ndim == 3 else covariance[None]
    roots, suspect = roots_of(stack)
    if suspect >= 0:  # the slow check has the last word, and names the fault
        for k in range(suspect, len(stack)):
            as_covariance(f"{name}[{k}]" if covariance.ndim == 3 else name, stack[k], stack.shape[1])
    return roots
