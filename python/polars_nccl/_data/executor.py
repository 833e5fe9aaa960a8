"""Runs an ingest's tasks on a `concurrent.futures.Executor`."""

from __future__ import annotations

import pickle
import uuid
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from functools import cached_property, lru_cache
from itertools import count

from polars_nccl import _native
from polars_nccl._base.storage import Storage

# An executor does not say how many workers it has. Spare tasks also even out their speeds.
TASKS = 64
_MOST_SUBMITTED = 16 * TASKS


class _Secrets:
    """An ingest's storage on its way to the workers."""

    def __init__(self, ingest_id: str, storage: Storage) -> None:
        self._ingest_id = ingest_id
        self.storage = storage

    def __repr__(self) -> str:
        """Executors print a failed task's arguments."""
        return "<storage options>"

    def __reduce__(self) -> tuple[Callable[[str, bytes], _Secrets], tuple[str, bytes]]:
        return _received, (self._ingest_id, self._pickled)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps(self.storage)


@lru_cache(maxsize=8)
def _received(ingest_id: str, storage: bytes) -> _Secrets:
    """A worker logs in once for an ingest, and not for each of its tasks."""
    return _Secrets(ingest_id, pickle.loads(storage))


def _work(task: str, secrets: _Secrets, _attempt: int) -> str:
    """`_attempt` keeps Dask, which remembers results, from giving a lost one again."""
    return _native.run_task(task, secrets.storage.native)


def distribute(
    ingest: _native.Ingest,
    executor: Executor,
    storage: Storage,
    watch: Callable[[int, int], None],
) -> None:
    """Hands out the tasks and accepts their results, until all are committed."""
    secrets = _Secrets(uuid.uuid4().hex, storage)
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
