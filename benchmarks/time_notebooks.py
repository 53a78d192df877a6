"""What a student waits for: imports, the first cell, Run All and checks (kernels warm)."""

import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

from benchmarks.harness import best_times
from course_lib.checks import exercises_of
from course_lib.publish.execute import execute
from course_lib.syllabus import LESSONS
from course_lib.warmup import warm_all
from tests.support import notebook_of, solutions_of


def cell_seconds(lesson, edition):
    """The time of each code cell in a new kernel, from the kernel's own time stamps."""
    with tempfile.TemporaryDirectory() as folder:
        notebook = execute(notebook_of(lesson, edition), Path(folder))
    stamps = [cell.metadata.execution for cell in notebook.cells if cell.cell_type == "code"]
    ends = [
        [datetime.fromisoformat(stamp[f"iopub.status.{end}"]) for end in ("busy", "idle")] for stamp in stamps
    ]
    return [(end - start).total_seconds() for start, end in ends]


def table():
    warm_all()
    yield "Lesson", "First cell, s", "Run All, s", "Limit, s", "Solutions, s", "Each check, ms"
    for lesson in LESSONS:
        cells, limit = cell_seconds(lesson, "lesson"), 15
        answers = solutions_of(lesson)
        checks = {
            x.name: lambda x=x, answers=answers: x.judge(answers[x.name]) for x in exercises_of(lesson.topic)
        }
        each = ", ".join(f"{1e3 * seconds:.0f}" for seconds in best_times(checks, 0.2, rounds=2).values())
        solutions = sum(cell_seconds(lesson, "solutions"))
        missed = " **missed**" * (sum(cells) > limit)
        yield (
            lesson.name,
            f"{cells[0]:.1f}",
            f"{sum(cells):.1f}",
            f"{limit}{missed}",
            f"{solutions:.1f}",
            each,
        )


def calls():
    for code in (
        "pass",
        "import course_lib",
        "from course_lib.models import kalman",
        "from course_lib.models import arma, kalman, neural_ode, ode, rnn, sde",
        "from course_lib.cli import main",
    ):
        yield (
            f"a new Python that runs `{code}`",
            lambda code=code: subprocess.run([sys.executable, "-c", code], check=True),
        )
