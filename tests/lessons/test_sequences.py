import numpy as np
import pytest

from course_lib import check, data
from course_lib.explore import sequences as explore
from course_lib.models import arma, autoregression
from course_lib.syllabus import LESSONS, find_lesson
from tests.support import names_of, numbers_at, reader

said, given = reader("01")

pytestmark = pytest.mark.filterwarnings("ignore::course_lib.numerics.results.FitWarning")  # wrong on purpose
Y = data.sunspots().to_numpy()


@pytest.fixture(scope="module")
def lesson():
    return names_of(find_lesson("01"))


def test_log_conditionals_with_the_first_p_sum_to_the_dense_density(lesson):
    assert len(lesson.rest) + 2 == lesson.T == said("$T = {}$ dimensions")
    assert (
        said("For {} centuries") == lesson.T / 100 and said("about {} examples").about(rel=0.05) == lesson.T
    )
    assert said("one density in {} dimensions") == lesson.T and said("### {} small forecasts") == lesson.T
    assert lesson.first + lesson.second + lesson.rest.sum() == pytest.approx(lesson.joint, abs=1e-8)
    exact = arma.loglik(arma.Model(lesson.a, [], lesson.sigma2, lesson.mu), Y)
    assert lesson.joint == pytest.approx(exact, abs=1e-8)


def test_orders_are_compared_on_the_same_points(lesson):
    explorer = explore.order()
    top, split = given("cannot forecast the first {},"), given("We fit to the first {} years")
    for p in (0, 2, top):
        explorer.controls["p"].value = p
        c, a, sigma2 = lesson.fit(Y[top - p : split], p)
        means = [c + a @ Y[t - p : t][::-1] for t in range(top, len(Y))]
        early, late = np.split(
            lesson.forecast_score(Y[top:], np.array(means), np.sqrt(sigma2)), [split - top]
        )
        assert f"{early.mean():.2f} on the training steps, and {late.mean():.2f}" in explorer.text


def test_the_best_setting_of_the_sliders(lesson):
    momentum, spread = np.meshgrid(np.linspace(-0.5, 1.5, 41), np.arange(5, 81))
    means = Y[239:-1] + momentum[..., None] * (Y[239:-1] - Y[238:-2])
    best = lesson.forecast_score(Y[240:], means, spread[..., None]).mean(axis=-1).argmax()
    score, *setting = said("The best score is ${}$, at a momentum of {} and a spread of {}.")
    assert [momentum.flat[best], spread.flat[best]] == setting
    momentum, spread = (number.value for number in setting)
    shown = numbers_at(explore.be_the_forecaster(), momentum=momentum, spread=spread)[0]
    assert shown == score and shown > said("Can you beat ${}$?")
    t = given("In {} the count leapt") - 1700
    miss = Y[t] - Y[t - 1] - momentum * (Y[t - 1] - Y[t - 2])
    assert np.exp(-((miss / spread) ** 2) / 2) < said("less than a {} of its full height")


def test_a_change_of_units_lifts_the_score_above_zero(lesson):
    means = Y[239:-1] + given("at a momentum of {}") * (Y[239:-1] - Y[238:-2])
    spread, score = said("your spread is {}. Your score is now ${}$")
    unit = given(r"every score rose by $\log {}$")
    assert spread == given("and a spread of {}.") / unit
    assert lesson.log_bell(Y[240:] / unit, means / unit, spread.value).mean() == score


def test_the_map_uses_the_titles_of_the_syllabus(lesson):
    texts = {text.get_text() for text in lesson.course_map().axes[0].texts}
    assert {f"{each.number}  {each.title}" for each in LESSONS} <= texts
    assert len(LESSONS) - 1 == said("the next {} lessons")


def test_two_years_leave_a_pattern_and_nine_do_not(lesson):
    assert not autoregression.fit(Y, p=2).check.passed and lesson.nine.check.passed


def test_the_lesson_passes_its_own_check(lesson):
    assert check(lesson.forecast_score)


def test_the_weights_and_what_gluing_does_to_them(lesson):
    a1, a2 = lesson.a
    assert (a1, -a2, a1 + a2, -a2) == said(r"${}\, y_{t-1} - {}\, y_{t-2} = {}\, y_{t-1} + {}\,(")
    assert a1 + a2 == said("keeps only {} of last year's level")
    np.testing.assert_allclose(np.hstack(autoregression.fit(Y, p=2)), [lesson.c, *lesson.a, lesson.sigma2])
    assert lesson.one.iloc[-1] == lesson.one.max() > 15 * lesson.other.iloc[0]
    pooled = autoregression.fit(lesson.one, lesson.other, p=2)
    assert abs(pooled.ar - autoregression.fit([*lesson.one, *lesson.other], p=2).ar).min() > 0.2


def test_what_the_order_explorer_shows():
    splits = given("move the split from {} to {}.")
    assert splits == (said("We fit to the first {} years"), said("Give it {} years"))
    top = given("raise $p$ from 0 to {}.")
    few, many = (np.array([autoregression.held_out(Y, p, n, top) for p in range(top + 1)]).T for n in splits)
    assert (few[1].argmax(), many[1].argmax()) == said("reaches its best at {} or {},")
    best, beaten_by = given("AR({}) has the best training score, yet forecasts worse than AR({})")
    assert few[0].argmax() == best and few[1, best] < few[1, beaten_by]
    gains = few[1] - few[1, 0]
    assert np.argmax(gains > 0.9 * gains.max()) == said("The first {} years of memory bring most")
    assert 0.5 < (many[0, top] - many[1, top]) / (few[0, top] - few[1, top]) < 0.6
    long, short = given("AR({}) now stands clear of AR({})")
    assert many[1, long] - many[1, short] > 0.2 > few[1, long] - few[1, short]


def test_futures_fall_out_of_step_and_below_zero(lesson):
    mean = lesson.futures.mean(axis=0)
    assert lesson.sunspots.index[-1] + len(mean) == said("still swinging in {}:")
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
