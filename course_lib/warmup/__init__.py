"""Fill the kernel cache. Each module here has a `warm()` that calls one model on a tiny input."""

import importlib
import multiprocessing
import os
import pkgutil
from concurrent.futures import ProcessPoolExecutor

from tqdm import tqdm


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def warm(name: str) -> None:
    """Compile one model's kernels, or load them if they are cached."""
    importlib.import_module(f"{__name__}.{name}").warm()


def warm_all() -> None:
    """Warm every model, on all cores."""
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 4), multiprocessing.get_context("spawn")) as pool:
        list(tqdm(pool.map(warm, names()), desc="Compiling kernels", total=len(names()), leave=False))
