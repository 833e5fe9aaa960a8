"""Reads a source in one pass, and builds the jobs and machines that the rules look at.

Each table is reduced as it streams past, to the rows and columns of its kind of record. Users'
labels are left out, so that none can pass for a column.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import TypeVar, cast

import polars as pl

from polars_nccl._base.groups import grouped
from polars_nccl._check import calls, machine, records
from polars_nccl._check.background import with_kernel_lines_sorted
from polars_nccl._check.chunks import chunks
from polars_nccl._check.flight.reducer import DumpReducer
from polars_nccl._check.job import Job, Mismatch
from polars_nccl._check.ras import RasReducer
from polars_nccl._check.reducer import Reducer
from polars_nccl._check.signatures.facts import DeviceFailed
from polars_nccl._check.signatures.signature import NCCL, NCCL_TESTS, NOTE, SLURM
from polars_nccl._check.signatures.table import SIGNATURES
from polars_nccl._check.timings import TimingSampler
from polars_nccl._data.dataset import Dataset
from polars_nccl._data.later_columns import MARK
from polars_nccl._data.launches import LAUNCH
from polars_nccl._data.schemas import empty_table, merged
from polars_nccl._data.tools import IS_OTHER_TOOL
from polars_nccl._jobs.communicators import Communicator
from polars_nccl._jobs.logs import LoggedJob, sort_into_jobs
from polars_nccl._jobs.names import JobLabels, label_columns, labels_in
from polars_nccl._jobs.records import Attachment, Caller, Place, Rank, Record, records_of
from polars_nccl._topo import fleet
from polars_nccl._topo.layout_rows import slim
from polars_nccl._topo.matrices import IS_GPU_CELL

R = TypeVar("R", bound=Record)

_WRITER = ["file_id", "test", "host", "pid"]
# A topology file names no host, so users give it one with the label `host`.
_HOST_LABEL = "label_host"


@dataclass(frozen=True)
class _Reduction:
    """What is kept of one table."""

    record: type[Place]
    keep: pl.Expr | None = None
    same: Sequence[pl.Expr] = ()
    """A writer's rows that agree in these become one, which counts its `repeats`."""

    def columns(self, table: str) -> list[str]:
        names = {field.name for field in fields(self.record)}
        for expression in [*self.same, *([] if self.keep is None else [self.keep])]:
            names.update(expression.meta.root_names())
        return [name for name in empty_table(table).columns if name.removesuffix(MARK) in names]

    def apply(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.rename(lambda name: name.removesuffix(MARK))
        if self.keep is not None:
            rows = rows.filter(self.keep)
        if self.same:
            rows = self.fold(rows.with_columns(repeats=pl.lit(1, pl.Int64)))
        return rows

    def fold(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self.same or rows.height < 2:
            return rows
        key = pl.struct(*_WRITER, *self.same)
        return rows.with_columns(pl.col("repeats").sum().over(key)).filter(key.is_first_distinct())


_IS_NCCLS = pl.col("origin") == NCCL
# NCCL repeats a warning with other numbers, addresses and paths, up to millions of times.
_WITHOUT_NUMBERS = pl.col("message").str.replace_all(r"[^\s<:=(]*[0-9/][^\s>:,)]*", "")
_COMPLETION_STATUS = pl.col("message").str.extract(r"with (?:error |status=)(\S+)")
_IS_WRONG = pl.max_horizontal("wrong", "in_place_wrong") > 0
_IS_NET_PATH = pl.col("source").str.starts_with("GPU") & pl.col("target").str.starts_with("NET/")
_IS_KNOWN_NOTE = pl.any_horizontal(
    pl.col("message").str.contains(f"(?i){own.pattern}")
    for own in SIGNATURES
    if NOTE in own.origins
)

_REDUCTIONS = {
    # Other benchmarks mark no end, so their launches say nothing of how a job ended.
    "tests": _Reduction(records.Launch, keep=~IS_OTHER_TOOL),
    "perf": _Reduction(records.WrongRow, keep=_IS_WRONG | pl.struct(LAUNCH).is_first_distinct()),
    "devices": _Reduction(records.Device),
    "comms": _Reduction(Rank, keep=pl.col("origin").fill_null("log") == "log"),
    "banners": _Reduction(
        records.Banner,
        # An archive may hold a garbled banner that the parser would now pass over.
        keep=pl.col("nccl_version").str.contains(r"^[0-9]{1,18}(\.[0-9]{1,18}){2}$"),
        same=[pl.col("full_version")],
    ),
    "settings": _Reduction(records.Setting, same=[pl.col("setting"), pl.col("value")]),
    "connections": _Reduction(
        records.Connection,
        same=[pl.col(name) for name in ("sender", "receiver", "transport", "network", "gdr")],
    ),
    "warnings": _Reduction(
        records.Line,
        same=[
            pl.col("origin"),
            pl.when(_IS_NCCLS).then(_WITHOUT_NUMBERS).otherwise("message").alias("message"),
            pl.when(_IS_NCCLS).then(None).otherwise("rank").alias("rank"),
            _COMPLETION_STATUS.alias("status"),
        ],
    ),
    # Slurm's lines are in `warnings` too.
    "exits": _Reduction(records.Exit, keep=pl.col("origin") != SLURM),
    "notes": _Reduction(
        records.Note, keep=_IS_KNOWN_NOTE, same=[pl.col("origin"), _WITHOUT_NUMBERS]
    ),
    "proxy_dumps": _Reduction(records.ProxyDump),
    "proxy_ops": _Reduction(records.ProxyOp, keep=~pl.col("queued")),
    "paths": _Reduction(records.NetPath, keep=_IS_NET_PATH | IS_GPU_CELL),
    "graphs": _Reduction(records.Rings, keep=pl.col("algorithm") == "Ring"),
    "commands": _Reduction(records.Command),
}
_REDUCERS: Sequence[Callable[[], Reducer]] = [
    DumpReducer,
    RasReducer,
    TimingSampler,
]


@dataclass(frozen=True, kw_only=True)
class Evidence:
    jobs: Sequence[Job]
    logged_jobs: Sequence[LoggedJob]
    """The same, with their records in one list."""
    machines: machine.Machines
    matrices: Sequence[machine.Machine]
    """The machines that `nvidia-smi` shows."""
    xml_rings: Sequence[records.Rings]
    commands: Sequence[records.Command]
    files: pl.DataFrame
    """The `file_id` and `kind` of each."""
    job_labels: JobLabels
    host_labels: Mapping[int, str]
    """By `file_id`."""
    whole_tables: Mapping[str, pl.DataFrame]
    """Those that were asked for, with their labels."""


def read_evidence(dataset: Dataset, whole_tables: Collection[str]) -> Evidence:
    """`whole_tables` are kept as they are too, which spares the caller a second pass."""
    tally = calls.CallTally()
    reducers = [make() for make in _REDUCERS]
    tables, whole = _read(dataset, whole_tables, tally, reducers)
    files = tables["files"]
    job_labels = labels_in(files)
    host_labels = {}
    if _HOST_LABEL in files.columns:
        host_labels = dict(files.select("file_id", _HOST_LABEL).drop_nulls().iter_rows())

    locations = dict(files.select("file_id", "location").iter_rows())
    attachments = [own for reducer in reducers for own in reducer.attachments(dataset)]
    logged_jobs = sort_into_jobs(_job_records(tables, tally) + attachments, locations, job_labels)
    communicators = (own for job in logged_jobs for own in job.communicators)
    mismatches = tally.mismatches(communicators, dataset)
    written_at = dict(files.select("file_id", "modified_at").drop_nulls().iter_rows())
    return Evidence(
        jobs=[_job(job, mismatches, written_at) for job in logged_jobs],
        logged_jobs=logged_jobs,
        machines=machine.Machines(tables),
        matrices=machine.machines_of_matrices(tables["paths"]),
        xml_rings=records_of(records.Rings, tables["graphs"].filter(origin="xml")),
        commands=records_of(records.Command, tables["commands"]),
        files=files.select("file_id", "kind"),
        job_labels=job_labels,
        host_labels=host_labels,
        whole_tables=whole,
    )


def _columns(dataset: Dataset) -> dict[str, list[str]]:
    """Of the tables that are kept."""
    columns = {table: reduction.columns(table) for table, reduction in _REDUCTIONS.items()}
    columns |= {table: empty_table(table).columns for table in fleet.TABLES}
    columns["files"] = ["file_id", "kind", "location", "modified_at", *label_columns(dataset)]
    if _HOST_LABEL in dataset.labels:
        columns["files"].append(_HOST_LABEL)
    return columns


def _read(
    dataset: Dataset,
    whole_tables: Collection[str],
    tally: calls.CallTally,
    reducers: Sequence[Reducer],
) -> tuple[dict[str, pl.DataFrame], dict[str, pl.DataFrame]]:
    """The reduced tables, and the whole ones. `tally` and `reducers` take their rows."""
    columns = _columns(dataset)

    def reduced(table: str, rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.select(columns[table])
        if table in fleet.PARTS:
            return slim(rows)
        return _REDUCTIONS[table].apply(rows) if table in _REDUCTIONS else rows

    parts = {table: [reduced(table, empty_table(table, dataset.labels))] for table in columns}
    whole = {table: [empty_table(table, dataset.labels)] for table in whole_tables}
    streamed = [{"calls": calls.COLUMNS}, *(reducer.columns for reducer in reducers)]
    wanted = merged(columns, *streamed, dict.fromkeys(whole_tables))
    for table, rows in chunks(dataset.batches(wanted)):
        if table in whole:
            whole[table].append(rows.select(whole[table][0].columns))
        if table in parts:
            parts[table].append(reduced(table, rows))
        if table == "calls":
            tally.add(rows.select(calls.COLUMNS))
        for reducer in reducers:
            if table in reducer.columns:
                reducer.add(table, rows.select(reducer.columns[table]))

    tables = {table: pl.concat(frames) for table, frames in parts.items()}
    for table, reduction in _REDUCTIONS.items():
        tables[table] = reduction.fold(tables[table])
    return tables, {table: pl.concat(frames) for table, frames in whole.items()}


def _job_records(tables: Mapping[str, pl.DataFrame], tally: calls.CallTally) -> list[Record]:
    # A row for several lines is written when they end, and so may come late.
    in_order = [pl.col("file"), pl.col("file_id"), pl.col("line")]
    lines = tables["warnings"].sort(~_IS_NCCLS, *in_order, maintain_order=True)
    exits = tables["exits"].sort(in_order).with_columns(pl.col("message").fill_null(""))
    logged: list[Record] = [
        *tally.counted(records_of(Rank, tables["comms"])),
        *tally.callers(),
        *records_of(records.Banner, tables["banners"]),
        *records_of(records.Setting, tables["settings"]),
        *records_of(records.Connection, tables["connections"]),
        *records_of(records.Line, lines),
        *records_of(records.Exit, exits),
        *records_of(records.Note, tables["notes"]),
        *records_of(records.ProxyDump, tables["proxy_dumps"]),
        *records_of(records.ProxyOp, tables["proxy_ops"]),
        *records_of(records.NetPath, tables["paths"].filter(_IS_NET_PATH)),
        *records_of(records.Rings, tables["graphs"].filter(origin="log")),
    ]
    # A fleet's healthy launches have many devices, which matter only beside other evidence.
    unpassed = tables["tests"].filter(pl.col("status").ne_missing("passed"))
    launches = tables["tests"] if logged else unpassed
    measured = tables["perf"].join(unpassed, LAUNCH, "semi").unique(LAUNCH, maintain_order=True)
    devices = tables["devices"].join(launches, LAUNCH, "semi", maintain_order="left")
    return [
        *records_of(records.Launch, tables["tests"]),
        *records_of(records.WrongRow, tables["perf"].filter(_IS_WRONG)),
        *records_of(records.Measurement, measured),
        *logged,
        *records_of(records.Device, devices),
    ]


def _job(
    logged: LoggedJob,
    mismatches: Mapping[Communicator, Mismatch],
    written_at: Mapping[int, datetime],
) -> Job:
    by_kind = grouped(logged.records, type)

    def of_kind(kind: type[R]) -> Sequence[R]:
        return cast("Sequence[R]", by_kind.get(kind, ()))

    file_ids = {record.file_id for record in logged.records}
    job = Job(
        name=logged.name,
        start=logged.records[0],
        written_at=max((written_at[own] for own in file_ids if own in written_at), default=None),
        launches=of_kind(records.Launch),
        measurements=of_kind(records.Measurement),
        wrong_rows=of_kind(records.WrongRow),
        devices=of_kind(records.Device),
        banners=of_kind(records.Banner),
        settings=of_kind(records.Setting),
        ranks=of_kind(Rank),
        communicators=logged.communicators,
        callers=of_kind(Caller),
        mismatches=[mismatches[own] for own in logged.communicators if own in mismatches],
        connections=of_kind(records.Connection),
        net_paths=of_kind(records.NetPath),
        rings=of_kind(records.Rings),
        lines=[*of_kind(records.Line), *_known_failures(of_kind(records.Launch))],
        exits=of_kind(records.Exit),
        notes=of_kind(records.Note),
        proxy_dumps=of_kind(records.ProxyDump),
        proxy_ops=of_kind(records.ProxyOp),
        attachments=[record for record in logged.records if isinstance(record, Attachment)],
    )
    return with_kernel_lines_sorted(job)


def _known_failures(launches: Sequence[records.Launch]) -> list[records.Line]:
    """A launch's `failure` counts as a line where it is a known message."""
    lines = []
    for launch in launches:
        if launch.failure and launch.meaning.rule:
            device = launch.meaning.first(DeviceFailed)
            line = records.Line(
                file=launch.file,
                file_id=launch.file_id,
                line=launch.line,
                test=launch.test,
                host=device.host if device else None,
                rank=None,
                origin=NCCL_TESTS,
                message=launch.failure,
            )
            lines.append(line)
    return lines
