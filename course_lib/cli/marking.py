"""`course check` and `course grade`."""

import textwrap
from pathlib import Path
from typing import Any

import click

from course_lib.cli.authoring import own_option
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
_unconfined = click.option(
    "--unconfined", is_flag=True, help="Let the code read, write and reach all that you can."
)


@click.command()
@click.argument("notebook", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_timeout
@own_option
@_unconfined
def check(notebook: Path, timeout: float, own: tuple[Path, ...], unconfined: bool) -> None:
    """Show the marks that the grader will give to NOTEBOOK. Save it first.

    \b
    Example:
      course check exercises/03_bptt.ipynb
    """
    from course_lib.grading import confine
    from course_lib.grading.mark import marks_in

    for marks in marks_in(notebook, timeout, not (unconfined or confine.obstacle()), own):
        for number, result in enumerate(marks.results, 1):
            worth = f"{result.score}/{result.max_score}" if result.max_score else "practice"
            click.secho(f"{number}. {result.title} ({worth})", fg=_COLOURS[result.verdict.status], bold=True)
            for line in repr(result.verdict).splitlines():
                click.echo(textwrap.fill(line, 100, initial_indent="   ", subsequent_indent="   "))
        if marks.problems:
            click.echo("\n".join(["", *marks.problems]))
        click.secho(f"\n{marks.assignment}: {marks.score}/{marks.max_score}", bold=True)


@click.command()
@click.argument("submissions", required=False, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The marks folder: the same one for the whole term.",
)
@click.option(
    "--assignment", default="", metavar="NAME", help="What this run is for, if the files do not say."
)
@click.option(
    "--gradebook",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A sheet exported from Canvas, Moodle, Blackboard or Brightspace. A filled copy is written to DIR.",
)
@click.option("--column", default="", metavar="TITLE", help="The gradebook's column for this assignment.")
@click.option(
    "--replace", is_flag=True, help="Also change the gradebook's marks that differ from the record."
)
@click.option("--regrade", is_flag=True, help="Mark this assignment's files on record again.")
@own_option
@_timeout
@_unconfined
def grade(submissions: Path | None, out: Path, unconfined: bool, **options: Any) -> None:
    """Add a batch to the term's marks. SUBMISSIONS is a folder, a zip or one file, as it came.

    Your own changes go in DIR/adjustments.csv, with the columns student, assignment, and any of adjustment
    (added to the marks), score (in their place) and comment. To apply them, run this without SUBMISSIONS.

    \b
    Example:
      course grade week3.zip --out marks --gradebook export.csv
    """
    from course_lib.grading.grade import grade as grade_class

    graded = grade_class(submissions, out, confined=not unconfined, **options)
    open_rows = [row for row in graded.rows if row.doubt]
    for row in open_rows:
        about = ", ".join(filter(None, (row.name, row.assignment)))
        click.echo(_printable(f"Needs attention: {about} ({row.work.file or 'no file'}). {row.doubt}"))
    for line in (*(f"Changed: {change}" for change in graded.changes), *graded.warnings):
        click.echo(_printable(line))
    click.echo(
        f"Graded: {len(graded.rows) - len(open_rows)}. Needing attention: {len(open_rows)}. "
        f"Files marked in this run: {graded.newly_marked}."
    )
    click.echo(f"Open {click.format_filename(out / 'report.html')}.")


def _printable(text: str) -> str:
    """A student names their own files, and must not send control codes to the instructor's terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


COMMANDS: list[click.Command] = [check, grade]
