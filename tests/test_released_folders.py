"""Answered notebooks, marks folders and hand-outs that an earlier version really made open whole."""

import csv
import io
import json
import os
import subprocess
import sys
import tarfile

import pytest

from tests.grading.support import CONFINED, lay_out, worth
from tests.support import ROOT

pytestmark = pytest.mark.slow
GRADING = ["--out", "marks", *["--unconfined"] * (not CONFINED)]
SET = "02_flow_graphs"


@pytest.fixture(scope="module", params=["f4a841e", "1f7e3c3"])
def earlier(request, tmp_path_factory):
    archive = subprocess.run(["git", "archive", request.param], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this copy has no history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tree := tmp_path_factory.mktemp("earlier"), filter="data")
    return tree


@pytest.fixture
def course(tmp_path):
    """Run the command of the library that lies in this tree."""

    def run(tree, *arguments):
        command = [sys.executable, "-P", "-c", "from course_lib.cli import main; main()", *arguments]
        env = os.environ | {"PYTHONPATH": str(tree)}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    return run


def rows_in(folder):
    with (folder / "marks" / "grades.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    # An unreadable file may be listed under no assignment.
    return {
        (x["student"], x["assignment"][:2] or "02"): (x["score"], x["status"], x["comment"]) for x in rows
    }


def test_every_answered_notebook_gets_full_marks(earlier, course, tmp_path):
    notebooks = {f"in/ada/{path.name}": path.read_bytes() for path in earlier.glob("solutions/*.ipynb")}
    course(ROOT, "grade", lay_out(tmp_path, notebooks) / "in", *GRADING)
    with (tmp_path / "marks" / "grades.csv").open(encoding="utf-8-sig") as file:
        found = {row["assignment"]: (row["score"], row["notes"]) for row in csv.DictReader(file)}
    names = [name[len("in/ada/") : -len(".ipynb")] for name in notebooks]
    assert len(names) >= 15 and found == {x: ("20" if x.startswith("lab") else "10", "") for x in names}


def test_a_marks_folder_is_opened_regraded_and_extended(earlier, course, tmp_path):
    solved = (earlier / "solutions" / f"{SET}.ipynb").read_bytes()
    wrong = solved.replace(b"def fork_slope(", b"def fork_slop(")
    files = {"in/ada_1_9001_x.ipynb": solved, "in/bo_2_9002_x.ipynb": wrong, "in/cy_3_9003_x.ipynb": b"{"}
    lay_out(tmp_path, files | {"marks/adjustments.csv": b"student,adjustment,comment\nada,-1,Late.\n"})
    course(earlier, "grade", "in", *GRADING)
    before = rows_in(tmp_path)
    assert [score for score, _, _ in before.values()] == ["9", "8", ""]

    for again in ([], ["in"], ["--regrade", "--assignment", "02"]):
        said = course(ROOT, "grade", *again, *GRADING)
        assert rows_in(tmp_path) == before and "Changed" not in said
        assert f"Files marked in this run: {2 * ('--regrade' in again)}." in said

    first = (earlier / "solutions" / "01_sequences.ipynb").read_bytes()
    lay_out(tmp_path, {"late/cy_3_9004_x.ipynb": worth(4), "next/ada_1_9005_x.ipynb": first})
    course(ROOT, "grade", "late", *GRADING)
    course(ROOT, "grade", "next", *GRADING)
    assert rows_in(tmp_path) == before | {
        ("cy", "02"): ("4", "graded", ""),
        ("ada", "01"): ("10", "graded", ""),
    }


@pytest.mark.parametrize("how", ["export", "update"])
def test_a_hand_out_takes_in_a_later_week_and_keeps_its_answers(earlier, course, tmp_path, how):
    course(earlier, "export", "student", "mine", "--lessons", "01-02")
    answered = tmp_path / "mine" / "exercises" / f"{SET}.ipynb"
    solved = json.loads((earlier / "solutions" / f"{SET}.ipynb").read_bytes())["cells"]
    answered.write_bytes(work := json.dumps(json.loads(answered.read_bytes()) | {"cells": solved}).encode())
    course(ROOT, "export", "student", "mine" if how == "export" else "new", "--lessons", "01-03")
    if how == "update":  # with the student's own command, if that version has it
        course(earlier if (earlier / "CHANGELOG.md").exists() else ROOT, "update", "new", "mine")

    def library(tree):
        return {path.relative_to(tree): path.read_bytes() for path in tree.glob("course_lib/**/*.py")}

    assert answered.read_bytes() == work and library(tmp_path / "mine") == library(ROOT)
    assert b"notebooks/03_bptt" in (tmp_path / "mine" / "start.ipynb").read_bytes()
    assert f"{SET}: 10/10" in course(tmp_path / "mine", "check", answered)
