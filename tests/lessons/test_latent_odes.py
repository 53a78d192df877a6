import numpy as np
import pytest

from course_lib.data import spirals
from course_lib.explore import latent_odes as explore
from course_lib.models import gap_rnn, latent_ode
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
    assert ((fit.noise > 0.3) & (fit.noise < 0.38)).all()


def test_must_show_it_beats_the_noise_and_extrapolates_better_than_an_rnn():
    assert_it_beats_the_noise_and_an_rnn(explore.spiral_model(), seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_must_show_the_same_from_other_seeds(seed):
    assert_it_beats_the_noise_and_an_rnn(
        latent_ode.fit(TRAINING.t, TRAINING.y, seed=seed, progress=False), seed
    )


def test_the_fan_widens_with_fewer_points_but_not_enough():
    def width_and_miss(points):
        paths = explore.spiral_model().sample(HELD_OUT.t[:, points], HELD_OUT.y[:, points], PAST, 20)
        return rms(paths.std(0)), rms(paths.mean(0) - HELD_OUT.truth(PAST))

    (narrow, _), (wide, miss) = width_and_miss(slice(None)), width_and_miss([9])
    assert 1.5 * narrow < wide < miss / 1.5


def test_the_fan_takes_series_of_ones_own():
    t, y = TRAINING.t[:3], TRAINING.y[:3, :, 0]
    explorer = explore.fan(latent_ode.fit(t, y, steps=2, progress=False), t, y)
    assert explorer.error is None
    assert "truth" not in explorer.text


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
    assert abs(np.mean(np.sign(lesson.codes[:, 0]) * HELD_OUT.sense)) == 1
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
    assert errors["latent ODE"] < min(errors["join the dots"], errors["monthly averages"])
    assert errors["latent ODE"] == pytest.approx(errors["shifted averages"], rel=0.1)
    assert lesson.readings[:45].size == 180
    assert lesson.kept[1997 - 1950].max() == 5  # June
    assert rms(lesson.fan.mean(0) - lesson.kicked(lesson.fine)) > 3 * rms(lesson.fan.std(0))
