"""One way for every fit to run its steps, and report its progress."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

State = TypeVar("State")


def reported(
    states: Iterable[State], title: str, total: int | None = None, show: bool = True
) -> Iterator[State]:
    """Pass a trainer's states on, with a progress bar that shows their `cost`, if they have one."""
    # Standard output, because Jupyter paints standard error as a warning.
    with tqdm(desc=title, total=total, disable=not show, file=sys.stdout, mininterval=0.25, ncols=88) as bar:
        for state in states:
            if show and hasattr(state, "cost"):
                bar.set_postfix_str(f"cost {state.cost:.5g}", refresh=False)
            bar.update()
            yield state
        bar.total = bar.n  # a fit that converged early is complete


def final(states: Iterable[State]) -> State:
    """Run a trainer to its end and return its last state, without keeping the earlier ones."""
    return deque(states, maxlen=1).pop()
