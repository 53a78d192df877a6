import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline
from scipy.stats import norm

from course_lib.data import light_sensors, systems
from course_lib.models import latent_sde, linear_sde
from course_lib.models.latent_sde import trends
from course_lib.models.latent_sde_costs import estimate
from course_lib.models.latent_sde_draws import draw
from course_lib.numerics import tape
from course_lib.numerics.results import FitWarning, quietly
from course_lib.numerics.trees import flatten, unflatten
from tests.models.sde_systems import SYSTEMS
from tests.support import assert_trees_close, complex_step

T, X, Y = systems.observe(systems.lotka_volterra, [0.9, 0.2], np.arange(64) / 10, 0.05)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("method", latent_sde.METHODS)
@pytest.mark.parametrize("n_latent", [None, 3])
def test_gradients_match_nudges(method, n_latent):
    series, windows = latent_sde.prepare(T, Y, n_latent=n_latent), np.array([0, 6, 3])
    params = latent_sde.init(series, method)
    theta = flatten(params)

    def cost(params):
        return estimate(params, series, windows, np.random.default_rng(0))

    gradient = flatten(tape.value_and_gradient(cost, params)[1])
    for nudge in 1e-6 * np.random.default_rng(1).normal(size=(3, len(theta))):
        rise = cost(unflatten(theta + nudge, params)) - cost(unflatten(theta - nudge, params))
        assert gradient @ nudge == pytest.approx(rise / 2, rel=1e-5)


@pytest.mark.parametrize(("strips", "d"), [(1, 1), (5, 3)])
@pytest.mark.parametrize("k", range(4))  # one result at a time, so that the others get no gradient
def test_draws_and_their_slopes_match_scipys_splines(strips, d, k):
    rng = np.random.default_rng(0)
    times, eps = 0.3 * (np.arange(strips) + rng.random((2, strips))), rng.normal(size=(2, strips, d))
    bumps = BSpline(0.3 * np.arange(-3, strips + 4), np.eye(strips + 3), 3)
    params = rng.normal(size=(2, strips + 3, 2 * d)), rng.normal(size=d)

    def by_scipy(coef, log_D):
        m, log_s = np.split(bumps(times) @ coef, 2, -1)
        dm, dlog_s = np.split(bumps(times, nu=1) @ coef, 2, -1)
        s, (mean, log_std) = np.exp(log_s), np.split(bumps(0.3 * np.arange(strips + 1)) @ coef, 2, -1)
        return [m + s * eps, dm + (s * dlog_s - np.exp(log_D) / (2 * s)) * eps, mean, np.exp(log_std)]

    def ours(params):
        return draw(*params, 0.3, np.random.default_rng(0))[k]

    assert_trees_close(ours(params), by_scipy(*params)[k])
    gradient = tape.value_and_gradient(lambda p: (ours(p) ** 3).sum(), params)[1]
    assert_trees_close(gradient, complex_step(lambda p: (by_scipy(*p)[k] ** 3).sum(), params))


@pytest.mark.parametrize("method", latent_sde.METHODS)
@pytest.mark.parametrize("part", ["encoder", "log_D", "log_sigma", "decoder"])
def test_parameters_of_the_wrong_size_are_refused(method, part):
    series = latent_sde.prepare(T, Y, n_latent=2)
    params = latent_sde.init(series, method)
    wrong = np.zeros(3) if "log" in part else [*getattr(params, part)[:-1], (np.ones((32, 3)), np.ones(3))]
    with pytest.raises(ValueError, match="shape|columns"):
        estimate(params._replace(**{part: wrong}), series, np.arange(3), np.random.default_rng(0))


@given(st.integers(20, 64), st.integers(1, 70))
def test_every_observation_and_every_interval_belongs_to_one_window(n, window):
    series = latent_sde.prepare(T[:n], Y[:n], window=window)
    windows = np.arange(series.n_windows)
    assert series.owned(series.slots(windows))[1].sum() == 2 * n
    assert np.count_nonzero(series.lengths.take(series.slots(windows)[:, :-1], mode="clip")) == n - 1


