"""Grade a class, from the download to the files in the output folder."""

import functools
import tempfile
from pathlib import Path
from typing import NamedTuple

from course_lib.grading import confine, limits
from course_lib.grading.adjustments import apply_adjustments, read_adjustments
from course_lib.grading.batch import mark_all, open_store
from course_lib.grading.collect import collect, spooled
from course_lib.grading.gradebook import fill_gradebook, read_gradebook
from course_lib.grading.pages import write_feedback, write_report
from course_lib.grading.rows import Row, row_of, tell_namesakes_apart, write_grades


class Graded(NamedTuple):
    rows: list[Row]
    warnings: list[str]  # about the instructor's two sheets
    newly_marked: int  # files; the rest had not changed
    written: list[Path]


def grade(
    source: Path,
    out: Path,
    timeout: float = limits.SECONDS,
    gradebook: Path | None = None,
    confined: bool = True,
    workers: int | None = None,
) -> Graded:
    """Write grades.csv, report.html, feedback/ and the filled gradebook into `out`."""
    if source.resolve() == out.resolve():
        raise ValueError("The output needs a folder of its own, apart from the submissions.")
    if confined:
        confine.require(source, out, Path(tempfile.gettempdir()), *filter(None, [gradebook]))
    adjustments = read_adjustments(out)  # both sheets first, so that a fault in one shows at once
    sheet = read_gradebook(gradebook) if gradebook else None
    filled = out / f"gradebook-filled{gradebook.suffix if gradebook else ''}"
    if gradebook and filled.resolve() == gradebook.resolve():
        raise ValueError(f"{gradebook} is the grader's own copy. Give the sheet that the platform exported.")

    with tempfile.TemporaryDirectory(prefix="course-spool-") as folder:
        spool = Path(folder)
        entries = collect(source, out, spool)
        if not entries:
            raise ValueError(f"{source} holds no submissions.")
        store = open_store(out / ".marks", timeout, confined)
        digests = dict.fromkeys(entry.digest for entry in entries if entry.digest)
        new = [digest for digest in digests if store.load(digest) is None]
        causes = mark_all(new, spool, store, timeout, confined, workers)
        rows = [row_of(entry, store.load(entry.digest), causes.get(entry.digest, "")) for entry in entries]
        tell_namesakes_apart(rows)
        warnings = apply_adjustments(adjustments, rows)
        write_feedback(out, rows, store.load, functools.partial(spooled, spool))

    written = [out / "grades.csv", out / "report.html", out / "feedback"]
    write_grades(out / "grades.csv", rows)
    if sheet:
        warnings += fill_gradebook(sheet, rows, filled)
        written.append(filled)
    write_report(out / "report.html", rows, store.load, warnings)
    return Graded(rows, warnings, len(new), written)
