"""The explorers of lesson 10."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from course_lib.data import spirals
from course_lib.explore.base import Explorer, choice, explorer, slider
from course_lib.models import latent_ode
from course_lib.models.latent_ode.irregular import as_irregular, was_read
from course_lib.numerics.results import quietly
from course_lib.numerics.validate import Array
from course_lib.plots import FORWARD, PREDICTION, TRUTH, figure
from course_lib.plots.latent_odes import Fan, square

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
    data = as_irregular(new.t if new else t, new.y if new else y, clock=fit.window.clock if fit else None)
    if fit is None and len(data.t) == 1:
        cuts = range(PIECE, was_read(data.y).sum(), PIECE)
        data = as_irregular(np.split(data.t[0], cuts), np.split(data.y[0], cuts))
    with quietly():
        model = fit or (spiral_model() if new else latent_ode.fit(data.t, data.y))
    _, start, span, shared, _ = model.window
    grid = start + span * np.linspace(0, 2, 81)
    picture, truths = Fan(grid, start + span, data.y), new.truth(grid) if new else None
    order = np.random.default_rng(0).permutation(data.t.shape[1])
    doubt = "" if model.message.startswith("Converged") else f" {model.message}"

    def draw(series: int, count: int, q: str) -> str:
        times, seen = data.t[series - 1], data.y[series - 1]
        shown = np.sort(order[np.argsort(~was_read(seen)[order], kind="stable")][:count])
        shift = 0 if shared and start - span / 50 < times[0] < start + span else times[0] - start
        with quietly():  # the picture shows a fan that misses
            paths = model.sample(times[shown], seen[shown], grid + shift, n_paths=30, refine=q == "refined")
        truth = None if truths is None else truths[series - 1]
        picture.show(times[shown] - shift, seen[shown], paths, truth)
        text = f"The fan's standard deviation is {np.sqrt(paths.var(0).mean()):.2g}."
        if truth is not None:
            text += (
                f" Its mean misses the truth (black) by {np.sqrt(((paths.mean(0) - truth) ** 2).mean()):.2g}."
            )
        return text + doubt

    return Explorer(
        picture.figure,
        draw,
        count=slider("observations shown", len(order), 1, len(order)),
        series=slider("series", 1, 1, len(data.t)),
        q=choice("q", ["the encoder's", "refined"]),
    )


@explorer
def decoder() -> Explorer:
    """A state goes round a circle. Which velocity, integrated, gives the path that a bent decoder shows?"""
    t = np.linspace(0, 2 * np.pi, 401)
    z = np.column_stack([np.cos(t), np.sin(t)])
    velocity = z[:, ::-1] * [-1, 1]
    alt = "A hidden circle, and its decoded path, solid, beside the integral of a proposed velocity, dashed."
    fig, (hidden, phase, series) = figure(alt, ncols=3, size=(9, 3), width_ratios=(1, 1, 1.4))
    hidden.plot(*z.T, color=FORWARD, marker="^", markevery=[0], markersize=9)
    for ax in (hidden, phase):
        square(ax, 1.6)
    hidden.set(xlabel="$z_1$", ylabel="$z_2$", title="Hidden")
    phase.set(title="Decoded")
    series.set(xlabel="time $t$", ylabel="$y_2$", xlim=(0, t[-1]), ylim=(-1.6, 1.9), box_aspect=1 / 1.4)
    styles = TRUTH, PREDICTION | {"linewidth": 2.4}
    keys = [series.plot([], [], **style)[0] for style in styles]
    series.legend(keys, ["decoded", "integrated"], ncols=2, loc="upper center", borderaxespad=0)
    lines = [[ax.plot([], [], **style, animated=True)[0] for ax in (phase, series)] for style in styles]

    def draw(bend: float, rule: str) -> str:
        def decode(z: Array) -> Array:
            return np.column_stack([z[:, 0], z[:, 1] * (1 - bend + 2 * bend * z[:, 0])])

        y = decode(z)
        # A central difference is exact for a quadratic: this is J_φ times the velocity.
        slope = decode(velocity) if rule == "φ(f)" else (decode(z + velocity) - decode(z - velocity)) / 2
        integrated = y[0] + t[1] * (slope.cumsum(0) - (slope + slope[0]) / 2)
        for (in_plane, in_time), path in zip(lines, (y, integrated)):
            in_plane.set_data(*path.T)
            in_time.set_data(t, path[:, 1])
        crossing = " The decoded path crosses itself." if bend > 1 / 3 else ""
        return f"The largest gap between the two is {np.abs(integrated - y).max():.2f}.{crossing}"

    rule = choice("integrate", ["φ(f)", "Jacobian × f"])
    return Explorer(fig, draw, bend=slider("bend b", 0.2, 0.0, 1.0, 0.02), rule=rule)
