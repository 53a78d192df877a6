"""The claims and numbers of lesson 11."""

import re

import numpy as np
import pytest

from course_lib import data
from course_lib.explore import brownian_motion as explore
from course_lib.models import fokker_planck, sde
from course_lib.numerics.optimise import Diverged
from course_lib.syllabus import find_lesson
from tests.support import drawn_in, ends_of, names_of, reader

said, given = reader("11")


@pytest.fixture(scope="module")
def lesson():
    return names_of(find_lesson("11"))


def double_well(t, x):
    return 2 * x * (1 - x * x)


def caption_numbers(explorer, **values):
    for name, value in values.items():
        explorer.controls[name].value = value
    assert explorer.error is None
    return {name: float(value) for name, value in re.findall(r"(\w+) (-?\d+\.?\d*)", explorer.text)}


def test_the_measured_orders_are_the_stated_ones(lesson):
    claim = r"strong order $\frac12$ and Milstein {}. Both have weak order {}."
    milstein, weak = given(claim)
    errors = [*lesson.strong.values(), *lesson.weak.values()]
    orders = [-np.polyfit(np.log(lesson.counts), np.log(error), 1)[0] for error in errors]
    accuracy, steps = given("{} times the accuracy costs a {} times the steps")
    assert accuracy**2 == steps
    assert orders == pytest.approx([0.5, milstein, weak, weak], abs=0.15)


def test_the_balls_of_the_opening_picture():
    balls = drawn_in(find_lesson("11"), "one start, many futures").balls
    assert balls.shape[1] == said("a histogram of {} such ends")
    assert np.mean(balls[-1] > 0) == said("yet {} fall each way")
    assert balls[:, 0].min() < -1 and balls[-1, 0] > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 20))
