"""Fill the kernel cache. Each warm-up imports its models itself, and calls them on a tiny input."""

import functools
import inspect
import multiprocessing
import os
import re
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import islice

import numpy as np
from tqdm import tqdm

from course_lib.paths import PACKAGE

_IMPORTED = re.compile(r"\bmodels(?:\.(\w+)| import (\([^)]{0,500}\)|.*))")
_WARMUPS: dict[str, Callable[[], None]] = {}


def names() -> list[str]:
    return list(_WARMUPS)


@functools.cache
def warm(name: str) -> None:
    """Compile one model's kernels, or load them if they are cached."""
    _WARMUPS[name]()


def warm_all() -> None:
    """Warm every model, on all cores."""
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 4), multiprocessing.get_context("spawn")) as pool:
        list(tqdm(pool.map(warm, names()), desc="Compiling kernels", total=len(names()), leave=False))


def warm_for(sources: list[str]) -> None:
    """Compile what this code may call, so that compiling never counts against its time limit."""
    for name in warmups_for("\n".join(sources)):
        warm(name)


def warmups_for(code: str) -> list[str]:
    """The warm-ups of the models that this code imports, and of those that they import."""
    imports = _imports()
    found: set[str] = set()
    new = _imported_by(code)
    while new := (imports.keys() & new) - found:
        found |= new
        new = set().union(*(imports[name] for name in new))
    return [name for name in names() if _warmed_by(name) & found]


def _imported_by(code: str) -> set[str]:
    return set(re.findall(r"\w+", " ".join(map(" ".join, _IMPORTED.findall(code)))))


@functools.cache
def _warmed_by(name: str) -> set[str]:
    return _imported_by(inspect.getsource(_WARMUPS[name]))


@functools.cache
def _imports() -> dict[str, set[str]]:
    """For each model, be it a file or a package, the models that it imports."""
    imports: dict[str, set[str]] = defaultdict(set)
    for path in (PACKAGE / "models").rglob("*.py"):
        model = path.relative_to(PACKAGE / "models").parts[0].removesuffix(".py")
        imports[model] |= _imported_by(path.read_text(encoding="utf-8"))
    return imports


def _warmup(function: Callable[[], None]) -> None:
    _WARMUPS[function.__name__.removeprefix("_")] = function


@_warmup
def _rnn() -> None:
    from course_lib.models import rnn
    from course_lib.numerics.results import quietly

    for gradient in (rnn.cost_and_gradient, rnn.backward, rnn.rtrl):
        gradient(rnn.init(1, 2, 1), np.zeros(3), np.zeros(3))
    with quietly():
        rnn.fit(np.arange(12.0), np.arange(12.0) % 5, 1, max_iter=3, progress=False)


@_warmup
def _arma() -> None:
    from course_lib.models import arma

    x = arma.simulate(arma.Model([0.5], [0.4], 1.0), 30)
    arma.loglik(arma.fit(x, p=1, q=1).model, x)


@_warmup
def _kalman() -> None:
    from course_lib.models import kalman
    from course_lib.numerics.results import quietly

    model = kalman.Model(A=0.5, B=1, Q=1, R=1, m0=0, P0=1)
    x = kalman.simulate(model, 5).x
    kalman.filter(model, x)
    kalman.sample(model, x)
    with quietly():
        kalman.fit(model, x, learn=("A", "Q"), max_iter=1)


@_warmup
def _hmm() -> None:
    from course_lib.models import hmm

    hmm.forward_backward(hmm.Model([1.0], [[1.0]]), [[0.0]])


@_warmup
def _neural_ode() -> None:
    from course_lib.models import neural_ode

    for fit in islice(neural_ode.train([0, 1, 2], [[1, 0], [0, 1], [-1, 0]]), 10):
        fit.predict([1, 0], [0, 1])


@_warmup
def _sde() -> None:
    from course_lib.models import fokker_planck, sde

    sde.simulate(lambda t, x: -x, lambda t, x: 1.0, 0.0, [0.0, 1.0])
    fokker_planck.density(lambda t, x: -x, lambda t, x: 1.0, 0.0, [0.0, 1.0], [-1.0, 0.0, 1.0])
    sde.extended_filter(lambda t, x: -x, 1.0, 1.0, 0.0, 1.0, [0.1], [0.5], observe=lambda x: x)


@_warmup
def _vgpa() -> None:
    from course_lib.models import vgpa

    model = vgpa.Model(lambda x: -x, D=1.0, R=1.0, mu0=0.0, Sigma0=1.0)
    vgpa.sample(vgpa.fit(model, [0.0, 1.0], [0.0, 1.0], dt=0.25, progress=False))


@_warmup
def _svise() -> None:
    from course_lib.models import dictionary, svise
    from course_lib.numerics.progress import final

    final(svise.train(range(8), [8, 6, 5, 3, 3, 2, 2, 1], 0.5, dictionary.polynomials("x", 1)))
