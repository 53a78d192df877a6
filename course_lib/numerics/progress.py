"""One way for every fit to run its steps, and report its progress."""

import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from tqdm import tqdm

State = TypeVar("State")
PATIENCE, INTERVAL = 0.5, 0.25  # seconds before a bar appears, and between its updates


class _Line:
    """A line that is rewritten and finally erased: a display in a notebook, or the last line of a terminal."""

    def __init__(self) -> None:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        self.in_notebook, self.text = hasattr(shell, "kernel"), ""
        self.handle: Any = None

    def write(self, text: str) -> None:
        if self.in_notebook:
            from IPython.display import display

            bundle = {"text/plain": text}
            if self.handle:
                self.handle.update(bundle, raw=True)
            else:
                self.handle = display(bundle, raw=True, display_id=True)
        elif sys.stdout.isatty():
            print(f"\r{text:<{len(self.text)}}\r", end="", flush=True)
        self.text = text


def reported(
    states: Iterable[State], title: str, total: int | None = None, show: bool = True
) -> Iterator[State]:
    """Pass a trainer's states on. A slow one gets a bar, with their `cost`, that goes when it ends."""
    line, start = _Line(), time.monotonic()
    due = start + PATIENCE
    try:
        for done, state in enumerate(states, 1):
            if show and (now := time.monotonic()) >= due:
                cost = f"cost {state.cost:.5g}" if hasattr(state, "cost") else None
                line.write(tqdm.format_meter(done, total, now - start, 88, title, postfix=cost))
                due = now + INTERVAL
            yield state
    finally:
        if line.text:
            line.write("")


def final(states: Iterable[State]) -> State:
    """Run a trainer to its end and return its last state, without keeping the earlier ones."""
    return deque(states, maxlen=1).pop()
