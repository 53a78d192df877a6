"""Submissions for the grader's tests, made from a real assignment."""

import contextlib
import csv
import functools
import io
import json
import zipfile

import pytest

from course_lib.assignments import assignments, find_assignment
from course_lib.checks import exercises_of
from course_lib.grading import confine
from course_lib.grading.grade import grade
from course_lib.grading.mark import Conditions, mark
from course_lib.grading.session import Session
from course_lib.grading.submission import Cell, Submission, read_submissions
from course_lib.syllabus import find_lesson
from tests.support import notebook_of

CONFINED = not confine.obstacle()
needs_confinement = pytest.mark.skipif(not CONFINED, reason=confine.obstacle())

LESSON = find_lesson("flow_graphs")
FIRST, SECOND, THIRD = [exercise for exercise in exercises_of(LESSON.topic) if exercise.marks][:3]


@functools.cache
def _sources(edition, lesson):
    return [cell.source for cell in notebook_of(lesson, edition).cells if cell.cell_type == "code"]


def cells(edition="solutions", lesson=LESSON, **answers):
    """The code of a notebook, with the cells of some answers replaced."""
    sources = list(_sources(edition, lesson))
    for name, source in answers.items():
        sources[index_of(name, sources)] = source
    return sources


def index_of(name, sources):
    return next(k for k, source in enumerate(sources) if f"def {name}(" in source)


def solution_of(name):
    return cells()[index_of(name, cells())]


def one_answer():
    """A notebook that earns the first exercise's marks, and is quick to mark."""
    return cells("exercises", **{FIRST.name: solution_of(FIRST.name)})


def ipynb(sources, **metadata):
    """A notebook's bytes. A source is the text of a code cell, or a whole cell."""
    made = [s if isinstance(s, dict) else {"cell_type": "code", "source": s} for s in sources]
    notebook = {"cells": made, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(notebook, ensure_ascii=False).encode()


def worth(score, lesson=LESSON, remark=""):
    """A notebook whose first answers are right, up to this score, and whose others are not started."""
    solved = {}
    for exercise in exercises_of(lesson.topic):
        if 0 < exercise.marks <= score:
            solved[exercise.name] = cells(lesson=lesson)[index_of(exercise.name, cells(lesson=lesson))]
            score -= exercise.marks
    assert score == 0
    return ipynb([*cells("exercises", lesson, **solved), f"# {remark}"])


def read_submission(name, data):
    (submission,) = read_submissions(name, data, tuple(assignments()))
    return submission


def marks_of(sources, timeout=30, name="work.ipynb"):
    submission = read_submission(name, ipynb(sources) if name.endswith(".ipynb") else sources.encode())
    return mark(
        submission, find_assignment(submission.assignment).exercises, Conditions(timeout, CONFINED, 1)
    )


def graded(folder, files=None, sheet=None, gradebook=None, **options):
    """Grade a zip of these files into folder/out, with this text as the adjustments and this as the gradebook."""
    texts = {"out/adjustments.csv": sheet, "export.csv": gradebook}
    lay_out(folder, {name: text.encode() for name, text in texts.items() if text is not None})
    source = files and lay_out(folder, {"in.zip": zipped(files)}) / "in.zip"
    options = {"confined": CONFINED, "workers": 1, "gradebook": gradebook and folder / "export.csv"} | options
    return grade(source, folder / "out", **options)


def scores(result):
    """With a question mark for those that need attention."""
    shown = {(row.name, row.assignment[:2]): (row.score, row.doubt) for row in result.rows}
    return {
        place: f"{'' if score is None else f'{score:g}'}?" if doubt else score
        for place, (score, doubt) in shown.items()
    }


def filled_in(folder, encoding="utf-8-sig", delimiter=","):
    text = (folder / "out" / "gradebook-filled.csv").read_bytes().decode(encoding)
    return list(csv.reader(io.StringIO(text), delimiter=delimiter))


def verdict_of(marks, exercise):
    return next(result.verdict for result in marks.results if result.verdict.name == exercise.name)


def running(*sources, timeout=30, confined=CONFINED):
    submission = Submission("", [Cell(n, True, source) for n, source in enumerate(sources, 1)])
    return contextlib.closing(Session(submission, timeout, confined))


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()


def lay_out(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def grades_in(out):
    with (out / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file)}
