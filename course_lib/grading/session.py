"""The parent's side of running a submission. The parent keeps the limits, as the worker is not trusted."""

import contextlib
import math
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from importlib import import_module
from multiprocessing import resource_tracker
from multiprocessing.connection import wait
from pathlib import Path
from types import ModuleType
from typing import Any

import psutil
from tqdm import tqdm

from course_lib.checks.exercise import raised
from course_lib.checks.own_work import Rules
from course_lib.checks.verdict import Mistake
from course_lib.grading import confine, limits
from course_lib.grading.submission import Submission, Unmarkable
from course_lib.grading.wire import Reply, pack_request, unpack_reply
from course_lib.numerics.jit import cache_root

START_METHOD = "spawn" if sys.platform in ("win32", "darwin") else "forkserver"  # NumPy cannot fork on macOS
_PASSED_ON = re.compile(
    "PATH|HOME|LANG|LC_.*|TMPDIR|TEMP|TMP|PYTHON.*|NUMBA_.*|MPLCONFIGDIR|XDG_CACHE_HOME|LD_LIBRARY_PATH"
    "|SYSTEMROOT|WINDIR|USERPROFILE|(LOCAL)?APPDATA|PROCESSOR_.*"
)
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_UNKNOWN = (psutil.Error, OSError)  # what psutil raises of a process that ends while it looks
# On macOS and from Python 3.14, tqdm's own lock starts a Python that imports from the working folder.
tqdm.set_lock(threading.RLock())


class Stopped(Mistake):
    """The worker is gone. `cause` is a short fixed phrase; `what` completes "Your function ..."."""

    def __init__(self, cause: str, what: str) -> None:
        super().__init__(cause, f"Your function {what}.")
        self.what = what


class Session:
    """A submission that has been run, whose functions can be called. It outlives the workers that it kills."""

    def __init__(self, submission: Submission, timeout: float, confined: bool) -> None:
        self.problems: dict[int, str] = {}  # what went wrong in a cell, by its number
        self.rules = Rules()  # what the function that is being judged may not call
        runs = {cell.number: ("run", cell.source) for cell in submission.cells if cell.is_code}
        self._requests: dict[int, Any] = {-1: ("modules", submission.modules), **runs, 0: ("finish",)}
        self._timeout, self._confined = timeout, confined
        self._deadline = math.inf
        self._worker: _Worker | None = None

    def leaned_on(self, name: str) -> list[str] | None:
        """The globals that the function of this name reads, or None if there is no such function."""
        status, words, _ = self._ask("find", name)
        return None if status == "missing" else words if status == "done" else []

    def rewind(self, name: str) -> bool:
        """Put the globals as they stood at this function's check, or for "" as at the end. Say if they differ."""
        return self._ask("rewind", name)[2] is True

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call the student's function. A stub raises NotImplementedError, and any other failure a Mistake."""
        match self._ask("call", name, args, kwargs, self.rules):
            case "done", _, value:
                return value
            case "stub", _, _:
                raise NotImplementedError
            case "raised", [kind, message], _:
                raise raised(kind[:80], message, args)
        raise Mistake("unusable result", "Your function disturbed the process that runs it.")

    def require_time(self) -> None:
        if time.monotonic() > self._deadline:
            total = limits.TIMEOUTS * self._timeout
            raise Unmarkable(f"It ran for over {total:g} seconds in all. A larger --timeout allows more.")

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None

    def start(self) -> None:
        """Run the cells, unless a worker has. If one kills the worker, start again without it."""
        while not self._worker:
            self._worker = _Worker(self._timeout, self._confined)
            self._worker.start()
            self._deadline = min(self._deadline, time.monotonic() + limits.TIMEOUTS * self._timeout)
            for number, request in list(self._requests.items()):
                try:
                    _, errors, _ = self._ask(*request)
                except Mistake as error:
                    what = error.what if isinstance(error, Stopped) else "disturbed the process that runs it"
                    if number > 0:
                        self.problems[number] = f"Cell {number} {what}, and was skipped."
                    del self._requests[number]
                    break
                if errors and number > 0:
                    self.problems[number] = f"Cell {number} raised {': '.join(errors)}"

    def _ask(self, *request: Any) -> Reply:
        self.start()
        assert self._worker
        self.require_time()
        try:
            return self._worker.ask(*request)
        except Mistake:
            self.close()  # it is gone, or its pipe may be out of step
            raise


