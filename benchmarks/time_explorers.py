"""One frame of each explorer, beside the same figure under `ipywidgets.interact`.

Under `interact` each move runs the same model code, builds the figure anew, and has IPython's inline backend
save it as a PNG. Here the peer is spared the building: it only draws and saves the figure that exists.
Each frame has a value that the control has not just had, so a cache of the last fit does not help.
"""

import numpy as np
from IPython.core.pylabtools import print_figure

from benchmarks.harness import Race
from course_lib.explore.trainer import Trainer
from course_lib.syllabus import LESSONS
from tests.support import ends_of, explorers_of


def positions(control):
    """Twelve places along the control, or all that it has."""
    if not hasattr(control, "min"):
        return ends_of(control)
    places = np.linspace(control.min, control.max, 12)
    if hasattr(control, "base"):
        return (control.base**places).tolist()
    return sorted({round(place) for place in places}) if isinstance(control.min, int) else places.tolist()


def race(label, explorer, control):
    places = positions(control)
    moving = explorer.figure.findobj(lambda artist: artist.get_animated())

    def ours():
        for place in places:
            control.value = place

    def interact():
        explorer._render, render = (
            lambda: print_figure(explorer.figure, "png", bbox_inches="tight"),
            explorer._render,
        )
        for artist in moving:
            artist.set_animated(False)
        ours()
        for artist in moving:
            artist.set_animated(True)
        explorer._render = render

    return Race(
        label, ours, {"interact": interact}, 5, agree=lambda *_: explorer.error is None, repeats=len(places)
    )


def races():
    for lesson in LESSONS:
        for build in explorers_of(lesson):
            explorer = build()
            if isinstance(explorer, Trainer):
                explorer.advance(2)
                name, control = "step", explorer.scrub
            else:  # its first slider
                name, control = min(explorer.controls.items(), key=lambda item: not hasattr(item[1], "min"))
            yield race(f"{lesson.number} `{build.__name__}`, {name}", explorer, control)
