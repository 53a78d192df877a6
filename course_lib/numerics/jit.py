"""The `kernel` decorator: numba, with a disk cache that cannot go stale."""

import functools
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, TypeVar, cast

import platformdirs

Function = TypeVar("Function", bound=Callable[..., Any])

_digests: dict[str, str] = {}  # for each module that defines kernels


def cache_root() -> Path:
    """The folder that holds compiled kernels."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return Path(chosen) if chosen else platformdirs.user_cache_path("recurrent-course")


def _digest(function: Callable[..., Any]) -> str:
    """A hash of the function's file and of every file whose kernels it can call.

    Numba watches the first only, and would go on using an old copy of a callee from another file.
    """
    if function.__module__ not in _digests:
        imported = {
            value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
            for value in function.__globals__.values()
        }
        callees = "".join(digest for name, digest in sorted(_digests.items()) if name in imported)
        sources = Path(__file__).read_bytes() + Path(function.__code__.co_filename).read_bytes()
        _digests[function.__module__] = hashlib.sha256(sources + callees.encode()).hexdigest()[:16]
    return _digests[function.__module__]


@functools.cache
def _private_cache() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="course-kernels-", ignore_cleanup_errors=True)


@functools.cache
def _writable(folder: Path) -> Path:
    """Numba does not read a cache that it cannot write to. So a submission, or a hub's user, gets a copy."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return folder
    except OSError:
        copy = Path(_private_cache().name, folder.name)
    for path in folder.glob("*/*.nb[ic]"):
        (copy / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy / path.parent.name / path.name)
    return copy


def _compiled(function: Function, inline: Literal["never", "always"]) -> Function:
    import numba  # here, so that the grader can ask where the cache is without loading the compiler

    config: Any = numba.config
    previous = config.CACHE_DIR
    config.CACHE_DIR = str(_writable(cache_root() / _digest(function)))
    try:
        # Of the fast-math flags, "contract" alone keeps the meaning of NaN.
        compiler = numba.njit(cache=True, fastmath={"contract"}, error_model="numpy", inline=inline)
        return cast(Function, compiler(function))
    finally:
        config.CACHE_DIR = previous


def kernel(function: Function) -> Function:
    """Compile a loop over plain arrays. Division by zero gives inf or NaN, as in NumPy."""
    return _compiled(function, "never")


def inlined(function: Function) -> Function:
    """A kernel so small that calling it would cost more than its work."""
    return _compiled(function, "always")
