"""Every check passes right answers, and fails plausible wrong ones with the hint that fits."""

import importlib
import itertools
import pkgutil
import re

import numpy as np
import pytest

from course_lib.assignments import LABS, SETS, assignments
from course_lib.checks import all_exercises
from course_lib.checks.exercise import leaned_on
from tests.answers import RIGHT, WRONG, edits_of
from tests.support import notebook_of, solutions_of
from tests.test_lessons import run

EVERY = assignments()


def each(chosen):
    return pytest.mark.parametrize("assignment", chosen, ids=lambda assignment: assignment.name)


def seeds_up_to(many):
    everything = pytest.param(range(2, many), id="all", marks=pytest.mark.slow)
    return pytest.mark.parametrize("seeds", [pytest.param(range(2), id="quick"), everything])


def draws_its_inputs(exercise, answer):
    rng = np.random.default_rng(0)
    exercise.check(answer, rng)
    return rng.random() != np.random.default_rng(0).random()


@each(EVERY)
@seeds_up_to(200)
def test_solutions_and_other_right_answers_pass(assignment, seeds):
    importlib.import_module(f"tests.answers.{assignment.topic}")
    for exercise in assignment.exercises:
        solution = solutions_of(assignment)[exercise.name]
        assert leaned_on(solution) == []
        assert RIGHT[exercise.name], f"{exercise.name} has no differently written right answer"
        for seed in seeds if draws_its_inputs(exercise, solution) else seeds[:1]:
            for answer in (solution, *RIGHT[exercise.name]):
                verdict = exercise.judge(answer, seed)
                assert verdict, f"seed {seed}, {answer.__name__}: {verdict!r}"


@each(EVERY)
def test_a_solution_keeps_its_own_rules(assignment):
    for exercise in assignment.exercises:
        solution = solutions_of(assignment)[exercise.name]
        assert exercise.judge(lambda *args, **kwargs: exercise.rules.call(solution, args, kwargs))  # noqa: B023
        for path in (*exercise.rules.library, *exercise.rules.allowed):
            assert pkgutil.resolve_name(f"course_lib.{path}")


@each(EVERY)
def test_replayed_outputs_fail_on_fresh_inputs(assignment):
    """A formula in the given symbols is the answer itself, so only numbers can be replayed."""
    for exercise in assignment.exercises:
        if exercise.kind != "derive" or exercise.name == "ito_drift":
            solution, outputs = solutions_of(assignment)[exercise.name], []
            assert exercise.judge(lambda *args: outputs.append(solution(*args)) or outputs[-1])  # noqa: B023
            for seed in range(4):
                replay = itertools.cycle(outputs)
                verdict = exercise.judge(lambda *args: next(replay), seed)  # noqa: B023
                assert bool(verdict) == (seed == 0), exercise.name


@each(EVERY)
@seeds_up_to(12)
def test_wrong_answers_get_their_own_hints(assignment, seeds):
    importlib.import_module(f"tests.answers.{assignment.topic}")
    for exercise in assignment.exercises:
        assert len({misconception for _, misconception in WRONG[exercise.name]}) >= 2, exercise.name
        for answer, misconception in WRONG[exercise.name]:
            for seed in seeds:
                verdict = exercise.judge(answer, seed)
                found = (verdict.status, verdict.misconception)
                assert found == ("not yet", misconception), f"seed {seed}, {answer.__name__}: {verdict!r}"


@each(EVERY)
def test_one_edit_of_a_solution_fails(assignment):
    cells = notebook_of(assignment, "solutions").cells
    for exercise in assignment.exercises:
        for replacements, words in edits_of(exercise.name):
            source = next(cell.source for cell in cells if f"def {exercise.name}(" in cell.source)
            for old, new in replacements:
                assert source.count(old) == 1, (exercise.name, old)
                source = source.replace(old, new)
            exec(source, namespace := dict(solutions_of(assignment)))
            verdict = exercise.judge(namespace[exercise.name])
            assert verdict.status == "not yet" and words in verdict.message, (replacements, verdict)
            assert not verdict.misconception.startswith(("raises", "unusable", "measured")), (
                replacements,
                verdict,
            )


@each(EVERY)
@pytest.mark.parametrize("result", [0, 1.5, "text", [], (0, 0), {}, float("nan"), None])
def test_a_constant_earns_nothing(assignment, result):
    for exercise in assignment.exercises:
        assert exercise.judge(lambda *args, **kwargs: result).status == "not yet", exercise.name


@each(EVERY)
def test_the_statements_agree_with_the_checks(assignment):
    exercises = assignment.exercises
    text = "\n".join(cell.source for cell in notebook_of(assignment, "exercises").cells)
    assert re.findall(r"^check\((\w+)\)$", text, re.MULTILINE) == [exercise.name for exercise in exercises]
    for number, exercise in enumerate(exercises, 1):
        marks = f"{exercise.marks} mark{'s' * (exercise.marks > 1)}" if exercise.marks else "practice"
        assert f"## {number}. {exercise.title} ({exercise.kind}, {marks})" in text
    assert text.count("<details>") >= len(exercises)
    assert text.count("*Your answer here.*") == 2
    assert "if passed(" in text
    assert "SOLUTION" not in text


@each(SETS)
def test_a_set_has_each_kind_of_exercise_and_ten_marks(assignment):
    assert len(assignment.exercises) >= 4
    assert {exercise.kind for exercise in assignment.exercises} == {"derive", "rebuild", "extend"}
    assert assignment.total == 10


@each(LABS)
@pytest.mark.parametrize(("edition", "status"), [("exercises", "not started"), ("solutions", "passed")])
def test_a_lab_runs_to_its_end(assignment, edition, status, tmp_path):
    assert 5 <= len(assignment.exercises) <= 7
    assert assignment.total == 20
    _, outputs, pictures = run(assignment, edition, tmp_path)
    texts = [output.get("data", {}).get("text/plain", "") for output in outputs]
    for exercise in assignment.exercises:
        assert any(text.startswith(f"{exercise.name}: {status}.") for text in texts), exercise.name
    assert pictures or edition == "exercises", "the lab does not end in a picture"


def test_answer_names_are_unique_in_the_course():
    names = [exercise.name for exercise in all_exercises()]
    assert len(names) == len(set(names))
