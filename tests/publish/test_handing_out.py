"""An instructor's own assignment, edits made in JupyterLab, and a student who takes in a later hand-out."""

import json
import shutil

import nbformat
import pytest

from course_lib import check
from course_lib.assignments import assignments, own_assignment
from course_lib.publish.folder import Folder
from course_lib.publish.notebooks import BEGIN, END
from tests.publish.test_exports import course
from tests.support import ROOT
from tests.test_build import change


@pytest.fixture
def midterm(tmp_path):
    return shutil.copytree(ROOT / "examples" / "midterm", tmp_path / "exams" / "midterm")


def answers_of(folder):
    exec((folder / "source.py").read_text(encoding="utf-8").replace("\ncheck(", "\n("), names := {})
    return names


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 200), marks=pytest.mark.slow)])
def test_the_midterm_accepts_its_solutions_and_no_constant(midterm, seeds):
    exam, answers = own_assignment(midterm), answers_of(midterm)
    assert (exam.total, len(exam.exercises), exam.title) == (40, 6, "Midterm: lessons 01 to 08")
    for exercise in (*exam.exercises, *exam.public_exercises):
        assert all(exercise.judge(answers[exercise.name], seed) for seed in seeds), exercise.name
        assert not exercise.judge(lambda *args: (1, 1))


def test_students_get_only_the_public_checks(midterm, tmp_path, monkeypatch):
    handout = tmp_path / "handout"
    course("export", "student", handout, "--lessons", "01")
    assert not [path for path, content in contents(handout).items() if b"poll_filter" in content]
    assert course("export", "student", handout, "--own", midterm).exit_code == 0
    assert sorted(path.name for path in (handout / "exercises").rglob("*.*")) == [
        "01_sequences.ipynb",
        "midterm.ipynb",
        "public_checks.py",
    ]
    everything = b"".join(contents(handout).values())
    for secret in (b"check_trend_step", b"check(trend_step)", b"rises.mean()", b"until a week has no poll"):
        assert secret not in everything
    start = (handout / "start.ipynb").read_text(encoding="utf-8")
    assert "exercises/midterm/midterm.ipynb" in start and "notebooks/01_sequences" in start

    def smoothing_influence(alpha, x):
        return x

    monkeypatch.chdir(handout / "exercises" / "midterm")
    assert check(smoothing_influence)
    monkeypatch.chdir(midterm)
    assert not check(smoothing_influence)


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        (
            "source.py",
            f"    {BEGIN}\n    return y * sp.exp(y_hat) - failed\n    {END}",
            "    return 1",
            "between",
        ),
        ("source.py", "check(poll_filter)", "if passed(trend_step): pass", "no public check"),
        ("private_checks.py", "check_trend_step", "check_sortino", "05_costs has the name sortino"),
        ("private_checks.py", "import sympy", "import simpy", "private_checks.py raised ModuleNotFoundError"),
        ("private_checks.py", "def require_formula", "def (", "private_checks.py, line"),
    ],
)
def test_a_fault_in_an_own_assignment_stops_the_export(midterm, tmp_path, name, old, new, cause):
    (midterm / name).write_text(
        (midterm / name).read_text(encoding="utf-8").replace(old, new), encoding="utf-8"
    )
    result = course("export", "student", tmp_path / "handout", "--own", midterm)
    assert (result.exit_code, cause in result.output) == (1, True), result.output
    assert not (tmp_path / "handout").exists()


def test_a_folder_given_twice_is_one_assignment(midterm):
    assert [x.name for x in assignments(midterm, midterm / ".." / "midterm") if x.folder] == ["midterm"]


def test_edits_that_an_export_leaves_out_are_named(midterm, tmp_path):
    assert "40 marks in 6 exercises, 3 with a public check" in course("build", "--own", midterm).output
    assert "Left out" not in course("export", "student", tmp_path / "handout", "--own", midterm).output
    change(midterm / "midterm.ipynb", lambda notebook: notebook.cells[0].update(source="One hour."))
    assert "midterm.ipynb has edits" in course("build", "--own", midterm).output
    output = course("export", "student", tmp_path / "handout", "--own", midterm).output
    assert f"Left out your edits to {midterm / 'midterm.ipynb'}" in output


