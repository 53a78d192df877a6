"""The recurrent network's parameters and its two passes, which `rnn` and `forward_mode` share.

Here an array has shape (T, sequences, N), so that one product advances many sequences. And as in
lesson 04, all that a step reads is stacked in one row, so that one product with w = [d e c] gives the next p:

    u[t] = (h_t, x_(t+1), 1)        p_(t+1) = w u[t]
"""

from typing import Any, NamedTuple

import numpy as np

from course_lib.models.costs import Cost, squared_error
from course_lib.numerics.batches import Batch, as_batches, paired
from course_lib.numerics.jit import inlined, kernel
from course_lib.numerics.limits import require_memory
from course_lib.numerics.tanh import tanh_inplace
from course_lib.numerics.validate import Array, Seed, as_count, as_matrix, as_rng, as_vector

STRETCH = 256  # rows of dC/dp that exist at once: few enough to stay in the processor's cache


class Params(NamedTuple):
    a: Array  # (N_y,)      output bias
    b: Array  # (N_y, N_h)  output weights
    c: Array  # (N_h,)      hidden bias
    d: Array  # (N_h, N_h)  recurrent weights
    e: Array  # (N_h, N_x)  input weights


def init(n_in: int, n_hidden: int, n_out: int, seed: Seed = 0) -> Params:
    """Zero biases, and random weights small enough that tanh starts near its linear part."""
    N_x, N_h, N_y = as_count("n_in", n_in), as_count("n_hidden", n_hidden), as_count("n_out", n_out)
    require_memory(N_h * (N_x + N_h + N_y), f"n_hidden = {N_h}", "Use fewer units.")
    rng = as_rng(seed)
    b, d, e = (rng.normal(0, 0.5 / np.sqrt(n), (m, n)) for m, n in ((N_y, N_h), (N_h, N_h), (N_h, N_x)))
    return Params(np.zeros(N_y), b, np.zeros(N_h), d, e)


@kernel
def forward_pass(
    a: Array, b: Array, c: Array, d: Array, e: Array, x: Array, h0: Array
) -> tuple[Array, Array]:
    """The T + 1 rows u, which hold h_0 to h_T, and ŷ."""
    T, S, N_x = x.shape
    N = len(c)
    w_T = np.empty((N + N_x + 1, N))
    readout = np.zeros((N + N_x + 1, len(a)))
    for j in range(N):
        for k in range(N + N_x):
            w_T[k, j] = d[j, k] if k < N else e[j, k - N]
        w_T[-1, j] = c[j]
    for i in range(len(a)):
        for j in range(N):
            readout[j, i] = b[i, j]
        readout[-1, i] = a[i]
    u = np.empty((T + 1, S, N + N_x + 1))
    h = np.empty((S, N))
    entries = h.reshape(S * N)
    for n in range(S * N):
        entries[n] = h0[n % N]
    for t in range(T + 1):
        for s in range(S):
            for j in range(N):
                u[t, s, j] = h[s, j]
            for l in range(N_x):
                u[t, s, N + l] = x[t, s, l] if t < T else 0.0
            u[t, s, N + N_x] = 1.0
        _multiply(u[t], w_T, h)  # the next p
        tanh_inplace(entries)
    return u, (_rows(u[1:]) @ readout).reshape(T, S, len(a))


@kernel
def sweep_back(b: Array, d: Array, u: Array, dC_dy_hat: Array, future: Array) -> Array:
    """dC/dp for the steps whose states are in u. `future` is what p_(t+1) sends to h_t, and is updated."""
    T, S, _ = u.shape
    N = len(d)
    dC_dp = (_rows(dC_dy_hat) @ b).reshape(T, S, N)  # so far, only the share of the child ŷ_t
    for t in range(T - 1, -1, -1):
        for s in range(S):
            for j in range(N):
                dC_dp[t, s, j] = (dC_dp[t, s, j] + future[s, j]) * (1 - u[t, s, j] * u[t, s, j])
        _multiply(dC_dp[t], d, future)
    return dC_dp


def backward_pass(b: Array, d: Array, u: Array, dC_dy_hat: Array) -> Params:
    """The five gradients, given the rows u of the forward pass."""
    N = len(d)
    to_y, to_p = _heads_times_tails(b, d, u, dC_dy_hat)
    return Params(a=to_y[:, -1], b=to_y[:, :N], c=to_p[:, -1], d=to_p[:, :N], e=to_p[:, N:-1])


@kernel
def _heads_times_tails(b: Array, d: Array, u: Array, dC_dy_hat: Array) -> tuple[Array, Array]:
    """The derivative at each weight's head times the value at its tail, summed over time and sequences."""
    T, S, N_y = dC_dy_hat.shape
    to_y = np.zeros((N_y, u.shape[2]))
    to_p = np.zeros((len(d), u.shape[2]))
    future = np.zeros((S, len(d)))
    length = max(1, STRETCH // S)
    for end in range(T, 0, -length):
        start = max(0, end - length)
        before = u[start:end]
        after = u[start + 1 : end + 1]
        at_y = dC_dy_hat[start:end]
        at_p = sweep_back(b, d, after, at_y, future)
        to_y = to_y + _rows(at_y).T @ _rows(after)
        to_p = to_p + _rows(at_p).T @ _rows(before)
    return to_y, to_p


@inlined
def _multiply(rows: Array, matrix: Array, out: Array) -> None:
    """out = rows @ matrix. For a small product, calling BLAS would take longer than the arithmetic."""
    S, K = rows.shape
    N = out.shape[1]
    if S * K * N > 400 or N % 4:
        np.dot(rows, matrix, out)
        return
    for s in range(S):
        for j in range(0, N, 4):  # four sums at once, so that none waits for its last addition
            first = second = third = fourth = 0.0
            for k in range(K):
                first += rows[s, k] * matrix[k, j]
                second += rows[s, k] * matrix[k, j + 1]
                third += rows[s, k] * matrix[k, j + 2]
                fourth += rows[s, k] * matrix[k, j + 3]
            out[s, j], out[s, j + 1], out[s, j + 2], out[s, j + 3] = first, second, third, fourth


@kernel
def _rows(array: Array) -> Array:
    """A view with one row for each step of each sequence."""
    return array.reshape(-1, array.shape[2])


def cost_of(cost: Cost, y_hat: Array, y: Array) -> tuple[float, Array]:
    """C and dC/dŷ of a batch, from a cost that takes one sequence."""
    if cost is squared_error:  # it treats every entry alike, so one call serves the whole batch
        return cost(y_hat, y)
    total = 0.0
    dC_dy_hat = np.empty_like(y_hat)
    for s in range(y_hat.shape[1]):
        C, slope = cost(y_hat[:, s].copy(), y[:, s].copy())
        if np.shape(slope) != y_hat[:, s].shape:
            raise ValueError(f"cost must return dC/dŷ of shape {y_hat[:, s].shape}, got {np.shape(slope)}.")
        total += float(C)
        dC_dy_hat[:, s] = slope
    return total, dC_dy_hat


def as_params(params: Any) -> Params:
    """Five finite arrays whose shapes fit each other."""
    if not isinstance(params, (tuple, list)) or len(params) != 5:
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
