"""Two ways to learn a model: `fit`, which gets to the summit quickly, and `em`, which is lesson 08's."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.kalman import search
from course_lib.models.kalman.learning import Iterate, Problem, em_step, iterates
from course_lib.models.kalman.model import Model, as_arrays, as_x
from course_lib.numerics.progress import reported
from course_lib.numerics.results import concluded, summary, verdict
from course_lib.numerics.self_check import Check, check_errors
from course_lib.numerics.validate import Array, as_count, as_positive

COLLAPSE = (
    "the next step was lost to rounding, so this is the last sound model. Usually a variance is collapsing "
    "towards zero: learn fewer parameters (m0 and P0 first), or use more data"
)


@dataclass(frozen=True, repr=False)
class Fit:
    """`std_errors` is shaped like `model`. `aic` counts only the parameters that the data can tell apart."""

    model: Model
    std_errors: Model
    loglik: float
    aic: float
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
        return summary(
            "State-space model, by EM", self.message, self.model._asdict() | {"loglik": self.logliks[-1]}
        )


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
    problem = _posed(model, sequences, learn, diagonal)
    worthwhile = 1 + sum(x.size for x in problem.series) / 100  # a smaller gain means that EM is on the ridge
    height = -np.inf
    rounds = iterates(problem, em_step if problem.learn & {"A", "B", "m0"} else search.stride)
    for step in reported(itertools.islice(rounds, min(max_iter, 100)), "EM", show=progress):
        if step.loglik < height + worthwhile:
            break
        height = step.loglik
    summit = search.climb(problem, step.model, max_iter - step.iteration, progress)
    steps = step.iteration + summit.steps
    stopped = f"the likelihood was still rising at max_iter = {max_iter}" if steps >= max_iter else COLLAPSE
    stopped = f"the summit is reached after {steps} steps" if summit.converged else stopped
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
    aic = 2 * np.count_nonzero(np.abs(summit.curvatures) > search.FLAT) - 2 * here.loglik
    message = verdict(summit.converged, stopped, _misplaced(check), doubt, check.message)
    return concluded(Fit(model, errors, here.loglik, float(aic), summit.converged, message, check))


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
    problem = _posed(model, sequences, learn, diagonal)
    logliks: list[float] = []
    converged = False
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
        summit = search.climb(problem, model, 2000, progress)
        if (short := summit.chart.here.loglik - step.loglik) > max(0.01, 100 * tol):
            model = summit.chart.centre
            converged = summit.converged
            logliks.append(summit.chart.here.loglik)
            stopped = f"EM was stuck at step {step.iteration}; a quasi-Newton search gained {short:.3g} more"
    check = check_errors([trail.u for trail in problem.filtered(model).trails])
    message = verdict(converged, stopped, _misplaced(check), check.message)
    return concluded(EMFit(model, np.array(logliks), converged, verdict(converged, stopped), message, check))


def em_steps(
    model: Model, *sequences: ArrayLike, learn: Iterable[str] = Model._fields, diagonal: Iterable[str] = ()
) -> Iterator[Iterate]:
    """Yield the start, then each EM iterate. It ends only if rounding spoils a step."""
    return iterates(_posed(model, sequences, learn, diagonal), em_step)


def _misplaced(check: Check) -> str:
    """A prior in the wrong units bends Q and R, which stretch to reach the first reading."""
    first = abs(check.errors[np.isfinite(check.errors)][:1]).sum()
    advice = "Move m0 towards the data, or widen P0."
    return f"The first reading is {first:.3g} standard deviations from the prior. {advice}" * bool(first > 5)


def _posed(
    model: Model, sequences: tuple[ArrayLike, ...], learn: Iterable[str], diagonal: Iterable[str]
) -> Problem:
    model = as_arrays(model)
    learn, diagonal = ({names} if isinstance(names, str) else set(names) for names in (learn, diagonal))
    series = as_x(model, sequences)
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