def test_the_posterior_does_not_depend_on_where_the_windows_are_cut():
    short, long = (latent_sde.prepare(T, Y, window=window) for window in (3, 25))
    params = latent_sde.init(short)
    np.testing.assert_allclose(*(latent_sde.Learned(series, params).states() for series in (short, long)))


def test_the_cost_bounds_the_exact_likelihood_of_a_linear_prior():
    series = latent_sde.prepare(T, Y[:, 0], sigma=0.05)
    params = latent_sde.init(series)._replace(drift=[(np.array([[-0.5]]), np.zeros(1))], log_D=np.log([0.5]))
    rng = np.random.default_rng(0)
    for k in range(300):  # the encoder alone, by normalised steps
        gradient = flatten(latent_sde.cost_and_gradient(params, series, rng)[1].encoder)
        step = 0.1 * 0.99**k * gradient / np.linalg.norm(gradient)
        params = params._replace(encoder=unflatten(flatten(params.encoder) - step, params.encoder))
    model = latent_sde.Learned(series, params)
    m, s = model.states()
    prior = linear_sde.Model(0.5, 0.5 * series.centre, np.sqrt(model.D), 1, 0.05**2, m[0], s[0] ** 2, t0=0)
    gap = latent_sde.free_energy(params, series) + linear_sde.smooth(prior, T, Y[:, 0]).loglik
    assert 0 < gap < 0.5 * len(T)  # a spline cannot follow the kinks of the exact posterior


def test_order_units_and_pandas_change_nothing():
    order = np.arange(64)[::-1]
    series = latent_sde.prepare(T, Y, 0.05)
    other = latent_sde.prepare(1900 + 7 * T[order], pd.DataFrame(1e-6 * Y[order] + 1e-5), 5e-8)
    first, second = (
        latent_sde.Learned(one, list(latent_sde.train(one, steps=3))[-1].params) for one in (series, other)
    )
    np.testing.assert_allclose(7e6 * second.drift(1e-6 * X + 1e-5), first.drift(X), atol=1e-6)
    np.testing.assert_allclose(7e12 * second.D, first.D)
    np.testing.assert_allclose(1e6 * second.forecast([1900 + 7 * 8.0]) - 10, first.forecast([8.0]), atol=1e-6)


def test_a_repeated_time_adds_its_own_misfit_and_a_missing_one_adds_none():
    plain = latent_sde.prepare(T, Y, 0.05)
    extra = np.array([[0.3, np.nan]]) + Y[5]
    twice = latent_sde.prepare(np.insert(T, 5, T[5]), np.insert(Y, 5, extra, axis=0), 0.05)
    assert (twice.counts - plain.counts).nonzero() == (5, 0)
    about_zero = (twice.counts[:-1] * twice.y**2).sum(0) + twice.scatter.sum(0)
    np.testing.assert_allclose(about_zero, [65, 64])  # standardised values have a mean square of 1
    gap = np.isin(np.arange(64), [7, 8, 9, 30])
    skipped, blank = (
        latent_sde.prepare(T[~gap], Y[~gap]),
        latent_sde.prepare(T, np.where(gap[:, None], np.nan, Y)),
    )
    np.testing.assert_allclose(skipped.padded, blank.padded, atol=1e-9)
    assert (skipped.counts[:-1] == ~gap[:, None]).all()


