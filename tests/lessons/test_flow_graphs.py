import numpy as np
import pytest
import sympy as sp

from course_lib.explore import flow_graphs as explore
from course_lib.plots.flow_graphs import draw
from course_lib.syllabus import find_lesson
from course_lib.symbolic import FlowGraph
from tests.support import drawn_in, names_of, numbers_at, reader

said, given = reader("02")


@pytest.fixture(scope="module")
def lesson():
    return names_of(find_lesson("02"))


def test_the_sweep_in_the_lesson_is_calculus(lesson):
    dC = lesson.sweep(lesson.neuron, lesson.inputs)
    assert sp.expand(lesson.by_sweep - lesson.by_calculus) == 0
    y_hat, h, p, w = (float(dC[u]) for u in (lesson.y_hat, lesson.h, lesson.p, lesson.w))
    step, learned = said(r"At step {} you learn that $\partial C/\partial \hat y = {}$")
    assert y_hat == learned == numbers_at(explore.sweep(lesson.neuron, lesson.inputs), step=step.value)[-1]
    assert (y_hat, lesson.inputs[lesson.b], h) == said(r"one term: ${} \times {} \approx {}$")
    shares = said(r"it gets ${} \times {}$, through the bypass it gets ${} \times 1$, and the sum is {}.")
    assert (h, 1 - np.tanh(1) ** 2, y_hat, p) == shares
    assert w == said("The slope is about {}.") and w == said("There is our {} again")
    start, nudge = given("We raised $w$ from {} by"), 10.0 ** given(r"near $\delta = 10^{{}}$")
    central = (lesson.neuron_cost(start + nudge) - lesson.neuron_cost(start - nudge)) / (2 * nudge)
    assert central == pytest.approx(float(dC[lesson.w]), rel=1e-9)


def test_the_gradient_takes_about_five_costs_at_every_size(lesson):
    factor, fewest, most = said("about {} times the work of the cost, whether there are {} parameters or {}.")
    assert lesson.counts[:, 2] / lesson.counts[:, 3] == factor
    weights = lesson.sizes - 1
    assert (weights[0], weights[-1]) == (fewest, most)
    assert weights[np.isfinite(lesson.counts[:, 0])].max() == said("give up on flattening at {}.")


def test_the_best_central_difference():
    figure = drawn_in(find_lesson("02"), "the error of a measured slope")
    fewest, most, power = given(r"gives {} or {} good digits near $\delta = 10^{{}}$")
    near = np.abs(np.log10(figure.nudge) - power) < 0.3
    digits = -np.log10(np.median(abs(figure.central / figure.exact - 1)[near]))
    assert fewest <= int(digits) <= most


def test_paths_on_the_ladder_are_fibonacci_numbers(lesson):
    graph = lesson.ladder(7)[0]

    def paths(u):
        return sum(map(paths, graph.children[u])) or 1

    counts = said("there are {}, {}, {}, {}, {} and {} paths, and $v_0$ shares the {} of")
    assert tuple(paths(v) for v in sp.symbols("v_0:7"))[::-1] == counts


def test_the_two_tapes_agree(lesson):
    gradient = lesson.tape.value_and_gradient(lesson.three_steps, lesson.W["value"])[1]
    np.testing.assert_allclose(lesson.W["dC"], gradient)


def test_the_fit_to_carbon_dioxide(lesson):
    years, error = said("follows {} years of measurements to about {} ppm")
    assert 10 * np.sqrt(2 * lesson.history[-1].cost) == error.about(abs=0.1)
    assert np.ptp(lesson.years) == years and len(lesson.theta) == said("### {} parameters, and no")
    assert lesson.theta[4] == said("in April, at {} on the slider").about(abs=0.1)


def test_the_slope_vanishes_at_the_best_and_the_worst_peak():
    explorer = explore.seasons()
    for peak in given("at {} on the slider. At {} the wave is upside down"):
        assert abs(numbers_at(explorer, peak=peak)[-1]) < 0.07


x, y = sp.symbols("x y")


@pytest.mark.parametrize(
    "expression", [x, abs(x) / y, sp.sqrt(x - 2) + sp.log(y - 1), sp.exp(x * y) ** 3 - x]
)
def test_a_graph_of_the_students_own_can_be_drawn_and_stepped_through(expression):
    graph = FlowGraph.of(expression)
    draw(graph, edges=True).canvas.draw()
    explorer = explore.sweep(graph)
    for step in range(explorer.controls["step"].max + 1):
        explorer.controls["step"].value = step
        assert explorer.error is None


def test_a_second_for_each_parameter_comes_to_days():
    seconds, days = given("the answer is a {} seconds, or {} and a half days")
    assert seconds / 86_400 == pytest.approx(days + 0.5, abs=0.1)


def test_the_choices_for_a_node_with_two_children():
    slope, dC_dv, dC_dw = given(
        r"$v = {}u$ and $w = u + v$. The sweep has found $\partial C/\partial v = {}$ and $\partial C/\partial w = {}$"
    )
    assert dC_dv * slope + dC_dw == said("[x] {} It is")
    assert (dC_dv, slope, dC_dw) == said(r"It is ${} \times {} + {} \times 1$")
    assert dC_dv * slope == said("[ ] {} That is the share")
    assert (dC_dv * slope + dC_dw * (1 + slope), 1 + slope, dC_dv) == said(
        "[ ] {} That puts {} on the edge to $w$. The path through $v$ is already inside the {}."
    )


def test_the_shares_of_a_shared_weight_add():
    uses, share = given("used at {} steps, and each use sends it a share of {}.")
    assert (uses * share, uses) == said("[x] {} The weight has a {} children")
    assert share == said("[ ] {}, the mean") and uses == said("nothing divides by {}.")
    assert (share, uses) == said("${}^{{}}$, by the chain rule")


def test_twice_the_ladder_doubles_the_sweep_and_quadruples_the_nudging(lesson):
    _, nudging, sweep, _ = np.divide(lesson.count_operations(41), lesson.count_operations(21))
    assert (sweep, nudging) == (
        said("[x] about {} as much"),
        said("[ ] about {} times as much. That is nudging"),
    )


def test_a_shared_weight_has_a_child_at_each_use(lesson):
    assert (len(lesson.shared.children[lesson.d]),) * 2 == said(
        "a node with {} children, so its derivative has {} terms"
    )
