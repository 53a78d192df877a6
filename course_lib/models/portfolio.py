"""A network whose outputs are decisions: portfolio weights, trained on their Sharpe ratio (lesson 05).

Row t of y holds the assets' returns, in excess of cash, from evening t to evening t + 1. Row t of the
weights is chosen on evening t, from the rows of y before t. NaN is a day with no price: that asset earns nothing.

    w_t = tanh(ŷ_t) / N        r_t = w_t · y_t - κ Σ_i |w_ti - w_(t-1)i|        w_0 = 0        C = -μ / σ

Lesson 05 builds the cost as `minus_sharpe`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models import rnn
from course_lib.models.costs import Cost, as_targets
from course_lib.numerics import dates, optimise
from course_lib.numerics.labels import by_name, columns_of
from course_lib.numerics.progress import final, reported
from course_lib.numerics.results import concluded, summary, verdict
from course_lib.numerics.validate import Array, Seed, as_count, as_positive, as_series, as_vector

PATIENCE = 50  # steps with no gain on the held-out days, after which `fit` stops


class Estimate(NamedTuple):
    """A yearly Sharpe ratio, and its standard error."""

    sharpe: float
    error: float

    def __str__(self) -> str:
        return f"{self.sharpe:.2f} ± {self.error:.2f}"


@dataclass(frozen=True, repr=False)
class Fit:
    """The network that did best on the held-out days. Since it was chosen there, `held_out` flatters it a little."""

    params: rnn.Params
    in_sample: Estimate
    held_out: Estimate
    converged: bool
    message: str
    assets: list[Any]  # their names, if they had any

    def weights(self, y: Any) -> Array:
        """What it holds on each day of y, (T, N), in the order of y's own columns."""
        known = by_name(y, self.assets)
        held = weights(self.params, known)
        return held if known is y else held[:, known.columns.get_indexer(y.columns)]

    def __repr__(self) -> str:
        rows = {"Sharpe ratio in sample": str(self.in_sample), "held out": str(self.held_out)}
        return summary(f"A trading network of {len(self.params.c)} units", self.message, rows)


def fit(
    y: ArrayLike,
    n_hidden: int = 4,
    kappa: float = 0.0,
    *,
    max_iter: int = 1000,
    seed: Seed = 0,
    progress: bool = True,
) -> Fit:
    """Train on the first three quarters of the days, for as long as that helps on the last quarter."""
    assets, y = columns_of(y), _as_returns(y)
    max_iter = as_count("max_iter", max_iter)
    if len(y) < 20:
        raise ValueError(f"y must hold at least 20 days of returns, got {len(y)}.")
    split = 3 * len(y) // 4
    x = inputs(y)
    params = rnn.init(y.shape[1], n_hidden, y.shape[1], seed)
    for price in dict.fromkeys([0.0, as_positive("kappa", kappa, or_zero=True)]):  # see `backtest`
        best, record = 0, -np.inf  # the best step so far, and its held-out ratio
        steps = rnn.train(params, x[:split], np.nan_to_num(y[:split]), max_iter, 0.02, sharpe_cost(price))
        for step in reported(steps, "Training", None, progress):
            r = returns(_bounded(rnn.predict(step.params, x)), y, price)
            if (SR := sharpe(r[split:])[0]) > record + 1e-4:
                best = step.iteration
                record = SR
                params = step.params
                earned = r
            if converged := step.iteration >= best + PATIENCE:
                break
    held_out = yearly(earned[split:])
    trend = "stopped rising" if converged else f"still rose at max_iter = {max_iter}"
    doubt = f"The held-out Sharpe ratio is {held_out}, which is no evidence of skill."
    skilled = held_out.sharpe >= 2.5 * held_out.error
    message = verdict(converged, f"the held-out ratio {trend}", "" if skilled else doubt)
    return concluded(Fit(params, yearly(earned[:split]), held_out, converged, message, assets))


def inputs(y: ArrayLike) -> Array:
    """x_t: the latest known return, y_(t-1), over the root mean square of the returns known so far."""
    y = _as_returns(y)
    scale = np.sqrt(np.nancumsum(y * y, axis=0) / np.cumsum(~np.isnan(y), axis=0).clip(1))
    scaled = np.nan_to_num(y) / np.where(scale > 0, scale, 1.0)
    return np.vstack([np.zeros(y.shape[1]), scaled[:-1]])


