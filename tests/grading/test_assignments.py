"""Every real assignment, through the real worker."""

import functools
import importlib
import json
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import cloudpickle
import nbformat
import pytest

from course_lib.assignments import LABS, own_assignment
from course_lib.checks import exercises_of
from course_lib.grading.grade import grade
from course_lib.grading.mark import mark_file
from course_lib.grading.submission import Unrelated
from course_lib.publish import autograder
from course_lib.publish.exports import for_gradescope
from course_lib.syllabus import find_lesson
from tests.answers import RIGHT, WRONG
from tests.grading.support import CONFINED, cells, ipynb, lay_out, needs_confinement, read_submission, running
from tests.support import ROOT, each_lesson, notebook_of


def marked(lesson, edition, folder):
    nbformat.write(notebook_of(lesson, edition), folder / "work.ipynb")
    return mark_file(folder / "work.ipynb", confined=CONFINED)


@each_lesson
def test_the_solutions_get_full_marks(lesson, tmp_path):
    marks = marked(lesson, "solutions", tmp_path)
    assert [result.verdict for result in marks.results if not result.verdict or result.verdict.note] == []
    assert (marks.assignment, marks.score, marks.max_score, marks.problems) == (lesson.name, 10, 10, [])


@pytest.mark.slow
@pytest.mark.parametrize("lab", LABS, ids=lambda lab: lab.name)
def test_the_labs_solutions_get_full_marks(lab):
    marks = mark_file(ROOT / "solutions" / f"{lab.name}.ipynb", confined=CONFINED)
    assert (marks.assignment, marks.score, marks.problems) == (lab.name, lab.total, [])


@each_lesson
def test_untouched_exercises_get_zero(lesson, tmp_path):
    marks = marked(lesson, "exercises", tmp_path)
    assert {result.verdict.status for result in marks.results} == {"not started"}
    assert (marks.assignment, marks.score, marks.max_score, marks.problems) == (lesson.name, 0, 10, [])
    assert read_submission("work.ipynb", (tmp_path / "work.ipynb").read_bytes()).untouched


@each_lesson
def test_a_lesson_handed_in_by_mistake_is_not_a_zero(lesson):
    with pytest.raises(Unrelated):
        read_submission("work.ipynb", nbformat.writes(notebook_of(lesson, "lesson")).encode())


@pytest.mark.slow
@each_lesson
def test_the_grader_says_what_the_notebook_says_of_every_known_answer(lesson):
    cloudpickle.register_pickle_by_value(importlib.import_module(f"tests.answers.{lesson.topic}"))
    for exercise in exercises_of(lesson.topic):
        for answer in (*RIGHT[exercise.name], *(answer for answer, _ in WRONG[exercise.name])):
            define = f"import pickle\nanswer = pickle.loads({cloudpickle.dumps(answer)!r})"
            with running(define) as session:
                session.rules = exercise.rules
                remote = exercise.judge(functools.partial(session.call, "answer"))
                assert session.problems == {}
            assert remote[:4] == exercise.judge(lambda *a, **k: exercise.rules.call(answer, a, k))[:4]  # noqa: B023


@needs_confinement
def test_the_example_exam_is_marked_on_gradescope_from_its_zip(tmp_path):
    exam = own_assignment(ROOT / "examples" / "midterm")
    for_gradescope(tmp_path, [exam])
    zipfile.ZipFile(tmp_path / "midterm.zip").extractall(tmp_path / "source")
    assert not list(tmp_path.glob("source/own/*/source.py"))
    lay_out(tmp_path, {"source/secret.txt": b"7", "submission/mine.py": exam.source.read_bytes()})
    subprocess.run([sys.executable, "-I", "-m", "course_lib.publish.autograder", tmp_path], check=True)
    results = json.loads((tmp_path / "results" / "results.json").read_bytes())
    assert results["score"] == exam.total != 10
    assert {part["output_format"] for part in (results, *results["tests"])} == {"text"}


def test_gradescope_has_a_result_before_any_code_runs(tmp_path, monkeypatch):
    def killed(*_):
        assert "was stopped" in json.loads((tmp_path / "results" / "results.json").read_bytes())["output"]
        raise KeyboardInterrupt

    lay_out(tmp_path, {"source/secret.txt": b"7", "source/assignment.txt": b"03_bptt"})
    monkeypatch.setattr(autograder, "results", killed)
    monkeypatch.setattr(autograder, "limits", SimpleNamespace())
    with pytest.raises(KeyboardInterrupt):
        autograder.main(tmp_path)


def test_a_submission_that_drops_the_recurrent_term_is_told_so(tmp_path):
    right = cells(lesson=find_lesson("bptt"))
    dropped = [source.replace(" + d.T @ dC_dp[t + 1]", "") for source in right]
    assert dropped != right
    lay_out(tmp_path / "in", {"ada/work.ipynb": ipynb(dropped)})
    told = mark_file(tmp_path / "in" / "ada" / "work.ipynb", confined=CONFINED)
    verdict = next(result.verdict for result in told.results if result.verdict.name == "bptt_gradient")
    assert verdict.misconception == "recurrent term dropped"
    (row,) = grade(tmp_path / "in", tmp_path / "out", confined=CONFINED).rows
    assert row.score == told.score < 10
    assert verdict._repr_html_() in (tmp_path / "out" / row.page).read_text(encoding="utf-8")
    assert "recurrent term dropped" in (tmp_path / "out" / "reports" / "03_bptt.html").read_text(
        encoding="utf-8"
    )
