"""The instructor's own sheets, of adjustments and of groups, which the grader reads and never writes."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from course_lib.assignments import find_assignment
from course_lib.grading.names import Student
from course_lib.grading.record import Record, Work
from course_lib.grading.sheets import key, number, plain, read_sheet

NAME = "adjustments.csv"
_COLUMNS = ("student", "assignment", "adjustment", "score", "comment", "question", "out of")
Groups = dict[str, list[tuple[str, str]]]  # under its plain name, each member with the assignment, or with ""
Maxima = dict[str, dict[str, float]]  # by assignment, what each question is out of; "" is a whole project


class Line(NamedTuple):
    place: str  # in the sheet, for messages
    student: str  # a name or an id
    assignment: str  # may be empty while the record holds only one
    question: str  # a part that is marked by hand
    adjustment: float | None  # added to the marks
    score: float | None  # put in their place, or the question's
    comment: str


def name_of(text: str, record: Record, projects: Collection[str]) -> str:
    """The assignment that the instructor means: one with checks, or a project whose maximum they state."""
    try:
        listed = [name for name in ("", *record.assignments) if key(name) == key(text)]
        return listed[0] if listed else find_assignment(key(text)).name
    except ValueError as error:
        if key(text) in projects and re.fullmatch(r"\w[\w -]{0,49}", key(text)):
            return key(text)
        raise ValueError(f"{error} A project needs a plain name, and an `out of` in {NAME}.") from None


def read_groups(record: Record, projects: Collection[str]) -> Groups:
    groups = defaultdict(list)
    for _, cell in _rows(record.path("groups.csv"), ("student", "assignment", "group")):
        groups[plain(cell["group"])].append((cell["student"], name_of(cell["assignment"], record, projects)))
    return groups


def read_adjustments(record: Record) -> tuple[list[Line], Maxima]:
    rows = list(_rows(record.path(NAME), _COLUMNS))
    projects = {key(cell["assignment"]) for _, cell in rows if cell["out of"]}
    lines, maxima = [], defaultdict[str, dict[str, float]](dict)
    for place, cell in rows:
        try:
            numbers = {name: number(cell[name]) for name in ("adjustment", "score", "out of")}
            for name in (name for name in numbers if cell[name] and numbers[name] is None):
                raise ValueError(f"the {name} {cell[name]!r} is not a number. Write it like 2, -1 or 0.5.")
            adjustment, score, most = numbers.values()
            week, question = name_of(cell["assignment"], record, projects), key(cell["question"]).upper()
            if adjustment and (score is not None or question):
                raise ValueError("give an adjustment or a score, not both; and for a question, a score.")
            if (question or most is not None) and not week:
                raise ValueError("a question, or an `out of`, needs its assignment.")
            if most is not None and (most <= 0 or maxima[week].setdefault(question, most) != most):
                raise ValueError("`out of` must be above 0, and the same on every line for this work.")
            if most and not question and most != (total := record.assignments.get(week, [0, most])[1]):
                raise ValueError(f"{week} is out of {total}. For further marks, name a question.")
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
        if (adjustment, score, cell["comment"]) != (None, None, ""):
            lines.append(Line(place, cell["student"], week, question, adjustment, score, cell["comment"]))
    for line in lines:
        if line.question and line.score is not None and line.question not in maxima[line.assignment]:
            raise ValueError(f"{line.place}: say what question {line.question} is worth, under `out of`.")
    return lines, maxima


def _rows(path: Path, columns: tuple[str, ...]) -> Iterator[tuple[str, dict[str, str]]]:
    if not path.exists():
        for other in path.parent.glob(f"[{path.name[0]}{path.name[0].upper()}]{path.stem[1:]}.*"):
            raise ValueError(f"{other} would be ignored. Save it as CSV, under the name {path.name}.")
        return
    expected = f"student, and any of {', '.join(columns[1:])}"
    sheet = read_sheet(path, lambda names: "student" in names and bool({*columns[2:]} & {*names}), expected)
    for name in sheet.columns:
        if name in columns and sheet.columns.count(name) > 1:
            raise ValueError(f"{path} has two columns named {name}. Keep one.")
        for meant in columns:
            if name != meant and plain(name).removesuffix("s") == plain(meant):
                raise ValueError(f"{path} has a column named {name}. Name it {meant}.")
    for index, row in enumerate(sheet.rows[sheet.header + 1 :], sheet.header + 2):
        place = f"{path.name}, row {index}"
        if any(cell.strip() for cell in row[len(sheet.columns) :]):
            raise ValueError(f"{place} has more cells than the header. Put a {sheet.delimiter!r} in quotes.")
        if any(sheet.cell(row, name) for name in columns[2:]) and list(map(key, row)) != sheet.columns:
            yield place, {name: sheet.cell(row, name) for name in columns}


def bind(lines: list[Line], record: Record) -> dict[int, list[Line]]:
    """Each line, under the number of the work that it first applied to."""
    if record.lines and not record.path(NAME).exists():
        raise ValueError(f"{NAME} is gone, and marks depend on it. Put it back, or leave only its header.")
    before = defaultdict(list)
    for old, index in record.lines:
        before[key(old[1]), old[3]].append((Line(*old), index))
    homes: dict[Line, int] = {}
    # A line is still itself if its assignment has been filled in, or either its number or its comment changed.
    for changes, line in product((0, 1), lines):
        candidates = before[key(line.student), line.question]
        for old, index in candidates if line not in homes else ():
            same = line.assignment in (old.assignment, record.works[index].assignment)
            if same and (old[4:6] != line[4:6]) + (old.comment != line.comment) == changes:
                homes[line] = index
                candidates.remove((old, index))
                if changes and (newer := _replacement(record.works[index], record)):
                    record.warn(f"{line.place} stays with a file that {newer} replaced. Add a line for that.")
                break
    weeks = {work.assignment for work in record.works} - {""}
    bound = defaultdict(list)
    for line in lines:
        week = line.assignment or (min(weeks) if len(weeks) == 1 else "")
        if (index := homes[line] if line in homes else _home(line, week, record)) is not None:
            bound[index].append(line)
    record.lines = [[line, index] for index in bound for line in bound[index]]
    return bound


def _replacement(work: Work, record: Record) -> str:
    last = [x for x in record.works_of(work.who, work.assignment) if x.counts or x is work][-1]
    return last.file if last.digest != work.digest else ""


def _home(line: Line, week: str, record: Record) -> int | None:
    """The student's last work for the assignment; or for a score without a file, a new one."""
    theirs = record.meant(line.student)
    whos = {work.who for work in theirs if work.assignment == week} or {work.who for work in theirs}
    works = record.works_of(who := min(whos, default=line.student), week)
    if not week or len(whos) > 1:
        fault = f"could be any of {', '.join(sorted(whos))}" if week else "needs an assignment"
    elif not works and (line.score is None or not (line.student and line.assignment)):
        fault = f"has nothing on record for {week}"
    else:
        if not theirs:
            record.warn(f"{line.place}: {who!r} is a new name. Is it spelt rightly?")
        return record.works.index(works[-1] if works else record.add(Work(Student(who), week, "", who=who)))
    record.warn(f"{line.place}: {line.student!r} {fault}, so nothing was changed.")
    return None
