"""python -m benchmarks.discovery [FILE [METHOD ...]]: equation discovery on Course and Nair's benchmark.

Each fit adds a line to FILE, and fits that are already there are skipped, so a run can be stopped and resumed.
Then the tables are printed. The default FILE holds the recorded results that lesson 14 draws: name a new one
to measure afresh. pysindy gets the best of its settings on each draw, chosen with the truth in hand.
"""

import os

os.environ |= dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")

import itertools  # noqa: E402
import sys  # noqa: E402
import time  # noqa: E402
import warnings  # noqa: E402
from pathlib import Path  # noqa: E402

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402

from benchmarks.discovery_cases import CASES, draw, score  # noqa: E402
from course_lib.models import svise  # noqa: E402
from course_lib.plots.unknown_equations import AUTHORS, RECORDED  # noqa: E402

DRAWS = 20
THRESHOLDS = (0.01, 0.03, 0.05, 0.1, 0.3, 0.5)


def ours(t, y, sigma, xi, theta):
    fit = svise.fit(t, y, sigma, xi, order=len(theta) // y.shape[1], progress=False)
    return fit.theta, not fit.message.startswith("Converged")


def _best_regression(problems, theta):
    """The STLSQ fit with the fewest wrong terms, and then the least error, over pairs (terms, slopes)."""
    from pysindy import STLSQ

    fits = [
        STLSQ(threshold, alpha).fit(np.asarray(terms), np.asarray(slopes)).coef_
        for (terms, slopes), threshold, alpha in itertools.product(problems, THRESHOLDS, (1e-6, 0.05))
    ]
    return min(fits, key=lambda found: score(found, theta)), False


def differences(t, y, sigma, xi, theta):
    """Plain differences, and Savitzky-Golay smoothing over two windows."""
    import pysindy as ps

    problems = [(xi.values(y), ps.FiniteDifference()(y, t))]
    for window in (5, 7) if len(t) < 100 else (31, 101):
        method = ps.SmoothedFiniteDifference(smoother_kws={"window_length": window, "polyorder": 3})
        slopes = method(y, t)
        problems.append((xi.values(method.smoothed_x_), slopes))
    return _best_regression(problems, theta)


def weak(t, y, sigma, xi, theta):
    """The weak form on 200 windows, of three widths. pysindy orders the monomials as we do."""
    import pysindy as ps

    problems = []
    for share in (5, 8, 12) if len(t) < 100 else (10, 20, 60):
        np.random.seed(0)  # noqa: NPY002 - pysindy draws its windows from the global generator
        library = ps.WeakPDELibrary(ps.PolynomialLibrary(5), spatiotemporal_grid=t, K=200, H_xt=t[-1] / share)
        problems.append(
            (
                library.fit_transform(y),
                library.convert_u_dot_integral(ps.AxesArray(y, {"ax_time": 0, "ax_coord": 1})),
            )
        )
    return _best_regression(problems, theta)


METHODS = {"svise": ours, "pysindy": differences, "pysindy weak": weak}


def run(path, methods):
    if not path.exists():
        path.write_text("method,system,kind,seed,wrong,error,warned,seconds\n")
    done = set(pd.read_csv(path).iloc[:, :4].itertuples(index=False, name=None))
    warm = set()
    for seed, method, (name, kind) in itertools.product(range(DRAWS), methods, CASES):
        if (method, name, kind, seed) in done or (kind == "positions" and method != "svise"):
            continue
        case = draw(name, kind, seed)
        with warnings.catch_warnings(action="ignore"):
            if method not in warm:  # imports and compilation are not timed
                warm.add(method)
                METHODS[method](*draw("linear", "sparse", DRAWS))
            start = time.process_time()
            found, warned = METHODS[method](*case)
        seconds, (wrong, error) = time.process_time() - start, score(found, case[-1])
        with path.open("a") as file:
            print(
                method,
                name,
                kind,
                seed,
                wrong,
                f"{error:.4f}",
                int(warned),
                f"{seconds:.2f}",
                sep=",",
                file=file,
            )


def report(path):
    fits = pd.read_csv(path)
    print(
        "| Case | Draws | Exact | Warned | CPU s | svise | Authors | pysindy | pysindy weak |",
        "|---" * 9 + "|",
        sep="\n",
    )
    for name, kind in CASES:
        case = fits[(fits.system == name) & (fits.kind == kind)]
        own, *peers = (case[case.method == method] for method in METHODS)
        cells = [
            f"{one.wrong.mean():.1f} / {one.error.median():.3f}" if len(one) else "" for one in (own, *peers)
        ]
        authors = "{} / {:.2f}".format(*AUTHORS[name, kind]) if (name, kind) in AUTHORS else ""
        counts = len(own), (own.wrong == 0).sum(), own.warned.sum(), f"{own.seconds.median():.1f}"
        print(f"| {name}, {kind}", *counts, cells[0], authors, *cells[1:], sep=" | ", end=" |\n")
    own = fits[(fits.method == "svise") & (fits.kind != "positions")]
    exact, far = own[own.wrong == 0], own[own.error > 0.5]
    print("\nThe last four columns: mean number of terms missed or invented / median relative error.")
    print(f"Exact terms in {(own.wrong[own.kind == 'sparse'] == 0).mean():.0%} of the sparse draws.")
    print(f"Warned: {far.warned.sum()} of the {len(far)} fits with an error over 50%,", end=" ")
    print(f"and {exact.warned.sum()} of the {len(exact)} exact fits.")
    print(f"CPU seconds a fit: median {own.seconds.median():.1f}, most {own.seconds.max():.1f}.")


if __name__ == "__main__":
    path = Path(sys.argv[1]) if sys.argv[1:] else RECORDED
    if strangers := set(sys.argv[2:]) - set(METHODS):
        sys.exit(f"No method {strangers.pop()}. There are: {', '.join(METHODS)}.")
    run(path, sys.argv[2:] or METHODS)
    report(path)
