"""Two gradients that do not keep the whole past (lesson 04): forward mode, and truncated BPTT.

Both walk through a sequence a window at a time, so both need a cost that is a sum over time. `rnn` offers
them under its own name, which is why they import it only when they are called.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from course_lib.models.costs import Cost, squared_error
from course_lib.models.rnn_arguments import Params, as_examples, as_params
from course_lib.numerics.jit import kernel
from course_lib.numerics.limits import require_memory
from course_lib.numerics.validate import Array, as_count

BLOCK = 128  # steps that forward mode hands to its kernel at once; the result does not depend on it


class Price(NamedTuple):
    """What one gradient takes."""

    multiplications: int  # in products with a matrix; the few entrywise ones are left out
    memory: int  # numbers that are kept, the gradient included and the data not


class _Window(NamedTuple):
    x: Array
    h0: Array
    h: Array
    cost: float
    dC_dy_hat: Array


def rtrl(params: Params, x: Any, y: Any, cost: Cost = squared_error) -> tuple[float, Params]:
    """The result of `rnn.cost_and_gradient` by real-time recurrent learning, in time order."""
    params = as_params(params)
    (N_h, N_x), N_y = params.e.shape, len(params.a)
    N_u = 1 + N_h + N_x
    require_memory(2 * N_h * N_h * N_u, f"params with {N_h} hidden units", "Use rnn.cost_and_gradient.")
    total, dC_da, dC_db, dC_dw = 0.0, np.zeros(N_y), np.zeros((N_y, N_h)), np.zeros((N_h, N_u))
    for inputs, targets in _sequences(params, x, y, cost):
        M = np.zeros((N_h, N_h * N_u))  # h_0 depends on no weight
        for window in _windows(params, inputs, targets, cost, BLOCK):
            u = np.hstack([np.ones((len(window.h), 1)), np.vstack([window.h0, window.h[:-1]]), window.x])
            dC_dw += _carry(params.d, M, u, window.h, window.dC_dy_hat @ params.b).reshape(N_h, N_u)
            dC_da += window.dC_dy_hat.sum(axis=0)
            dC_db += window.dC_dy_hat.T @ window.h
            total += window.cost
    return total, Params(dC_da, dC_db, dC_dw[:, 0], dC_dw[:, 1 : 1 + N_h], dC_dw[:, 1 + N_h :])


@kernel
def _carry(d: Array, M: Array, u: Array, h: Array, dCt_dh: Array) -> Array:
    """Advance the influence M = dh/dw in place, where p_t = w u_t. Returns these steps' share of dC/dw."""
    N_h, N_u = h.shape[1], u.shape[1]
    dp_dw, dC_dw = np.empty_like(M), np.zeros(M.shape[1])
    for t in range(len(h)):
        np.dot(d, M, dp_dw)  # through the previous state
        for j in range(N_h):
            for l in range(N_u):
                dp_dw[j, j * N_u + l] += u[t, l]  # directly, for the weights in row j
            slope, weight = 1 - h[t, j] * h[t, j], dCt_dh[t, j]
            for n in range(len(dC_dw)):
                M[j, n] = slope * dp_dw[j, n]
                dC_dw[n] += weight * M[j, n]
    return dC_dw


def truncated_bptt(
    params: Params, x: Any, y: Any, window: int, cost: Cost = squared_error
) -> tuple[float, Params]:
    """The exact cost, and a biased gradient: the state crosses from window to window, but no slope does."""
    from course_lib.models import rnn

    params, window = as_params(params), as_count("window", window)
    total, gradient = 0.0, Params(*map(np.zeros_like, params))
    for inputs, targets in _sequences(params, x, y, cost):
        for piece in _windows(params, inputs, targets, cost, window):
            share = rnn.backward(params, piece.x, piece.dC_dy_hat, piece.h0).gradient
            total, gradient = total + piece.cost, Params(*map(np.add, gradient, share))
    return total, gradient


def prices(n_in: int, n_hidden: int, n_out: int, T: int) -> dict[str, Price]:
    """The price of "BPTT" and of "RTRL" on one sequence, counted for their textbook forms."""
    N_x, N_h, N_y = as_count("n_in", n_in), as_count("n_hidden", n_hidden), as_count("n_out", n_out)
    T, weights = as_count("T", T), N_h * (1 + N_h + N_x)
    shared = weights + 3 * N_y * N_h  # p_t; ŷ_t, and its shares of dC/dh and dC/db
    gradient = weights + N_y * (1 + N_h)
    return {
        "BPTT": Price(T * (shared + N_h**2 + weights), gradient + T * N_h),
        "RTRL": Price(T * (shared + N_h**2 * weights + N_h * weights), gradient + N_h + N_h * weights),
    }


def _sequences(params: Params, x: Any, y: Any, cost: Cost) -> Iterator[tuple[Array, Array]]:
    for inputs, targets in as_examples(params, x, y, cost):
        yield from zip(inputs.values.swapaxes(0, 1), targets.values.swapaxes(0, 1))


def _windows(params: Params, x: Array, y: Array, cost: Cost, length: int) -> Iterator[_Window]:
    """Run forwards through one sequence. Only the last state passes from one window to the next."""
    from course_lib.models import rnn

    if cost is not squared_error:
        _require_a_sum(cost, rnn.forward(params, x[:BLOCK]).y_hat, y[:BLOCK])
    h0 = np.zeros(len(params.c))
    for start in range(0, len(x), length):
        steps = slice(start, start + length)
        h, y_hat = rnn.forward(params, x[steps], h0)
        yield _Window(x[steps], h0, h, *_applied(cost, y_hat, y[steps]))
        h0 = h[-1]


def _applied(cost: Cost, y_hat: Array, y: Array) -> tuple[float, Array]:
    C, slope = cost(y_hat.copy(), y.copy())
    if np.shape(slope) != y_hat.shape:
        raise ValueError(f"cost must return dC/dŷ of shape {y_hat.shape}, got {np.shape(slope)}.")
    return float(C), np.asarray(slope, dtype=float)


def _require_a_sum(cost: Cost, y_hat: Array, y: Array) -> None:
    """A sum over time has the same slopes in two halves as in one piece. Any other cost would go wrong."""
    if len(y) < 2:
        return
    whole, half = _applied(cost, y_hat, y)[1], len(y) // 2
    refusal = ValueError(
        "cost must be a sum over time of terms in ŷ_t and y_t alone, which a mean or a Sharpe ratio is not. "
        "rnn.cost_and_gradient takes any cost."
    )
    try:
        halves = np.vstack([_applied(cost, y_hat[s], y[s])[1] for s in (slice(half), slice(half, None))])
    except ValueError as error:
        raise refusal from error
    if np.abs(halves - whole).max() > 1e-9 * np.abs(whole).max():
        raise refusal
