"""Shut a worker in, on Linux. Landlock guards files and processes; seccomp closes what it leaves open."""

import ctypes
import errno
import functools
import os
import site
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

from course_lib.numerics.jit import cache_root
from course_lib.paths import checkout

_SYSTEM = (
    "/bin /lib /lib64 /usr/bin /usr/lib /usr/lib64 /usr/local/lib /usr/share/fonts /usr/share/zoneinfo "
    "/etc/ld.so.cache /etc/localtime /dev/urandom /proc/cpuinfo /proc/meminfo /sys/devices/system/cpu"
)
# Only recent kernels let Landlock close UDP and Unix sockets, and the fork server listens on one of those.
_REFUSED = (
    "socket connect bind sendmsg sendmmsg io_uring_setup keyctl add_key request_key "
    "shmget shmat shmctl msgget msgsnd msgrcv msgctl semget semctl mq_open mq_unlink"
)
# These report success and do nothing: no child leaves the process group, and no file's metadata changes.
_IGNORED = (
    "setsid setpgid chmod fchmod fchmodat chown fchown lchown fchownat utime utimes utimensat futimesat "
    "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr setpriority sched_setaffinity"
)
_IGNORED_BY_NUMBER = (452, 463, 466, 469)  # too new to name: fchmodat2, {set,remove}xattrat, file_setattr
_SIGNALS = "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal"
_REFUSED_BEFORE_ABI = {3: "truncate", 6: _SIGNALS}
_resolved = functools.cache(Path.resolve)  # the same paths, for every submission


class _Condition(ctypes.Structure):
    """libseccomp's scmp_arg_cmp."""

    _fields_ = [("argument", ctypes.c_uint), ("comparison", ctypes.c_int), ("values", ctypes.c_uint64 * 2)]


@functools.cache
def obstacle() -> str:
    """Why this machine cannot confine a submission, or nothing if it can."""
    if sys.platform != "linux":
        return "confinement needs Linux"
    try:
        import landlockpy

        ctypes.CDLL("libseccomp.so.2")
        return "" if landlockpy.supported() else "this kernel has no Landlock (Linux 5.13 or newer has)"
    except (ImportError, OSError) as error:
        return f"Landlock or libseccomp is not available ({error})"


def readable() -> list[Path]:
    """The programs, libraries and compiled kernels. Never a whole prefix, which may hold anything."""
    prefixes = {sys.prefix, sys.base_prefix}
    paths = [Path(prefix, part) for prefix in prefixes for part in ("bin", "lib", "lib64", "pyvenv.cfg")]
    paths += map(Path, [*_SYSTEM.split(), *site.getsitepackages(), sysconfig.get_path("stdlib")])
    paths += [folder for folder in map(Path, sys.path) if folder.name in ("site-packages", "dist-packages")]
    for file in _libraries():  # wherever they were installed, or are linked from
        paths += [file.parent, file.resolve().parent]
        paths += [file.parents[1]] if file.parent.name == "numpy" else []  # the folder of all the packages
    return sorted({_resolved(path) for path in {*paths, cache_root().absolute()} if path.exists()})


@functools.cache
def _libraries() -> list[Path]:
    specs = map(find_spec, ("course_lib", "json", "matplotlib", "numba", "numpy", "pandas", "scipy", "sympy"))
    return [Path(spec.origin) for spec in specs if spec and spec.origin]


def require(*private: Path) -> None:
    """Stop, unless a submission can be kept from these paths, the solutions and the home folder."""
    if obstacle():
        raise OSError(
            f"Submissions cannot be confined here: {obstacle()}. Grade on a Linux machine, or use "
            "`course export gradescope`, or pass --unconfined to let students' code do all that you can do."
        )
    folders = readable()
    for path in filter(None, (*private, checkout(), Path.home())):
        for folder in folders:
            if path.resolve().is_relative_to(folder):
                raise OSError(f"{path} lies in {folder}, which submissions can read. Move it elsewhere.")


def confine(scratch: Path, folders: list[Path]) -> None:
    """From now on this process and its children read only `folders`, and write only in `scratch`."""
    from landlockpy import AccessFS, Ruleset, Scope

    read = AccessFS.READ_FILE | AccessFS.EXECUTE
    libraries = _libraries()
    with Ruleset(scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET) as rules:
        for path in folders:
            rules.allow_path(path, read | AccessFS.READ_DIR if path.is_dir() else read)
        rules.allow_path(os.devnull, AccessFS.READ_FILE | AccessFS.WRITE_FILE)
        rules.allow_path(scratch, rules.handled_fs & ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK))
        rules.restrict()
        _drop_capabilities()
        _filter_system_calls(rules.abi_version)
    for file in libraries:  # one that is out of reach would cost every student the answers that import it
        try:
            file.open("rb").close()
        except OSError:
            raise OSError(f"it cannot read {file}. Install on a Linux disk, or pass --unconfined") from None


def _drop_capabilities() -> None:
    """Root keeps one power, to pass file permissions, as the environment may be another user's."""
    libc, header, sets = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    dac_override = 1 << 1
    _succeed(libc.capget(header, sets))
    _succeed(libc.capset(header, (ctypes.c_uint32 * 6)(sets[0] & dac_override, sets[1] & dac_override)))


def _filter_system_calls(abi: int) -> None:
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    allow, answer_with, differs = 0x7FFF0000, 0x00050000, 1  # a condition's values are zero unless given
    rules = ctypes.c_void_p(seccomp.seccomp_init(allow))

    def number(name: str) -> int:
        return seccomp.seccomp_syscall_resolve_name(name.encode())

    def answer(call: int, code: int, *conditions: _Condition) -> None:
        array = (_Condition * len(conditions))(*conditions)
        _succeed(seccomp.seccomp_rule_add_array(rules, answer_with | code, call, len(array), array))

    older = [names for first, names in _REFUSED_BEFORE_ABI.items() if abi < first]
    for name in " ".join([_REFUSED, *older]).split():
        answer(number(name), errno.EACCES)
    for call in (*map(number, _IGNORED.split()), *_IGNORED_BY_NUMBER):
        answer(call, 0)
    answer(number("sendto"), errno.EACCES, _Condition(4, differs))  # with an address
    answer(number("prlimit64"), errno.EACCES, _Condition(0, differs))  # of another process
    _succeed(seccomp.seccomp_load(rules))


def _succeed(status: int) -> None:
    if status:
        raise OSError(f"the kernel refused a step of confinement (status {status})")
