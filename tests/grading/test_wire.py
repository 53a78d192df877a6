"""Data comes up the pipe unchanged, and nothing else comes up."""

import json
import pickle
from collections import namedtuple
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from course_lib.checks.formulas import MAX_NODES, OPERATIONS, formula, same
from course_lib.checks.verdict import Mistake
from course_lib.grading.wire import pack_reply, pack_request, unpack_reply

p, r = sp.symbols("p r", positive=True)


def across(value, *arguments):
    return unpack_reply(pack_reply("done", value=value), pack_request(arguments)[1])[2]


def forged(tree):
    return unpack_reply(json.dumps(["done", [], tree]).encode() + b"\0", {})[2]


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.complex_numbers() | st.fractions(),
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.integers(), inner),
    )
)
def test_plain_data_is_unchanged(value):
    assert repr(across(value)) == repr(value)


@given(
    arrays.arrays(
        arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
def test_arrays_are_unchanged(array):
    back, transposed = across((array, array.T))
    np.testing.assert_array_equal(back, array, strict=True)
    np.testing.assert_array_equal(transposed, array.T, strict=True)


def test_what_a_check_reads_as_numbers_arrives_as_numbers():
    assert across(namedtuple("Pair", "m P")(1, np.True_)) == (1, np.True_)
    assert type(across(np.float32(0.5))) is np.float32
    assert across(pd.Series([1.0, 2.0])).tolist() == across(range(1, 3)).tolist() == [1, 2]
    assert across({("h", "p_1"): Fraction(1, 3)}) == {("h", "p_1"): Fraction(1, 3)}


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.__name__)
def test_every_known_operation_arrives(operation):
    two = operation in (sp.Add, sp.Mul, sp.Pow, sp.Max, sp.Min)
    expression = operation(p - r / 3, r) if two else operation(p - sp.pi * r / 7 + 0.5)
    assert across(expression, p, r) == expression


def test_symbols_are_mapped_onto_those_that_were_sent():
    assert across(sp.sqrt(sp.Symbol("p") ** 2), lambda: p).free_symbols == {p}
    assert across(sp.Matrix([[p, 0], [1, p * r]]), sp.Matrix([p, r])) == sp.Matrix([[p, 0], [1, p * r]])
    assert across(np.array([p, 2 * r]), p, r).tolist() == [p, 2 * r]
    assert same(formula(across(1 / (1 / p + 1 / r)), p, r), p * r / (p + r))


@pytest.mark.parametrize(
    "result", [sp.Derivative(p**2, p), sp.Eq(p, r), "p * r", iter([]), sp.Symbol("q"), sp.Function("f")(p)]
)
def test_a_result_that_is_no_formula_gets_the_hint_that_it_gets_in_the_notebook(result):
    with pytest.raises(Mistake) as here:
        formula(result, p, r)
    with pytest.raises(Mistake) as there:
        formula(across(result, p, r), p, r)
    assert there.value.hint == here.value.hint


def test_a_formula_has_a_largest_size():
    doubling = p
    for _ in range(MAX_NODES.bit_length() + 5):
        doubling = sp.Pow(doubling, doubling, evaluate=False)
    with pytest.raises(Mistake, match="nodes"):
        across(doubling)


def test_nothing_is_evaluated():
    tower = forged(["formula", [["Pow", 2], ["Rational", 9, 1], ["Rational", 10**100, 1]]])
    assert tower.args == (9, 10**100)
    assert not isinstance(forged("print(1)"), str)
    assert forged(["formula", [["Symbol", "print(1)"]]]).name == "print_1_"


@pytest.mark.parametrize(
    "tree",
    [
        ["array", [1], "|O"],
        ["array", [10**12, 0], "<f8"],
        ["array", [-1], "<f8"],
        ["array", [3], "<f8"],
        ["matrix", [1, 1], ["p"]],
        ["matrix", [10**9, 0], []],
        ["formula", [["Add", 10**12]]],
        ["formula", [["sympify", 1], ["Symbol", "p"]]],
        ["eval", ["1"]],
        {},
    ],
)
def test_a_malformed_reply_is_a_mistake(tree):
    with pytest.raises(Mistake):
        forged(tree)


@given(st.binary() | st.sampled_from([pickle.dumps(["done", [], 1]), b"[" * 10**5]))
def test_arbitrary_bytes_are_a_mistake(reply):
    with pytest.raises(Mistake):
        unpack_reply(reply, {})
