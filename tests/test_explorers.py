"""Every explorer works, and shows its curves, at both ends of every control and on every bundled series."""

import inspect
import math

import numpy as np
import pytest

from course_lib import data
from course_lib.explore import amortised_sdes, flow_graphs, linear_sdes
from course_lib.explore.trainer import Trainer
from tests.support import WRITTEN, each_lesson, ends_of, explorers_of

SERIES = {
    "sunspots": data.sunspots,
    "nile": data.nile,
    "el_nino": data.el_nino,
    "co2": data.co2,
    "us_macro": lambda: data.us_macro()["unemployment"],
    "exchange_rates": lambda: data.exchange_rates()["USD"],
    "hare_lynx": lambda: data.hare_lynx()["lynx"],
}


def assert_in_view(explorer, case):
    """No error; whatever is cut off is marked; and no long curve is mostly cut off."""
    assert explorer.error is None, f"{case}: {explorer.error!r}"
    for panel, ax in enumerate(explorer.figure.axes):
        height = np.log if ax.get_yscale() == "log" else np.asarray
        (left, right), (bottom, top) = sorted(ax.get_xlim()), sorted(height(ax.get_ylim()))
        for line in ax.lines:
            if line.get_animated() and line.get_visible() and line.get_transform() == ax.transData:
                x, y = line.get_xydata().T
                y = y[(left <= x) & (x <= right) & ~np.isnan(y)]
                y = np.log(y.clip(1e-300)) if height is np.log else y
                margin = 0.03 * (top - bottom)
                hidden = (y < bottom - margin) | (y > top + margin)
                assert explorer.marks or not (hidden.any() and ax.axison), (
                    f"{case}: panel {panel} has no mark"
                )
                assert len(y) < 10 or hidden.mean() <= 0.5, f"{case}: panel {panel} hides most of a curve"


def frames_at_the_ends(explorer, name, seconds, case):
    control, seen = explorer.controls[name], set()
    for end in ends_of(control):
        control.value = end
        if isinstance(explorer, Trainer):
            explorer.advance(seconds)
        assert_in_view(explorer, f"{case}, {name} = {end}")
        seen.add((bytes(explorer.image.value), explorer.text))
    return seen


@each_lesson
@pytest.mark.parametrize(
    "seconds", [0.05, pytest.param(600, marks=pytest.mark.slow)], ids=["brief", "trained"]
)
def test_every_control_at_both_ends(lesson, seconds, monkeypatch):
    monkeypatch.setenv("COURSE_MODE", "book")
    for build in explorers_of(lesson):
        explorer = build()
        training = isinstance(explorer, Trainer)
        if seconds > 1 and not training:
            continue
        first = explorer.text
        for name, control in explorer.controls.items():
            start = control.value
            seen = frames_at_the_ends(explorer, name, seconds, build.__name__)
            if training and len(seen) == 1:  # a setting may act only late in a run, as a price on terms does
                seen = frames_at_the_ends(explorer, name, math.inf, build.__name__)
            assert len(seen) > 1, f"{build.__name__}: {name} changes nothing"
            control.value = start
        if training:
            explorer.advance(seconds)
            explorer.scrub.value = 0
        else:
            assert explorer.text == first, f"{build.__name__}: a caption in the book recalls earlier moves"
        assert explorer.error is None


def takers():
    """The explorers that take data: as `series`, as times `t` and values `y`, or as returns `y`."""
    for lesson in WRITTEN:
        for build in explorers_of(lesson):
            takes = set(inspect.signature(build).parameters)
            if takes & {"series", "y"} and "model" not in takes:  # a given model fits only its own data
                for name in SERIES:
                    marks = [] if name == "nile" else [pytest.mark.slow]
                    yield pytest.param(build, name, id=f"{lesson.name}-{build.__name__}-{name}", marks=marks)


@pytest.mark.parametrize(("build", "name"), list(takers()))
def test_each_bundled_series_with_gaps(build, name):
    series = SERIES[name]().iloc[-400:].copy()
    series.iloc[[7, 8, len(series) // 2]] = np.nan
    takes = inspect.signature(build).parameters
    if "series" in takes:
        given = {"series": series}
    elif "t" in takes:
        given = {"t": series.index, "y": series}
    else:
        given = {"y": series.diff().iloc[1:] / series.mean() / 10}
    if build.__name__ == "spiral":  # it draws a plane
        given["y"] = np.c_[series, series.shift(1).bfill()]
    try:
        explorer = build(**given)
    except ValueError as refusal:
        if len(series) < 30 and "at least" in str(refusal):
            return
        raise
    if isinstance(explorer, Trainer):
        explorer.advance(math.inf, most=10)
    assert_in_view(explorer, build.__name__)
    if not isinstance(explorer, Trainer) and name != "nile":
        for key, control in explorer.controls.items():
            start = control.value
            frames_at_the_ends(explorer, key, 0, build.__name__)
            control.value = start


@pytest.mark.parametrize("explorer", [linear_sdes.two_routes, amortised_sdes.windows, flow_graphs.seasons])
def test_one_dated_series_stands_for_its_times_and_values(explorer):
    series = data.co2().loc["1990":"1991"]
    assert explorer(series).text == explorer(series.index, series).text
    with pytest.raises(ValueError, match="both t and y"):
        explorer(series.to_numpy())
