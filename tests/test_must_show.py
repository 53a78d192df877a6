"""Each thing that the syllabus says a lesson must show is tied to a test that asserts it."""

import ast
import re

import pytest

from course_lib.syllabus import find_lesson
from tests.support import ROOT

# For each lesson, how the names of those tests go on after `test_must_show_`.
CLAIMS = {
    "01": ["log_conditionals_with_the_first_p", "orders_are_compared_on_the_same_points"],
    "03": ["derived_equations_equal_the_kernel_and_complex_steps"],
    "04": ["rtrl_equals_bptt"],
    "05": ["the_network_nears_the_filter", "a_weak_signal_is_overfitted", "real_rates_are_reported"],
    "08": ["the_nile_variances_and_a_likelihood_that_never_falls"],
    "09": ["the_demos_recipe_and_then_a_better_one"],
    "12": ["the_smoother_equals_dense_regression", "the_treasury_bill_fit"],
    "13": ["a1_every_error_halves", "a1_in_two_dimensions", "a2_the_double_well"],
    "14": ["b1", "b2", "b3", "hares_and_lynxes"],
    "15": ["c1", "the_estimate_is_unbiased", "neither_parameters_nor_work_grow"],
}


@pytest.mark.parametrize(
    ("number", "claim"), [(n, claim) for n, claims in CLAIMS.items() for claim in claims]
)
def test_a_test_asserts_the_claim(number, claim):
    path = ROOT / "tests" / "lessons" / f"test_{find_lesson(number).topic}.py"
    nodes = ast.parse(path.read_text(encoding="utf-8")).body
    tests = [
        ast.unparse(node) for node in nodes if getattr(node, "name", "").startswith(f"test_must_show_{claim}")
    ]
    assert tests
    assert all("assert" in test and "skip" not in test and "xfail" not in test for test in tests)


def test_no_lesson_of_the_syllabus_is_left_out():
    path = ROOT.parent / "shared" / "syllabus.md"
    if not path.exists():
        pytest.skip("the syllabus is absent")
    sections = re.findall(
        r"^\*\*(\d\d) (.*?)(?=^\*\*\d\d |\Z)", path.read_text(encoding="utf-8"), re.M | re.S
    )
    assert {number for number, text in sections if "Must show" in text} == set(CLAIMS) - {"13", "14", "15"}
