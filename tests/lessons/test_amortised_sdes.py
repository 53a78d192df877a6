import numpy as np
import pytest
from scipy.signal import argrelmax

from course_lib.checks.compare import slopes
from course_lib.data import light_sensors, systems
from course_lib.explore import amortised_sdes as explore
from course_lib.explore.unknown_equations import hidden_spin
from course_lib.models import kalman, latent_sde
from course_lib.models.latent_sde import likelihood
from course_lib.models.latent_sde_costs import amortised_cost, encode, net
from course_lib.models.latent_sde_effort import measure
from course_lib.numerics.cubature import gauss_hermite
from course_lib.numerics.progress import final
from course_lib.syllabus import find_lesson
from tests.support import names_of, reader

said, given = reader("15")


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


def assert_near_the_truth(fit, t, x):
    assert fit.converged
    assert rms(fit.m - x[:501]) < 0.018
    assert (fit.model.D < 1e-4).all()
    assert drift_error(fit.model, x[:501]) < 0.12
    assert rms(fit.model.forecast(t[501:]) - x[501:]) < 0.1


def test_the_state_the_drift_and_the_forecast_are_near_the_truth(lesson):
    t, x, y = lesson.world
    assert_near_the_truth(lesson.fit, t, x)
    gain = rms(y - x) / rms(lesson.fit.m - x[:501])
    assert gain == said("known about {} times as precisely")
    period = np.diff(t[argrelmax(x[:, 0])]).mean()
    assert (t[-1] - t[500]) / period == said("for almost {} cycles")


@pytest.mark.slow
@pytest.mark.parametrize("seed", [3, 4])
def test_the_fit_is_near_the_truth_from_other_seeds(seed):
    t, x, y = orbit(seed)
    assert_near_the_truth(latent_sde.fit(t[:501], y[:501], 0.05, seed=seed, progress=False), t, x)


def test_the_encoder_and_the_windows_are_as_described(lesson):
    series = lesson.series
    (seen,) = series.near(np.array([100])).reshape(1, -1, 3)[..., :2]
    after = given("encoder read {} observations *after*")
    assert len(seen) == said("reads the {} nearest observations")
    np.testing.assert_allclose(seen, series.y[100 - after : 101 + after])
    assert series.window == said("each with {} observations")
    assert 1 / series.window == said("from every {} of the window")
    assert (series.window,) * 2 == said(r"\frac{\tau}{{}} \sum_{j=1}^{{}}")
    assert (series.n_windows, series.window * series.dt) == said(r"$N_w = {}$ windows, with $\tau = {}$")
    assert len(lesson.nodes) / (len(lesson.t) - 1) == said("we use {} times in each interval")
    assert len(gauss_hermite(2)[1]) == np.prod(given(r"${} \times {}$ Gauss-Hermite"))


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


def test_a_simulated_step_does_more_work_for_a_noisier_gradient(lesson):
    amortised, simulated = lesson.efforts.values()
    assert simulated.evaluations / amortised.evaluations == given("needs {} the values of $f$")
    assert simulated.calls == said("needs them in {} calls")
    assert simulated.variance / amortised.variance > said("over a {} times as noisy")
    assert lesson.lengths[-1] / lesson.lengths[0] == said("A {} times the data")
    assert said("a sample of about {} readings") == likelihood.STRETCHES * likelihood.STRETCH


def test_fewer_windows_scatter_more(series):
    params, rng = latent_sde.init(series), np.random.default_rng(0)

    def scatter(n):
        return np.std(
            [amortised_cost(params, series, rng.integers(series.n_windows, size=n), rng) for _ in range(500)]
        )

    few, many = given("A step draws {} window, and not {}.")
    assert scatter(few) / scatter(many) == said("[x] They scatter {} times").about(rel=0.15)
    more = given("{} times the windows halves")
    assert np.sqrt(more) == 2 == pytest.approx(scatter(4) / scatter(4 * more), abs=0.3)


def test_with_equal_work_the_amortised_drift_is_soon_ahead(lesson):
    """A simulated step takes about five times as long."""
    amortised, simulated = (
        drift_error(latent_sde.Learned(lesson.series, final(steps).params), lesson.world.x)
        for steps in map(latent_sde.train, [lesson.series] * 2, latent_sde.METHODS, (1000, 200))
    )
    assert amortised < said("soon within about {} of the truth") < simulated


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


