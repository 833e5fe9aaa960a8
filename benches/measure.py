"""Timing and reporting."""

import os
import pickle
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

Work = Callable[[], object]
T = TypeVar("T")


def seconds(work: Work, repeats: int | None = None) -> float:
    """The best of several runs: anything slower than that is noise from the machine.

    Without `repeats`, they are at least five and fill four seconds, to outlast a burst of noise.
    """
    # Otherwise the kernel would write the new input to disk meanwhile, on the same cores.
    os.sync()
    times: list[float] = []
    while len(times) < (repeats or 5) or (repeats is None and sum(times) < 4):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        del result
    return min(times)


def seconds_afresh(work: Work, output: Path, repeats: int) -> float:
    """The best of several runs, each without the folder that the last one wrote."""
    times = []
    for _ in range(repeats):
        shutil.rmtree(output, ignore_errors=True)
        times.append(seconds(work, 1))
    return min(times)


def command(*args: object) -> None:
    line = [sys.executable, "-m", "polars_nccl", *map(str, args)]
    subprocess.run(line, check=True, capture_output=True)


def megabytes(work: Work) -> float:
    """The peak memory of a fresh process that does this, Python and its imports included."""
    # A child that this large process started itself would be charged with its memory.
    parent = (
        "import resource, subprocess, sys;"
        "subprocess.run([sys.executable, '-c', sys.argv[1]], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    child = "import pickle, sys; pickle.load(sys.stdin.buffer)()"
    peak = subprocess.check_output(
        [sys.executable, "-S", "-c", parent, child], input=pickle.dumps(work)
    )
    return int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6


def reading(source: Path) -> float:
    """How long `cat` takes to read the same bytes, on all cores if there are many files."""
    paths = [source] if source.is_file() else [p for p in source.rglob("*") if p.is_file()]
    cores = os.cpu_count() or 1
    line = ["xargs", "-0", "-P", str(cores), "-n", str(min(len(paths) // cores + 1, 1000)), "cat"]
    names = b"\0".join(map(bytes, paths))
    return seconds(lambda: subprocess.run(line, input=names, stdout=subprocess.DEVNULL, check=True))


def ratio(title: str, ours: float, baseline: float, against: str) -> None:
    print(f"{title}: {ours:.3f} s")
    print(f"    {baseline / ours:.1f} times as fast as {against} ({baseline:.3f} s)", flush=True)


def compare(
    title: str, work: Callable[[T], object], full: T, tenth: T, baseline: float, against: str
) -> float:
    """Prints the ratio, memory and growth of `work`, which must pickle. Returns its time."""
    ours = seconds(partial(work, full))
    ratio(title, ours, baseline, against)
    growth = ours / seconds(partial(work, tenth))
    facts = [f"peak memory {megabytes(partial(work, full)):,.0f} MB"]
    facts.append(f"{growth:.1f} times as long as for a tenth")
    if isinstance(full, Path):
        facts.append(f"{ours / reading(full):.1f} times as long as reading the bytes")
    print(f"    {'; '.join(facts)}", flush=True)
    return ours


def report_command(title: str, *args: object) -> None:
    start = time.perf_counter()
    peak = megabytes(partial(command, *args))
    print(f"{title}: {time.perf_counter() - start:.1f} s, peak memory {peak:,.0f} MB", flush=True)
