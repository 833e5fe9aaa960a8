"""Timing and reporting."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

Work = Callable[[], object]
T = TypeVar("T")

# A child that this large process started itself would be charged with its memory.
_SMALL_PARENT = """
import resource, subprocess, sys, time
with open(sys.argv[1], "wb") as output:
    start = time.perf_counter()
    status = subprocess.call(sys.argv[2:], stdout=output, stderr=output)
    seconds = time.perf_counter() - start
print(status, seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def side_by_side(*works: Work, rounds: int | None = None) -> list[float]:
    """The best time of each work: anything slower than that is noise from the machine.

    The works take turns, so each is timed as often as the others, and in the same noise. Without
    `rounds`, they are at least five and fill four seconds, to outlast a burst of it.
    """
    # Otherwise the kernel would write the new input to disk meanwhile, on the same cores.
    os.sync()
    times: list[list[float]] = []
    while len(times) < (rounds or 5) or (rounds is None and sum(map(sum, times)) < 4):
        times.append([_once(work) for work in works])
    return [min(column) for column in zip(*times, strict=True)]


def _once(work: Work) -> float:
    start = time.perf_counter()
    # Freeing the result is not timed.
    _result = work()
    return time.perf_counter() - start


def seconds(work: Work, repeats: int | None = None) -> float:
    return side_by_side(work, rounds=repeats)[0]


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


class Cost(NamedTuple):
    status: int
    seconds: float
    megabytes: float


def cost_of(line: Sequence[str], output: Path, standard_input: bytes = b"") -> Cost:
    """Runs a command in a fresh process, and saves what it prints."""
    parent = [sys.executable, "-S", "-c", _SMALL_PARENT, str(output)]
    status, duration, peak = subprocess.check_output([*parent, *line], input=standard_input).split()
    peak_bytes = int(peak) * (1 if sys.platform == "darwin" else 1024)
    return Cost(int(status), float(duration), peak_bytes / 1e6)


def megabytes(work: Work) -> float:
    """The peak memory of a fresh process that does this, Python and its imports included."""
    child = [sys.executable, "-c", "import pickle, sys; pickle.load(sys.stdin.buffer)()"]
    with tempfile.NamedTemporaryFile("r") as printed:
        cost = cost_of(child, Path(printed.name), pickle.dumps(work))
        assert cost.status == 0, printed.read()
    return cost.megabytes


def reading(source: Path) -> Work:
    """`cat` on the same bytes, on all cores if there are many files. It is told their names."""
    paths = [source] if source.is_file() else [p for p in source.rglob("*") if p.is_file()]
    cores = os.cpu_count() or 1
    line = ["xargs", "-0", "-P", str(cores), "-n", str(min(len(paths) // cores + 1, 1000)), "cat"]
    names = b"\0".join(map(bytes, paths))
    return partial(subprocess.run, line, input=names, stdout=subprocess.DEVNULL, check=True)


def ratio(title: str, ours: float, baseline: float, against: str) -> None:
    print(f"{title}: {ours:.3f} s")
    print(f"    {baseline / ours:.1f} times as fast as {against} ({baseline:.3f} s)", flush=True)


def compare(
    title: str,
    work: Callable[[T], object],
    full: T,
    tenth: T,
    baseline: Callable[[T], object],
    against: str,
    rounds: int | None = None,
) -> float:
    """Prints the ratio, memory and growth of `work`, which must pickle. Returns its time."""
    works = [partial(baseline, full), partial(work, full), partial(work, tenth)]
    if isinstance(full, Path):
        works.append(reading(full))
    theirs, ours, for_tenth, *for_reading = side_by_side(*works, rounds=rounds)
    ratio(title, ours, theirs, against)
    facts = [f"peak memory {megabytes(partial(work, full)):,.0f} MB"]
    facts.append(f"{ours / for_tenth:.1f} times as long as for a tenth")
    facts += [f"{ours / cat:.2f} times as long as cat ({cat:.3f} s)" for cat in for_reading]
    print(f"    {'; '.join(facts)}", flush=True)
    return ours


def report_command(title: str, *args: object) -> None:
    start = time.perf_counter()
    peak = megabytes(partial(command, *args))
    print(f"{title}: {time.perf_counter() - start:.1f} s, peak memory {peak:,.0f} MB", flush=True)
