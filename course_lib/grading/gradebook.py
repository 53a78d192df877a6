"""Fill the empty cells of a copy of the sheet that a learning platform exports."""

import csv
import html
import re
from collections import defaultdict
from pathlib import Path

from course_lib.assignments import SETS
from course_lib.grading.adjustments import Groups
from course_lib.grading.names import Student
from course_lib.grading.record import Record
from course_lib.grading.rows import Row
from course_lib.grading.sheets import as_text, key, number, plain, read_sheet, sheet_bytes, unaccented, words

# The column that holds the id in each platform's file names. A folder's name may be in any id column.
_ID_COLUMN = {"Canvas": "id", "Moodle": "identifier", "Blackboard": "username"}
_OTHER_IDS = (
    "sis user id",
    "sis login id",
    "student id",
    "id number",
    "email address",
    "email",
    "orgdefinedid",
)
_IDS = (*_ID_COLUMN.values(), *_OTHER_IDS)
_NAMES = ("student", "full name", "first name", "last name", "surname")
_GERMAN = {"id": "identifier", "vollständiger name": "full name", "gruppe": "group", "bewertung": "grade"}
_GERMAN |= {"bestwertung": "maximum grade", "skala": "scale", "feedback als kommentar": "feedback comments"}
# Canvas has "Quiz (4711)", Blackboard "Quiz [Total Pts: 10 Score] |4711", Moodle "Quiz (Real)", and
# Brightspace "Quiz Points Grade <Numeric MaxPoints:20>".
_GRADES = re.compile(r"(?!(weighted |course )?total ).*(\((\d+|real)\)$|\[total pts: \d| points grade)")
_THOUSANDS = re.compile(r"(?<=[1-9])[,.](?=000\b|\d{3}[,.])|,(?=\d{3}$)")
_EMPTY = ("", "-", "needs grading", "in progress")


