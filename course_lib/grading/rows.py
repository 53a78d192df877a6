"""The term as it stands: a row for each student and assignment, worked out from the record."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from course_lib.grading.adjustments import Line, Maxima
from course_lib.grading.names import LASTING_IDS, Student
from course_lib.grading.record import NAMELESS, SEVERAL, Record, Work
from course_lib.grading.sheets import as_text, sheet_bytes

COLUMNS = "student id assignment score max_score status marked notes comment file feedback"
_HISTORY = "when student assignment score max_score marked file notes"


@dataclass(slots=True)
class Row:
    name: str  # the student's, with the id where two share it
    assignment: str
    student: Student
    work: Work  # the last that counts or was scored by hand, or else the last
    score: float | None = None  # with the instructor's adjustments
    max_score: float | None = None
    doubt: str = ""  # why it needs attention
    notes: list[str] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)
    reply: str = ""
    page: str = ""


def rows_of(record: Record, lines: dict[int, list[Line]], maxima: Maxima) -> list[Row]:
    places: dict[tuple[str, str], list[tuple[Work, list[Line]]]] = defaultdict(list)
    for index, work in enumerate(record.works):
        if lines[index] or ((work.file or work.doubt) and not _claimed(work, record)):
            if (unknown := places.get((work.who, ""))) and work.file in ("", unknown[-1][0].file):
                del places[work.who, ""]  # it has been given an assignment since
            places[work.who, work.assignment].append((work, lines[index]))
    rows = [_row(works, record, maxima.get(name, {})) for (_, name), works in places.items()]
    return sorted(rows, key=lambda row: (row.assignment, row.name.casefold()))


def _claimed(work: Work, record: Record) -> bool:
    """Whether a file of nobody's, or a folder of several people's, has since been given under their names."""
    if work.doubt not in (NAMELESS, SEVERAL):  # earlier versions marked one of a folder's copies as its own
        folders = [x for x in record.works_of(work.who, work.assignment) if x.doubt == SEVERAL]
        copied = any("copy or an export" in note for note in work.notes)
        return copied and any(work.file in x.file and _claimed(x, record) for x in folders)
    later = record.works[record.works.index(work) + 1 :]
    later = [x for x in later if x.assignment == work.assignment and x.doubt != work.doubt]
    if work.doubt == NAMELESS:
        return any(other.digest == work.digest for other in later)
    endings = tuple(f"/{other.file}" for other in later)
    return all(f"/{path}".endswith(endings) for path in work.file.split("; ")[:5])


def _row(history: list[tuple[Work, list[Line]]], record: Record, maxima: dict[str, float]) -> Row:
    works = [work for work, _ in history]
    scored = [w for w, own in history if w.counts or any(x.score is not None and not x.question for x in own)]
    last, work = works[-1], (scored or works)[-1]
    replaced = [old for old in scored[-2:-1] if old.counts]
    lasting = [w for w in record.named(work.who) if w.who == work.who and w.student.platform in LASTING_IDS]
    student = next((w.student for w in (work, *works, *lasting) if w.student.id), work.student)
    row = Row(work.who, work.assignment, student, work, notes=work.notes + work.missing)
    row.reply = next((other.reply for other in reversed(works) if other.reply), "")
    row.notes += [f"Replaces {old.file}, to which the checks gave {old.marked:g}." for old in replaced]
    lines = []
    for k, (other, theirs) in enumerate(history):
        if not scored or k >= works.index(work) or (other.digest and other.digest == work.digest):
            lines += theirs
        elif theirs:
            row.notes.append(f"What the instructor entered for {other.file or 'no file'} stays with that.")
    total = work.total or record.assignments.get(work.assignment, [None, 0])[1] or maxima.get("", 0)
    unmarked = _add_up(row, lines, total, {name: most for name, most in maxima.items() if name}, record)
    settled = any(x[4:6] != (None, None) and not (total and x.question) for x in history[-1][1])  # by hand
    if row.score is None or not (last.counts or settled):
        row.doubt = f"{last.doubt} {last.fault}".strip() or "It has no score yet."
        row.doubt = f"{last.file} does not replace the score. " * (row.score is not None) + row.doubt
    elif unmarked:
        row.doubt = f"No mark yet for question {', '.join(unmarked)}."
    return row


def _add_up(row: Row, lines: list[Line], total: float, parts: dict[str, float], record: Record) -> list[str]:
    """The checks' marks or the score in their place, the questions, the adjustments. Return what is unmarked."""
    scores = {line.question: line.score for line in lines if line.score is not None}
    changes = [line.adjustment for line in lines if line.adjustment]
    row.comments += [f"{x.question}: " * bool(x.question) + x.comment for x in lines if x.comment]
    row.notes += ["Score set by the instructor."] * ("" in scores)
    row.notes += [f"Question {name}: {scores[name]:g} of {parts[name]:g}." for name in scores if name]
    row.notes += [f"Adjusted by {change:+g}." for change in changes]
    row.max_score = total + sum(parts.values()) or None
    base = scores.get("", row.work.marked if row.work.counts else 0 if scores and not total else None)
    if base is not None:
        row.score = round(max(base + sum(scores.get(name, 0) for name in parts) + sum(changes), 0), 6)
    for line in lines:
        given = (row.score or 0) if line.score is None else line.score
        most = (row.max_score or 0) if line.score is None else parts.get(line.question, total)
        if line.adjustment and base is None:
            record.warn(f"{line.place}: {row.name} has no marks to adjust yet. Give a score as well.")
        elif line.score not in (None, scores.get(line.question)):
            record.warn(f"{line.place}: a later line takes the place of this score.")
        elif not 0 <= given <= most:
            record.warn(f"{line.place}: {row.name} has {given:g} out of {most:g}. Is that meant?")
    return [name for name in parts if name not in scores]


def entry_of(row: Row) -> list[str]:
    """A line of the history."""
    marks = ["" if n is None else f"{n:g}" for n in (row.score, row.max_score, row.work.marked)]
    notes = " ".join([row.doubt, *row.notes]).strip()
    return [f"{datetime.now():%Y-%m-%d %H:%M}", row.name, row.assignment, *marks, row.work.file, notes]


def note_changes(record: Record, rows: list[Row]) -> list[str]:
    """Add to the history what is new. Return a line for each score that there was, and that is now another."""
    before = {(entry[1], entry[2]): entry for entry in record.history}
    gone = sorted({place for place in before if before[place][3]} - {(r.name, r.assignment) for r in rows})
    rows = rows + [Row(*place, Student(""), Work(Student(""), "", "")) for place in gone]
    changes = []
    for new in map(entry_of, rows):
        _, name, assignment, score, _, _, file, notes = new
        if (old := before.get((name, assignment), [""] * len(new)))[1:7] != new[1:7]:
            record.history.append(new)
            if old[3] and (old[3], old[6]) != (score, file):
                changes.append(f"{name}, {assignment}: {old[3]} is now {score or 'no score'}. {notes}")
    return changes


def write_sheets(record: Record, rows: list[Row]) -> None:
    grades = [COLUMNS.split()]
    for row in rows:
        _, name, assignment, score, most, marked, file, notes = entry_of(row)
        marks = score, most, "needs attention" if row.doubt else "graded", marked, notes
        grades.append([name, row.student.id, assignment, *marks, " ".join(row.comments), file, row.page])
    for name, lines in {"grades.csv": grades, "history.csv": [_HISTORY.split(), *record.history]}.items():
        record.write(name, sheet_bytes([list(map(as_text, line)) for line in lines]))
