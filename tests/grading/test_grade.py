"""A class, from the download to the marks."""

import os
import subprocess
import sys
import tracemalloc

import pytest
from click.testing import CliRunner

from course_lib.cli import main
from course_lib.grading import batch, confine
from course_lib.grading.grade import grade
from tests.grading.support import (
    CONFINED,
    FIRST,
    LESSON,
    SECOND,
    cells,
    grades_in,
    ipynb,
    lay_out,
    marks_of,
    one_answer,
    solution_of,
    zipped,
)

WRONG = f"def {SECOND.name}(*args):\n    return 1  # <script>mine</script>"


def graded(folder, **options):
    return grade(folder / "in", folder / "out", **{"confined": CONFINED, "workers": 1} | options)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """A small messy class, graded by the command itself, on all cores and in a locale that is not UTF-8."""
    folder = tmp_path_factory.mktemp("class") / "week 1 é"
    mistaken = ["# σ² ∇ Ё\nprint('σ² ∇ Ё')", *cells("exercises", **{SECOND.name: WRONG})]
    files = {
        f"good/{LESSON.name}.ipynb": ipynb(cells()),
        f"truncated/{LESSON.name}.ipynb": ipynb(cells())[:900],
        "renamed/Untitled (3).ipynb": ipynb(one_answer()),
        "kernel/x.ipynb": ipynb(one_answer(), kernelspec={"name": "conda-env-nobody-has"}),
        "Ёлкин/σ.zip": zipped({"∇.ipynb": ipynb(mistaken)}),
        "=1+1/x.ipynb": ipynb([cell for cell in mistaken if FIRST.name not in cell]),
    }
    lay_out(folder / "in", files)
    lay_out(folder / "out", {"adjustments.csv": b"student,adjustment,comment\nkernel,0.5,Well <argued>\n"})
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", "from course_lib.cli import main; main()", "grade", "in", "--out", "out"]
    command += ["--unconfined"] * (not CONFINED)
    done = subprocess.run(command, cwd=folder, env=os.environ | locale, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Needs attention: truncated" in done.stdout and "Marking" in done.stderr
    return folder / "out"


def page(out, student):
    return (out / grades_in(out)[student]["feedback"]).read_text(encoding="utf-8")


def test_n2_one_bad_file_neither_stops_the_batch_nor_vanishes(out):
    rows = grades_in(out)
    found = {name: (rows[name]["score"], rows[name]["status"]) for name in ("good", "truncated", "renamed")}
    assert found == {
        "good": ("10", "graded"),
        "truncated": ("", "needs attention"),
        "renamed": (f"{FIRST.marks}", "graded"),
    }
    assert rows["kernel"]["marked"] == f"{FIRST.marks}" and "cut short" in rows["truncated"]["notes"]
    assert {(row["assignment"], row["max_score"]) for row in rows.values()} == {(LESSON.name, "10")}


def test_n9_any_script_survives_any_locale(out):
    assert grades_in(out)["Ёлкин"]["file"] == "Ёлкин/σ.zip/∇.ipynb"
    assert "σ² ∇ Ё" in page(out, "Ёлкин") and "did not run" not in page(out, "Ёлкин")


def test_the_sheet_opens_in_excel_with_no_formula(out):
    assert (out / "grades.csv").read_bytes().startswith(b"\xef\xbb\xbfstudent,")
    assert grades_in(out)["'=1+1"]["file"] == "'=1+1/x.ipynb"


def test_n1_a_lost_exercise_is_named(out):
    assert FIRST.name in grades_in(out)["'=1+1"]["notes"]


def test_feedback_has_the_students_code_and_hints_and_no_solution(out):
    text = page(out, "Ёлкин")
    assert SECOND.judge(lambda *args: 1)._repr_html_() in text
    assert "&lt;script&gt;mine" in text and "<script>" not in text and "SOLUTION" not in text


def test_adjustments_and_comments_reach_the_sheet_and_the_page(out):
    assert grades_in(out)["kernel"]["score"] == f"{FIRST.marks}.5"
    assert "Well &lt;argued&gt;" in page(out, "kernel")
    assert (out / "adjustments.csv").read_bytes().endswith(b"0.5,Well <argued>\n")


def test_the_report_counts_misconceptions(out):
    report = (out / "report.html").read_text(encoding="utf-8")
    mistake = SECOND.judge(lambda *args: 1).misconception
    assert f'<td class="number">2</td><td>{SECOND.title}</td>\n<td><b>{mistake}</b>' in report
    assert "cut short" in report


@pytest.mark.parametrize("obstacle", sorted({confine.obstacle(), "confinement needs Linux"}))
def test_n4_check_agrees_with_grade_with_or_without_confinement(out, monkeypatch, obstacle):
    monkeypatch.setattr(confine, "obstacle", lambda: obstacle)
    result = CliRunner().invoke(main, ["check", str(out.parent / "in" / "renamed" / "Untitled (3).ipynb")])
    assert result.output.endswith(f"{LESSON.name}: {grades_in(out)['renamed']['score']}/10\n")
    assert f"{FIRST.name}: passed" in result.output and f"{SECOND.name}: not started" in result.output


def test_check_says_why_it_cannot_read_a_notebook(out):
    result = CliRunner().invoke(
        main, ["check", str(out.parent / "in" / "truncated" / f"{LESSON.name}.ipynb")]
    )
    assert result.exit_code == 1 and "cut short" in result.output


def test_a_second_run_marks_only_what_changed(tmp_path):
    lay_out(tmp_path / "in", {"ada/x.ipynb": ipynb(one_answer()), "bo/x.ipynb": ipynb(cells("exercises"))})
    assert graded(tmp_path).newly_marked == 2
    first = (tmp_path / "out" / "grades.csv").read_bytes()
    assert graded(tmp_path).newly_marked == 0
    assert (tmp_path / "out" / "grades.csv").read_bytes() == first
    lay_out(tmp_path / "in", {"bo/x.ipynb": ipynb([solution_of(FIRST.name)])})
    (tmp_path / "in" / "ada").rename(tmp_path / "in" / "cy")
    assert graded(tmp_path).newly_marked == 1
    assert grades_in(tmp_path / "out")["bo"]["score"] == f"{FIRST.marks}"
    assert sorted(os.listdir(tmp_path / "out" / "feedback")) == ["bo.html", "cy.html"]
    assert graded(tmp_path, timeout=31).newly_marked == 2


def test_an_interrupted_run_resumes(tmp_path, monkeypatch):
    lay_out(tmp_path / "in", {f"{n}/x.ipynb": ipynb([solution_of(FIRST.name), f"# {n}"]) for n in "abc"})
    mark = batch.mark

    def mark_until_c(submission, *options):
        if submission.code().endswith("# c"):
            raise KeyboardInterrupt
        return mark(submission, *options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(batch, "mark", mark_until_c)
        graded(tmp_path)
    next((tmp_path / "out" / ".marks").iterdir()).write_text('["cut sh')
    resumed = graded(tmp_path)
    assert (resumed.newly_marked, [row.score for row in resumed.rows]) == (2, [FIRST.marks] * 3)


def test_a_fault_of_the_graders_is_not_the_students_zero(tmp_path, monkeypatch):
    lay_out(tmp_path / "in", {"ada/x.ipynb": ipynb(one_answer())})
    broken = FIRST._replace(check=lambda answer, rng: 1 / 0)
    monkeypatch.setattr("course_lib.grading.mark.exercises_of", lambda topic: [broken])
    (row,) = graded(tmp_path).rows
    assert row.score is None and "ZeroDivisionError" in row.notes[0]


def test_namesakes_get_a_row_and_a_page_each_and_the_gradebook_is_filled(tmp_path):
    work = ipynb([solution_of(FIRST.name)])
    lay_out(tmp_path, {f"in/Li Wei_{n}_assignsubmission_file/x.ipynb": work for n in (1, 2)})
    lay_out(tmp_path, {"sheet.csv": b"Identifier,Grade\nParticipant 2,\n"})
    (warning,) = graded(tmp_path, gradebook=tmp_path / "sheet.csv").warnings
    assert [row["feedback"] for row in grades_in(tmp_path / "out").values()] == [
        "feedback/Li_Wei_1.html",
        "feedback/Li_Wei_2.html",
    ]
    assert f"Participant 2,{FIRST.marks}" in (tmp_path / "out" / "gradebook-filled.csv").read_text()
    assert "Li Wei (1)" in warning and warning in (tmp_path / "out" / "report.html").read_text(
        encoding="utf-8"
    )


@pytest.mark.slow
def test_memory_does_not_hold_the_submissions(tmp_path, monkeypatch):
    marks = marks_of(one_answer())
    monkeypatch.setattr(batch, "mark", lambda *_: marks)
    peaks = []
    for count in (30, 300):
        padding = "x" * 50_000
        files = {f"{n}/x.ipynb": ipynb([*one_answer(), f"# {n} {padding}"]) for n in range(count)}
        lay_out(tmp_path / f"{count}" / "in", files)
        tracemalloc.start()
        assert len(graded(tmp_path / f"{count}").rows) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[1] - peaks[0]) / 270 < 5_000
