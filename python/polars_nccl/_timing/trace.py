"""Traces for Perfetto and chrome://tracing."""

from __future__ import annotations

import math
import os
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Literal, TypeVar

from typing_extensions import Unpack

from polars_nccl import _native
from polars_nccl._base.errors import InputError
from polars_nccl._base.files import replacing
from polars_nccl._base.lazy import pl
from polars_nccl._base.storage import Location
from polars_nccl._base.text import counted
from polars_nccl._data.dataset import Dataset, ScanOptions, Source
from polars_nccl._data.labels import as_list
from polars_nccl._timing.jobs import job_numbers

_COLUMNS = [
    *("file_id", "side", "event", "clock", "rank", "buffer", "event_id", "seq"),
    *("start_ns", "unanchored_ns", "duration_ns"),
    *("size_bytes", "rsvd", "entry_size_bytes", "entry_rsvd", "bandwidth_gbs", "damaged"),
]
_NEVER = 2**63 - 1

Dialect = Literal["native", "npkit", "msccl"]
Rank = tuple[int, int]
"""A `file_id` and a rank."""
T = TypeVar("T", int, str)


def write_trace(
    source: Source,
    path: Location,
    *,
    ranks: Iterable[int] | None = None,
    events: str | Iterable[str] | None = None,
    start: float | None = None,
    end: float | None = None,
    apply_offsets: bool = False,
    dialect: Dialect = "native",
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
    dataset = Dataset.open(source, **options)
    if any(time is not None and math.isnan(time) for time in (start, end)):
        raise InputError("start and end must be seconds, not nan")
    if start is not None and end is not None and start > end:
        raise InputError(f"start ({start:g}) is after end ({end:g})")
    dataset.require_dumps()
    survey = _native.TraceSurvey()
    for batch in _spans(dataset, ["file", "file_id", "rank", "event", "start_ns"]):
        survey.add(batch)
    found = survey.ranks
    offsets = _offsets(dataset, found) if apply_offsets else dict.fromkeys(found, 0)
    firsts = (first - offsets[key] for key, (_, first) in found.items() if first is not None)
    present = {rank for _, rank in found}
    shown = present if ranks is None else set(_among("rank", ranks, present))
    processes = [
        (*key, *title, offsets[key]) for key, title in _titles(found).items() if key[1] in shown
    ]
    names = None
    if events is not None:
        names = [name.upper() for name in as_list(events)]
        names = [re.sub("^NPKIT_EVENT_|_(ENTRY|EXIT)$", "", name) for name in names]
        names = _among("event", names, survey.events)
    window = None if start is None and end is None else (_ns(start, -_NEVER), _ns(end, _NEVER))
    with replacing(path) as draft:
        gzip, origin = os.fspath(path).endswith(".gz"), min(firsts, default=0)
        writer = _native.TraceWriter(draft, gzip, dialect, processes, origin, window, names)
        for batch in _spans(dataset, _COLUMNS):
            writer.write(batch)
        written, timeless = writer.finish()
    if timeless:
        message = (
            f'left out {counted(timeless, "span")} without a duration; see the "problems" table'
        )
        warnings.warn(message, stacklevel=2)
    return written


def _spans(dataset: Dataset, columns: Sequence[str]) -> Iterator[pl.DataFrame | _native.Batches]:
    for batch in dataset.batches({"npkit_spans": columns}):
        if isinstance(batch.arrow, _native.Batches):
            yield batch.arrow
        else:
            # A frame's categories mean nothing outside the Polars that made it.
            yield batch.arrow.cast({pl.Categorical: pl.String})


def _titles(found: Mapping[Rank, tuple[str, int | None]]) -> dict[Rank, tuple[int, str]]:
    """Each rank's number and name in the trace."""
    jobs = job_numbers((file, *key) for key, (file, _) in found.items())
    if len(set(jobs.values())) == 1:
        return {key: (key[1], f"rank {key[1]}") for key in found}
    ordered = sorted(found, key=lambda key: (jobs[key[0]], key[1]))
    return {key: (pid, f"{found[key][0]}, rank {key[1]}") for pid, key in enumerate(ordered)}


def _offsets(dataset: Dataset, ranks: Collection[Rank]) -> dict[Rank, int]:
    # Loaded only now: nothing else here needs Polars.
    from polars_nccl._timing.calls import read_calls
    from polars_nccl._timing.offsets import estimate

    rows = estimate(read_calls(dataset)).select("file_id", "rank", "offset_ns").drop_nulls().rows()
    known = {(file_id, rank): offset for file_id, rank, offset in rows}
    if unknown := sum(rank not in known for rank in ranks):
        message = f"{unknown} of {len(ranks)} ranks keep their own clock; see clock_offsets"
        warnings.warn(message, stacklevel=3)
    return {rank: known.get(rank, 0) for rank in ranks}


def _among(what: str, chosen: Iterable[T], present: Collection[T]) -> list[T]:
    chosen = list(chosen)
    for one in chosen:
        if one not in present:
            known = ", ".join(map(str, sorted(present)))
            raise InputError(f"no span has the {what} {one}; there are {known}")
    return chosen


def _ns(seconds: float | None, default: int) -> int:
    return default if seconds is None else round(max(-_NEVER, min(_NEVER, seconds * 1e9)))
