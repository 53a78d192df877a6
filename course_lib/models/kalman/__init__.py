"""The Kalman filter and smoother (lesson 07), and learning their model (lesson 08).

Data x has shape (T,) or (T, d), with NaN for a missing reading. Lesson 07 builds the textbook filter and
smoother, and lesson 08 one round of EM. Ours are in `kalman.step`, `passes` and `learning`.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.kalman import search
from course_lib.models.kalman.learning import Iterate, Problem, em_step, iterates
from course_lib.models.kalman.model import Beliefs, Model, Roots, as_arrays, as_roots, as_x
from course_lib.models.kalman.passes import backward, backward_path, beliefs, forward
from course_lib.numerics.aliases import ALIASED
from course_lib.numerics.jit import kernel
from course_lib.numerics.limits import require_memory
from course_lib.numerics.prediction import Prediction
from course_lib.numerics.progress import reported
from course_lib.numerics.results import concluded, summary, verdict
from course_lib.numerics.self_check import Check, check_errors
from course_lib.numerics.validate import Array, Seed, as_count, as_positive, as_rng

COLLAPSE = (
    "the next step was lost to rounding, so this is the last sound model. Usually a variance is collapsing "
    "towards zero: learn fewer parameters (m0 and P0 first), or use more data"
)


@dataclass(frozen=True, repr=False)
class Fit:
    """`std_errors` is shaped like `model`. `aic` and `bic` count only the parameters that the data can tell apart."""

    model: Model
    std_errors: Model
    loglik: float
    aic: float
    bic: float
    converged: bool
    message: str
    check: Check

    def __repr__(self) -> str:
        entries = zip(Model._fields, self.model, self.std_errors)
        rows = {name: x if np.isnan(error).any() else (x, error) for name, x, error in entries if error.any()}
        return summary("State-space model", self.message, rows | {"loglik": self.loglik, "AIC": self.aic})


@dataclass(frozen=True, repr=False)
class EMFit:
    """`logliks[k]` is the log-likelihood after k steps, and the last belongs to `model`."""

    model: Model
    logliks: Array
    converged: bool
    reason: str  # why EM stopped
    message: str  # that, or what is wrong with the model
    check: Check

    def __repr__(self) -> str:
        rows = self.model._asdict() | {"loglik": self.logliks[-1]}
        return summary("State-space model, by EM", self.message, rows)


class Simulation(NamedTuple):
    states: Array  # (T, n)
    x: Array  # (T, d)


def filter(model: Model, x: ArrayLike) -> Beliefs:
    """p(S_t | x_1, …, x_t) for every t."""
    return beliefs(*_posed(model, x), smoothing=False)


def smooth(model: Model, x: ArrayLike) -> Beliefs:
    """p(S_t | x_1, …, x_T) for every t."""
    return beliefs(*_posed(model, x), smoothing=True)


def lag_covariances(model: Model, x: ArrayLike) -> Array:
    """(T − 1, n, n): entry k is the covariance of state k + 1 (rows) with state k (columns), given x."""
    return backward(forward(*_posed(model, x), smoothing=True), lags=True)[2]


def predict(model: Model, x: ArrayLike) -> Prediction:
    """The distribution of each reading, given the steps before it. It has the shape of x."""
    return _predict(model, x, 0)


def forecast(model: Model, x: ArrayLike, steps: int) -> Prediction:
    """The distribution of the readings in each of the next `steps` steps. The future is a gap at the end."""
    mean, std = _predict(model, x, as_count("steps", steps))
    return Prediction(mean[-steps:].copy(), std[-steps:].copy())


def residuals(model: Model, x: ArrayLike) -> Array:
    """The one-step errors over their standard deviations. If the model is right, a column is white N(0, 1)."""
    with np.errstate(all="ignore"):  # an exactly predictable reading has none
        return _predict(model, x, 0).residuals(_posed(model, x)[1])


def log_densities(model: Model, x: ArrayLike) -> Array:
    """(T,): log p(x_t | the steps before it), of all the sensors together. NaN where nothing was read."""
    trail = forward(*_posed(model, x), smoothing=False)
    return np.where(np.isnan(trail.u).all(axis=1), np.nan, trail.log_densities)


def sample(model: Model, x: ArrayLike, n_paths: int = 1, seed: Seed = 0) -> Array:
    """Whole paths of the state drawn from p(S_1, …, S_T | x), as (T, n_paths, n)."""
    n_paths = as_count("n_paths", n_paths)
    rng = as_rng(seed)
    trail = forward(*_posed(model, x), smoothing=True)
    require_memory(3 * n_paths * trail.means.size, f"{n_paths:,} paths", "Draw fewer at a time.")
    shocks = rng.standard_normal((n_paths, *trail.means.shape))
    return np.stack([backward_path(*trail[:5], one) for one in shocks], axis=1)


def simulate(model: Model, steps: int, seed: Seed = 0) -> Simulation:
    """States and readings drawn from the model."""
    steps = as_count("steps", steps)
    rng = as_rng(seed)
    A, B, root_Q, root_R, m0, root_P0, _ = as_roots(as_arrays(model), steps)
    require_memory(3 * steps * sum(B.shape), f"{steps:,} steps", "Simulate fewer.")
    shocks = rng.standard_normal((steps, len(m0)))
    states = np.vstack([m0 + root_P0 @ shocks[0], np.einsum("...ij,...j->...i", root_Q, shocks[1:])])
    _carry_forward(A if A.ndim == 3 else A[None], states)
    if not np.isfinite(states).all():
        raise ValueError(f"The state overflows within {steps} steps: A is explosive.")
    return Simulation(states, states @ B.T + rng.standard_normal((steps, len(B))) @ root_R.T)


def fit(
    model: Model,
    *sequences: ArrayLike,
    learn: Iterable[str] = ("Q", "R"),
    diagonal: Iterable[str] = (),
    max_iter: int = 2000,
    progress: bool = True,
) -> Fit:
    """Maximum likelihood from `model`: EM to the ridge, then quasi-Newton steps on Fisher's gradient.

    Only the parameters named in `learn` change, and the covariances named in `diagonal` stay diagonal.
    """
    max_iter = as_count("max_iter", max_iter)
    problem = _problem(model, sequences, learn, diagonal)
    summit = search.highest(problem, problem.guess, max_iter, progress)
    summit, twin = search.against_twin(problem, summit, max_iter, progress)
    steps = summit.steps
    stopped = f"the likelihood was still rising at max_iter = {max_iter}" if steps >= max_iter else COLLAPSE
    stopped = f"the summit is reached at step {steps}" if summit.converged else stopped
    model, here = summit.chart.centre, summit.chart.here
    errors = search.standard_errors(summit)
    loose = ", ".join(name for name, error in zip(Model._fields, errors) if np.isnan(error).any())
    doubt = ""
    free_basis = "R" not in loose and "Q" in problem.learn and problem.learn & {"A", "B"}
    if loose and summit.converged and free_basis:
        stopped += f". The state's basis is free, so there are no standard errors for {loose}"
    elif loose and summit.converged:
        doubt = f"The data do not determine {loose}: other values fit as well. Learn fewer parameters."
    check = check_errors([trail.u for trail in here.trails])
    size = np.count_nonzero(np.abs(summit.curvatures) > search.FLAT)
    readings = sum(np.count_nonzero(~np.isnan(x)) for x in problem.series)
    aic, bic = (float(price * size - 2 * here.loglik) for price in (2, np.log(readings)))
    message = verdict(summit.converged, stopped, _misplaced(check), ALIASED * twin, doubt, check.message)
    return concluded(Fit(model, errors, here.loglik, aic, bic, summit.converged, message, check))


def em(
    model: Model,
    *sequences: ArrayLike,
    learn: Iterable[str] = Model._fields,
    diagonal: Iterable[str] = (),
    max_iter: int = 1000,
    tol: float = 1e-9,
    progress: bool = True,
) -> EMFit:
    """Rounds of EM from `model`, until one gains less than `tol` nats. `tol=0` never calls that converged.

    EM also gains nothing where it is stuck, so `fit`'s search has the last word. If that finds a summit
    that is clearly higher, its leap is the last step.
    """
    max_iter = as_count("max_iter", max_iter, minimum=0)
    tol = as_positive("tol", tol, or_zero=True)
    problem = _problem(model, sequences, learn, diagonal)
    logliks: list[float] = []
    converged = twin = False
    rounds = itertools.islice(iterates(problem, em_step), max_iter + 1)
    for step in reported(rounds, "EM", max_iter + 1, progress):
        logliks.append(step.loglik)
        if converged := bool(step.iteration and tol > 0 and logliks[-1] - logliks[-2] < tol):
            break
    model = step.model
    stopped = f"stopped at max_iter = {max_iter}; `kalman.fit` is quicker"
    stopped = stopped if step.iteration == max_iter else COLLAPSE
    if converged:
        stopped = f"step {step.iteration} gained less than tol = {tol:g}"
        summit = search.highest(problem, model, 2000, progress)
        summit, twin = search.against_twin(problem, summit, 2000, progress)
        if (short := summit.chart.here.loglik - step.loglik) > max(0.01, 100 * tol):
            model = summit.chart.centre
            converged = summit.converged
            logliks.append(summit.chart.here.loglik)
            stopped = f"EM was stuck at step {step.iteration}; a quasi-Newton search gained {short:.3g} more"
    check = check_errors([trail.u for trail in problem.filtered(model).trails])
    message = verdict(converged, stopped, _misplaced(check), ALIASED * twin, check.message)
    return concluded(EMFit(model, np.array(logliks), converged, verdict(converged, stopped), message, check))


def em_steps(
    model: Model, *sequences: ArrayLike, learn: Iterable[str] = Model._fields, diagonal: Iterable[str] = ()
) -> Iterator[Iterate]:
    """Yield the start, then each EM iterate. It ends only if rounding spoils a step."""
    return iterates(_problem(model, sequences, learn, diagonal), em_step)


def _posed(model: Model, x: ArrayLike, ahead: int = 0) -> tuple[Roots, Array]:
    """What the filter takes: the model's roots, and the rows of x with `ahead` empty ones after them."""
    model = as_arrays(model)
    (rows,) = as_x(model, [x])
    if ahead:
        require_memory(3 * ahead * sum(model.B.shape) ** 2, f"{ahead:,} steps", "Forecast fewer.")
        rows = np.vstack([rows, np.full((ahead, len(model.B)), np.nan)])
    return as_roots(model, len(rows)), rows


