"""Explorers for lesson 01."""

import numpy as np
from numpy.typing import ArrayLike

from course_lib import data
from course_lib.explore.base import Explorer, explorer, recording, slider
from course_lib.explore.view import follow
from course_lib.models import autoregression
from course_lib.numerics.results import quietly
from course_lib.numerics.validate import as_steps
from course_lib.plots import BAND, BLUE, GREY, ORANGE, PREDICTION, TRUTH, band_corners, figure


@explorer
def be_the_forecaster() -> Explorer:
    """Forecast the sunspots by hand: last year's count, plus some of last year's change."""
    sunspots = data.sunspots()
    y, shown = sunspots.to_numpy(), sunspots.index >= 1940
    years = sunspots.index[shown].to_numpy()
    fig, ax = figure("Yearly sunspot counts, with your one-year forecasts and their band.", size=(9, 3.1))
    ax.plot(years, y[shown], **TRUTH, label="what happened")
    ax.plot([], [], **PREDICTION, label="your forecast, a year before")
    ax.fill_between([], [], **BAND, label="± 2 spreads")
    ax.set(xlabel="year", ylabel="sunspots", xlim=(years[0], years[-1]), ylim=(-50, 270))
    ax.legend(ncols=3, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    (band,) = ax.fill([years[0]], [0], **BAND, animated=True)
    (line,) = ax.plot([], [], **PREDICTION, animated=True)
    follow(ax)
    scores = []

    def draw(momentum: float, spread: int) -> str:
        model = autoregression.Model(0.0, [1 + momentum, -momentum], spread**2)
        means = autoregression.predict(model, y)[shown]
        line.set_data(years, means)
        band.set_xy(band_corners(years, means, 2 * spread))
        scores.append(autoregression.log_densities(model, y)[shown].mean())
        inside = np.mean(np.abs(y[shown] - means) < 2 * spread)
        best = "" if recording() else f" (your best: {max(scores):.2f})"
        return f"Score {scores[-1]:.2f}{best}. The band holds {inside:.0%} of the years."

    return Explorer(
        fig, draw, momentum=slider("momentum", 0.0, -0.5, 1.5, 0.05), spread=slider("spread", 15, 5, 80)
    )


def _complete(y: np.ndarray, p: int) -> int:
    """How many values are there, with the p before them."""
    return int(np.isfinite(np.column_stack(autoregression.lagged(y, p))).all(axis=1).sum())


@explorer
def order(series: ArrayLike | None = None) -> Explorer:
    """AR(p) fitted to the early part of the sunspots, or of your own series, and scored on the rest."""
    y = as_steps("series", data.sunspots() if series is None else series, 1).ravel()
    if len(y) < 30:
        raise ValueError(f"series must have at least 30 values, got {len(y)}.")
    times = data.sunspots().index.to_numpy() if series is None else np.arange(1, len(y) + 1)
    fewest, most, max_p = int(0.325 * len(y)), int(0.81 * len(y)), min(25, len(y) // 12)
    while max_p and (_complete(y[:fewest], max_p) < 2 * max_p + 2 or not _complete(y[most - max_p :], max_p)):
        max_p -= 1  # gaps leave too few whole windows
    orders, low, high = np.arange(max_p + 1), np.nanmin(y), np.nanmax(y)
    curves: dict[int, np.ndarray] = {}

    def scores(split: int) -> np.ndarray:
        if split not in curves:
            curves[split] = np.array([autoregression.held_out(y, int(p), split, max_p) for p in orders])
        return curves[split]

    alt = "Left, forecasts before and after the split. Right, the score on each part against the order."
    fig, (left, right) = figure(alt, ncols=2, size=(9, 3.2), width_ratios=(5, 3))
    left.plot(times, y, **TRUTH | {"linewidth": 1})
    left.set(xlabel="year" if series is None else "step", ylabel="sunspots" if series is None else "value")
    left.set(xlim=times[[0, -1]], ylim=(low - 0.15 * (high - low), high + 0.15 * (high - low)))
    left.set_title("fit on the shaded part, forecast the rest")
    both = np.vstack([scores(fewest), scores(most)])
    right.set(xlabel="order $p$", ylabel="score", xlim=(-0.7, max_p + 0.7))
    right.set_ylim(max(both.min(), both.max() - 4) - 0.1, both.max() + 0.1)
    right.plot([], [], color=GREY, label="training")
    right.plot([], [], color=BLUE, label="held out")
    right.legend(loc="lower center", ncols=2, columnspacing=1, handlelength=1.2)
    follow(left)  # on the right, one hopeless order would flatten all the others
    shade = left.axvspan(times[0], times[fewest], color=GREY, alpha=0.2, linewidth=0, animated=True)
    (forecast,) = left.plot([], [], **PREDICTION | {"linewidth": 1.3}, animated=True)
    (training,) = right.plot([], [], color=GREY, animated=True)
    (held_out,) = right.plot([], [], color=BLUE, animated=True)
    (here,) = right.plot([], [], "o", color=ORANGE, markersize=8, animated=True)

    def draw(p: int, split: int) -> str:
        table = scores(split)
        with quietly():
            model = autoregression.fit(y[max_p - p : split], p=p)
        shade.set_width(times[split] - times[0])
        forecast.set_data(times[split:], autoregression.predict(model, y)[split:])
        training.set_data(orders, table[:, 0])
        held_out.set_data(orders, table[:, 1])
        here.set_data([p, p], table[p])
        return f"AR({p}) scores {table[p, 0]:.2f} on the training steps, and {table[p, 1]:.2f} on those held out."

    return Explorer(
        fig,
        draw,
        p=slider("order p", 1, 0, max_p),
        split=slider("steps before the split", fewest, fewest, most),
    )
