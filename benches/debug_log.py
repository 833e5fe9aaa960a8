"""One debug log of 1 GB to its tables, and into an archive."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import polars as pl

from benches.measure import compare, report_command
from benches.synthetic import debug_log
from polars_nccl._data.dataset import Dataset

_RECORD = re.compile(r"([\w-]+):(\d+):\d+ \[\d+\] (?:\S+ )?NCCL (INFO|WARN) (.*)")
_CALL = re.compile(
    r"(\w+): opCount (\w+) sendbuff \S+ recvbuff \S+ count (\d+) datatype (\d+) op (\d+) "
    r"root (\d+) comm (\S+) \[nranks=(\d+)\]"
)
_OTHERS = {
    "comms": re.compile(r"comm (\S+) rank (\d+) nranks (\d+) .*Init COMPLETE"),
    "settings": re.compile(r"(\w+) set by environment to (.*)"),
    "connections": re.compile(r"Channel (\d+)\S* : (\d+)\S* -> (\d+).* via (.*)"),
    "banners": re.compile(r"NCCL version (\S+)"),
}


def plain_python(path: Path) -> dict[str, list[tuple[object, ...]]]:
    """What a script would do: one version's lines, and no frames at the end."""
    tables = defaultdict(list)
    made: Counter[tuple[str, str, str]] = Counter()
    with path.open(encoding="utf-8") as file:
        for number, line in enumerate(file, 1):
            if not (record := _RECORD.search(line)):
                continue
            host, pid, level, message = record.groups()
            place = number, host, int(pid)
            if level == "WARN":
                tables["warnings"].append((*place, message))
            elif call := _CALL.match(message):
                name, op_count, count, dtype, op, root, comm, nranks = call.groups()
                made[host, pid, comm] += 1
                numbers = int(op_count, 16), int(count), int(dtype), int(op), int(root), int(nranks)
                tables["calls"].append((*place, made[host, pid, comm], name, *numbers))
            else:
                for table, pattern in _OTHERS.items():
                    if found := pattern.search(message):
                        tables[table].append((*place, *found.groups()))
    return tables


def tables_of(path: Path) -> dict[str, pl.DataFrame]:
    return Dataset.open(path, strict=True).collect(dict.fromkeys(["calls", "warnings", *_OTHERS]))


def run(folder: Path) -> None:
    path = debug_log(folder / "job.log", 10**9)
    tenth = debug_log(folder / "tenth.log", 10**8)
    theirs = {name: len(rows) for name, rows in plain_python(tenth).items()}
    assert {name: frame.height for name, frame in tables_of(tenth).items()} == theirs
    compare(
        "a 1 GB debug log to its tables", tables_of, path, tenth, plain_python, "plain Python", 3
    )
    report_command("its ingest", "ingest", path, "--to", folder / "archive")
    report_command("its check", "check", path)
