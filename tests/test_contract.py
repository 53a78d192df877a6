"""Every model that learns is fitted, judged, seeded and printed in the same way."""

import importlib
import inspect
import pkgutil
import warnings
from collections.abc import Callable
from typing import NamedTuple

import nbformat
import numpy as np
import pytest
from IPython.lib.pretty import pretty

from course_lib import data, models
from course_lib.data import market, spirals, systems
from course_lib.models import (
    arma,
    autoregression,
    dictionary,
    gap_rnn,
    gaussian_process,
    kalman,
    latent_ode,
    latent_sde,
    neural_ode,
    ode,
    portfolio,
    rnn,
    sde,
    svise,
    svise_linear,
    vgpa,
)
from course_lib.numerics import progress
from course_lib.numerics.results import FitWarning, quietly
from course_lib.plots.fits import check_fit
from course_lib.publish.execute import execute
from course_lib.publish.notebooks import assemble
from tests.models.sde_systems import SYSTEMS

OU = SYSTEMS["ou"]._replace(span=30, readings=150)
T, X, Y = OU.draw(0)
LEVEL, DECAY = kalman.Model(1, 1, 1000, 10000, 1000, 1e7), vgpa.Model(lambda x: 0.5 - x, 1, 0.05**2, 0, 1)
RING = systems.observe(lambda x: x[..., ::-1] * [1, -1], [1, 0], np.linspace(0, 6, 40), 0.02)
SPIRALS = spirals.noisy(8, 10)
LINEAR = sde.Model(1, 0.5, 1, 1, 0.05**2, 0, 1)


class Case(NamedTuple):
    fit: Callable
    arguments: tuple
    options: dict = {}
    cut_short: bool = False  # by its options, so that it must not claim to have converged
    checks: bool = True  # it forecasts readings, so it has one-step errors


CASES = {
    "arma": Case(arma.fit, (Y,), {"p": 1, "q": 1}),
    "autoregression": Case(autoregression.fit, (Y,), {"p": 2}),
    "kalman": Case(kalman.fit, (LEVEL, data.nile())),
    "kalman, cut short": Case(kalman.fit, (LEVEL, data.nile()), {"max_iter": 1}, True),
    "kalman.em": Case(kalman.em, (LEVEL, data.nile()), {"max_iter": 2}, True),
    "rnn": Case(rnn.fit, (Y[:-1], Y[1:]), {"max_iter": 2}, True),
    "portfolio": Case(portfolio.fit, (market.simulate(300, 2.0).y,), checks=False),
    "neural_ode": Case(neural_ode.fit, (RING.t, RING.y), {"n_hidden": 8}),
    "gap_rnn": Case(gap_rnn.fit, (SPIRALS.t, SPIRALS.y), {"steps": 3}, True),
    "latent_ode": Case(latent_ode.fit, (SPIRALS.t, SPIRALS.y), {"steps": 3}, True),
    "sde": Case(sde.fit, (OU.drift, OU.diffusion, OU.guess(0), T, Y), {"sigma": 0.05}),
    "sde.fit_ou": Case(sde.fit_ou, (T, X)),
    "vgpa": Case(vgpa.fit, (DECAY, T, Y)),
    "svise": Case(svise.fit, (T, Y, 0.05, dictionary.polynomials("x", 1))),
    "svise_linear": Case(svise_linear.fit, ([[-1]], T[1:4], Y[1:4], 0.1), checks=False),
    "latent_sde": Case(latent_sde.fit, (T, Y, 0.05), {"steps": 3}, True),
}


def test_no_model_that_learns_is_left_out():
    names = [module.name for module in pkgutil.iter_modules(models.__path__)]
    assert {
        name for name in names if hasattr(importlib.import_module(f"course_lib.models.{name}"), "fit")
    } <= set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_a_fit_gives_its_verdict_in_one_way(name, capsys):
    case = CASES[name]
    assert inspect.signature(case.fit).parameters["progress"].default is True
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = case.fit(*case.arguments, **case.options)
    assert capsys.readouterr() == ("", "")
    assert isinstance(fit.converged, bool)
    assert not (case.cut_short and fit.converged)
    assert fit.message.startswith("Not converged") == (not fit.converged)
    expected = [] if fit.message.startswith("Converged") else [(FitWarning, fit.message, __file__)]
    assert [(warning.category, str(warning.message), warning.filename) for warning in caught] == expected
    assert pretty(fit) == repr(fit)
    assert fit.message in repr(fit)
    assert len(repr(fit).splitlines()) <= 12
    if case.checks:
        assert fit.check.message in fit.message
        assert check_fit(fit).axes


