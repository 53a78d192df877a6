import numpy as np
import pytest

from course_lib.checks.compare import slopes
from course_lib.data import light_sensors, systems
from course_lib.explore import amortised_sdes as explore
from course_lib.explore.unknown_equations import hidden_spin
from course_lib.models import kalman, latent_sde
from course_lib.models.latent_sde_costs import amortised_cost, encode, net
from course_lib.models.latent_sde_effort import measure
from course_lib.numerics.cubature import gauss_hermite
from course_lib.syllabus import find_lesson
from tests.support import names_of


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def orbit(seed=0):
    return systems.observe(systems.lotka_volterra, [0.9, 0.2], np.arange(651) / 10, 0.05, seed)


def drift_error(model, x):
    return rms(model.drift(x) - systems.lotka_volterra(x)) / rms(systems.lotka_volterra(x))


@pytest.fixture(scope="module")
def series():
    t, _, y = orbit()
    return latent_sde.prepare(t[:501], y[:501], 0.05)


@pytest.fixture(scope="module")
def lesson():
    return names_of(find_lesson("15"))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (3, 4))])
def test_the_state_the_drift_and_the_forecast_are_near_the_truth(seed):
    t, x, y = orbit(seed)
    fit = latent_sde.fit(t[:501], y[:501], 0.05, seed=seed, progress=False)
    assert fit.converged
    assert rms(fit.m - x[:501]) < 0.018
    assert (fit.model.D < 1e-4).all()
    assert drift_error(fit.model, x[:501]) < 0.12
    assert rms(fit.model.forecast(t[501:]) - x[501:]) < 0.1


def test_the_estimate_is_unbiased():
    from scipy.interpolate import BSpline

    t, _, y = orbit()
    series = latent_sde.prepare(t[:46], y[:46], 0.05)  # the last window overhangs
    params, rng = latent_sde.init(series), np.random.default_rng(0)
    m, log_s = (BSpline(np.arange(-3, 49) / 10, c, 3) for c in encode(params, series, np.arange(-1, 47)))
    fine, D, exact = (np.arange(900) + 0.5) / 200, np.exp(params.log_D), 0.0
    P = np.exp(2 * log_s(fine))
    G = D / (2 * P) - log_s(fine, 1)
    for eps, weight in zip(*gauss_hermite(2)):
        r = net(params.drift, m(fine) + P**0.5 * eps) - m(fine, 1) + G * P**0.5 * eps
        exact += weight * (r * r / D).sum() / 400
    squares = (y[:46] - series.centre - series.scale * m(t[:46])) ** 2 + series.scale**2 * np.exp(
        2 * log_s(t[:46])
    )
    exact += (squares / 0.05**2 + np.log(2 * np.pi * 0.05**2)).sum() / 2
    estimates = [amortised_cost(params, series, rng.integers(5, size=64), rng) for _ in range(500)]
    error = np.std(estimates) / np.sqrt(500)
    assert abs(np.mean(estimates) - exact) < 3 * error < 1.5


def test_neither_parameters_nor_work_grow_with_the_series(series):
    longer = latent_sde.prepare(np.arange(50_000), np.resize(series.y, (50_000, 2)))
    for method, counts in (("amortised", (3018, 1, 160)), ("simulated", (5868, 20, 320))):
        for one in (series, longer):
            assert measure(latent_sde.init(one, method), one, 2)[:3] == counts


def test_the_simulated_gradient_starts_over_a_hundred_times_as_noisy(series):
    amortised, simulated = (
        measure(latent_sde.init(series, m), series, 30).variance for m in latent_sde.METHODS
    )
    assert simulated > 100 * amortised


def test_four_times_the_windows_halves_the_scatter(series):
    params, rng = latent_sde.init(series), np.random.default_rng(0)
    few, many = (
        np.std([amortised_cost(params, series, rng.integers(50, size=n), rng) for _ in range(300)])
        for n in (4, 16)
    )
    assert few / many == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("build", [explore.windows, explore.race])
def test_explorers_take_a_series_of_your_own(build):
    assert build(np.arange(45), np.sin(np.arange(45) / 3)).error is None


@pytest.mark.slow
def test_the_simulated_method_gets_there_with_more_steps(lesson):
    fit = latent_sde.fit(lesson.t, lesson.y, 0.05, method="simulated", progress=False)
    assert rms(fit.m - lesson.world.x[:501]) < 0.02
    assert drift_error(lesson.fit.model, lesson.world.x) < drift_error(fit.model, lesson.world.x) < 0.15
    amortised, simulated = (measure(one.bound.params, lesson.series).variance for one in (lesson.fit, fit))
    assert simulated < 5 * amortised


@pytest.mark.slow
def test_the_numbers_of_the_lesson(lesson):
    for estimates in (lesson.ours, lesson.library):
        assert abs(estimates.mean() - lesson.C) < 2 * estimates.std() / np.sqrt(2000)
    assert 0.05 / rms(lesson.fit.m - lesson.world.x[:501]) == pytest.approx(5, abs=0.5)
    away = lesson.fit.model.forecast(50 + lesson.t[:301], x0=[1.0, 0.35])
    assert away[:, 0].max() > 1.7
    clean = light_sensors.brightness(lesson.lamp.x[501:, 0])
    assert rms(lesson.pictures - clean) < 0.1


@pytest.mark.slow
def test_the_bound_shrinks_the_noise_and_the_symmetric_drift_slows_the_rotation(lesson):
    assert lesson.wells.bound.D < 0.49 / 2 and pytest.approx(0.49, rel=0.1) == lesson.wells.model.D
    assert np.mean(abs(lesson.wells.m[:, 0] - lesson.particle) < 2 * lesson.wells.s[:, 0]) == pytest.approx(
        0.95, abs=0.02
    )
    assert (lesson.rates.loc["symmetric G"] < 2.8).all()
    assert lesson.rates.loc["best G"].mean() == pytest.approx(3, abs=0.07)


def test_the_spin_explorer():
    explorer = hidden_spin()
    explorer.controls["w"].value = 3
    assert "variance is 0.16 " in explorer.text
    explorer.controls["spin"].value = 3
    assert "variance is 1.00 " in explorer.text and "costs 0.00" in explorer.text


@pytest.mark.slow
def test_on_the_sunspots_the_network_beats_the_mean_and_loses_to_the_linear_model(lesson):
    ours, linear = (rms(outlook - lesson.future) for outlook in lesson.outlooks.values())
    assert linear < ours < rms(lesson.past.mean() - lesson.future)
    path = lesson.outlooks["latent SDE"]
    peaks = np.flatnonzero((path[1:-1] > path[:-2]) & (path[1:-1] > path[2:]))
    assert np.diff(peaks).mean() == pytest.approx(11, abs=1)


@pytest.mark.slow
def test_the_closing_figure_draws_true_derivatives(lesson):
    def kalman_cost(m0):
        return -kalman.filter(lesson.chain._replace(m0=m0), lesson.target).loglik

    def ode_cost(z0):
        return ((z0 * np.exp(-lesson.times) - lesson.readings) ** 2).sum() / 2

    assert lesson.dC_dm[0] == pytest.approx(slopes(kalman_cost, np.ones(1))[0])
    assert lesson.adjoint[0] == pytest.approx(slopes(ode_cost, np.ones(1))[0])
