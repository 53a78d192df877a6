"""The library behind the course. Exercises need two names from it: `check` and `passed`."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from course_lib.checks.verdict import Verdict


def being_graded() -> bool:
    """True in the grader's worker, where checks and explorers do nothing."""
    return os.environ.get("COURSE_MODE") == "grading"


def check(answer: Callable[..., Any]) -> "Verdict | None":
    """Try your function on inputs that you have not seen, and say what works and what to look at next."""
    if being_graded():
        return None
    from course_lib.checks import check_in_notebook  # so that importing a model does not import SymPy

    return check_in_notebook(answer)


def passed(answer: Callable[..., Any]) -> bool:
    """Whether `check` accepts your function. It guards the cells that put your answer to work."""
    verdict = check(answer)
    if verdict is not None and not verdict:
        print(f"This cell comes alive once {answer.__name__} passes its check.")
    return bool(verdict)
