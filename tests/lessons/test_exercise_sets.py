"""The results that the exercise sets state, in their statements and model answers."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats
from scipy.integrate import quad

from course_lib import data
from course_lib.data import market, spirals
from course_lib.models import arma, autoregression, rnn
from course_lib.numerics.results import quietly
from course_lib.syllabus import find_lesson
from tests.support import given, reader, said, solutions_of


def answer(number, name):
    return solutions_of(find_lesson(number))[name]


def test_dividing_the_sunspots_lifts_their_score():
    said, given = reader("set 01")
    unit, y = given("divides the sunspot counts by {} and"), data.sunspots().to_numpy()
    with quietly():
        before, after = (
            -np.log(2 * np.pi * np.e * autoregression.fit(x, p=9).sigma2) / 2 for x in (y, y / unit)
        )
    assert (before, after) == said("from about ${}$ to nearly ${}$")
    assert (unit, unit, unit, after - before) == said(
        r"data by {} makes every bell {} times as narrow and as tall, which adds $\log {} \approx {}$"
    )


def test_the_example_of_a_sweep():
    said, given = reader("set 02")
    local = dict(zip([("h", "x"), ("C", "h")], given('{("h", "x"): {}, ("C", "h"): {}}')))
    dC = answer("02", "reverse_sweep")(["x", "h", "C"], local)
    assert (dC["C"], dC["h"], dC["x"]) == said('{"C": {}, "h": {}, "x": {}}')


def test_a_broadcast_bias_has_a_child_in_every_row():
    rows = given("set 02", "an array of shape `({}, 3)`")
    assert said("set 02", "its {} rows. Broadcasting uses each entry of `bias` a {} times") == (rows, rows)
    assert said("set 02", "with a {} children") == rows


def test_from_all_zeros_only_the_output_bias_moves():
    zeros = rnn.Params(*map(np.zeros_like, rnn.init(2, 3, 1)))
    x, y = np.hsplit(np.random.default_rng(0).normal(size=(9, 3)), [2])
    assert len(zeros) == said("set 03", "all {} parameters at zero")
    assert [bool(slope.any()) for slope in answer("03", "bptt_gradient")(zeros, x, y)] == [True] + [False] * 4


def test_louder_input_postpones_chaos():
    exponent, rng = answer("04", "lyapunov_exponent"), np.random.default_rng(0)
    n = given("set 04", "a random network of {} units")
    d, noise = rng.normal(size=(n, n)), rng.normal(size=(400, n))
    d *= 2 / np.abs(np.linalg.eigvals(d)).max()
    assert exponent(d, 0.1 * noise, np.eye(n)[0]) > 0 > exponent(d, 2 * noise, np.eye(n)[0])


def test_a_small_radius_can_still_stretch_a_gradient():
    said, given = reader("set 04")
    d = np.reshape(given(r"\begin{pmatrix} {} & {} \\ {} & {} \end{pmatrix}$ has"), (2, 2))
    assert np.abs(np.linalg.eigvals(d)) == said("has spectral radius {}.")
    stretch, length, k = said("about a {}fold, and it is still longer than {} after {} steps")
    later = np.linalg.matrix_power(d, k.value)
    assert np.linalg.norm(d[0]) == stretch and np.linalg.norm(later[0]) > length
    corner, base = given(r"$d^k$ is ${}\,k\,{}^{k-1}$")
    assert later[0, 1] == pytest.approx(corner * k.value * base ** (k.value - 1))
    assert np.linalg.norm(d, 2) == said("which here is about {}.")


def test_the_francs_leap():
    day, year, gain = said("set 05", "On {} January {} the Swiss franc gained {} in a day")
    assert market.currency_returns().loc[f"{year.value}-01-{day.value}", "CHF"] == gain


def test_the_best_of_many_designs_looks_skilful_by_chance():
    said, given = reader("set 05")
    ratio, years, errors = said("ratio of {} on {} years of test data, which is {} standard errors")
    assert ratio.value * np.sqrt(years.value) == errors.about(rel=0.05)
    tail, tries = stats.norm.sf(given("no skill lands {} standard errors")), given("You try {} designs")
    odds, count, chance = said("one time in {}, so among {} independent tries there is a chance of about {}")
    assert (1 / tail, tries, 1 - (1 - tail) ** tries) == (odds, count, chance)


def test_nearly_cancelling_roots_leave_a_faint_echo():
    assert sum(given("set 06", "finds $a = {}$ and $b = {}$")) == said("set 06", "starts at $a + b = {}$")


def test_three_ways_to_treat_every_second_value_missing():
    said, given = reader("set 06")
    a = given("A series with $a = {}$ and")
    x = arma.simulate(arma.Model([a], [], 1.0), 40_000)
    x[1::2] = np.nan
    closed, filled = (np.polyfit(u[:-1], u[1:], 1)[0] for u in (x[::2], np.nan_to_num(x)))
    assert closed == said("finds $a^2 = {}$").about(abs=0.02)
    assert filled == said("so the estimate is {}.").about(abs=0.02)
    one, other = (
        arma.loglik(arma.Model([each], [], 1.0), x) for each in given("so ${}$ and ${}$ have the same")
    )
    assert one == pytest.approx(other) and a == said("finds $|a| = {}$")


def test_how_often_an_honest_reading_exceeds_the_gate():
    sensors, limit, steps = said(
        "set 07", "With {} sensors, an honest reading exceeds the limit {} once in a {} steps"
    )
    assert stats.chi2.isf(1 / steps.value, sensors.value) == limit


def test_the_linear_spiral_has_the_lessons_rates():
    assert (-spirals.M[0, 0], spirals.M[0, 1]) == said("set 09", "the lesson's $a = {}$ and $w = {}$")


def test_heuns_method_has_its_stated_order():
    step = answer("09", "heun_with_gap")
    long, short = (abs(step(lambda t, y: y, 0, np.ones(1), dt)[0] - np.exp(dt)) for dt in (0.02, 0.01))
    assert np.log2(long / short) - 1 == said("set 09", "It has order {}.").about(abs=0.05)


def test_one_euler_step_can_swap_two_paths():
    dt, slope = given("set 09", "One Euler step of length {} with $f = {}y$")
    assert 1 + dt * slope == -1


def test_too_large_a_noise_cuts_the_pay_by_its_square():
    noise, factor = given("set 10", "fixes the noise at {}, a {} times its true value")
    assert noise / factor == said("10", "noise of standard deviation {}, and every series")
    assert factor**2 == said("set 10", "the pay is now {} times smaller")


def test_how_often_brownian_motion_touches_a_level():
    said, given = reader("set 11")
    level, time = given(r"does $\beta$ reach {} by time {}?")
    factor, above, chance = said("says {} as often as it ends above {}, which makes {}.")
    assert above == level and factor.value * stats.norm.sf(level, scale=np.sqrt(time)) == chance
    assert np.sqrt(chance.value * (1 - chance.value) / given("With {} paths, expect")) < 0.01


def test_a_coin_toss_shares_the_first_moments_of_a_gaussian():
    agree = [np.mean(np.array([-1, 1]) ** k) == stats.norm.moment(k) for k in range(1, 7)]
    assert agree.index(False) == said("set 11", "the same first {} moments")


def test_the_closest_gaussian_is_narrower_than_the_truth():
    assert float(answer("13", "closest_variance")(1, 1)) == said("set 13", r"of $q$ is about ${} \sqrt{D/a}$")
    total, square = (quad(lambda x, k=k: x**k * np.exp(-(x**4) / 2), -5, 5)[0] for k in (0, 2))
    assert square / total == said("set 13", r"long-run variance is about ${} \sqrt{D/a}$")


def test_a_thin_tube_is_dear():
    s, D = sp.symbols("s D", positive=True)
    bending = answer("14", "tube_bending")(0, s, 0, 0, 0, 0, D)
    assert float(D / s**2 / bending) == said("set 15", "grows like $D/{}s^2$")
    assert stats.chi2.var(1) == said("set 15", r"The variance of $\epsilon^2$ is {}.")


def test_the_mirrored_points_are_exact_up_to_their_stated_degree():
    def mean_of_power(k):
        return answer("15", "gaussian_euler_step")(lambda x: x**k, np.zeros(2), np.zeros(2), np.eye(2), 1)[0][
            0
        ]

    exact = [np.isclose(mean_of_power(k), stats.norm.moment(k)) for k in range(1, 7)]
    assert exact.index(False) == said("set 15", "polynomials up to degree {}.")
