import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest
from click.testing import CliRunner

from course_lib.assignments import assignments
from course_lib.checks import NotYet, require
from course_lib.cli import main
from course_lib.publish import autograder
from course_lib.publish.build import as_bytes
from course_lib.publish.lab import course_folder
from course_lib.publish.notebooks import BEGIN, END
from course_lib.syllabus import LESSONS, find_lesson
from tests.answers.bptt import by_hand
from tests.browser import server
from tests.grading.support import lay_out
from tests.support import ROOT, notebook_of

BPTT = find_lesson("03")


def course(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


def run(*command, **options):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def without_the_recurrent_term():
    return as_bytes(notebook_of(BPTT, "solutions")).replace(b" + d.T @ dC_dp[t + 1]", b"")


@pytest.mark.parametrize("command", sorted(main.commands))
def test_help_has_an_example(command):
    assert f"Example:\n    course {command}" in course(command, "--help").output


def test_the_student_copy_holds_no_solution(tmp_path):
    assert course("export", "student", tmp_path).exit_code == 0
    assert {path.name for path in tmp_path.iterdir() if path.is_dir()} == {
        "notebooks",
        "exercises",
        "docs",
        "course_lib",
    }
    assert not list(tmp_path.rglob("src")) and not list(tmp_path.rglob("*.pyc"))
    for lesson in LESSONS:
        text = "\n".join(
            cell.source for cell in nbformat.read(tmp_path / "exercises" / f"{lesson.name}.ipynb", 4).cells
        )
        for cell in notebook_of(lesson, "nbgrader").cells:
            for answer in cell.source.split(BEGIN)[1:]:
                assert answer.split(END)[0].strip() not in text


def test_exporting_more_lessons_keeps_every_answer(tmp_path):
    course("export", "student", tmp_path, "--lessons", "01-03")
    assert sorted(path.name[:2] for path in (tmp_path / "exercises").iterdir()) == ["01", "02", "03"]
    answered, start = tmp_path / "exercises" / "03_bptt.ipynb", tmp_path / "start.ipynb"
    answered.write_bytes(work := without_the_recurrent_term())
    start.write_text(json.dumps(json.loads(start.read_bytes())))  # saved again, as JupyterLab does
    assert "Kept exercises/03_bptt.ipynb" in course("export", "student", tmp_path, "--lessons", "3,4").output
    assert answered.read_bytes() == work
    assert [f"notebooks/{x.name}" in start.read_text(encoding="utf-8") for x in LESSONS[:5]] == [True] * 4 + [
        False
    ]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["export", "student"], "README.md"),
        (["export", "gradescope"], "03_bptt.zip"),
        (["export", "nbgrader"], "nbgrader_config.py"),
        (["site"], "index.html"),
    ],
)
def test_a_file_of_someone_elses_stops_the_command(command, name, tmp_path):
    (tmp_path / name).write_text("mine")
    result = course(*command, tmp_path, "--lessons", "03")
    assert result.exit_code == 1
    assert name in result.output
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


@pytest.mark.parametrize(
    ("lessons", "cause"), [("16", "no lesson '16'"), ("05-02", "backwards"), ("", "no lesson")]
)
def test_a_bad_choice_of_lessons(lessons, cause, tmp_path):
    assert cause in course("export", "student", tmp_path, "--lessons", lessons).output


def test_lab_copies_only_what_is_missing(tmp_path):
    (tmp_path / "exercises").mkdir()
    (mine := tmp_path / "exercises" / "03_bptt.ipynb").write_text("mine")
    course_folder(tmp_path)
    assert mine.read_text() == "mine"
    assert len(list(tmp_path.glob("*/*.ipynb"))) == 1 + len(LESSONS) + len(assignments())


def test_gradescope_gets_a_score_and_a_hint_for_each_exercise(tmp_path, monkeypatch):
    monkeypatch.setattr(autograder, "_become_nobody", lambda: None)
    files = {"source/secret.txt": b"1", "source/assignment.txt": BPTT.name.encode()}
    lay_out(tmp_path, files | {"submission/week 3/Untitled.ipynb": without_the_recurrent_term()})
    results = autograder.results(tmp_path)
    assert results["score"] == sum(test["score"] for test in results["tests"]) == 4
    assert sum(test["max_score"] for test in results["tests"]) == 10
    assert "recurrent term is missing" in results["tests"][3]["output"]
    other = autograder.results(lay_out(tmp_path, {"source/assignment.txt": b"02_flow_graphs"}))
    assert (other["score"], "It answers 03_bptt" in other["output"]) == (0, True)


