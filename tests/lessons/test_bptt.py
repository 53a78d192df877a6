import numpy as np
import pytest

from course_lib import data
from course_lib.explore import bptt as explore
from course_lib.models import autoregression, rnn
from course_lib.numerics.results import quietly
from course_lib.numerics.trees import flatten
from course_lib.syllabus import find_lesson
from tests.support import names_of, reader

said, given = reader("03")


@pytest.fixture(scope="module")
def lesson():
    return names_of(find_lesson("03"))


def test_derived_equations_equal_the_kernel_and_complex_steps(lesson):
    assert len(lesson.backward_equations.equations) == said("The {} backward equations")
    assert len(lesson.params) == said("The other {} share one pattern")
    assert len(lesson.backward_equations.equations) - len(lesson.params) == said("The first {} are our")
    assert len(lesson.gradients) == said("All {} agree with")
    for gradient in lesson.gradients.values():
        np.testing.assert_allclose(flatten(gradient), lesson.complex_step, atol=1e-13)


def test_sixty_is_followed_by_more_on_the_way_up_and_fewer_on_the_way_down():
    count, level = data.sunspots(), given("On the way up, {} tends")
    near, came_up, goes_up = count.between(level - 10, level + 10), count.diff() > 0, count.diff(-1) < 0
    assert goes_up[near & came_up].mean() > 0.5 > goes_up[near & ~came_up].mean()


def test_the_error_reaches_e_only_through_the_recurrent_term():
    explorer = explore.flow_back()
    assert explorer.text.count("0.102") == 2
    last = explorer.controls["back"].max + 1
    assert last == said("the only error at step {}.") and last == said("The error stays at step {},")
    for name, value in (("back", 4), ("cut", True)):
        start, explorer.controls[name].value = explorer.controls[name].value, value
        assert "so far: 0.000. Measured by nudging e: 0.102" in explorer.text
        explorer.controls[name].value = start
    assert (
        rnn.backward(
            (0, 1, 0, given("to explode at $d = {}$"), 1), 0.2 * np.eye(6, 1), np.eye(6)[-1]
        ).dC_dh.max()
        <= 1
    )


def test_the_echo_needs_the_recurrent_term(lesson):
    assert (lesson.curves[True][:, -1] < lesson.curves[True][:, 0] / given("falls more than a {}fold")).all()
    assert np.mean(lesson.echo**2) == said("answering zero would score about {}.").about(abs=0.05)
    assert len(lesson.curves[True]) == said("the same {} starting points")
    assert lesson.curves[False].min() > 0.2


def test_hidden_units_against_held_out_error():
    explorer, errors = explore.forecaster(), {}
    one, few, many = given("We train {}, {} and {} hidden units")
    for units in (one, few, many):
        explorer.controls["units"].value = units
        explorer.advance(np.inf)
        errors[units] = np.array([state[1:] for state in explorer.history])
    assert 1 - errors[few][-1, 1] / errors[one][-1, 1] == said("held-out error by about a {}.").about(
        abs=0.07
    )
    units, weights = said("With {} units there are over a {} weights")
    assert units == many and flatten(rnn.init(1, many, 1)).size > weights
    assert errors[many][-1, 0] < errors[few][-1, 0] / 2
    assert errors[many][:, 1].argmin() < 300
    assert errors[many][-1, 1] > 1.1 * errors[many][:, 1].min()


def test_two_units_match_a_window_of_nine(lesson):
    assert len(lesson.scaled) == said("On {} noisy points").about(rel=0.05)
    ours = lesson.held_out_error(lesson.forecasts[lesson.split - 1 :, 0])
    assert lesson.split - 1 == said("on {} years of sunspots") and lesson.split - 1 == said(
        "for {} training years"
    )
    short, long = given("better than a window of {} years, but no better than a window of {}.")
    with quietly():
        linear = autoregression.predict(
            autoregression.fit(lesson.scaled[: lesson.split], p=short), lesson.scaled
        )
    assert ours < lesson.held_out_error(linear[lesson.split :])
    assert lesson.order == long
    assert ours == pytest.approx(lesson.held_out_error(lesson.linear[lesson.split :]), rel=0.03)


def test_the_adder_adds(lesson):
    assert all(lesson.add(m, n) == m + n for m in range(17) for n in range(17))
    assert lesson.add(3**500, 7**300) == 3**500 + 7**300
    assert [(3**500).bit_length(), (7**300).bit_length()] == said("about {} binary digits").about(rel=0.06)
    assert len(lesson.adder.c) == said("### {} units add numbers")
    assert len(lesson.parity.c) == said("{} units keep track of")
    assert len(lesson.bits) == said("for {} steps, without a slip")


def test_any_table_becomes_weights(lesson):
    rng = np.random.default_rng(1)
    for shape in [(1, 1), (2, 2), (5, 3), (3, 6)]:
        table, symbols, state = rng.integers(shape[0], size=shape), rng.integers(shape[1], size=200), 0
        expected = [state := table[state, symbol] for symbol in symbols]
        outputs = rnn.predict(lesson.automaton(table), np.eye(shape[1])[symbols])
        np.testing.assert_allclose(outputs, np.eye(shape[0])[expected], atol=1e-6)


def test_descent_finds_parity_on_short_sequences_only(lesson):
    easy, hard, runs = given("{} bits are easy. From {} on, all {} runs")
    assert len(lesson.accuracy) == runs
    assert lesson.accuracy[:, lesson.lengths.index(easy)].min() > 0.99
    assert lesson.accuracy[:, lesson.lengths.index(hard) :].max() < 0.56


def test_the_typed_cell_learns_the_echo(lesson):
    assert np.mean((lesson.answers - lesson.echo) ** 2) < 0.05


def test_a_complex_step_through_a_norm_sees_nothing():
    assert np.imag(np.linalg.norm([3 + 1e-20j, 4])) == np.imag(abs(3 + 1e-20j)) == 0


@pytest.mark.parametrize("total", range(4))
def test_the_adders_table_is_what_its_units_do(lesson, total):
    digits, carry = [total > 0, total > 1], 2.0 * (total > 2) - 1
    (h,), ((output,),) = rnn.forward(lesson.adder, np.array([digits], float), [0, carry, 0])
    start = "|:-:| | 0 |" if total == 0 else f"| | {total} |"
    assert (*h, (1 + h[1]) / 2, output) == said(start + " {} |" * 5)
