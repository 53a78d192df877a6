"""The commands that prepare, open and publish the course."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from course_lib.paths import checkout
from course_lib.syllabus import LESSONS, Lesson, find_lesson, find_lessons


@click.command()
def warm() -> None:
    """Compile the numerical kernels, so that no cell waits for them.

    \b
    Example:
      course warm
    """
    from course_lib.warmup import warm_all

    warm_all()


@click.command()
@click.argument("lessons", nargs=-1)
@click.option("--check", is_flag=True, help="Write nothing; fail if a notebook is behind its source.")
def build(lessons: tuple[str, ...], check: bool) -> None:
    """Write lessons, exercises and solutions from their sources: all, or those of LESSONS.

    A notebook whose cells someone has edited is never overwritten.

    \b
    Example:
      course build 03
    """
    from course_lib.publish import build as builder

    root = checkout()
    if root is None:
        raise ValueError("course build needs the sources and solutions, which only the repository has.")
    states = builder.build(root, [find_lesson(key) for key in lessons] or LESSONS, dry_run=check)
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


_FOLDER = click.Path(file_okay=False, path_type=Path)
_lessons = click.option(
    "--lessons",
    default="01-15",
    show_default=True,
    callback=lambda context, option, selection: find_lessons(selection),
    help="Which lessons, such as 01-05,07.",
)


def _server_options(command: Callable[..., None]) -> Any:
    command = click.option("--port", type=int, default=8888, help="The first port to try.")(command)
    return click.option(
        "--browser/--no-browser", default=True, help="Open a browser, or only print the link."
    )(command)


def _for_jupyter(port: int, browser: bool) -> list[str]:
    return [f"--port={port}", *([] if browser else ["--no-browser"])]


@click.command()
@click.argument("folder", metavar="[DIR]", type=_FOLDER, required=False)
@_server_options
def lab(folder: Path | None, port: int, browser: bool) -> None:
    """Open JupyterLab on the course map.

    Lessons and exercises that DIR lacks are copied there first; nothing is overwritten. Without DIR, it opens
    the course folder that you are in or installed from, or else makes ./recurrent-course.

    \b
    Example:
      course lab my-course
    """
    from course_lib.publish.lab import course_folder, serve
    from course_lib.warmup import warm_all

    folder = course_folder(folder)
    warm_all()
    raise SystemExit(serve(folder, "start.ipynb", _for_jupyter(port, browser)))


@click.command()
@click.argument("lesson")
@_server_options
def slides(lesson: str, port: int, browser: bool) -> None:
    """Run LESSON, given by number or name, and present it with live sliders.

    Page Down and Page Up turn the slides, as do the arrows unless a slider has them.
    Shift-Escape leaves the deck.

    \b
    Example:
      course slides 07
    """
    from course_lib.publish.lab import course_folder, present
    from course_lib.warmup import warm_all

    chosen = find_lesson(lesson)
    warm_all()
    raise SystemExit(present(course_folder(None), chosen, _for_jupyter(port, browser)))


def _report(kept: list[str], done: str) -> None:
    for name in kept:
        click.echo(f"Kept {name}, which has been changed since it was written.")
    click.echo(done)


@click.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
@_lessons
def site(folder: Path, lessons: list[Lesson]) -> None:
    """Run the lessons, and write them to DIR as a static book without solutions.

    \b
    Example:
      course site book
    """
    from course_lib.publish.site import build_site
    from course_lib.warmup import warm_all

    warm_all()
    _report(build_site(folder, lessons), f"The book begins at {folder / 'index.html'}.")


@click.command()
@click.argument("kind", type=click.Choice(["student", "gradescope", "nbgrader"]))
@click.argument("folder", metavar="DIR", type=_FOLDER)
@_lessons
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
    _report(write(folder, lessons), f"Written to {folder}. {next_step}")


COMMANDS = [lab, warm, build, slides, site, export]
