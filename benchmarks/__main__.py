"""python -m benchmarks [NAME ...]: time the course on one core, and print Markdown tables."""

import importlib
import os
import pkgutil
import sys
from pathlib import Path

# Before NumPy, JAX or PyTorch is imported, since they size their thread pools then.
os.environ |= dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
os.environ |= {"JAX_ENABLE_X64": "1", "JAX_PLATFORMS": "cpu"}

from benchmarks.harness import Race  # noqa: E402


def ms(seconds: float) -> str:
    return f"{float(f'{1e3 * seconds:.3g}'):,g}"


def report(name: str) -> None:
    module = importlib.import_module(f"benchmarks.{name}")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, CORES if getattr(module, "ALL_CORES", False) else {max(CORES)})
    print(f"\n### {module.__doc__.splitlines()[0].rstrip('.')}", flush=True)
    if hasattr(module, "races"):
        print("\n| Workload | Ours, ms | Peers, ms | Ratio | Target |\n|---|--:|---|--:|--:|")
        for race in module.races():
            times = race.run()
            ours = times.pop("ours")
            ratio = min(times.values()) / ours
            peers = "; ".join(
                f"{peer} {ms(time)}" for peer, time in sorted(times.items(), key=lambda p: p[1])
            )
            target = "" if race.target is None else f"{race.target:g}{' **missed**' * (ratio < race.target)}"
            print(f"| {race.workload} | {ms(ours)} | {peers} | {ratio:.1f} | {target} |", flush=True)
    if hasattr(module, "table"):
        rows = module.table()
        header = next(rows)
        print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)
    if hasattr(module, "calls"):
        print("\n| Call | ms |\n|---|--:|")
        for label, call in module.calls():
            seconds = Race(label, call, {}).run(0.3)["ours"]
            print(f"| {label} | {ms(seconds)} |", flush=True)


CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()

if __name__ == "__main__":
    found = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    names = [name for name in found if name.startswith("time_")]
    for name in [f"time_{word}" for word in sys.argv[1:]] or names:
        if name not in names:
            sys.exit(f"No benchmark {name[5:]}. There are: {', '.join(name[5:] for name in names)}.")
        report(name)
