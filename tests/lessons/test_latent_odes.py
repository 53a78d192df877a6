import numpy as np
import pytest

from course_lib.data import spirals
from course_lib.explore import latent_odes as explore
from course_lib.models import gap_rnn, latent_ode
from course_lib.models.latent_ode import bound
from course_lib.numerics.results import quietly
from course_lib.syllabus import find_lesson
from tests.support import names_of, reader

said, given = reader("10")

HELD_OUT = spirals.noisy(200, seed=1)
PAST, FUTURE = np.linspace(0, 1, 21), np.linspace(1.05, 2, 20)


@pytest.fixture(scope="module")
def lesson():
    return names_of(find_lesson("10"))


def rms(error):
    return np.sqrt(np.mean(error**2))


def test_the_spirals_are_as_described(lesson):
    assert lesson.training.t.shape == (said("each of our {} series"), said("glimpsed each of them {} times"))
    noise = lesson.training.y - lesson.training.truth(lesson.training.t)
    assert rms(noise) == said("noise of standard deviation {}, and every series")
    assert np.ceil(lesson.training.t.max()) == said("an observation after $t = {}$")
    assert np.abs(lesson.training.phase).max() == said("within {} a radian")
    assert np.mean(lesson.training.sense < 0) == said("{} turn clockwise")


def test_the_model_is_as_described(lesson):
    assert said("takes {} RK4 steps") == bound.STEPS
    assert lesson.means.shape[1] == said("We give $z$ {} entries")
    assert lesson.means.shape[1:] + lesson.truth.shape[2:] == said("decoder maps {} numbers to {},")


def assert_it_beats_the_noise_and_an_rnn(fit, by_rnn):
    t, y, noise = HELD_OUT.t, HELD_OUT.y, given("noise of standard deviation {}, and every series")
    assert rms(fit.predict(t, y, PAST) - HELD_OUT.truth(PAST)) < 0.55 * rms(y - HELD_OUT.truth(t))
    truth = HELD_OUT.truth(FUTURE)
    assert rms(fit.predict(t, y, FUTURE) - truth) < noise < rms(by_rnn - truth)
    assert fit.noise == pytest.approx(noise, rel=0.03)


def test_it_beats_the_noise_and_extrapolates_better_than_an_rnn(lesson):
    assert_it_beats_the_noise_and_an_rnn(lesson.linear, lesson.by_rnn)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1])
def test_it_beats_the_noise_and_an_rnn_from_another_seed(seed):
    t, y, *_ = spirals.noisy(given("each of our {} series"))
    by_rnn = gap_rnn.fit(t, y, seed=seed).forecast(HELD_OUT.t, HELD_OUT.y, FUTURE)
    assert_it_beats_the_noise_and_an_rnn(latent_ode.fit(t, y, seed=seed), by_rnn)


def test_the_encoders_paths_are_nearer_the_truth_than_the_observations(lesson):
    noise = rms(HELD_OUT.y - HELD_OUT.truth(HELD_OUT.t))
    assert noise / rms(lesson.miss[:, lesson.past]) == said("is about {} as close").about(rel=0.12)
    assert rms(lesson.miss[:, lesson.future]) < noise


def test_the_encoders_fan_widens_with_fewer_points_but_not_enough(lesson):
    def width_and_miss(count):
        points = np.linspace(0, HELD_OUT.t.shape[1], 2 * count + 1)[1::2].astype(int)
        paths = lesson.linear.sample(HELD_OUT.t[:, points], HELD_OUT.y[:, points], PAST, 20, refine=False)
        return rms(paths.std(0)), rms(paths.mean(0) - HELD_OUT.truth(PAST))

    (narrow, _), (wide, miss) = map(width_and_miss, given("away, from {} down to {}."))
    assert 1.2 * narrow < wide < miss / 1.5


def test_refining_by_hand_agrees_and_cures_the_encoder(lesson):
    np.testing.assert_allclose(lesson.m_ours, lesson.refined.m, atol=0.05)
    np.testing.assert_allclose(lesson.P_ours, lesson.refined.P, atol=0.02)
    assert lesson.refined.s / lesson.first.s > said("is over {} as wide")
    (covered, errors), (guessed, guessed_errors) = lesson.scores[True], lesson.scores[False]
    assert covered == pytest.approx(0.95, abs=0.04) and (np.diff(errors) < 0).all()
    many, usual = map(lesson.counts.index, given("*worse* with {} points than with {},"))
    assert guessed.max() < 0.8 and guessed_errors[many] > guessed_errors[usual]


