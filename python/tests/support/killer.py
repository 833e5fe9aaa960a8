"""Reads lines of `[source, archive, seconds]`. Each starts an ingest, and kills it after that long.

It answers with the time taken. The ingests are forked and load no Polars, so they start fast.
"""

import json
import os
import signal
import sys
import time
from types import SimpleNamespace

from polars_nccl import _native


def ingest(source, archive):
    storage = _native.Storage({})
    files = _native.Sources([source], _native.Options([], [], None, storage))
    settings = SimpleNamespace(reparse=False, strict=False, commit_seconds=0, storage=storage)
    _native.ingest(files, archive, settings, lambda *_: None)


if __name__ == "__main__":
    for line in sys.stdin:
        source, archive, seconds = json.loads(line)
        start = time.perf_counter()
        if not (child := os.fork()):
            ingest(source, archive)
            os._exit(0)
        if seconds is not None:
            time.sleep(seconds)
            os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        print(time.perf_counter() - start, flush=True)
