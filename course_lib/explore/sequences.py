"""Explorers for lesson 01."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from course_lib import data
from course_lib.explore import Explorer, explorer, follow, legend, panels, recording, slider
from course_lib.explore.series import own_or
from course_lib.models import autoregression
from course_lib.numerics.results import quietly
from course_lib.plots import ABOVE, BAND, BLUE, GREY, ORANGE, PREDICTION, TRUTH


@explorer
def be_the_forecaster() -> Explorer:
    """Forecast the sunspots by hand: last year's count, plus some of last year's change."""
    sunspots = data.sunspots()
    y, shown = sunspots.to_numpy(), sunspots.index >= 1940
    years = sunspots.index[shown].to_numpy()
    fig, ax = panels("Yearly sunspot counts, with your one-year forecasts and their band.", size=(9, 3.1))
    ax.plot(years, y[shown], **TRUTH, label="what happened")
    ax.set(xlabel="year", ylabel="sunspots", xlim=(years[0], years[-1]), ylim=(-50, 270))
    legend(ax, **ABOVE)
    follow(ax)
    scores = []

    def draw(momentum: float, spread: int) -> str:
        model = autoregression.Model(0.0, [1 + momentum, -momentum], spread**2)
        means = autoregression.predict(model, y)[shown]
        ax.plot(years, means, **PREDICTION, label="your forecast, a year before")
        ax.fill_between(years, means - 2 * spread, means + 2 * spread, **BAND, label="± 2 spreads")
        scores.append(autoregression.log_densities(model, y)[shown].mean())
        inside = np.mean(np.abs(y[shown] - means) < 2 * spread)
        best = "" if recording() else f" (your best: {max(scores):.2f})"
        return f"Score {scores[-1]:.2f}{best}. The band holds {inside:.0%} of the years."

    momentum = slider("momentum", 0.0, -0.5, 1.5, 0.05)
    return Explorer(fig, draw, momentum=momentum, spread=slider("spread", 15, 5, 80))


def _complete(y: np.ndarray, p: int) -> int:
    """How many values are there, with the p before them."""
    return int(np.isfinite(np.column_stack(autoregression.lagged(y, p))).all(axis=1).sum())


@explorer
def order(series: ArrayLike | None = None) -> Explorer:
    """AR(p) fitted to the early part of the sunspots, or of your own series, and scored on the rest."""
    times, y, labels = own_or(data.sunspots(), "sunspots", series, fewest=30)
    fewest, most, max_p = int(0.325 * len(y)), int(0.81 * len(y)), min(25, len(y) // 12)
    while max_p and (_complete(y[:fewest], max_p) < 2 * max_p + 2 or not _complete(y[most - max_p :], max_p)):
        max_p -= 1  # gaps leave too few whole windows
    orders, margin = np.arange(max_p + 1), 0.15 * (np.nanmax(y) - np.nanmin(y))

    @functools.cache
    def scores(split: int) -> np.ndarray:
        return np.array([autoregression.held_out(y, int(p), split, max_p) for p in orders])

    alt = "Left, forecasts before and after the split. Right, the score on each part against the order."
    fig, (left, right) = panels(alt, 5, 3)
    left.plot(times, y, **TRUTH | {"linewidth": 1})
    left.set(xlim=times[[0, -1]], ylim=(np.nanmin(y) - margin, np.nanmax(y) + margin))
    left.set(title="fit on the shaded part, forecast the rest", **labels)
    both = np.vstack([scores(fewest), scores(most)])
    right.set(xlabel="order $p$", ylabel="score", xlim=(-0.7, max_p + 0.7))
    right.set_ylim(max(both.min(), both.max() - 4) - 0.1, both.max() + 0.1)
    legend(right, loc="lower center", ncols=2, columnspacing=1, handlelength=1.2)
    follow(left)  # on the right, one hopeless order would flatten all the others

    def draw(p: int, split: int) -> str:
        training, held_out = scores(split).T
        with quietly():
            forecasts = autoregression.predict(autoregression.fit(y[max_p - p : split], p=p), y)
        left.axvspan(times[0], times[split], color=GREY, alpha=0.2, linewidth=0)
        left.plot(times[split:], forecasts[split:], **PREDICTION | {"linewidth": 1.3})
        right.plot(training, color=GREY, label="training")
        right.plot(held_out, color=BLUE, label="held out")
        right.plot([p, p], [training[p], held_out[p]], "o", color=ORANGE, markersize=8)
        return f"AR({p}) scores {training[p]:.2f} on the training steps, and {held_out[p]:.2f} on those held out."

    split = slider("steps before the split", fewest, fewest, most, slow=len(y) > 10_000)
    return Explorer(fig, draw, p=slider("order p", 1, 0, max_p), split=split)
