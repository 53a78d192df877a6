"""The worker's side: shut itself in, then run cells and call answers as the parent asks.

Importing this is the slow start of a worker. A fork server does it once; where there is none, each worker does.
The server never sees a submission or a mark, and so no worker has another's in its memory.
"""

import contextlib
import gc
import os
import pickle
import random
import signal
import sys
import tempfile
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

import numba
import numpy as np
import psutil
import sympy as sp

from course_lib.checks.exercise import leaned_on
from course_lib.grading import limits
from course_lib.grading.confine import confine, obstacle
from course_lib.grading.session import end_with_parent
from course_lib.grading.shell import Shell
from course_lib.grading.wire import pack_reply

# No module that has kernels: each must find out in the worker that the cache is closed to writing.
_COMMON = "asyncio ipywidgets matplotlib.pyplot numba.extending pandas scipy.optimize statistics"
_OURS = "checks.compare data explore.trainer numerics.optimise numerics.self_check"
for _name in (*_COMMON.split(), *(f"course_lib.{name}" for name in _OURS.split())):
    import_module(_name)
obstacle()  # loads Landlock and libseccomp
numba.njit(lambda: 0)()  # most of the time that loading a first kernel takes
sp.simplify(sp.tanh(sp.Symbol("x") + 1).diff())  # SymPy imports much of itself on first use
_SHELL = Shell.start()
_OUT_OF_MEMORY = pack_reply("memory")  # packed while there is still room
gc.freeze()  # a collection in a worker would otherwise copy every page


def serve(pipe: Any, scratch: Path, readable: list[Path] | None, memory: int) -> None:
    with contextlib.suppress(EOFError, OSError):  # the parent has gone
        try:
            _settle(pipe, scratch, memory)
            if readable is not None:
                confine(scratch, readable)
            end_with_parent()  # only now, since confinement binds one thread and those that it starts
        except Exception as error:
            return pipe.send_bytes(pack_reply("failed", _described(error)))
        pipe.send_bytes(pack_reply("ready"))
        while True:
            pipe.send_bytes(_reply(_SHELL, pipe.recv_bytes()))
    with contextlib.suppress(OSError, AttributeError):  # it leads no group yet, or this is Windows
        os.killpg(os.getpid(), signal.SIGKILL)


def _settle(pipe: Any, scratch: Path, memory: int) -> None:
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
        memory += getattr(psutil.Process().memory_info(), "data", limits.MEMORY)  # what the libraries took
        caps = {resource.RLIMIT_DATA: memory, resource.RLIMIT_FSIZE: limits.WRITTEN_FILE}
        for kind, cap in (caps | {resource.RLIMIT_CORE: 0}).items():
            with contextlib.suppress(ValueError, OSError):  # already lower, or unknown to macOS
                resource.setrlimit(kind, (cap, cap))


def _reply(shell: Shell, request: bytes) -> bytes:
    try:
        match pickle.loads(request):
            case ["run", source]:
                errors = [e for e in shell.run_source(source) if not isinstance(e, NotImplementedError)]
                return pack_reply("done", [": ".join(_described(error)) for error in errors[:1]])
            case ["modules", modules]:
                for name, source in modules.items():
                    Path(name).parent.mkdir(parents=True, exist_ok=True)
                    Path(f"{name}.py").write_text(source, encoding="utf-8", errors="replace")
            case ["rewind", name]:
                return pack_reply("done", value=shell.rewind(name))
            case ["finish"]:
                shell.run_postponed()
            case ["find", name]:
                answer = shell.user_ns.get(name)
                return pack_reply("done", leaned_on(answer)) if callable(answer) else pack_reply("missing")
            case ["call", name, args, kwargs, rules]:
                with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                    return pack_reply("done", value=rules.call(shell.user_ns[name], args, kwargs))
        return pack_reply("done")
    except NotImplementedError:
        return pack_reply("stub")
    except MemoryError:
        return _OUT_OF_MEMORY
    except BaseException as error:
        return pack_reply("raised", _described(error))


def _described(error: BaseException) -> list[str]:
    return [type(error).__name__, str(error)[:500]]
