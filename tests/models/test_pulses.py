"""A brief dose between two readings. Whatever takes an SDE must match dx = (dose(t) − k x) dt + L dβ in closed form."""

import numpy as np
import pytest

from course_lib.models import extended_filter, fokker_planck, sde, vgpa
from course_lib.numerics.results import quietly

K, L, AMOUNT = 0.1, 0.2, 10.0
DAYS = 24.0 * np.arange(4)


def drift_of(begin, width, shape="square"):
    def drift(t, x):
        since = np.reshape(t, (-1, 1)) if np.ndim(t) else t
        since = since % 24 - begin
        if shape == "bump":
            return (
                AMOUNT * np.exp(-0.5 * (4 * since / width - 2) ** 2) / (width / 4 * np.sqrt(2 * np.pi))
                - K * x
            )
        return AMOUNT / width * (since >= 0) * (since < width) - K * x

    return drift


def exact(begin, width, t=DAYS, k=K):
    """The mean and variance from x = 0, after whole days. A bump's mean differs by under 1e-4 of itself."""
    left = AMOUNT * np.expm1(k * width) / (k * width) * np.exp(-k * (24 - begin))
    return left * np.expm1(-k * t) / np.expm1(-24 * k), -(L**2) * np.expm1(-2 * k * t) / (2 * k)


doses = pytest.mark.parametrize(
    ("begin", "width", "shape"), [(5.3, 0.5, "square"), (19.07, 0.05, "square"), (14.2, 0.1, "bump")]
)


@doses
def test_sampled_paths_take_the_dose(begin, width, shape):
    x = sde.simulate(drift_of(begin, width, shape), lambda t, x: L, 0.0, DAYS, 4000)
    mean, variance = exact(begin, width)
    np.testing.assert_allclose(x.mean(axis=1), mean, rtol=0.01, atol=0.03)
    np.testing.assert_allclose(x.var(axis=1), variance, rtol=0.1)


def test_a_burst_of_noise_is_felt_and_stays_on_the_seeds_brownian_path():
    def burst(t, x):
        return 30.0 if 7.31 < t < 7.32 else 0.0

    assert sde.simulate(lambda t, x: 0.0, burst, 0.0, [0, 24], 4000)[1].var() == pytest.approx(9, rel=0.1)
    x = sde.simulate(burst, lambda t, x: 1.0, 0.0, [0, 24], 5)
    np.testing.assert_allclose(x[1], sde.brownian([0, 24], 5)[1] + 0.3, atol=1e-9)


@doses
def test_the_density_takes_the_dose(begin, width, shape):
    x = np.linspace(-3, 16, 401)
    p = fokker_planck.density(drift_of(begin, width, shape), lambda t, x: L, 0.0, DAYS[:2], x)[1]
    mean, variance = exact(begin, width, 24)
    assert np.trapezoid(p * x, x) == pytest.approx(mean, rel=0.005)
    assert np.trapezoid(p * (x - mean) ** 2, x) == pytest.approx(variance, rel=0.03)


@doses
def test_the_filters_and_the_variational_posterior_take_the_dose(begin, width, shape):
    drift, blank = drift_of(begin, width, shape), np.r_[1e-3, np.full(3, np.nan)]
    system = extended_filter.System(drift, lambda t, x: L, 1e-6)
    mean, variance = exact(begin, width)
    for found in (
        extended_filter.track(system, [0.0], 1e-6, DAYS, blank).filtered,
        sde.extended_filter(drift, L, 1e-6, [0.0], 1e-6, DAYS, blank),
        vgpa.fit(vgpa.Model(drift, L**2, 1e-6, [0.0], 1e-6), DAYS, blank, progress=False).state(DAYS),
    ):
        np.testing.assert_allclose(found.means[:, 0], mean, atol=0.005)
        np.testing.assert_allclose(found.covs[1:, 0, 0], variance[1:], rtol=0.03)


