"""The explorers of lesson 05: what trading costs do to a strategy, and how a network fools itself."""

import functools
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from course_lib.data import market
from course_lib.explore import view
from course_lib.explore.base import Explorer, choice, explorer, slider, switch
from course_lib.explore.trainer import Trainer
from course_lib.models import portfolio, rnn
from course_lib.numerics import dates
from course_lib.numerics.progress import final
from course_lib.numerics.validate import Array, as_series
from course_lib.plots import BLUE, GREY, ORANGE, TRUTH, figure
from course_lib.plots.costs import mark_split


@explorer
def trading_cost(y: ArrayLike | None = None) -> Explorer:
    """Equity curves as trading gets dearer. y is (days, assets) daily returns; its first half trains."""
    returns = (
        market.simulate(5000, best=3.9).y
        if y is None
        else as_series("y", dates.in_order(y, "y"), missing=True)
    )
    (T, N) = returns.shape
    split = len(returns) // 2
    if T < 20:
        raise ValueError(f"y must hold at least 20 days of returns, got {T}.")
    start = rnn.init(N, 4, N)

    @functools.cache
    def trained(kappa: float, head_start: bool) -> rnn.Params:
        first = trained(0.0, False) if head_start else start
        return final(portfolio.train(first, returns[:split], kappa, 150)).params

    def equity(r: Array) -> Array:
        return np.cumsum(r) / r[:split].std() / 252**0.5  # so that curves of any leverage can be compared

    naive = portfolio.weights(trained(0.0, False), returns)
    equal = np.full((T, N), 1 / N)
    free = equity(portfolio.returns(naive, returns))
    top = 1.1 * np.abs(free).max()
    fig, (left, right) = figure(
        "Left: cumulative returns of a network that ignores trading costs, one trained with them, and equal "
        "weights, in and out of sample. Right: the two networks' weights on the first test days.",
        ncols=2,
        size=(9, 3.2),
        width_ratios=(2, 1),
    )
    days = np.arange(T)
    shown = slice(split, min(split + 150, T))
    mark_split(left, 0, split, T)
    left.set(xlabel="day", ylabel="profit, in yearly st. deviations", ylim=(-0.35 * top, top))
    right.set(
        xlabel="day", ylabel="weight of the first asset", xlim=(split, shown.stop), ylim=(-1.05 / N, 1.05 / N)
    )
    right.plot(days[shown], naive[shown, 0], color=ORANGE, linewidth=1.2)
    (holding,) = right.plot([], [], color=BLUE, animated=True)
    styles = {"equal weights": GREY, "trained without costs": ORANGE, "trained with costs": BLUE}
    curves = [left.plot([], [], color=c, label=name, animated=True)[0] for name, c in styles.items()]
    left.legend(loc="upper left")
    view.follow(left)
    stride = slice(None, None, 1 + T // 600)  # no more points than pixels

    def draw(basis_points: int, head_start: bool) -> str:
        kappa = basis_points / 10_000
        aware = portfolio.weights(trained(kappa, head_start), returns)
        holding.set_data(days[shown], aware[shown, 0])
        scores = []
        for name, curve, w in zip(styles, curves, (equal, naive, aware)):
            r = portfolio.returns(w, returns, kappa)
            curve.set_data(days[stride], equity(r)[stride])
            scores.append(f"{name} {portfolio.yearly(r[split:])}")
        return f"Sharpe ratio out of sample: {'; '.join(scores)}."

    cost = slider("κ, basis points", 20, 0, 100, 2)
    cost.continuous_update = False  # each position trains a network
    return Explorer(fig, draw, basis_points=cost, head_start=switch("start from the orange network"))


@explorer
def overfitting() -> Trainer:
    """The Sharpe ratio in and out of sample while a network trains on a weak signal."""
    steps, test_days = 200, 10_000

    def run(days: int, n_hidden: int) -> Iterator[tuple[float, float, float]]:
        y, _, forecast = (series[-days - test_days :] for series in whole)  # every run has the same test days
        best = portfolio.yearly(portfolio.returns(forecast[days:], y[days:])).sharpe
        for step in portfolio.train(rnn.init(1, n_hidden, 1), y[:days], steps=steps):
            r = portfolio.returns(portfolio.weights(step.params, y), y)
            yield portfolio.yearly(r[:days]).sharpe, portfolio.yearly(r[days:]).sharpe, best

    whole = market.simulate(25_000 + test_days, best=1.0)
    fig, ax = figure(
        "As training goes on, the Sharpe ratio in sample climbs far above what the filter earns, while the "
        "ratio out of sample falls away.",
        size=(9, 3.2),
    )
    ax.set(xlabel="training step", ylabel="yearly Sharpe ratio", xlim=(0, steps), ylim=(-0.5, 6.5))
    ax.axhline(0, color=GREY, linewidth=0.6)
    (inside,) = ax.plot([], [], color=ORANGE, label="in sample", animated=True)
    (outside,) = ax.plot([], [], "--", color=BLUE, label="out of sample", animated=True)
    (bound,) = ax.plot([], [], **TRUTH, label="the filter, out of sample", animated=True)
    ax.legend(loc="upper left", ncols=3)
    view.follow(ax)

    def draw(history: list[tuple[float, float, float]]) -> str:
        scores = np.array(history)
        inside.set_data(range(len(scores)), scores[:, 0])
        outside.set_data(range(len(scores)), scores[:, 1])
        bound.set_data((0, steps), scores[0, [2, 2]])
        return "In sample {:.2f}, out of sample {:.2f}. The filter earns {:.2f}.".format(*history[-1])

    return Trainer(
        fig,
        run,
        draw,
        pace=40,
        days=choice("training days", [2500, 5000, 10_000, 25_000], 2500),
        n_hidden=slider("hidden units", 8, 1, 16),
    )
