"""The recurrent network's parameters and its two passes.

Here an array has shape (T, sequences, N), so that one product advances many sequences. And as in
lesson 04, all that a step reads is stacked in one row, so that one product with w = [d e c] gives the next p:

    u[t] = (h_t, x_(t+1), 1)        p_(t+1) = w u[t]
"""

from typing import Any, NamedTuple

import numpy as np

from course_lib.numerics.jit import inlined, kernel
from course_lib.numerics.limits import require_memory
from course_lib.numerics.tanh import tanh_inplace
from course_lib.numerics.validate import Array, Seed, as_count, as_matrix, as_rng, as_vector

FEW, SMALL = 3, 1200  # sequences and multiplications, up to which calling BLAS would outlast the product
STRETCH = 2**15  # entries of dC/dp that exist at once: few enough to stay in the processor's cache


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


def as_params(params: Any) -> Params:
    """Five finite arrays whose shapes fit each other."""
    if not isinstance(params, (tuple, list)) or len(params) != 5:
        raise ValueError("params must be the five arrays (a, b, c, d, e), as rnn.init returns them.")
    a, b, c, d, e = params
    a, c, e = as_vector("a", a), as_vector("c", c), as_matrix("e", e)
    if len(e) != len(c):
        raise ValueError(f"e must have shape ({len(c)}, N_x), a row for each entry of c; got {e.shape}.")
    return Params(a, as_matrix("b", b, (len(a), len(c))), c, as_matrix("d", d, (len(c), len(c))), e)


def forward_pass(params: Params, x: Array, h0: Array | float = 0.0) -> tuple[Array, Array]:
    """The T + 1 rows u, which hold h_0 to h_T, and ŷ."""
    return _sweep_forward(*params, np.ascontiguousarray(x), np.full((x.shape[1], len(params.c)), h0))


def backward_pass(params: Params, u: Array, dC_dy_hat: Array) -> tuple[Array, Array]:
    """The gradients for [b 0 a] and for [d e c], given the rows u of the forward pass.

    Each is the derivative at a weight's head times the value at its tail, summed over time and sequences.
    """
    T, S, N_y = dC_dy_hat.shape
    rows = u.reshape(-1, u.shape[2])
    future = np.zeros((S, len(params.c)))
    length = 1 + STRETCH // future.size
    to_p: Any = 0.0
    for start in reversed(range(0, T, length)):
        dC_dp = dC_dy_hat[start : start + length].reshape(-1, N_y).dot(params.b)  # the share of the child ŷ_t
        sweep_back(params.d, u[start + 1 :], dC_dp.reshape(-1, *future.shape), future)
        to_p += dC_dp.T.dot(rows[start * S : start * S + len(dC_dp)])
    return dC_dy_hat.reshape(-1, N_y).T.dot(rows[S:]), to_p


def unstacked(to_y: Array, to_p: Array) -> Params:
    """The parts of [b 0 a] and of [d e c]."""
    N = len(to_p)
    return Params(to_y[:, -1], to_y[:, :N], to_p[:, -1], to_p[:, :N], to_p[:, N:-1])


@kernel
def _sweep_forward(
    a: Array, b: Array, c: Array, d: Array, e: Array, x: Array, h: Array
) -> tuple[Array, Array]:
    T, S, N_x = x.shape
    N = len(c)
    w_T = np.vstack((d.T, e.T, c[None]))
    u = np.empty((T + 1, S, N + N_x + 1))
    entries = h.reshape(S * N)
    large = S > FEW or S * w_T.size > SMALL
    for t in range(T + 1):
        for s in range(S):
            for j in range(N):
                u[t, s, j] = h[s, j]
            for l in range(N_x):
                u[t, s, N + l] = x[t, s, l] if t < T else 0.0
            u[t, s, N + N_x] = 1.0
        if large:
            np.dot(u[t], w_T, h)  # the next p
        else:
            _multiply(u, t, w_T, h)
        tanh_inplace(entries)
    y_hat = u[1:].reshape(T * S, -1) @ np.vstack((b.T, np.zeros((N_x, len(a))), a[None]))
    return u, y_hat.reshape(T, S, -1)


@kernel
def sweep_back(d: Array, h: Array, dC_dp: Array, future: Array) -> None:
    """Turn ŷ's share of dC/dh into dC/dp. `future` is what p_(t+1) sends to h_t, and is updated too."""
    T, S, N = dC_dp.shape
    large = S > FEW or S * d.size > SMALL
    for t in range(T - 1, -1, -1):
        for s in range(S):
            for j in range(N):
                dC_dp[t, s, j] = (dC_dp[t, s, j] + future[s, j]) * (1 - h[t, s, j] * h[t, s, j])
        if large:
            np.dot(dC_dp[t], d, future)
        else:
            _multiply(dC_dp, t, d, future)


@inlined
def _multiply(v: Array, t: int, w: Array, out: Array) -> None:
    """out = v[t] @ w: first the rows of w that are left over, then the others four at a time."""
    K, N = w.shape
    for s in range(len(out)):
        for j in range(N):
            total = 0.0
            for k in range(np.uint64(K - K % 4), np.uint64(K)):  # unsigned: no test for a negative index
                total += v[t, s, k] * w[k, j]
            out[s, j] = total
        for n in range(K // 4):
            i = 4 * n
            v0, v1, v2, v3 = v[t, s, i], v[t, s, i + 1], v[t, s, i + 2], v[t, s, i + 3]
            for j in range(N):
                out[s, j] += (v0 * w[i, j] + v1 * w[i + 1, j]) + (v2 * w[i + 2, j] + v3 * w[i + 3, j])
