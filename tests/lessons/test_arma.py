import numpy as np
import pytest

from course_lib import data
from course_lib.explore import arma as explore
from course_lib.models import arma
from course_lib.syllabus import find_lesson
from tests.support import complex_step, drawn_in, names_of, reader

said, given = reader("06")

pytestmark = pytest.mark.filterwarnings("ignore::course_lib.numerics.results.FitWarning")  # wrong on purpose


@pytest.fixture(scope="module")
def lesson():
    return names_of(find_lesson("06"))


def test_the_dense_density_both_loops_and_the_library_agree(lesson):
    theta, x = (0.8, -0.5, 20_000), lesson.x
    library = arma.loglik(arma.Model([0.8], [-0.5], 20_000), x)
    assert [lesson.dense_loglik(*theta, x), -lesson.cost(theta, x)] == pytest.approx([library] * 2, abs=1e-8)
    ar, ma, sigma2, mean = lesson.model
    general = lesson.loglik(np.array(ar), np.array(ma), sigma2, lesson.gappy - mean)
    assert general == pytest.approx(arma.loglik(lesson.model, lesson.gappy), abs=1e-8)
    assert lesson.gappy.isna().sum() == said("the Nile with {} years removed")


@pytest.mark.parametrize(("a", "b"), [([0.8], [-0.5]), ([0.5, 0, 0], [0.4, -0.3, 1.5])])
def test_the_ledger_serves_any_order(lesson, a, b):
    expected = arma.loglik(arma.Model(a, b, 0.7), lesson.z)
    assert lesson.loglik(np.array(a), np.array(b), 0.7, lesson.z) == pytest.approx(expected, abs=1e-8)


def test_the_spectrum_is_the_ratio_of_the_two_polynomials():
    f = np.linspace(0, 0.5, 11)
    z = np.exp(2j * np.pi * f)
    expected = 3 * abs(z + 0.4) ** 2 / abs(z**2 - 1.2 * z + 0.5) ** 2
    np.testing.assert_allclose(arma.spectrum(arma.Model([1.2, -0.5], [0.4], 3), f), expected)


def test_the_gradient_from_the_flow_graph_is_right(lesson):
    np.testing.assert_allclose(lesson.gradient, lesson.measured, atol=1e-6)
    np.testing.assert_allclose(
        lesson.gradient, complex_step(lambda u: lesson.cost(u, lesson.z), lesson.theta)
    )


def test_moving_the_order_refits_real_data():
    explorer = explore.orders(data.nile())
    explorer.controls["q"].value = 1
    assert "ARMA(1, 1): log-likelihood -637.0, AIC 1282.1" in explorer.text
    assert explore.orders(data.co2()[:200]).error is None


def test_the_backward_recursion_is_the_slope_in_the_predicted_mean(lesson):
    (a, b, sigma2), z, lam = lesson.theta, lesson.z, 0
    v, V = zip(*lesson.innovations(a, b, sigma2, z))
    for t in reversed(range(len(z))):
        lam = -v[t] / V[t] - b * sigma2 / V[t] * lam
    moved = 1e-30j * a ** np.arange(len(z))  # what a nudge to the first state adds to the series
    assert lam == pytest.approx(lesson.cost(lesson.theta, z - moved).imag / 1e-30)


def test_twins_and_the_maximum_on_the_circle(lesson):
    assert lesson.cost((0.3, 2.0, 0.5), lesson.z) == pytest.approx(lesson.cost((0.3, 0.5, 2.0), lesson.z))
    doubts = [V - 1 for _, V in lesson.innovations(0, 1, 1, np.zeros(9))]
    np.testing.assert_allclose(doubts, 1 / np.arange(1, 10))
    assert arma.fit(np.diff(lesson.x, 2), p=0, q=1).model.ma == said("peaks at $b = {}$").about(abs=1e-4)


def test_the_shortcut_takes_a_large_first_value_for_one_shock():
    a, first = given(r"With $a = {}$ and $b = 0$, the first value has variance ${}\,\sigma^2$")
    steps, factor = given(r"Over {} steps, that alone makes its estimate of $\sigma^2$ average {} times")
    paths = np.array([arma.simulate(arma.Model([a], [], 1.0), steps, seed) for seed in range(2000)])
    shocks = np.c_[paths[:, 0], paths[:, 1:] - a * paths[:, :-1]]
    assert [paths[:, 0].var(), np.mean(shocks**2)] == pytest.approx([first, factor], rel=0.06)


