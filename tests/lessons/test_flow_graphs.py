import numpy as np
import pytest
import sympy as sp

from course_lib.explore import flow_graphs as explore
from course_lib.plots.flow_graphs import draw
from course_lib.syllabus import find_lesson
from course_lib.symbolic import FlowGraph
from tests.support import names_of


@pytest.fixture(scope="module")
def lesson():
    return names_of(find_lesson("02"))


def test_the_sweep_in_the_lesson_is_calculus(lesson):
    dC = lesson.sweep(lesson.neuron, lesson.inputs)
    assert sp.expand(lesson.by_sweep - lesson.by_calculus) == 0
    assert [round(float(dC[u]), 2) for u in (lesson.y_hat, lesson.h, lesson.p, lesson.w)] == [
        1.28,
        3.85,
        2.9,
        5.81,
    ]
    central = (lesson.neuron_cost(0.5 + 1e-5) - lesson.neuron_cost(0.5 - 1e-5)) / 2e-5
    assert central == pytest.approx(float(dC[lesson.w]), rel=1e-9)


def test_the_gradient_takes_about_five_costs_at_every_size(lesson):
    assert np.abs(lesson.counts[:, 2] / lesson.counts[:, 3] - 5).max() < 0.5


def test_paths_on_the_ladder_are_fibonacci_numbers(lesson):
    graph = lesson.ladder(7)[0]

    def paths(u):
        return sum(map(paths, graph.children[u])) or 1

    assert [paths(v) for v in sp.symbols("v_0:7")] == [8, 13, 8, 5, 3, 2, 1]


def test_the_two_tapes_agree(lesson):
    gradient = lesson.tape.value_and_gradient(lesson.three_steps, lesson.W["value"])[1]
    np.testing.assert_allclose(lesson.W["dC"], gradient)


def test_the_fit_to_carbon_dioxide(lesson):
    assert 10 * np.sqrt(2 * lesson.history[-1].cost) == pytest.approx(1, abs=0.1)
    assert lesson.theta[4] == pytest.approx(3.7, abs=0.1)


def test_the_slope_vanishes_at_the_best_and_the_worst_peak():
    explorer = explore.seasons()
    for peak in (3.7, 9.7):
        explorer.controls["peak"].value = peak
        assert abs(float(explorer.text.split()[-3])) < 0.07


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
