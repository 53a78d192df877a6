"""What every explorer shares: one persistent figure, of which only the moving parts are drawn again."""

import functools
import io
import os
from collections.abc import Callable, Sequence
from html import escape
from typing import Any, ParamSpec, TypeVar

import ipywidgets as widgets
import numpy as np
from PIL import Image

from course_lib import being_graded
from course_lib.explore import view
from course_lib.plots import GREY, VERMILION, Picture, figure

Arguments = ParamSpec("Arguments")
Built = TypeVar("Built")
MARKED = "An arrowhead at an edge marks a curve that has left the picture."
_DPI = {"slides": 200, "book": 130}  # a projector has more pixels than a notebook gives a figure


def recording() -> bool:
    """True while the book is made. Its frames are shown in any order, so none may speak of earlier moves."""
    return os.environ.get("COURSE_MODE") == "book"


def explorer(build: Callable[Arguments, Built]) -> Callable[Arguments, Built]:
    """Mark a function that builds an explorer: tests and benchmarks find it, and the grader skips it."""

    @functools.wraps(build)
    def unless_graded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        return None if being_graded() else build(*args, **kwargs)

    unless_graded.__dict__["is_explorer"] = True
    return unless_graded


def panels(alt: str, *widths: float, size: tuple[float, float] = (9, 3.2)) -> tuple[Picture, Any]:
    """A figure that fits on a slide under its controls: one panel, or a row with these relative widths."""
    picture, axes = figure(alt, 1, len(widths) or 1, size, width_ratios=widths or None)
    layout: Any = picture.get_layout_engine()
    layout.set(rect=(0.012, 0, 0.988, 0.985))  # room for the longer labels of an axis that widens
    return picture, axes


def slider(
    label: str,
    value: float,
    low: float,
    high: float,
    step: float = 0,
    *,
    log: bool = False,
    slow: bool = False,
) -> widgets.Widget:
    """A slider: over whole numbers if the three numbers are ints, or with `log` over powers of ten.

    It is `slow` if a frame can take 50 ms. It then draws on release, and not all along the way.
    """
    shared = {"value": value, "description": label, "continuous_update": not slow, "readout_format": ".3g"}
    if log:
        return widgets.FloatLogSlider(min=np.log10(low), max=np.log10(high), step=step or 0.05, **shared)
    if all(isinstance(number, int) for number in (value, low, high)):
        return widgets.IntSlider(min=low, max=high, step=step or 1, **shared | {"readout_format": "d"})
    return widgets.FloatSlider(min=low, max=high, step=step or (high - low) / 100, **shared)


def switch(label: str, value: bool = False) -> widgets.Widget:
    return widgets.Checkbox(value=value, description=label, indent=False)


def choice(label: str, options: Sequence[Any], value: Any = None) -> widgets.Widget:
    return widgets.Dropdown(options=options, value=options[0] if value is None else value, description=label)


