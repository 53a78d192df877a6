"""The instructor's own sheet of adjustments and comments, which the grader reads and never writes."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from course_lib.grading.rows import Row
from course_lib.grading.sheets import Sheet, key, number, read_sheet
from course_lib.syllabus import find_lesson

NAME = "adjustments.csv"
_CHANGES = ("adjustment", "score", "comment")


class Adjustment(NamedTuple):
    place: str  # in the sheet, for messages
    student: str  # a name or an id
    assignment: str  # may be empty, if the student has one row
    adjustment: float | None  # added to the marks
    score: float | None  # put in their place
    comment: str


def read_adjustments(folder: Path) -> list[Adjustment]:
    path = folder / NAME
    if not path.exists():
        for other in folder.glob("[Aa]djustments.*"):
            raise ValueError(f"{other} would be ignored. Save it as CSV, under the name {NAME}.")
        return []
    expected = "student, assignment, and any of adjustment, score and comment"
    sheet = read_sheet(path, lambda names: "student" in names and bool({*_CHANGES} & {*names}), expected)
    for name in sheet.columns:
        if name in ("student", "assignment", *_CHANGES) and sheet.columns.count(name) > 1:
            raise ValueError(f"{path} has two columns named {name}. Keep one.")
        if name.removesuffix("s") in _CHANGES and name not in _CHANGES:
            raise ValueError(f"{path} has a column named {name}. Name it {name.removesuffix('s')}.")
    return [
        _adjustment(sheet, row, f"{NAME}, row {index}")
        for index, row in enumerate(sheet.rows[sheet.header + 1 :], sheet.header + 2)
        if any(sheet.cell(row, column) for column in _CHANGES) and list(map(key, row)) != sheet.columns
    ]


def _adjustment(sheet: Sheet, row: list[str], place: str) -> Adjustment:
    def marks(column: str) -> float | None:
        text = sheet.cell(row, column)
        if text and number(text) is None:
            raise ValueError(f"the {column} {text!r} is not a number. Write it like 2, -1 or 0.5.")
        return number(text)

    try:
        if any(cell.strip() for cell in row[len(sheet.columns) :]):
            raise ValueError(f"it has more cells than the header. Put quotes round a {sheet.delimiter!r}.")
        adjustment, score = marks("adjustment"), marks("score")
        if adjustment and score is not None:
            raise ValueError("give an adjustment or a score, not both.")
        lesson = key(sheet.cell(row, "assignment"))
        assignment = find_lesson(lesson).name if lesson else ""
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None
    comment = sheet.cell(row, "comment")
    return Adjustment(place, sheet.cell(row, "student"), assignment, adjustment, score, comment)


def apply_adjustments(adjustments: list[Adjustment], rows: list[Row]) -> list[str]:
    """Change the rows. Return a warning for each adjustment that did not fit exactly one."""
    by_key = defaultdict(list)
    for row in rows:
        for name in {key(row.name), key(row.student.name), key(row.student.id)} - {""}:
            by_key[name].append(row)
    warnings = []
    for change in adjustments:
        theirs = by_key[key(change.student)]
        fits = [row for row in theirs if change.assignment in ("", row.assignment)]
        fits = fits or [row for row in theirs if not row.assignment]
        if len(fits) == 1:
            warning = _apply(change, fits[0])
        elif fits:
            warning = f"fits {len(fits)} rows, so nothing was changed. Give the id and the assignment."
        else:
            warning = (
                f"has no row{f' for {change.assignment}' * bool(change.assignment)}, so nothing was changed."
            )
        if warning:
            warnings.append(f"{change.place}: {change.student!r} {warning}")
    return warnings


def _apply(change: Adjustment, row: Row) -> str:
    if change.comment:
        row.comments.append(change.comment)
    if change.score is not None:
        row.assignment = row.assignment or change.assignment
        if not row.assignment:
            return "handed in nothing that was recognised. Give the assignment with the score."
        row.score = change.score
        row.notes.append("Score set by the instructor.")
    elif change.adjustment:
        if row.score is None:
            return "has no marks to adjust. Give a score in place of the adjustment."
        row.score = max(row.score + change.adjustment, 0)
        row.notes.append(f"Adjusted by {change.adjustment:+g}.")
    if row.score is not None and row.max_score and not 0 <= row.score <= row.max_score:
        return f"now has {row.score:g} out of {row.max_score}. Is that meant?"
    return ""
