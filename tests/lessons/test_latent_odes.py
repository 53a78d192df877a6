import numpy as np
import pytest

from course_lib.data import spirals
from course_lib.explore import latent_odes as explore
from course_lib.models import gap_rnn, latent_ode
from course_lib.numerics.results import quietly
from course_lib.syllabus import find_lesson
from tests.support import names_of

TRAINING, HELD_OUT = spirals.noisy(500), spirals.noisy(200, seed=1)
PAST, FUTURE = np.linspace(0, 1, 21), np.linspace(1.05, 2, 20)


@pytest.fixture(scope="module")
def lesson():
    return names_of(find_lesson("10"))


def rms(error):
    return np.sqrt(np.mean(error**2))


def assert_it_beats_the_noise_and_an_rnn(fit, seed):
    t, y = HELD_OUT.t, HELD_OUT.y
    assert rms(fit.predict(t, y, PAST) - HELD_OUT.truth(PAST)) < 0.55 * rms(y - HELD_OUT.truth(t))
    by_rnn = gap_rnn.fit(TRAINING.t, TRAINING.y, seed=seed).forecast(t, y, FUTURE)
    assert (
        rms(fit.predict(t, y, FUTURE) - HELD_OUT.truth(FUTURE)) < 0.3 < rms(by_rnn - HELD_OUT.truth(FUTURE))
    )
    assert fit.noise == pytest.approx(0.3, rel=0.03)


def test_it_beats_the_noise_and_extrapolates_better_than_an_rnn():
    assert_it_beats_the_noise_and_an_rnn(explore.spiral_model(), seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1])
def test_the_same_from_other_seeds(seed):
    assert_it_beats_the_noise_and_an_rnn(
        latent_ode.fit(TRAINING.t, TRAINING.y, seed=seed, progress=False), seed
    )


def test_the_encoders_fan_widens_with_fewer_points_but_not_enough():
    def width_and_miss(points):
        t, y = HELD_OUT.t[:, points], HELD_OUT.y[:, points]
        paths = explore.spiral_model().sample(t, y, PAST, 20, refine=False)
        return rms(paths.std(0)), rms(paths.mean(0) - HELD_OUT.truth(PAST))

    (narrow, _), (wide, miss) = width_and_miss(slice(None)), width_and_miss([2, 7, 12, 17])
    assert 1.2 * narrow < wide < miss / 1.5


@pytest.mark.slow
def test_refining_by_hand_agrees_and_cures_the_encoder(lesson):
    np.testing.assert_allclose(lesson.m_ours, lesson.refined.m, atol=0.05)
    np.testing.assert_allclose(lesson.P_ours, lesson.refined.P, atol=0.02)
    assert (lesson.refined.s > 2 * lesson.first.s).all()
    (covered, errors), (guessed, guessed_errors) = lesson.scores[True], lesson.scores[False]
    assert covered == pytest.approx(0.95, abs=0.04) and (np.diff(errors) < 0).all()
    assert guessed.max() < 0.8 and guessed_errors[-1] > guessed_errors[-2]
    assert rms(lesson.miss[:, lesson.past]) == pytest.approx(0.15, abs=0.02)
    assert rms(lesson.miss[:, lesson.future]) < 0.3


def test_the_fan_takes_series_of_ones_own():
    t, y = TRAINING.t[:3], TRAINING.y[:3, :, 0]
    with quietly():
        explorer = explore.fan(latent_ode.fit(t, y, steps=2, progress=False), t, y)
    assert explorer.error is None
    assert "truth" not in explorer.text and "Not converged" in explorer.text


@pytest.mark.parametrize("bend", [0, 0.2, 1])
def test_only_the_chain_rule_survives_a_bend(bend):
    explorer = explore.decoder()
    explorer.controls["bend"].value = bend
    assert ("is 0.00." in explorer.text) == (bend == 0)
    explorer.controls["rule"].value = "Jacobian × f"
    assert "is 0.00." in explorer.text
    upper_half = explorer.figure.axes[1].lines[0].get_ydata()[1:200]
    assert ("crosses" in explorer.text) == (upper_half.min() < 0)


@pytest.mark.slow
def test_descent_on_the_bound_finds_the_kalman_posterior(lesson):
    m, log_s = lesson.steps[-1].params
    assert (m, np.exp(log_s)) == pytest.approx((lesson.m_exact, lesson.s_exact), abs=0.03)
    assert -np.mean([step.cost for step in lesson.steps[100:]]) == pytest.approx(lesson.loglik, abs=0.05)


@pytest.mark.slow
def test_the_codes_hold_the_sense_and_the_angle(lesson):
    assert abs(np.mean(np.sign(lesson.codes[:, 0]) * HELD_OUT.sense)) > 0.95
    for sense in (1, -1):
        chosen = HELD_OUT.sense == sense
        assert abs(np.corrcoef(lesson.codes[chosen, 1], HELD_OUT.phase[chosen])[0, 1]) > 0.7


@pytest.mark.slow
def test_the_nonlinear_decoder_reconstructs_but_does_not_extrapolate(lesson):
    miss = lesson.paths["nonlinear decoder"] - lesson.truth
    assert rms(miss[:, lesson.past]) < 0.2 < 0.7 < rms(miss[:, lesson.future])
    half_turn = HELD_OUT.truth(lesson.later)[:, :10]
    assert (lesson.rms(lesson.by_rnn[:, :10] - half_turn, (0, 2)) > lesson.rms(half_turn, (0, 2))).any()


@pytest.mark.slow
def test_the_sea_and_the_kick(lesson):
    errors = lesson.errors
    assert min(errors, key=errors.get) == "latent ODE"
    assert lesson.readings[:45].size == 180
    fan = lesson.sea.sample(lesson.kept[47], lesson.readings[47], range(6, 11), 200)[..., 0]
    assert lesson.temperature[47, 6:11] == pytest.approx(np.quantile(fan, 0.975, axis=0), abs=0.5)
    assert lesson.kept[1997 - 1950].max() == 5  # June
    assert rms(lesson.fan.mean(0) - lesson.kicked(lesson.fine)) > 3 * rms(lesson.fan.std(0))
