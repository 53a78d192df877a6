"""A network whose outputs are decisions: portfolio weights, trained on their Sharpe ratio (lesson 05).

Row t of y holds the assets' returns, in excess of cash, from evening t to evening t + 1. Row t of the
weights is chosen on evening t, from the rows of y before t.

    w_t = tanh(ŷ_t) / N        r_t = w_t · y_t - κ Σ_i |w_ti - w_(t-1)i|        w_0 = 0        C = -μ / σ
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models import rnn
from course_lib.models.costs import Cost, as_targets
from course_lib.models.rnn.passes import as_params
from course_lib.numerics import optimise
from course_lib.numerics.progress import final
from course_lib.numerics.validate import Array, as_count, as_positive, as_series, as_vector


class Estimate(NamedTuple):
    """A yearly Sharpe ratio, and its standard error."""

    sharpe: float
    error: float

    def __str__(self) -> str:
        return f"{self.sharpe:.2f} ± {self.error:.2f}"


def inputs(y: ArrayLike) -> Array:
    """x_t: the latest known return, y_(t-1), over the root mean square of the returns known so far."""
    y = as_series("y", y)
    scale = np.sqrt(np.cumsum(y * y, axis=0) / np.arange(1, len(y) + 1)[:, None])
    scaled = y / np.where(scale > 0, scale, 1.0)
    return np.vstack([np.zeros(y.shape[1]), scaled[:-1]])


def weights(params: rnn.Params, y: ArrayLike) -> Array:
    """What the network holds on each day, (T, N). The sizes of a row add up to at most 1."""
    return _bounded(rnn.predict(params, inputs(_for_network(params, y))))


def returns(w: ArrayLike, y: ArrayLike, kappa: float = 0.0) -> Array:
    """r_t: what the weights earn, less `kappa` for each unit traded."""
    w = as_series("w", w)
    y, kappa = as_targets(y, *w.shape), as_positive("kappa", kappa, or_zero=True)
    return (w * y - kappa * np.abs(_trades(w))) @ np.ones(w.shape[1])


def sharpe(r: ArrayLike) -> tuple[float, Array]:
    """SR = μ / σ of the returns r, (T,), and dSR/dr."""
    r = as_vector("r", r)
    if len(r) < 2 or (sigma := r.std()) <= 1e-12 * np.abs(r).max():  # rounding leaves a constant some σ
        raise ValueError("The returns r have no variance, so their Sharpe ratio is undefined.")
    mu = r.mean()
    return float(mu / sigma), (1 - mu / sigma * (r - mu) / sigma) / (len(r) * sigma)


def yearly(r: ArrayLike, periods: float = 252) -> Estimate:
    """The Sharpe ratio over a year of `periods` steps.

    Its error is the larger of two: that for independent Gaussian returns, and that which the scatter
    between √T blocks of days shows, which also feels heavy tails and runs of good or bad days.
    """
    r, root = as_vector("r", r), as_positive("periods", periods) ** 0.5
    SR, T = sharpe(r)[0], len(r)
    z = (r - r.mean()) / r.std()
    pulls = (z - SR / 2 * (z * z - 1)) / T  # how far each day moves the estimate
    blocks = np.add.reduceat(pulls, np.linspace(0, T, max(2, int(T**0.5)), endpoint=False, dtype=int))
    variance = max((1 + SR * SR / 2) / T, len(blocks) * float(blocks.var(ddof=1)))
    return Estimate(root * SR, root * variance**0.5)


def sharpe_cost(kappa: float = 0.0) -> Cost:
    """The cost C = -SR of one sequence, for `rnn.cost_and_gradient` and `rnn.train`."""
    kappa = as_positive("kappa", kappa, or_zero=True)

    def cost(y_hat: Array, y: Array) -> tuple[float, Array]:
        w = _bounded(as_series("y_hat", y_hat))
        y, N = as_targets(y, *w.shape), w.shape[1]
        SR, dSR_dr = sharpe(returns(w, y, kappa))
        dC_dr = -dSR_dr[:, None]
        dC_dtrade = -kappa * np.sign(_trades(w)) * dC_dr
        dC_dw = dC_dr * y + dC_dtrade
        dC_dw[:-1] -= dC_dtrade[1:]  # tomorrow's trade starts from today's weight
        return -SR, dC_dw * (1 / N - N * w * w)

    return cost


def train(
    params: rnn.Params, y: ArrayLike, kappa: float = 0.0, steps: int = 200, rate: float = 0.03
) -> Iterator[optimise.Step]:
    """Adam on the Sharpe ratio of all of y, so pass the training days only. The rate falls to a tenth."""
    y, rate = _for_network(params, y), as_positive("rate", rate)
    return rnn.train(params, inputs(y), y, steps, rate, sharpe_cost(kappa), final_rate=rate / 10)


def backtest(
    y: ArrayLike, split: int, n_hidden: int = 4, kappa: float = 0.0, steps: int = 200, seed: int = 0
) -> Array:
    """Train on the first `split` days, freeze the network, and return its weights for all the days."""
    y, split = as_series("y", y), as_count("split", split, minimum=3)
    if split >= len(y):
        raise ValueError(f"split must leave some of y's {len(y)} days for the test, got {split}.")
    last = final(train(rnn.init(y.shape[1], n_hidden, y.shape[1], seed), y[:split], kappa, steps))
    return weights(last.params, y)


def _for_network(params: rnn.Params, y: ArrayLike) -> Array:
    params, y = as_params(params), as_series("y", y)
    if not y.shape[1] == params.e.shape[1] == len(params.a):
        raise ValueError(f"params needs an input and an output for each of y's {y.shape[1]} assets.")
    return y


def _bounded(y_hat: Array) -> Array:
    return np.tanh(y_hat) / y_hat.shape[1]


def _trades(w: Array) -> Array:
    return np.diff(w, axis=0, prepend=0.0)
