"""What a check concludes, and how a student sees it."""

from html import escape
from typing import Any, Literal, NamedTuple

import numpy as np

Status = Literal["passed", "not yet", "not started"]
_COLOURS = {"passed": "#009E73", "not yet": "#D55E00", "not started": "#888888"}


class Mistake(Exception):
    """Raised by a check.

    `misconception` is a short fixed phrase, which the class report counts. `hint` says what was seen,
    and names a cause only if that was tested. Keywords describe a small input that shows the fault.
    """

    def __init__(self, misconception: str, hint: str, /, **example: Any) -> None:
        super().__init__(hint)
        self.misconception = misconception
        self.hint = hint
        self.inputs = example

    @property
    def example(self) -> str:
        shown: dict[str, Any] = {}
        for name, value in self.inputs.items():
            shown |= value._asdict() if hasattr(value, "_asdict") else {name: value}
        return "\n".join(f"{name} = {_brief(value)}" for name, value in shown.items())


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray | float):
        text = np.array2string(np.asarray(value), precision=4, threshold=24, edgeitems=2, separator=", ")
    elif isinstance(value, tuple | list):
        return "(" + ", ".join(map(_brief, value[:10])) + ", …" * (len(value) > 10) + ")"
    else:
        text = getattr(value, "__name__", None) or str(value)
    text = " ".join(text.split())
    return text[:300] + "…" * (len(text) > 300)


class Verdict(NamedTuple):
    """The result of one check. It is true if the answer passed."""

    name: str
    status: Status
    message: str
    misconception: str = ""
    example: str = ""
    note: str = ""

    def __bool__(self) -> bool:
        return self.status == "passed"

    def __repr__(self) -> str:
        parts = (f"{self.name}: {self.status}. {self.message}", self.example, self.note)
        return "\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        example = f'<pre style="white-space:pre-wrap;margin:.4em 0">{escape(self.example)}</pre>'
        return (
            f'<div style="border-left:4px solid {_COLOURS[self.status]};padding:.3em .8em">'
            f"<b>{escape(self.name)}: {self.status}.</b> {escape(self.message)}"
            f"{example if self.example else ''}<div><i>{escape(self.note)}</i></div></div>"
        )