def test_strong_orders_of_a_half_and_one_and_weak_order_one(seed):
    t, counts = np.linspace(0, 1, 129), np.array([16, 32, 64, 128])
    beta = sde.brownian(t, 50_000, seed)
    exact = np.exp(1.5 - 0.5 + beta[-1])

    def error(method, every):
        options = {"method": method, "noise": np.diff(beta[::every], axis=0)}
        return (
            sde.simulate(lambda t, x: 1.5 * x, lambda t, x: x, 1, t[::every], 50_000, **options)[-1] - exact
        )

    for method, strong in (("euler", 0.5), ("milstein", 1.0)):
        errors = np.array([error(method, 128 // n) for n in counts])
        for measured, order in ((np.abs(errors).mean(axis=1), strong), (np.abs(errors.mean(axis=1)), 1.0)):
            assert -np.polyfit(np.log(counts), np.log(measured), 1)[0] == pytest.approx(order, abs=0.15)


@pytest.mark.parametrize("point", [0, 0.3, 0.5, 1])
def test_the_evaluation_point_shifts_the_integral_by_a_multiple_of_the_time(point):
    beta = sde.brownian(np.linspace(0, 2, 20_001), 10)
    total = sde.stochastic_sum(beta, beta, point, stride=10)[-1]
    np.testing.assert_allclose(total, beta[-1] ** 2 / 2 + (point - 0.5) * 2, atol=0.13)


def test_quadratic_variation_has_mean_t_and_variance_2_t_dt():
    squares = (np.diff(sde.brownian(np.linspace(0, 2, 101), 10_000), axis=0) ** 2).sum(axis=0)
    assert (squares.mean(), squares.var()) == pytest.approx((2, 2 * 2 * 0.02), rel=0.06)


def test_slopes_grow_tenfold_when_time_is_stretched_a_hundredfold():
    zoom, (time, height) = explore.zoom(), given("Stretch time by {} and height by only {},")
    assert ends_of(zoom.controls["magnification"])[1] == said("by 10, 100 and {}.")
    slopes = [caption_numbers(zoom, magnification=factor)["of"] for factor in (1, time)]
    assert slopes[1] / slopes[0] == pytest.approx(time / height, rel=0.15)


def test_noise_sinks_the_median_of_a_price_but_not_its_mean():
    paths = explore.paths()
    low, high = given(r"raise $\sigma$ from {} to {}.")
    mu, still = given(r"The explorer has $\mu = {}$, so its median stands still at $\sigma = {}$")
    power, mean = given("The mean stays near $e^{{}} = {}$")
    assert (low, high) == pytest.approx(ends_of(paths.controls["sigma"]))
    assert power == mu and np.exp(mu) == pytest.approx(mean, abs=0.005)
    assert mu == still**2 / 2 and still == said(r"beyond $\sigma = {}$ most paths")
    for sigma in (low, still, high):
        shown = caption_numbers(paths, equation="geometric Brownian", sigma=sigma)
        assert shown["mean"] == pytest.approx(mean, abs=4 * mean * np.sqrt(np.expm1(sigma**2) / 2000))
        assert shown["median"] == pytest.approx(np.exp(mu - sigma**2 / 2), rel=0.15)
    assert int(re.findall(r"(\d+)% are below", paths.text)[0]) > 60


def test_the_landscape_slopes_down_along_the_drift():
    height, x = explore.paths().figure.axes[0].patches[0].get_xy()[1:-2].T
    U = (x**2 - 1) ** 2 / 2
    np.testing.assert_allclose(height / height.max(), U / U.max(), atol=0.002)


def test_the_explorer_takes_an_equation_of_your_own():
    paths = explore.paths(drift=lambda t, x: 2 * t, diffusion=lambda t, x: 2.0, x0=1, T=1)
    shown = caption_numbers(paths, sigma=0.5)
    assert (shown["mean"], shown["deviation"]) == pytest.approx((2, 1), abs=0.1)
    assert explore.paths(drift=lambda t, x: -np.sin(6 * x)).error is None
    with pytest.raises(ValueError, match="equation of your own"):
        explore.paths(T=2.0)


def test_the_density_leaks_over_the_ridge_to_its_balance():
    grid = np.linspace(-2.2, 2.2, 441)
    p = fokker_planck.density(double_well, lambda t, x: 0.8, -1, np.linspace(0, 40, 2001), grid)
    balance = np.exp(-((grid**2 - 1) ** 2) / 0.64)
    np.testing.assert_allclose(p[-1], balance / np.trapezoid(balance, grid), atol=0.005)
    assert p[-1, grid > 0].sum() / p[-1].sum() == said("each spends {} its time")


def test_the_score_steers_noise_into_the_two_clusters():
    def drift(s, x):
        centre, variance = 2 * np.exp(s - 3), 1 - 0.96 * np.exp(2 * (s - 3))
        return x + 2 * (centre * np.tanh(centre * x / variance) - x) / variance

    starts = np.random.default_rng(0).normal(size=2000)
    x = sde.simulate(drift, lambda t, x: np.sqrt(2), starts, [0, 3], 2000, substeps=600, x0_per_path=True)[-1]
    assert (np.mean(x > 0), np.abs(x).mean(), np.abs(x).std()) == pytest.approx((0.5, 2, 0.2), abs=0.04)


def test_the_euro_obeys_the_square_root_law_but_has_heavy_tails():
    log_price = np.log(data.exchange_rates()["USD"])
    totals = [(log_price.iloc[::days].diff() ** 2).sum() for days in (1, 5, given("A month has {} trading"))]
    assert max(totals) < 1.15 * min(totals)
    daily = log_price.diff().dropna()
    assert (daily**2).groupby(daily.index.year).sum().idxmax() == said("most sharply in {},")
    assert daily.abs().max() > 7 * daily.std()
    assert daily.resample("ME").size().mean() == said("A month has {} trading days")


def test_a_long_step_blows_up_and_a_short_one_does_not():
    arguments = (
        double_well,
        lambda t, x: 1.0,
        0.0,
        np.arange(0, 20.01, given(r"With $\Delta t = {}$, a kick")),
        1000,
    )
    with pytest.raises(Diverged, match="at t = "):
        sde.simulate(*arguments, substeps=1)
    assert np.abs(sde.simulate(*arguments, substeps=10)).max() < 3


def test_shorter_steps_take_smaller_kicks():
    shorter = given("We make the steps {} times as short")
    assert (shorter, 1 / shorter) == said("{} times as many kicks, each with a {} of the variance")
    assert shorter == said("[ ] Divide it by {}.") and np.sqrt(shorter) == 2  # "Halve it"


def test_fair_kicks_leave_less():
    up, down, left = said("Up by {} and down by {} leaves {}.")
    assert (1 + up.value) * (1 - down.value) == left.about(rel=1e-9)