class _Worker:
    def __init__(self, timeout: float, confined: bool) -> None:
        self._timeout, self._deadline, self._confined = timeout, math.inf, confined
        self._fate: tuple[str, str] | None = None
        self._too_much = "out of memory", f"needed more than {limits.MEMORY // limits.MB} MB of memory"
        self._libraries = math.inf  # the memory that it holds before any cell has run
        self._scratch = tempfile.TemporaryDirectory(prefix="course-scratch-", ignore_cleanup_errors=True)
        context: Any = multiprocessing.get_context(START_METHOD)
        if START_METHOD == "forkserver":
            context.set_forkserver_preload(["course_lib.grading.child"])
        self._pipe, self._theirs = context.Pipe()
        readable = confine.readable() if confined else None
        arguments = self._theirs, Path(self._scratch.name), readable, limits.MEMORY
        self._process = context.Process(target=_serve, args=arguments)
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def start(self) -> None:
        with self._theirs, nothing_inherited():
            self._process.start()
            self._watcher.start()
        try:
            status, words, _ = unpack_reply(self._pipe.recv_bytes(), {})
        except (EOFError, OSError):
            status, words = "failed", ["it ended at once"]
        if status != "ready":
            raise OSError(f"The process that runs a submission could not start: {': '.join(words)}.")
        self._libraries = _memory(self._family(children=False)) or limits.MEMORY

    def ask(self, *request: Any) -> Reply:
        """Send a request, and return the reply's status, words and value; or raise Stopped."""
        packed, symbols = pack_request(request)
        self._deadline = time.monotonic() + self._timeout
        try:
            self._pipe.send_bytes(packed)
            reply = self._pipe.recv_bytes(limits.RESULT)
        except (EOFError, OSError) as error:
            if "bad message length" in str(error):
                raise Stopped("result too large", "returned far more than the statement asks for") from None
            raise Stopped(*self._fate or ("crash", "crashed Python or made it exit")) from None
        finally:
            self._deadline = math.inf
        status, words, value = unpack_reply(reply, symbols)
        if status == "memory":  # what it took may still be held, and would starve the other answers
            raise Stopped(*self._too_much)
        return status, words, value

    def close(self) -> None:
        if self._watcher.ident:  # it may have been interrupted before it started
            self._kill()
            self._watcher.join()
            self._process.join()
            self._process.close()
        self._pipe.close()
        with contextlib.suppress(RecursionError):  # folders nested without end
            self._scratch.cleanup()

    def _watch(self) -> None:
        """Kill the worker when it passes a limit, which also ends any wait on its pipe."""
        while not self._fate and not wait([self._process.sentinel], 0.2):
            family = self._family()
            if time.monotonic() > self._deadline:
                self._fate = "too slow", f"did not finish within {self._timeout:g} seconds"
            elif len(family) > limits.PROCESSES:
                self._fate = "too many processes", f"started more than {limits.PROCESSES} processes"
            elif _memory(family) > self._libraries + limits.MEMORY:
                self._fate = self._too_much
        self._kill()

    def _family(self, children: bool = True) -> list[psutil.Process]:
        with contextlib.suppress(*_UNKNOWN):  # finding children takes a look at every process of the machine
            worker = psutil.Process(self._process.pid)
            return [worker, *(worker.children(recursive=True) if children else ())]
        return []

    def _kill(self) -> None:
        family = [] if wait([self._process.sentinel], 0) else self._family(children=not self._confined)
        with contextlib.suppress(OSError, AttributeError):  # it has ended, or this is Windows
            os.killpg(self._process.pid, signal.SIGKILL)
        for process in family:  # on Windows, and those that left the group of an unconfined worker
            with contextlib.suppress(*_UNKNOWN):
                process.kill()


def _memory(family: list[psutil.Process]) -> int:
    total = 0
    for process in family:
        with contextlib.suppress(*_UNKNOWN):
            # Forked processes share most of their pages; counting those once is slower.
            usage = process.memory_full_info() if len(family) > 1 else process.memory_info()
            total += getattr(usage, "pss", usage.rss)
    return total


def end_with_parent() -> None:
    """From now on this process, and its group if it leads one, ends when the process that started it does."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        with contextlib.suppress(OSError, AttributeError):  # it leads no group, or this is Windows
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _serve(*arguments: Any) -> None:
    import_module("course_lib.grading.child").serve(*arguments)  # here, so that the parent need not import it


@contextlib.contextmanager
def nothing_inherited() -> Iterator[None]:
    """Start a process without our environment variables, which may be secrets, our main script, or our Ctrl-C.

    Clearing them in the worker would be too late: they would still be in its memory. Nor does it look for
    modules in the working folder, where a student's numpy.py may lie.
    """
    variables = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    variables |= dict.fromkeys(_THREADS, "1") | {"NUMBA_CACHE_DIR": str(cache_root().resolve())}
    variables |= {"COURSE_MODE": "grading", "MPLBACKEND": "agg", "PYTHONHASHSEED": "0", "PYTHONSAFEPATH": "1"}
    with contextlib.ExitStack() as undo:
        undo.callback(os.environ.update, dict(os.environ))
        undo.callback(os.environ.clear)
        os.environ.clear()
        os.environ.update(variables)
        undo.callback(sys.modules.update, __main__=sys.modules["__main__"])
        sys.modules["__main__"] = ModuleType("__main__")
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # first, since starting it lifts the mask
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
