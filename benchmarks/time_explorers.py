"""One frame of each explorer, beside the same figure under `ipywidgets.interact`.

A frame is the mean over twelve places along a control, each visited for the first time, so it includes any
refit. Under `interact` each move runs the same model code, builds the figure anew, and has IPython save it as
a PNG. Here the peer is spared the building: its time is our model's, plus saving the figure that exists.
"""

import contextlib
import io
import time

import numpy as np
from IPython.core.pylabtools import print_figure

from benchmarks.harness import best_times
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


def frame_seconds(explorer, control):
    places, start, before = positions(control), time.perf_counter(), explorer.frames
    for place in places:
        control.value = place
        assert explorer.error is None
    return (time.perf_counter() - start) / (explorer.frames - before)


def table():
    yield "Explorer", "Control", "Frame, ms", "Of that, drawing", "`interact`, ms", "Ratio (target 5)"
    for lesson in LESSONS:
        for build in explorers_of(lesson):
            with contextlib.redirect_stdout(io.StringIO()):
                explorer = build()
            if isinstance(explorer, Trainer):
                explorer.advance(2)
                name, control = "step", explorer.scrub
            else:  # its first slider
                name, control = min(explorer.controls.items(), key=lambda item: not hasattr(item[1], "min"))
            frame = frame_seconds(explorer, control)
            drawing = min(frame, best_times({"": explorer.render}, 0.05, rounds=1)[""])
            for artist in explorer.figure.findobj(lambda artist: artist.get_animated()):
                artist.set_animated(False)
            saving = {"": lambda figure=explorer.figure: print_figure(figure, "png", bbox_inches="tight")}
            interact = frame - drawing + best_times(saving, 0.3, rounds=2)[""]
            times = (f"{1e3 * seconds:.1f}" for seconds in (frame, drawing, interact))
            ratio = f"{interact / frame:.1f}" + " **missed**" * (interact < 5 * frame)
            yield f"{lesson.number} `{build.__name__}`", name, *times, ratio
