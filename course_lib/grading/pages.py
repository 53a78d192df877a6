"""The feedback pages and the class report: plain HTML files that stand alone."""

import functools
import os
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from course_lib.grading.mark import Marks, Result
from course_lib.grading.rows import Row
from course_lib.grading.submission import Submission
from course_lib.syllabus import find_lesson

_SIGNATURE = b'<meta name="generator" content="course grade">'


@dataclass
class Tally:
    """How the class did on one exercise."""

    example: Result
    statuses: Counter[str] = field(default_factory=Counter)
    misconceptions: Counter[str] = field(default_factory=Counter)
    hints: dict[str, str] = field(default_factory=dict)


def write_feedback(
    out: Path, rows: list[Row], marks_of: Callable[[str], Marks | None], code_of: Callable[[str], Submission]
) -> None:
    """One page for each student, whose path is noted in their rows. Pages of an earlier run are removed."""
    folder = out / "feedback"
    folder.mkdir(exist_ok=True)
    for page in folder.glob("*.html"):
        with page.open("rb") as file:
            ours = _SIGNATURE in file.read(400)
        if ours:
            page.unlink()
    by_student = defaultdict(list)
    for row in rows:
        by_student[row.student].append(row)
    taken: set[str] = set()
    for student, theirs in by_student.items():
        label = student.name if student.id in ("", student.name) else f"{student.name}_{student.id}"
        name = _file_name(label, taken)
        for row in theirs:
            row.page = f"feedback/{name}"
        parts = [(r, marks_of(r.digest), code_of(r.digest)) if r.digest else (r, None, None) for r in theirs]
        # Through the bytes, so that a locale which lacks the student's script still gets the right name.
        _render("feedback.html", folder / os.fsdecode(name.encode()), name=student.name, parts=parts)


def _file_name(label: str, taken: set[str]) -> str:
    """Safe on every file system, and unlike any other even where case is ignored."""
    stem = re.sub(r'[\s<>:"/\\|?*\x00-\x1f]+', "_", label).strip("._")[:50] or "student"
    name, copy = stem, 1
    while name.casefold() in taken or re.fullmatch(r"(?i)con|prn|aux|nul|com\d|lpt\d", name):
        copy += 1
        name = f"{stem}_{copy}"
    taken.add(name.casefold())
    return f"{name}.html"


def write_report(
    path: Path, rows: list[Row], marks_of: Callable[[str], Marks | None], warnings: list[str]
) -> None:
    assignments = []
    for name in sorted({row.assignment for row in rows if row.score is not None}):
        scored = [row for row in rows if row.assignment == name and row.score is not None]
        scores = [row.score or 0 for row in scored]
        tallies = _tallies(marks_of(row.digest) for row in scored if row.digest)
        mistakes = [(n, mistake, tally) for tally in tallies for mistake, n in tally.misconceptions.items()]
        top = scored[0].max_score or 0
        assignments.append(
            {
                "name": name,
                "count": len(scores),
                "max_score": top,
                "mean": statistics.mean(scores),
                "median": statistics.median(scores),
                "histogram": Counter(min(max(int(score), 0), top) for score in scores),
                "tallies": tallies,
                "mistakes": sorted(mistakes, key=lambda mistake: -mistake[0])[:12],
            }
        )
    _render("report.html", path, rows=rows, assignments=assignments, warnings=warnings)


def _tallies(all_marks: Any) -> list[Tally]:
    tallies: dict[str, Tally] = {}
    for marks in filter(None, all_marks):
        for result in marks.results:
            verdict = result.verdict
            tally = tallies.setdefault(verdict.name, Tally(result))
            tally.statuses[verdict.status] += 1
            if verdict.misconception:
                tally.misconceptions[verdict.misconception] += 1
                tally.hints.setdefault(verdict.misconception, verdict.message)
    return list(tallies.values())


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters["g"] = "{:g}".format
    templates.filters["lesson"] = lambda name: f"{find_lesson(name).number}. {find_lesson(name).title}"
    return templates


def _render(template: str, path: Path, **values: Any) -> None:
    path.write_text(_templates().get_template(template).render(values), encoding="utf-8", errors="replace")
