"""The commands that prepare, open and publish the course."""

import click

from course_lib.paths import checkout
from course_lib.syllabus import LESSONS, find_lesson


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


COMMANDS = [warm, build]
