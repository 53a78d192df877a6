"""Two gradients that do not keep the whole past (lesson 04): forward mode, and truncated BPTT.

Both walk through a sequence a window at a time, so both need a cost that is a sum over time.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from course_lib.models.costs import Cost, squared_error
from course_lib.models.rnn.passes import Params, as_examples, as_params, backward_pass, cost_of, forward_pass
from course_lib.numerics.jit import kernel
from course_lib.numerics.limits import require_memory
from course_lib.numerics.validate import Array, as_count

BLOCK = 128  # steps that forward mode hands to its kernel at once; the result does not depend on it


def rtrl(params: Params, x: Any, y: Any, cost: Cost = squared_error) -> tuple[float, Params]:
    """The result of `rnn.cost_and_gradient` by real-time recurrent learning, in time order."""
    params = as_params(params)
    N_h, N_x = params.e.shape
    N_u = 1 + N_h + N_x
    require_memory(2 * N_h * N_h * N_u, f"params with {N_h} hidden units", "Use rnn.cost_and_gradient.")
    total = 0.0
    dC_da = np.zeros_like(params.a)
    dC_db = np.zeros_like(params.b)
    dC_dw = np.zeros((N_h, N_u))
    for inputs, targets in _sequences(params, x, y, cost):
        M = np.zeros((N_h, N_h * N_u))  # h_0 depends on no weight
        for rows, C, slopes in _windows(params, inputs, targets, cost, BLOCK):
            u = rows[:, 0]
            dC_dy_hat = slopes[:, 0]
            dC_dw += _carry(params.d, M, u, dC_dy_hat @ params.b).reshape(N_h, N_u)
            dC_da += dC_dy_hat.sum(axis=0)
            dC_db += dC_dy_hat.T @ u[1:, :N_h]
            total += C
    return total, Params(dC_da, dC_db, dC_dw[:, -1], dC_dw[:, :N_h], dC_dw[:, N_h:-1])


@kernel
def _carry(d: Array, M: Array, u: Array, dCt_dh: Array) -> Array:
    """Advance the influence M = dh/dw in place, where p_t = w u_t. Returns these steps' share of dC/dw."""
    N_h = len(d)
    N_u = u.shape[1]
    dp_dw = np.empty_like(M)
    dC_dw = np.zeros(M.shape[1])
    for t in range(len(u) - 1):
        np.dot(d, M, dp_dw)  # through the previous state
        for j in range(N_h):
            for l in range(N_u):
                dp_dw[j, j * N_u + l] += u[t, l]  # directly, for the weights in row j
            slope = 1 - u[t + 1, j] * u[t + 1, j]
            weight = dCt_dh[t, j]
            for n in range(len(dC_dw)):
                M[j, n] = slope * dp_dw[j, n]
                dC_dw[n] += weight * M[j, n]
    return dC_dw


def truncated_bptt(
    params: Params, x: Any, y: Any, window: int, cost: Cost = squared_error
) -> tuple[float, Params]:
    """The exact cost, and a biased gradient: the state crosses from window to window, but no slope does."""
    params = as_params(params)
    window = as_count("window", window)
    total = 0.0
    gradient = Params(*map(np.zeros_like, params))
    for inputs, targets in _sequences(params, x, y, cost):
        for u, C, dC_dy_hat in _windows(params, inputs, targets, cost, window):
            total += C
            for array, share in zip(gradient, backward_pass(params.b, params.d, u, dC_dy_hat)):
                array += share
    return total, gradient


def _sequences(params: Params, x: Any, y: Any, cost: Cost) -> Iterator[tuple[Array, Array]]:
    for inputs, targets in as_examples(params, x, y, cost):
        for s in range(inputs.values.shape[1]):
            yield inputs.values[:, s : s + 1], targets.values[:, s : s + 1]


def _windows(params: Params, x: Array, y: Array, cost: Cost, length: int) -> Iterator[Any]:
    """Each window's rows u, cost and dC/dŷ. Only the last state passes from one window to the next."""
    h0 = np.zeros(len(params.c))
    for start in range(0, 0 if cost is squared_error else len(x), BLOCK):
        block = slice(start, start + BLOCK)
        if _is_a_sum(cost, forward_pass(*params, x[block].copy(), h0)[1], y[block]):
            break
    for start in range(0, len(x), length):
        inputs = x[start : start + length].copy()
        targets = y[start : start + length]
        u, y_hat = forward_pass(*params, inputs, h0)
        yield u, *cost_of(cost, y_hat, targets)
        h0 = u[-1, 0, : len(h0)]


def _is_a_sum(cost: Cost, y_hat: Array, y: Array) -> bool:
    """A sum over time has the same slopes in two halves as in one piece. Any other cost is refused.

    False if these steps cannot tell, as when the cost scores none of them.
    """
    if len(y) < 2:
        return False
    whole = cost_of(cost, y_hat, y)[1]
    half = len(y) // 2
    refusal = ValueError(
        "cost must be a sum over time of terms in ŷ_t and y_t alone, which a mean or a Sharpe ratio is not. "
        "rnn.cost_and_gradient takes any cost."
    )
    try:
        halves = np.vstack([cost_of(cost, y_hat[s], y[s])[1] for s in (slice(half), slice(half, None))])
    except ValueError as error:
        raise refusal from error
    if np.abs(halves - whole).max() > 1e-9 * np.abs(whole).max():
        raise refusal
    return bool(whole.any())
