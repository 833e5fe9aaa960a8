"""Reduces the entries of flight-recorder dumps as they stream past, to a `Dump` for each file.

The work for each entry is done in Polars. Python sees a few rows for each rank and group.
"""

import posixpath
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

import polars as pl

from polars_nccl._base.groups import grouped
from polars_nccl._check.flight.dumps import Dump, Group, Link, Part, Step
from polars_nccl._check.flight.tapes import UNKNOWN, Shelf, Site, Tape
from polars_nccl._data.dataset import Dataset
from polars_nccl._data.later_columns import MARK

ORIGIN = "flight_recorder"

Row = dict[str, Any]
PartKey = tuple[int, int]
"""A `file_id` and a `comm`."""

_PART = ["file_id", "comm"]
_COLUMNS = {
    "files": ["file", "file_id", "kind", "modified_at"],
    "problems": ["file_id", "code"],
    "comms": [
        *_PART,
        *["origin", "global_rank$", "group_name$", "group_desc$", "members$"],
        *["last_enqueued$", "last_started$", "last_completed$"],
    ],
    "calls": [
        *_PART,
        *["origin", "backend$", "record$", "seq", "p2p_seq$", "collective", "operation$"],
        *["root", "count", "dtype", "state", "retired$", "frame$"],
        *["enqueued_ns$", "seen_started_ns$", "seen_completed_ns$"],
    ],
}
# A dump with one of these has lost its newest entries, or its rank.
_SPOILING_PROBLEMS = ["malformed_pickle", "unsafe_pickle", "malformed_json", "unknown_rank"]
_LAST_NUMBER = re.compile(r"([0-9]{1,9})[^0-9]*$")

_NEED_EVERY_MEMBER = ["all_reduce", "all_gather", "reduce_scatter"]
# In the other collectives, each rank may rightly pass another size.
_HAVE_ONE_SIZE = [*_NEED_EVERY_MEMBER, "broadcast", "reduce"]


