"""Gradients over batches of sequences, a window of time after another.

BPTT takes a whole sequence as its window. Forward mode and truncated BPTT (lesson 04) do not keep the whole
past, so they need a cost that is a sum over time.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from course_lib.models.costs import Cost, squared_error
from course_lib.models.rnn.passes import Params, as_params, backward_pass, forward_pass, unstacked
from course_lib.numerics.jit import kernel
from course_lib.numerics.labels import alike
from course_lib.numerics.limits import require_memory
from course_lib.numerics.validate import Array, as_array, as_count, as_series

BLOCK = 128  # steps that forward mode hands to its kernel at once; the result does not depend on it
Examples = list[tuple[Array, Array]]  # batches of inputs and of targets, (T, sequences, N)


def is_several(value: Any) -> bool:
    """Whether it is a list or a stack of sequences. A plain nested list of numbers is the rows of one."""
    if not isinstance(value, list | tuple) or not value:
        return getattr(value, "ndim", 0) == 3
    first = value[0]
    return np.ndim(first[0] if isinstance(first, list | tuple) and first else first) > 0


def as_batches(name: str, value: Any, width: int | None) -> dict[tuple[int, ...], Array]:
    """Sequences of equal length as one batch, under their places in `value`. Padding would waste work."""
    if isinstance(value, list | tuple) and is_several(value):
        width = width or as_series(f"{name}[0]", value[0]).shape[1]
        by_length: dict[int, dict[int, Array]] = defaultdict(dict)
        for k, part in enumerate(alike(value)):
            sequence = as_series(f"{name}[{k}]", part, width)
            by_length[len(sequence)][k] = sequence
        return {tuple(group): np.stack(list(group.values()), axis=1) for group in by_length.values()}
    array = as_array(name, value)
    stack = array.reshape(1, -1, 1) if array.ndim == 1 else array[None] if array.ndim == 2 else array
    if stack.ndim != 3 or stack.size == 0 or width not in (None, stack.shape[2]):
        N = width or "N"
        expected = f"(T, {N}) or (sequences, T, {N}) with T > 0, or be a list of (T_i, {N}) arrays"
        raise ValueError(f"{name} must have shape {expected}; got {array.shape}.")
    return {tuple(range(len(stack))): np.ascontiguousarray(stack.swapaxes(0, 1))}


def as_examples(params: Params, x: Any, y: Any, cost: Cost) -> Examples:
    """Inputs and targets, batched alike. Other costs may have targets of another width than ŷ."""
    xs = as_batches("x", x, params.e.shape[1])
    ys = as_batches("y", y, len(params.a) if cost is squared_error else None)
    if xs.keys() != ys.keys() or any(len(xs[places]) != len(ys[places]) for places in xs):
        got = [[T for _, T in sorted((k, len(side[ks])) for ks in side for k in ks)] for side in (xs, ys)]
        raise ValueError(
            f"x and y must hold sequences of the same lengths, got {got[0][:8]} and {got[1][:8]}."
        )
    return list(zip(xs.values(), ys.values()))


def bptt(params: Params, examples: Examples, cost: Cost, window: int | None = None) -> tuple[float, Params]:
    """The cost and its gradient, for arguments that have been checked."""
    total: list[Any] = []
    for x, y in examples:
        for u, C, dC_dy_hat in _windows(params, x, y, cost, window or len(x)):
            shares = [C, *backward_pass(params, u, dC_dy_hat)]
            total = [old + new for old, new in zip(total, shares)] if total else shares
    return total[0], unstacked(*total[1:])


def truncated_bptt(
    params: Params, x: Any, y: Any, window: int, cost: Cost = squared_error
) -> tuple[float, Params]:
    """The exact cost, and a biased gradient: the state crosses from window to window, but no slope does."""
    params = as_params(params)
    return bptt(params, _summable(params, x, y, cost), cost, as_count("window", window))


def rtrl(params: Params, x: Any, y: Any, cost: Cost = squared_error) -> tuple[float, Params]:
    """The result of `rnn.cost_and_gradient` by real-time recurrent learning, in time order."""
    params = as_params(params)
    N_h, N_x = params.e.shape
    N_u = N_h + N_x + 1
    require_memory(2 * N_h * N_h * N_u, f"params with {N_h} hidden units", "Use rnn.cost_and_gradient.")
    total = 0.0
    to_y, to_p = np.zeros((len(params.a), N_u)), np.zeros(N_h * N_u)
    for inputs, targets in _summable(params, x, y, cost):
        M = np.zeros((N_h, N_h * N_u))  # h_0 depends on no weight
        for u, C, dC_dy_hat in _windows(params, inputs, targets, cost, BLOCK):
            total += C
            to_y += dC_dy_hat[:, 0].T @ u[1:, 0]
            to_p += _carry(params.d, M, u[:, 0], dC_dy_hat[:, 0] @ params.b)
    return total, unstacked(to_y, to_p.reshape(N_h, N_u))


@kernel
def _carry(d: Array, M: Array, u: Array, dCt_dh: Array) -> Array:
    """Advance the influence M = dh/dw in place, where p_t = w u_t. Returns these steps' share of dC/dw."""
    N_u = u.shape[1]
    dp_dw = np.empty_like(M)
    dC_dw = np.zeros(M.shape[1])
    for t in range(len(u) - 1):
        np.dot(d, M, dp_dw)  # through the previous state
        for j in range(len(d)):
            for l in range(N_u):
                dp_dw[j, j * N_u + l] += u[t, l]  # directly, for the weights in row j
            slope = 1 - u[t + 1, j] * u[t + 1, j]
            weight = dCt_dh[t, j]
            for n in range(len(dC_dw)):
                M[j, n] = slope * dp_dw[j, n]
                dC_dw[n] += weight * M[j, n]
    return dC_dw


def _windows(params: Params, x: Array, y: Array, cost: Cost, length: int) -> Iterator[Any]:
    """Each window's rows u, cost and dC/dŷ. Only the last state passes from one window to the next."""
    h0: Any = 0.0
    for start in range(0, len(x), length):
        u, y_hat = forward_pass(params, x[start : start + length], h0)
        yield u, *_cost_of(cost, y_hat, y[start : start + length])
        h0 = u[-1, :, : len(params.c)]


def _cost_of(cost: Cost, y_hat: Array, y: Array) -> tuple[float, Array]:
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


def _summable(params: Params, x: Any, y: Any, cost: Cost) -> Examples:
    """The sequences one by one. Their cost must have the same slopes in two halves as in one piece."""
    batches = as_examples(params, x, y, cost)
    examples = [(u[:, s, None], v[:, s, None]) for u, v in batches for s in range(u.shape[1])]
    refusal = ValueError(
        "cost must be a sum over time of terms in ŷ_t and y_t alone, which a mean or a Sharpe ratio is not. "
        "rnn.cost_and_gradient takes any cost."
    )
    for inputs, targets in [] if cost is squared_error else examples:
        for start in range(0, len(inputs) - 1, BLOCK):
            block = inputs[start : start + BLOCK], targets[start : start + BLOCK]
            whole = next(_windows(params, *block, cost, BLOCK))[2]
            try:
                halves = np.vstack(
                    [half[2] for half in _windows(params, *block, cost, (len(whole) + 1) // 2)]
                )
            except ValueError as error:
                raise refusal from error
            if np.abs(halves - whole).max() > 1e-9 * np.abs(whole).max():
                raise refusal
            if whole.any():  # steps that the cost does not score can tell us nothing
                break
    return examples