class Gradebook:
    def __init__(self, path: Path, record: Record, groups: Groups) -> None:
        expected = "a column of ids: ID, Identifier, Username, Student ID or Email"
        sheet = read_sheet(path, lambda names: len(names) > 1 and bool({*names} & {*_IDS}), expected)
        if "bewertung" in sheet.columns:
            sheet.columns = [_GERMAN.get(name, name) for name in sheet.columns]
        self.sheet, self.record, self.groups = sheet, record, groups
        self._say = lambda note: record.warn(f"Gradebook: {note}")
        self.is_worksheet = {"identifier", "grade"} <= {*sheet.columns}  # Moodle's, for one assignment
        if self.is_worksheet and "scale" in sheet.columns:
            raise ValueError(f"{path} takes a scale, and would discard numbers. Set its grade type to Point.")
        self.index: dict[tuple[str, str], set[int]] = defaultdict(set)
        self.students: dict[int, list[str]] = {}  # the lines that have an id
        for n, line in enumerate(sheet.rows[sheet.header + 1 :], sheet.header + 1):
            for column, cell in zip(sheet.columns, line):
                if column in _IDS and key(cell) not in ("", column):
                    cell = re.sub(r"^\D+", "", cell) if column == "identifier" else cell
                    self.index[column, key(cell)].add(n)
                    self.index["name", _sorted(self._name(line))].add(n)
                    self.index["unaccented", _sorted(unaccented(self._name(line)))].add(n)
                    self.index["group", plain(sheet.cell(line, "group"))].add(n)
                    self.students[n] = line

    def choose(self, title: str, assignment: str) -> None:
        """The column that the instructor asks for, by its whole title or by a part that only it has."""
        columns = [name for name in self.sheet.columns if name not in (*_IDS, *_NAMES)]
        found = [name for name in columns if name == key(title)] or [c for c in columns if _holds(c, title)]
        if len(found) != 1:
            choices = "; ".join(found or filter(_GRADES.match, columns))
            raise ValueError(f"{len(found)} of the gradebook's columns fit {title!r}. Choose from: {choices}")
        if others := [k for k, taken in self.record.columns.items() if [taken] == found and k != assignment]:
            raise ValueError(f"{title!r} is the column of {others[0]}. Give that another --column first.")
        self.record.columns[assignment] = found[0]

    def fill(self, rows: list[Row], asked: set[str], replace: bool) -> bytes:
        """Fill the columns of the assignments that are `asked`, and the gaps in any other that has one."""
        sheet, totals = self.sheet, {row.assignment: row.max_score for row in rows if row.score is not None}
        for name in sorted(totals.keys() & asked if self.is_worksheet else totals):
            claims, unmatched = self._claims([row for row in rows if row.assignment == name])
            column = self._column(name, claims) or (self._added(name, totals[name]) if name in asked else "")
            title = sheet.rows[sheet.header][sheet.columns.index(column)] if column else ""
            for fault in unmatched if name in asked else ():  # of an earlier week, it has been said before
                self._say(fault)
            if re.search(r"\[total pts: [^]]*(percentage|letter|text|complete)", column):
                self._say(f"{title!r} was left alone. Set its primary display to Score.")
            elif column:
                self.record.columns |= {} if self.is_worksheet else {name: column}
                filled = [self._enter(n, row, column, replace, name in asked) for n, row in claims.items()]
                self._say(f"{name} goes in the column {title!r}. Cells filled: {sum(filled)}.")
        quoting = csv.QUOTE_ALL if "[total pts" in str(sheet.columns) else csv.QUOTE_MINIMAL  # Blackboard
        return sheet.bom + sheet_bytes(sheet.rows, sheet.encoding, delimiter=sheet.delimiter, quoting=quoting)

    def _claims(self, rows: list[Row]) -> tuple[dict[int, Row], list[str]]:
        """The row for each line of the sheet, and who did not match. One's own row goes before a group's."""
        own, shared = defaultdict[int, list[Row]](list), defaultdict[int, list[Row]](list)
        faults, chosen = [], {}
        for row in rows:
            group = plain(row.student.name)
            members = [Student(x) for x, week in self.groups.get(group, []) if week in ("", row.assignment)]
            listed = self.index["group", group] if group and not members else set()
            for n in listed:
                shared[n].append(row)
            for student in members or [row.student] * (not listed):
                if len(found := self._find(student)) != 1:
                    fault = f"matches {len(found)} rows" if found else "has no row"
                    faults.append(f"{student.name}{f' (id {student.id})' * bool(student.id)} {fault}.")
                    continue
                (shared if members else own)[n := min(found)].append(row)
                alike = any(unaccented(x) in unaccented(group) for x in words(self._name(self.students[n])))
                if student.platform == "Canvas" and not alike:
                    faults.append(f"if {student.name} is a group, list its members in groups.csv.")
        for n, line in self.students.items():
            theirs = own[n] or shared[n]
            if len({(row.score, row.max_score, bool(row.doubt)) for row in theirs}) == 1:
                chosen[n] = theirs[0]
            elif theirs:
                names = ", ".join(sorted({row.name for row in theirs}))
                faults.append(
                    f"more than one of {names} matches {self._label(line)}. Give each the same score."
                )
            else:
                faults.append(f"no submission matches {self._label(line)}.")
        return chosen, faults

    def _find(self, student: Student) -> set[int]:
        """By id. By whole name only where a file's name has no id that the sheet knows."""
        by_name = self.index["name", _sorted(student.name)]
        by_name = by_name or self.index["unaccented", _sorted(unaccented(student.name))]
        columns = [_ID_COLUMN.get(student.platform, "")] if student.platform else _IDS
        by_id = {n for column in columns for n in self.index[column, key(student.id or student.name)]}
        if student.platform == "Moodle" and {"group", *_NAMES} & {*self.sheet.columns}:
            return by_id & by_name if self.is_worksheet else by_name  # a group's number is no participant's
        return by_id if by_id or student.platform in _ID_COLUMN else by_name

    def _column(self, name: str, claims: dict[int, Row]) -> str:
        """The column that it went in before; else the one with its name; else a free one with its topic."""
        columns, taken = self.sheet.columns, self.record.columns
        if self.is_worksheet or taken.get(name) in columns:
            return "grade" if self.is_worksheet else taken[name]
        free = [c for c in columns if (_GRADES.match(c) or c == key(name)) and c not in taken.values()]
        named = [column for column in free if _holds(column, name)]
        for column in free if not named else ():
            if [a.name for a in SETS if _holds(column, a.title) or _holds(column, a.topic)] == [name]:
                ours = {n: self._scaled(self.students[n], row, column) for n, row in claims.items()}
                marks = {n: number(self.sheet.cell(line, column)) for n, line in self.students.items()}
                if all(mark in (None, ours.get(n)) for n, mark in marks.items()):
                    named += [] if re.search(r"quiz|exam|midterm|test|project|\blab\b", column) else [column]
        return named[0] if len(named) == 1 else ""

    def _added(self, name: str, most: float | None) -> str:
        sheet = self.sheet
        last = sheet.columns[-1] == "end-of-line indicator"  # Brightspace's, which must stay last
        title, place = name + " Points Grade" * last, len(sheet.columns) - last
        for line in filter(any, sheet.rows[sheet.header :]):
            line += [""] * (place - len(line))
            cell = f"{most:g}" if key(line[0]) == "points possible" else ""
            line.insert(place, title if line is sheet.rows[sheet.header] else cell)
        sheet.columns.insert(place, key(title))
        self._say(f"no one column is plainly for {name}, so one was added. To choose one, pass --column.")
        return key(title)

    def _scaled(self, line: list[str], row: Row, column: str) -> float | None:
        """The score out of what the sheet says that this column is out of."""
        if row.score is None or not row.max_score:
            return None
        above = self.sheet.rows[self.sheet.header + 1 : next(iter(self.students))]  # "Points Possible"
        stated = re.findall(r"(?:\[total pts: |maxpoints:)([\d.,]+)", column)
        stated += [*(self.sheet.cell(x, column) for x in above), self.sheet.cell(line, "maximum grade")]
        points = next(filter(None, (number(_THOUSANDS.sub("", text)) for text in stated)), row.max_score)
        return round(row.score * points / row.max_score, 2)

    def _enter(self, n: int, row: Row, column: str, replace: bool, asked: bool) -> bool:
        sheet, line = self.sheet, self.students[n]
        if (score := self._scaled(line, row, column)) is None or row.doubt:
            return False
        line += [""] * (len(sheet.columns) - len(line))
        if asked and score != round(row.score or 0, 2):
            self._say(f"scores for {row.assignment} were scaled from {row.max_score:g} to the column's.")
        old = sheet.cell(line, column)
        write = key(old) in _EMPTY or (replace and asked and number(old) not in (None, score))
        if key(old) not in _EMPTY and number(old) != score:
            change = f"had {old}, which was replaced by" if write else f"keeps {old}, where the record has"
            self._say(f"{self._label(line)} {change} {score:g} for {row.assignment}.")
        if write:
            comma = sheet.delimiter == ";" or re.search(r",\d\d$", sheet.cell(line, "maximum grade"))
            line[sheet.columns.index(column)] = f"{score:g}".replace(".", "," if comma else ".")
        for place in {"feedback comments", "feedback to learner"} & {*sheet.columns}:
            if asked and row.comments and not sheet.cell(line, place):  # both platforms read it as HTML
                text = html.escape(" ".join(row.comments), quote=False).encode("ascii", "xmlcharrefreplace")
                line[sheet.columns.index(place)] = as_text(text.decode())
        return write

    def _name(self, line: list[str]) -> str:
        name = " ".join(filter(None, (self.sheet.cell(line, column) for column in _NAMES)))
        return name or self.sheet.cell(line, "name") or self.sheet.cell(line, "student name")

    def _label(self, line: list[str]) -> str:
        return f"{self._name(line)} ({next(filter(None, (self.sheet.cell(line, c) for c in _IDS)))})".strip()


def _sorted(name: str) -> str:
    return " ".join(sorted(words(name)))


def _holds(title: str, phrase: str) -> bool:
    return f" {' '.join(words(phrase))} " in f" {' '.join(words(title))} "
