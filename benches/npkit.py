"""NPKit records to aligned events, to an archive and to a trace."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl

import polars_nccl as pn
from benches.measure import command, compare, report_command, seconds
from benches.synthetic import RECORD, dump

_CPU_SYNC, _GPU_SYNC = 52, 51


def buffers(folder: Path) -> list[tuple[int, int, Path]]:
    paths = folder.glob("gpu_events_*")
    return sorted((*map(int, re.findall(r"\d+", path.name)), path) for path in paths)


def with_numpy(folder: Path) -> pl.DataFrame:
    """Aligns each record on its latest sync, at the nominal rate."""
    frames = []
    for rank, buffer, path in buffers(folder):
        ghz = int((folder / f"gpu_clock_rate_rank_{rank}").read_text()) / 1e6
        records = np.fromfile(path, RECORD)
        head, stamps = records["head"], records["stamp"].astype(np.int64)
        ids = (head & 0xFF).astype(np.int32)
        latest = np.maximum.accumulate(np.where(ids == _CPU_SYNC, np.arange(len(ids)), 0))
        since = ((stamps - stamps[latest + 1]) / ghz).round().astype(np.int64)
        columns = {
            "rank": np.full(len(ids), rank, np.int32),
            "buffer": np.full(len(ids), buffer, np.int32),
            "event_id": ids,
            "size_bytes": (head >> 8 & 0xFFFFFFFF).astype(np.int64),
            "rsvd": (head >> 40).astype(np.int64),
            "time_ns": np.where(ids == _CPU_SYNC, stamps, stamps[latest] + since),
        }
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames, rechunk=False)


def plain_converter(folder: Path, output: Path) -> None:
    """A record at a time into dictionaries, which are sorted and dumped."""
    events = []
    for rank, buffer, path in buffers(folder):
        mhz = int((folder / f"gpu_clock_rate_rank_{rank}").read_text()) / 1e3
        content, entries, base, zero = path.read_bytes(), [], 0.0, 0
        for at in range(0, len(content), 16):
            id_ = content[at]
            size = int.from_bytes(content[at + 1 : at + 5], "little")
            rsvd = int.from_bytes(content[at + 5 : at + 8], "little")
            stamp = int.from_bytes(content[at + 8 : at + 16], "little")
            if id_ == _CPU_SYNC:
                base = stamp / 1e3
            elif id_ == _GPU_SYNC:
                zero = stamp
            else:
                event = {"ts": base + (stamp - zero) / mhz, "pid": rank, "tid": buffer + 1}
                if id_ % 2:
                    entries.append(event["ts"])
                    args = {"rank": rank, "buf_idx": buffer, "rsvd_0": rsvd, "size_0": size}
                    event |= {"ph": "B", "name": f"EVENT_{id_}", "cat": "GPU", "args": args}
                else:
                    gbs = size / max(event["ts"] - entries.pop(), 1e-3) / 1e3
                    event |= {"ph": "E", "args": {"size": size, "rsvd": rsvd, "bw (GB/s)": gbs}}
                events.append(event)
    events.sort(key=lambda event: event["ts"])
    with output.open("w") as file:
        json.dump({"traceEvents": events, "displayTimeUnit": "ns"}, file)


def aligned(folder: Path) -> pl.DataFrame:
    columns = "rank", "buffer", "event_id", "size_bytes", "rsvd", "time_ns"
    return pn.scan(folder, "npkit_events").select(columns).collect()


def trace(folder: Path) -> None:
    command("trace", folder, "-o", folder.with_suffix(".json"))


def run(folder: Path) -> None:
    large, small, tiny = (dump(folder / str(n), n) for n in (14_000_000, 1_400_000, 150_000))
    assert aligned(small).equals(with_numpy(small))
    baseline = seconds(lambda: with_numpy(large))
    compare("14 million records to six columns", aligned, large, small, baseline, "NumPy")

    source = dump(folder / "source", 1_300_000)
    baseline = seconds(lambda: plain_converter(source, folder / "plain.json"), 1)
    compare(
        "1.3 million records to a trace, whole command",
        trace,
        source,
        tiny,
        baseline,
        "plain Python",
    )
    report_command("ingest of 14 million records", "ingest", large, "--to", folder / "archive")
    report_command("trace of 14 million records", "trace", large, "-o", "/dev/null")
