"""The recurrent network's parameters and its two passes, which `rnn` and `forward_mode` share.

Here an array has shape (T, sequences, N), so that one product advances many sequences.
"""

from typing import Any, NamedTuple

import numpy as np

from course_lib.models.costs import Cost, squared_error
from course_lib.numerics.batches import Batch, as_batches, paired
from course_lib.numerics.jit import kernel
from course_lib.numerics.tanh import tanh_inplace
from course_lib.numerics.validate import Array, as_matrix, as_vector

STRETCH = 256  # rows of dC/dp that exist at once: few enough to stay in the processor's cache


class Params(NamedTuple):
    a: Array  # (N_y,)      output bias
    b: Array  # (N_y, N_h)  output weights
    c: Array  # (N_h,)      hidden bias
    d: Array  # (N_h, N_h)  recurrent weights
    e: Array  # (N_h, N_x)  input weights


@kernel
def forward_pass(
    a: Array, b: Array, c: Array, d: Array, e: Array, x: Array, h0: Array
) -> tuple[Array, Array]:
    """h_0 to h_T, and ŷ. Only the product with d has to wait for the step before."""
    (T, S, _), N = x.shape, len(c)
    h, memory, d_T = np.empty((T + 1, S, N)), np.empty((S, N)), d.T.copy()
    np.dot(_rows(x), e.T, _rows(h[1:]))
    for s in range(S):
        for j in range(N):
            h[0, s, j] = h0[j]
    steps = h.reshape(T + 1, S * N)
    for t in range(1, T + 1):
        np.dot(h[t - 1], d_T, memory)
        for s in range(S):
            for j in range(N):
                h[t, s, j] += c[j] + memory[s, j]  # p_t
        tanh_inplace(steps[t])
    return h, (_rows(h[1:]) @ b.T + a).reshape(T, S, len(a))


@kernel
def sweep_back(b: Array, d: Array, h: Array, dC_dy_hat: Array, future: Array) -> Array:
    """dC/dp for the steps whose states are h. `future` is what p_(t+1) sends to h_t, and is updated."""
    T, S, N = h.shape
    dC_dp = (_rows(dC_dy_hat) @ b).reshape(T, S, N)  # so far, only the share of the child ŷ_t
    slopes, states, later = dC_dp.reshape(T, S * N), h.reshape(T, S * N), future.reshape(S * N)
    for t in range(T - 1, -1, -1):
        for j in range(S * N):
            slopes[t, j] = (slopes[t, j] + later[j]) * (1 - states[t, j] * states[t, j])
        np.dot(dC_dp[t], d, future)
    return dC_dp


@kernel
def backward_pass(b: Array, d: Array, x: Array, h: Array, dC_dy_hat: Array) -> tuple[Array, ...]:
    """The five gradients, given h_0 to h_T. Each sum over a stretch of time is one product."""
    (T, S, N_x), (N_y, N) = x.shape, b.shape
    da, db, dc, dd, de = np.zeros(N_y), np.zeros((N_y, N)), np.zeros(N), np.zeros((N, N)), np.zeros((N, N_x))
    future, length = np.zeros((S, N)), max(1, STRETCH // S)
    for end in range(T, 0, -length):
        start = max(0, end - length)
        before, after, at_y = h[start:end], h[start + 1 : end + 1], dC_dy_hat[start:end]
        at_p = sweep_back(b, d, after, at_y, future)
        ones = np.ones((end - start, S, 1))
        _add_products(da.reshape(N_y, 1), at_y, ones)
        _add_products(db, at_y, after)
        _add_products(dc.reshape(N, 1), at_p, ones)
        _add_products(dd, at_p, before)
        _add_products(de, at_p, x[start:end])
    return da, db, dc, dd, de


@kernel
def _add_products(gradient: Array, head: Array, tail: Array) -> None:
    """Add the derivative at a weight's head times the value at its tail, summed over time and sequences."""
    total, share = gradient.reshape(-1), (_rows(head).T @ _rows(tail)).reshape(-1)
    for n in range(len(total)):
        total[n] += share[n]


@kernel
def _rows(array: Array) -> Array:
    """A view with one row for each step of each sequence."""
    return array.reshape(-1, array.shape[2])


def cost_of(cost: Cost, y_hat: Array, y: Array) -> tuple[float, Array]:
    """C and dC/dŷ of a batch, from a cost that takes one sequence."""
    if cost is squared_error:  # it treats every entry alike, so one call serves the whole batch
        return cost(y_hat, y)
    total, dC_dy_hat = 0.0, np.empty_like(y_hat)
    for s in range(y_hat.shape[1]):
        C, slope = cost(y_hat[:, s].copy(), y[:, s].copy())
        if np.shape(slope) != y_hat[:, s].shape:
            raise ValueError(f"cost must return dC/dŷ of shape {y_hat[:, s].shape}, got {np.shape(slope)}.")
        total, dC_dy_hat[:, s] = total + float(C), slope
    return total, dC_dy_hat


def as_params(params: Any) -> Params:
    """Five finite arrays whose shapes fit each other."""
    if not isinstance(params, tuple | list) or len(params) != 5:
        raise ValueError("params must be the five arrays (a, b, c, d, e), as rnn.init returns them.")
    a, b, c, d, e = params
    a, c, e = as_vector("a", a), as_vector("c", c), as_matrix("e", e)
    if len(e) != len(c):
        raise ValueError(f"e must have shape ({len(c)}, N_x), a row for each entry of c; got {e.shape}.")
    return Params(a, as_matrix("b", b, (len(a), len(c))), c, as_matrix("d", d, (len(c), len(c))), e)


def as_examples(params: Params, x: Any, y: Any, cost: Cost) -> list[tuple[Batch, Batch]]:
    """Inputs and targets, batched alike. Other costs may have targets of another width than ŷ."""
    n_targets = len(params.a) if cost is squared_error else None
    return paired(as_batches("x", x, params.e.shape[1]), as_batches("y", y, n_targets))
