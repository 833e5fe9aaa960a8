"""20,000 nccl-tests logs to the full `perf` frame: copies of real ones, and long sweeps."""

import re
import shutil
import warnings
from pathlib import Path

import polars as pl

import polars_nccl as pn
from benches.measure import compare
from benches.synthetic import fleet

_REAL_FLEET = Path(__file__).parents[2] / "shared/corpus/perf/xxrjun__nccl-tests-cluster"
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
                        "wrong": None if cells[8] == "N/A" else int(cells[8]),
                        "in_place_time_us": float(cells[9]),
                        "in_place_algbw_gbs": float(cells[10]),
                        "in_place_busbw_gbs": float(cells[11]),
                        "in_place_wrong": None if cells[12] == "N/A" else int(cells[12]),
                    }
                )
    return rows


def scan(folder: Path) -> pl.DataFrame:
    # Some real launches failed, which a scan warns of.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pn.scan(folder, "perf").collect()


def real_fleet(folder: Path, count: int) -> Path:
    """`count` copies of a cluster's logs, 500 to a folder. Each has two launches of a few rows."""
    originals = sorted(_REAL_FLEET.rglob("*.log"))
    for index in range(count):
        original = originals[index % len(originals)]
        path = folder / f"night{index // 500:03}" / f"{index:06}_{original.name}"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, path)
    return folder


def run(folder: Path) -> None:
    for kind, make in [("real", real_fleet), ("synthetic", fleet)]:
        if make is real_fleet and not _REAL_FLEET.is_dir():
            print(f"real logs: skipped, because {_REAL_FLEET} is missing")
            continue
        full, tenth = make(folder / kind, 20_000), make(folder / f"{kind}-tenth", 2000)
        assert scan(full)["time_us"].to_list() == [row["time_us"] for row in plain_python(full)]
        compare(f"20,000 {kind} logs to perf", scan, full, tenth, plain_python, "plain Python", 15)
