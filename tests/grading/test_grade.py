"""A class, from the download to the marks."""

import contextlib
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc

import jupytext
import nbformat
import psutil
import pytest
from click.testing import CliRunner

from course_lib.assignments import find_assignment
from course_lib.checks.own_work import Rules
from course_lib.checks.verdict import Mistake
from course_lib.cli import main
from course_lib.grading import batch, confine
from course_lib.grading.grade import grade
from course_lib.grading.mark import mark_file
from course_lib.grading.pages import groups_alike
from course_lib.grading.record import Record
from course_lib.syllabus import find_lesson
from tests.grading.support import (
    CONFINED,
    FIRST,
    LESSON,
    SECOND,
    THIRD,
    cells,
    graded,
    grades_in,
    index_of,
    ipynb,
    lay_out,
    marks_of,
    one_answer,
    read_submission,
    running,
    scores,
    solution_of,
    worth,
    zipped,
)
from tests.grading.test_running import has_ended
from tests.support import notebook_of, solutions_of

WRONG = f"def {SECOND.name}(*args):\n    return 1  # <script>mine</script>"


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


def test_one_bad_file_neither_stops_the_batch_nor_vanishes(out):
    rows = grades_in(out)
    found = {name: (rows[name]["score"], rows[name]["status"]) for name in ("good", "truncated", "renamed")}
    assert found == {
        "good": ("10", "graded"),
        "truncated": ("", "needs attention"),
        "renamed": (f"{FIRST.marks}", "graded"),
    }
    assert rows["kernel"]["marked"] == f"{FIRST.marks}" and "cut short" in rows["truncated"]["notes"]
    assert {(row["assignment"], row["max_score"]) for row in rows.values()} == {(LESSON.name, "10")}


def test_any_script_survives_any_locale(out):
    assert grades_in(out)["Ёлкин"]["file"] == "Ёлкин/σ.zip/∇.ipynb"
    assert "σ² ∇ Ё" in page(out, "Ёлкин") and "did not run" not in page(out, "Ёлкин")


def test_the_sheet_opens_in_excel_with_no_formula(out):
    assert (out / "grades.csv").read_bytes().startswith(b"\xef\xbb\xbfstudent,")
    assert grades_in(out)["'=1+1"]["file"] == "'=1+1/x.ipynb"


def test_a_lost_exercise_is_named(out):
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
    report = (out / "reports" / f"{LESSON.name}.html").read_text(encoding="utf-8")
    mistake = SECOND.judge(lambda *args: 1).misconception
    assert f'<td class="number">2</td><td>{SECOND.title}</td><td><b>{mistake}</b>' in report
    assert "cut short" in report


@pytest.mark.parametrize("obstacle", sorted({confine.obstacle(), "confinement needs Linux"}))
def test_check_agrees_with_grade_with_or_without_confinement(out, monkeypatch, obstacle):
    monkeypatch.setattr(confine, "obstacle", lambda: obstacle)
    result = CliRunner().invoke(main, ["check", str(out.parent / "in" / "renamed" / "Untitled (3).ipynb")])
    assert result.output.endswith(f"{LESSON.name}: {grades_in(out)['renamed']['score']}/10\n")
    assert f"{FIRST.name}: passed" in result.output and f"{SECOND.name}: not started" in result.output


def test_check_says_why_it_cannot_read_a_notebook(out):
    result = CliRunner().invoke(
        main, ["check", str(out.parent / "in" / "truncated" / f"{LESSON.name}.ipynb")]
    )
    assert result.exit_code == 1 and "cut short" in result.output


