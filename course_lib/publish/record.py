"""Record an explorer for the book: a frame for every combination of some stops of its controls.

It runs in the lesson's kernel. The stops are each control's start and ends, then the numbers that the prose
names, and then as many more as the allowance pays for. A frame is a background and what is drawn over it.
"""

import functools
import io
import itertools
import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from course_lib.explore.base import MARKED, Explorer
from course_lib.explore.trainer import Trainer, early_steps

ALLOWANCE = np.array([900, 7e6, 9])  # an explorer's frames, bytes and seconds of CPU
FOR_PROSE = ALLOWANCE * [2.5, 1.5, 5]  # a move that the text asks for is worth more
STEPS = 36  # frames of one training run
_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


def numbers_in(prose: str) -> list[float]:
    prose = re.sub(r"`[^`]*`|lessons? \d+|[_^]\{?\d+|,(?=\d{3})", "", prose.lower().replace("−", "-"))
    prose = re.sub(rf"\b({'|'.join(_WORDS)})\b", lambda word: str(_WORDS.index(word[0])), prose)
    return [float(number) for number in re.findall(r"(?<![\w.])-?\d+(?:\.\d+)?", prose)]


def _webp(picture: Image.Image) -> bytes:
    """A plot has few colours, and is smaller and sharper with a palette than as a photograph."""
    few, encoded = picture.quantize(256, Image.Quantize.FASTOCTREE), io.BytesIO()
    colours = np.reshape(few.getpalette("RGBA") or [], (-1, 4))
    colours[colours.min(axis=1) > 250] = 255  # or the page would turn faintly grey
    few.putpalette(colours.ravel().tolist(), "RGBA")
    few.save(encoded, "webp", lossless=True, method=1, quality=20)
    return encoded.getvalue()


class _Control:
    """The values that a widget can take, and the stops among them that are recorded."""

    def __init__(self, widget: Any) -> None:
        self.widget, self.log = widget, hasattr(widget, "base")
        kinds = {"min": "slider", "options": "choice", "value": "switch"}
        self.kind = next(kind for trait, kind in kinds.items() if hasattr(widget, trait))
        if self.kind == "slider":
            places = [*np.arange(widget.min, widget.max - widget.step / 2, widget.step).tolist(), widget.max]
            self.values = [type(widget.value)(round(x, 12)) for x in places]
            if self.log:  # its start takes the place of any value that is all but the same
                powers = [float(f"{widget.base**x:.3g}") for x in places]
                self.values = sorted([widget.value, *(x for x in powers if abs(x / widget.value - 1) > 0.01)])
            self.start, self.labels = widget.value, {}
            few = self.values if len(self.values) <= 5 else [self.values[0], self.values[-1]]
            self.stops = sorted({self.start, *few})
        else:  # a stop is the number of a choice, whose value may be anything
            pairs = [x if isinstance(x, tuple) else (x, x) for x in getattr(widget, "options", (False, True))]
            self.labels = {k: str(label) for k, (label, _) in enumerate(pairs)}
            self.values = [value for _, value in pairs]
            self.start, self.stops = self.values.index(widget.value), list(self.labels)

    def value(self, stop: Any) -> Any:
        return self.values[stop] if self.labels else stop

    def stop_at(self, number: float) -> float | None:
        """The new stop at this number, if the slider can be put there."""
        if not self.stops[0] < number < self.stops[-1]:
            return None
        stop = number if self.log else next((x for x in self.values if math.isclose(x, number)), None)
        return None if stop in self.stops else stop

    def next_stop(self) -> float | None:
        """The roundest value near the middle of the widest gap."""
        scale = math.log if self.log else float
        apart = 1.02 if self.log else 1  # from a stop that is not among the values
        for a, b in sorted(itertools.pairwise(self.stops), key=lambda ab: scale(ab[0]) - scale(ab[1])):
            if inside := [x for x in self.values if a * apart < x < b / apart]:
                off = {x: abs((scale(x) - scale(a)) / (scale(b) - scale(a)) - 0.5) for x in inside}
                return min(inside, key=lambda x: off[x] + 0.08 * len(f"{x:g}".strip("-0.")))
        return None

    def about(self) -> dict[str, Any]:
        start = self.stops.index(self.start)
        labels = [self.labels.get(x) or (f"{x}" if isinstance(x, int) else f"{x:.4g}") for x in self.stops]
        return {"label": self.widget.description, "kind": self.kind, "stops": labels, "start": start}


