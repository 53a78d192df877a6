"""`rnn.fit`: lesson 05's Gaussian network, with what it needs to be trusted on a small, real data set.

A linear regression comes first, since tanh units cannot follow a trend. Networks learn a correction to it,
and a spread. Each is blind to one block of the targets, so every target has an honest forecast. Those
forecasts choose the weight decay, and test the bands. The networks' forecasts are then averaged.
"""

import warnings
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from course_lib.models.rnn.passes import Params, backward_pass, forward_pass, init, unstacked
from course_lib.models.rnn.regression import Regression, regress
from course_lib.models.rnn.windowed import is_several
from course_lib.numerics import dates
from course_lib.numerics.labels import alike, by_name, columns_of
from course_lib.numerics.lbfgs import lbfgs
from course_lib.numerics.limits import require_memory
from course_lib.numerics.optimise import Step
from course_lib.numerics.prediction import Dated
from course_lib.numerics.progress import final, reported
from course_lib.numerics.results import FitWarning, concluded, summary, verdict
from course_lib.numerics.self_check import Check, check_errors
from course_lib.numerics.validate import Array, Seed, as_count, as_rng, as_series

DECAYS = (1.5, 8.0, 40.0, 200.0)  # the precisions that we try for the weights' Gaussian prior
SPREAD_DECAY = 100.0  # the least for the spread's output weights, which would shrink onto a few lucky targets
BLOCKS = 4
PATIENCE, GAIN = 20, 1e-3  # a search ends when so many steps gain under so many nats a target


@dataclass(frozen=True, repr=False)
class Fit:
    """A Gaussian forecast of y_t from x_1, …, x_t. `mean` and `std` are those of the training data."""

    networks: list[Params]
    decay: float
    widening: Array  # (N_y,): how much larger the held-out errors were than the networks expected
    regression: Regression
    flat: bool  # whether y had shape (T,)
    columns: list[Any]  # the names of the inputs, if they had any
    check: Check  # of the held-out errors
    converged: bool
    message: str
    mean: Any = None
    std: Any = None

    def predict(self, x: Any) -> Any:
        """A `Prediction` with `.mean` and `.std` for each row of x, or a list of them for several sequences."""
        given = [dates.regular(by_name(one, self.columns)) for one in _sequences(x)]
        rows = [as_series("x", one, len(self.regression.pace), missing=True) for one in given]
        for j in self.regression.untried(batch := _padded(rows)):
            name = self.columns[j] if self.columns else j
            message = f"Input {name} never changed in training, so the forecast and its band ignore that it has now."
            warnings.warn(message, FitWarning, stacklevel=2)
        u, linear, guessed = self.regression.read(batch)
        means, stds = np.stack([_gaussian(forward_pass(net, u)[1], guessed) for net in self.networks], axis=1)
        # Where the networks disagree by more than their held-out errors allow for, the band is wider still.
        noise = np.mean(stds**2, axis=0)
        std = np.sqrt(np.maximum(self.widening**2 * noise, noise + means.var(axis=0)))
        units = self.regression.errors
        parts = (
            linear + units.restore(means.mean(axis=0)),
            units.scale * std * self.regression.swollen(linear),
        )
        each = list(map(Dated, *(_cut(part[..., 0] if self.flat else part, rows) for part in parts)))
        for made, one in zip(each, given):
            if isinstance(one, pd.Series | pd.DataFrame):
                made.dated = [(pd.Series if self.flat else pd.DataFrame)(part, one.index) for part in made]
        return each if is_several(x) else each[0]

    def log_densities(self, x: Any, y: Any) -> Any:
        """log p(y_t | x_1, …, x_t) for each step, in the units of y. NaN where y_t is missing."""
        pairs = zip(*_examples(x, y, self.columns))
        each = [self.predict(inputs).log_densities(targets) for inputs, targets in pairs]
        return each if is_several(x) else each[0]

    def __repr__(self) -> str:
        rows = {"weight decay": self.decay, "bands widened by": self.widening}
        return summary(f"{BLOCKS} Gaussian RNNs of {len(self.networks[0].c)} units", self.message, rows)


