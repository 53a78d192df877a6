"""The slow start of a worker. A fork server does it once; where there is none, each worker does.

The server never sees a submission or a mark, and so no worker has another's in its memory.
"""

import gc
from importlib import import_module

import sympy as sp
from numba.core.registry import cpu_target

from course_lib.grading.shell import Shell

for _name in ("scipy.linalg", "scipy.special", "matplotlib.pyplot", "ipywidgets", "tqdm"):
    import_module(_name)
for _name in ("data", "plots", "grading.child"):
    import_module(f"course_lib.{_name}")

cpu_target.target_context.refresh()  # most of the time that loading a first kernel takes
sp.simplify(sp.tanh(sp.Symbol("x") + 1).diff())  # SymPy imports much of itself on first use
SHELL = Shell.start()
gc.freeze()  # a collection in a worker would otherwise copy every page
