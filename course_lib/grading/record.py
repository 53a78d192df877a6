"""The record of a term, which only grows. Everything else that the grader writes is drawn from it."""

import hashlib
import itertools
import json
import os
import secrets
import sqlite3
from collections import defaultdict
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

from course_lib.checks.verdict import Verdict
from course_lib.grading.mark import Marks, Result
from course_lib.grading.names import Student, stands_for
from course_lib.grading.sheets import key
from course_lib.grading.submission import Cell, Submission

NAME = "record.sqlite"
_SET_UP = """PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;
BEGIN EXCLUSIVE; CREATE TABLE IF NOT EXISTS kept (key TEXT PRIMARY KEY, value TEXT); COMMIT"""
NAMELESS = "Its name does not say whose it is. Name it after the student, and give it again."
SEVERAL = "Its answers bear different names. Grade that folder alone if they are several students', or else one file."


@dataclass(slots=True, eq=False)
class Work:
    """One thing handed in, or the place of a score that was given without a file."""

    student: Student  # as this download has it
    assignment: str  # empty if it is not known
    file: str
    digest: str = ""  # of its submission, if it could be read
    notes: list[str] = field(default_factory=list)
    doubt: str = ""  # why it does not count, as seen when it came in
    attempt: int = 0
    reply: str = ""
    who: str = ""  # the student's name for the whole term
    marks: str = ""  # where the checks' verdicts are kept
    marked: float | None = None
    total: int = 0  # of the checks that marked it
    fault: str = ""  # why it does not count, as seen when it was run
    missing: list[str] = field(default_factory=list)  # a note of the functions that were not found
    stamp: int = 0  # the sum of its files' checksums, if it is known

    @property
    def counts(self) -> bool:
        return self.marked is not None and not (self.doubt or self.fault)


def digest_of(value: Any) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else json.dumps(value).encode()).hexdigest()


class Record:
    """Open in one run at a time. A run that is killed leaves the term as it was, and its verdicts for the next."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.warnings: list[str] = []  # of this run
        try:
            self._database = sqlite3.connect(folder / NAME, timeout=1, isolation_level=None)
            self._database.executescript(_SET_UP)
        except sqlite3.DatabaseError as error:
            cause = "Another run is at work there" if "locked" in str(error) else f"Its {NAME} is unusable"
            raise OSError(f"Nothing was changed in {folder}. {cause} ({error}).") from None
        self.close = self._database.close
        self.secret: int = self.get("secret") or secrets.randbits(128)
        self.put("secret", self.secret)
        term = self.get("term") or {}
        self.assignments: dict[str, Any] = term.get("assignments", {})  # title, total and folder, by name
        self.columns: dict[str, str] = term.get("columns", {})  # of the gradebook, by assignment
        self.lines: list[Any] = term.get("lines", [])  # each adjustment, with the number of its work
        self.history: list[list[str]] = term.get("history", [])
        self.works: list[Work] = []
        self._named: dict[str, list[Work]] = defaultdict(list)
        for student, *rest in term.get("works", []):
            self.add(Work(Student(*student), *rest))

    def save(self) -> None:
        term = {name: getattr(self, name) for name in ("assignments", "columns", "lines", "history")}
        self.put("term", term | {"works": list(map(astuple, self.works))})

    def warn(self, text: str) -> None:
        self.warnings += [text] * (text not in self.warnings)

    def get(self, name: str | None) -> Any:
        found = self._database.execute("SELECT value FROM kept WHERE key = ?", [name]).fetchone()
        return found and json.loads(found[0])

    def put(self, name: str, value: Any) -> None:
        self._database.execute("REPLACE INTO kept VALUES (?, ?)", [name, json.dumps(value)])

    def keep(self, value: Any, prefix: str = "") -> str:
        self.put(digest := prefix + digest_of(value), value)
        return digest

    def submission(self, work: Any) -> Submission:  # a Work, or a file that is not yet one
        assignment, cells, *rest = self.get(work.digest) or [work.assignment, []]
        return Submission(assignment, [Cell(*cell) for cell in cells], *rest)

    def marks(self, work: Work) -> Marks:
        assignment, results, problems = self.get(work.marks) or [work.assignment, [], []]
        return Marks(assignment, [Result(*r)._replace(verdict=Verdict(*r[3])) for r in results], problems)

    def add(self, work: Work) -> Work:
        self.works.append(work)
        for name in {key(work.who), key(work.student.name), key(work.student.id)} - {""}:
            self._named[name].append(work)
        return work

    def named(self, name: str) -> list[Work]:
        """The works of whoever has this name or id."""
        return self._named.get(key(name), [])

    def meant(self, name: str) -> list[Work]:
        """The same, or else the works of those whose name this is another way to write."""
        return self.named(name) or [work for work in self.works if stands_for(name, work.student)]

    def works_of(self, who: str, assignment: str) -> list[Work]:
        return [work for work in self.named(who) if (work.who, work.assignment) == (who, assignment)]

    def write(self, name: str, content: bytes | None) -> None:
        """Write an output whole, or take it away. One that is not as we wrote it is only renamed."""
        path, partial = self.path(name), self.folder / ".partial"
        present = path.read_bytes() if path.is_file() else None
        if present not in (None, content) and not self.get(f"wrote {digest_of(present)}"):
            names = (path.with_stem(f"{path.stem} (kept {n})") for n in itertools.count(1))
            kept = path.rename(next(other for other in names if not os.path.lexists(other)))
            self.warn(f"{name} was edited, or made by another version. It is kept as {kept.name}.")
        if content is None:
            path.unlink(missing_ok=True)
        elif present != content:
            self.put(f"wrote {digest_of(content)}", True)  # first, so that a killed run knows it for ours
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(content)
            partial.replace(path)

    def path(self, name: str) -> Path:
        """Through the bytes, so that a locale which lacks the student's script still gets the right name."""
        return self.folder / os.fsdecode(name.encode(errors="replace"))
