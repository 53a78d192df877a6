"""The explorers of lesson 07."""

import numpy as np
from numpy.typing import ArrayLike

from course_lib import data, plots
from course_lib.explore import Explorer, explorer, follow, legend, panels, slider, switch
from course_lib.explore.series import own_or
from course_lib.models import kalman
from course_lib.numerics.validate import Array
from course_lib.plots import BACKWARD, BAND, BLUE, GREY, INK, OBSERVED, ORANGE, PREDICTION, TRUTH


@explorer
def predict_and_update() -> Explorer:
    """A cart's position and velocity, half a step of the filter at a time."""
    cart = kalman.Model(np.array([[1, 1], [0, 1]]), [1, 0], np.diag([0, 0.04]), 1, [0, 2], np.diag([4, 1]))
    truth, readings = kalman.simulate(cart, 6, seed=1)
    noise = readings[:, 0] - truth[:, 0]
    alt = "Ellipses of belief about position and velocity: a prediction shears them, and a reading narrows them."
    fig, ax = panels(alt)
    ax.set(xlabel="position", ylabel="velocity", xlim=(-5, 21), ylim=(-0.3, 5.6))
    legend(fig, loc="outside upper center", ncols=4)

    def draw(half_step: int, sensor_std: float) -> str:
        x = truth[:, 0] + sensor_std * noise
        means, covs, _ = kalman.filter(cart._replace(R=sensor_std**2), x)
        beliefs = [(np.array(cart.m0), cart.P0)]
        for m, P in zip(means, covs):
            beliefs += [(m, P), (cart.A @ m, cart.A @ P @ cart.A.T + cart.Q)]
        (t, updated), (m, P) = divmod(half_step, 2), beliefs[half_step]
        ax.plot(*plots.ellipse(*beliefs[max(half_step - 1, 0)]).T, color=GREY, lw=1, label="just before")
        ax.plot(*plots.ellipse(m, P).T, **PREDICTION, label="belief now")
        ax.fill(*plots.ellipse(m, P).T, **BAND)
        if updated:
            strip = x[t] - 2 * sensor_std, x[t] + 2 * sensor_std
            ax.axvspan(*strip, color=ORANGE, alpha=0.25, linewidth=0, label="reading")
        ax.plot(*truth[t], "+", color=INK, markersize=11, markeredgewidth=2, label="truth")
        move = "update" if updated else "predict" if t else "prior"
        position, velocity = np.sqrt(P.diagonal())
        return f"Step {t + 1}, {move}. Standard deviations: position {position:.2f}, velocity {velocity:.2f}."

    noise_level = slider("sensor noise √R", 0.5, 0.1, 3.0, log=True)
    return Explorer(fig, draw, half_step=slider("half step", 3, 0, 11), sensor_std=noise_level)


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
    t, x, labels = own_or(data.nile(), "flow ($10^8$ m³)", series)
    first = np.isfinite(x).argmax()  # before it, the filter knows nothing
    ratios = np.logspace(-4, 2, 49)
    alt = "Left, a series and its estimated level. Right, the log-likelihood against the ratio of Q to R."
    fig, (left, right) = panels(alt, 5, 2)
    left.plot(t, x, **OBSERVED)
    left.set(ymargin=0.1, **labels)
    right.semilogx(ratios, [fit_level(x, ratio)[1] for ratio in ratios], **TRUTH)
    right.set(xlabel="$Q/R$", ylabel="log-likelihood")
    follow(left)

    def draw(ratio: float, hindsight: bool) -> str:
        model, loglik = fit_level(x, ratio)
        means, covs, _ = (kalman.smooth if hindsight else kalman.filter)(model, x)
        colour = BACKWARD if hindsight else BLUE
        plots.band(left, t[first:], means[first:, 0], np.sqrt(covs[first:, 0, 0]), color=colour)
        right.plot(ratio, loglik, "o", color=colour, markersize=8)
        return f"Best fit at this ratio: Q = {model.Q:.5g}, R = {model.R:.5g}. Log-likelihood {loglik:.2f}."

    return Explorer(fig, draw, ratio=slider("Q/R", 1.0, 1e-4, 100.0, log=True), hindsight=switch("smooth"))