def _predict(model: Model, x: ArrayLike, ahead: int) -> Prediction:
    """B m⁻ and the root of the diagonal of V."""
    roots, rows = _posed(model, x, ahead)
    A, B, root_Q, root_R, m0, root_P0, _ = roots
    trail = forward(roots, rows, smoothing=False)
    mean = np.vstack([B @ m0, (B @ A @ trail.means[:-1, :, None])[..., 0]])
    moved = np.square(B @ A @ trail.L[trail.table[:-1]]).sum(axis=-1) + np.square(B @ root_Q).sum(axis=-1)
    std = np.sqrt(np.vstack([np.square(B @ root_P0).sum(axis=1), moved]) + np.square(root_R).sum(axis=1))
    return Prediction(mean[:, 0], std[:, 0]) if np.ndim(x) == 1 else Prediction(mean, std)


@kernel
def _carry_forward(A: Array, states: Array) -> None:
    for t in range(1, len(states)):
        for i, j in np.ndindex(A.shape[1:]):
            states[t, i] += A[min(t, len(A)) - 1, i, j] * states[t - 1, j]


def _misplaced(check: Check) -> str:
    """A prior in the wrong units bends Q and R, which stretch to reach the first reading."""
    first = abs(check.errors[np.isfinite(check.errors)][:1]).sum()
    advice = "Move m0 towards the data, or widen P0."
    return f"The first reading is {first:.3g} standard deviations from the prior. {advice}" * bool(first > 5)


