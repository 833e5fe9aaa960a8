"""Runs an ingest's tasks on a `concurrent.futures.Executor`."""

from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from itertools import count

from polars_nccl import _native

# An executor does not say how many workers it has. Spare tasks also even out their speeds.
TASKS = 64
_MOST_SUBMITTED = 16 * TASKS


class _Secrets:
    """Executors print a failed task's arguments, so these must not show."""

    def __init__(self, options: Mapping[str, str]) -> None:
        self.options = dict(options)

    def __repr__(self) -> str:
        return "<storage options>"


def _work(task: str, secrets: _Secrets, _attempt: int) -> str:
    """`_attempt` keeps Dask, which remembers results, from giving a lost one again."""
    return _native.run_task(task, _native.Storage(secrets.options))


def distribute(
    ingest: _native.Ingest,
    executor: Executor,
    storage_options: Mapping[str, str],
    watch: Callable[[int, int], None],
) -> None:
    """Hands out the tasks and accepts their results, until all are committed."""
    secrets = _Secrets(storage_options)
    attempts = count()
    sizes = ingest.task_bytes()
    total_bytes = sum(sizes)
    waiting = list(reversed(range(len(sizes))))
    done_bytes = 0
    running: dict[Future[str], int] = {}
    try:
        while waiting or running:
            while waiting and len(running) < _MOST_SUBMITTED:
                number = waiting.pop()
                task = ingest.task(number)
                running[executor.submit(_work, task, secrets, next(attempts))] = number
            for future in wait(running, timeout=0.1, return_when=FIRST_COMPLETED).done:
                lost = ingest.accept(future.result())
                done_bytes += sizes[running.pop(future)] - sum(sizes[number] for number in lost)
                waiting += lost
            watch(done_bytes, total_bytes)
    finally:
        for future in running:
            future.cancel()
    if sizes:
        ingest.tidy()