def test_the_fan_takes_series_of_ones_own():
    t, y = HELD_OUT.t[:3], HELD_OUT.y[:3, :, 0]
    with quietly():
        explorer = explore.fan(latent_ode.fit(t, y, steps=2, progress=False), t, y)
    assert explorer.error is None
    assert "truth" not in explorer.text and "Not converged" in explorer.text


@pytest.mark.parametrize("bend", [0, 0.2, 0.3, 0.35, 1])
def test_only_the_chain_rule_survives_a_bend(bend):
    explorer = explore.decoder()
    explorer.controls["bend"].value = bend
    assert ("is 0.00." in explorer.text) == (bend == given("[x] Only at $b = {}$"))
    explorer.controls["rule"].value = "Jacobian × f"
    assert "is 0.00." in explorer.text
    upper_half = explorer.figure.axes[1].lines[0].get_ydata()[1:200]
    assert ("crosses" in explorer.text) == (upper_half.min() < 0)


def test_descent_on_the_bound_finds_the_kalman_posterior(lesson):
    reading = -np.log(lesson.decay), lesson.y_seen, lesson.noise
    assert reading == said("at $t = {}$, as $y = {}$ with noise of standard deviation {}.")
    m, log_s = lesson.steps[-1].params
    assert (m, np.exp(log_s)) == pytest.approx((lesson.m_exact, lesson.s_exact), abs=0.03)
    assert -np.mean([step.cost for step in lesson.steps[100:]]) == pytest.approx(lesson.loglik, abs=0.05)


def test_the_codes_hold_the_sense_and_the_angle(lesson):
    assert abs(np.mean(np.sign(lesson.codes[:, 0]) * HELD_OUT.sense)) > 0.95
    for sense in (1, -1):
        chosen = HELD_OUT.sense == sense
        assert abs(np.corrcoef(lesson.codes[chosen, 1], HELD_OUT.phase[chosen])[0, 1]) > 0.7


def test_the_nonlinear_decoder_reconstructs_but_does_not_extrapolate(lesson):
    miss = lesson.paths["nonlinear decoder"] - lesson.truth
    assert rms(miss[:, lesson.past]) < 0.2 < 0.7 < rms(miss[:, lesson.future])
    soon = lesson.later < 1.01 + given("within {} a turn it is no better")
    truth = HELD_OUT.truth(lesson.later[soon])
    assert (lesson.rms(lesson.by_rnn[:, soon] - truth, (0, 2)) > lesson.rms(truth, (0, 2))).any()


def test_the_sea_is_learned_from_scraps_and_runs_along_the_fans_edge(lesson):
    first, last = given("We train on {} to {},")
    assert (lesson.asked[0].ravel() + first)[[0, -1]].tolist() == list(given("missing months of {} to {}."))
    assert lesson.readings.shape[1] == said("keep only {} of its months")
    rivals, readings = said("beats all {}, from only {} readings")
    assert min(lesson.errors, key=lesson.errors.get) == "latent ODE" and len(lesson.errors) - 1 == rivals
    assert lesson.readings[: last - first + 1].size == readings
    row = given("Look at {} again") - first
    fan = lesson.sea.sample(lesson.kept[row], lesson.readings[row], range(6, 11), 200)[..., 0]
    assert lesson.temperature[row, 6:11] == pytest.approx(np.quantile(fan, 0.975, axis=0), abs=0.5)
    assert lesson.kept[row].max() == 5  # June


def test_the_fan_stays_narrow_and_misses_a_kick(lesson):
    jump, when, points = given("jumps a {} of a turn at $t = {}$. We see {} points")
    assert len(lesson.t_kick) == points
    np.testing.assert_allclose(lesson.kicked(PAST), HELD_OUT.truth(PAST + jump * (when < PAST))[0])
    assert rms(lesson.fan.mean(0) - lesson.kicked(lesson.fine)) > 3 * rms(lesson.fan.std(0))