def _fitted(name, read):
    case = CASES[name]
    return lambda seed: read(case.fit(*case.arguments, **case.options, seed=seed))


DRAWS = {
    "arma.simulate": lambda seed: arma.simulate(arma.Model([0.5], [], 1), 5, seed=seed),
    "kalman.simulate": lambda seed: kalman.simulate(LEVEL, 5, seed=seed).x,
    "kalman.sample": lambda seed: kalman.sample(LEVEL, Y, seed=seed),
    "sde.simulate": lambda seed: sde.simulate(
        systems.lorenz, lambda t, x: 1, [1, 1, 1], T[:3] / 9, seed=seed
    ),
    "vgpa.sample": lambda seed: vgpa.sample(vgpa.fit(DECAY, T[:3], Y[:3], 0.1), seed=seed),
    "rnn.init": lambda seed: rnn.init(1, 2, 1, seed=seed).d,
    "rnn.fit": _fitted("rnn", lambda fit: fit.mean),
    "gap_rnn.fit": _fitted("gap_rnn", lambda fit: fit.params.d),
    "latent_ode.fit": _fitted("latent_ode", lambda fit: fit.noise),
    "latent_sde.fit": _fitted("latent_sde", lambda fit: fit.costs),
    "spirals.noisy": lambda seed: spirals.noisy(2, 5, seed=seed).y,
    "market.simulate": lambda seed: market.simulate(5, 2.0, seed=seed).y,
    "systems.observe": lambda seed: systems.observe(systems.pendulum, [1, 0], [0, 1], 0.1, seed=seed).y,
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_seed_repeats_and_none_is_fresh(name):
    draw = DRAWS[name]
    with quietly():
        np.testing.assert_array_equal(draw(3), draw(3))
        assert not np.array_equal(draw(None), draw(None))
        draw(np.random.default_rng(3))
    with pytest.raises(ValueError, match="seed"):
        draw(-1)


GAUSSIANS = {
    "arma.forecast": lambda: arma.forecast(arma.Model([0.5], [], 1), Y, 3),
    "kalman.filter": lambda: kalman.filter(LEVEL, Y),
    "kalman.smooth": lambda: kalman.smooth(LEVEL, Y),
    "kalman.forecast": lambda: kalman.forecast(LEVEL, Y, 3),
    "kalman.predict": lambda: kalman.predict(LEVEL, Y),
    "sde.smooth": lambda: sde.smooth(LINEAR, T, Y),
    "sde.moments": lambda: sde.moments(1, 0, 1, 0, 1, T),
    "gaussian_process.regress": lambda: gaussian_process.regress(
        gaussian_process.matern_kernel(0.5, 1), T, Y, 0.1, T
    ),
    "sde.fit": lambda: sde.fit(*CASES["sde"].arguments).forecast([31, 32]),
    "svise.fit": lambda: svise.fit(*CASES["svise"].arguments).state(T),
    "vgpa.fit": lambda: vgpa.fit(DECAY, T, Y),
    "latent_sde.fit": lambda: latent_sde.fit(T, Y, 0.05, steps=3),
}


@pytest.mark.parametrize("name", GAUSSIANS)
def test_a_gaussian_result_has_a_mean_and_a_std(name):
    with quietly():
        result = GAUSSIANS[name]()
    assert np.shape(result.mean) == np.shape(result.std) != ()
    assert np.isfinite(result.mean).all() and (result.std > 0).all()


def test_the_systems_can_be_handed_to_both_solvers():
    t = np.linspace(0, 1, 2001)
    path = sde.simulate(systems.pendulum, lambda t, x: 0, [1, 0], t)[:, 0]
    np.testing.assert_allclose(path, ode.solve(systems.pendulum, [1, 0], t), atol=1e-3)


def test_a_bar_shows_the_cost_on_a_terminal_and_is_erased(capsys, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    vgpa.fit(DECAY, T, Y, progress=False)
    assert capsys.readouterr().out == ""
    vgpa.fit(DECAY, T, Y)
    first, *_, last = filter(None, capsys.readouterr().out.split("\r"))
    assert "cost" in first and last.isspace()


def test_no_bar_stays_in_a_notebook(tmp_path):
    code = "from course_lib.numerics import progress as p\np.PATIENCE = 0\nfor _ in p.reported('ab', 'Fitting'): pass"
    (cell,) = execute(assemble([nbformat.v4.new_code_cell(code)]), tmp_path).cells
    assert [output.data for output in cell.outputs] in ([], [{"text/plain": ""}])
