"""The explorers of lesson 05: what trading costs do to a strategy, and how a network fools itself."""

import functools
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from course_lib.data import market
from course_lib.explore import Explorer, Trainer, choice, explorer, follow, legend, panels, slider, switch
from course_lib.models import portfolio, rnn
from course_lib.numerics import dates
from course_lib.numerics.progress import final
from course_lib.numerics.validate import Array, as_series
from course_lib.plots import BLUE, GREY, ORANGE, TRUTH
from course_lib.plots.costs import mark_split


@explorer
def trading_cost(y: ArrayLike | None = None) -> Explorer:
    """Equity curves as trading gets dearer. y is (days, assets) daily returns; its first half trains."""
    y = market.simulate(5000, best=3.9).y if y is None else dates.in_order(y, "y")
    returns = as_series("y", y, missing=True)
    T, N = returns.shape
    split = T // 2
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
    top = 1.1 * np.abs(equity(portfolio.returns(naive, returns))).max()
    alt = (
        "Left: cumulative returns of a network that ignores trading costs, one trained with them, and equal "
        "weights, in and out of sample. Right: the two networks' weights on the first test days."
    )
    fig, (left, right) = panels(alt, 2, 1)
    days = np.arange(T)
    shown = slice(split, min(split + 150, T))
    mark_split(left, 0, split, T)
    left.set(xlabel="day", ylabel="profit, in yearly st. deviations", ylim=(-0.35 * top, top))
    right.set(xlabel="day", xlim=(split, shown.stop))
    right.set(ylabel="weight of the first asset", ylim=(-1.05 / N, 1.05 / N))
    right.plot(days[shown], naive[shown, 0], color=ORANGE, linewidth=1.2)
    legend(left, loc="upper left")
    follow(left)
    styles = {"equal weights": GREY, "trained without costs": ORANGE, "trained with costs": BLUE}
    stride = slice(None, None, 1 + T // 600)  # no more points than pixels

    def draw(basis_points: int, head_start: bool) -> str:
        kappa = basis_points / 10_000
        aware = portfolio.weights(trained(kappa, head_start), returns)
        right.plot(days[shown], aware[shown, 0], color=BLUE)
        scores = []
        for (name, colour), w in zip(styles.items(), (np.full((T, N), 1 / N), naive, aware)):
            r = portfolio.returns(w, returns, kappa)
            left.plot(days[stride], equity(r)[stride], color=colour, label=name)
            scores.append(f"{name} {portfolio.yearly(r[split:])}")
        return f"Sharpe ratio out of sample: {'; '.join(scores)}."

    cost = slider("κ, basis points", 20, 0, 100, 2, slow=True)  # each position trains a network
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
    alt = "In sample the Sharpe ratio climbs far above what the filter earns. Out of sample it falls away."
    fig, ax = panels(alt)
    ax.set(xlabel="training step", ylabel="yearly Sharpe ratio", xlim=(0, steps), ylim=(-0.5, 6.5))
    ax.axhline(0, color=GREY, linewidth=0.6)
    legend(ax, loc="upper left", ncols=3)
    follow(ax)

    def draw(history: list[tuple[float, float, float]]) -> str:
        inside, outside, best = zip(*history)
        ax.plot(inside, color=ORANGE, label="in sample")
        ax.plot(outside, "--", color=BLUE, label="out of sample")
        ax.axhline(best[0], **TRUTH, label="the filter, out of sample")
        return f"In sample {inside[-1]:.2f}, out of sample {outside[-1]:.2f}. The filter earns {best[0]:.2f}."

    days = choice("training days", [2500, 5000, 10_000, 25_000])
    return Trainer(fig, run, draw, pace=40, days=days, n_hidden=slider("hidden units", 8, 1, 16))
