"""Synthetic dumps of PyTorch's flight recorder, and how fast they are read."""

import pickle
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

import polars_nccl as pn
from benches.measure import compare

Dump = dict[str, Any]

_TORCH = "/opt/venv/lib/python3.12/site-packages/torch"
_START_NS = 1_800_000_000 * 10**9
_STACK = [
    {"name": "all_reduce", "filename": f"{_TORCH}/distributed/distributed_c10d.py", "line": 3068},
    {"name": "wrapper", "filename": f"{_TORCH}/distributed/c10d_logger.py", "line": 83},
    {"name": "step", "filename": "/job/train.py", "line": 69},
    {"name": "train", "filename": "/job/train.py", "line": 163},
    {"name": "main", "filename": "/job/train.py", "line": 186},
    {"name": "<module>", "filename": "/job/train.py", "line": 195},
]


class _Writer:
    """Uses the opcodes of PyTorch's C++ pickler, which memoises only texts and frames."""

    def __init__(self) -> None:
        self.data = bytearray(b"\x80\x02")
        self.slots: dict[object, int] = {}

    def write(self, value: object) -> None:
        if isinstance(value, str):
            self._write_shared(value, value)
        elif isinstance(value, dict) and "filename" in value:
            self._write_shared(tuple(value.values()), value)
        else:
            self._write_anew(value)

    def _write_shared(self, key: object, value: object) -> None:
        if key in self.slots:
            short, long = b"h", b"j"
        else:
            self._write_anew(value)
            self.slots[key] = len(self.slots)
            short, long = b"q", b"r"
        slot = self.slots[key]
        self.data += short + bytes([slot]) if slot < 256 else long + struct.pack("<I", slot)

    def _write_anew(self, value: object) -> None:
        if isinstance(value, dict):
            self._write_between(b"}(", [part for pair in value.items() for part in pair], b"u")
        elif isinstance(value, list):
            self._write_between(b"](", value, b"e")
        elif isinstance(value, tuple):
            first, second = value
            self._write_between(b"", [first, second], b"\x86")
        else:
            self.data += _scalar(value)

    def _write_between(self, opening: bytes, items: list[object], closing: bytes) -> None:
        self.data += opening
        for item in items:
            self.write(item)
        self.data += closing


def _scalar(value: object) -> bytes:
    if value is None:
        return b"N"
    if isinstance(value, bool):
        return b"\x88" if value else b"\x89"
    if isinstance(value, int):
        return _integer(value)
    if isinstance(value, float):
        return b"G" + struct.pack(">d", value)
    text = str(value).encode()
    return b"X" + struct.pack("<I", len(text)) + text


def _integer(value: int) -> bytes:
    if 0 <= value < 2**8:
        return b"K" + struct.pack("<B", value)
    if 0 <= value < 2**16:
        return b"M" + struct.pack("<H", value)
    if -(2**31) <= value < 2**31:
        return b"J" + struct.pack("<i", value)
    return b"\x8a\x08" + struct.pack("<q", value)


def dump_bytes(dump: Dump) -> bytes:
    """A dump as PyTorch would pickle it."""
    writer = _Writer()
    writer.write(dump)
    return bytes(writer.data + b".")


def _entry(seq: int, ranks: int, *, is_completed: bool) -> Dump:
    """A step of sharded training is three calls."""
    share, whole = [[256, 128]], [[256 * ranks, 128]]
    name, inputs, outputs, dtype = [
        ("nccl:all_reduce", [[]], [[]], "Float"),
        ("nccl:_all_gather_base", share, whole, "BFloat16"),
        ("nccl:_reduce_scatter_base", whole, share, "Float"),
    ][seq % 3]
    created_ns = _START_NS + seq * 10**7
    return {
        "frames": _STACK,
        "record_id": seq - 1,
        "pg_id": 0,
        "process_group": ("0", "default_pg"),
        "thread_name": "python",
        "thread_id": "140000000000000",
        "collective_seq_id": seq,
        "p2p_seq_id": 0,
        "op_id": seq,
        "profiling_name": name,
        "time_created_ns": created_ns,
        "input_sizes": inputs,
        "input_dtypes": [dtype],
        "output_sizes": outputs,
        "output_dtypes": [dtype],
        "state": "completed" if is_completed else "scheduled",
        "time_discovered_started_ns": None,
        "time_discovered_completed_ns": created_ns + 10**8 if is_completed else None,
        "retired": is_completed,
        "timeout_ms": 600_000,
        "is_p2p": False,
    }


def synthetic_dump(ranks: int, *, enqueued: int, completed: int) -> Dump:
    """The dump of a rank that has enqueued so many calls in the default group."""
    status = {
        "last_enqueued_collective": enqueued,
        "last_started_collective": -1,
        "last_completed_collective": completed,
    }
    group = {"name": "0", "desc": "default_pg", "ranks": str(list(range(ranks)))}
    calls = range(1, enqueued + 1)
    return {
        "version": "2.10",
        "pg_config": {"0": group},
        "comm_lib_version": "2.28.9",
        "pg_status": {"0": status},
        "entries": [_entry(seq, ranks, is_completed=seq <= completed) for seq in calls],
    }


def write_job(folder: Path, *, ranks: int, entries: int, stuck_rank: int | None = None) -> Path:
    """A dump for each rank. The stuck one never enqueues the last call, in which the rest wait."""
    completed = entries if stuck_rank is None else entries - 1
    usual = dump_bytes(synthetic_dump(ranks, enqueued=entries, completed=completed))
    stuck = dump_bytes(synthetic_dump(ranks, enqueued=completed, completed=completed))
    folder.mkdir(parents=True, exist_ok=True)
    for rank in range(ranks):
        (folder / f"nccl_trace_rank_{rank}").write_bytes(stuck if rank == stuck_rank else usual)
    return folder


def _unpickled(folder: Path) -> Iterator[Dump]:
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            yield pickle.load(file)


def with_pickle(folder: Path) -> int:
    """Only loads each dump and lets go of it, which builds no table."""
    return sum(len(dump["entries"]) for dump in _unpickled(folder))


def calls(folder: Path) -> pl.DataFrame:
    return pn.scan(folder, "calls").collect()


def run(folder: Path) -> None:
    full = write_job(folder / "full", ranks=320, entries=2000)
    tenth = write_job(folder / "tenth", ranks=32, entries=2000)
    expected = [e["collective_seq_id"] for dump in _unpickled(tenth) for e in dump["entries"]]
    assert calls(tenth)["seq"].to_list() == expected
    title = "320 dumps of 2,000 entries, every column"
    compare(title, calls, full, tenth, with_pickle, "pickle.load")
