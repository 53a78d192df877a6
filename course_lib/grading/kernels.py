"""The library's compiled kernels: the parent fills their cache, and a worker only reads it."""

import functools
import re

from course_lib.paths import PACKAGE
from course_lib.warmup import warm

_IMPORTED = re.compile(r"\bmodels(?:\.(\w+)| import (\([^)]{0,500}\)|.*))")
_warm_once = functools.cache(warm)


@functools.cache
def _imports(folder: str) -> dict[str, set[str]]:
    """For each module of a subpackage, the models that it imports."""
    paths = (PACKAGE / folder).glob("[!_]*.py")
    return {path.stem: _imported_by(path.read_text(encoding="utf-8")) for path in paths}


def _imported_by(code: str) -> set[str]:
    return set(re.findall(r"\w+", " ".join(map(" ".join, _IMPORTED.findall(code)))))


def warmups_for(code: str) -> list[str]:
    """The warm-ups of the models that this code imports, and of those that they import."""
    models, warmups = _imports("models"), _imports("warmup")
    found: set[str] = set()
    new = _imported_by(code)
    while new := (models.keys() & new) - found:
        found |= new
        new = set().union(*(models[name] for name in new))
    shared = found - warmups.keys()  # a model with no warm-up of its own may be part of another's
    return sorted(name for name, warmed in warmups.items() if name in found or warmed & shared)


def warm_for(code: str) -> None:
    """Compile what this code may call, so that compiling never counts against its time limit."""
    for name in warmups_for(code):
        _warm_once(name)


def only_read_the_cache() -> None:
    """Numba refuses a cache that it cannot write to, and one that a submission could write to is not safe."""
    from numba.core import caching

    caching._CacheLocator.ensure_cache_path = lambda self: None  # type: ignore[method-assign]
    caching.Cache.save_overload = lambda self, sig, data: None  # type: ignore[method-assign]
