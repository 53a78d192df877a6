"""Answers that students might give, one module a lesson: right ones unlike the solution, and wrong ones."""

from collections import defaultdict
from pathlib import Path

RIGHT = defaultdict(list)
WRONG = defaultdict(list)


def right(name):
    def register(answer):
        RIGHT[name].append(answer)
        return answer

    return register


def wrong(name, misconception):
    def register(answer):
        WRONG[name].append((answer, misconception))
        return answer

    return register


def edits_of(name):
    """From edits.txt: the replacements that spoil this exercise's solution, and words that the hint must hold."""
    lines = Path(__file__).with_name("edits.txt").read_text(encoding="utf-8").splitlines()
    for line in lines[lines.index(name) + 1 :] if name in lines else []:
        if not line.startswith(" "):
            return
        edit, _, words = line.strip().partition(" ## ")
        yield [part.split(" => ") for part in edit.split(" && ")], words
