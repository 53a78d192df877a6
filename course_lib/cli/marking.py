"""`course check` and `course grade`."""

import click

COMMANDS: list[click.Command] = []