def weights(params: rnn.Params, y: ArrayLike) -> Array:
    """What the network holds on each day, (T, N). The sizes of a row add up to at most 1."""
    return _bounded(rnn.predict(params, inputs(_for_network(params, y))))


def returns(w: ArrayLike, y: ArrayLike, kappa: float = 0.0) -> Array:
    """r_t: what the weights earn, less `kappa` for each unit traded."""
    w, y = dates.in_order(by_name(w, columns_of(y)), "w"), dates.in_order(y, "y")
    if (day := dates.first_unshared(w, y)) is not None:
        raise ValueError(
            f"Only one of w and y has the date {day}. A row of w is held over that same row of y."
        )
    w = as_series("w", w)
    y = as_targets(np.nan_to_num(_as_returns(y)), *w.shape)
    return _earned(w, y, as_positive("kappa", kappa, or_zero=True))[0]


def sharpe(r: ArrayLike) -> tuple[float, Array]:
    """SR = μ / σ of the returns r, (T,), and dSR/dr."""
    r = as_vector("r", r)
    if len(r) < 2 or (sigma := r.std()) <= 1e-12 * np.abs(r).max():  # rounding leaves a constant some σ
        raise ValueError("The returns r have no variance, so their Sharpe ratio is undefined.")
    mu = r.mean()
    return float(mu / sigma), (1 - (r - mu) * (mu / sigma / sigma)) * (1 / (len(r) * sigma))


def yearly(r: ArrayLike, periods: float = 252) -> Estimate:
    """The Sharpe ratio over a year of `periods` steps.

    Its error is the larger of two: that for independent Gaussian returns, and that which the scatter
    between √T blocks of days shows, which also feels heavy tails and runs of good or bad days.
    """
    r = as_vector("r", r)
    root = as_positive("periods", periods) ** 0.5
    SR = sharpe(r)[0]
    T = len(r)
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
        y = as_targets(y, *w.shape)
        N = w.shape[1]
        r, trades = _earned(w, y, kappa)
        SR, dSR_dr = sharpe(r)
        dC_dr = -dSR_dr[:, None]
        dC_dtrade = -kappa * np.sign(trades) * dC_dr
        dC_dw = dC_dr * y + dC_dtrade
        dC_dw[:-1] -= dC_dtrade[1:]  # tomorrow's trade starts from today's weight
        return -SR, dC_dw * (1 / N - N * w * w)

    return cost


def train(
    params: rnn.Params, y: ArrayLike, kappa: float = 0.0, steps: int = 200, rate: float = 0.03
) -> Iterator[optimise.Step]:
    """Adam on the Sharpe ratio of all of y, so pass the training days only. The rate falls to a tenth."""
    y = _for_network(params, y)
    rate = as_positive("rate", rate)
    return rnn.train(params, inputs(y), np.nan_to_num(y), steps, rate, sharpe_cost(kappa), rate / 10)


def backtest(
    y: ArrayLike, split: int, n_hidden: int = 4, kappa: float = 0.0, steps: int = 200, seed: Seed = 0
) -> Array:
    """Train on the first `split` days, freeze the network, and return its weights for all the days."""
    y = _as_returns(y)
    split = as_count("split", split, minimum=3)
    if split >= len(y):
        raise ValueError(f"split must leave some of y's {len(y)} days for the test, got {split}.")
    params = rnn.init(y.shape[1], n_hidden, y.shape[1], seed)
    # Trading is free at first. Random weights would lose so much on each trade that they learned never to trade.
    for price in dict.fromkeys([0.0, as_positive("kappa", kappa, or_zero=True)]):
        params = final(train(params, y[:split], price, steps)).params
    return weights(params, y)


def _as_returns(y: ArrayLike) -> Array:
    return as_series("y", dates.in_order(y, "y"), missing=True)


def _for_network(params: rnn.Params, y: ArrayLike) -> Array:
    params = rnn.as_params(params)
    y = _as_returns(y)
    if not y.shape[1] == params.e.shape[1] == len(params.a):
        raise ValueError(f"params needs an input and an output for each of y's {y.shape[1]} assets.")
    return y


def _bounded(y_hat: Array) -> Array:
    return np.tanh(y_hat) / y_hat.shape[1]


def _earned(w: Array, y: Array, kappa: float) -> tuple[Array, Array]:
    """The returns r, and the trades that they pay for."""
    trades = w.copy()
    trades[1:] -= w[:-1]
    return np.einsum("ti->t", w * y - kappa * np.abs(trades)), trades