class DumpReducer:
    columns: Mapping[str, Sequence[str]] = _COLUMNS

    def __init__(self) -> None:
        self._files: list[Row] = []
        self._spoilt: set[int] = set()
        self._groups: dict[PartKey, Row] = {}
        self._held_back: pl.DataFrame | None = None
        self._summaries: dict[int, Row] = {}
        self._parts: dict[PartKey, Row] = {}
        self._steps: dict[int, Row] = {}
        self._shelf = Shelf()

    def add(self, table: str, rows: pl.DataFrame) -> None:
        rows = rows.rename(lambda name: name.removesuffix(MARK))
        if table == "files":
            modified_ns = pl.col("modified_at").dt.epoch("ns")
            files = rows.filter(kind=ORIGIN).select("file", "file_id", modified_ns=modified_ns)
            self._files += files.to_dicts()
        elif table == "problems":
            self._spoilt.update(rows.filter(pl.col("code").is_in(_SPOILING_PROBLEMS))["file_id"])
        elif table == "comms":
            for row in rows.filter(origin=ORIGIN).drop("origin").iter_rows(named=True):
                members = sys.intern(row.pop("members") or "")
                row["group"] = Group(row.pop("group_name") or "", members)
                self._groups[row["file_id"], row["comm"]] = row
        else:
            # Gloo's entries never show a state.
            self._add_entries(rows.filter(pl.col("backend").ne_missing("gloo"), origin=ORIGIN))

    def attachments(self, dataset: Dataset) -> Iterator[Dump]:
        if self._held_back is not None:
            self._reduce(self._held_back)
        groups = grouped(self._groups.values(), lambda row: row["file_id"])
        for file in self._files:
            own = groups.get(file["file_id"], [])
            rank = own[0]["global_rank"] if own else _rank_in_name(file["file"])
            if rank is not None and file["file_id"] not in self._spoilt:
                yield self._dump(file, rank, own)

    def _add_entries(self, rows: pl.DataFrame) -> None:
        """A dump is reduced whole, so the last one waits for the rest of its rows."""
        if rows.is_empty():
            return
        if self._held_back is not None:
            rows = pl.concat([self._held_back, rows])
        is_of_last_file = pl.col("file_id") == rows["file_id"][-1]
        self._held_back = rows.filter(is_of_last_file)
        self._reduce(rows.filter(~is_of_last_file))

    def _reduce(self, rows: pl.DataFrame) -> None:
        if rows.is_empty():
            return
        entries = _annotated(rows.rechunk())
        summaries = _summaries(entries)
        parts = _parts(entries)
        kept_steps = pl.concat([summaries["last"], parts["oldest_unfinished"].drop_nulls()])
        self._summaries |= {row["file_id"]: row for row in summaries.to_dicts()}
        self._parts |= {(row["file_id"], row["comm"]): row for row in parts.to_dicts()}
        self._steps |= {row["step"]: row for row in _steps(entries, kept_steps).to_dicts()}

        sites = entries.filter(pl.col("site").is_first_distinct())
        for site, name, dtype, frame in sites.select("site", "name", "dtype", "frame").iter_rows():
            self._shelf.sites[site] = Site(name, dtype, frame)
        for key, tape in self._tapes(entries.filter("is_collective"), "seq"):
            self._parts[key]["collectives"] = tape
        transfers = entries.filter("is_transfer", pl.col("peer").is_not_null())
        for key, tape in self._tapes(transfers, "is_send", "peer", "is_done"):
            self._parts[key]["transfers"] = tape

    def _tapes(self, entries: pl.DataFrame, *columns: str) -> Iterator[tuple[PartKey, Tape]]:
        count = pl.col("count").fill_null(UNKNOWN)
        kept = entries.select(*_PART, *columns, "digest", "site", count)
        by_part = kept.sort(_PART, maintain_order=True)
        calls = by_part.drop(_PART).to_numpy(structured=True)
        start = 0
        for file_id, comm, length in by_part.group_by(_PART, maintain_order=True).len().iter_rows():
            yield (file_id, comm), self._shelf.tape_of(calls[start : start + length])
            start += length

    def _dump(self, file: Row, rank: int, groups: Sequence[Row]) -> Dump:
        summary = self._summaries.pop(file["file_id"], {})
        parts = [self._part(row) for row in groups if (row["file_id"], row["comm"]) in self._parts]
        counts_starts = any((part.last_started or 0) > 0 for part in parts)
        return Dump(
            file=file["file"],
            file_id=file["file_id"],
            rank=rank,
            parts={part.group: part for part in parts},
            last=self._step(summary.get("last")),
            first_enqueued_ns=summary.get("first_enqueued_ns"),
            is_wrapped=summary.get("is_wrapped", False),
            begins_unfinished=summary.get("begins_unfinished", False),
            is_timed=counts_starts or summary.get("is_timed", False),
            finished=summary.get("finished", 0),
            noticed_ns=summary.get("noticed_ns"),
            modified_ns=file["modified_ns"],
        )

    def _part(self, group: Row) -> Part:
        row = self._parts.pop((group["file_id"], group["comm"]))
        return Part(
            group=group["group"],
            description=group["group_desc"],
            collectives=row.get("collectives"),
            transfers=row.get("transfers"),
            last_seq=row["last_seq"],
            unfinished_seq=row["unfinished_seq"],
            met_seq=row["met_seq"],
            skips_numbers=row["skips_numbers"],
            oldest_unfinished=self._step(row["oldest_unfinished"]),
            begins_unfinished=row["begins_unfinished"],
            last_enqueued=group["last_enqueued"],
            last_started=group["last_started"],
            last_completed=group["last_completed"],
        )

    def _step(self, step: int | None) -> Step | None:
        if step is None:
            return None
        row = self._steps[step]
        row["group"] = self._groups[row["file_id"], row["comm"]]["group"]
        row["links"] = list(map(Link, row["is_send"], row["peer"]))
        return Step(**{field.name: row[field.name] for field in fields(Step)})


def _rank_in_name(file: str) -> int | None:
    """A rank that never made a call has no rows to say who it is."""
    number = _LAST_NUMBER.search(posixpath.basename(file))
    return int(number[1]) if number else None


