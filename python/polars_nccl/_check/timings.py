"""Keeps a sample of each file's timed calls and NPKit spans, to find a rank that comes late."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polars_nccl._base.groups import grouped
from polars_nccl._data.dataset import Dataset
from polars_nccl._jobs.names import JOB_LABEL
from polars_nccl._jobs.records import Attachment
from polars_nccl._jobs.timed import GLOBAL_RANK
from polars_nccl._timing import lateness
from polars_nccl._timing.lateness import LateRank

_COLUMNS = {"calls": lateness.CALL_COLUMNS, "npkit_spans": lateness.SPAN_COLUMNS}
_SAMPLERS = {"calls": lateness.sample_calls, "npkit_spans": lateness.sample_spans}
_FINDERS = {"calls": lateness.late_in_calls, "npkit_spans": lateness.late_in_spans}


@dataclass(frozen=True, kw_only=True, eq=False)
class Timings(Attachment):
    """The sample of one trace, one dump, or one file of Inspector's records."""

    table: str
    rows: pl.DataFrame
    rank: int | None
    """In the job; for a dump, its lowest."""

    @property
    def job_rank(self) -> int | None:
        return self.rank


class TimingSampler:
    """The `Reducer` that makes `Timings`."""

    def __init__(self) -> None:
        self._samples: dict[str, dict[int, pl.DataFrame]] = {table: {} for table in _COLUMNS}

    @property
    def columns(self) -> Mapping[str, Sequence[str]]:
        return _COLUMNS

    def add(self, table: str, rows: pl.DataFrame) -> None:
        sample = _SAMPLERS[table]
        by_file = self._samples[table]
        for own in sample(rows).partition_by("file_id"):
            file_id = own["file_id"][0]
            earlier = by_file.get(file_id)
            by_file[file_id] = own if earlier is None else sample(pl.concat([earlier, own]))

    def attachments(self, dataset: Dataset) -> Iterator[Timings]:
        for table, by_file in self._samples.items():
            for rows in by_file.values():
                yield _timings(table, rows)


def late_ranks(timings: Sequence[Timings]) -> Iterator[tuple[Timings, LateRank]]:
    """The late ranks of one job, each with the file that shows it."""
    by_file = {own.file_id: own for own in timings}
    for table, alike in grouped(timings, lambda own: own.table).items():
        # The files have been found to be one job's, wherever they lie.
        rows = pl.concat(own.rows for own in alike).with_columns(pl.lit("one").alias(JOB_LABEL))
        for late in _FINDERS[table](rows):
            yield by_file[late.file_id], late


def _timings(table: str, rows: pl.DataFrame) -> Timings:
    if table == "calls":
        # Inspector's ranks are a communicator's, and those of the largest stand for the job's.
        first = rows.row(rows["nranks"].arg_max() or 0, named=True)
        rank = first["rank"] if first["origin"] == "inspector" else first[GLOBAL_RANK]
    else:
        first = rows.row(rows["rank"].arg_min() or 0, named=True)
        rank = first["rank"]
    return Timings(
        file=first["file"],
        file_id=first["file_id"],
        # Only a trace says which rank of the job its host had.
        host=first["host"] if first.get("origin") == "profiler" else None,
        table=table,
        rows=rows,
        rank=rank,
    )
