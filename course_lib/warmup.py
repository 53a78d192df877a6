"""Fill the kernel cache. A warm-up is handed the models that its arguments name, and calls them on a tiny input."""

import functools
import inspect
import multiprocessing
import os
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from itertools import islice
from types import ModuleType

import numpy as np
from tqdm import tqdm

from course_lib.numerics import networks, tape
from course_lib.numerics.progress import final
from course_lib.numerics.results import quietly
from course_lib.paths import PACKAGE

_IMPORTED = re.compile(r"\bmodels(?:\.(\w+)| import (\([^)]{0,500}\)|.*))")


@functools.cache
def warm(name: str) -> None:
    """Compile one model's kernels, or load them if they are cached."""
    models = inspect.signature(WARMUPS[name]).parameters
    with quietly():
        WARMUPS[name](*(import_module(f"course_lib.models.{model}") for model in models))


def warm_all() -> None:
    """Warm every model, on all cores."""
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 4), multiprocessing.get_context("spawn")) as pool:
        list(tqdm(pool.map(warm, WARMUPS), desc="Compiling kernels", total=len(WARMUPS), leave=False))


def warm_for(sources: list[str]) -> None:
    """Compile what this code may call, so that compiling never counts against its time limit."""
    for name in warmups_for("\n".join(sources)):
        warm(name)


def warmups_for(code: str) -> list[str]:
    """The warm-ups of the models that this code imports, and of those that they import."""
    found: set[str] = set()
    while new := set(re.findall(r"\w+", " ".join(map(" ".join, _IMPORTED.findall(code))))) - found:
        found |= new
        code = "\n".join(_source_of(model) for model in new)
    return [name for name, warmup in WARMUPS.items() if found & inspect.signature(warmup).parameters.keys()]


@functools.cache
def _source_of(model: str) -> str:
    """Of a file or a package; and nothing for a word that names neither."""
    paths = [*PACKAGE.glob(f"models/{model[:99]}.py"), *PACKAGE.glob(f"models/{model[:99]}/**/*.py")]
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def _rnn(rnn: ModuleType) -> None:
    for gradient in (rnn.cost_and_gradient, rnn.backward, rnn.rtrl):
        gradient(rnn.init(1, 2, 1), np.zeros(3), np.zeros(3))
    rnn.fit(np.arange(12.0), np.arange(12.0) % 5, 1, max_iter=3, progress=False)


def _arma(arma: ModuleType) -> None:
    x = arma.simulate(arma.Model([0.5], [0.4], 1.0), 30)
    arma.loglik(arma.fit(x, p=1, q=1).model, x)


def _kalman(kalman: ModuleType) -> None:
    model = kalman.Model(A=0.5, B=1, Q=1, R=1, m0=0, P0=1)
    x = kalman.simulate(model, 5).x
    kalman.filter(model, x)
    kalman.sample(model, x)
    kalman.fit(model, x, learn=("A", "Q"), max_iter=1)


def _hmm(hmm: ModuleType) -> None:
    hmm.forward_backward(hmm.Model([1.0], [[1.0]]), [[0.0]])


def _neural_ode(neural_ode: ModuleType) -> None:
    for fit in islice(neural_ode.train([0, 1, 2], [[1, 0], [0, 1], [-1, 0]]), 10):
        fit.predict([1, 0], [0, 1])
    tape.value_and_gradient(networks.apply, networks.init((1, 2, 1), np.random.default_rng(0)), [1.0])


def _sde(sde: ModuleType, fokker_planck: ModuleType) -> None:
    sde.simulate(lambda t, x: -x, lambda t, x: 1.0, 0.0, [0.0, 1.0])
    fokker_planck.density(lambda t, x: -x, lambda t, x: 1.0, 0.0, [0.0, 1.0], [-1.0, 0.0, 1.0])
    sde.extended_filter(lambda t, x: -x, 1.0, 1.0, 0.0, 1.0, [0.1], [0.5], observe=lambda x: x)


def _vgpa(vgpa: ModuleType) -> None:
    model = vgpa.Model(lambda x: -x, D=1.0, R=1.0, mu0=0.0, Sigma0=1.0)
    vgpa.sample(vgpa.fit(model, [0.0, 1.0], [0.0, 1.0], dt=0.25, progress=False))


def _svise(svise: ModuleType, dictionary: ModuleType) -> None:
    final(svise.train(range(8), [8, 6, 5, 3, 3, 2, 2, 1], 0.5, dictionary.polynomials("x", 1)))


def _latent_sde(latent_sde: ModuleType) -> None:
    series = latent_sde.prepare(np.arange(30), np.sin(np.arange(30)))
    latent_sde.cost_and_gradient(latent_sde.init(series), series, np.random.default_rng(0))


WARMUPS: dict[str, Callable[..., None]] = {
    warmup.__name__[1:]: warmup
    for warmup in (_rnn, _arma, _kalman, _hmm, _neural_ode, _sde, _vgpa, _svise, _latent_sde)
}
