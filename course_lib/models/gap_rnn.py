"""The baseline of lesson 10: a plain RNN that predicts each observation from the last and the gap to it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models import rnn
from course_lib.models.latent_ode.irregular import Window, was_read
from course_lib.numerics import optimise
from course_lib.numerics.progress import final, reported
from course_lib.numerics.results import concluded, summary, verdict
from course_lib.numerics.self_check import Check, check_errors
from course_lib.numerics.validate import Array, Seed, as_count, as_rng

RESTART, SETTLED = 200, 0.03  # steps, and the share of the squared error that they may remove


@dataclass(frozen=True, repr=False)
class Fit:
    params: rnn.Params
    window: Window
    usual_gap: float
    converged: bool
    message: str
    check: Check

    def __repr__(self) -> str:
        return summary("RNN that is told the gaps", self.message, {"hidden units": len(self.params.c)})

    def forecast(self, t: ArrayLike, y: ArrayLike, times: ArrayLike) -> Array:
        """Continue each series to later times (series, len(times), N_y), feeding back the RNN's outputs."""
        t, y, _, shape = self.window.read(t, y)
        when = self.window.times(times)
        if when[0] < t.max() or (np.diff(when) < 0).any():
            raise ValueError("times must be in rising order, and none before the last observation.")
        read = was_read(y)
        if not read[:, 0].all():
            raise ValueError("y must hold a reading in each series.")
        a, b, c, d, e = self.params
        h = np.zeros((len(t), len(c)))
        for n, gap in enumerate(np.diff(np.where(read, t, when[0]), append=when[0]).T / self.usual_gap):
            h = np.where(read[:, n, None], np.tanh(c + h @ d.T + np.c_[np.nan_to_num(y[:, n]), gap] @ e.T), h)
        path = [a + h @ b.T]
        for gap in np.diff(when) / self.usual_gap:
            h = np.tanh(c + h @ d.T + np.c_[path[-1], np.full(len(h), gap)] @ e.T)
            path.append(a + h @ b.T)
        return self.window.units.restore(np.stack(path, axis=1)).reshape(*shape, len(when), -1)


def fit(
    t: ArrayLike, y: ArrayLike, n_hidden: int = 32, steps: int = 2000, seed: Seed = 0, progress: bool = True
) -> Fit:
    """Adam on the squared error of one-step predictions, in random batches. t and y are as for `latent_ode`."""
    window, t, y = Window.of(t, y)
    steps = as_count("steps", steps, minimum=0)
    rng = as_rng(seed, 1)
    usual_gap = np.diff(t)[was_read(y)[:, 1:]].mean()
    x = np.dstack([np.nan_to_num(y[:, :-1]), np.diff(t) / usual_gap])
    targets = y[:, 1:]

    def objective(params: rnn.Params) -> tuple[float, rnn.Params]:
        # Start each batch at a random point, or the RNN would count its steps and be lost after the last.
        batch = rng.integers(len(x), size=32), slice(rng.integers(x.shape[1] * 3 // 4 + 1), None)
        wanted = targets[batch]
        if np.isnan(wanted).any():  # a missing target is met exactly, and so teaches nothing
            wanted = np.where(np.isnan(wanted), rnn.predict(params, x[batch]), wanted)
        return rnn.cost_and_gradient(params, x[batch], wanted)

    start = rnn.init(x.shape[2], n_hidden, y.shape[2], int(rng.integers(2**32)))
    training = optimise.adam(objective, start, steps, rate=0.01, final_rate=0.001)
    params = final(reported(training, "Fitting", steps + 1, progress)).params
    restarted = final(optimise.adam(objective, params, RESTART, rate=0.003, final_rate=0.001)).params
    errors, later = (targets - rnn.predict(one, x) for one in (params, restarted))
    gain = 1 - np.nansum(later**2) / np.nansum(errors**2)
    check = check_errors(errors / np.sqrt(np.nanmean(errors**2, axis=(0, 1))))
    converged = bool(gain < SETTLED)
    stopped = f"{RESTART} more steps remove {max(gain, 0):.0%} of the squared error"
    message = verdict(converged, stopped if converged else f"{stopped}. Raise steps", check.message)
    return concluded(Fit(params, window, usual_gap, converged, message, check))