def fit(
    x: Any, y: Any, n_hidden: int = 8, *, max_iter: int = 1000, seed: Seed = 0, progress: bool = True
) -> Fit:
    """Learn the density of y_t from x_1, …, x_t, in the data's own units. NaN is missing, in x or in y.

    x and y are (T,), (T, N), (sequences, T, N) or lists of sequences. To forecast a series one step ahead,
    let x be the series shifted by one. `max_iter` limits each search by L-BFGS.
    """
    n_hidden = as_count("n_hidden", n_hidden, maximum=1000)
    max_iter = as_count("max_iter", max_iter)
    columns = columns_of(_sequences(x)[0])
    xs, ys = _examples(x, y, columns)
    inputs, targets = _padded(xs), _padded(ys)
    seen = np.isfinite(targets)
    if seen.sum(axis=(0, 1)).min() < 12 or (np.nanmax(targets, (0, 1)) == np.nanmin(targets, (0, 1))).any():
        raise ValueError("Each column of y needs at least 12 values that are not missing, and must vary.")
    size = n_hidden + 5 * inputs.shape[2]
    require_memory(3 * size * inputs[..., 0].size + 200 * size * n_hidden, "This network", "Use fewer units.")
    regression, errors = regress(inputs, targets)
    u, _, guessed = regression.read(inputs)
    # The searches magnify the last digits, in which alone other units differ.
    u, errors, guessed = u.round(8), errors.round(8), guessed.round(8)
    rank = seen.swapaxes(0, 1).reshape(-1, seen.shape[2]).cumsum(axis=0)  # sequence after sequence
    block = ((rank - 1) * BLOCKS // rank[-1]).reshape(len(ys), len(seen), -1).swapaxes(0, 1)
    rng = as_rng(seed)
    starts = [init(u.shape[2], n_hidden, 2 * seen.shape[2], rng) for _ in range(BLOCKS)]
    starts = [start._replace(c=rng.normal(0, 0.5, n_hidden)) for start in starts]  # or tanh has no even part

    # A long memory is found only under a weak decay, and then bears a strong one: so down afresh, then up.
    trials = []
    for n, decay in enumerate(DECAYS[::-1] + DECAYS[1:]):
        ends = []
        mean, std = np.ones((2, *errors.shape))
        for k, start in enumerate(starts):
            steps = _descend(start, u, np.where(block == k, np.nan, errors), guessed, decay, max_iter)
            ends.append(final(reported(steps, f"Weight decay {decay:g}, network {k + 1}", None, progress)))
            held_out = _gaussian(forward_pass(ends[k].params, u)[1], guessed)
            mean, std = np.where(block == k, held_out, (mean, std))
        z = (errors - mean) / std
        widening = np.sqrt(np.nanmean(z * z, axis=(0, 1))).clip(1)
        z /= widening
        trials.append((np.nansum(z * z / 2 + np.log(widening * std)), ends, decay, widening, z))
        if n >= len(DECAYS) - 1:
            starts = [end.params for end in ends]
    _, ends, decay, widening, z = min(trials, key=lambda trial: trial[0])
    check = check_errors(_cut(z, ys))
    converged = all(end.iteration < max_iter for end in ends)
    stopped = "the cost " + ("stopped falling" if converged else f"still fell at max_iter = {max_iter}")
    message = verdict(converged, stopped, check.message)
    networks, flat = [end.params for end in ends], np.ndim(_sequences(y)[0]) == 1
    result = Fit(networks, decay, widening, regression, flat, columns, check, converged, message)
    means, stds = map(list, zip(*result.predict(xs)))
    one = slice(None) if is_several(x) else 0
    return concluded(replace(result, mean=means[one], std=stds[one]))


def _descend(
    start: Params, x: Array, y: Array, guessed: Array, decay: float, max_iter: int
) -> Iterator[Step]:
    """L-BFGS on −log p of the targets that are there and of the weights, for each target."""
    seen = np.isfinite(y)
    weight = seen / seen.sum()
    on_outputs = np.repeat([decay, max(decay, SPREAD_DECAY)], y.shape[2])[:, None]
    priors = [precision / seen.sum() for precision in (0.0, on_outputs, decay, decay, decay)]
    y = np.where(seen, y, 0.0)

    @np.errstate(all="ignore")  # the line search steps back from an overflow
    def objective(params: Params) -> tuple[float, Params]:
        u, y_hat = forward_pass(params, x)
        mean, std = _gaussian(y_hat, guessed)
        z = (y - mean) / std
        dC_dy_hat = np.dstack([-weight * z / std, weight * (1 - z * z) * (1 - guessed / std**2)])
        pulls = list(map(np.multiply, priors, params))
        cost = np.vdot(weight, z * z / 2 + np.log(std)) + sum(map(np.vdot, pulls, params)) / 2
        return float(cost), Params(*map(np.add, unstacked(*backward_pass(params, u, dC_dy_hat)), pulls))

    costs: deque[float] = deque(maxlen=PATIENCE + 1)
    for step in lbfgs(objective, start, max_iter):
        yield step
        costs.append(step.cost)
        if len(costs) > PATIENCE and costs[0] - step.cost < GAIN:
            return


def _gaussian(y_hat: Array, guessed: Array) -> tuple[Array, Array]:
    mean, log_std = np.split(y_hat, 2, axis=2)
    return mean, np.sqrt(np.exp(2 * log_std) + guessed)


def _sequences(value: Any) -> list[Any]:
    return list(value) if is_several(value) else [value]


def _examples(x: Any, y: Any, columns: list[Any]) -> tuple[list[Array], list[Array]]:
    """Each sequence's inputs and targets, matched by date if they have dates."""
    if len(_sequences(x)) != len(_sequences(y)):
        raise ValueError(f"x holds {len(_sequences(x))} sequences, and y holds {len(_sequences(y))}.")
    xs: list[Array] = []
    ys: list[Array] = []
    for inputs, targets in map(dates.aligned, _sequences(x), alike(_sequences(y))):
        xs.append(as_series("x", by_name(inputs, columns), xs[0].shape[1] if xs else None, missing=True))
        ys.append(as_series("y", targets, ys[0].shape[1] if ys else None, missing=True))
        if len(xs[-1]) != len(ys[-1]):
            raise ValueError(f"y must have a row for each of x's {len(xs[-1])} steps, got {len(ys[-1])}.")
    return xs, ys


def _padded(sequences: list[Array]) -> Array:
    shape = max(map(len, sequences)), len(sequences), sequences[0].shape[1]
    require_memory(8 * int(np.prod(shape)), "These sequences", "Cut the longest into pieces.")
    batch = np.full(shape, np.nan)
    for s, sequence in enumerate(sequences):
        batch[: len(sequence), s] = sequence
    return batch


def _cut(batch: Array, sequences: list[Array]) -> list[Array]:
    return [batch[: len(one), s] for s, one in enumerate(sequences)]
