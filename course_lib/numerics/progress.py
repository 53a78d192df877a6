"""One way for every fit to run its steps, and report its progress."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from tqdm import tqdm

State = TypeVar("State")
PATIENCE, INTERVAL = 0.5, 0.25  # seconds before a bar appears, and between its updates
WIDTH = 88  # characters


def reported(
    states: Iterable[State], title: str, total: int | None = None, show: bool = True
) -> Iterator[State]:
    """Pass a trainer's states on. A slow one gets a bar, with their `cost`, that goes when it ends."""
    start = time.monotonic()
    due = start + PATIENCE
    write = None
    try:
        for done, state in enumerate(states, 1):
            if show and (now := time.monotonic()) >= due:
                cost = f"cost {state.cost:.5g}" if hasattr(state, "cost") else None
                write = write or _line()
                write(tqdm.format_meter(done, total, now - start, WIDTH, title, postfix=cost))
                due = now + INTERVAL
            yield state
    finally:
        if write:
            write("")


def _line() -> Callable[[str], Any]:
    """A function that rewrites one line: a display in a notebook, or the last line of a terminal."""
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        from IPython.display import display

        handle = display({"text/plain": ""}, raw=True, display_id=True)
        return lambda text: handle.update({"text/plain": text}, raw=True)
    return lambda text: print(f"\r{text:<{WIDTH}}\r", end="", flush=True) if sys.stdout.isatty() else None


def final(states: Iterable[State]) -> State:
    """Run a trainer to its end and return its last state, without keeping the earlier ones."""
    return deque(states, maxlen=1).pop()
