"""The slow start of a worker. A fork server does it once; where there is none, each worker does.

The server never sees a submission or a mark, and so no worker has another's in its memory.
"""

import gc
from importlib import import_module

import numba
import sympy as sp

from course_lib.grading.shell import Shell

# No module that has kernels: each must find out in the worker that the cache is closed to writing.
for _name in ("scipy.linalg", "scipy.special", "matplotlib.pyplot", "ipywidgets", "pandas", "tqdm"):
    import_module(_name)
import_module("course_lib.grading.child")

numba.njit(lambda: 0)()  # most of the time that loading a first kernel takes
sp.simplify(sp.tanh(sp.Symbol("x") + 1).diff())  # SymPy imports much of itself on first use
SHELL = Shell.start()
gc.freeze()  # a collection in a worker would otherwise copy every page
