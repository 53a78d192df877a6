"""From a download to one entry for each student and assignment: the file to mark, or why there is none."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from course_lib.grading.files import File, Parts, files_in
from course_lib.grading.names import Origin, Student, origins
from course_lib.grading.submission import Cell, Submission, Unmarkable, Unrelated, read_submission
from course_lib.syllabus import LESSONS

_PAPERWORK = (".csv", ".tsv", ".xls", ".xlsx", ".md", ".txt", "index.html")


class Entry(NamedTuple):
    student: Student
    assignment: str  # empty if it is not known
    file: str
    digest: str  # of its code, which waits in the spool; empty if it needs attention
    notes: tuple[str, ...]


class _Seen(NamedTuple):
    """What is kept of a file once it has been read."""

    parts: Parts
    assignment: str = ""
    digest: str = ""
    untouched: bool = False
    fault: str = ""
    unrelated: str = ""

    @property
    def path(self) -> str:
        return "/".join(filter(None, self.parts))


def collect(source: Path, skip: Path, spool: Path) -> list[Entry]:
    """Each submission's code is left in `spool`, so that memory does not grow with it."""
    seen = [_look_at(file, spool) for file in files_in(source, skip)]
    by_student: dict[Student, list[tuple[_Seen, Origin]]] = defaultdict(list)
    for file, origin in zip(seen, origins([file.parts for file in seen])):
        if origin and not (origin.loose and not file.digest and file.path.lower().endswith(_PAPERWORK)):
            by_student[origin.student].append((file, origin))
    entries = [entry for student, files in by_student.items() for entry in _entries(student, files)]
    return sorted(entries, key=lambda entry: (entry.student.name.casefold(), entry))


def spooled(spool: Path, digest: str) -> Submission:
    assignment, cells = json.loads((spool / digest).read_bytes())
    return Submission(assignment, [Cell(*cell) for cell in cells])


def _look_at(file: File, spool: Path) -> _Seen:
    name = file.parts[-1].lower()
    guess = next((lesson.name for lesson in LESSONS if lesson.name in "/".join(file.parts).lower()), "")

    def unreadable(cause: str) -> _Seen:
        if name.endswith((".ipynb", ".py", ".zip")) or not name:
            return _Seen(file.parts, guess, fault=cause)
        return _Seen(file.parts, unrelated=cause)  # more likely data than a rival to a notebook beside it

    if file.data is None:
        return unreadable(file.fault) if file.fault else _Seen(file.parts)
    is_code = name.endswith((".ipynb", ".py"))
    if not is_code and not name.endswith(".py.txt") and b'"cells"' not in file.data:
        return _Seen(file.parts)
    try:
        submission = read_submission(name, file.data)
    except Unrelated as reason:
        return _Seen(file.parts, unrelated=str(reason))
    except Unmarkable as reason:
        return unreadable(str(reason))
    code = json.dumps(submission).encode()
    digest = hashlib.sha256(code).hexdigest()
    (spool / digest).write_bytes(code)
    return _Seen(file.parts, submission.assignment, digest, submission.untouched())


def _entries(student: Student, files: list[tuple[_Seen, Origin]]) -> Iterator[Entry]:
    by_assignment = defaultdict(list)
    for file, origin in files:
        if file.digest or file.fault:
            by_assignment[file.assignment].append((file, origin))
    unrelated = [file for file, _ in files if file.unrelated]
    for assignment, candidates in by_assignment.items():
        entry = _choose(student, assignment, candidates)
        others = [file.path for file in unrelated if not file.path.lower().endswith(".py")]
        if others:
            entry = entry._replace(notes=(*entry.notes, f"Not recognised as an answer: {_listed(others)}."))
        yield entry
    if not by_assignment:
        names = [file.path for file, _ in files if file.parts[-1]]
        cause = "No notebook or Python script was handed in." if names else "Nothing was handed in."
        yield Entry(student, "", _listed(names), "", (unrelated[0].unrelated if unrelated else cause,))


def _choose(student: Student, assignment: str, candidates: list[tuple[_Seen, Origin]]) -> Entry:
    """The last attempt; worked on rather than blank; a notebook rather than its export. Never a guess."""
    latest: dict[str, int] = defaultdict(int)
    for _, origin in candidates:
        latest[origin.series] = max(latest[origin.series], origin.attempt)
    left = [file for file, origin in candidates if origin.attempt in (0, latest[origin.series])]
    left = [file for file in left if not file.untouched] or left
    notebooks = {file.path.removesuffix(".ipynb") for file in left if file.digest}
    left = [f for f in left if not (f.path.endswith(".py") and f.path.removesuffix(".py") in notebooks)]
    paths = _listed([file.path for file in left])
    if faults := [f"{file.parts[-1]}: " * (len(left) > 1) + file.fault for file in left if file.fault]:
        return Entry(student, assignment, paths, "", tuple(faults[:5]))
    if len({file.digest for file in left}) > 1:
        cause = f"{len(left)} different files answer this assignment. Remove all but the one to be marked."
        return Entry(student, assignment, paths, "", (cause,))
    chosen = left[0]
    notes = ["Handed in late." for file, origin in candidates if file is chosen and origin.late]
    if passed_over := [file.path for file, _ in candidates if file.digest != chosen.digest]:
        notes.append(
            f"Not marked, being an earlier attempt, a blank copy or an export: {_listed(passed_over)}."
        )
    return Entry(student, assignment, chosen.path, chosen.digest, tuple(notes))


def _listed(paths: list[str]) -> str:
    return "; ".join(paths[:5]) + f"; and {len(paths) - 5} more" * (len(paths) > 5)