def _annotated(rows: pl.DataFrame) -> pl.DataFrame:
    """The entries of whole dumps, with what each is and whether it is done.

    A batch is written as its members, which stay `scheduled` for ever, and then an end that has
    the state of them all. They share their sequence numbers, and so their `step`.
    """
    collective = pl.col("collective")
    is_end = collective == "coalesced"
    is_completed = pl.col("state").eq_missing("completed")
    is_member = pl.col("is_member")
    is_transfer = pl.col("is_transfer")
    is_barrier = pl.col("operation").str.ends_with("barrier")
    ends_collectives = _in_step(is_member & ~is_transfer)
    # Only the root of a gather or scatter has tensors on both sides.
    typed = pl.when(~collective.is_in(["gather", "scatter"])).then("dtype")
    sized = pl.when(is_transfer | collective.is_in(_HAVE_ONE_SIZE)).then("count")
    # A send agrees with a receive.
    named = pl.when(~is_transfer).then("name")
    return (
        rows.lazy()
        .with_row_index("position")
        .rename({"root": "peer"})
        .with_columns(
            step=pl.struct(*_PART, "seq", "p2p_seq").hash(),
            name=pl.when(is_barrier).then(pl.lit("barrier")).otherwise(collective),
            is_send=collective == "send",
            is_transfer=collective.is_in(["send", "recv"]),
            kind=pl.struct(*_PART, "collective", "peer").hash(),
        )
        .with_columns(is_member=_in_step(is_end) & ~is_end & ~is_completed)
        .with_columns(
            is_done=is_completed | (is_member & _in_step(is_end & is_completed)),
            is_collective=pl.col("seq").is_not_null()
            & ~is_transfer
            & ~is_member
            & (~is_end | ends_collectives),
            digest=pl.struct(named=named, typed=typed, sized=sized).hash(),
            site=pl.struct("name", "dtype", "frame").hash(),
            previous_kind=pl.col("kind").shift(),
        )
        .with_columns(
            breaks_habit=pl.struct("previous_kind", "kind").hash().is_first_distinct()
            & ~pl.col("previous_kind").is_first_distinct()
        )
        .collect()
        .rechunk()
    )


def _in_step(condition: pl.Expr) -> pl.Expr:
    """Whether it holds for any entry of this one's step. A window for each step is much slower."""
    step = pl.col("step")
    return step.is_in(step.filter(condition).implode())


def _summaries(entries: pl.DataFrame) -> pl.DataFrame:
    """A row for each file."""
    return entries.group_by("file_id").agg(
        last=pl.last("step"),
        first_enqueued_ns=pl.first("enqueued_ns"),
        # Dumps that do not number their entries may have wrapped.
        is_wrapped=pl.first("record").ne_missing(0),
        begins_unfinished=~pl.first("is_done"),
        is_timed=pl.col("seen_started_ns").is_not_null().any(),
        finished=pl.col("is_done").sum(),
        noticed_ns=pl.col("seen_completed_ns").filter(~pl.col("retired")).max(),
    )


def _parts(entries: pl.DataFrame) -> pl.DataFrame:
    """A row for each file and group."""
    is_done = pl.col("is_done")
    is_collective = pl.col("is_collective")
    seq = pl.col("seq")
    seqs = seq.filter(is_collective)
    has_met_all = is_done & pl.col("retired") & pl.col("collective").is_in(_NEED_EVERY_MEMBER)
    return entries.group_by(_PART).agg(
        last_seq=seqs.last(),
        unfinished_seq=seq.filter(is_collective & ~is_done).first(),
        met_seq=seq.filter(is_collective & has_met_all).last(),
        skips_numbers=(seqs.last() - seqs.first() + 1 != is_collective.sum()).fill_null(
            value=False
        ),
        oldest_unfinished=pl.col("step").filter(~is_done).first(),
        begins_unfinished=~is_done.first(),
    )


def _steps(entries: pl.DataFrame, steps: pl.Series) -> pl.DataFrame:
    """A row for each of these steps."""
    is_link = pl.col("is_transfer") & pl.col("peer").is_not_null()
    return (
        entries.filter(pl.col("step").is_in(steps.implode()))
        .group_by("step")
        .agg(
            pl.first(*_PART, "position", "seq", "p2p_seq", "frame"),
            pl.last("is_collective", "name", "count", "dtype", "state", "retired"),
            pl.last("enqueued_ns", "seen_completed_ns"),
            pl.col("is_send", "peer").filter(is_link),
            pl.col("breaks_habit").any(),
        )
    )
