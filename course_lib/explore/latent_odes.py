"""The explorers of lesson 10."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.data import spirals
from course_lib.explore import Explorer, choice, explorer, legend, panels, slider
from course_lib.explore.series import timed
from course_lib.models import latent_ode
from course_lib.models.latent_ode.irregular import as_irregular, was_read
from course_lib.numerics.labels import each_by_name
from course_lib.numerics.results import quietly
from course_lib.numerics.validate import Array
from course_lib.plots import BLUE, FORWARD, GREY, OBSERVED, PREDICTION, TRUTH, lines
from course_lib.plots.latent_odes import square

PIECE = 12  # readings


@functools.cache
def spiral_model() -> latent_ode.Fit:
    """The lesson's model, trained when it is first asked for."""
    training = spirals.noisy(500)
    return latent_ode.fit(training.t, training.y)


@explorer
def fan(
    fit: latent_ode.Fit | None = None, t: ArrayLike | None = None, y: ArrayLike | None = None
) -> Explorer:
    """Paths drawn from q, given more and more of a series: new spirals, or your own t and y.

    Without a `fit`, it first trains one, which takes a few seconds; a lone series is cut into pieces for that.
    """
    new = spirals.noisy(10, seed=1) if t is None and y is None else None
    t, y = (new.t, new.y) if new else timed(t, y)
    y = each_by_name(y, fit.window.columns) if fit else y
    data = as_irregular(t, y, clock=fit.window.clock if fit else None)
    if fit is None and len(data.t) == 1:
        cuts = range(PIECE, was_read(data.y).sum(), PIECE)
        data = as_irregular(np.split(data.t[0], cuts), np.split(data.y[0], cuts))
    with quietly():
        model = fit or (spiral_model() if new else latent_ode.fit(data.t, data.y))
    _, start, span, shared, *_ = model.window
    grid = start + span * np.linspace(0, 2, 81)
    truths = new.truth(grid) if new else None
    order = np.random.default_rng(0).permutation(data.t.shape[1])
    doubt = "" if model.message.startswith("Converged") else f" {model.message}"

    alt = "A fan of sampled paths passes through the observations and widens beyond them."
    fig, (ax, phase) = panels(alt, 2.2, 1)
    low, high = np.nanmin(data.y, axis=(0, 1)), np.nanmax(data.y, axis=(0, 1))
    limits = np.c_[low - 0.1 * (high - low), high + 0.1 * (high - low)]
    ax.axvspan(start + span, grid[-1], color=GREY, alpha=0.1, linewidth=0)
    ax.text(0.75, 0.93, "beyond all the data", ha="center", transform=ax.transAxes)
    ax.set(xlabel="time $t$", ylabel=f"$y_{{{len(low)}}}$", xlim=grid[[0, -1]], ylim=limits[-1])
    phase.set(xlabel="$y_1$", ylabel="$y_2$", xlim=limits[0], ylim=limits[-1], box_aspect=1)
    phase.set_visible(len(low) == 2)

    def show(t: Array, y: Array, **style: Any) -> None:
        ax.plot(t, y[:, -1], **style)
        if phase.get_visible():
            phase.plot(*y.T, **style)

    def draw(series: int, count: int, q: str) -> str:
        times, seen = data.t[series - 1], data.y[series - 1]
        shown = np.sort(order[np.argsort(~was_read(seen)[order], kind="stable")][:count])
        shift = 0 if shared and start - span / 50 < times[0] < start + span else times[0] - start
        with quietly():  # the picture shows a fan that misses
            paths = model.sample(times[shown], seen[shown], grid + shift, n_paths=30, refine=q == "refined")
        lines(ax, [np.c_[grid, path[:, -1]] for path in paths], color=BLUE, alpha=0.25, linewidth=1)
        lines(phase, paths if phase.get_visible() else [], color=BLUE, alpha=0.25, linewidth=1)
        text = f"The fan's standard deviation is {np.sqrt(paths.var(0).mean()):.2g}."
        if truths is not None:
            show(grid, truths[series - 1], **TRUTH)
            miss = np.sqrt(np.mean((paths.mean(0) - truths[series - 1]) ** 2))
            text += f" Its mean misses the truth (black) by {miss:.2g}."
        show(times[shown] - shift, seen[shown], **OBSERVED | {"markersize": 7}, markeredgecolor="white")
        return text + doubt

    count = slider("observations shown", len(order), 1, len(order))
    q = choice("q", ["the encoder's", "refined"])
    return Explorer(fig, draw, count=count, series=slider("series", 1, 1, len(data.t)), q=q)


@explorer
def decoder() -> Explorer:
    """A state goes round a circle. Which velocity, integrated, gives the path that a bent decoder shows?"""
    t = np.linspace(0, 2 * np.pi, 401)
    z = np.column_stack([np.cos(t), np.sin(t)])
    velocity = z[:, ::-1] * [-1, 1]
    alt = "A hidden circle, and its decoded path, solid, beside the integral of a proposed velocity, dashed."
    fig, (hidden, phase, series) = panels(alt, 1, 1, 1.4, size=(9, 3))
    hidden.plot(*z.T, color=FORWARD, marker="^", markevery=[0], markersize=9)
    for ax in (hidden, phase):
        square(ax, 1.6)
    hidden.set(xlabel="$z_1$", ylabel="$z_2$", title="Hidden")
    phase.set(title="Decoded")
    series.set(xlabel="time $t$", ylabel="$y_2$", xlim=(0, t[-1]), ylim=(-1.6, 1.9), box_aspect=1 / 1.4)
    legend(series, ncols=2, loc="upper center", borderaxespad=0)

    def draw(bend: float, rule: str) -> str:
        def decode(z: Array) -> Array:
            return np.column_stack([z[:, 0], z[:, 1] * (1 - bend + 2 * bend * z[:, 0])])

        y = decode(z)
        # A central difference is exact for a quadratic: this is J_φ times the velocity.
        slope = decode(velocity) if rule == "φ(f)" else (decode(z + velocity) - decode(z - velocity)) / 2
        integrated = y[0] + t[1] * (slope.cumsum(0) - (slope + slope[0]) / 2)
        dashed = PREDICTION | {"linewidth": 2.4}
        for path, style, label in ((y, TRUTH, "decoded"), (integrated, dashed, "integrated")):
            phase.plot(*path.T, **style)
            series.plot(t, path[:, 1], **style, label=label)
        crossing = " The decoded path crosses itself." if bend > 1 / 3 else ""
        return f"The largest gap between the two is {np.abs(integrated - y).max():.2f}.{crossing}"

    rule = choice("integrate", ["φ(f)", "Jacobian × f"])
    return Explorer(fig, draw, bend=slider("bend b", 0.2, 0.0, 1.0, 0.02), rule=rule)
