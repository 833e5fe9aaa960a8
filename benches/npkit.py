"""NPKit records to aligned events, to an archive and to a trace."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import polars_nccl as pn
from benches.measure import command, compare, report_command
from benches.synthetic import CPU_SYNC, GPU_SYNC, RECORD, dump


class Buffer(NamedTuple):
    rank: int
    is_proxy: bool
    number: int
    path: Path


def buffers(folder: Path) -> list[Buffer]:
    found = []
    for path in folder.glob("?pu_events_*"):
        rank, number = map(int, re.findall(r"\d+", path.name))
        found.append(Buffer(rank, path.name.startswith("cpu"), number, path))
    return sorted(found)


def with_numpy(folder: Path) -> pl.DataFrame:
    """Aligns each GPU record on its latest sync, at the nominal rate."""
    frames = []
    for rank, is_proxy, buffer, path in buffers(folder):
        records = np.fromfile(path, RECORD)
        head, times = records["head"], records["stamp"].astype(np.int64)
        ids = (head & 0xFF).astype(np.int32)
        if not is_proxy:
            ghz = int((folder / f"gpu_clock_rate_rank_{rank}").read_text()) / 1e6
            latest = np.maximum.accumulate(np.where(ids == CPU_SYNC, np.arange(len(ids)), 0))
            since = ((times - times[latest + 1]) / ghz).round().astype(np.int64)
            times = np.where(ids == CPU_SYNC, times, times[latest] + since)
        columns = {
            "rank": np.full(len(ids), rank, np.int32),
            "buffer": np.full(len(ids), buffer, np.int32),
            "event_id": ids,
            "size_bytes": (head >> 8 & 0xFFFFFFFF).astype(np.int64),
            "rsvd": (head >> 40).astype(np.int64),
            "time_ns": times,
        }
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames, rechunk=False)


def plain_converter(folder: Path) -> None:
    """A record at a time into dictionaries, which are sorted and dumped."""
    events = []
    for rank, is_proxy, buffer, path in buffers(folder):
        mhz = int((folder / f"gpu_clock_rate_rank_{rank}").read_text()) / 1e3
        content, entries, base, zero = path.read_bytes(), {}, 0.0, 0
        for at in range(0, len(content), 16):
            id_ = content[at]
            size = int.from_bytes(content[at + 1 : at + 5], "little")
            rsvd = int.from_bytes(content[at + 5 : at + 8], "little")
            stamp = int.from_bytes(content[at + 8 : at + 16], "little")
            if id_ == CPU_SYNC:
                base = stamp / 1e3
            elif id_ == GPU_SYNC:
                zero = stamp
            else:
                time_us = stamp / 1e3 if is_proxy else base + (stamp - zero) / mhz
                slot = rsvd if is_proxy else 0
                event = {"ts": time_us, "pid": rank, "tid": slot or buffer + 1}
                if id_ % 2:
                    entries[id_, slot] = time_us
                    args = {"rank": rank, "buf_idx": buffer, "rsvd_0": rsvd, "size_0": size}
                    event |= {"ph": "B", "name": f"EVENT_{id_}", "args": args}
                else:
                    gbs = size / max(time_us - entries.pop((id_ - 1, slot)), 1e-3) / 1e3
                    event |= {"ph": "E", "args": {"size": size, "rsvd": rsvd, "bw (GB/s)": gbs}}
                events.append(event)
    events.sort(key=lambda event: event["ts"])
    with folder.with_suffix(".plain.json").open("w") as file:
        json.dump({"traceEvents": events, "displayTimeUnit": "ns"}, file)


def aligned(folder: Path) -> pl.DataFrame:
    columns = "rank", "buffer", "event_id", "size_bytes", "rsvd", "time_ns"
    return pn.scan(folder, "npkit_events").select(columns).collect()


def trace(folder: Path) -> None:
    command("trace", folder, "-o", folder.with_suffix(".json"))


def run(folder: Path) -> None:
    large, small, tiny = (dump(folder / str(n), n) for n in (14_000_000, 1_400_000, 140_000))
    assert aligned(small).equals(with_numpy(small))
    compare("14 million records to six columns", aligned, large, small, with_numpy, "NumPy", 15)
    title = "1.4 million records to a trace, whole command"
    compare(title, trace, small, tiny, plain_converter, "plain Python", 3)
    report_command("ingest of 14 million records", "ingest", large, "--to", folder / "archive")
    report_command("trace of 14 million records", "trace", large, "-o", "/dev/null")
