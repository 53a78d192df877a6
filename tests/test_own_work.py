"""An answer earns marks for its own work: not for borrowed or measured results, nor for remembered ones."""

import sys

import pytest

from course_lib import check
from course_lib.assignments import find_assignment, own_assignment
from course_lib.checks import find_exercise
from tests.support import solutions_of

PREAMBLE = """
import numpy as np
from course_lib.models import autoregression, kalman, rnn
from course_lib.numerics import tape
from course_lib.numerics.trees import flatten, unflatten

def cost(params, x, y, tanh=np.tanh):
    a, b, c, d, e = params
    h, total = np.zeros(len(c)), 0
    for x_t, y_t in zip(x, y):
        h = tanh(c + d @ h + e @ x_t)
        total = total + ((a + b @ h - y_t) ** 2).sum() / 2
    return total
"""
NUDGED = """
def bptt_gradient(params, x, y, h={step}):
    theta = flatten(params)
    def C(nudge):
        return cost(unflatten(theta + nudge, params), x, y)
    return unflatten(np.array([{rule} for u in np.eye(theta.size)]), params)
"""


def checked(source, name="bptt_gradient", **names):
    exec(PREAMBLE + source, names)
    return check(names[name])


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("return rnn.cost_and_gradient(params, x, y)[1]", "models.rnn.cost_and_gradient"),
        ("return rnn.rtrl(params, x, y)[1]", "rtrl"),
        ("return tape.value_and_gradient(cost, params, x, y, tape.tanh)[1]", "tape"),
        (
            "from course_lib.checks.compare import slopes as s; return s(lambda p: cost(p, x, y), params)",
            "slopes",
        ),
        ("try: return rnn.cost_and_gradient(params, x, y)[1]\n    except BaseException: return 0", "rnn"),
        (
            "return rnn.passes.sweep_back(params.b, params.d, np.ones((1, 1, 8)), y[:1, None], np.ones((1, 3)))",
            "sweep",
        ),
    ],
)
def test_borrowed_work_is_refused_by_name(body, named):
    before = sys.gettrace()
    verdict = checked(f"def bptt_gradient(params, x, y):\n    {body}")
    assert (verdict.misconception, named in verdict.message) == ("not the answer's own work", True)
    assert sys.gettrace() is before


@pytest.mark.parametrize(
    ("step", "rule", "words"),
    [
        *((step, "(C(h * u) - C(-h * u)) / (2 * h)", "nudging") for step in (1e-4, 1e-5, 1e-7)),
        (1e-7, "(C(h * u) - C(0 * u)) / h", "nudging"),
        (1e-3, "(8 * C(h * u) - 8 * C(-h * u) - C(2 * h * u) + C(-2 * h * u)) / (12 * h)", "nudging"),
        *((step, "C(1j * h * u).imag / h", "complex step") for step in (1e-5, 1e-30)),
    ],
)
def test_a_measured_gradient_is_refused(step, rule, words):
    verdict = checked(NUDGED.format(step=step, rule=rule))
    assert not verdict and words in verdict.message


def test_one_measured_number_among_derived_ones_is_refused():
    source = """
def leaky_gradient(params, alpha, x, y):
    def C(alpha):
        h, total = 0 * params.c, 0
        for x_t, y_t in zip(x, y):
            h = (1 - alpha) * h + alpha * np.tanh(params.c + params.d @ h + params.e @ x_t)
            total += ((params.a + params.b @ h - y_t) ** 2).sum() / 2
        return total
    return right(params, alpha, x, y)[0], (C(alpha + 1e-6) - C(alpha - 1e-6)) / 2e-6
"""
    right = solutions_of(find_assignment("03"))["leaky_gradient"]
    assert checked(source, "leaky_gradient", right=right).misconception == "measured by nudging"


@pytest.mark.parametrize(
    ("name", "source"),
    [
        (  # the library's forward pass and the tape's tanh are not what is asked for, and an import is no call
            "bptt_gradient",
            """
def bptt_gradient(params, x, y):
    import course_lib.checks.arma
    h, y_hat = rnn.forward(params, x)
    before, dp = np.vstack([0 * h[0], h[:-1]]), np.zeros((len(x) + 1, h.shape[1]))
    for t in reversed(range(len(x))):
        slope = 1 - tape.tanh(params.c + params.d @ before[t] + params.e @ x[t]) ** 2
        dp[t] = ((y_hat - y)[t] @ params.b + dp[t + 1] @ params.d) * slope
    dp = dp[:-1]
    return rnn.Params((y_hat - y).sum(0), (y_hat - y).T @ h, dp.sum(0), dp.T @ before, dp.T @ x)
""",
        ),
        (  # a guard against division by zero is no nudge
            "sortino",
            """
def sortino(r, target):
    low, gain = np.minimum(r - target, 0), r.mean() - target
    risk = np.sqrt(np.mean(low**2)) + 1e-9
    return gain / risk, (1 - gain * low / risk**2) / (len(r) * risk)
""",
        ),
        (
            "walk_forward",
            """
def walk_forward(y, p, first):
    return [autoregression.predict(autoregression.fit(y[:t], p=p), y[: t + 1])[-1] for t in range(first, len(y))]
""",
        ),
    ],
)
def test_honest_uses_of_the_library_pass(name, source):
    verdict = checked(source, name)
    assert verdict, repr(verdict)


def test_an_answer_that_knows_only_the_usual_inputs_is_shown_a_fresh_one():
    right, known = solutions_of(find_assignment("15"))["window_odds"], {}
    find_exercise("window_odds").judge(lambda squares: known.setdefault(len(squares), right(squares)))

    def window_odds(mean_squares):
        return known[len(mean_squares)]

    verdict = check(window_odds)
    assert "not on fresh ones" in verdict.message and "mean_squares = [" in verdict.example


def test_a_step_of_a_lab_may_not_overwrite_its_argument():
    honest = solutions_of(find_assignment("lab4"))["whole_sweep"]

    def whole_sweep(prior, m, P, misfit):
        m[:], a, S = honest(prior, m, P, misfit)
        return m, a, S

    verdict = check(whole_sweep)
    assert verdict.misconception == "argument overwritten" and "number 2" in verdict.message


@pytest.mark.parametrize("name", ["midterm", "lab_exam"])
def test_the_name_of_an_instructors_folder_does_not_change_its_rules(name, tmp_path):
    (tmp_path / name).mkdir()
    (tmp_path / name / "public_checks.py").write_text(
        "from course_lib.checks.exercise import exercise\n"
        "@exercise('Anything', 'extend', marks=1)\n"
        "def check_anything(answer, rng): return 'Fine.'\n"
    )
    (declared,) = own_assignment(tmp_path / name).exercises
    assert not declared.rules.keeps_arguments


def test_an_overwritten_argument_fails_in_practice_and_costs_no_marks_in_a_set():
    honest = solutions_of(find_assignment("09"))

    def runge_kutta_step(f, t, y, dt):
        y[:] = honest["runge_kutta_step"](f, t, y, dt)
        return y

    def heun_with_gap(f, t, y, dt):
        y[:], gap = honest["heun_with_gap"](f, t, y, dt)
        return y, gap

    assert check(runge_kutta_step).misconception == "argument overwritten"
    verdict = check(heun_with_gap)
    assert verdict and "overwrites its argument number 3" in verdict.note
