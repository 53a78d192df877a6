import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from course_lib.data import light_sensors, systems
from course_lib.models import latent_sde, linear_sde
from course_lib.models.latent_sde_costs import estimate
from course_lib.numerics import tape
from course_lib.numerics.trees import flatten, unflatten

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


@given(st.integers(20, 64), st.integers(1, 70))
def test_every_observation_and_every_interval_belongs_to_one_window(n, window):
    series = latent_sde.prepare(T[:n], Y[:n], window=window)
    windows = np.arange(series.n_windows)
    assert series.owned(windows)[1].sum() == 2 * n
    assert series.inside(windows).sum() == n - 1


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
    order = np.random.default_rng(0).permutation(64)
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
    twice = latent_sde.prepare(np.r_[T, T[5]], np.r_[Y, extra], 0.05)
    assert (twice.counts - plain.counts).nonzero() == (5, 0)
    about_zero = (twice.counts * twice.y**2 + twice.scatter).sum(0)
    np.testing.assert_allclose(about_zero, [65, 64])  # standardised values have a mean square of 1
    gap = np.isin(np.arange(64), [7, 8, 9, 30])
    skipped, blank = (
        latent_sde.prepare(T[~gap], Y[~gap]),
        latent_sde.prepare(T, np.where(gap[:, None], np.nan, Y)),
    )
    np.testing.assert_allclose(skipped.padded, blank.padded)
    assert (skipped.counts == ~gap[:, None]).all()


@pytest.mark.parametrize(
    ("t", "y", "options", "message"),
    [
        (T[:10], Y[:10], {}, "at least 20 different times"),
        (0 * T, Y, {}, "at least 20 different times"),
        (T, Y[1:], {}, "one row for each"),
        (np.random.default_rng(0).uniform(size=64), Y, {}, "even grid"),
        (T**1.2, Y, {}, "even grid"),
        (T + 1e6 * (T > 3), Y, {}, "t has a gap"),
        (
            T,
            np.where((T > 2) & (T < 4), np.nan, Y.T).T,
            {},
            "Column 0 of y has a gap of 19 slots from t = 2.1",
        ),
        (T, Y * [1, np.nan], {}, "Column 1 of y has a gap"),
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


def test_a_drift_that_cannot_follow_the_path_is_not_called_converged(monkeypatch):
    monkeypatch.setattr(latent_sde, "_still_falling", lambda *args: "")
    t = np.arange(200) / 5
    with pytest.warns(RuntimeWarning, match="strays from the path"):
        assert not latent_sde.fit(t, np.c_[np.sin(t), np.cos(t)], steps=1, progress=False).converged


def test_progress_and_failure_to_converge_are_reported(capsys):
    with pytest.warns(RuntimeWarning, match="not converged"):
        fit = latent_sde.fit(T, Y, steps=5)
    assert not fit.converged
    assert "cost" in capsys.readouterr().out
    with pytest.raises(ValueError, match="before the series ends"):
        fit.model.forecast([0.0])


@pytest.mark.slow
@pytest.mark.parametrize(("drift", "x0"), [(systems.van_der_pol, [0.5, 0]), (systems.pendulum, [2.8, 0])])
def test_defaults_on_other_systems_with_gaps(drift, x0):
    t, x, y = systems.observe(drift, x0, np.arange(501) / 10, 0.05, seed=7)
    y[100:106] = y[300:308, 1] = np.nan
    fit = latent_sde.fit(t, y, progress=False)
    assert fit.converged
    assert rms(fit.m - x) < 0.025
    assert rms(fit.model.drift(x) - drift(x)) < 0.12 * rms(drift(x))
    np.testing.assert_allclose(fit.model.sigma, np.nanstd(y - x, axis=0), rtol=0.12)
    best = np.sqrt(np.nanmean((y - fit.m) ** 2 + fit.s**2, axis=0))  # where dC/dσ = 0
    np.testing.assert_allclose(fit.model.sigma, best, rtol=0.02)


@pytest.mark.slow
def test_a_finely_sampled_cycle_is_forecast_too():
    t, x, y = light_sensors.watch(np.arange(1281) / 20, seed=6)
    fit = latent_sde.fit(t[:1001], y[:1001], n_latent=2, progress=False)
    clean = light_sensors.brightness(x[1001:, 0])
    assert fit.converged
    assert rms(fit.model.decode(fit.model.forecast(t[1001:])) - clean) < 0.5 * clean.std(0).mean()


@pytest.mark.slow
def test_a_decoder_cleans_and_continues_the_pictures():
    t, x, y = light_sensors.watch(np.arange(571) / 5, seed=5)
    fit, clean = (
        latent_sde.fit(t[:501], y[:501], n_latent=2, seed=5, progress=False),
        light_sensors.brightness(x[:, 0]),
    )
    assert rms(fit.model.decode(fit.m) - clean[:501]) < 0.03
    assert rms(fit.model.decode(fit.model.forecast(t[501:])) - clean[501:]) < 0.5 * clean.std(0).mean()
