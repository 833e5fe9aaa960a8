"""20,000 nccl-tests logs to the full `perf` frame."""

import re
from pathlib import Path

import polars as pl

import polars_nccl as pn
from benches.measure import compare, seconds
from benches.synthetic import fleet

_ROW = re.compile(r"\s*\d+\s+\d+\s+\w+\s")


def plain_python(folder: Path) -> list[dict[str, object]]:
    """What a script would do: one layout, no checks, and no frame at the end."""
    rows = []
    for path in sorted(folder.rglob("*.log")):
        for line in path.read_text().splitlines():
            if _ROW.match(line):
                cells = line.split()
                rows.append(
                    {
                        "file": path.name,
                        "size_bytes": int(cells[0]),
                        "count": int(cells[1]),
                        "dtype": cells[2],
                        "redop": cells[3],
                        "root": int(cells[4]),
                        "time_us": float(cells[5]),
                        "algbw_gbs": float(cells[6]),
                        "busbw_gbs": float(cells[7]),
                        "wrong": int(cells[8]),
                        "in_place_time_us": float(cells[9]),
                        "in_place_algbw_gbs": float(cells[10]),
                        "in_place_busbw_gbs": float(cells[11]),
                        "in_place_wrong": int(cells[12]),
                    }
                )
    return rows


def scan(folder: Path) -> pl.DataFrame:
    return pn.scan(folder, "perf", strict=True).collect()


def run(folder: Path) -> None:
    full, tenth = fleet(folder / "full", 20_000), fleet(folder / "tenth", 2000)
    assert scan(full)["time_us"].to_list() == [row["time_us"] for row in plain_python(full)]
    baseline = seconds(lambda: plain_python(full))
    compare("20,000 logs to perf", scan, full, tenth, baseline, "plain Python")
