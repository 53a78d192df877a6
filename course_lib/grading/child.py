"""The worker's side: shut itself in, then run cells and call answers as the parent asks."""

import contextlib
import multiprocessing
import os
import pickle
import random
import signal
import sys
import tempfile
import threading
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from course_lib.checks.exercise import leaned_on
from course_lib.grading import limits
from course_lib.grading.confine import confine
from course_lib.grading.shell import Shell
from course_lib.grading.wire import pack_reply


def serve(shell: Shell, pipe: Any, scratch: Path, readable: list[Path] | None) -> None:
    try:
        _settle(pipe, scratch)
        if readable is not None:
            confine(scratch, readable)
        # Only now, since confinement binds one thread and those that it starts.
        threading.Thread(target=_end_with_parent, daemon=True).start()
    except Exception as error:
        pipe.send_bytes(pack_reply("failed", _described(error)))
        return
    pipe.send_bytes(pack_reply("ready"))
    with contextlib.suppress(EOFError, OSError):
        while True:
            pipe.send_bytes(_reply(shell, pipe.recv_bytes()))
    _end()


def _settle(pipe: Any, scratch: Path) -> None:
    """An empty folder, no terminal, and the same random numbers each time."""
    os.chdir(scratch)
    sys.path.append(str(scratch))
    os.environ.update(dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"), str(scratch)))
    tempfile.tempdir = None
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    sys.stdout = sys.stderr = os.fdopen(nowhere, "w", encoding="utf-8", errors="replace")
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    if sys.platform != "win32":
        import resource

        os.setsid()  # the parent ends the whole process group
        os.set_inheritable(pipe.fileno(), False)
        os.register_at_fork(after_in_child=pipe.close)
        caps = {resource.RLIMIT_DATA: limits.MEMORY, resource.RLIMIT_FSIZE: limits.WRITTEN_FILE}
        for kind, cap in (caps | {resource.RLIMIT_CORE: 0}).items():
            with contextlib.suppress(ValueError, OSError):  # already lower, or unknown to macOS
                resource.setrlimit(kind, (cap, cap))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    _end()


def _end() -> None:
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _reply(shell: Shell, request: bytes) -> bytes:
    try:
        match pickle.loads(request):
            case ["run", source]:
                errors = [e for e in shell.run_source(source) if not isinstance(e, NotImplementedError)]
                return pack_reply("done", [": ".join(_described(error)) for error in errors[:1]])
            case ["finish"]:
                shell.run_postponed()
            case ["find", name]:
                answer = shell.user_ns.get(name)
                return pack_reply("done", leaned_on(answer)) if callable(answer) else pack_reply("missing")
            case ["call", name, args, kwargs]:
                with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                    return pack_reply("done", value=shell.user_ns[name](*args, **kwargs))
        return pack_reply("done")
    except NotImplementedError:
        return pack_reply("stub")
    except MemoryError:
        return _OUT_OF_MEMORY
    except BaseException as error:
        return pack_reply("raised", _described(error))


_OUT_OF_MEMORY = pack_reply("memory")  # packed while there is still room


def _described(error: BaseException) -> list[str]:
    return [type(error).__name__, str(error)[:500]]
