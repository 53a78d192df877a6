"""The library's compiled kernels: the parent fills their cache, and a worker only reads it."""

import functools
import re
from importlib.util import find_spec

from course_lib.paths import PACKAGE

_IMPORTED = re.compile(r"\bmodels(?:\.(\w+)| import (\([^)]{0,500}\)|.*))")


def models_in(code: str) -> set[str]:
    """The models that this code imports, and those that they import."""
    found: set[str] = set()
    sources = {path.stem: path for path in (PACKAGE / "models").glob("[!_]*.py")}
    pending = [code]
    while pending:
        words = re.findall(r"\w+", " ".join(map(" ".join, _IMPORTED.findall(pending.pop()))))
        new = (sources.keys() & words) - found
        pending += [sources[name].read_text(encoding="utf-8") for name in new]
        found |= new
    return found


def warm_for(code: str) -> None:
    """Compile what this code may call, so that compiling never counts against its time limit."""
    for name in sorted(models_in(code)):
        _warm(name)


@functools.cache
def _warm(name: str) -> None:
    from course_lib.warmup import warm

    if find_spec(f"course_lib.warmup.{name}"):
        warm(name)


def only_read_the_cache() -> None:
    """Numba refuses a cache that it cannot write to, and one that a submission could write to is not safe."""
    from numba.core import caching

    caching._CacheLocator.ensure_cache_path = lambda self: None  # type: ignore[method-assign]
    caching.Cache.save_overload = lambda self, sig, data: None  # type: ignore[method-assign]
