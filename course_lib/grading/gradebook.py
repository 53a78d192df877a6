"""Fill a copy of the sheet that a learning platform exports. Students are matched by id, never by name."""

import re
from collections import defaultdict
from pathlib import Path

from course_lib.grading.rows import Row
from course_lib.grading.sheets import Sheet, key, number, read_sheet, write_sheet
from course_lib.syllabus import find_lesson

# The column that holds the id in each platform's file names. A folder's name may be in any id column.
_ID_COLUMN = {"Canvas": "id", "Moodle": "identifier", "Blackboard": "username"}
_ID_COLUMNS = (
    *_ID_COLUMN.values(),
    "sis user id",
    "sis login id",
    "student id",
    "id number",
    "email address",
)
_NAME_COLUMNS = ("student", "full name", "first name", "last name", "surname")
# Canvas has "Quiz (4711)", Blackboard "Quiz [Total Pts: 10 Score] |4711", Moodle "Grade" or "Quiz (Real)".
_GRADE_COLUMN = re.compile(r"(?!(weighted |course )?total )(.*\((\d+|real)\)|.*\[total pts: \d.*|grade)")


def read_gradebook(path: Path) -> Sheet:
    expected = "a column of ids: ID (Canvas), Identifier or ID number (Moodle), or Username (Blackboard)"
    return read_sheet(path, lambda names: len(names) > 1 and bool({*names} & {*_ID_COLUMNS}), expected)


def fill_gradebook(sheet: Sheet, rows: list[Row], path: Path) -> list[str]:
    """Write the filled copy. Return warnings: who did not match, and which columns were added or scaled."""
    sheet = sheet._replace(rows=[list(line) for line in sheet.rows])
    students, index = _students(sheet)
    assignments = sorted({row.assignment for row in rows if row.score is not None})
    warnings: list[str] = []
    columns = {name: _column(sheet, name, students, len(assignments) == 1, warnings) for name in assignments}
    claims: dict[tuple[int, str], list[Row]] = defaultdict(list)
    for row in rows:
        wanted = key(row.student.id or row.student.name)
        among = [_ID_COLUMN[row.student.platform]] if row.student.platform else _ID_COLUMNS
        found = {n for column in among for n in index.get((column, wanted), ())}
        if len(found) == 1:
            claims[found.pop(), row.assignment].append(row)
        else:
            fault = f"matches {len(found)} rows" if found else "has no row"
            warnings.append(f"{row.name}{f' (id {row.student.id})' * bool(row.student.id)} {fault}.")
    for (n, assignment), (row, *others) in claims.items():
        if others:
            warnings.append(f"{row.name} and {others[0].name} match the same row, which was left as it was.")
        elif row.score is not None and row.max_score:
            line, column = sheet.rows[n], columns[assignment]
            points = _points(sheet, column, line, students[0]) or row.max_score
            if points != row.max_score:
                warnings.append(
                    f"scores for {assignment} were scaled from {row.max_score} to {points:g} points."
                )
            text = f"{round(row.score * points / row.max_score, 2):g}"
            line += [""] * (column + 1 - len(line))
            line[column] = text.replace(".", ",") if sheet.delimiter == ";" else text
    matched = {n for n, _ in claims}
    warnings += [
        f"no submission matches {_name(sheet, sheet.rows[n])}." for n in students if n not in matched
    ]
    write_sheet(path, sheet.rows, sheet.delimiter, sheet.encoding)
    return [f"Gradebook: {warning}" for warning in dict.fromkeys(warnings)]


def _students(sheet: Sheet) -> tuple[list[int], dict[tuple[str, str], list[int]]]:
    """The rows that have an id, and those rows by column and id."""
    index, names = defaultdict(list), sheet.columns
    for n, line in enumerate(sheet.rows[sheet.header + 1 :], sheet.header + 1):
        for column, cell in zip(names, line):
            if column in _ID_COLUMNS and key(cell) not in ("", column):
                index[column, key(re.sub(r"^\D+", "", cell) if column == "identifier" else cell)].append(n)
    return sorted({n for found in index.values() for n in found}), index


def _column(sheet: Sheet, assignment: str, students: list[int], alone: bool, warnings: list[str]) -> int:
    """The column named after the lesson; else the only one for grades, if free; else a new one."""
    lesson, names, header = find_lesson(assignment), sheet.columns, sheet.rows[sheet.header]
    grades = [k for k, name in enumerate(names) if _GRADE_COLUMN.fullmatch(name) or name == assignment]
    for title in (lesson.name, lesson.title, lesson.topic):
        named = [k for k in grades if _words(title) in _words(names[k])]
        if len(named) == 1:
            return named[0]
    if alone and len(grades) == 1:
        name = names[grades[0]]
        if name == "grade" or all(
            sheet.cell(sheet.rows[n], name) in ("", "-", "Needs Grading") for n in students
        ):
            return grades[0]
    width = len(header)
    for line in filter(any, sheet.rows[sheet.header :]):
        line += [""] * (width + 1 - len(line))
    header[width] = assignment
    warnings.append(
        f"no one column is named after {assignment}, so one was added. To fill a column of your own, put "
        f"{assignment} in its title on the platform, and export the sheet again."
    )
    return width


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])


def _points(sheet: Sheet, column: int, line: list[str], first: int) -> float | None:
    """What this column is out of, where the sheet says. `first` is the first student's row."""
    name = sheet.columns[column]
    if stated := re.search(r"\[total pts: ([\d.,]+)", name):
        return number(stated[1])
    for above in sheet.rows[sheet.header + 1 : first]:  # Canvas's "Points Possible", in any language
        if points := number(sheet.cell(above, name)):
            return points
    return number(sheet.cell(line, "maximum grade")) if name == "grade" else None


def _name(sheet: Sheet, line: list[str]) -> str:
    names = " ".join(filter(None, (sheet.cell(line, column) for column in _NAME_COLUMNS)))
    first_id = next(filter(None, (sheet.cell(line, column) for column in _ID_COLUMNS)), "")
    return f"{names} ({first_id})" if names else first_id
