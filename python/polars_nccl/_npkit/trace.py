"""Traces for Perfetto and chrome://tracing."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

import polars as pl

from polars_nccl import _native
from polars_nccl._files import replacing
from polars_nccl._npkit.calls import RANK, read_calls, with_jobs
from polars_nccl._npkit.offsets import estimate
from polars_nccl._storage import Location
from polars_nccl._tables import ScanOptions, Source, Tables
from polars_nccl._text import counted

if TYPE_CHECKING:
    from typing_extensions import Unpack

_TEXTS = ["side", "event", "clock"]
_SMALL = ["rank", "buffer", "event_id"]
_COLUMNS = [
    *("file_id", *_TEXTS, *_SMALL, "seq", "start_ns", "unanchored_ns", "duration_ns"),
    *("size_bytes", "rsvd", "entry_size_bytes", "entry_rsvd", "bandwidth_gbs", "damaged"),
]
_NEVER = 2**63 - 1


def write_trace(
    source: Source,
    path: Location,
    *,
    ranks: Iterable[int] | None = None,
    events: str | Iterable[str] | None = None,
    start: float | None = None,
    end: float | None = None,
    apply_offsets: bool = False,
    dialect: Literal["native", "npkit", "msccl"] = "native",
    **options: Unpack[ScanOptions],
) -> int:
    """Writes the spans of NPKit dumps as Chrome trace JSON, and returns how many.

    Parameters
    ----------
    source
        Dumps, or an archive of them.
    path
        The file to write; it is compressed if its name ends in `.gz`.
    ranks, events
        Keep only these. Events are named like `ALL_REDUCE_RING`.
    start, end
        Keep only spans that touch this time, in seconds after the source's first span.
    apply_offsets
        Take each rank's `clock_offsets` estimate off its times.
    dialect
        `npkit` and `msccl` give the names and keys of those projects' generators.
    **options
        As for `scan`.

    Examples
    --------
    >>> pn.write_trace("examples/late_rank", "trace.json.gz", ranks=[2], events="ALL_REDUCE_RING")
    40
    """
    if any(time is not None and math.isnan(time) for time in (start, end)):
        raise ValueError("start and end must be seconds, not nan")
    if start is not None and end is not None and start > end:
        raise ValueError(f"start ({start:g}) is after end ({end:g})")
    tables = Tables.of(source, **options)
    tables.require_dumps()
    processes, present = _survey(tables)
    processes = processes.with_columns(offset_ns=pl.lit(0, pl.Int64))
    if apply_offsets:
        processes = _with_offsets(processes.drop("offset_ns"), tables)
    origin = processes.select((pl.col("first") - pl.col("offset_ns")).min()).item() or 0
    if ranks is not None:
        processes = processes.filter(pl.col("rank").is_in(_among("rank", ranks, processes["rank"])))
    wanted = pl.lit(True)
    if events is not None:
        names = [events] if isinstance(events, str) else events
        names = [name.upper().removeprefix("NPKIT_EVENT_") for name in names]
        names = [name.removesuffix("_ENTRY").removesuffix("_EXIT") for name in names]
        wanted = pl.col("event").is_in(_among("event", names, present))
    window = None if start is None and end is None else (_ns(start, -_NEVER), _ns(end, _NEVER))
    rows = processes.select(*RANK, "pid", "name", "offset_ns").rows()
    shown, timeless = processes["rank"].unique().implode(), 0
    with replacing(path) as draft:
        gzip = os.fspath(path).endswith(".gz")
        writer = _native.TraceWriter(draft, gzip, dialect, rows, origin, window)
        for batch in tables.batches("npkit_spans", _COLUMNS):
            plain = pl.col(_TEXTS).cast(pl.String), pl.col(_SMALL).cast(pl.Int64)
            chosen = batch.filter(wanted).select(_COLUMNS)
            writer.write(chosen.with_columns(plain))
            if chosen["duration_ns"].has_nulls():
                timeless += chosen.filter(
                    pl.col("duration_ns").is_null(), pl.col("rank").is_in(shown)
                ).height
        written = writer.finish()
    if timeless:
        message = (
            f'left out {counted(timeless, "span")} without a duration; see the "problems" table'
        )
        warnings.warn(message, stacklevel=2)
    return written


def _survey(tables: Tables) -> tuple[pl.DataFrame, pl.Series]:
    """Each rank's place in the trace and its first time, and the events that occur."""
    firsts, events = [], []
    for batch in tables.batches("npkit_spans", ["file", *RANK, "event", "start_ns"]):
        firsts.append(batch.group_by(RANK).agg(pl.col("file").first(), first=pl.min("start_ns")))
        events.append(batch["event"].unique().cast(pl.String))
    ranks = with_jobs(pl.concat(firsts).group_by(RANK).agg(pl.first("file"), pl.min("first")))
    if ranks[" job"].n_unique() > 1:
        pid, name = pl.int_range(pl.len()), pl.format("{}, rank {}", "file", "rank")
    else:
        pid, name = pl.col("rank"), pl.format("rank {}", "rank")
    return ranks.with_columns(pid=pid, name=name), pl.concat(events)


def _with_offsets(processes: pl.DataFrame, tables: Tables) -> pl.DataFrame:
    offsets = estimate(read_calls(tables)).select(*RANK, "offset_ns")
    processes = processes.join(offsets, RANK, "left")
    if unknown := processes["offset_ns"].null_count():
        message = f"{unknown} of {processes.height} ranks keep their own clock; see clock_offsets"
        warnings.warn(message, stacklevel=3)
    return processes.with_columns(pl.col("offset_ns").fill_null(0))


def _among(what: str, chosen: Iterable[object], present: pl.Series) -> list[object]:
    known = present.drop_nulls().unique().sort().to_list()
    chosen = list(chosen)
    for one in chosen:
        if one not in known:
            raise ValueError(
                f"no span has the {what} {one}; there are {', '.join(map(str, known))}"
            )
    return chosen


def _ns(seconds: float | None, default: int) -> int:
    return default if seconds is None else round(max(-_NEVER, min(_NEVER, seconds * 1e9)))
