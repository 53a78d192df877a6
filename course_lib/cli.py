"""The `course` command. Each subcommand imports what it needs when it runs, so that `--help` is instant."""

import io
import sys
import textwrap
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click

from course_lib.assignments import assignments, assignments_for, find_assignment
from course_lib.grading import limits
from course_lib.paths import checkout
from course_lib.syllabus import LESSONS, PRIMER, find_lesson, find_lessons

EXISTING = click.Path(exists=True, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
_lessons = click.option("--lessons", help="Which lessons, such as 01-05,07. By default, all.")
_own = click.option("--own", multiple=True, type=FOLDER, help="An assignment of your own. May be repeated.")
_port = click.option("--port", default=8888, help="The first port to try.")
_browser = click.option("--browser/--no-browser", default=True, help="Open a browser, or only print a link.")
_timeout = click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=limits.SECONDS,
    help=f"The seconds allowed for one cell, or one call of an answer. By default, {limits.SECONDS:g}.",
)
_unconfined = click.option("--unconfined", is_flag=True, help="Let the code do all that you can do.")


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # hints hold Greek, and not every terminal can print it
        try:
            return super().invoke(ctx)
        except (ValueError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands)
def main() -> None:
    """Recurrent statistical models: open, present, check and grade the course. Begin with `course lab`."""


def _example(command: str) -> str:
    return f"\b\nExample:\n  course {command}"  # the mark keeps click from joining the lines


def _say(*lines: str) -> None:
    """A student names their own files, and must not send control codes to the instructor's terminal."""
    for line in lines:
        click.echo("".join(letter if letter.isprintable() else " " for letter in line))


def _report(kept: list[str], done: str) -> None:
    _say(*(f"Kept {name}, which has been changed since it was written." for name in kept), done)


def _get_ready() -> None:
    from course_lib.warmup import warm_all

    if version("ipywidgets").startswith("7."):  # which is allowed only for Colab's sake
        raise ValueError('This command needs ipywidgets 8. Run: pip install "ipywidgets>=8.1,<9"')
    warm_all()


@main.command(epilog=_example("warm"))
def warm() -> None:
    """Compile the numerical kernels, so that no cell waits for them."""
    from course_lib.warmup import warm_all

    warm_all()


@main.command(epilog=_example("lab my-course"))
@click.argument("folder", metavar="[DIR]", type=FOLDER, required=False)
@_port
@_browser
def lab(folder: Path | None, port: int, browser: bool) -> None:
    """Open JupyterLab on the course map.

    Lessons and exercises that DIR lacks are copied there first; nothing is overwritten. Without DIR, it opens
    the course folder that you are in or installed from, or else makes ./recurrent-course.
    """
    from course_lib.publish.lab import course_folder, serve

    folder = course_folder(folder)
    _get_ready()
    raise SystemExit(serve(folder, "start.ipynb", port, browser))


@main.command(epilog=_example("slides 07"))
@click.argument("lesson")
@_port
@_browser
def slides(lesson: str, port: int, browser: bool) -> None:
    """Run LESSON, given by number or name, and present it with live sliders.

    You present a throwaway copy, so nothing that you type is kept. Page Down and Page Up turn the slides,
    as do the arrows unless a slider has them. Home and End jump, B blanks the screen and F fills it.
    Shift-Enter runs a cell again, and Shift-Escape leaves the deck.
    """
    from course_lib.publish.lab import course_folder, present

    chosen = find_lesson(lesson)
    _get_ready()
    raise SystemExit(present(course_folder(None), chosen, port, browser))


@main.command(epilog=_example("site book"))
@click.argument("folder", metavar="DIR", type=FOLDER)
@_lessons
def site(folder: Path, lessons: str | None) -> None:
    """Run the lessons, and write them to DIR as a book whose sliders work with nothing installed.

    The book is plain files, and holds no solutions. Lessons that DIR already has stay in it.
    """
    from course_lib.publish.site import build_site

    chosen = find_lessons(lessons)
    _get_ready()
    _report(build_site(folder, chosen), f"The book begins at {folder / 'index.html'}.")


@main.command(epilog=_example("build 03"))
@click.argument("lessons", nargs=-1)
@click.option("--check", is_flag=True, help="Write nothing; fail if a notebook is behind its source.")
@_own
def build(lessons: tuple[str, ...], check: bool, own: tuple[Path, ...]) -> None:
    """Write lessons, exercises and solutions from their sources: all, or those of LESSONS (03, lab1).

    A notebook whose text, tags or slide types someone has edited is never overwritten.
    With --own and no LESSONS, only your own assignments are built.
    """
    from course_lib.publish import build as builder

    root = None if own and not lessons else checkout()
    if root is None and (lessons or not own):
        raise ValueError("course build needs the sources and solutions, which only the repository has.")
    chosen = [find_assignment(key).lesson for key in lessons if key not in ("0", "00", "primer", PRIMER)]
    yours = [assignment for assignment in assignments(*own) if assignment.folder]
    states = builder.build(root, list(filter(None, chosen)) if lessons else LESSONS, yours, dry_run=check)
    advice = {
        "behind": "is behind its source" if check else "written",
        "edited": "is behind its source, but has edits and was kept. Rename it, then build again.",
        "current": "has edits, and was kept. Exports are built from the source, so make them there too.",
    }
    for path, state in states.items():
        if state != "current" or builder.has_edits(path):
            _say(f"{path.relative_to(root) if root and root in path.parents else path} {advice[state]}")
    if "edited" in states.values() or (check and "behind" in states.values()):
        raise SystemExit(1)
    _say(f"{len(states)} notebooks are up to date.")
    for assignment in yours:
        marks = f"{assignment.total} marks in {len(assignment.exercises)} exercises"
        _say(f"{assignment.name}: {marks}, {len(assignment.public_exercises)} with a public check.")


