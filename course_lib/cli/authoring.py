"""The commands that write notebooks from their sources, and hand them out."""

from pathlib import Path

import click

from course_lib.assignments import Assignment, assignments, assignments_for, find_assignment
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


def _own(folders: tuple[Path, ...]) -> list[Assignment]:
    return [assignment for assignment in assignments(*folders) if assignment.folder]


def report(kept: list[str], done: str) -> None:
    for name in kept:
        click.echo(f"Kept {name}, which has been changed since it was written.")
    click.echo(done)


@click.command()
@click.argument("lessons", nargs=-1)
@click.option("--check", is_flag=True, help="Write nothing; fail if a notebook is behind its source.")
@own_option
def build(lessons: tuple[str, ...], check: bool, own: tuple[Path, ...]) -> None:
    """Write lessons, exercises and solutions from their sources: all, or those of LESSONS (03, lab1).

    A notebook whose text, tags or slide types someone has edited is never overwritten.
    With --own and no LESSONS, only your own assignments are built.

    \b
    Example:
      course build 03
    """
    from course_lib.publish import build as builder

    root = None if own and not lessons else checkout()
    if root is None and (lessons or not own):
        raise ValueError("course build needs the sources and solutions, which only the repository has.")
    chosen = [find_assignment(key).lesson for key in lessons if key not in ("0", "00", "primer", PRIMER)]
    states = builder.build(root, list(filter(None, chosen)) if lessons else LESSONS, _own(own), dry_run=check)
    advice = {
        "behind": "is behind its source" if check else "written",
        "edited": "is behind its source, but has edits and was kept. Rename it, then build again.",
        "current": "has edits, and was kept. Exports are built from the source, so make them there too.",
    }
    outdated = {path: state for path, state in states.items() if state != "current"}
    for path, state in states.items():
        if path in outdated or builder.has_edits(path):
            click.echo(
                f"{path.relative_to(root) if root and path.is_relative_to(root) else path} {advice[state]}"
            )
    if "edited" in outdated.values() or (check and outdated):
        raise SystemExit(1)
    click.echo(f"{len(states)} notebooks are up to date.")
    for assignment in _own(own):
        marks = f"{assignment.total} marks in {len(assignment.exercises)} exercises"
        click.echo(f"{assignment.name}: {marks}, {len(assignment.public_exercises)} with a public check.")


@click.command()
@click.argument("kind", type=click.Choice(["student", "gradescope", "nbgrader"]))
@click.argument("folder", metavar="DIR", type=FOLDER)
@lessons_option
@own_option
def export(kind: str, folder: Path, lessons: list[Lesson], own: tuple[Path, ...]) -> None:
    """Write the course to DIR for students, for Gradescope or for nbgrader.

    \b
    student     Lessons, exercises and their set-up, without solutions. Export more
                lessons to the same DIR later: every answer in it is kept.
    gradescope  An autograder zip for each lesson.
    nbgrader    A course folder, with solutions. nbgrader marks in the student's own
                process, where a student can tamper with the checks.

    A lab goes out with the lesson that it follows. With --own and no --lessons, no lesson is added.

    \b
    Example:
      course export student handout --lessons 01-05
    """
    from course_lib.publish.gradescope import export_gradescope
    from course_lib.publish.nbgrader import export_nbgrader
    from course_lib.publish.student import export_student

    if (
        own
        and click.get_current_context().get_parameter_source("lessons") is click.core.ParameterSource.DEFAULT
    ):
        lessons = []
    if kind == "student":
        kept, left_out = export_student(folder, lessons, _own(own))
        for path in left_out:
            click.echo(
                f"Left out your edits to {path}: exports are built from the sources, so make them there."
            )
        report(kept, f"Written to {folder}. Students run `make lab` there, or `course update` to take it in.")
    elif kind == "gradescope":
        report(
            export_gradescope(folder, [*assignments_for(lessons), *_own(own)]),
            f"Written to {folder}. Upload each zip to a programming assignment.",
        )
    elif own:
        raise ValueError(
            "nbgrader runs checks in the student's own process, where they cannot stay private. "
            "Hand your assignment out with `course export student`, and mark it with `course grade --own`."
        )
    else:
        advice = "It holds solutions. nbgrader marks in the student's own process."
        report(export_nbgrader(folder, lessons), f"Written to {folder}. {advice}")


@click.command()
@click.argument("handout", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", metavar="[DIR]", type=FOLDER, required=False)
def update(handout: Path, folder: Path | None) -> None:
    """Take a later HANDOUT, a folder or a zip, into your course folder, and keep your answers.

    Without DIR, your course folder is the one that you are in.

    \b
    Example:
      course update ~/Downloads/week4.zip
    """
    from course_lib.publish.student import take_in

    around = [home for home in (Path.cwd(), *Path.cwd().parents) if (home / "start.ipynb").exists()]
    written, news = take_in(handout, folder or [*around, Path.cwd()][0])
    notebooks = [f"Written: {name}" for name in written if name.endswith(".ipynb")]
    done = "Restart JupyterLab to use them." if written else "You were up to date."
    click.echo("\n".join([*notebooks, *news, f"Files written: {len(written)}. {done}"]))


COMMANDS = [build, export, update]
