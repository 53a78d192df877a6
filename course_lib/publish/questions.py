"""Questions in a lesson's prose. Each choice opens on a click, so they need no kernel and no script."""

import re
from html import escape
from string import ascii_uppercase

_CHOICES = re.compile(r"(?:^- \[[ x]\] .*\n?(?:^  \S.*\n?)*)+", re.MULTILINE)
_CHOICE = re.compile(r"^- \[([ x])\] (.*)\n?((?:^  \S.*\n?)*)", re.MULTILINE)


def with_questions(markdown: str) -> str:
    """Turn each list of `- [ ] choice` lines, each with its explanation indented below, into HTML."""
    return _CHOICES.sub(lambda found: _question(_CHOICE.findall(found[0])), markdown)


def _question(choices: list[tuple[str, str, str]]) -> str:
    if len(choices) < 2 or [mark for mark, _, _ in choices].count("x") != 1:
        raise ValueError("a question needs two or more choices, and exactly one of them marked [x].")
    lines = []
    for letter, (mark, choice, why) in zip(ascii_uppercase, choices):
        if not why:
            raise ValueError(f"the choice {choice!r} needs an explanation, indented on the next line.")
        reply = f"<b>{'✓ Yes.' if mark == 'x' else '✗ No.'}</b> {_inline(why)}"
        lines.append(
            f'<details class="choice"><summary><b>{letter}.</b> {_inline(choice)}</summary>'
            f"<blockquote>{reply}</blockquote></details>\n"
        )
    return "".join(lines)


def _inline(text: str) -> str:
    """Markdown is not read inside HTML, so `code` and *stress* are spelled out. Mathematics is still typeset."""
    parts = re.split(r"(\$[^$]+\$|`[^`]+`)", " ".join(text.split()))
    for k, part in enumerate(parts):
        if k % 2 == 0:
            parts[k] = re.sub(r"\*([^*]+)\*", r"<em>\1</em>", escape(part, quote=False))
        elif part.startswith("`"):
            parts[k] = f"<code>{escape(part[1:-1], quote=False)}</code>"
        else:
            parts[k] = part.replace("<", r"\lt ").replace(">", r"\gt ")
    return "".join(parts)