def test_the_average_of_the_estimates_is_right_within_its_error(lesson):
    for estimates in (lesson.ours, lesson.library):
        assert len(estimates) == said("the average of {} is right")
        assert abs(estimates.mean() - lesson.C) < 2 * estimates.std() / np.sqrt(len(estimates))


def test_a_new_start_is_sent_out_to_the_known_orbit(lesson):
    assert lesson.fit.model.forecast(50 + lesson.t[:301], x0=[1.0, 0.35])[:, 0].max() > 1.7


def test_the_lamp_is_forecast_from_a_loop_with_a_side_for_each_direction(lesson):
    assert lesson.lamp.y.shape[1] == said("past {} light sensors")
    m, _ = lesson.hidden.bound.states()
    assert m.shape[1] == said("we ask for *{}* hidden states")
    assert rms(lesson.pictures - light_sensors.brightness(lesson.lamp.x[len(m) :, 0])) < 0.1
    direction = np.sign(lesson.lamp.x[: len(m), 1])
    assert np.mean(np.sign(m @ np.linalg.lstsq(m, direction)[0]) == direction) > 0.8


def test_the_bound_shrinks_the_noise_and_the_filter_restores_it(lesson):
    L, D = given(r"{}\,d\beta$, so $D = {}$")
    step, sigma, start, end = said(r"every {} with $\sigma = {}$, and lose the readings from $t = {}$ to {}.")
    lost = lesson.ticks[np.isnan(lesson.glimpses)]
    assert (lesson.ticks[1], lesson.wells.model.sigma, lost[0], lost[-1]) == (step, sigma, start, end)
    assert lesson.wells.bound.D < D / 2 and pytest.approx(D, rel=0.1) == lesson.wells.model.D
    assert pytest.approx(D) == L * L
    held = abs(lesson.wells.m[:, 0] - lesson.particle) < 2 * lesson.wells.s[:, 0]
    assert held.mean() == pytest.approx(0.95, abs=0.02)


def test_the_symmetric_drift_slows_the_rotation(lesson):
    assert (len(lesson.t_spin), lesson.J[1, 0]) == said("Take {} readings of this system with $w = {}$")
    rate = given("whose true rate is {}")
    assert (lesson.rates.loc["symmetric G"] < rate - 0.2).all()
    assert lesson.rates.loc["best G"].mean() == pytest.approx(rate, abs=0.07)


def test_a_q_that_cannot_turn_huddles_and_one_that_can_is_exact():
    explorer = hidden_spin()
    explorer.controls["w"].value = given("and raise $w$ to {}.")
    assert "variance is 0.16 " in explorer.text and given("[x] Less than {}.") == said("has variance {} and")
    explorer.controls["spin"].value = given("Set both spins to {},")
    variance = given("The prior has variance {} and")
    assert f"variance is {variance:.2f} " in explorer.text and "costs 0.00" in explorer.text


def test_on_the_sunspots_the_network_beats_the_mean_and_loses_to_the_linear_model(lesson):
    ours, linear = (rms(outlook - lesson.future) for outlook in lesson.outlooks.values())
    assert linear < ours < rms(lesson.past.mean() - lesson.future)
    assert (lesson.past.index[-1], len(lesson.future)) == said("up to {}, and ask for the next {} years")
    assert len(lesson.ar9.ar) == said("do worse than {}.")
    (peaks,) = argrelmax(lesson.outlooks["latent SDE"])
    assert np.diff(peaks).mean() == said("a cycle of about {} years").about(abs=1)


def test_the_closing_figure_draws_true_derivatives(lesson):
    def kalman_cost(m0):
        return -kalman.filter(lesson.chain._replace(m0=m0), lesson.target).loglik

    def ode_cost(z0):
        return ((z0 * np.exp(-lesson.times) - lesson.readings) ** 2).sum() / 2

    assert lesson.dC_dm[0] == pytest.approx(slopes(kalman_cost, np.ones(1))[0])
    assert lesson.adjoint[0] == pytest.approx(slopes(ode_cost, np.ones(1))[0])
