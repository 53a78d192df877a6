"""An explorer that trains in short bursts, so that Stop and every other control stay live."""

import asyncio
import io
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import ipywidgets as widgets
import numpy as np
from PIL import Image

from course_lib.explore.base import Explorer
from course_lib.plots import Picture

BURST_SECONDS = 0.05


def early_steps(last: int, count: int) -> list[int]:
    """At most `count` of the steps from 0 to `last`. They dwell on the early ones, where most happens."""
    if last < count:
        return list(range(last + 1))
    extra = np.round(np.linspace(0, 1, count) ** 2 * (last + 1 - count))
    return (np.arange(count) + extra).astype(int).tolist()


class Trainer(Explorer):
    """Start, Stop, Reset, and a slider that scrubs through the steps taken so far.

    `run(**settings)` yields states, the untrained one first; changing a setting begins a new run.
    `draw(history, **views)` gets the states up to the slider's position; changing a view only redraws.
    `pace` is the most steps a second, for a method that would otherwise be over before anyone saw it.
    """

    def __init__(
        self,
        figure: Picture,
        run: Callable[..., Iterator[Any]],
        draw: Callable[..., str | None],
        *,
        views: dict[str, widgets.Widget] | None = None,
        pace: float = math.inf,
        **settings: widgets.Widget,
    ) -> None:
        self.run = run
        self.settings = settings
        self.views = views or {}
        self.pace = pace
        self.history: list[Any] = []
        self.task: asyncio.Task[None] | None = None
        self._states: Iterator[Any] | None = None
        self._following = False
        self.scrub = widgets.IntSlider(max=0, description="step", layout={"width": "400px"})
        self.start_button, self.stop_button, self.reset_button = buttons = [
            widgets.Button(description=label, icon=icon, layout={"width": "90px"})
            for label, icon in (("Start", "play"), ("Stop", "stop"), ("Reset", "undo"))
        ]
        super().__init__(figure, draw, **settings, **self.views)
        self.children = [self.panel, widgets.HBox([*buttons, self.scrub]), self.image, self.caption]
        self.start_button.on_click(lambda _: self.start())
        self.stop_button.on_click(lambda _: self.stop())
        self.reset_button.on_click(lambda _: self.reset())
        self.scrub.observe(self._scrubbed, "value")

    @property
    def finished(self) -> bool:
        return self._states is None

    def reset(self) -> None:
        """Go back to the untrained state."""
        self.stop()
        self.history = []
        self._states = self._new_run()
        self.advance(0)

    def _new_run(self) -> Iterator[Any]:
        yield from self.run(**{name: control.value for name, control in self.settings.items()})

    def advance(self, seconds: float, most: float = math.inf) -> None:
        """Take one step, and more while the seconds last, up to `most`; then draw the newest."""
        deadline = time.perf_counter() + seconds
        failure = None
        try:
            for taken, state in enumerate(self._states or (), 1):
                self.history.append(state)
                if taken >= most or time.perf_counter() >= deadline:
                    break
            else:
                self._states = None
        except Exception as error:
            self._states = None
            failure = error
        self._following = True
        self.scrub.max = max(len(self.history) - 1, 0)
        self.scrub.value = self.scrub.max
        self._following = False
        if self.history:
            self.refresh()
        if failure:
            self.show_error(failure)

    def start(self) -> None:
        if self.finished:
            self.reset()
        if self.task is None:
            self.task = asyncio.ensure_future(self._train())
            self.start_button.disabled, self.stop_button.disabled = True, False

    def stop(self) -> None:
        if self.task is not None:
            self.task.cancel()
        self.task = None
        self.start_button.disabled, self.stop_button.disabled = False, True

    async def _train(self) -> None:
        while not self.finished and self.error is None:
            start = time.perf_counter()
            before = len(self.history)
            self.advance(BURST_SECONDS, most=self.pace * BURST_SECONDS)
            early = start + (len(self.history) - before) / self.pace - time.perf_counter()
            await asyncio.sleep(max(0.01, early))  # sleep(0) would not let a click through in time
        self.stop()

    def _changed(self, change: Any) -> None:
        if change is not None and change["owner"] in self.views.values():
            self.refresh()
        else:
            self.reset()

    def _scrubbed(self, change: Any) -> None:
        if not self._following:
            self.stop()
            self.refresh()

    def animation(self, frames: int = 36) -> bytes:
        """The steps taken so far as a GIF."""
        pictures = []
        for step in early_steps(self.scrub.max, frames):
            self.scrub.value = step
            self.refresh()
            pictures.append(self.picture())
        palette = pictures[-1].quantize(255)  # one for all frames, so that only what moves is stored
        colours = np.reshape(palette.getpalette() or [], (-1, 3))
        colours[colours.min(axis=1) > 245] = 255  # or the page would turn faintly grey
        palette.putpalette(colours.ravel().tolist())
        first, *rest = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
        gif = io.BytesIO()
        first.save(gif, "gif", save_all=True, append_images=rest, duration=[140] * len(rest) + [3000], loop=0)
        return gif.getvalue()

    def _update(self) -> str | None:
        views = {name: control.value for name, control in self.views.items()}
        return self.draw(self.history[: self.scrub.value + 1], **views)
