"""Submissions for the grader's tests, made from a real assignment."""

import contextlib
import csv
import functools
import io
import json
import zipfile

import pytest

from course_lib.checks import exercises_of
from course_lib.grading import confine
from course_lib.grading.mark import mark
from course_lib.grading.session import Session
from course_lib.grading.submission import Cell, read_submission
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


def marks_of(sources, timeout=30):
    return mark(read_submission("work.ipynb", ipynb(sources)), timeout, CONFINED)


def verdict_of(marks, exercise):
    return next(result.verdict for result in marks.results if result.verdict.name == exercise.name)


def running(*sources, timeout=30, confined=CONFINED):
    session = Session([Cell(n, True, source) for n, source in enumerate(sources, 1)], timeout, confined)
    return contextlib.closing(session)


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
