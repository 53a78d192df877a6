"""Every control of every explorer works at both ends."""

import math

import pytest

from course_lib.explore.trainer import Trainer
from tests.support import each_lesson, ends_of, explorers_of


def frames_at_the_ends(explorer, name, seconds):
    control, seen = explorer.controls[name], set()
    for end in ends_of(control):
        control.value = end
        if isinstance(explorer, Trainer):
            explorer.advance(seconds)
        assert explorer.error is None, f"{explorer.figure.alt} {name} = {end}: {explorer.error!r}"
        seen.add((bytes(explorer.image.value), explorer.text))
    return seen


@each_lesson
@pytest.mark.parametrize(
    "seconds", [0.05, pytest.param(600, marks=pytest.mark.slow)], ids=["brief", "trained"]
)
def test_every_control_at_both_ends(lesson, seconds):
    for build in explorers_of(lesson):
        explorer = build()
        training = isinstance(explorer, Trainer)
        if seconds > 1 and not training:
            continue
        for name, control in explorer.controls.items():
            start = control.value
            seen = frames_at_the_ends(explorer, name, seconds)
            if training and len(seen) == 1:  # a setting may act only late in a run, as a price on terms does
                seen = frames_at_the_ends(explorer, name, math.inf)
            assert len(seen) > 1, f"{build.__name__}: {name} changes nothing"
            control.value = start
        if training:
            explorer.advance(seconds)
            explorer.scrub.value = 0
        assert explorer.error is None
