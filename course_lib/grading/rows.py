"""The rows of grades.csv."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from course_lib.checks import exercises_of
from course_lib.grading.collect import Entry
from course_lib.grading.mark import NOT_FOUND, Marks
from course_lib.grading.names import Student
from course_lib.grading.sheets import as_text, write_sheet
from course_lib.syllabus import find_lesson

COLUMNS = "student id assignment score max_score status marked notes comment file feedback"


@dataclass(slots=True)
class Row:
    student: Student
    name: str  # the student's, with the id where two share it
    assignment: str
    file: str
    digest: str  # under which its code and marks are kept; empty if it was not marked
    marked: int | None  # by the checks
    score: float | None  # after the instructor's adjustments
    notes: list[str]
    comments: list[str] = field(default_factory=list)
    page: str = ""

    @property
    def max_score(self) -> int | None:
        if not self.assignment:
            return None
        return sum(exercise.marks for exercise in exercises_of(find_lesson(self.assignment).topic))

    @property
    def status(self) -> str:
        return "needs attention" if self.score is None else "graded"


def row_of(entry: Entry, marks: Marks | None, cause: str) -> Row:
    notes = [*entry.notes, *filter(None, [cause])]
    if lost := [
        r.verdict.name for r in (marks.results if marks else []) if r.verdict.misconception == NOT_FOUND
    ]:
        notes.append(f"Not found: {', '.join(lost)}.")
    digest, score = (entry.digest, marks.score) if marks else ("", None)
    return Row(entry.student, entry.student.name, entry.assignment, entry.file, digest, score, score, notes)


def tell_namesakes_apart(rows: list[Row]) -> None:
    uses = Counter((row.name, row.assignment) for row in rows)
    shared = {name for (name, _), count in uses.items() if count > 1}
    for row in rows:
        if row.name in shared and row.student.id:
            row.name = f"{row.name} ({row.student.id})"


def write_grades(path: Path, rows: list[Row]) -> None:
    lines = [COLUMNS.split()]
    for row in rows:
        score, most, marked = ("" if n is None else f"{n:g}" for n in (row.score, row.max_score, row.marked))
        who = map(as_text, (row.name, row.student.id, row.assignment))
        rest = map(as_text, (" ".join(row.notes), " ".join(row.comments), row.file, row.page))
        lines.append([*who, score, most, row.status, marked, *rest])
    write_sheet(path, lines)
