"""The baseline of lesson 10: a plain RNN that predicts each observation from the last and the gap to it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models import rnn
from course_lib.models.latent_ode.irregular import Units, as_irregular
from course_lib.numerics import optimise
from course_lib.numerics.progress import final
from course_lib.numerics.validate import Array, as_vector


class Fit(NamedTuple):
    params: rnn.Params
    units: Units
    usual_gap: float

    def forecast(self, t: ArrayLike, y: ArrayLike, times: ArrayLike) -> Array:
        """Continue each series to later times (series, len(times), N_y), feeding back the RNN's outputs."""
        (past, seen), times = as_irregular(t, y, len(self.params.a)), as_vector("times", times)
        if times.size == 0 or times[0] < past.max() or (np.diff(times) < 0).any():
            raise ValueError("times must be in rising order, and none before the last observation.")
        paths = [self._continue(*series, times) for series in zip(past, self.units.standardise(seen))]
        return self.units.restore(np.reshape(paths, (*np.shape(t)[:-1], len(times), -1)))

    def _continue(self, t: Array, y: Array, times: Array) -> Array:
        gaps = np.diff(np.concatenate([t, times])) / self.usual_gap
        h, y_hat = rnn.forward(self.params, np.column_stack([y, gaps[: len(t)]]))
        path = [y_hat[-1]]
        for gap in gaps[len(t) :]:
            h, y_hat = rnn.forward(self.params, [np.append(path[-1], gap)], h[-1])
            path.append(y_hat[-1])
        return np.array(path)


def fit(t: ArrayLike, y: ArrayLike, n_hidden: int = 32, steps: int = 2000, seed: int = 0) -> Fit:
    """Adam on the squared error of one-step predictions, in random batches of 32 series."""
    times, seen = as_irregular(t, y)
    if not np.diff(times).any():
        raise ValueError("t must give each series at least two different times.")
    units, gaps, rng = Units.of(times, seen), np.diff(times), np.random.default_rng([seed, 1])
    seen = units.standardise(seen)
    x = np.dstack([seen[:, :-1], gaps / gaps.mean()])

    def objective(params: rnn.Params) -> tuple[float, rnn.Params]:
        rows = rng.integers(len(x), size=32)
        # Start each batch at a random point, or the RNN would count its steps and be lost after the last.
        skip = rng.integers(x.shape[1] * 3 // 4 + 1)
        return rnn.cost_and_gradient(params, x[rows, skip:], seen[rows, skip + 1 :])

    start = rnn.init(x.shape[2], n_hidden, seen.shape[2], seed)
    last = final(optimise.adam(objective, start, steps, rate=0.01, final_rate=0.001))
    return Fit(last.params, units, gaps.mean())
