import asyncio
import gc
import itertools
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

from course_lib.explore.base import Explorer, choice, slider
from course_lib.explore.trainer import Trainer
from course_lib.explore.view import follow, legend
from course_lib.plots import figure


def ramp():
    fig, ax = figure("A line whose slope follows the slider.", size=(3, 2))
    (line,) = ax.plot([0, 1], [0, 1], animated=True)

    def draw(slope):
        if slope == 40:
            raise ValueError("too <b>steep</b>")
        line.set_ydata([0, slope / 40])

    return Explorer(fig, draw, slope=slider("slope", 0, 0, 40))


def counter(run):
    return Trainer(
        figure("Nothing.", size=(1, 1))[0], run, lambda history: str(history[-1]), n=slider("n", 0, 0, 9)
    )


def test_an_error_shows_in_the_widget_until_it_is_mended():
    explorer = ramp()
    explorer.controls["slope"].value = 40
    assert "ValueError: too &lt;b&gt;steep" in explorer.caption.value
    assert explorer._repr_mimebundle_()[1]["image/png"]["failed"]
    explorer.controls["slope"].value = 39
    assert explorer.error is None
    assert "steep" not in explorer.caption.value


def test_one_redraw_a_move_and_no_new_figures():
    def figures():
        gc.collect()
        return sum(issubclass(type(thing), Figure) for thing in gc.get_objects())

    ramp()
    explorer = ramp()
    before, first = figures(), bytes(explorer.image.value)
    for slope in [*range(1, 30), 0]:
        explorer.controls["slope"].value = slope
    assert (explorer.frames, figures()) == (31, before)
    assert bytes(explorer.image.value) == first, "old frames show through"
    assert "matplotlib.pyplot" not in sys.modules or not sys.modules["matplotlib.pyplot"].get_fignums()


def test_what_a_frame_plots_gives_way_to_the_next_and_its_legend_stays():
    fig, ax = figure("A line whose slope follows the slider.", size=(3, 2))
    ax.plot([0, 1], [1, 1], color="grey")
    legend(ax)

    def draw(slope):
        ax.plot([0, 1], [0, slope], label="ramp")
        ax.fill_between([0, 1], 0, [0, slope], color="red")
        return f"{1 / slope}"

    explorer = Explorer(fig, draw, slope=slider("slope", 1, 0, 9))
    first, limits = bytes(explorer.image.value), ax.get_ylim()
    for slope in (0, 9, 1):
        explorer.controls["slope"].value = slope
        assert (len(ax.lines), len(ax.collections), ax.get_ylim()) == (2, 1, limits)
        assert (bool(explorer.error), bool(explorer.marks)) == (slope == 0, slope == 9)
    assert bytes(explorer.image.value) == first
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["ramp"]


def test_an_explorer_whose_first_frame_fails_can_still_be_shown():
    shown = counter(lambda n: iter([1 // n]))._repr_mimebundle_()[1]["image/png"]
    assert shown["failed"] and "ZeroDivisionError" in shown["caption"]


def test_new_limits_redraw_the_background():
    explorer = ramp()
    before = np.array(explorer.figure.canvas.buffer_rgba())[-20:]
    explorer.figure.axes[0].set_xlim(0, 50)
    explorer.refresh()
    assert (np.array(explorer.figure.canvas.buffer_rgba())[-20:] != before).any()


def test_stop_stops_start_resumes_and_a_setting_starts_afresh():
    async def lesson():
        trainer = counter(lambda n: itertools.count(n))
        for _ in range(2):
            before = len(trainer.history)
            trainer.start_button.click()
            await asyncio.sleep(0.001)
            trainer.stop_button.click()
            stopped_at = len(trainer.history)
            await asyncio.sleep(0.1)
            assert before < stopped_at == len(trainer.history)
        trainer.scrub.value = 1
        assert trainer.text == "1"
        trainer.controls["n"].value = 5
        assert trainer.history == [5]

    asyncio.run(lesson())


def test_a_run_that_fails_shows_why_and_keeps_its_steps():
    trainer = counter(lambda n: (1 // (3 - k) for k in range(9)))
    trainer.advance(np.inf)
    assert trainer.history == [0, 0, 1]
    assert "ZeroDivisionError" in trainer.caption.value


def reaching(scale="linear", following=False):
    """A red curve that ends at the height that it is given, in a panel from 0.1 to 1."""
    fig, ax = figure("A curve.", size=(3, 2))
    ax.set(xlim=(0, 1), ylim=(0.1, 1), yscale=scale)
    (line,) = ax.plot([], [], color="red", linewidth=0, animated=True)
    if following:
        follow(ax)
    height = choice("height", [0.5, 7, 1e40, np.inf, 1e-9, 0, -3])
    return Explorer(fig, lambda height: line.set_data([-1, 0, 0.5, 1], [9, 0.5, 0.5, height]), height=height)


@pytest.mark.parametrize("scale", ["linear", "log"])
def test_a_curve_that_leaves_is_marked_at_that_edge(scale):
    explorer = reaching(scale)
    box = explorer.figure.axes[0].bbox
    for height in (7, 1e40, np.inf, 1e-9, 0, -3, 0.5):
        explorer.controls["height"].value = height
        rows, columns = np.nonzero((np.asarray(explorer.picture()) == (255, 0, 0)).all(axis=2))
        assert ("arrowhead" in explorer.caption.value) == (len(rows) > 0) == (height != 0.5)
        if len(rows):
            assert abs(200 - rows.mean() - (box.y1 if height > 1 else box.y0)) < 12
            assert abs(columns.mean() - box.x1) < 12


@pytest.mark.parametrize(("scale", "heights"), [("linear", (7, -3)), ("log", (7, 1e40, 1e-9))])
def test_a_panel_that_follows_widens_and_comes_back(scale, heights):
    explorer = reaching(scale, following=True)
    ax, home = explorer.figure.axes[0], bytes(explorer.image.value)
    for height in heights:
        explorer.controls["height"].value = height
        assert ax.get_ylim()[0] < height < ax.get_ylim()[1] and not explorer.marks
    for height in (np.inf, 0, 0.5):
        explorer.controls["height"].value = height
        assert explorer.error is None
    assert bytes(explorer.image.value) == home
