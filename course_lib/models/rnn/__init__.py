"""The recurrent network of lesson 03, and its gradient by back-propagation through time.

    p_t = c + d h_(t-1) + e x_t        h_t = tanh(p_t)        ŷ_t = a + b h_t        h_0 = 0

Lesson 03 builds `forward` and `bptt` in its cells; the compiled loops are in `rnn.passes`. `fit` is the whole
forecaster of lesson 05, and the other functions here are its parts.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from course_lib.models.costs import Cost, as_targets, squared_error
from course_lib.models.rnn.forecaster import Fit as Fit
from course_lib.models.rnn.forecaster import fit as fit
from course_lib.models.rnn.passes import Params, as_params, backward_pass, forward_pass, sweep_back, unstacked
from course_lib.models.rnn.passes import init as init
from course_lib.models.rnn.windowed import as_batches, as_examples, bptt, is_several
from course_lib.models.rnn.windowed import rtrl as rtrl
from course_lib.models.rnn.windowed import truncated_bptt as truncated_bptt
from course_lib.numerics import optimise
from course_lib.numerics.validate import Array, as_series, as_vector


class Forward(NamedTuple):
    h: Array  # (T, N_h): h_1 to h_T
    y_hat: Array  # (T, N_y)


class Backward(NamedTuple):
    gradient: Params
    dC_dh: Array  # (T, N_h)


def predict(params: Params, x: Any) -> Any:
    """The outputs ŷ, arranged as x is: (T, N), (sequences, T, N) or a list of (T_i, N)."""
    params = as_params(params)
    outputs: dict[int, Array] = {}
    for places, batch in as_batches("x", x, params.e.shape[1]).items():
        outputs.update(zip(places, y_hat := forward_pass(params, batch)[1].swapaxes(0, 1)))
    if not is_several(x):
        return outputs[0]
    return [outputs[k] for k in sorted(outputs)] if isinstance(x, list | tuple) else y_hat


def cost_and_gradient(params: Params, x: Any, y: Any, cost: Cost = squared_error) -> tuple[float, Params]:
    """The cost, summed over steps and sequences, and its gradient.

    x and y are (T, N), (sequences, T, N) or lists of (T_i, N). `cost(y_hat, y)` gets one sequence at a
    time, and returns its cost and dC/dŷ.
    """
    params = as_params(params)
    return bptt(params, as_examples(params, x, y, cost), cost)


def train(
    params: Params,
    x: Any,
    y: Any,
    steps: int = 300,
    rate: float = 0.01,
    cost: Cost = squared_error,
    final_rate: float | None = None,
    max_norm: float | None = None,
) -> Iterator[optimise.Step]:
    """Adam on all the data. Yields the start, then each of `steps` updates; see `optimise.descend`."""
    params = as_params(params)
    examples = as_examples(params, x, y, cost)
    return optimise.adam(lambda theta: bptt(theta, examples, cost), params, steps, rate, final_rate, max_norm)


def forward(params: Params, x: ArrayLike, h0: ArrayLike | None = None) -> Forward:
    """The states and outputs of one sequence."""
    params, u, y_hat = _one_sequence(params, x, h0)
    return Forward(u[1:, 0, : len(params.c)].copy(), y_hat[:, 0])


def backward(params: Params, x: ArrayLike, dC_dy_hat: ArrayLike, h0: ArrayLike | None = None) -> Backward:
    """The gradient, and dC/dh_t at every step, of any cost whose dC/dŷ on this one sequence is given."""
    params, u, y_hat = _one_sequence(params, x, h0)
    dC_dy_hat = as_targets(dC_dy_hat, len(y_hat), len(params.a), "dC_dy_hat")
    dC_dh = dC_dy_hat @ params.b
    sweep_back(params.d, u[1:], dC_dp := dC_dh[:, None].copy(), 0 * params.c[None])
    dC_dh[:-1] += dC_dp[1:, 0] @ params.d
    return Backward(unstacked(*backward_pass(params, u, dC_dy_hat[:, None])), dC_dh)


def _one_sequence(params: Params, x: ArrayLike, h0: ArrayLike | None) -> tuple[Params, Array, Array]:
    params = as_params(params)
    start = 0.0 if h0 is None else as_vector("h0", h0, len(params.c))
    return params, *forward_pass(params, as_series("x", x, params.e.shape[1])[:, None], start)
