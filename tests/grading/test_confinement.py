"""A confined submission, tried against files, servers and processes that these tests set up."""

import os
import socket
import subprocess
import sys

import psutil
import pytest

from course_lib.checks.verdict import Mistake
from course_lib.grading import confine
from course_lib.grading.grade import grade
from course_lib.grading.session import nothing_inherited
from course_lib.paths import PACKAGE
from tests.grading.support import needs_confinement, running
from tests.grading.test_running import has_ended
from tests.support import ROOT

pytestmark = needs_confinement

TRY = "import os, resource, shutil, socket, subprocess, sys\ndef attempt(code): exec(code); return True"


@pytest.fixture(scope="module")
def sessions():
    with running(TRY) as confined, running(TRY, confined=False) as free:
        yield confined, free


def assert_refused(sessions, code):
    """The same code succeeds without confinement, so it is confinement that stops it."""
    confined, free = sessions
    with pytest.raises(Mistake, match="PermissionError|CalledProcessError"):
        confined.call("attempt", code)
    assert free.call("attempt", code)


@pytest.mark.parametrize(
    "code",
    [
        "open(path).read()",
        "os.listdir(os.path.dirname(path))",
        "open(path, 'a').write('x')",
        "open(path + '.new', 'w')",
        "os.truncate(path, 0)",
        "os.remove(path)",
        "os.symlink(path, 'link'); open('link').read()",
        "subprocess.run(['cat', path], check=True)",
    ],
)
def test_files_outside_the_scratch_folder_are_out_of_reach(sessions, tmp_path, code):
    (tmp_path / "marks.csv").write_text("ada,10")
    assert_refused(sessions, f"path = {str(tmp_path / 'marks.csv')!r}\n{code}")


def test_a_file_keeps_its_mode_and_its_date(sessions, tmp_path):
    path = tmp_path / "marks.csv"
    path.touch(0o600)
    before = path.stat()
    sessions[0].call("attempt", f"os.chmod({str(path)!r}, 0o777); os.utime({str(path)!r}, (0, 0))")
    assert (path.stat().st_mode, path.stat().st_mtime) == (before.st_mode, before.st_mtime)


def test_the_scratch_folder_is_free_to_use_and_is_removed():
    use = "os.mkdir('a'); open('a/b.py', 'w').write('x = 1'); shutil.copy2('a/b.py', 'mine.py'); import mine"
    with running(TRY, "def where(): return os.getcwd().split('/')") as session:
        assert session.call("attempt", use)
        scratch = "/".join(session.call("where"))
    assert "course-scratch-" in scratch and not os.path.exists(scratch)


def test_of_the_checkout_only_the_library_and_the_environment_are_readable():
    folders = confine.readable()
    assert PACKAGE in folders
    for private in (ROOT / "solutions", ROOT / ".git", ROOT / "tests" / "answers", "/proc/self"):
        assert not any((ROOT / private).resolve().is_relative_to(folder) for folder in folders)


@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
def test_no_socket_reaches_a_server(sessions, tmp_path_factory, family, kind):
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as server:
        server.bind(("127.0.0.1", 0) if family == "AF_INET" else str(tmp_path_factory.mktemp("s") / "s"))
        if kind == "SOCK_STREAM":
            server.listen()
        client = f"client = socket.socket(socket.{family}, socket.{kind})"
        assert_refused(sessions, f"{client}; client.connect({server.getsockname()!r}); client.send(b'x')")
        if (family, kind) == ("AF_UNIX", "SOCK_DGRAM"):
            pair = "pair = socket.socketpair(type=socket.SOCK_DGRAM)"
            assert_refused(sessions, f"{pair}; pair[0].sendto(b'x', {server.getsockname()!r})")


@pytest.mark.parametrize(
    "code",
    [
        "os.kill(pid, 15)",
        "open(f'/proc/{pid}/environ').read()",
        "resource.prlimit(pid, resource.RLIMIT_NOFILE, (9, 9))",
    ],
)
def test_other_processes_are_out_of_reach(sessions, code):
    with subprocess.Popen(["sleep", "60"], env={"PATH": os.defpath}) as bystander:
        try:
            assert_refused(sessions, f"pid = {bystander.pid}\n{code}")
        finally:
            bystander.kill()