def test_a_fault_of_the_graders_is_not_the_students_zero_and_is_tried_again(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(batch, "mark", lambda *_: 1 / 0)
        (row,) = graded(tmp_path, {"ada.ipynb": worth(2)}).rows
    assert row.score is None and "ZeroDivisionError" in row.doubt
    assert scores(graded(tmp_path, {"ada.ipynb": worth(2)})) == {("ada", "02"): 2}


def replaying(exercise):
    """An answer that gives back what a right one returned on the public inputs."""
    right, outputs = solutions_of(LESSON)[exercise.name], {}

    def noting(*args):
        return outputs.setdefault(str([x.tolist() for x in args]), right(*args))

    assert exercise.judge(noting)
    stored = f"import pickle\nstored = pickle.loads({pickle.dumps(outputs)!r})\n"
    return f"{stored}def {exercise.name}(*args): return stored[str([x.tolist() for x in args])]"


def test_an_answer_that_passes_only_the_public_inputs_needs_attention(tmp_path):
    files = {"ada.ipynb": ipynb(cells(**{THIRD.name: replaying(THIRD)})), "bo.ipynb": ipynb(cells())}
    result = graded(tmp_path, files)
    assert scores(result) == {("ada", "02"): "?", ("bo", "02"): 10}
    doubt = result.rows[0].doubt
    assert "public inputs only" in doubt and THIRD.name in doubt and "arguments = " in doubt
    assert graded(tmp_path, regrade=True).rows[0].doubt == doubt  # the same secret
    assert graded(tmp_path / "another", files).rows[0].doubt != doubt
    assert scores(graded(tmp_path, sheet="student,score\nada,7\n"))["ada", "02"] == 7


def test_an_answer_that_calls_the_library_is_refused_in_the_worker():
    code = "from course_lib.models import rnn\ndef f(): return rnn.init(1, 2, 1)"
    with running(code) as session, pytest.raises(Mistake, match="rnn"):
        session.rules = Rules(library=("models.rnn",))
        session.call("f")


def test_a_module_comes_with_its_notebook_under_a_platforms_names(tmp_path):
    notebook = ipynb(["from course_lib import check\nfrom helpers import *", f"check({FIRST.name})"])
    files = {"ada_1_9001_work.ipynb": notebook, "ada_1_9002_helpers.py": b"x = 1"}
    files["ada_1_9003_helpers-1.py"] = solution_of(FIRST.name).encode()
    assert scores(graded(tmp_path, files)) == {("ada", "02"): FIRST.marks}


def test_a_package_comes_with_its_notebook(tmp_path):
    notebook = ipynb([f"from mine.maths import {FIRST.name} as f", f"def {FIRST.name}(*x): return f(*x)"])
    files = {"ada/work.ipynb": notebook, "ada/mine/__init__.py": b""}
    files["ada/mine/maths.py"] = f"{cells()[0]}\n{solution_of(FIRST.name)}".encode()
    assert scores(graded(tmp_path, files)) == {("ada", "02"): FIRST.marks}
    assert mark_file(lay_out(tmp_path, files) / "ada/work.ipynb", confined=CONFINED).score == FIRST.marks


def test_a_new_pdf_of_the_same_name_is_a_resubmission_and_an_unpacked_one_is_not(tmp_path):
    first, sheet = {"ada/work.pdf": b"first"}, "student,assignment,score,adjustment\nada,02,5,\nada,02,,-1\n"
    assert scores(graded(tmp_path, first, sheet, assignment="02")) == {("ada", "02"): 4}
    unpacked = grade(lay_out(tmp_path / "in", first), tmp_path / "out", confined=CONFINED, assignment="02")
    assert scores(unpacked) == {("ada", "02"): 4}
    assert scores(graded(tmp_path, {"ada/work.pdf": b"later"}, assignment="02")) == {("ada", "02"): "4?"}
    assert scores(graded(tmp_path, sheet=f"{sheet}ada,02,8,\n")) == {("ada", "02"): 8}  # without the old -1
    assert scores(graded(tmp_path, first, assignment="02")) == {("ada", "02"): 8}


def test_a_project_may_be_a_file_of_any_kind(tmp_path):
    files = {"ada.md": b"a", "bo.xlsx": b"b", "cy.txt": b"c", "index.html": b"the platform's"}
    result = graded(tmp_path, files, "student,assignment,out of\n,project,20\n", assignment="project")
    assert [row.work.file for row in result.rows] == ["ada.md", "bo.xlsx", "cy.txt"]


def test_a_nameless_file_leaves_no_row_once_it_is_given_under_a_name(tmp_path):
    notebook = worth(FIRST.marks)
    assert scores(graded(tmp_path, {"work.ipynb": notebook, "zoe.ipynb": notebook}))["work", "02"] == "?"
    result = graded(tmp_path, {"ada.ipynb": notebook})
    assert scores(result) == {("ada", "02"): FIRST.marks, ("zoe", "02"): FIRST.marks}


@pytest.mark.parametrize("cy", [4, 2], ids=["different", "identical"])
def test_a_folder_of_several_students_leaves_no_row_once_it_is_graded_alone(tmp_path, cy):
    room = {"bo.ipynb": worth(2), "cy.ipynb": worth(cy)}
    download = {f"Room 4/{name}": room[name] for name in room} | {"ada.ipynb": worth(2)}
    wrapped = {f"week 2 (1)/{path}": download[path] for path in download}
    renamed = {path.replace("Room 4", "Room 4 copy"): download[path] for path in download}
    for files in (download, download, wrapped):
        assert scores(graded(tmp_path, files)) == {("ada", "02"): 2, ("Room 4", "02"): "?"}
    for files in (room, room, download, wrapped, renamed):
        result = graded(tmp_path, files)
        assert scores(result) == {("ada", "02"): 2, ("bo", "02"): 2, ("cy", "02"): cy} and not result.changes
    graded(tmp_path, {"bo.ipynb": worth(10)})
    for files in (room, download, wrapped, renamed):
        assert scores(graded(tmp_path, files)) == {("ada", "02"): 2, ("bo", "02"): 10, ("cy", "02"): cy}


def test_a_mark_that_an_earlier_version_gave_to_such_a_folder_stands_until_its_students_have_theirs(tmp_path):
    room = dict.fromkeys(["bo.ipynb", "cy.ipynb"], worth(2))
    download = {f"Room 4/{name}": room[name] for name in room} | {"ada.ipynb": worth(2)}
    graded(tmp_path, {path: download[path] for path in ("ada.ipynb", "Room 4/bo.ipynb")})
    with contextlib.closing(Record(tmp_path / "out")) as record:
        record.works[1].notes = [
            "Not marked, being an earlier attempt, a copy or an export: Room 4/cy.ipynb."
        ]
        record.save()
    assert scores(graded(tmp_path)) == {("ada", "02"): 2, ("Room 4", "02"): 2}
    assert scores(graded(tmp_path, download)) == {("ada", "02"): 2, ("Room 4", "02"): "2?"}
    for files in (room, download):
        assert scores(graded(tmp_path, files)) == {("ada", "02"): 2, ("bo", "02"): 2, ("cy", "02"): 2}


def test_a_folder_that_names_nobody_has_a_row_for_each_week_that_it_answers(tmp_path):
    other = ipynb(["def two_years_ahead(*x): return 1", "def best_growth_rate(*x): return 1"])
    files = {"old/01.ipynb": other, "old/02.ipynb": worth(FIRST.marks), "ada/a.ipynb": worth(FIRST.marks)}
    assert scores(graded(tmp_path, files)) == {
        ("old", "01"): "?",
        ("old", "02"): "?",
        ("ada", "02"): FIRST.marks,
    }


def test_written_answers_are_shown_and_the_model_answer_only_to_the_instructor(tmp_path):
    notebook = notebook_of(LESSON, "exercises")
    notebook.cells[-1].source = notebook.cells[-1].source.replace("*Your answer here.*", "Since a < b.", 1)
    notebook.cells.append(nbformat.v4.new_markdown_cell("In a cell of my own."))
    notebook.cells.insert(1, nbformat.v4.new_code_cell(solution_of(FIRST.name)))
    forms = {"ada.ipynb": nbformat.writes(notebook), "bo.py": jupytext.writes(notebook, "py:percent")}
    result = graded(tmp_path, forms)
    model = re.findall(
        r"BEGIN SOLUTION\n# ([A-Za-z ,.]{12,})", find_assignment(LESSON.name).source.read_text("utf-8")
    )
    written = (tmp_path / "out" / "reports" / f"{LESSON.name}-written.html").read_text(encoding="utf-8")
    answers = ["Since a &lt; b.", "In a cell of my own."]
    assert re.findall('class="words">(.*?)</p>', written, re.S) == answers and model and model[0] in written
    for row in result.rows:
        page = (tmp_path / "out" / row.page).read_text(encoding="utf-8")
        assert re.findall('class="words">(.*?)</p>', page, re.S) == answers and model[0] not in page


def test_answers_that_differ_only_in_names_and_comments_are_grouped():
    lesson = find_lesson("bptt")
    source = cells(lesson=lesson)[index_of("leaky_gradient", cells(lesson=lesson))]
    renamed = (
        source.replace("dC_dh", "g")
        .replace("alpha", "k")
        .replace("\n    a, b", '\n    "Mine."\n\n    # first\n    a, b')
    )
    other = source.replace("(1 - new[t] ** 2)", "(1 - new[t] * new[t])")
    sources = {
        "ada": source,
        "bo": renamed,
        "cy": other,
        "di": other + " # mine",
        "ed": source.replace("0", "1"),
    }
    submissions = [
        (name, read_submission("x.ipynb", ipynb([code, solution_of(FIRST.name)])))
        for name, code in sources.items()
    ]
    found = groups_alike(submissions, ["leaky_gradient", FIRST.name])
    assert found == [("ada, bo", ["leaky_gradient"]), ("cy, di", ["leaky_gradient"])]


def test_the_report_names_those_who_have_the_solution(tmp_path):
    result = graded(tmp_path, {"ada.ipynb": ipynb(cells()), "bo.ipynb": worth(2)})
    report = (tmp_path / "out" / "reports" / f"{LESSON.name}.html").read_text(encoding="utf-8")
    assert "<td>the solution, ada</td>" in report and result.rows[0].score == 10


CHECKS = """
from course_lib.checks.exercise import exercise
from course_lib.checks.verdict import Mistake
TITLE = "The exam"

@exercise("Doubling", "extend", 25)
def check_exam_double(answer, rng):
    x = rng.normal()
    if answer(x) != 2 * x:
        raise Mistake("not double", "It is not twice x.", x=x)
    return "It doubles."
"""


def test_an_instructors_own_assignment_has_its_own_total_and_stays_on_record(tmp_path):
    exam = lay_out(tmp_path / "exam", {"private_checks.py": CHECKS.encode()})
    files = {f"{name}.py": f"def exam_double(x): return {k} * x" for name, k in (("ada", 2), ("bo", 3))}
    result = graded(tmp_path, files, own=[exam], workers=2)
    assert [(row.score, row.max_score) for row in result.rows] == [(25, 25), (0, 25)]
    assert scores(graded(tmp_path, {"bo.py": files["ada.py"]}))["bo", "ex"] == 25
    shutil.rmtree(exam)
    result = graded(tmp_path, {"ada.ipynb": worth(2)}, "student,assignment,adjustment\nbo,exam,-1\n")
    assert scores(result) == {("ada", "02"): 2, ("ada", "ex"): 25, ("bo", "ex"): 24}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it has no process groups")
@pytest.mark.parametrize("sign", ["SIGINT", "SIGKILL"])
def test_a_run_that_is_interrupted_ends_with_all_its_processes_and_resumes(tmp_path, sign):
    graded(tmp_path, {"ada.ipynb": worth(4)})
    slow = f"import os, time\nopen({str(tmp_path / 'started')!r}, 'w')\n"
    slow += f"while not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.1)"
    lay_out(
        tmp_path / "in",
        {f"{name}.ipynb": ipynb([*one_answer(), f"{slow} # {name}"]) for name in ("bo", "cy", "di")},
    )
    command = [sys.executable, "-c", "from course_lib.cli import main; main()", "grade", "in", "--out", "out"]
    with subprocess.Popen(
        [*command, "--unconfined"], cwd=tmp_path, start_new_session=True, stderr=subprocess.PIPE
    ) as run:
        while not (tmp_path / "started").exists() and run.poll() is None:
            time.sleep(0.1)
        family = psutil.Process(run.pid).children(recursive=True)
        with pytest.raises(OSError, match="Another run"):
            graded(tmp_path)
        (os.killpg if sign == "SIGINT" else os.kill)(run.pid, getattr(signal, sign))
        said = run.communicate(timeout=25)[1]
    assert run.returncode and b"Traceback" not in said and (b"No mark is lost" in said) == (sign == "SIGINT")
    assert all(map(has_ended, family))
    (tmp_path / "go").touch()
    assert [row.score for row in grade(tmp_path / "in", tmp_path / "out", confined=False).rows] == [
        4,
        2,
        2,
        2,
    ]


@pytest.mark.slow
def test_memory_does_not_hold_the_submissions(tmp_path, monkeypatch):
    marks = marks_of(one_answer())
    monkeypatch.setattr(batch, "mark", lambda *_: marks)
    peaks = []
    for count in (1, 30, 300):  # the first pays for imports and templates
        padding = "x" * 50_000
        files = {f"{n}/x.ipynb": ipynb([*one_answer(), f"# {n} {padding}"]) for n in range(count)}
        folder = lay_out(tmp_path / f"{count}", files)
        tracemalloc.start()
        assert len(grade(folder, tmp_path / f"out {count}", confined=CONFINED, workers=1).rows) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[2] - peaks[1]) / 270 < 5_000
