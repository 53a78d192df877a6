"""The claims and numbers of lesson 07, tested on the lesson's own variables."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

from course_lib import data
from course_lib.checks.compare import slopes
from course_lib.explore import kalman as explore
from course_lib.models import arma, kalman
from course_lib.syllabus import find_lesson
from tests import support
from tests.support import drawn_in, ends_of, names_of, reader

said, given = reader("07")


@pytest.fixture(scope="module")
def lesson():
    return names_of(find_lesson("07"))


def test_sympy_derives_the_scalar_steps(lesson):
    m, P, B, R, x = lesson.m_pred, lesson.P_pred, lesson.B, lesson.R, lesson.x
    K = P * B / (B**2 * P + R)
    assert sp.simplify(lesson.mean - m - K * (x - B * m)) == sp.simplify(lesson.variance - P + K * B * P) == 0
    A, Q = sp.Symbol("A", real=True), sp.Symbol("Q", positive=True)
    predicted = lesson.read_off(lesson.joint.subs(lesson.s_old, lesson.lowest), lesson.s)
    assert predicted == (A * lesson.m_old, A**2 * lesson.P_old + Q)


def test_the_textbook_loops_agree_with_the_library_on_partial_gaps(lesson):
    x = lesson.fixes.copy()
    x[::4, 0] = np.nan
    steps = list(lesson.kalman_filter(lesson.boat, x))
    assert_allclose([step["m"] for step in steps], kalman.filter(lesson.boat, x).means, atol=1e-9)
    for ours, library in zip(lesson.kalman_smoother(lesson.boat.A, steps), kalman.smooth(lesson.boat, x)):
        assert_allclose(ours, library, atol=1e-7)


def test_the_flow_graph_gives_the_gradient(lesson):
    def cost(theta):
        return -kalman.filter(kalman.Model(1, 1, *theta, 1e7), data.nile()).loglik

    assert_allclose(lesson.gradient, slopes(cost, lesson.theta, step=0.1), rtol=1e-6)
    assert (lesson.gradient[:2] < 0).all()
    assert -1e7 * lesson.gradient[2] == pytest.approx(lesson.hindsight.means[0, 0])


@pytest.mark.parametrize("t", [0, 10, 30, 59])
def test_the_smoother_is_a_gradient_step(lesson, t):
    m, P = lesson.steps[t]["m_pred"], lesson.steps[t]["P_pred"]
    lam = slopes(lambda m: -kalman.filter(lesson.boat._replace(m0=m, P0=P), lesson.fixes[t:]).loglik, m)
    assert_allclose(m - P @ lam, lesson.smoothed.means[t], atol=1e-5)


def test_the_smoothed_covariance_says_how_hindsight_moves_with_the_prediction(lesson):
    m, P = lesson.steps[30]["m_pred"], lesson.steps[30]["P_pred"]

    def hindsight(m):
        return kalman.smooth(lesson.boat._replace(m0=m, P0=P), lesson.fixes[30:]).means[0]

    moves = np.transpose([hindsight(m + nudge) - hindsight(m) for nudge in np.eye(4)])
    assert_allclose(moves @ P, lesson.smoothed.covs[30], atol=1e-8)


def test_the_smoother_bridges_the_outage_and_a_wild_fix_shows_in_its_innovation(lesson):
    filtered, smoothed = lesson.filtered, lesson.smoothed
    assert np.isnan(lesson.fixes[:, 0]).sum() == said("For {} seconds it reports nothing")
    assert filtered.covs[:, 0, 0].argmax() == 39 and smoothed.covs[:, 0, 0].argmax() == 32
    assert_allclose(filtered.means[-1], smoothed.means[-1])
    radii = 2 * np.sqrt(smoothed.covs[:, 0, 0])
    assert (np.linalg.norm(smoothed.means[:, :2] - lesson.track, axis=1) > radii)[27:34].all()
    voyages = [kalman.simulate(lesson.boat, 60, seed) for seed in range(500)]
    errors = np.array([kalman.smooth(lesson.boat, x + 0 * lesson.fixes).means - s for s, x in voyages])
    assert np.mean(np.linalg.norm(errors[..., :2], axis=2) < radii) == said(
        "holds the truth {} of the time"
    ).about(abs=0.015)
    assert lesson.surprises[12] > said("at that step it exceeded {}.")
    assert lesson.glitchy[12, 1] - lesson.fixes[12, 1] == said("be out by {} metres")
    assert len(lesson.boat) == said("learns all {} parameters")
    assert len(lesson.boat.A) == said("the boat's has {} entries")
    assert len(lesson.boat.B) == said("should average {} here")
    assert_allclose(lesson.fooled.covs, filtered.covs[:25])


def test_the_second_reading_is_the_first_to_reveal_the_velocity():
    explorer, spreads = explore.predict_and_update(), []
    for half_step in (0, 1, 3):
        explorer.controls["half_step"].value = half_step
        spreads.append(float(explorer.text.split()[-1].rstrip(".")))
    assert spreads[0] == spreads[1] > 1.5 * spreads[2]


def test_the_ratio_slider_refits_the_nile():
    nile, ratios = data.nile().to_numpy(), np.geomspace(0.05, 0.2, 1001)
    best = max((explore.fit_level(nile, ratio) for ratio in ratios), key=lambda fit: fit[1])[0]
    assert_allclose([best.Q, best.R], support.given("08", "report {} and {}."), rtol=1e-3)
    assert len(nile) == said("*given all {} years*")
    filtered, smoothed = (run(best, nile).means[:, 0] for run in (kalman.filter, kalman.smooth))
    assert said("prefers a ratio near {}.").about(rel=0.05) == best.Q / best.R
    before = given("the dry years begin in {},") - 1 - 1871
    assert filtered[before] > 1100 > 1010 > smoothed[before]
    explorer = explore.level()
    ratio = explorer.controls["ratio"]
    assert ends_of(ratio) == pytest.approx(given("Try the ratios {}, {} and"))
    ratio.value = best.Q / best.R
    assert f"R = {best.R:.5g}" in explorer.text


def test_the_level_explorer_takes_a_series_with_gaps_and_refuses_a_useless_one():
    assert explore.level([np.nan, 1e-9, 3e-9, np.nan, 2e-9]).error is None
    for series, cause in (([3] * 9, "constant"), ([1, 2], "too few")):
        with pytest.raises(ValueError, match=cause):
            explore.level(series)


def test_arma_is_a_special_case(lesson):
    expected = arma.loglik(lesson.process, lesson.series)
    assert kalman.filter(lesson.same_process, lesson.series).loglik == pytest.approx(expected, abs=1e-8)


def test_the_smoother_needs_no_inverse_of_a_singular_prediction(lesson):
    model = lesson.same_process._replace(B=np.eye(1, 2), R=np.zeros((1, 1)), m0=np.zeros(2))
    steps = list(lesson.kalman_filter(model, lesson.series[:, None]))
    assert np.linalg.matrix_rank(steps[-1]["P_pred"], tol=1e-9) == 1
    for ours, library in zip(lesson.kalman_smoother(model.A, steps), kalman.smooth(model, lesson.series)):
        assert_allclose(ours, library, atol=1e-8)


def test_the_smoother_sees_one_change_and_the_filter_several(lesson):
    assert ((lesson.afterwards[:, 1] > 0.5) == (data.nile().index >= given("sees one change, in {}."))).all()
    assert np.count_nonzero(np.diff(lesson.at_the_time[:, 1] > 0.5)) > 1


def test_a_vague_prior_breaks_the_textbook_update(lesson):
    assert [step["m"].item() for step in lesson.kalman_filter(lesson.vague, lesson.readings)] == [1, 1, 1]
    assert (len(lesson.readings), lesson.vague.R) == said("a constant {} times with $R = {}$")
    assert tuple(lesson.readings[:, 0]) == said("and get {}, {} and {}.")
    running = kalman.filter(lesson.vague, lesson.readings).means[:, 0]
    assert running == pytest.approx(given("the running mean: {}, then {}, then {}."))


def test_the_bells_of_one_step():
    bells = [line.get_xydata() for line in drawn_in(find_lesson("07"), "predicting spreads").right.lines]
    (predicted, low), (read, high), (updated, _) = (bell[bell[:, 1].argmax()] for bell in bells)
    ratio, share = said("has {} the sensor's variance, so the new mean lies {} of the way")
    assert (high / low) ** 2 == ratio.about(rel=0.01)
    assert (updated - predicted) / (read - predicted) == share.about(abs=0.02)