def test_the_nbgrader_check_neither_warns_nor_returns_a_number(capsys):
    def noisy(params, x, y, slip=None):
        print("careful", file=sys.stderr)
        return by_hand(params, 1, x, y, slip)[0]

    assert require("bptt_gradient", noisy) is None
    assert capsys.readouterr().err == ""
    with pytest.raises(NotYet, match="recurrent term"):
        require("bptt_gradient", lambda *args: noisy(*args, "cut"))


@pytest.mark.slow
def test_the_gradescope_zip_as_gradescope_runs_it(tmp_path):
    course("export", "gradescope", tmp_path, "--lessons", "03")
    home = tmp_path / "autograder"
    zipfile.ZipFile(tmp_path / "03_bptt.zip").extractall(home / "source")
    shutil.copy(home / "source" / "run_autograder", home)
    run("bash", home / "source" / "setup.sh", cwd=home)
    (home / "submission").mkdir()
    (home / "submission" / "mine.ipynb").write_bytes(as_bytes(notebook_of(BPTT, "solutions")))
    run("bash", "run_autograder", cwd=home)
    assert json.loads((home / "results" / "results.json").read_bytes())["score"] == 10


@pytest.mark.slow
def test_real_nbgrader_generates_and_autogrades(tmp_path, monkeypatch):
    api = pytest.importorskip("nbgrader.api")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # nbgrader runs alembic
    course("export", "nbgrader", tmp_path, "--lessons", "03")

    def nbgrader(command):
        run(sys.executable, "-m", "nbgrader", command, BPTT.name, cwd=tmp_path)

    nbgrader("generate_assignment")
    released = (tmp_path / "release" / BPTT.name / f"{BPTT.name}.ipynb").read_bytes()
    solved = (tmp_path / "source" / BPTT.name / f"{BPTT.name}.ipynb").read_bytes()
    assert b"SOLUTION" not in released and b"dC_dy_hat" not in released
    noisy = solved.replace(
        b"    a, b, c, d, e = params", b"    a, b, c, d, e = params; print(1, file=__import__('sys').stderr)"
    )
    copies = {"blank": released, "noisy": noisy, "cut": solved.replace(b" + d.T @ dC_dp[t + 1]", b"")}
    for student, content in copies.items():
        (folder := tmp_path / "submitted" / student / BPTT.name).mkdir(parents=True)
        (folder / f"{BPTT.name}.ipynb").write_bytes(content)
    nbgrader("autograde")
    nbgrader("generate_feedback")
    with api.Gradebook(f"sqlite:///{tmp_path}/gradebook.db", "recurrent-models") as book:
        assert [book.find_submission(BPTT.name, student).score for student in copies] == [0, 10, 4]
    feedback = (tmp_path / "feedback" / "cut" / BPTT.name / f"{BPTT.name}.html").read_text(encoding="utf-8")
    assert "recurrent term is missing" in feedback
    assert "most recent call last" not in feedback


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_outside_the_checkout(origin, tmp_path):
    tools = tmp_path / "env" / "bin"
    run(sys.executable, "-m", "venv", tools.parent)
    if origin == "wheel":
        run(tools / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    run(
        tools / "pip",
        "install",
        next(tmp_path.glob("*.whl")) if origin == "wheel" else f"git+{ROOT.as_uri()}",
    )
    assert not [
        path for path in next(tools.parent.rglob("course_lib")).rglob("*") if "solutions" in path.parts
    ]
    (tmp_path / "class" / "ada").mkdir(parents=True)
    (tmp_path / "class" / "ada" / "a.ipynb").write_bytes(as_bytes(notebook_of(BPTT, "solutions")))
    installed = tools / "course"
    with server(tmp_path, "lab", "mine", course=installed):
        assert len(list(tmp_path.glob("mine/*/*.ipynb"))) == 1 + len(LESSONS) + len(assignments())
    with server(tmp_path / "mine", "slides", "03", course=installed) as (about, _):
        assert Path(about["root_dir"]) == tmp_path / "mine"
    assert "03_bptt: 0/10" in run(installed, "check", "mine/exercises/03_bptt.ipynb", cwd=tmp_path)
    run(installed, "grade", "class", "--out", "marks", cwd=tmp_path)
    assert ",10,10," in (tmp_path / "marks" / "grades.csv").read_text(encoding="utf-8-sig").replace('"', "")
    run(installed, "site", "book", "--lessons", "02", cwd=tmp_path)
    run(installed, "export", "student", "handout", cwd=tmp_path)
    run("make", ".venv/.course", cwd=tmp_path / "handout", env=os.environ | {"PYTHON": sys.executable})
    assert "0/10" in run(
        ".venv/bin/course", "check", "exercises/02_flow_graphs.ipynb", cwd=tmp_path / "handout"
    )
    for command in (["build"], ["export", "nbgrader", "hub"]):
        refused = subprocess.run([installed, *command], cwd=tmp_path, capture_output=True, text=True)
        assert refused.returncode == 1 and "solutions" in refused.stderr