class Explorer(widgets.VBox):
    """Controls above a figure.

    `draw(**values)` gets each control's value under its keyword. It plots one frame, and may return a line of
    text to show under the figure. What it plots is removed before the next frame; it may also change an artist
    made with `animated=True`. The rest is a background, drawn again only when an axis limit or label changes.
    A curve that leaves its panel is marked at the edge, unless `view.follow` lets the panel widen.
    """

    def __init__(self, figure: Picture, draw: Callable[..., str | None], **controls: widgets.Widget) -> None:
        self.figure = figure
        self._draw = draw
        self._plotted: set[Any] = set()
        self.controls = controls
        self.marks: list[Any] = []
        self.error: Exception | None = None
        self.frames = 0
        self._frame_of_axes: Any = None
        self.image = widgets.Image(format="jpeg", layout={"max_width": "100%", "object_fit": "contain"})
        self.image.layout.width = f"{round(figure.bbox.width)}px"
        figure.set_dpi(_DPI.get(os.environ.get("COURSE_MODE", ""), figure.dpi))
        self.caption = widgets.HTML()
        self.panel = widgets.HBox(list(controls.values()), layout={"flex_flow": "row wrap"})
        super().__init__([self.panel, self.image, self.caption])
        for control in controls.values():
            control.style.description_width = "initial"
            control.layout.margin = "2px 8px 2px 2px"
            letters = 17 + 0.55 * len(control.description)  # room for the label, the track and the number
            fitted = f"calc({letters:.1f} * var(--jp-widgets-font-size))"
            control.layout.width = "auto" if isinstance(control, widgets.Checkbox) else fitted
            control.observe(self._changed, "value")
        self._changed(None)

    def draw(self, *history: Any, **values: Any) -> str | None:
        """Put a new frame's artists in the place of the last one's."""
        for artist in self._plotted:
            artist.remove()
        for ax in self.figure.axes:
            ax.set_prop_cycle(None)  # or a curve of no stated colour would take a new one in each frame
        before = set(view.artists(self.figure))
        try:
            return self._draw(*history, **values)
        finally:
            self._plotted = set(view.artists(self.figure)) - before
            for artist in self._plotted:
                artist.set_animated(True)

    def _changed(self, change: Any) -> None:
        self.refresh()

    def refresh(self) -> None:
        """Draw one frame. Jupyter hides an exception in a callback, so the caption shows it."""
        try:
            text = self._update()
            self.render()
            self.image.value = self._jpeg()
        except Exception as error:
            self.show_error(error)
        else:
            self.error = None
            self.text = text or ""
            self.frames += 1
            # The Image widget has no alt text, so the caption carries it for screen readers.
            alt = f'<span role="img" aria-label="{escape(self.figure.alt)}"></span>'
            note = f' <small style="color:{GREY}">{MARKED}</small>' * bool(self.marks)
            self.caption.value = f'<div style="line-height:1.4">{alt}{escape(self.text)}{note}</div>'

    def show_error(self, error: Exception) -> None:
        self.error = error
        self.text = f"{type(error).__name__}: {error}"
        self.caption.value = f'<b role="alert" style="color:{VERMILION}">{escape(self.text)}</b>'

    def _update(self) -> str | None:
        return self.draw(**{name: control.value for name, control in self.controls.items()})

    def render(self) -> None:
        """Paint the artists as they stand on the canvas."""
        figure = self.figure
        canvas: Any = figure.canvas
        view.arrange(figure)
        moving = [artist for artist in view.artists(figure) if artist.get_animated() and artist.get_visible()]
        frame = [(ax.get_xlim(), ax.get_ylim(), ax.get_xlabel(), ax.get_ylabel()) for ax in figure.axes]
        if frame != self._frame_of_axes:
            for artist in moving:  # matplotlib would draw an animated image into the background
                artist.set_visible(False)
            canvas.draw()
            for artist in moving:
                artist.set_visible(True)
            figure.set_layout_engine("none")  # panels stay put from here on
            self.background = canvas.copy_from_bbox(figure.bbox)
            self._frame_of_axes = frame
        canvas.restore_region(self.background)
        self.marks = [mark for ax in figure.axes for mark in view.arrowheads(ax)]
        for artist in [*sorted(moving, key=lambda artist: artist.get_zorder()), *self.marks]:
            figure.draw_artist(artist)

    def _jpeg(self) -> bytes:
        canvas: Any = self.figure.canvas
        # JPEG encodes five times as fast as PNG, and with full-resolution colour looks the same.
        pixels = Image.frombuffer("RGBX", canvas.get_width_height(), canvas.buffer_rgba())
        encoded = io.BytesIO()
        pixels.save(encoded, "jpeg", quality=94, subsampling=0)
        return encoded.getvalue()

    def picture(self) -> Image.Image:
        """The current frame, which is blank if the first one failed."""
        canvas: Any = self.figure.canvas
        return Image.fromarray(np.asarray(canvas.get_renderer().buffer_rgba())).convert("RGB")

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        """The live widget, and the current frame for wherever no kernel runs."""
        png = io.BytesIO()
        self.picture().save(png, "png", compress_level=3)
        still = {"image/png": png.getvalue(), "text/plain": f"{self.figure.alt} {self.text}".strip()}
        shown = {"alt": self.figure.alt, "caption": self.text, "explorer": True, "failed": bool(self.error)}
        return super()._repr_mimebundle_(**kwargs) | still, {"image/png": shown}
