"""Grading a class, on all cores.

Each grader starts cold, gets the same notebooks and the same number of workers, and must give the same
marks. The peers are spared the cell that puts an answer to work, which ours skips too.
"""

import csv
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import numpy as np
from nbclient import NotebookClient

from benchmarks.harness import Race
from course_lib.checks import exercises_of
from course_lib.publish.notebooks import from_source
from course_lib.syllabus import find_lesson
from course_lib.warmup import warm

ALL_CORES = True
STUDENTS = 60
LESSON = find_lesson("bptt")
SOURCE = Path(__file__).parent.parent / "solutions" / "src" / f"{LESSON.name}.py"
MARKS = {exercise.name: exercise.marks for exercise in exercises_of(LESSON.topic)}


def cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def handed_in(student):
    """Most answers are right, some forget a transpose and some are blank. No two notebooks are the same."""
    notebook, blank = from_source(SOURCE, "solutions"), from_source(SOURCE, "exercises")
    rng = np.random.default_rng(student)
    for cell, stub in zip(notebook.cells, blank.cells):
        if cell.cell_type == "code" and cell.source != stub.source:
            versions = [cell.source, cell.source.replace("d.T @", "d @"), stub.source]
            cell.source = f"# student {student}\n{versions[rng.choice(3, p=[0.7, 0.2, 0.1])]}"
    notebook.cells = [cell for cell in notebook.cells if not cell.source.startswith("if passed(")]
    return notebook


def run(folder, *arguments):
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])  # nbgrader runs alembic
    command, env = [sys.executable, *arguments], os.environ | {"PATH": path}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-3000:])


def write(notebook, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)


def ours(notebooks):
    with tempfile.TemporaryDirectory() as folder:
        for student, notebook in enumerate(notebooks):
            write(notebook, Path(folder, "in", f"{student:04}", "work.ipynb"))
        run(folder, "-c", "from course_lib.cli import main; main()", "grade", "in", "--out", "out")
        with Path(folder, "out", "grades.csv").open(encoding="utf-8-sig") as file:
            return [float(row["score"]) for row in csv.DictReader(file)]


def kernel_each(notebooks):
    def score(notebook):
        cells = NotebookClient(nbformat.from_dict(notebook), allow_errors=True).execute().cells
        shown = [
            out.get("data", {}).get("text/plain", "") for cell in cells for out in cell.get("outputs", [])
        ]
        return sum(
            marks for name, marks in MARKS.items() if any(s.startswith(f"{name}: passed") for s in shown)
        )

    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(score, notebooks))


def for_nbgrader(notebook):
    notebook = nbformat.from_dict(notebook)
    for cell in notebook.cells:
        flags = {"schema_version": 3, "grade_id": cell.id, "grade": False, "solution": False, "locked": False}
        if checked := re.fullmatch(r"check\((\w+)\)", cell.source):
            cell.source = f"assert {cell.source}"
            cell.metadata["nbgrader"] = flags | {"grade": True, "locked": True, "points": MARKS[checked[1]]}
        elif cell.source.startswith("# student"):
            cell.metadata["nbgrader"] = flags | {"solution": True}
    return notebook


def nbgrader(notebooks):
    """`nbgrader autograde` takes one notebook at a time, so each core gets a course of its own."""
    from nbgrader.api import Gradebook

    def scores(students):
        with tempfile.TemporaryDirectory() as folder:
            write(for_nbgrader(notebooks[0]), Path(folder, "source", "hw", "work.ipynb"))
            run(folder, "-m", "nbgrader", "generate_assignment", "hw")
            for student in students:
                path = Path(folder, "submitted", f"s{student}", "hw", "work.ipynb")
                write(for_nbgrader(notebooks[student]), path)
            run(folder, "-m", "nbgrader", "autograde", "hw")
            with Gradebook(f"sqlite:///{folder}/gradebook.db") as book:
                return [book.find_submission("hw", f"s{student}").score for student in students]

    with ThreadPoolExecutor(cores()) as pool:
        shares = np.array_split(range(len(notebooks)), min(cores(), len(notebooks)))
        return [score for share in pool.map(scores, shares) for score in share]


def races():
    warm("rnn")
    notebooks = [handed_in(student) for student in range(STUDENTS)]
    yield Race(
        f"{STUDENTS} submissions of {LESSON.name}, {cores()} workers",
        lambda: ours(notebooks),
        {
            "a kernel for each notebook": lambda: kernel_each(notebooks),
            "nbgrader": lambda: nbgrader(notebooks),
        },
        target=5,
    )
