import numpy as np
import pytest

from course_lib.data import recall
from course_lib.explore import forward_mode as explore
from course_lib.models import autoregression, forward_mode, rnn
from course_lib.numerics.results import quietly
from course_lib.syllabus import find_lesson
from tests.support import assert_trees_close, names_of, numbers_at, reader

said, given = reader("04")


@pytest.fixture(scope="module")
def lesson():
    return names_of(find_lesson("04"))


def test_rtrl_equals_bptt(lesson):
    np.testing.assert_allclose(lesson.by_hand, lesson.by_bptt, atol=1e-11)
    params, (x, y) = rnn.init(3, 6, 3), np.random.default_rng(0).normal(size=(2, 300, 3))
    assert_trees_close(rnn.rtrl(params, x, y), rnn.cost_and_gradient(params, x, y), 1e-11)


def test_the_scalar_influence_is_the_derivative(lesson):
    assert lesson.recursion_less_calculus(3) == 0


def test_short_waits_are_learned_and_a_long_one_needs_gates(lesson):
    assert lesson.scores[0].min() == 1
    median = dict(zip(lesson.delays, np.median(lesson.scores, axis=1)))
    bridged, seldom = given("These networks bridge {} steps, and seldom {}.")
    assert median[bridged] > 0.95 > 0.65 > median[seldom]
    assert median[given("At a delay of {}, the networks do little better")] < 0.65
    assert len(lesson.with_gates) == said("all {} networks learn")
    assert min(lesson.with_gates) > 0.98


@pytest.mark.slow
def test_gates_win_on_other_seeds_too(lesson):
    delay = given("At a delay of {}, the")
    assert np.mean([lesson.right_answers(delay, seed) > 0.95 for seed in range(6, 18)]) < 0.4
    assert np.mean([lesson.gated_right_answers(delay, seed) > 0.95 for seed in range(6, 18)]) > 0.9


@pytest.mark.slow
def test_a_start_at_radius_one_helps_only_now_and_then(lesson):
    delay, radius = given("At a delay of {}, the"), given(r"starting at $\rho = {}$")
    units, sequences, steps, new = given(
        "We train {} units on {} such sequences for {} updates, and count the right answers on {} new"
    )

    def learns(seed):
        start, (x, y) = rnn.init(2, units, 1, seed), recall.cues(delay, sequences, seed)
        start = start._replace(d=radius * start.d / np.abs(np.linalg.eigvals(start.d)).max())
        *_, last = rnn.train(start, x, y, steps=steps, rate=0.02, cost=lesson.final_error)
        x, y = recall.cues(delay, new, seed + 100)
        return np.mean(np.sign(rnn.predict(last.params, x)[:, -1]) == y[:, -1]) > 0.95

    assert 0 < np.mean([learns(seed) for seed in range(24)]) < 0.5