def test_the_examples_of_roots_and_of_an_echo():
    a = np.reshape(given("$a = ({}, {})$ is stationary, and $a = ({}, {})$ is not"), (2, 2))
    assert [abs(np.roots([1, *-pair])).max() < 1 for pair in a] == [True, False]
    a, b = given("needs just $a_1 = {}$ and $b_1 = {}$")
    echo = drawn_in(find_lesson("06"), "the echo of one shock").echo
    assert echo[:3] == pytest.approx([1, a + b, a * (a + b)])


def test_standard_errors_and_the_flattery_that_aic_takes_back(lesson):
    assert lesson.scatter == pytest.approx(lesson.claimed, rel=0.1)
    each, parameters = given("flatters a fit by about {}."), given("with {} parameters: $a$")
    assert len(lesson.known) == parameters
    assert lesson.flattery == pytest.approx(each * parameters, abs=0.5)
    assert sum(not fit.check.passed for fit in lesson.refits) <= 4


def test_two_climbs_stop_at_different_heights_and_the_library_finds_the_higher(lesson):
    high, low = (-lesson.cost(trail[-1], lesson.moves) for trail in lesson.trails)
    assert high > low + 4
    for trail in lesson.trails:
        assert abs(lesson.objective(trail[-1])[1]).max() < 2e-3
    assert arma.fit(lesson.rate, p=1, q=1).loglik == pytest.approx(high, abs=0.01)


def test_what_the_order_explorer_shows(lesson):
    fits = {(p, q): arma.fit(lesson.sunspots, p=p, q=q) for p in range(5) for q in range(4)}
    cycle, (first, last) = given("At $({}, {})$ the cycle is there"), given("bars at lags {} to {} leave")
    sharper = given("At $({}, {})$ the peak sharpens")
    little, *pair = given("Differences below {}, as between $({}, {})$ and $({}, {})$")
    best, close = tuple(pair[:2]), tuple(pair[2:])
    assert (
        min(fits, key=lambda order: fits[order].aic) == best == (len(lesson.solar.ar), len(lesson.solar.ma))
    )
    assert fits[cycle].aic - fits[sharper].aic == said("AIC falls by about {} more").about(abs=2)
    assert fits[close].aic - fits[best].aic < little / 2
    left = arma.sample_autocorrelation(arma.residuals(fits[cycle].model, lesson.sunspots), last)
    assert list(np.flatnonzero(left > 2 / np.sqrt(len(lesson.sunspots)))[-3:]) == [*range(first, last + 1)]
    assert cycle[0] == said("[x] $p = {}$")
    peak = {order: arma.spectrum(fits[order].model, np.linspace(0.05, 0.15, 99)).max() for order in fits}
    assert peak[sharper] > 1.5 * peak[cycle]
    assert (arma.forecast(fits[0, 3].model, lesson.sunspots, 9).mean[3:] == fits[0, 3].model.mean).all()


def test_arma_invents_negative_sunspots_and_misses_their_uneven_noise(lesson):
    def unevenness(x):
        model = arma.fit(x, p=4, q=2).model
        errors, quiet = arma.residuals(model, x), arma.predict(model, x).mean < np.median(x)
        return errors[~quiet].std() / errors[quiet].std()

    assert lesson.invented.min() < 0
    assert unevenness(lesson.sunspots) > 1.3
    assert 1 / 1.25 < unevenness(np.sqrt(lesson.sunspots)) < 1.25


def test_the_covariance_of_a_long_record_would_fill_terabytes():
    steps, size = said(r"for a {} steps $\Sigma$ alone would fill {} terabytes")
    assert steps.value**2 * np.dtype(float).itemsize / 1e12 == size


def test_a_root_swings_once_in_a_turn():
    angle, steps = said("at a {} of a turn, the path swings once in {} steps")
    size, f = given("The AR roots have size {} and"), np.linspace(0, 0.5, 501)
    model = arma.Model([2 * size * np.cos(2 * np.pi * angle.value), -(size**2)], [], 1.0)
    assert 1 / f[arma.spectrum(model, f).argmax()] == steps.about(rel=0.1)


def test_the_band_holds_the_autocorrelations_of_plain_noise():
    share, width = said(r"about {} of their autocorrelations lie within $\pm {}/\sqrt T$")
    noises = np.random.default_rng(0).normal(size=(100, 900))
    found = np.array([arma.sample_autocorrelation(x, 30)[1:] for x in noises])
    assert np.mean(abs(found) < width.value / np.sqrt(900)) == share.about(abs=0.015)


def test_the_sliders_reach_the_roots_that_the_prose_asks_for():
    controls = explore.roots().controls
    assert (controls["ar_size"].max, controls["ma_size"].max) == said(
        "Move the AR size to {}, and the MA size to {}."
    )
