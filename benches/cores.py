"""Ingest on all cores against one: a mixed fleet, one huge log and one huge dump."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import polars_nccl as pn
from benches.measure import ratio, seconds_afresh
from benches.synthetic import debug_log, dump, fleet, machine


def mixed_fleet(folder: Path) -> Path:
    """About 900 MB: 60,000 results, 5,000 topologies, 12 debug logs and 12 dumps."""
    fleet(folder / "results", 60_000)
    rng = random.Random(1)
    for index in range(5000):
        (folder / f"node{index:04}.xml").write_text(machine(rng))
    for index in range(12):
        debug_log(folder / f"job{index}.log", 40_000_000)
        dump(folder / f"dump{index}", 400_000)
    return folder


def run(folder: Path) -> None:
    def ingest(source: Path, threads: int, copies: int = 1) -> float:
        output = folder / "archives"
        archives = [output / str(copy) for copy in range(copies)]
        limit = mock.patch.dict(os.environ, RAYON_NUM_THREADS=str(threads))
        with limit, ThreadPoolExecutor(copies) as pool:
            return seconds_afresh(
                lambda: list(pool.map(pn.ingest, [source] * copies, archives)), output, 3
            )

    cores = os.cpu_count() or 1
    for title, source in [
        ("a mixed fleet", mixed_fleet(folder / "fleet")),
        ("one log of 1 GB", debug_log(folder / "huge.log", 10**9)),
        ("one dump of 14 million records", dump(folder / "dump", 14_000_000)),
    ]:
        one, every = ingest(source, 1), ingest(source, cores)
        ratio(f"ingest of {title} on {cores} cores", every, one, "on one")
        # Virtual cores share hardware, so even work with nothing in common does not scale fully.
        ceiling = cores * one / ingest(source, 1, copies=cores)
        print(f"    {cores} separate ingests at once, a core each, reach {ceiling:.1f} times")
