"""Ingest: the first time, with nothing new, and at ten times the size; and opening an archive."""

import random
from pathlib import Path

import polars_nccl as pn
from benches.measure import ratio, report_command, seconds, seconds_afresh
from benches.synthetic import fleet, sweep


def run(folder: Path) -> None:
    small, archive = fleet(folder / "small", 20_000), folder / "archive"

    def first(source: Path) -> float:
        return seconds_afresh(lambda: pn.ingest(source, archive), archive, 5)

    whole = first(small)
    again = seconds(lambda: pn.ingest(small, archive))
    ratio("ingest of 20,000 logs with nothing new", again, whole, "the first ingest")
    large = fleet(folder / "large", 200_000)
    print(f"ten times the logs: {first(large) / whole:.1f} times as long")
    report_command("ingest of 200,000 logs", "ingest", large, "--to", folder / "memory")

    rng, nightly = random.Random(1), folder / "nightly"
    for night in range(1000):
        (folder / f"{night}.log").write_text(sweep(rng, ["a", "b"]))
        pn.ingest(folder / f"{night}.log", nightly)
    with_snapshot = seconds(lambda: pn.scan(nightly))
    (nightly / "_commits/snapshot.json").unlink()
    ratio("opening 1,000 commits", with_snapshot, seconds(lambda: pn.scan(nightly)), "reading each")