def _problem(
    model: Model, sequences: tuple[ArrayLike, ...], learn: Iterable[str], diagonal: Iterable[str]
) -> Problem:
    model = as_arrays(model)
    series = as_x(model, sequences)
    learn, diagonal = ({names} if isinstance(names, str) else set(names) for names in (learn, diagonal))
    if not learn or not learn <= set(Model._fields):
        raise ValueError(f"learn must name some of {', '.join(Model._fields)}; got {sorted(learn, key=str)}.")
    if learn & {"A", "Q"} and (model.A.ndim == 3 or model.Q.ndim == 3):
        raise ValueError("learn cannot include A or Q when either is a stack that changes with time.")
    if not diagonal <= learn & {"Q", "R", "P0"}:
        raise ValueError(f"diagonal must name covariances in learn; got {sorted(diagonal, key=str)}.")
    for name in diagonal:
        if np.tril(getattr(model, name), -1).any():
            raise ValueError(f"{name} is to stay diagonal, so it must start diagonal.")
    if learn & {"A", "Q"} and max(map(len, series)) < 2:
        raise ValueError("There are too few observations to learn A or Q: x needs at least two steps.")
    x = np.concatenate(series)
    readings = np.count_nonzero(~np.isnan(x))
    if readings < (2 if learn & {"Q", "R"} else 1):
        raise ValueError(f"There are too few observations: x holds {readings} that are not NaN.")
    if learn & {"Q", "R"} and not (np.fmax.reduce(x) > np.fmin.reduce(x)).any():
        raise ValueError("x is constant, so there is no noise from which to learn Q or R.")
    if not any(name in ("A", "B", "m0") or getattr(model, name).any() for name in learn):
        raise ValueError("There is nothing to learn: a variance of zero stays there. Start it larger.")
    return Problem(model, series, learn, diagonal)
