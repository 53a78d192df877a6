"""What runs inside a Gradescope container: mark one submission, and write results.json."""

import json
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from course_lib.assignments import Assignment, assignments
from course_lib.grading import confine, limits
from course_lib.grading.mark import Conditions, mark, read_file
from course_lib.grading.submission import Submission, Unmarkable

NOBODY = 65534
# Gradescope's defaults are 768 MB and 600 s. The grader and the libraries take their share of both.
MEMORY, TIMEOUTS = 300 * limits.MB, 15
_UNFINISHED = "Not marked. It was stopped for its memory or its time. Look for a very large or slow cell."


def _the_answer(folder: Path, assignment: str, known: tuple[Assignment, ...]) -> Submission:
    matches: dict[str, Submission] = {}
    refusals = [f"No file answers {assignment}. Submit its exercise notebook."]
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        hidden = re.search(r"(^|/)(\.|__MACOSX/)", name)
        if path.suffix.lower() not in (".ipynb", ".py") or hidden or path.is_symlink() or path.is_dir():
            continue
        try:
            found = {submission.assignment: submission for submission in read_file(path, known)}
            if assignment not in found:
                raise Unmarkable(f"It answers {' and '.join(found)}.")
            matches[name] = found[assignment]
        except Unmarkable as error:
            refusals.append(f"{name}: {error}")
    names = [name for name in matches if not matches[name].untouched] or list(matches)
    names = [name for name in names if name.lower().endswith(".ipynb")] or names
    if len(names) > 1:
        raise Unmarkable(f"{' and '.join(names)} all answer {assignment}. Submit one.")
    if not names:
        raise Unmarkable("\n".join(refusals))
    return matches[names[0]]


def results(home: Path) -> dict[str, Any]:
    """The content of results.json. Gradescope has no empty score, so an unreadable file gets 0 and the cause."""
    name, secret = ((home / "source" / file).read_text("utf-8") for file in ("assignment.txt", "secret.txt"))
    known = {assignment.name: assignment for assignment in assignments(*home.glob("source/own/*"))}
    exercises, confined = known[name].exercises, not confine.obstacle()
    try:
        submission = _the_answer(home / "submission", name, tuple(known.values()))
        if not confined and os.geteuid() == 0:
            _become_nobody()
        marks = mark(submission, exercises, Conditions(limits.SECONDS, confined, int(secret)))
    except Unmarkable as error:
        return _scored(0, f"Not marked. {error}")
    tests = [
        _scored(result.score, repr(result.verdict))
        | {"number": str(number), "name": result.title, "name_format": "text", "max_score": result.max_score}
        | {"status": "passed" if result.verdict else "failed"}
        for number, result in enumerate(marks.results, 1)
    ]
    return _scored(marks.score, "\n".join(marks.problems)) | {"tests": tests}


def _scored(score: int, output: str) -> dict[str, Any]:
    return {"score": score, "output": output, "output_format": "text"}  # or a student's words would be HTML


def _become_nobody() -> None:
    """Go on as a user who can read no private check, and change neither a check nor the result."""
    os.environ["HOME"] = tempfile.mkdtemp()
    os.chown(os.environ["HOME"], NOBODY, NOBODY)
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)


def main(home: Path) -> None:
    limits.MEMORY, limits.TIMEOUTS = MEMORY, TIMEOUTS
    (home / "results").mkdir(exist_ok=True)
    with (home / "results" / "results.json").open("w", encoding="utf-8") as report:
        json.dump(_scored(0, _UNFINISHED), report)  # a run that is killed would otherwise show no cause
        report.flush()
        report.seek(0)
        json.dump(results(home), report, indent=1)
        report.truncate()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
