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
    """A model as the filter takes it, with a root for each covariance.

    Here B and root_R may be stacks too, of T, and offsets c, (T − 1, n), may be added to the steps.
    """

    A: Array
    B: Array
    root_Q: Array
    root_R: Array
    m0: Array
    root_P0: Array
    c: Array | None = None


class Beliefs(NamedTuple):
    """A Gaussian for each state, and the log-likelihood of the readings."""

    means: Array  # (T, n)
    covs: Array  # (T, n, n)
    loglik: float

    @property
    def mean(self) -> Array:
        return self.means

    @property
    def std(self) -> Array:
        return np.sqrt(self.covs.diagonal(axis1=1, axis2=2))


def as_arrays(model: Model) -> Model:
    """The model with finite arrays of matching shapes. `as_roots` judges its covariances."""
    if not isinstance(model, Model):
        advice = " Pass its .model." if hasattr(model, "model") else ""
        raise ValueError(f"model must be a kalman.Model, got {type(model).__name__}.{advice}")
    A = as_array("A", model.A)
    A = A.reshape(1, 1) if A.size == 1 and A.ndim < 2 else A
    if A.ndim not in (2, 3) or A.shape[-1] != A.shape[-2] or A.shape[-1] == 0:
        raise ValueError(f"A must be a square matrix, or a stack of T - 1 of them; got shape {A.shape}.")
    n = A.shape[-1]
    B = np.atleast_2d(as_array("B", model.B))
    if B.ndim != 2 or B.shape[1] != n or len(B) == 0:
        raise ValueError(f"B needs a row for each sensor and a column for each of {n} states; got {B.shape}.")
    Q = _square("Q", model.Q, n)
    R = _square("R", model.R, len(B))
    return Model(A, B, Q, R, as_vector("m0", model.m0, n), _square("P0", model.P0, n))


def as_x(model: Model, sequences: Sequence[ArrayLike]) -> list[Array]:
    """The readings. Their dates set the steps, unless a stack already says what lies between the rows."""
    if model.A.ndim == 3 or model.Q.ndim == 3:
        steps = 1 + len(model.A if model.A.ndim == 3 else model.Q)
        sequences = [as_array("x", x, missing=True) if np.shape(x)[:1] == (steps,) else x for x in sequences]
    return as_sequences("x", sequences, len(model.B))


def as_roots(model: Model, *lengths: int) -> Roots:
    """The roots of a model from `as_arrays`, for series of these lengths."""
    A, B, Q, R, m0, P0 = model
    for steps in lengths:
        for name, matrix in (("A", A), ("Q", Q)):
            if matrix.ndim == 3 and len(matrix) != steps - 1:
                raise ValueError(f"{name} is a stack of {len(matrix)}, but {steps} steps need {steps - 1}.")
    return Roots(A, B, root_of("Q", Q), root_of("R", R), m0, root_of("P0", P0))


def _square(name: str, value: ArrayLike, size: int) -> Array:
    array = as_array(name, value)
    if array.ndim == 0:
        return array * np.eye(size)
    if array.shape == (size, size) or (name == "Q" and array.shape[1:] == (size, size)):
        return array
    return as_matrix(name, array, (size, size))


def root_of(name: str, covariance: Array) -> Array:
    stack = covariance if covariance.ndim == 3 else covariance[None]
    roots, suspect = roots_of(stack)
    if suspect >= 0:  # the slow check has the last word, and names the fault
        for k in range(suspect, len(stack)):
            as_covariance(f"{name}[{k}]" if covariance.ndim == 3 else name, stack[k], stack.shape[1])
    return roots.reshape(covariance.shape)