class Recording:
    def __init__(self, explorer: Explorer, prose: str) -> None:
        self.explorer = explorer
        self.controls = {name: _Control(widget) for name, widget in explorer.controls.items()}
        self.pictures: dict[bytes, int] = {}
        self.films: dict[tuple[Any, ...], list[list[Any]]] = {}
        self._backgrounds: dict[int, int] = {}
        self._history = functools.lru_cache(1)(self._trained)
        self._began = time.process_time()
        self._fill()
        sliders = [control for control in self.controls.values() if control.kind == "slider"]
        for number, control in itertools.product(numbers_in(prose), sliders):
            self._add(control, control.stop_at(number), FOR_PROSE)
        for one, other in itertools.permutations(sliders, 2):  # "AR size" can be put where "MA size" starts
            if one.widget.description.split()[-1:] == other.widget.description.split()[-1:]:
                self._add(one, one.stop_at(other.widget.value), FOR_PROSE)
        allowance = ALLOWANCE * (2 if len(sliders) > 2 else 1)
        sliders.sort(key=lambda control: len(control.stops))  # the coarsest is refined first
        while any(self._add(control, control.next_stop(), allowance) for control in sliders):
            sliders.sort(key=lambda control: len(control.stops))

    def _add(self, control: _Control, stop: float | None, allowance: Any) -> bool:
        frames = sum(map(len, self.films.values()))
        spent = np.array([frames, sum(map(len, self.pictures)), time.process_time() - self._began])
        if stop is None or (spent * (1 + 1 / len(control.stops)) > allowance).any():
            return False
        control.stops = sorted([*control.stops, stop])
        self._fill()
        return True

    def grid(self) -> Iterator[tuple[Any, ...]]:
        return itertools.product(*(control.stops for control in self.controls.values()))

    def _values(self, stops: tuple[Any, ...]) -> dict[str, Any]:
        return {name: control.value(stop) for (name, control), stop in zip(self.controls.items(), stops)}

    def _fill(self) -> None:
        for stops in [stops for stops in self.grid() if stops not in self.films]:
            film = self.films[stops] = []
            try:
                film.extend(self._film(stops))
            except Exception as error:  # which the live explorer shows too
                film.append(self._frame(len(film), f"{type(error).__name__}: {error}"))

    def _film(self, stops: tuple[Any, ...]) -> Iterator[list[Any]]:
        explorer, values = self.explorer, self._values(stops)
        if not isinstance(explorer, Trainer):
            yield self._frame(0, explorer.draw(**values))
            return
        history, failure = self._history(explorer, stops[: len(explorer.settings)])
        views = {name: values[name] for name in explorer.views}
        for step in early_steps(len(history) - 1, STEPS) if history else ():
            yield self._frame(step, explorer.draw(history[: step + 1], **views))
        if failure:
            raise failure

    def _trained(self, trainer: Trainer, stops: tuple[Any, ...]) -> tuple[list[Any], Exception | None]:
        history: list[Any] = []
        try:
            history.extend(trainer.run(**self._values(stops)))
        except Exception as error:
            return history, error
        return history, None

    def _frame(self, step: int, caption: str | None) -> list[Any]:
        """Its step, the numbers of its two pictures, and its caption."""
        self.explorer.render()
        canvas: Any = self.explorer.figure.canvas
        whole = np.asarray(canvas.buffer_rgba()).view(np.uint32)
        behind = np.asarray(self.explorer.background).view(np.uint32)
        if (key := hash(behind.tobytes())) not in self._backgrounds:
            self._backgrounds[key] = self._keep(behind)
        text = f"{caption or ''} {MARKED * bool(self.explorer.marks)}".strip()
        return [step, self._backgrounds[key], self._keep(whole * (whole != behind)), text]

    def _keep(self, pixels: Any) -> int:
        return self.pictures.setdefault(_webp(Image.fromarray(pixels.view(np.uint8))), len(self.pictures))


def record(shown: Mapping[int, Any], prose: Mapping[int, str], folder: str) -> None:
    """Write a folder for each explorer among a notebook's results. Both maps are by execution count."""
    explorers = {count: result for count, result in shown.items() if isinstance(result, Explorer)}
    abouts: dict[int, dict[str, Any]] = {}
    for number, (count, explorer) in enumerate(explorers.items(), 1):
        recording, path = Recording(explorer, prose[count]), Path(folder, f"explorer-{number}")
        path.mkdir()
        for picture, k in recording.pictures.items():
            (path / f"{k}.webp").write_bytes(picture)
        films = json.dumps([recording.films[stops] for stops in recording.grid()])
        (path / "films.js").write_text(f"document.currentScript.films = {films};", encoding="utf-8")
        controls = recording.controls.values()
        film = recording.films[tuple(control.start for control in controls)]
        abouts[count] = {"folder": path.name, "controls": [x.about() for x in controls], "film": film}
        if isinstance(explorer, Trainer):
            seconds = min(max(film[-1][0] / explorer.pace, 4), 9)
            abouts[count] |= {"seconds": seconds, "settings": len(explorer.settings)}
    Path(folder, "explorers.json").write_text(json.dumps(abouts), encoding="utf-8")