@pytest.mark.parametrize(
    ("t", "y", "options", "message"),
    [
        (T[:10], Y[:10], {}, "at least 20 different times"),
        (0 * T, Y, {}, "at least 20 different times"),
        (T, Y[1:], {}, "one row for each"),
        (T % 4, Y, {}, "several runs"),
        ([T, T], [Y], {}, "2 runs"),
        (T, np.where((T > 3)[:, None] == [True, False], np.nan, Y), {}, "long gaps"),
        (T, Y * [1, np.nan], {}, "Column 1 of y is constant or empty"),
        (T, np.tile(Y, 16), {}, "at most 30 columns"),
        (T, Y * [1, 0], {}, "Column 1 of y is constant"),
        (T, Y, {"sigma": 0}, "sigma"),
        (T, Y, {"n_latent": 9}, "n_latent"),
        (T, Y, {"method": "adjoint"}, "method"),
        (T, Y, {"steps": 0}, "steps"),
    ],
)
def test_bad_input_is_named(t, y, options, message):
    with pytest.raises(ValueError, match=message):
        latent_sde.fit(t, y, progress=False, **options)


def test_the_encoder_strides_over_fine_samples_unless_that_would_blur_them():
    t, noise = np.arange(3000), 0.1 * np.random.default_rng(0).normal(size=3000)
    slow = np.sin(2 * np.pi * t / 300)
    series = latent_sde.prepare(t, slow + noise, n_latent=2)
    assert series.stride == 10
    seen = series.centre + series.scale * series.near(np.array([1000, 2999]))[:, ::2]
    np.testing.assert_allclose(seen, slow[np.array([[1000], [899]]) + 10 * np.arange(-8, 9)], atol=0.25)
    assert latent_sde.prepare(t, slow + 0.5 * np.sin(t / 1.5) + noise, n_latent=2).stride <= 3


def test_a_short_run_is_not_called_converged():
    with pytest.warns(FitWarning, match="Not converged.*Raise steps"):
        fit = latent_sde.fit(T, Y, steps=5)
    assert not fit.converged and fit.message in repr(fit)
    with pytest.raises(ValueError, match="before the series ends"):
        fit.model.forecast([0.0])
    with pytest.raises(ValueError, match="before the run's start"):
        fit.state([-1.0])


def test_noise_that_depends_on_the_state_fails_the_check():
    t, _, y = SYSTEMS["cir"].draw(0)
    with pytest.warns(FitWarning, match="change size with the state"):
        latent_sde.fit(t, y, steps=500, progress=False)


def covered(belief, truth):
    return np.mean(np.abs(belief.mean - truth) < 1.96 * belief.std)


def scores(name, seed, **options):
    """D and the drift's slope, as shares of the true ones; the band's coverage; and whether all seemed well."""
    system = SYSTEMS[name]
    t, x, y = system.draw(seed)
    with quietly():
        sigma, n_latent = None if seed % 2 else system.sigma, system.observe and 2
        fit = latent_sde.fit(t, y, sigma, n_latent, seed=seed, progress=False, **options)
    well = fit.message.startswith("Converged")
    if n_latent:  # a hidden state has units of its own, so only what it shows can be judged
        return np.nan, np.nan, covered(fit.signal(t), x[:, :1]), well
    f = system.drift(t, x, system.truth)
    return (
        fit.model.D.mean() / system.truth["L"] ** 2,
        np.sum(fit.model.drift(x) * f) / np.sum(f * f),
        covered(fit, x),
        well,
    )


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("ou", "amortised"),
        ("rotating", "amortised"),
        pytest.param("ou", "simulated", marks=pytest.mark.slow),
        pytest.param("double_well", "simulated", marks=pytest.mark.slow),
    ],
)
def test_the_noise_the_drift_and_the_band_are_right(name, method):
    D, slope, coverage, well = scores(name, 0, method=method)
    assert well and abs(D - 1) < 0.25 and abs(slope - 1) < 0.4 and 0.85 < coverage < 0.99


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ou", "double_well", "rotating", "van_der_pol", "pendulum"])
def test_the_noise_the_drift_and_the_band_are_right_on_twenty_draws(name):
    """Two draws may miss: these records are so short that even the true model's estimates can."""
    D, slope, coverage, well = results = np.transpose([scores(name, seed) for seed in range(20)])
    print(name, results.round(2))
    assert (np.abs(D - 1) > 0.25).sum() <= 2 and (np.abs(slope - 1) > 0.4).sum() <= 2
    assert coverage.min() > 0.8 and 0.85 < coverage.mean() < 0.99 and well.sum() >= 18


