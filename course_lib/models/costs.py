"""Costs that are sums over time (lesson 05). Each maps one sequence's (ŷ, y) to (C, dC/dŷ).

ŷ is the network's affine output, free to take any value. The cost turns it into a probability or a
spread itself, in logarithms, where nothing overflows.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from course_lib.numerics.validate import Array, as_array, as_series

Cost = Callable[[Array, Array], tuple[float, Array]]  # one sequence's (ŷ, y) -> (C, dC/dŷ)


def squared_error(y_hat: Array, y: Array) -> tuple[float, Array]:
    """C = ½ Σ (ŷ - y)², and dC/dŷ. Shapes must be equal, but (T,) counts as (T, 1)."""
    y_hat, y = np.asarray(y_hat), np.asarray(y)
    if y_hat.shape != y.shape and y_hat.shape != (*y.shape, 1) and (*y_hat.shape, 1) != y.shape:
        raise ValueError(f"y must have the shape of y_hat, {y_hat.shape}; got {y.shape}.")
    error = np.subtract(y_hat, y.reshape(y_hat.shape), dtype=np.result_type(y_hat, y, 1.0))
    return 0.5 * float(np.vdot(error, error)), error


def bernoulli(y_hat: ArrayLike, y: ArrayLike) -> tuple[float, Array]:
    """-log p of events y, 0 or 1, whose log-odds are ŷ. Both are (T, N)."""
    y_hat = as_series("y_hat", y_hat)
    y = as_targets(y, len(y_hat), y_hat.shape[1])
    if y.min() < 0 or y.max() > 1:
        raise ValueError(f"y must lie between 0 and 1, but it runs from {y.min():g} to {y.max():g}.")
    softplus = np.maximum(y_hat, 0) + np.log1p(np.exp(-np.abs(y_hat)))  # log(1 + exp ŷ)
    return float(np.sum(softplus - y * y_hat)), expit(y_hat) - y


def categorical(y_hat: ArrayLike, y: ArrayLike) -> tuple[float, Array]:
    """-log p of classes y (T,), numbered from 0, whose probabilities are the softmax of ŷ (T, classes)."""
    log_q = log_softmax(as_series("y_hat", y_hat))
    happened = as_targets(y, len(log_q), 1) == np.arange(log_q.shape[1])
    if happened.sum() != len(log_q):
        raise ValueError(f"y must hold whole numbers from 0 to {log_q.shape[1] - 1}, one class per output.")
    return -float(log_q[happened].sum()), np.exp(log_q) - happened


def gaussian(y_hat: ArrayLike, y: ArrayLike) -> tuple[float, Array]:
    """-log p of y (T, N). ŷ is (T, 2N): the N means, then the N log standard deviations."""
    y_hat = as_series("y_hat", y_hat)
    if y_hat.shape[1] % 2:
        raise ValueError(f"y_hat needs a mean and a log spread for each target; got shape {y_hat.shape}.")
    mean, log_std = np.hsplit(y_hat, 2)
    std = np.exp(log_std)
    z = (as_targets(y, *mean.shape) - mean) / std
    return float(np.sum(0.5 * z * z + log_std + 0.5 * np.log(2 * np.pi))), np.hstack([-z / std, 1 - z * z])


def sigmoid(u: ArrayLike) -> Array:
    """1 / (1 + exp(-u)), without overflow."""
    return expit(as_array("u", u))


def log_softmax(u: ArrayLike) -> Array:
    """u - log Σ exp(u) along the last axis."""
    u = as_array("u", u)
    if u.ndim == 0 or u.shape[-1] == 0:
        raise ValueError(f"u must have a last axis with an entry for each class, got shape {u.shape}.")
    u = u - u.max(axis=-1, keepdims=True)  # each row's own maximum
    return u - np.log(np.exp(u).sum(axis=-1, keepdims=True))


def as_targets(y: ArrayLike, T: int, width: int, name: str = "y") -> Array:
    """y as (T, width), so that it cannot broadcast against the outputs."""
    y = as_series(name, y, width)
    if len(y) != T:
        raise ValueError(f"{name} must have a row for each of the {T} steps, got {len(y)}.")
    return y