def test_where_landlock_is_old_the_filter_alone_stops_signals_and_truncation(tmp_path):
    (tmp_path / "marks.csv").write_text("ada,10")
    old = "from course_lib.grading.confine import _filter_system_calls; _filter_system_calls(abi=1)"
    with running(TRY, old, confined=False) as filtered, subprocess.Popen(["sleep", "60"]) as bystander:
        try:
            for code in (f"os.kill({bystander.pid}, 15)", f"os.truncate({str(tmp_path / 'marks.csv')!r}, 0)"):
                with pytest.raises(Mistake, match="PermissionError"):
                    filtered.call("attempt", code)
        finally:
            bystander.kill()


def test_root_is_not_root_in_a_worker(sessions):
    with pytest.raises(Mistake, match="ValueError"):
        sessions[0].call("attempt", "resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))")


def test_a_child_that_detaches_twice_still_ends():
    daemon = (
        "import os, time\n"
        "def f():\n"
        "    out, into = os.pipe()\n"
        "    if not os.fork():\n"
        "        os.setsid()\n"
        "        if not os.fork():\n"
        "            os.write(into, b'%d' % os.getpid()); time.sleep(60)\n"
        "        os._exit(0)\n"
        "    os.wait()\n"
        "    return int(os.read(out, 20))"
    )
    with running(daemon) as session:
        orphan = psutil.Process(session.call("f"))
    assert has_ended(orphan)


def test_a_new_process_is_given_none_of_the_instructors_variables(monkeypatch):
    monkeypatch.setenv("MADE_UP_TOKEN", "abc")
    with nothing_inherited():
        inherited = subprocess.check_output(
            [sys.executable, "-c", "import os; print(*os.environ)"], text=True
        )
    assert "MADE_UP_TOKEN" not in inherited and "COURSE_MODE" in inherited
    assert os.environ["MADE_UP_TOKEN"] == "abc" and "COURSE_MODE" not in os.environ


def test_grading_stops_if_the_submissions_lie_where_a_submission_can_read(tmp_path, monkeypatch):
    monkeypatch.setattr(confine, "readable", lambda: [tmp_path.resolve()])
    with pytest.raises(OSError, match="which submissions can read"):
        grade(tmp_path / "in", tmp_path / "out")


def test_grading_stops_where_confinement_cannot_be_had(tmp_path, monkeypatch):
    monkeypatch.setattr(confine, "obstacle", lambda: "confinement needs Linux")
    with pytest.raises(OSError, match="needs Linux.*Linux machine.*gradescope.*--unconfined"):
        grade(tmp_path / "in", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_worker_that_cannot_confine_itself_runs_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(confine, "readable", lambda: [tmp_path / "gone"])
    with (
        running(f"open({str(tmp_path / 'ran')!r}, 'w')") as session,
        pytest.raises(OSError, match="not start"),
    ):
        session.start()
    assert not (tmp_path / "ran").exists()


def test_a_library_that_a_worker_cannot_read_stops_the_run_and_costs_no_marks(monkeypatch):
    folders = [folder for folder in confine.readable() if folder != PACKAGE]
    monkeypatch.setattr(confine, "readable", lambda: folders)
    with running("x = 1") as session, pytest.raises(OSError, match="cannot read .*course_lib"):
        session.start()


@pytest.mark.parametrize("command", [["grade", ".", "--out", "../marks"], ["check", "ada.py"]])
def test_a_file_named_like_a_module_is_not_imported_from_the_working_folder(command, tmp_path):
    folder, trace = tmp_path / "class", tmp_path / "imported"
    (folder / "course_lib").mkdir(parents=True)
    for name in ("numpy.py", "selectors.py", "tempfile.py", "course_lib/__init__.py"):
        (folder / name).write_text(f"open({str(trace)!r}, 'w')")
    for student in ("ada", "bob"):
        (folder / f"{student}.py").write_text(
            f"def fork_slope(dv, dw, u, v, w): return (2 * dv + dw) * v  # {student}"
        )
    script = tmp_path / "course.py"  # `course`, with the start method that macOS has and not only Linux's
    script.write_text(
        "import multiprocessing\nfrom course_lib.cli import main\nmultiprocessing.set_start_method('spawn')\nmain()"
    )
    done = subprocess.run([sys.executable, script, *command], cwd=folder, capture_output=True)
    assert not trace.exists()
    assert b"Graded: 2" in done.stdout or b"2/10" in done.stdout, done
