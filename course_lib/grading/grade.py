"""Grade a batch, from the download to the files in the marks folder."""

import contextlib
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from course_lib.assignments import Assignment, assignments
from course_lib.grading import confine, limits
from course_lib.grading.adjustments import bind, name_of, read_adjustments, read_groups
from course_lib.grading.batch import mark_works
from course_lib.grading.collect import collect
from course_lib.grading.gradebook import Gradebook
from course_lib.grading.intake import migrate, require_ours, take_in
from course_lib.grading.mark import Conditions
from course_lib.grading.pages import write_pages
from course_lib.grading.record import NAME, SEVERAL, Record, Work
from course_lib.grading.rows import Row, note_changes, rows_of, write_sheets
from course_lib.grading.sheets import plain


class Graded(NamedTuple):
    rows: list[Row]  # of the whole term
    changes: list[str]  # to scores that were there before
    warnings: list[str]
    newly_marked: int  # files; the rest were on record


def grade(
    source: Path | None,
    out: Path,
    timeout: float = limits.SECONDS,
    gradebook: Path | None = None,
    confined: bool = True,
    workers: int | None = None,
    assignment: str = "",
    column: str = "",
    replace: bool = False,
    regrade: bool = False,
    own: Sequence[Path] = (),
) -> Graded:
    """Add the submissions in `source`, if any, to the record in `out`, and draw its sheets and pages anew."""
    if source and source.resolve() == out.resolve():
        raise ValueError("The output needs a folder of its own, apart from the submissions.")
    if not source and not any((out / name).exists() for name in (NAME, "grades.csv", "adjustments.csv")):
        raise ValueError(f"{out} holds no marks yet. Give the submissions.")
    if (column or replace) and not gradebook:
        raise ValueError("--column and --replace are about the gradebook. Give it with --gradebook.")
    if gradebook and gradebook.resolve().with_suffix("") == out.resolve() / "gradebook-filled":
        raise ValueError(f"{gradebook} is the grader's own copy. Give the sheet that the platform exported.")
    if confined and (source or regrade):
        confine.require(*filter(None, [source, out, Path(tempfile.gettempdir()), gradebook, *own]))
    require_ours(out)
    with contextlib.closing(Record(out)) as record:
        known = _known(record, own)
        lines, maxima = read_adjustments(record)  # every sheet first, so that a fault in one shows at once
        groups = read_groups(record, maxima)
        book = Gradebook(gradebook, record, groups) if gradebook else None
        week = name_of(assignment, record, maxima)
        works: list[Work] = []
        migrate(record, lines)
        if source:
            names = [*groups, *(work.student.name for work in record.works if work.doubt != SEVERAL)]
            names += [name for kind, name in (book.index if book else ()) if kind in ("username", "group")]
            works, week = collect(source, record, tuple(known.values()), {*map(plain, names)} - {""}, week)
            works = take_in(works, week, record, groups)
        bound = bind(lines, record)

        asked = {week} if week else {work.assignment for work in (works if source else record.works)} - {""}
        if len(asked) != 1 and (column or regrade or replace or (book and book.is_worksheet)):
            raise ValueError(f"Say with --assignment which one this is for. {', '.join(sorted(asked))}")
        if regrade and not asked <= known.keys():
            raise ValueError(f"The checks of {min(asked)} are not here. Give their folder with --own.")
        if book and column:
            book.choose(column, min(asked))
        conditions, count = Conditions(float(timeout), confined, record.secret, workers), 0
        for name in sorted(asked.union(work.assignment for work in works) & known.keys()):
            anew = regrade and name in asked
            theirs = [w for w in (record.works if anew else works) if w.assignment == name and w.digest]
            count += mark_works(theirs, known[name], record, conditions, anew)
        rows = rows_of(record, bound, maxima)
        changes = note_changes(record, rows)
        filled = book.fill(rows, asked, replace) if book else None
        record.save()

        for old in list(out.glob("gradebook-filled.*")):
            record.write(old.name, None)
            if not book:
                record.warn(f"{old.name} may be out of date, and was taken away. --gradebook makes another.")
        record.write(f"gradebook-filled{gradebook and gradebook.suffix or '.csv'}", filled)
        write_pages(record, rows, known, changes)
        write_sheets(record, rows)
        return Graded(rows, changes, record.warnings, count)


def _known(record: Record, own: Sequence[Path]) -> dict[str, Assignment]:
    """An assignment of the instructor's is remembered by its folder. If that has gone, its rows stay."""
    given = {folder.resolve().name for folder in own}
    earlier = [Path(about[2]) for name, about in record.assignments.items() if about[2] and name not in given]
    known = assignments(*own, *filter(Path.is_dir, earlier))
    record.assignments |= {a.name: [a.title, a.total, str(a.folder or "")] for a in known}
    return {assignment.name: assignment for assignment in known}
