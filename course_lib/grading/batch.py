"""Mark many submissions on all cores. Each result is saved at once, so none is worked out twice."""

import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from importlib.metadata import version
from multiprocessing.connection import wait
from typing import Any

from tqdm import tqdm

from course_lib.assignments import Assignment
from course_lib.grading.mark import NOT_FOUND, Conditions, Marks, mark
from course_lib.grading.record import Record, Work, digest_of
from course_lib.grading.session import end_with_parent, nothing_inherited
from course_lib.grading.submission import Submission, Unmarkable
from course_lib.paths import PACKAGE
from course_lib.warmup import warm_for

Job = tuple[str, Submission, Assignment, Conditions]
Outcome = tuple[str, Marks | Unmarkable | OSError]  # the last is the machine's fault


def mark_works(works: list[Work], task: Assignment, record: Record, terms: Conditions, anew: bool) -> int:
    """Mark the works that have no marks, or all of them `anew`. Return how many files were run."""
    everything = [sys.version, *map(version, ("numpy", "scipy", "sympy")), *terms[:3]]
    everything += [digest_of(path.read_bytes()) for path in (*PACKAGE.rglob("*.py"), *task.own_checks)]
    prefix = digest_of(sorted(map(str, everything)))[:16]  # of all that marks depend on, but the submission
    if not anew and any(work.marks and not work.marks.startswith(prefix) for work in works):
        record.warn(f"Marks for {task.name} from another version or --timeout stand until --regrade.")
    due = [work for work in works if anew or work.marked is None]
    keys = {work: prefix + digest_of(record.submission(work)[:3]) for work in due}
    new = {key: work for work, key in keys.items() if anew or not record.get(key)}

    def each_job() -> Iterator[Job]:
        for work in new.values():  # while the processes start
            warm_for(record.submission(work).sources())
        yield from ((key, record.submission(work), task, terms) for key, work in new.items())

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(terms.workers or cores, len(new), 60)  # Windows can wait on no more
    jobs, causes = each_job(), {}
    with closing(_in_parallel(jobs, workers) if workers > 1 else (_mark_one(*job) for job in jobs)) as done:
        for key, outcome in tqdm(done, "Marking", len(new), unit="file", leave=False, disable=not new):
            if isinstance(outcome, OSError):
                raise outcome
            if isinstance(outcome, Unmarkable):
                causes[key] = str(outcome)
            else:
                record.put(key, outcome)
    for work, key in keys.items():
        if key not in causes:
            work.marks = key
            marks = record.marks(work)
            work.marked, work.total = marks.score, marks.max_score
            lost = [r.verdict.name for r in marks.results if r.verdict.misconception == NOT_FOUND]
            work.missing = [f"Not found: {', '.join(lost)}."] * bool(lost)
            failures = [result.verdict for result in marks.results if result.public_only]
            work.fault = " ".join(f"Passes the public inputs only. {verdict!r}" for verdict in failures)
            if not work.doubt and {result.verdict.status for result in marks.results} == {"not started"}:
                work.fault = "Every answer in it still raises NotImplementedError."  # below starter code, say
        elif work.marked is None:
            work.fault = causes[key]
        else:
            record.warn(f"{work.who} keeps the mark for {work.assignment}. {causes[key]}")
    return len(new)


def _mark_one(key: str, submission: Submission, assignment: Assignment, conditions: Conditions) -> Outcome:
    try:
        return key, mark(submission, assignment.exercises, conditions)
    except (Unmarkable, OSError) as error:
        return key, error
    except Exception as error:
        return key, Unmarkable(f"The grader failed on this file ({type(error).__name__}: {error}).")


def _in_parallel(jobs: Iterator[Job], workers: int) -> Generator[Outcome, None, None]:
    """A pipe to each process, and no queue or thread that could wait for one that Ctrl-C has ended."""
    spawn = multiprocessing.get_context("spawn")
    processes = {}
    with tempfile.TemporaryDirectory(prefix="course-", ignore_cleanup_errors=True) as scratch:
        try:
            for _ in range(workers):
                ours, theirs = spawn.Pipe()
                processes[ours] = spawn.Process(target=_serve, args=(theirs, scratch))
                with theirs, nothing_inherited():
                    processes[ours].start()
            idle: list[Any] = list(processes)
            while (job := next(jobs, None)) or len(idle) < workers:
                if not (job and idle):
                    idle.append(wait(processes.keys() - idle)[0])
                    yield idle[-1].recv()
                if job:
                    idle.pop().send(job)
        except (EOFError, ConnectionError):
            raise OSError("One of the grader's processes was killed. Run it again to resume.") from None
        finally:
            for process in filter(lambda process: process.pid, processes.values()):
                process.kill()  # its worker ends with it
                process.join()


def _serve(pipe: Any, scratch: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tempfile.tempdir = scratch
    end_with_parent()
    with suppress(EOFError, ConnectionError):  # the parent has gone
        while True:
            pipe.send(_mark_one(*pipe.recv()))
