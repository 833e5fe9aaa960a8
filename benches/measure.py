"""Timing and reporting."""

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