@main.command(epilog=_example("export student handout --lessons 01-05"))
@click.argument("kind", type=click.Choice(["student", "gradescope", "nbgrader"]))
@click.argument("folder", metavar="DIR", type=FOLDER)
@_lessons
@_own
def export(kind: str, folder: Path, lessons: str | None, own: tuple[Path, ...]) -> None:
    """Write the course to DIR for students, for Gradescope or for nbgrader.

    \b
    student     Lessons, exercises and their set-up, without solutions. Export more
                lessons to the same DIR later: every answer in it is kept.
    gradescope  An autograder zip for each lesson.
    nbgrader    A course folder, with solutions. nbgrader marks in the student's own
                process, where a student can tamper with the checks.

    A lab goes out with the lesson that it follows. With --own and no --lessons, no lesson is added.
    """
    from course_lib.publish import exports

    chosen = [] if own and lessons is None else find_lessons(lessons)
    yours = [assignment for assignment in assignments(*own) if assignment.folder]
    if kind == "student":
        kept, left_out = exports.for_students(folder, chosen, yours)
        for path in left_out:
            _say(f"Left out your edits to {path}: exports are built from the sources, so make them there.")
        advice = "Students run `make lab` there, or `course update` to take it in."
    elif kind == "gradescope":
        kept = exports.for_gradescope(folder, assignments_for(chosen) + yours)
        advice = "Upload each zip to a programming assignment."
    else:
        kept = exports.for_nbgrader(folder, assignments_for(chosen) + yours)
        advice = "It holds solutions. nbgrader marks in the student's own process."
    _report(kept, f"Written to {folder}. {advice}")


@main.command(epilog=_example("update ~/Downloads/week4.zip"))
@click.argument("handout", type=EXISTING)
@click.argument("folder", metavar="[DIR]", type=FOLDER, required=False)
def update(handout: Path, folder: Path | None) -> None:
    """Take a later HANDOUT, a folder or a zip, into your course folder, and keep your answers.

    Without DIR, your course folder is the one that you are in.
    """
    from course_lib.publish.exports import take_in

    around = [home for home in (Path.cwd(), *Path.cwd().parents) if (home / "start.ipynb").exists()]
    written, news = take_in(handout, folder or [*around, Path.cwd()][0])
    done = "Restart JupyterLab to use them." if written else "You were up to date."
    _say(*(f"Written: {name}" for name in written if name.endswith(".ipynb")))
    _say(*news, f"Files written: {len(written)}. {done}")


@main.command(epilog=_example("check exercises/03_bptt.ipynb"))
@click.argument("notebook", type=FILE)
@_timeout
@_own
@_unconfined
def check(notebook: Path, timeout: float, own: tuple[Path, ...], unconfined: bool) -> None:
    """Show the marks that the grader will give to NOTEBOOK. Save it first."""
    from course_lib.grading import confine
    from course_lib.grading.mark import marks_in

    colours = {"passed": "green", "not yet": "red", "not started": None}
    for marks in marks_in(notebook, timeout, not (unconfined or confine.obstacle()), own):
        for number, result in enumerate(marks.results, 1):
            worth = f"{result.score}/{result.max_score}" if result.max_score else "practice"
            click.secho(f"{number}. {result.title} ({worth})", fg=colours[result.verdict.status], bold=True)
            for line in repr(result.verdict).splitlines():
                _say(*textwrap.wrap(line, 100, initial_indent="   ", subsequent_indent="   "))
        _say("", *marks.problems)
        click.secho(f"{marks.assignment}: {marks.score}/{marks.max_score}", bold=True)


@main.command(epilog=_example("grade week3.zip --out marks --gradebook export.csv"))
@click.argument("submissions", required=False, type=EXISTING)
@click.option("--out", required=True, type=FOLDER, metavar="DIR", help="The marks folder, one for the term.")
@click.option("--assignment", default="", metavar="NAME", help="What this is for, if the files do not say.")
@click.option("--gradebook", type=FILE, help="Your platform's export. A filled copy is written to DIR.")
@click.option("--column", default="", metavar="TITLE", help="The gradebook's column for this assignment.")
@click.option("--replace", is_flag=True, help="Also change marks in the gradebook that differ from ours.")
@click.option("--regrade", is_flag=True, help="Mark this assignment's files on record again.")
@_own
@_timeout
@_unconfined
def grade(submissions: Path | None, out: Path, unconfined: bool, **options: Any) -> None:
    """Add a batch to the term's marks. SUBMISSIONS is a folder, a zip or one file, as it came.

    Your own changes go in DIR/adjustments.csv, with the columns student, assignment, and any of adjustment
    (added to the marks), score (in their place) and comment. To apply them, run this without SUBMISSIONS.
    """
    try:
        from course_lib.grading.grade import grade

        rows, changes, warnings, count = grade(submissions, out, confined=not unconfined, **options)
    except KeyboardInterrupt:
        raise SystemExit("\nStopped. No mark is lost: run the same command again to go on.") from None
    open_rows = [row for row in rows if row.doubt]
    for row in open_rows:
        about = ", ".join(filter(None, (row.name, row.assignment)))
        _say(f"Needs attention: {about} ({row.work.file or 'no file'}). {row.doubt}")
    _say(*(f"Changed: {change}" for change in changes), *warnings)
    totals = f"Graded: {len(rows) - len(open_rows)}. Needing attention: {len(open_rows)}."
    _say(f"{totals} Files marked in this run: {count}.", f"Open {out / 'report.html'}.")