@pytest.mark.parametrize(("name", "linear"), [("rotating", True), ("double_well", False)])
def test_the_drift_bends_only_if_the_readings_ask_for_it(name, linear):
    t, x, y = SYSTEMS[name].draw(2)
    with quietly():
        drift = latent_sde.fit(t, y, SYSTEMS[name].sigma, steps=500, progress=False).model.drift
    assert np.allclose(drift(x) + drift(-x), 2 * drift(0 * x)) == linear


def foreseen(seed, rate=0.0, push=0.5, sensors=None, **options):
    """For dx = (push + rate x) dt + dβ / 2: the exact chance that the band holds the future, and its relative width."""

    def law(x, dt):
        growth, doubled = (np.expm1(k * rate * dt) / (k * rate) if rate else dt for k in (1, 2))
        return x + (push + rate * x) * growth, np.sqrt(doubled) / 2

    rng, x, ahead = np.random.default_rng(seed), [0.0], np.arange(1.0, 11)[:, None]
    for _ in range(300):
        x.append(rng.normal(*law(x[-1], 0.1)))
    gains = np.array(sensors or [1.0])
    with quietly():
        y = rng.normal(np.outer(x, gains), 0.1)
        fit = latent_sde.fit(np.arange(301) / 10, y, n_latent=sensors and 1, progress=False, **options)
    band, (mean, std) = fit.signal(30 + ahead[:, 0]), law(x[-1], ahead)
    low, high = (norm.cdf(band.mean + z * band.std, gains * mean, np.abs(gains) * std) for z in (-1.96, 1.96))
    return np.mean(high - low), np.mean(band.std / np.abs(gains) / std)


def test_a_pause_at_the_end_of_a_trend_is_not_taken_for_a_resting_point():
    chance, width = foreseen(4, steps=500)  # the drift's own doubt gives a chance of 0.75
    assert chance > 0.9 and width < 2.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "widest"),
    [({}, 2), ({"sensors": [1, -2, 0.5]}, 2.5), ({"rate": 0.05}, 4), ({"rate": -1.0}, 1.15)],
    ids=["walk", "decoded walk", "growth", "stationary"],
)
def test_forecast_bands_hold_on_twenty_draws(options, widest):
    chance, width = results = np.transpose([foreseen(seed, **options) for seed in range(20)])
    print(results.round(2))
    assert chance.mean() > 0.88 and (chance < 0.6).sum() <= 1 and np.median(width) < widest


def test_only_a_trend_on_to_new_ground_widens_a_belief():
    t = np.arange(301) / 10
    path = np.c_[np.minimum(t, 29), np.exp(t / 10) * np.sin(2 * t), np.exp(-t)]
    at = np.array([15.0, 30, 40])
    rest = linear_sde.Moments(np.tile(path[-1], (3, 1)), np.tile(0.01 * np.eye(3), (3, 1, 1)))
    alone = trends.widened(rest, at, 0, [(t, path)], np.zeros(3), 0.5).std
    assert alone[2, 0] == pytest.approx(
        10 * 14 / 15 / np.sqrt(2), rel=0.02
    )  # even odds of resting or going on
    np.testing.assert_allclose(np.delete(alone, 6), 0.1)
    for run, other in enumerate(
        [(t, 3 * path), (t[:1], path[:1])]
    ):  # ground that another has tested; one reading
        np.testing.assert_allclose(
            trends.widened(rest, at, run, [(t, path), other], np.zeros(3), 0.5).std, 0.1
        )


