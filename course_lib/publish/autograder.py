"""What runs inside a Gradescope container: mark one submission, and write results.json."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from course_lib.grading import confine
from course_lib.grading.mark import mark_file
from course_lib.grading.submission import Unmarkable, read_submission

NOBODY = 65534


def _the_answer(folder: Path, assignment: str) -> Path:
    matches, refusals = [], []
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if path.suffix.lower() not in (".ipynb", ".py") or any(part[0] in "._" for part in name.parts):
            continue
        try:
            if (found := read_submission(path.name, path.read_bytes()).assignment) != assignment:
                raise Unmarkable(f"It answers {found}.")
            matches.append(path)
        except Unmarkable as error:
            refusals.append(f"{name}: {error}")
    matches = [path for path in matches if path.suffix.lower() == ".ipynb"] or matches
    if len(matches) > 1:
        raise Unmarkable(
            f"{' and '.join(path.name for path in matches)} all answer {assignment}. Submit one."
        )
    if not matches:
        raise Unmarkable(
            "\n".join([f"No file answers {assignment}. Submit its exercise notebook.", *refusals])
        )
    return matches[0]


def results(submission: Path, assignment: str, confined: bool) -> dict[str, Any]:
    """The content of results.json. Gradescope has no empty score, so an unreadable file gets 0 and the cause."""
    try:
        marks = mark_file(_the_answer(submission, assignment), confined=confined)
    except Unmarkable as error:
        return {"score": 0, "output": f"Not marked. {error}"}
    tests = [
        {
            "number": str(number),
            "name": result.title,
            "score": result.score,
            "max_score": result.max_score,
            "status": "passed" if result.verdict else "failed",
            "output": repr(result.verdict),
        }
        for number, result in enumerate(marks.results, 1)
    ]
    return {"score": marks.score, "output": "\n".join(marks.problems), "tests": tests}


def main(home: Path) -> None:
    assignment, confined = (
        (home / "source" / "lesson.txt").read_text(encoding="utf-8"),
        not confine.obstacle(),
    )
    (home / "results").mkdir(exist_ok=True)
    with (home / "results" / "results.json").open("w", encoding="utf-8") as report:
        if not confined and os.geteuid() == 0:
            # Without Landlock, go on as a user who can change neither the checks nor the file just opened.
            scratch = Path(tempfile.mkdtemp())
            shutil.copytree(home / "kernels", scratch / "kernels")
            for path in (
                scratch,
                *scratch.rglob("*"),
                home / "submission",
                *(home / "submission").rglob("*"),
            ):
                os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
            os.environ.update(HOME=str(scratch), NUMBA_CACHE_DIR=str(scratch / "kernels"))
            os.setgroups([])
            os.setgid(NOBODY)
            os.setuid(NOBODY)
        json.dump(results(home / "submission", assignment, confined), report, indent=1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
