"""Mark many submissions on all cores. Each result is saved at once, so none is worked out twice."""

import functools
import hashlib
import json
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from course_lib.checks.verdict import Verdict
from course_lib.grading.collect import spooled
from course_lib.grading.mark import Marks, Result, mark, warm_for
from course_lib.grading.submission import Unmarkable
from course_lib.grading.worker import no_imports_from_here
from course_lib.paths import PACKAGE


class Store(NamedTuple):
    """Saved marks, by the digest of a submission's code."""

    folder: Path
    conditions: str  # a digest of all else that marks depend on

    def path(self, digest: str) -> Path:
        return self.folder / f"{self.conditions[:16]}-{digest[:32]}.json"

    def load(self, digest: str) -> Marks | None:
        try:
            assignment, results, problems = json.loads(self.path(digest).read_bytes())
            return Marks(assignment, [Result(t, s, m, Verdict(*v)) for t, s, m, v in results], problems)
        except (OSError, TypeError, ValueError):  # never saved, or cut short by an interruption
            return None

    def save(self, digest: str, marks: Marks) -> None:
        self.path(digest).write_text(json.dumps(marks), encoding="ascii")


def open_store(folder: Path, timeout: float, confined: bool) -> Store:
    folder.mkdir(parents=True, exist_ok=True)
    libraries = [version(name) for name in ("numpy", "scipy", "sympy")]
    conditions = hashlib.sha256(repr((float(timeout), confined, sys.version, libraries)).encode())
    for part in ("checks", "data", "grading", "models", "numerics", "symbolic"):
        for path in sorted((PACKAGE / part).rglob("*.py")):
            conditions.update(path.read_bytes())
    return Store(folder, conditions.hexdigest())


def mark_all(
    digests: list[str], spool: Path, store: Store, timeout: float, confined: bool, workers: int | None = None
) -> dict[str, str]:
    """Mark these into the store. Return the cause for each one that could not be marked."""
    for digest in digests:
        warm_for(spooled(spool, digest).code())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    job = functools.partial(_mark_one, spool=spool, store=store, timeout=timeout, confined=confined)
    workers = min(workers or cores, len(digests), 60)  # Windows can wait on no more
    outcomes = _in_parallel(job, digests, workers) if workers > 1 else map(job, digests)
    bar = tqdm(outcomes, desc="Marking", total=len(digests), unit="file", leave=False, disable=not digests)
    return {digest: cause for digest, cause in bar if cause}


def _mark_one(digest: str, spool: Path, store: Store, timeout: float, confined: bool) -> tuple[str, str]:
    try:
        store.save(digest, mark(spooled(spool, digest), timeout, confined))
    except Unmarkable as cause:
        return digest, str(cause)
    except OSError:
        raise  # the machine's fault, which every other submission would meet too
    except Exception as error:
        return digest, f"The grader failed on this file ({type(error).__name__}: {error})."
    return digest, ""


def _in_parallel(
    job: Callable[[str], tuple[str, str]], digests: list[str], workers: int
) -> Iterator[tuple[str, str]]:
    """No job is queued behind those that run, so that Ctrl-C stops at once."""
    waiting = digests[::-1]
    running: set[Future[tuple[str, str]]] = set()
    spawn = multiprocessing.get_context("spawn")
    with no_imports_from_here(), ProcessPoolExecutor(workers, spawn, _prepare_process) as pool:
        try:
            while waiting or running:
                while waiting and len(running) < workers:
                    running.add(pool.submit(job, waiting.pop()))
                done, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        except BrokenProcessPool:
            raise OSError("One of the grader's processes was killed. Run it again to resume.") from None


def _prepare_process() -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threadpool_limits(1)
    threading.Thread(target=end_with_parent, daemon=True).start()