def test_uneven_dates_long_gaps_two_runs_and_large_units():
    system, keep = SYSTEMS["ou"], np.random.default_rng(0).random(1000) < 0.6
    keep[200:240] = keep[500:700] = False
    (t, x, y), (_, x_2, y_2) = system.draw(2), system.draw(3)
    dates = pd.Timestamp("2001") + pd.to_timedelta(t, "D")
    fit = latent_sde.fit([dates[keep], dates[:300]], [1e6 * y[keep], 1e6 * y_2[:300]], 5e4, progress=False)
    assert pytest.approx(1e12, rel=0.25) == fit.model.D
    assert 0.85 < covered(fit, 1e6 * np.r_[x[keep], x_2[:300]]) < 0.99
    keep[: keep.argmax()] = True  # the run has not begun there
    assert covered(fit.state(dates[~keep]), 1e6 * x[~keep]) > 0.85
    far = fit.forecast([dates[299] + pd.Timedelta(days=20)], run=1)
    assert far.std.item() == pytest.approx(1e6 * np.sqrt(0.5), rel=0.25)


def test_a_long_record_is_measured_on_a_sample_and_smoothed_whole():
    from scipy.signal import lfilter

    rng, keep = np.random.default_rng(0), np.exp(-0.1)
    x = lfilter([1], [1, -keep], rng.normal(0, np.sqrt((1 - keep**2) / 2), (12_000, 1)), axis=0)
    fit = latent_sde.fit(np.arange(12_000) / 10, rng.normal(x, 0.2), progress=False)
    assert (fit.model.D, fit.model.sigma) == pytest.approx((1, 0.2), rel=0.15)
    assert len(fit.check.errors) < 5000 and 0.92 < covered(fit, x) < 0.98


@pytest.mark.slow
@pytest.mark.parametrize(("drift", "x0"), [(systems.van_der_pol, [0.5, 0]), (systems.pendulum, [2.8, 0])])
def test_defaults_on_other_systems_with_gaps(drift, x0):
    t, x, y = systems.observe(drift, x0, np.arange(501) / 10, 0.05, seed=7)
    y[100:130] = y[300:320, 1] = np.nan
    fit = latent_sde.fit(t, y, progress=False)
    assert fit.converged
    assert rms(fit.m - x) < 0.025
    assert rms(fit.model.drift(x) - drift(x)) < 0.12 * rms(drift(x))
    np.testing.assert_allclose(fit.model.sigma, np.nanstd(y - x, axis=0), rtol=0.12)
    assert (fit.model.D < 0.001).all()
    assert 0.85 < covered(fit, x) < 0.99


@pytest.mark.slow
def test_a_finely_sampled_cycle_is_forecast_too():
    t, x, y = light_sensors.watch(np.arange(1281) / 20, seed=6)
    fit = latent_sde.fit(t[:1001], y[:1001], n_latent=2, progress=False)
    clean = light_sensors.brightness(x[1001:, 0])
    assert (
        fit.converged and 0.85 < covered(fit.signal(t[:1001]), light_sensors.brightness(x[:1001, 0])) < 0.99
    )
    assert rms(fit.model.decode(fit.model.forecast(t[1001:])) - clean) < 0.5 * clean.std(0).mean()


@pytest.mark.slow
def test_a_decoder_cleans_and_continues_the_pictures():
    t, x, y = light_sensors.watch(np.arange(571) / 5, seed=5)
    fit, clean = (
        latent_sde.fit(t[:501], y[:501], n_latent=2, seed=5, progress=False),
        light_sensors.brightness(x[:, 0]),
    )
    assert rms(fit.model.decode(fit.m) - clean[:501]) < 0.03
    assert 0.85 < covered(fit.signal(t[:501]), clean[:501]) < 0.99
    assert rms(fit.model.decode(fit.model.forecast(t[501:])) - clean[501:]) < 0.5 * clean.std(0).mean()


@pytest.mark.slow
def test_a_hundred_sensors_leave_the_drift_its_say():
    t, x, y = light_sensors.watch(np.arange(361) / 5, 100, seed=300)
    model = latent_sde.fit(t[:301], y[:301], n_latent=2, seed=300, progress=False).model
    clean = light_sensors.brightness(x[301:, 0], 100)
    assert rms(model.decode(model.forecast(t[301:])) - clean) < 0.2 * clean.std(0).mean()
