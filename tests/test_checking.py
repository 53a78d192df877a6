"""How a check reads a result, whatever the exercise."""

import warnings

import numpy as np
import pytest
import sympy as sp

from course_lib import check, passed
from course_lib.checks import find_exercise
from course_lib.checks.compare import close, numbers, parts
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.verdict import Mistake
from course_lib.grading.mark import mark_file

p, r = sp.symbols("p r", positive=True)
RIGHT = "def fork_slope(dv, dw, u, v, w):\n    return {} * dv * v + dw * v\n"


def defined(source):
    namespace = {"sp": sp}
    exec(source, namespace)
    return namespace["fork_slope"]


def test_an_answer_that_leans_on_a_global_is_told_so():
    assert "global t," in check(defined("t = 2\n" + RIGHT.format("t"))).note
    assert (
        "global t,"
        in check(defined("t = 2\ndef two(): return [t for _ in 'a'][0]\n" + RIGHT.format("two()"))).note
    )
    assert check(defined(RIGHT.format("sp.Integer(2)"))).note == ""


def test_values_are_compared_as_values():
    for result in (0.1 + 0.2, np.float64(0.3), np.array(0.3), sp.Rational(3, 10)):
        assert close(numbers(result), 0.3)
    assert close(numbers(np.True_), True)
    with pytest.raises(Mistake):
        numbers("0.3")


@pytest.mark.parametrize("result", [2, [2], [[2], [2], [2]]])
def test_nothing_is_broadcast(result):
    assert not close(result, [2, 2, 2])
    with pytest.raises(Mistake, match=r"shape \(3,\)"):
        numbers(result, (3,))


def test_a_pair_may_come_in_any_container():
    for pair in ((p, r), [p, r], np.array([p, r]), sp.Matrix([p, r])):
        assert parts(pair, "p", "r") == (p, r)


def test_nan_is_not_an_answer():
    assert not close([np.nan] * 3, [2, 2, 2])
    with pytest.raises(Mistake, match="NaN"):
        numbers([np.nan] * 3, (3,))


def test_equivalent_formulas_are_equal():
    assert same(1 / (1 / p + 1 / r), p * r / (p + r))
    assert same(sp.sqrt(p / r**2), sp.sqrt(p) / r)
    assert same(formula(sp.sqrt(sp.Symbol("p") ** 2), p), p)
    assert not same(p / (p + r), p * r / (p + r))
    assert not same(abs(x := sp.Symbol("x", real=True)), x)


def test_a_formula_with_no_end_of_work_in_it_is_still_judged():
    assert not same(sp.exp(sp.exp(sp.exp(sp.exp(p + 9)))), p)
    assert not same(sp.Pow(9, sp.Pow(9, 99, evaluate=False), evaluate=False), p)
    for result, cause in [(sp.Derivative(p**2, p), "doit"), (p * r, "holds r"), ("p", "SymPy expression")]:
        with pytest.raises(Mistake, match=cause):
            formula(result, p)


def test_only_the_result_counts(capsys):
    def noisy(*args):
        warnings.warn("beware", stacklevel=1)
        print("Traceback (most recent call last)")
        return defined(RIGHT.format(2))(*args)

    assert find_exercise("fork_slope").judge(noisy)
    assert not check(defined(RIGHT.format(3)))


def test_an_answer_cannot_spoil_the_inputs_it_is_judged_on():
    def solve_rules(W, v, g):
        g *= 0
        return np.zeros_like(W), g

    assert check(solve_rules).status == "not yet"


def test_an_exception_is_reported_as_text():
    verdict = check(defined("def fork_slope(*args): raise KeyError('<script>')"))
    assert verdict.misconception == "raises KeyError"
    assert "<script>" not in verdict._repr_html_()


@pytest.mark.parametrize(
    ("slip", "advice"),
    [("(u ^ 2)", "**"), ("__import__('numpy').exp(u)", "sp.exp"), ("__import__('math').exp(u)", "sp.exp")],
)
def test_a_slip_of_python_gets_advice(slip, advice):
    assert advice in check(defined(RIGHT.format(slip))).message


def test_a_misspelt_name_or_a_call_gets_advice():
    with pytest.raises(ValueError, match="Did you mean fork_slope"):
        find_exercise("fork_slop")
    with pytest.raises(ValueError, match="function itself"):
        check(3.0)


def test_checks_do_nothing_in_the_grader(monkeypatch):
    answer = defined(RIGHT.format(2))
    assert passed(answer)
    monkeypatch.setenv("COURSE_MODE", "grading")
    assert check(answer) is None
    assert not passed(answer)


RIGHT_ARRAY = np.array([[1.0, 4, 2], [7, 3, 9], [5, 8, 6]])


@pytest.mark.parametrize(
    ("got", "misconception"),
    [
        (-RIGHT_ARRAY, "wrong sign"),
        (RIGHT_ARRAY / 2, "factor of 2"),
        (RIGHT_ARRAY.T, "transposed"),
        (RIGHT_ARRAY[::-1], "reversed order"),
        (np.roll(RIGHT_ARRAY, 1, axis=0), "shifted by one step"),
        (np.roll(RIGHT_ARRAY, -1, axis=0), "shifted by one step"),
        (RIGHT_ARRAY.cumsum(axis=0), "running total"),
        (RIGHT_ARRAY / 7, "constant factor"),
        (RIGHT_ARRAY + 1, "constant offset"),
        (RIGHT_ARRAY**2, "the check's own"),
        (0 * RIGHT_ARRAY, "the check's own"),
    ],
)
def test_a_common_slip_is_named_only_where_it_is_the_whole_fault(got, misconception):
    with pytest.raises(Mistake) as caught:
        expect("Q", got, RIGHT_ARRAY, Mistake("the check's own", "Off.", n=3))
    assert (caught.value.misconception, caught.value.example) == (misconception, "n = 3")


def test_a_slip_in_one_term_of_a_formula_is_found():
    def is_right(mended):
        return same(mended, (p - r / 2) ** 2)

    with pytest.raises(Mistake, match=r"the term r/2, in p \+ r/2, which has the wrong sign"):
        refuse_slips("It", (p + r / 2) ** 2, is_right)
    refuse_slips("It", (p + r / 3) ** 2, is_right)


def test_an_answer_to_a_replaced_exercise_is_still_checked_and_marked(tmp_path):
    source = """
def linear_drift_price(a, D, m, s, dm_dt, ds_dt):
    return ((dm_dt + a * m) ** 2 + (ds_dt - D / (2 * s) + a * s) ** 2) / (2 * D)
"""
    exec(source, names := {})
    assert check(names["linear_drift_price"])
    exec(source.replace("ds_dt - D", "ds_dt + D"), names)
    assert "the term D/(2*s)" in check(names["linear_drift_price"]).message
    (tmp_path / "old.py").write_text(
        source + "def window_odds(mean_squares):\n    raise NotImplementedError\n"
    )
    marks = mark_file(tmp_path / "old.py", confined=False)
    assert (marks.assignment, marks.score, marks.max_score) == ("15_amortised_sdes", 2, 10)
