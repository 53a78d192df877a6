"""The explorers of lesson 07."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from course_lib import data
from course_lib.explore.base import Explorer, explorer, slider, switch
from course_lib.explore.view import follow
from course_lib.models import kalman
from course_lib.numerics.dates import regular
from course_lib.numerics.validate import Array, as_steps
from course_lib.plots import (
    BACKWARD,
    BAND,
    FORWARD,
    GREY,
    INK,
    OBSERVED,
    ORANGE,
    PREDICTION,
    TRUTH,
    ellipse,
    figure,
)
from course_lib.plots.kalman import ribbon


@explorer
def predict_and_update() -> Explorer:
    """A cart's position and velocity, half a step of the filter at a time."""
    cart = kalman.Model(np.array([[1, 1], [0, 1]]), [1, 0], np.diag([0, 0.04]), 1, [0, 2], np.diag([4, 1]))
    truth, readings = kalman.simulate(cart, 6, seed=1)
    noise = readings[:, 0] - truth[:, 0]
    alt = "Ellipses of belief about position and velocity: a prediction shears them, and a reading narrows them."
    fig, ax = figure(alt, size=(9, 3.2))
    ax.set(xlabel="position", ylabel="velocity", xlim=(-5, 21), ylim=(-0.3, 5.6))
    (before,) = ax.plot([], [], color=GREY, linewidth=1, label="just before", animated=True)
    (now,) = ax.plot([], [], **PREDICTION, label="belief now", animated=True)
    (inside,) = ax.fill([0], [0], **BAND, animated=True)
    (strip,) = ax.fill([0], [0], color=ORANGE, alpha=0.25, linewidth=0, label="reading", animated=True)
    (state,) = ax.plot([], [], "+", color=INK, markersize=11, markeredgewidth=2, label="truth", animated=True)
    fig.legend(loc="outside upper center", ncols=4)

    def draw(half_step: int, sensor_std: float) -> str:
        x = truth[:, 0] + sensor_std * noise
        means, covs, _ = kalman.filter(cart._replace(R=sensor_std**2), x)
        beliefs = [(np.array(cart.m0), cart.P0)]
        for m, P in zip(means, covs):
            beliefs += [(m, P), (cart.A @ m, cart.A @ P @ cart.A.T + cart.Q)]
        (t, updated), (m, P) = divmod(half_step, 2), beliefs[half_step]
        before.set_data(*ellipse(*beliefs[max(half_step - 1, 0)]).T)
        now.set_data(*ellipse(m, P).T)
        inside.set_xy(ellipse(m, P))
        strip.set_xy(np.c_[x[t] + 2 * sensor_std * np.array([-1, 1, 1, -1]), [-1, -1, 6, 6]])
        strip.set_visible(bool(updated))
        state.set_data(*truth[t, :, None])
        move = "update" if updated else "predict" if t else "prior"
        position, velocity = np.sqrt(P.diagonal())
        return f"Step {t + 1}, {move}. Standard deviations: position {position:.2f}, velocity {velocity:.2f}."

    return Explorer(
        fig,
        draw,
        half_step=slider("half step", 3, 0, 11),
        sensor_std=slider("sensor noise √R", 0.5, 0.1, 3.0, log=True),
    )


def times_and_values(series: Any) -> tuple[Array, Array]:
    """One series that an explorer can fit, and its times: its own rising numbers, or else the steps."""
    series = regular(series, "series")
    x = as_steps("series", series, 1)[:, 0]
    if np.count_nonzero(~np.isnan(x)) < 3:
        raise ValueError("series has too few observations: at least 3 are needed.")
    if np.nanmin(x) == np.nanmax(x):
        raise ValueError("series is constant, so there is nothing to fit.")
    numbered = isinstance(series, pd.Series) and series.index.dtype.kind in "iuf"
    numbered = numbered and series.index.is_monotonic_increasing
    return (series.index.to_numpy(float) if numbered else np.arange(1.0, len(x) + 1)), x


def fit_level(x: Array, ratio: float) -> tuple[kalman.Model, float]:
    """The likeliest local level with Q = ratio × R, and log p(later readings | the first).

    Scaling every covariance by c leaves the innovations alone and scales their variances, so the best c is
    the mean squared standardised innovation. The first reading only sets the level.
    """
    means, covs, _ = kalman.filter(kalman.Model(1, 1, ratio, 1, np.nanmean(x), 1e12), x)
    later = np.flatnonzero(~np.isnan(x))[1:]
    v, V = x[later] - means[later - 1, 0], covs[later - 1, 0, 0] + ratio + 1
    R = np.mean(v**2 / V)
    loglik = -np.sum(np.log(2 * np.pi * R * V) + 1) / 2
    return kalman.Model(1, 1, ratio * R, R, np.nanmean(x), 1e12 * R), loglik


@explorer
def level(series: ArrayLike | None = None) -> Explorer:
    """A local level, fitted anew for each ratio Q/R. By default the series is the Nile."""
    t, x = times_and_values(data.nile() if series is None else series)
    first = np.isfinite(x).argmax()  # before it, the filter knows nothing
    ratios = np.logspace(-4, 2, 49)
    alt = "Left, a series and its estimated level. Right, the log-likelihood against the ratio of Q to R."
    fig, (left, right) = figure(alt, ncols=2, size=(9, 3.2), width_ratios=(5, 2))
    left.plot(t, x, **OBSERVED)
    left.margins(y=0.1)
    xlabel, ylabel = ("year", "flow ($10^8$ m³)") if series is None else ("time", "value")
    left.set(xlabel=xlabel, ylabel=ylabel, xlim=left.get_xlim(), ylim=left.get_ylim())
    right.semilogx(ratios, [fit_level(x, ratio)[1] for ratio in ratios], **TRUTH)
    right.set(xlabel="$Q/R$", ylabel="log-likelihood")
    follow(left)
    (band,) = left.fill([t[0]], [0], **BAND, animated=True)
    (line,) = left.plot([], [], **PREDICTION, animated=True)
    (dot,) = right.plot([], [], "o", markersize=8, animated=True)

    def draw(ratio: float, hindsight: bool) -> str:
        model, loglik = fit_level(x, ratio)
        means, covs, _ = (kalman.smooth if hindsight else kalman.filter)(model, x)
        band.set_xy(ribbon(t[first:], means[first:], covs[first:]))
        line.set_data(t[first:], means[first:, 0])
        dot.set_data([ratio], [loglik])
        for artist in (band, line, dot):
            artist.set_color(BACKWARD if hindsight else FORWARD)
        return f"Best fit at this ratio: Q = {model.Q:.5g}, R = {model.R:.5g}. Log-likelihood {loglik:.2f}."

    return Explorer(fig, draw, ratio=slider("Q/R", 1.0, 1e-4, 100.0, log=True), hindsight=switch("smooth"))
