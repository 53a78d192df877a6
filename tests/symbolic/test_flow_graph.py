import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st

from course_lib.symbolic import FlowGraph

x, w, u, v, C = sp.symbols("x w u v C")
expressions = st.recursive(
    st.sampled_from([x, w, -x, sp.Integer(2)]),
    lambda inner: st.one_of(
        st.builds(sp.Add, inner, inner),
        st.builds(sp.Mul, inner, inner),
        st.builds(sp.tanh, inner),
        st.builds(lambda part: part * sp.sin(part) / (1 + part**2), inner),
    ),
    max_leaves=6,
)


@given(expressions)
def test_the_sweep_equals_diff_of_the_flattened_expression(expression):
    graph, point = FlowGraph.of(expression), {x: 0.3, w: -1.1}
    numeric, symbolic = graph.backward({u: point[u] for u in graph.inputs}), graph.backward()
    assert float(graph.flatten().subs(point)) == pytest.approx(float(expression.subs(point)))
    for u in graph.inputs:
        expected = pytest.approx(float(expression.diff(u).subs(point)))
        assert float(numeric[u]) == expected
        assert float(symbolic[u].subs(point)) == expected


def test_a_local_derivative_reuses_its_own_node():
    assert FlowGraph({u: sp.tanh(x), C: u**2}).local[u, x] == 1 - u**2


def test_a_repeated_part_is_one_node_with_two_children():
    graph = FlowGraph.of(sp.sin(w * x) + sp.cos(w * x))
    assert len(graph.formulas) == 4
    assert len(graph.children[graph.children[x][0]]) == 2


def test_abs_and_dead_ends():
    assert FlowGraph({u: x**2, C: abs(x)}).backward({x: -2}) == {C: 1, u: 0, x: -1}


def test_operations_by_hand():
    # Forwards: one product, one sum. Backwards: two products, and a sum where x's shares meet.
    assert FlowGraph({u: w * x, C: u + x}).operations() == (2, 3)


@pytest.mark.parametrize(
    ("formulas", "cause"),
    [
        ({u: v, v: x, C: u}, "not been computed"),
        ({C: C + 1}, "not been computed"),
        ({C: "x + 1"}, "got the text"),
        ({C: x + sp.Symbol("x", real=True)}, "one name"),
        ({}, "must be a dict"),
    ],
)
def test_a_malformed_graph_is_refused(formulas, cause):
    with pytest.raises(ValueError, match=cause):
        FlowGraph(formulas)


def test_only_inputs_take_values():
    with pytest.raises(ValueError, match="not among"):
        FlowGraph({u: x, C: u}).forward({u: 1})


def test_a_power_has_both_slopes_at_a_base_of_zero():
    u, n, C = sp.symbols("u n C")
    graph = FlowGraph({C: u**n})
    assert graph.backward({u: 0, n: 1.5}) == {C: 1, u: 0, n: 0}
    assert graph.backward()[n] == (u**n).diff(n)


def test_inputs_may_be_given_by_name():
    graph = FlowGraph({C: x * w})
    assert graph.backward({"x": 2, w: 3}) == {C: 1, x: 3, w: 2}
    with pytest.raises(ValueError, match="other assumptions"):
        graph.forward({sp.Symbol("x", real=True): 2})


@pytest.mark.parametrize("build", [FlowGraph.of, lambda cost: FlowGraph({C: cost})])
def test_a_staircase_is_flat_and_an_unknown_slope_is_named(build):
    slopes = build(w * sp.floor(x) + x * sp.ceiling(x * w)).backward({x: 1.3, w: 2})
    assert (slopes[x], slopes[w]) == (3, 1)
    with pytest.raises(ValueError, match="no derivative of .*f"):
        build(w * sp.Function("f")(x)).backward({x: 1.3})
