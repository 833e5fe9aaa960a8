"""Timing and reporting."""

import subprocess
import sys
import time
from collections.abc import Callable

Work = Callable[[], object]


def seconds(work: Work, repeats: int = 5) -> float:
    """The best of several runs: anything slower than that is noise from the machine."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
        del result
    return best


def report(title: str, ours: float, baseline: float, against: str) -> None:
    ratio = f"{baseline / ours:.1f} times as fast as {against} ({baseline:.3f} s)"
    print(f"{title}: {ours:.3f} s, {ratio}", flush=True)


def command(*args: object) -> float:
    """Runs `polars-nccl`, and returns its peak memory in MB."""
    # A child that this large process started itself would be charged with its memory.
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    line = [
        sys.executable,
        "-S",
        "-c",
        script,
        sys.executable,
        "-m",
        "polars_nccl",
        *map(str, args),
    ]
    return int(subprocess.check_output(line)) * (1 if sys.platform == "darwin" else 1024) / 1e6


def report_memory(title: str, *args: object) -> None:
    start = time.perf_counter()
    megabytes = command(*args)
    print(
        f"{title}: {time.perf_counter() - start:.2f} s, peak memory {megabytes:.0f} MB", flush=True
    )
