"""Starts an ingest for each line of `[source, archive, options, seconds]`, and kills it that late.

It answers with the time taken. The ingests are forked and load no Polars, so they start fast.
"""

import json
import os
import signal
import sys
import time
from types import SimpleNamespace

from polars_nccl import _native


def ingest(source, archive, options):
    storage = _native.Storage(options)
    files = _native.Sources([source], _native.Options([], [], None, storage))
    settings = SimpleNamespace(reparse=False, strict=False, commit_seconds=0, storage=storage)
    _native.ingest(files, archive, settings, lambda *_: None)


if __name__ == "__main__":
    for line in sys.stdin:
        source, archive, options, seconds = json.loads(line)
        start = time.perf_counter()
        if not (child := os.fork()):
            ingest(source, archive, options)
            os._exit(0)
        if seconds is not None:
            time.sleep(seconds)
            os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        print(time.perf_counter() - start, flush=True)
