"""The commands that open the course: in JupyterLab, as slides, and as a book."""

from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click

from course_lib.cli.authoring import FOLDER, lessons_option, report
from course_lib.syllabus import Lesson, find_lesson


@click.command()
def warm() -> None:
    """Compile the numerical kernels, so that no cell waits for them.

    \b
    Example:
      course warm
    """
    from course_lib.warmup import warm_all

    warm_all()


def _get_ready() -> None:
    from course_lib.warmup import warm_all

    if version("ipywidgets").startswith("7."):  # which is allowed only for Colab's sake
        raise ValueError('This command needs ipywidgets 8. Run: pip install "ipywidgets>=8.1,<9"')
    warm_all()


def _server_options(command: Callable[..., None]) -> Any:
    command = click.option("--port", type=int, default=8888, help="The first port to try.")(command)
    return click.option(
        "--browser/--no-browser", default=True, help="Open a browser, or only print the link."
    )(command)


def _for_jupyter(port: int, browser: bool) -> list[str]:
    return [f"--port={port}", *([] if browser else ["--no-browser"])]


@click.command()
@click.argument("folder", metavar="[DIR]", type=FOLDER, required=False)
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

    folder = course_folder(folder)
    _get_ready()
    raise SystemExit(serve(folder, "start.ipynb", _for_jupyter(port, browser)))


@click.command()
@click.argument("lesson")
@_server_options
def slides(lesson: str, port: int, browser: bool) -> None:
    """Run LESSON, given by number or name, and present it with live sliders.

    You present a throwaway copy, so nothing that you type is kept. Page Down and Page Up turn the slides,
    as do the arrows unless a slider has them. Home and End jump, B blanks the screen and F fills it.
    Shift-Enter runs a cell again, and Shift-Escape leaves the deck.

    \b
    Example:
      course slides 07
    """
    from course_lib.publish.lab import course_folder, present

    chosen = find_lesson(lesson)
    _get_ready()
    raise SystemExit(present(course_folder(None), chosen, _for_jupyter(port, browser)))


@click.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
@lessons_option
def site(folder: Path, lessons: list[Lesson]) -> None:
    """Run the lessons, and write them to DIR as a book whose sliders work with nothing installed.

    The book is plain files, and holds no solutions. Lessons that DIR already has stay in it.

    \b
    Example:
      course site book
    """
    from course_lib.publish.site import build_site

    _get_ready()
    report(build_site(folder, lessons), f"The book begins at {folder / 'index.html'}.")


COMMANDS = [lab, warm, slides, site]
