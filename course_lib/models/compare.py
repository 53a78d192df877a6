"""Which forecaster is better, by how much, and are its bands honest? Lesson 08 holds a contest."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.fft import dct
from scipy.special import ndtri, stdtrit

from course_lib.numerics.dates import aligned, matched, step_of
from course_lib.numerics.prediction import Prediction
from course_lib.numerics.self_check import ljung_box
from course_lib.numerics.validate import as_array, as_count, as_steps, as_vector

FEWEST = 10  # steps from which to compare


class Difference(NamedTuple):
    mean: float
    error: float  # its standard error

    def __repr__(self) -> str:
        return f"{self.mean:+.3f} ± {self.error:.3f}"


def difference(a: ArrayLike, b: ArrayLike) -> Difference:
    """The mean of a − b over the steps that have both scores, with an error that allows for runs and skew.

    The error of a mean depends on the power in the slowest waves. We take out an AR(1), so that the spectrum
    is nearly flat, measure that power from the first few cosines, and put the AR(1) back.
    """
    a, b = aligned(a, b)
    a = as_vector("a", a, missing=True)
    d = a - as_vector("b", b, len(a), missing=True)
    d = d[~np.isnan(d)]
    n = len(d)
    if n < FEWEST:
        raise ValueError(f"a and b have only {n} scored steps in common; at least {FEWEST} are needed.")
    e = d - d.mean()
    rho = min(float(e[1:] @ e[:-1] / (e @ e or 1.0)) * (1 + 3 / n) + 1 / n, 1 - 1 / n)  # less its known bias
    waves = max(int(0.4 * n ** (2 / 3)), 4)
    power = np.mean(dct(e[1:] - rho * e[:-1], norm="ortho")[1 : waves + 1] ** 2) / (1 - rho) ** 2
    t = stdtrit(waves, 0.975)  # so that two errors hold 95%, though the power is rough
    # A sample that lacks its long tail has both the wrong mean and too small a spread (Cornish-Fisher).
    skew = np.mean((e / (e.std() or 1.0)) ** 3)
    arm = t + abs(skew) * (2 * t**2 + 1) / (6 * np.sqrt(n))
    return Difference(float(d.mean()), float(arm / ndtri(0.975) * np.sqrt(power / n)))


def table(x: ArrayLike, predictions: Mapping[str, tuple[ArrayLike, ArrayLike]], split: int) -> pd.DataFrame:
    """Judge one-step predictions (mean, std) of the whole of x, by models that were fitted to x[:split].

    All are scored on the same later steps. Gains are over the first, so name the baseline first.
    """
    rows = as_steps("x", x, 1)[:, 0]
    first = step_of(x, as_count("split", split, minimum=0, maximum=np.shape(x)[0] - 1))
    if not predictions:
        raise ValueError("predictions is empty: pass {name: (mean, std)} for each forecaster.")
    checked = {name: _checked(name, prediction, x, len(rows)) for name, prediction in predictions.items()}
    scores = np.array([prediction.log_densities(rows)[first:] for prediction in checked.values()])
    shared = ~np.isnan(scores).any(axis=0)
    if shared.sum() < FEWEST:
        raise ValueError(f"Only {shared.sum()} steps after the split have a reading and every prediction.")
    lines = {}
    for (name, prediction), score in zip(checked.items(), scores):
        z = np.where(shared, prediction.residuals(rows)[first:], np.nan)
        gain, error = difference(score[shared], scores[0, shared])
        lines[name] = {
            "score": score[shared].mean(),
            "gain": gain,
            "± error": error,
            "in 95% band": np.mean(np.abs(z[shared]) < ndtri(0.975)),
            "error size": np.sqrt(np.mean(z[shared] ** 2)),
            "Ljung-Box p": ljung_box(z, min(10, int(shared.sum()) // 5))[-1],
        }
    return pd.DataFrame(lines).T.rename_axis(columns=f"{shared.sum()} steps")


def _checked(name: str, prediction: tuple[ArrayLike, ArrayLike], x: ArrayLike, steps: int) -> Prediction:
    if not isinstance(prediction, tuple | list) or len(prediction) != 2:
        raise ValueError(f"The prediction of {name} must be a pair (mean, std), as `predict` returns.")
    parts = (matched(part, x) for part in getattr(prediction, "dated", prediction))
    mean, std = (as_array(f"The prediction of {name}", part, missing=True).ravel() for part in parts)
    if not {len(mean), len(std)} <= {1, steps}:
        raise ValueError(
            f"{name} predicts {max(len(mean), len(std))} steps, but x has {steps}. Predict the whole series."
        )
    if (std <= 0).any():
        raise ValueError(f"The std of {name} must be positive.")
    return Prediction(np.broadcast_to(mean, steps), np.broadcast_to(std, steps))
