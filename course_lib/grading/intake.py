"""Put works on record: a batch, or the marks of a folder from before there was a record."""

import json
import re
from collections import Counter
from collections.abc import Collection
from html import unescape
from pathlib import Path

from course_lib.grading.adjustments import Line
from course_lib.grading.names import LASTING_IDS, Student, origins
from course_lib.grading.record import NAME, Record, Work, digest_of
from course_lib.grading.rows import COLUMNS, Row, entry_of
from course_lib.grading.sheets import as_text, key, number, plain, read_sheet
from course_lib.grading.submission import Cell, Submission

_BY_HAND = re.compile(r" ?(Adjusted by [+-][\d.]+\.|Score set by the instructor\.)")
_OUTPUTS = {"grades.csv": rb"max_score\W+status", "report.html": b'"course grade"', "history.csv": b"(?!)"}


def take_in(works: list[Work], week: str, record: Record, groups: Collection[str]) -> list[Work]:
    """Add the works that are new. Return each as the record has it."""
    students = dict.fromkeys(work.student for work in works)
    uses = Counter(key(student.name) for student in students if student.id)
    whos = {s: _who(s, week, record, uses[key(s.name)] > 1, plain(s.name) in groups) for s in students}
    taken = []
    for work in works:
        work.who = whos[work.student]
        earlier = record.works_of(work.who, work.assignment)[::-1]
        kept = next((old for old in earlier if old.counts), None)
        same = next((old for old in earlier if _is_same(old, work, old is earlier[0], record)), None)
        if not work.who:
            record.warn(f"{work.file} was left out: several students have its name. Name it by the id.")
        elif kept and (same.counts and same is not kept if same else 0 < work.attempt < kept.attempt):
            record.warn(f"{work.who}: {work.file} changes nothing, as a later file is on record.")
        else:
            taken.append(same or record.add(work))
    return taken


def _who(student: Student, week: str, record: Record, shared: bool, is_group: bool) -> str:
    """The name under which this student is on record, or a new one; nothing if it could be one of several."""
    near = record.named(student.name) + [work for work in record.named(student.id) if not work.student.id]
    whos = {work.who for work in near}
    if not student.id:
        return "" if len(whos) > 1 else min(whos, default=student.name)
    for work in near:
        if work.student.id == student.id:
            return work.who
        if work.student.id and not is_group and (student.platform in LASTING_IDS or work.assignment == week):
            whos.discard(work.who)  # a namesake
    if len(whos) == 1 and not shared:
        return whos.pop()
    return f"{student.name} ({student.id})" if near or shared else student.name


def _is_same(old: Work, new: Work, is_last: bool, record: Record) -> bool:
    bare = {(re.sub(r"[^;]*/", "", x.file), x.attempt) for x in (old, new)}  # a copy may rename the folders
    namesake = old.file == new.file or len(bare) == 1
    if not (old.digest and new.digest):
        alike = namesake and not (old.digest or new.digest or old.counts)
        old.stamp = old.stamp or new.stamp * alike  # a migrated work has none
        return alike and old.stamp == new.stamp
    if (old.doubt and not new.doubt) or not (namesake or is_last or new.doubt):
        return False
    if old.marks.startswith("migrated") and record.submission(old)[:2] == record.submission(new)[:2]:
        old.digest = new.digest  # which brings its written answers
    return old.digest == new.digest


def require_ours(folder: Path) -> None:
    """Stop before anything is written, if a folder without a record holds outputs that it cannot take over."""
    for name, sign in _OUTPUTS.items() if not (folder / NAME).exists() else ():
        if (folder / name).exists() and not re.search(sign, (folder / name).read_bytes()[:400]):
            raise ValueError(f"{folder} already holds {name}, and no {NAME}. Choose another folder.")


def migrate(record: Record, lines: list[Line]) -> None:
    """Take over the rows of a folder that has a grades.csv and no term on record, with their adjustments."""
    if record.get("term") or not (path := record.path("grades.csv")).exists():
        return
    sheet = read_sheet(path, lambda names: {*COLUMNS.split()} <= {*names}, "the grader's own columns")
    cells = [[re.sub(r"^'(?=[=+\-@])", "", cell) for cell in row] for row in sheet.rows[sheet.header + 1 :]]
    rows = [{name: sheet.cell(row, name) for name in sheet.columns} for row in filter(any, cells)]
    paths = [tuple(row["file"].split("; ")[0].split("/")) for row in rows]
    for row, origin in zip(rows, origins(paths, [row["assignment"] for row in rows])):
        notes, score = _BY_HAND.sub("", row["notes"]).strip(), number(row["score"])
        work = Work(Student(row["student"], row["id"]), row["assignment"], row["file"], who=row["student"])
        if origin and (origin.student.platform or origin.loose):
            work.student, work.attempt, work.reply = origin.student, origin.attempt, origin.reply
        work.marked = number(row["marked"])
        _recover(work, record.path(f"feedback/{Path(row['feedback']).name}"), record)
        work.marked = score if notes == row["notes"] else work.marked  # a score may have been typed there
        work.doubt = notes * (work.marked is None)
        work.notes += [notes] * bool(notes and not work.doubt)
        record.add(work)
        then = Row(work.who, work.assignment, work.student, work, score, number(row["max_score"]))
        record.history.append(entry_of(then))
        for line in lines:  # those that the row shows; any other was written since
            shown = as_text(line.comment).lstrip("'") in row["comment"]
            shown &= not line.adjustment or f"Adjusted by {line.adjustment:+g}." in row["notes"]
            shown &= line.score is None or "Score set" in row["notes"]
            if shown and work in record.named(line.student) and line.assignment in ("", work.assignment):
                record.lines.append([line, len(record.works) - 1])


def _recover(work: Work, page: Path, record: Record) -> None:
    """The code is on the student's page, and the verdicts are saved under a digest of it."""
    for part in page.read_bytes().decode().split("<h3>All your code")[1:] if page.is_file() else ():
        found = re.findall(r"(?s)># cell (\d+)</span>\r?\n(.*?)</pre>", part)
        cells = [Cell(int(place), True, unescape(source)) for place, source in found]
        for saved in record.folder.glob(f".marks/*-{digest_of([work.assignment, cells])[:32]}.json"):
            marks = json.loads(text) if (text := saved.read_bytes()).endswith(b"]]") else None
            if marks and sum(result[1] for result in marks[1]) == work.marked:
                work.digest = record.keep(Submission(work.assignment, cells))
                work.marks = record.keep(marks, "migrated")
    if work.marked is not None and not work.digest:
        work.notes.append(f"The code and the hints are in feedback/{page.name}.")
