"""Watch an answer while it runs, so that it earns marks only for work that it does itself."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple


class NotOwnWork(BaseException):
    """Not an Exception, so that an answer's own `except Exception` does not swallow it."""


class Rules(NamedTuple):
    """Names are dotted paths within `course_lib`: a package, a module or a function."""

    library: tuple[str, ...] = ()  # the library's own versions of what is asked
    allowed: tuple[str, ...] = ()  # what the statement allows, of the checks' helpers and the tape

    def call(self, answer: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call the answer where it lives: in the notebook's kernel, or in the grader's worker."""
        given = {getattr(argument, "__code__", None) for argument in (*args, *kwargs.values())}

        def entered(frame: FrameType, event: str, arg: Any) -> None:
            module = frame.f_globals.get("__name__") or ""
            if module.startswith("course_lib.") and frame.f_code not in given:
                name = f"{module.removeprefix('course_lib.')}.{frame.f_code.co_qualname}"
                if _among(name, self.library) and not _among(name, self.allowed):
                    raise NotOwnWork(f"Your answer calls {name}, which does the work that is asked of you.")

        before = sys.gettrace()
        sys.settrace(entered)
        try:
            return answer(*args, **kwargs)
        finally:
            sys.settrace(before)


def _among(name: str, paths: tuple[str, ...]) -> bool:
    return any(f"{name}.".startswith(f"{path}.") for path in paths)
