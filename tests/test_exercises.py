"""Every check passes right answers, and fails plausible wrong ones with the hint that fits."""

import importlib
import re

import pytest

from course_lib.checks import all_exercises, exercises_of
from course_lib.checks.exercise import leaned_on
from tests.answers import RIGHT, WRONG
from tests.support import each_lesson, notebook_of, solutions_of

each_seed_range = pytest.mark.parametrize(
    "seeds",
    [pytest.param(range(2), id="quick"), pytest.param(range(2, 20), id="all", marks=pytest.mark.slow)],
)


@each_lesson
@each_seed_range
def test_solutions_and_other_right_answers_pass(lesson, seeds):
    importlib.import_module(f"tests.answers.{lesson.topic}")
    for exercise in exercises_of(lesson.topic):
        solution = solutions_of(lesson)[exercise.name]
        assert leaned_on(solution) == []
        assert RIGHT[exercise.name], f"{exercise.name} has no differently written right answer"
        for answer in (solution, *RIGHT[exercise.name]):
            for seed in seeds:
                verdict = exercise.judge(answer, seed)
                assert verdict, f"seed {seed}, {answer.__name__}: {verdict!r}"


@each_lesson
@each_seed_range
def test_wrong_answers_get_their_own_hints(lesson, seeds):
    importlib.import_module(f"tests.answers.{lesson.topic}")
    for exercise in exercises_of(lesson.topic):
        assert len({misconception for _, misconception in WRONG[exercise.name]}) >= 2, exercise.name
        for answer, misconception in WRONG[exercise.name]:
            for seed in seeds:
                verdict = exercise.judge(answer, seed)
                found = (verdict.status, verdict.misconception)
                assert found == ("not yet", misconception), f"seed {seed}, {answer.__name__}: {verdict!r}"


@each_lesson
@pytest.mark.parametrize("result", [0, 1.5, "text", [], (0, 0), {}, float("nan"), None])
def test_a_constant_earns_nothing(lesson, result):
    for exercise in exercises_of(lesson.topic):
        assert exercise.judge(lambda *args, **kwargs: result).status == "not yet", exercise.name


@each_lesson
def test_an_exercise_set_has_all_its_parts(lesson):
    exercises = exercises_of(lesson.topic)
    assert len(exercises) >= 4
    assert {exercise.kind for exercise in exercises} == {"derive", "rebuild", "extend"}
    assert sum(exercise.marks for exercise in exercises) == 10
    text = "\n".join(cell.source for cell in notebook_of(lesson, "exercises").cells)
    assert re.findall(r"^check\((\w+)\)$", text, re.MULTILINE) == [exercise.name for exercise in exercises]
    for number, exercise in enumerate(exercises, 1):
        marks = f"{exercise.marks} mark{'s' * (exercise.marks > 1)}" if exercise.marks else "practice"
        assert f"## {number}. {exercise.title} ({exercise.kind}, {marks})" in text
    assert text.count("<details>") >= len(exercises)
    assert text.count("*Your answer here.*") == 2
    assert "if passed(" in text
    assert "SOLUTION" not in text


def test_answer_names_are_unique_in_the_course():
    names = [exercise.name for exercise in all_exercises()]
    assert len(names) == len(set(names))
