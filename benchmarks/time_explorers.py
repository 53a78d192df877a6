"""One frame of each explorer, beside the same figure under `ipywidgets.interact`.

A frame is the mean over twelve places along a control, each visited for the first time, so it includes any
refit. The worst frame is over every slider that draws while it is dragged, ends included. Both are processor times.
Under `interact` each move runs the same model code, builds the figure anew, and has IPython save it as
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
    """The time of each frame along a control, which is then put back."""
    first, seconds = control.value, []
    for place in positions(control):
        if place != control.value:
            start = time.process_time()
            control.value = place
            seconds.append(time.process_time() - start)
            assert explorer.error is None
    control.value = first
    return seconds


def table():
    columns = "Frame, ms", "Of that, drawing", "`interact`, ms", "Ratio (target 5)"
    yield "Explorer", "Control", *columns, "Worst frame, ms (target 50)", "Drawn on release"
    for lesson in LESSONS:
        for build in explorers_of(lesson):
            with contextlib.redirect_stdout(io.StringIO()):
                explorer = build()
            controls = dict(sorted(explorer.controls.items(), key=lambda item: not hasattr(item[1], "min")))
            if isinstance(explorer, Trainer):
                explorer.advance(2)
                controls = {"step": explorer.scrub} | controls
            name = next(iter(controls))  # its first slider
            dragged = [
                key for key, control in controls.items() if getattr(control, "continuous_update", False)
            ]
            seconds = {key: frame_seconds(explorer, controls[key]) for key in dict.fromkeys([name, *dragged])}
            frame = float(np.mean(seconds[name]))
            worst = max((max(seconds[key]) for key in dragged), default=0)
            drawing = min(frame, best_times({"": explorer.render}, 0.05, rounds=1)[""])
            for artist in explorer.figure.findobj(lambda artist: artist.get_animated()):
                artist.set_animated(False)
            saving = {"": lambda figure=explorer.figure: print_figure(figure, "png", bbox_inches="tight")}
            interact = frame - drawing + best_times(saving, 0.3, rounds=2)[""]
            times = (f"{1e3 * seconds:.1f}" for seconds in (frame, drawing, interact))
            ratio = f"{interact / frame:.1f}" + " **missed**" * (interact < 5 * frame)
            slowest = (f"{1e3 * worst:.0f}" if dragged else "") + " **missed**" * (worst > 0.05)
            released = ", ".join(key for key in controls if key not in dragged)
            yield f"{lesson.number} `{build.__name__}`", name, *times, ratio, slowest, released