def test_the_slopes_of_the_counts():
    def price(N_h, T):
        return np.array(list(forward_mode.prices(1, N_h, 1, T).values()), dtype=float)

    T, (units, factor) = given("network ($T = {}$)"), said("At {} units RTRL does about {} times")
    slopes = np.log2(price(units.value, T) / price(units.value // 2, T))[:, 0]
    np.testing.assert_allclose(slopes, given("slopes close to {} and {}."), atol=0.1)
    np.testing.assert_allclose(np.log2(price(2000, 50) / price(1000, 50)), [[2, 2], [4, 3]], atol=0.05)
    np.testing.assert_allclose(np.log10(price(8, 10_000) / price(8, 1000)), [[1, 1], [1, 0]], atol=0.01)
    by_bptt, by_rtrl = price(units.value, T)[:, 0]
    assert by_rtrl / by_bptt == factor.about(abs=50)
    assert np.diff(price(8, 64)[:, 1]) > 0 > np.diff(price(8, 100)[:, 1])


def test_online_learning_beats_repeating_last_month(lesson):
    assert len(lesson.temperature) == given("single pass through {} years") * 12
    assert np.std(lesson.errors[120:]) < 0.65 * np.diff(lesson.temperature).std()
    with quietly():
        linear = autoregression.fit(lesson.temperature, p=2).sigma2 ** 0.5
    assert linear == said("misses by {} °C") < np.sqrt(np.mean(np.square(lesson.errors[120:])))


def test_a_short_window_is_blind_to_the_cue(lesson):
    steps = given("In a sequence of {} steps")
    for k in (5, steps - 1, steps):
        gradient = rnn.truncated_bptt(rnn.init(2, 8, 1), *recall.cues(steps - 1, 1), k, lesson.final_error)[1]
        length = np.linalg.norm(gradient.e[:, 0])
        assert 0 < length < 10.0 ** given("is already below $10^{{}}$") if k == steps else length == 0


def test_the_powers_and_gates_that_the_prose_works_out():
    for phrase in (r"moderate size: ${}^{{}} \approx {}$", r"$, and ${}^{{}} \approx {}$"):
        factor, steps, product = said(phrase)
        assert factor.value**steps.value == product
    factor, steps, thousands = said(r"and ${}^{{}} \approx {}{,}000$")
    assert factor.value**steps.value / 1000 == thousands
    bias, kept = said(r"${}$, nearly shut Then $1 - z \approx {}$")
    assert 1 / (1 + np.exp(bias.value)) == kept == given(r"$, and ${}^")
    bias, opened = said(r"${}$, so that the cue is let in So is all the noise. With $z \approx {}$")
    assert 1 / (1 + np.exp(-bias.value)) == opened
    bias, kept = said("${}$, and let training decide Then $1 - z = {}$")
    assert 1 / (1 + np.exp(bias.value)) == kept
    radius = given(r"started at $\rho \approx {}$")
    share, few, power, many = said("a {} after {} steps, and $10^{{}}$ after {}.")
    assert (radius**few.value, np.log10(radius**many.value)) == (share, power)
    radii = [np.abs(np.linalg.eigvals(rnn.init(2, 8, 1, seed).d)).max() for seed in range(6)]
    assert np.mean(radii) == pytest.approx(radius, abs=0.07)


def test_radius_and_saturation_set_the_factor():
    explorer = explore.gradient_flow()
    for radius in (0.5, given(r"Only $\rho \approx {}$ keeps it level"), 1.5):
        assert numbers_at(explorer, radius=radius)[0] == pytest.approx(radius, rel=0.03)
    radius, scale = given(r"Set $\rho = {}$, and raise the input scale from 0 to {}.")
    factor, slope_of_tanh = numbers_at(explorer, radius=radius, scale=scale)
    assert factor < 0.7 and slope_of_tanh < 0.3
    radius, scale = given(r"At $\rho = {}$ with an input of {} it explodes")
    assert 1.1 < numbers_at(explorer, radius=radius, scale=scale)[0] < 2


def test_clipping_tames_the_cliff_and_can_be_overdone():
    explorer = explore.cliff()
    assert numbers_at(explorer, limit=given("With the limit at {} nothing"))[1] > 0.5
    _, longest, cost = numbers_at(explorer, limit=given("At {} the path bumps"))
    assert longest <= 0.05 and cost < 1e-3
    first, longest, cost = numbers_at(explorer, limit=given("At {} every step is cut"))
    assert first == longest == 0.005 and cost > 1e-3


def test_a_shut_gate_keeps_the_gradient_level(lesson):
    none, half, shut = (np.linalg.norm(lam[0]) / np.linalg.norm(lam[-1]) for lam in lesson.reach.values())
    assert none < half < 1e-8
    assert shut > 0.1


def test_a_radius_of_zero_explodes_once_a_unit_saturates():
    d = np.reshape(given(r"\begin{pmatrix} {} & {} \\ {} & {} \end{pmatrix}$ has"), (2, 2))
    params = rnn.Params([0], [[1, 0]], [2, 30], d, [[0], [0]])
    assert not np.linalg.matrix_power(params.d, 2).any()
    lam = rnn.backward(params, np.zeros(11), np.eye(11)[-1], h0=[0, 1]).dC_dh
    np.testing.assert_allclose(lam[::-1, 0], 2.0 ** np.arange(11))


def test_the_gradients_curve_reaches_the_first_step_at_every_radius():
    explorer = explore.gradient_flow()
    ax = explorer.figure.axes[1]
    for radius, scale in [(0.5, 0), (0.5, 5), (1.55, 0), (2, 0), (3, 0), (3, 0.1), (3, 5)]:
        numbers_at(explorer, radius=radius, scale=scale)
        assert ax.get_ylim()[0] < ax.lines[-1].get_ydata()[0] < ax.get_ylim()[1]
