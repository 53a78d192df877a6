"""The settings that the prose names are those of the code, as `settings.txt` pairs them."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.support import cells_of, given

LITERAL = r"(?<![\d.])(-?\d[\d_]*(?:\.\d+)?(?:e-?\d+)?)(?![\d_]|\.\d)"
_, *PARTS = re.split(
    r"^\[([\w ]+)\]$", Path(__file__).with_name("settings.txt").read_text("utf-8"), flags=re.M
)
PAIRS = {
    key: [line.split(" == ") for line in part.splitlines() if line]
    for key, part in zip(PARTS[::2], PARTS[1::2])
}


def coded(key, snippet):
    """The numbers at the {} of a snippet, which must be the same wherever the page's code holds it."""
    code = " ".join(
        word for cell in cells_of(key) if not cell.startswith(" [markdown]") for word in cell.split()
    )
    found = {match.groups() for match in re.finditer(LITERAL.join(map(re.escape, snippet.split("{}"))), code)}
    assert len(found) == 1, f"the code of {key} fills {snippet!r} with {found or 'nothing'}"
    return [float(number) for number in found.pop()]


def set_to(key, place):
    if place.startswith("`"):
        return coded(key, place.strip("`"))
    return given(*place.split(": ", 1)) if re.match(r"\d\d: ", place) else given(key, place)


@pytest.mark.parametrize("key", PAIRS)
def test_the_prose_names_the_settings_that_are_used(key):
    differ = [
        pair for pair in PAIRS[key] if not np.allclose(given(key, pair[0]), set_to(key, pair[1]), 1e-9, 0)
    ]
    assert differ == []
