"""`course check` and `course grade`."""

import textwrap
from pathlib import Path

import click

from course_lib.grading import limits

_COLOURS = {"passed": "green", "not yet": "red", "not started": None}

_timeout = click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=limits.SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="The time allowed for one cell, or one call of an answer.",
)


@click.command()
@click.argument("notebook", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_timeout
def check(notebook: Path, timeout: float) -> None:
    """Show the marks that the grader will give to NOTEBOOK. Save it first.

    \b
    Example:
      course check exercises/03_bptt.ipynb
    """
    from course_lib.grading import confine
    from course_lib.grading.mark import mark_file

    marks = mark_file(notebook, timeout, confined=not confine.obstacle())
    for number, result in enumerate(marks.results, 1):
        worth = f"{result.score}/{result.max_score}" if result.max_score else "practice"
        click.secho(f"{number}. {result.title} ({worth})", fg=_COLOURS[result.verdict.status], bold=True)
        for line in repr(result.verdict).splitlines():
            click.echo(textwrap.fill(line, 100, initial_indent="   ", subsequent_indent="   "))
    if marks.problems:
        click.echo("\n".join(["", *marks.problems]))
    click.secho(f"\n{marks.assignment}: {marks.score}/{marks.max_score}", bold=True)


@click.command()
@click.argument("submissions", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder for grades.csv, report.html and the feedback pages.",
)
@_timeout
@click.option(
    "--gradebook",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A sheet exported from Canvas, Moodle or Blackboard. A filled copy is written to DIR.",
)
@click.option("--unconfined", is_flag=True, help="Let students' code read, write and reach all that you can.")
def grade(submissions: Path, out: Path, timeout: float, gradebook: Path | None, unconfined: bool) -> None:
    """Mark a class. SUBMISSIONS is a folder or a zip, as your learning platform gives it.

    A second run marks only what has changed. Your own changes go in DIR/adjustments.csv, with the columns
    student, assignment, and any of adjustment (added to the marks), score (in their place) and comment.

    \b
    Example:
      course grade submissions.zip --out marks --gradebook export.csv
    """
    from course_lib.grading.grade import grade as grade_class

    graded = grade_class(submissions, out, timeout, gradebook, confined=not unconfined)
    unmarked = [row for row in graded.rows if row.score is None]
    for row in unmarked:
        click.echo(
            _printable(f"Needs attention: {row.name} ({row.file or 'no file'}). {' '.join(row.notes)}")
        )
    for warning in graded.warnings:
        click.echo(_printable(warning))
    click.echo(
        f"Graded: {len(graded.rows) - len(unmarked)}. Needing attention: {len(unmarked)}. "
        f"Files marked in this run: {graded.newly_marked}."
    )
    click.echo(f"Written: {', '.join(map(click.format_filename, graded.written))}")


def _printable(text: str) -> str:
    """A student names their own files, and must not send control codes to the instructor's terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


COMMANDS: list[click.Command] = [check, grade]
