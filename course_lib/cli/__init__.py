"""The `course` command. Each subcommand imports what it needs when it runs, so that `--help` is instant."""

import io
import sys
from typing import Any

import click

from course_lib.cli import authoring, marking, teaching


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # hints hold Greek, and not every terminal can print it
        try:
            return super().invoke(ctx)
        except (ValueError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, commands=[*teaching.COMMANDS, *marking.COMMANDS, *authoring.COMMANDS])
def main() -> None:
    """Recurrent statistical models: open, present, check and grade the course.

    \b
    Example:
      course lab
    """
