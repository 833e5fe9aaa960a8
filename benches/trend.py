"""`trend` on an archive of 365 nights of 1,000 launches, against a scan of their measurements."""

import random
import shutil
from datetime import date, timedelta
from pathlib import Path

import polars_nccl as pn
from benches.measure import side_by_side
from benches.synthetic import sweep

NIGHTS = 365
STEP_NIGHT = 200


def day(night: int) -> str:
    return str(date(2025, 1, 1) + timedelta(night))


def plant(folder: Path, launches: int) -> Path:
    """Jobs of one, two and four hosts. A new version costs them a fifth of their bandwidth."""
    rng = random.Random(1)
    logs, archive = folder / "logs", folder / "archive"
    for night in range(NIGHTS):
        own = logs / f"date={day(night)}"
        own.mkdir(parents=True)
        is_after = night >= STEP_NIGHT
        for launch in range(launches):
            hosts = [f"node{host:04}" for host in rng.sample(range(1024), 2 ** (launch % 3))]
            text = sweep(rng, hosts, 80 if is_after else 100)
            (own / f"{launch}.log").write_text(
                text.replace("=22807", "=22902") if is_after else text
            )
        if night % 30 == 0 or night == NIGHTS - 1:
            pn.ingest(logs, archive)
            shutil.rmtree(logs)
    pn.compact(archive)
    return archive


def run(folder: Path, launches: int = 1000) -> None:
    archive = plant(folder, launches)
    steps = pn.trend(archive, over="date")
    assert steps["at"].to_list() == [day(STEP_NIGHT)] * 3, steps
    reading, ours = side_by_side(
        lambda: pn.scan(archive).collect(), lambda: pn.trend(archive, over="date")
    )
    print(f"trend: {ours:.2f} s, {ours / reading:.1f} times the cost of a scan ({reading:.2f} s)")
