import numpy as np
import pytest

from course_lib import check, data
from course_lib.explore import sequences as explore
from course_lib.models import arma, autoregression
from course_lib.syllabus import LESSONS, find_lesson
from tests.support import names_of

pytestmark = pytest.mark.filterwarnings("ignore::course_lib.numerics.results.FitWarning")  # wrong on purpose
Y = data.sunspots().to_numpy()


@pytest.fixture(scope="module")
def lesson():
    return names_of(find_lesson("01"))


def test_log_conditionals_with_the_first_p_sum_to_the_dense_density(lesson):
    assert len(lesson.rest) + 2 == lesson.T == 309
    assert lesson.first + lesson.second + lesson.rest.sum() == pytest.approx(lesson.joint, abs=1e-8)
    exact = arma.loglik(arma.Model(lesson.a, [], lesson.sigma2, lesson.mu), Y)
    assert lesson.joint == pytest.approx(exact, abs=1e-8)


def test_orders_are_compared_on_the_same_points(lesson):
    explorer = explore.order()
    for p in (0, 2, 25):
        explorer.controls["p"].value = p
        c, a, sigma2 = lesson.fit(Y[25 - p : 100], p)
        means = [c + a @ Y[t - p : t][::-1] for t in range(25, 309)]
        scores = lesson.forecast_score(Y[25:], np.array(means), np.sqrt(sigma2))
        assert (
            f"{scores[:75].mean():.2f} on the training steps, and {scores[75:].mean():.2f}" in explorer.text
        )


def test_the_best_setting_of_the_sliders(lesson):
    momentum, spread = np.meshgrid(np.linspace(-0.5, 1.5, 41), np.arange(5, 81))
    means = Y[239:-1] + momentum[..., None] * (Y[239:-1] - Y[238:-2])
    best = lesson.forecast_score(Y[240:], means, spread[..., None]).mean(axis=-1).argmax()
    assert (momentum.flat[best], spread.flat[best]) == pytest.approx((0.6, 27))
    explorer = explore.be_the_forecaster()
    explorer.controls["momentum"].value, explorer.controls["spread"].value = 0.6, 27
    assert explorer.text.startswith("Score -4.71 ")
    miss_of_1956 = Y[256] - Y[255] - 0.6 * (Y[255] - Y[254])
    assert np.exp(-((miss_of_1956 / 27) ** 2) / 2) < 0.01


def test_a_change_of_units_lifts_the_score_above_zero(lesson):
    means = Y[239:-1] + 0.6 * (Y[239:-1] - Y[238:-2])
    assert lesson.log_bell(Y[240:] / 1000, means / 1000, 0.027).mean() == pytest.approx(2.2, abs=0.005)


def test_the_map_uses_the_titles_of_the_syllabus(lesson):
    texts = {text.get_text() for text in lesson.course_map().axes[0].texts}
    assert {f"{each.number}  {each.title}" for each in LESSONS} <= texts


def test_two_years_leave_a_pattern_and_nine_do_not(lesson):
    assert not autoregression.fit(Y, p=2).check.passed and lesson.nine.check.passed


def test_the_lesson_passes_its_own_check(lesson):
    assert check(lesson.forecast_score)


def test_the_weights_and_what_gluing_does_to_them(lesson):
    assert lesson.a.round(2).tolist() == [1.39, -0.69]
    np.testing.assert_allclose(np.hstack(autoregression.fit(Y, p=2)), [lesson.c, *lesson.a, lesson.sigma2])
    assert lesson.one.iloc[-1] == lesson.one.max() > 15 * lesson.other.iloc[0]
    pooled = autoregression.fit(lesson.one, lesson.other, p=2)
    assert abs(pooled.ar - autoregression.fit([*lesson.one, *lesson.other], p=2).ar).min() > 0.2


def test_what_the_order_explorer_shows():
    few, many = (np.array([autoregression.held_out(Y, p, n, 25) for p in range(26)]).T for n in (100, 250))
    assert (few[1].argmax(), many[1].argmax(), few[0].argmax()) == (8, 9, 25)
    assert few[1, 2] - few[1, 0] > 0.9 * (few[1].max() - few[1, 0])
    assert few[1, 25] < few[1, 1]
    assert 0.5 < (many[0, 25] - many[1, 25]) / (few[0, 25] - few[1, 25]) < 0.6
    assert many[1, 9] - many[1, 2] > 0.2 > few[1, 9] - few[1, 2]


def test_futures_fall_out_of_step_and_below_zero(lesson):
    mean = lesson.futures.mean(axis=0)
    assert np.ptp(mean[-20:]) < np.ptp(mean[:20]) / 2
    assert lesson.futures[:12].min() < 0
    assert np.ptp(lesson.futures[:12, -22:], axis=1).min() > 1.5 * np.ptp(mean[-22:])


@pytest.mark.parametrize(
    "series",
    [data.el_nino(), data.co2(), data.nile().tolist()[:30], data.el_nino().sample(frac=0.6, random_state=0)],
)
def test_the_order_explorer_takes_your_own_series(series):
    explorer = explore.order(series)
    explorer.controls["p"].value = explorer.controls["p"].max
    assert explorer.error is None