@pytest.mark.parametrize("form", ["folder", "zip"])
def test_a_student_takes_in_a_later_week_and_keeps_their_answers(form, tmp_path, monkeypatch):
    mine, week = tmp_path / "mine", tmp_path / "download" / "week"
    course("export", "student", mine, "--lessons", "01,02")
    Folder(mine).write({"course_lib/assignments/__init__.py": b"# from an earlier edition"})
    course("export", "student", week, "--lessons", "01,03")
    for name in ("exercises/01_sequences.ipynb", "exercises/02_flow_graphs.ipynb"):
        change(mine / name, lambda notebook: notebook.cells.append(nbformat.v4.new_code_cell("mine = 1")))
    change(mine / "notebooks/01_sequences.ipynb", lambda notebook: notebook.cells[1].update(source="# Run"))
    (mine / "start.ipynb").write_text(json.dumps(json.loads((mine / "start.ipynb").read_bytes())))
    (mine / "docs/notation.md").write_text("My notes")
    change(
        week / "exercises/01_sequences.ipynb", lambda notebook: notebook.cells[0].update(source="Corrected")
    )
    for name in ("docs/notation.md", "course_lib/paths.py"):
        (week / name).write_bytes((week / name).read_bytes() + b"# New\n")
    before = contents(mine)
    handout = shutil.make_archive(week, "zip", week.parent, "week") if form == "zip" else week

    monkeypatch.chdir(mine / "exercises")
    assert "beside it as 01_sequences.new.ipynb" in course("update", handout).output
    after = contents(mine)
    changed = {path.relative_to(mine).as_posix() for path in before if before[path] != after.get(path)}
    assert changed - {".course-files.json", "start.ipynb", "course_lib/assignments/__init__.py"} == {
        "docs/notation.md",
        "course_lib/paths.py",
    }
    assert (mine / "docs/notation.mine.md").read_text() == "My notes"
    assert not (mine / "course_lib/assignments/__init__.py").exists()
    assert (mine / "exercises/03_bptt.ipynb").exists()
    assert all(f"notebooks/0{k}_".encode() in after[mine / "start.ipynb"] for k in (1, 2, 3))
    assert "You were up to date" in course("update", handout).output
    assert contents(mine) == after
    for wrong in (mine, mine / "docs", mine / "Makefile"):
        assert course("update", wrong).exit_code == 1


def test_an_old_package_does_not_hide_a_new_module_in_a_copy_that_has_lost_its_ledger(tmp_path):
    mine, week = tmp_path / "mine", tmp_path / "week"
    course("export", "student", week, "--lessons", "01")
    shutil.copytree(week, mine, ignore=shutil.ignore_patterns(".*"))
    (mine / "course_lib/cli").mkdir()
    (mine / "course_lib/cli/__init__.py").write_text("old")
    assert course("update", week, mine).exit_code == 0
    assert [(x.name, x.read_text()) for x in mine.glob("course_lib/cli/*")] == [("__init__.mine.py", "old")]


@pytest.mark.parametrize(
    "ending",
    [
        "return answer(1) == 2",
        "return np.array([answer(1), answer(0)]) == [2, 0]",
        "return 'Yes.' if answer(1) == 2 else Mistake('off', 'No.')",
        "assert answer(1) == 2",
    ],
)
def test_a_check_that_returns_its_verdict_fails_a_wrong_answer(midterm, ending):
    with (midterm / "private_checks.py").open("a", encoding="utf-8") as file:
        file.write(f"\n@exercise('Twice', 'extend', marks=1)\ndef check_twice(answer, rng):\n    {ending}\n")
    twice = own_assignment(midterm).exercises[-1]
    assert twice.judge(lambda x: 2 * x).message in ("", "Yes.") and twice.judge(lambda x: 2 * x)
    assert not twice.judge(lambda x: 3 * x)


def test_no_export_leaves_answers_in_a_folder_for_students(midterm, tmp_path):
    course("export", "student", handout := tmp_path / "handout", "--lessons", "01")
    before = contents(tmp_path)
    for arguments in (
        ("student", midterm, "--own", midterm),
        ("student", midterm.parent, "--own", midterm),
        ("gradescope", handout, "--own", midterm),
        ("nbgrader", handout / "hub", "--lessons", "01"),
    ):
        result = course("export", *arguments)
        assert result.exit_code == 1 and "students" in result.output.lower()
    assert contents(tmp_path) == before