@doses
def test_a_fit_learns_the_dose_and_forecasts_the_next(begin, width, shape):
    rng, t, dosed = np.random.default_rng(0), 24.0 * np.arange(60), drift_of(begin, width, shape)
    rise, variance = exact(begin, width, 24)
    x = np.zeros(len(t))
    for n in range(1, len(t)):
        x[n] = np.exp(-24 * K) * x[n - 1] + rise + variance**0.5 * rng.normal()
    fit = sde.fit(
        lambda t, x, p: p["share"] * dosed(t, 0 * x) - K * x,
        lambda t, x, p: p["L"],
        {"share": 0.0, "L": 1.0},
        t,
        x + 0.01 * rng.normal(size=len(t)),
        sigma=0.01,
        progress=False,
    )
    assert abs(fit.params["share"] - 1) < 3 * fit.std_errors["share"] < 0.2
    ahead = fit.forecast(t[-1] + DAYS[1:])
    np.testing.assert_allclose(ahead.mean[-1], exact(begin, width, np.inf)[0], atol=0.2)
    np.testing.assert_allclose(ahead.std, variance**0.5, rtol=0.3)


def test_a_fit_follows_an_input_that_is_held_from_each_reading_to_the_next():
    rng, t, kept = np.random.default_rng(0), np.linspace(0, 60, 301), np.exp(-0.2 * K)
    u, x = rng.normal(size=len(t)), np.zeros(len(t))
    for n in range(1, len(t)):
        x[n] = (
            kept * x[n - 1] + (1 - kept) / K * u[n - 1] + L * ((1 - kept**2) / (2 * K)) ** 0.5 * rng.normal()
        )

    def drift(now, x, p):
        return p["gain"] * u[t.searchsorted(now, "right") - 1, None] - p["k"] * x

    fit = sde.fit(
        drift, lambda t, x, p: p["L"], {"gain": 0.5, "k": 0.3, "L": 1.0}, t, x, sigma=0.0, progress=False
    )
    (slope, push), *_ = np.linalg.lstsq(np.c_[x, u][:-1], x[1:])  # the exact likelihood's top
    k = -np.log(slope) / 0.2
    assert [fit.params["k"], fit.params["gain"]] == pytest.approx([k, push * k / (1 - slope)], abs=2e-3)


@pytest.mark.parametrize(("width", "opaque"), [(1 / 3600, False), (0.05, True)])
def test_every_dose_of_a_long_gap_is_taken_whatever_shape_the_time_has(width, opaque):
    def drift(t, x):
        since = (t.astype(float) if opaque else t) - 5.3
        return AMOUNT / width * (since % 24 < width) - K * x

    t = np.r_[np.arange(1.0, 5), 24 * 30]
    system = extended_filter.System(drift, lambda t, x: L, 1.0)
    found = extended_filter.track(system, [0.0], 1e-6, t, np.nan * t).filtered
    assert found.means[-1, 0] == pytest.approx(exact(5.3, width, t[-1])[0], rel=1e-4)


@pytest.mark.parametrize(("width", "told"), [(0.25, False), pytest.param(1.2, True, marks=pytest.mark.slow)])
def test_a_doses_time_is_told_only_if_a_reading_falls_within_it(width, told):
    def drift(t, x, p):
        return p["amount"] / width * ((t > p["begin"]) & (t < p["begin"] + width)) - K * x

    t = np.arange(0.1, 24, 0.5)
    since = np.maximum(t - 5.2, 0)
    x = AMOUNT / width / K * (np.exp(-K * np.maximum(since - width, 0)) - np.exp(-K * since))
    y = x + np.random.default_rng(2).normal(0, 0.1, len(t))
    with quietly():
        fit = sde.fit(drift, lambda t, x, p: 0, {"amount": 7.0, "begin": 4.0}, t, y, progress=False)
    assert ("cannot tell" not in fit.message) == (fit.std_errors["begin"] < 0.05) == told
    assert abs(fit.params["begin"] - 5.2) < 3 * fit.std_errors["begin"]
