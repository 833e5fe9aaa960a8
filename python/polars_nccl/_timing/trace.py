"""Writes NPKit's spans as a trace for Perfetto and chrome://tracing.

The spans are read twice and never held. A survey finds the ranks and events, from which this module
makes a plan, and the native writer then draws the spans by that plan.
"""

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
from polars_nccl._jobs.dumps import DumpRank, dump_jobs
from polars_nccl._jobs.names import JobLabels, read_labels

_COLUMNS = [
    *("file_id", "side", "event", "clock", "rank", "buffer", "event_id", "seq"),
    *("start_ns", "unanchored_ns", "duration_ns"),
    *("size_bytes", "rsvd", "entry_size_bytes", "entry_rsvd", "bandwidth_gbs", "damaged"),
]
_NEVER = 2**63 - 1
"""The largest time in nanoseconds, which stands for a window's open end."""

Dialect = Literal["native", "npkit", "msccl"]
Rank = tuple[int, int]
"""A `file_id` and a rank."""
T = TypeVar("T", int, str)


def write_trace(  # noqa: PLR0913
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
    window = _window(start, end)
    dataset.require_dumps()
    survey = _native.TraceSurvey()
    for batch in _spans(dataset, ["file", "file_id", "rank", "event", "start_ns"]):
        survey.add(batch)
    surveyed = survey.ranks
    offsets = _offsets(dataset, surveyed) if apply_offsets else dict.fromkeys(surveyed, 0)
    processes = _processes(surveyed, offsets, read_labels(dataset))
    if ranks is not None:
        chosen_ranks = set(_among("rank", ranks, {rank for _, rank in surveyed}))
        processes = [process for process in processes if process["rank"] in chosen_ranks]
    plan: _native._TracePlan = {
        "dialect": dialect,
        "processes": processes,
        "origin_ns": _origin_ns(surveyed, offsets),
        "window": window,
        "events": None if events is None else _event_names(events, survey.events),
        "gzip": os.fspath(path).endswith(".gz"),
    }
    with replacing(path) as draft:
        writer = _native.TraceWriter(draft, plan)
        for batch in _spans(dataset, _COLUMNS):
            writer.write(batch)
        counts = writer.finish()
    if counts["timeless"]:
        spans = counted(counts["timeless"], "span")
        message = f'left out {spans} without a duration; see the "problems" table'
        warnings.warn(message, stacklevel=2)
    return counts["drawn"]


def _window(start: float | None, end: float | None) -> tuple[int, int] | None:
    """The first and the last nanosecond to keep, if the user limited either."""
    if start is None and end is None:
        return None
    if any(time is not None and math.isnan(time) for time in (start, end)):
        raise InputError("start and end must be seconds, not nan")
    if start is not None and end is not None and start > end:
        raise InputError(f"start ({start:g}) is after end ({end:g})")
    first_ns = -_NEVER if start is None else _nanoseconds(start)
    last_ns = _NEVER if end is None else _nanoseconds(end)
    return first_ns, last_ns


def _nanoseconds(seconds: float) -> int:
    return round(max(-_NEVER, min(_NEVER, seconds * 1e9)))


def _spans(dataset: Dataset, columns: Sequence[str]) -> Iterator[pl.DataFrame | _native.Batches]:
    for batch in dataset.batches({"npkit_spans": columns}):
        if isinstance(batch.arrow, _native.Batches):
            yield batch.arrow
        else:
            # A frame's categories mean nothing outside the Polars that made it.
            yield batch.arrow.cast({pl.Categorical: pl.String})


def _processes(
    surveyed: Mapping[Rank, _native._SurveyedRank], offsets: Mapping[Rank, int], labels: JobLabels
) -> list[_native._TraceProcess]:
    """How each rank appears: by its number, or by its dump too where there are several jobs."""
    jobs = dump_jobs((DumpRank(facts["file"], *key) for key, facts in surveyed.items()), labels)
    is_one_job = len(set(jobs.values())) == 1
    by_job_and_rank = sorted(surveyed, key=lambda key: (jobs[key[0]], key[1]))
    processes: list[_native._TraceProcess] = []
    for position, key in enumerate(by_job_and_rank):
        file_id, rank = key
        if is_one_job:
            pid, name = rank, f"rank {rank}"
        else:
            dump = jobs[file_id].name if file_id in labels else surveyed[key]["file"]
            pid, name = position, f"{dump}, rank {rank}"
        processes.append(
            {"file_id": file_id, "rank": rank, "pid": pid, "name": name, "offset_ns": offsets[key]}
        )
    return processes


def _origin_ns(surveyed: Mapping[Rank, _native._SurveyedRank], offsets: Mapping[Rank, int]) -> int:
    """The earliest start of any rank, shown or not, so that a choice of ranks moves no span."""
    starts = [
        facts["first_start_ns"] - offsets[key]
        for key, facts in surveyed.items()
        if facts["first_start_ns"] is not None
    ]
    return min(starts, default=0)


def _event_names(events: str | Iterable[str], present: Collection[str]) -> list[str]:
    """The tables' names of events, which the user may have spelt like NPKit's macros."""
    names = [re.sub("^NPKIT_EVENT_|_(ENTRY|EXIT)$", "", name.upper()) for name in as_list(events)]
    return _among("event", names, present)


def _offsets(dataset: Dataset, ranks: Collection[Rank]) -> dict[Rank, int]:
    # Loaded only now: nothing else here needs Polars.
    from polars_nccl._timing.calls import read_calls
    from polars_nccl._timing.offsets import estimate

    rows = estimate(read_calls(dataset)).select("file_id", "rank", "offset_ns").drop_nulls().rows()
    known = {(file_id, rank): offset for file_id, rank, offset in rows}
    if unknown := [rank for rank in ranks if rank not in known]:
        message = f"{len(unknown)} of {len(ranks)} ranks keep their own clock; see clock_offsets"
        warnings.warn(message, stacklevel=3)
    return {rank: known.get(rank, 0) for rank in ranks}


def _among(noun: str, chosen: Iterable[T], present: Collection[T]) -> list[T]:
    """The user's choices, all of which must be present."""
    choices = list(chosen)
    for choice in choices:
        if choice not in present:
            known = ", ".join(map(str, sorted(present)))
            raise InputError(f"no span has the {noun} {choice}; there are {known}")
    return choices
