"""The commands that write notebooks from their sources, and hand them out."""

from pathlib import Path

import click

from course_lib.assignments import find_assignment
from course_lib.paths import checkout
from course_lib.syllabus import LESSONS, PRIMER, Lesson, find_lessons

FOLDER = click.Path(file_okay=False, path_type=Path)
lessons_option = click.option(
    "--lessons",
    default="01-15",
    show_default=True,
    callback=lambda context, option, selection: find_lessons(selection),
    help="Which lessons, such as 01-05,07.",
)
own_option = click.option(
    "--own",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder of an assignment of your own, such as an exam. May be repeated.",
)


def report(kept: list[str], done: str) -> None:
    for name in kept:
        click.echo(f"Kept {name}, which has been changed since it was written.")
    click.echo(done)


@click.command()
@click.argument("lessons", nargs=-1)
@click.option("--check", is_flag=True, help="Write nothing; fail if a notebook is behind its source.")
def build(lessons: tuple[str, ...], check: bool) -> None:
    """Write lessons, exercises and solutions from their sources: all, or those of LESSONS (03, lab1).

    A notebook whose cells someone has edited is never overwritten.

    \b
    Example:
      course build 03
    """
    from course_lib.publish import build as builder

    root = checkout()
    if root is None:
        raise ValueError("course build needs the sources and solutions, which only the repository has.")
    chosen = [find_assignment(key).lesson for key in lessons if key not in ("0", "00", "primer", PRIMER)]
    states = builder.build(root, list(filter(None, chosen)) if lessons else LESSONS, dry_run=check)
    advice = {
        "behind": "is behind its source" if check else "written",
        "edited": "is behind its source, but has edits and was kept. Rename it, then build again.",
    }
    outdated = {path: state for path, state in states.items() if state != "current"}
    for path, state in outdated.items():
        click.echo(f"{path.relative_to(root)} {advice[state]}")
    if "edited" in outdated.values() or (check and outdated):
        raise SystemExit(1)
    click.echo(f"{len(states)} notebooks are up to date.")


@click.command()
@click.argument("kind", type=click.Choice(["student", "gradescope", "nbgrader"]))
@click.argument("folder", metavar="DIR", type=FOLDER)
@lessons_option
def export(kind: str, folder: Path, lessons: list[Lesson]) -> None:
    """Write the course to DIR for students, for Gradescope or for nbgrader.

    \b
    student     Lessons, exercises and their set-up, without solutions. Export more
                lessons to the same DIR later: every answer in it is kept.
    gradescope  An autograder zip for each lesson.
    nbgrader    A course folder, with solutions. nbgrader marks in the student's own
                process, where a student can tamper with the checks.

    \b
    Example:
      course export student handout --lessons 01-05
    """
    from course_lib.publish.gradescope import export_gradescope
    from course_lib.publish.nbgrader import export_nbgrader
    from course_lib.publish.student import export_student

    write, next_step = {
        "student": (export_student, "Students run `make lab` there."),
        "gradescope": (export_gradescope, "Upload each zip to a programming assignment worth 10 points."),
        "nbgrader": (export_nbgrader, "It holds solutions. nbgrader marks in the student's own process."),
    }[kind]
    report(write(folder, lessons), f"Written to {folder}. {next_step}")


COMMANDS = [build, export]
