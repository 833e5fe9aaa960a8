"""Sorts the records of logs into jobs.

A job is the processes that share a launch or a communicator. Weaker ties follow, for what has
neither: see `strays`, `anonymous` and `attachments`. A `job` label overrides them all.
"""

import posixpath
from bisect import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from polars_nccl._base.groups import grouped
from polars_nccl._jobs.anonymous import merge_anonymous
from polars_nccl._jobs.attachments import merge_attachments
from polars_nccl._jobs.communicators import Communicator, group_callers, group_ranks, without_copies
from polars_nccl._jobs.files import Files
from polars_nccl._jobs.names import JobLabels, numbered
from polars_nccl._jobs.partition import Partition
from polars_nccl._jobs.records import Attachment, Caller, Clue, Rank, Record, Writer
from polars_nccl._jobs.strays import merge_strays


@dataclass(frozen=True, kw_only=True)
class LoggedJob:
    name: str
    records: Sequence[Record]
    """In the order in which they were given."""
    communicators: Sequence[Communicator]


def sort_into_jobs(
    records: Sequence[Record], locations: Mapping[int, str], labels: JobLabels
) -> list[LoggedJob]:
    """Each record goes to one job. `locations` has the absolute path of every `file_id`."""
    labelled: list[LoggedJob] = []
    inferred: list[LoggedJob] = []
    for label, own in grouped(records, lambda record: labels.get(record.file_id)).items():
        if label is None:
            inferred += _jobs(own, locations, None)
        else:
            labelled += _jobs(own, locations, label)
    names = numbered([job.name for job in inferred], taken=set(labels.values()))
    return labelled + [replace(job, name=name) for job, name in zip(inferred, names, strict=True)]


def _jobs(
    records: Sequence[Record], locations: Mapping[int, str], label: str | None
) -> list[LoggedJob]:
    file_names = {record.file_id: record.file for record in records}
    logged = [record for record in records if not isinstance(record, Attachment)]
    writers = (record.writer for record in logged if record.clue is not Clue.LISTING)
    files = Files(
        {file: locations[file] for file in file_names}, writers, {record.host for record in records}
    )
    ranks = [record for record in records if isinstance(record, Rank)]
    callers = [record for record in records if isinstance(record, Caller)]
    rank_groups = group_ranks(ranks, files, is_one_job=label is not None)
    caller_groups = group_callers(callers, files, is_one_job=label is not None)

    partition = Partition((record.writer for record in records), file_names)
    if label is None:
        _merge_launches(partition)
        for group in rank_groups + caller_groups:
            partition.merge((rank.writer for rank in group), _shared_communicator(group[0]))
        _merge_listed(partition, files)
        merge_strays(partition, logged, rank_groups, files)
        merge_anonymous(partition, logged, files)
        merge_attachments(partition, records, files)
    else:
        partition.merge(partition.writers, f"both have the label job={label}")

    communicators = [*map(without_copies, rank_groups), *map(Communicator, caller_groups)]
    communicators_of = grouped(communicators, lambda own: partition.root(own.ranks[0].writer))
    writer_of = _attribution(records, ranks)
    records_of = grouped(records, lambda record: partition.root(writer_of(record)))
    return [
        LoggedJob(
            name=_name(own, files) if label is None else label,
            records=own,
            communicators=communicators_of.get(root, []),
        )
        for root, own in records_of.items()
    ]


def _shared_communicator(rank: Rank) -> str:
    if rank.comm_id:
        return f"they share the communicator {rank.comm_id}"
    return f"they lie side by side, and fit one communicator of {rank.nranks} ranks"


def _merge_launches(partition: Partition) -> None:
    launched = (writer for writer in partition.writers if writer.test is not None)
    for launch in grouped(launched, lambda writer: (writer.file_id, writer.test)).values():
        partition.merge(launch, "they are of one launch")


def _merge_listed(partition: Partition, files: Files) -> None:
    """A process's own log file joins the one launch of its folder whose device list names it."""
    processes = (writer for writer in partition.writers if writer.pid is not None)
    by_process = grouped(
        processes, lambda writer: (files.folders[writer.file_id], (writer.host, writer.pid))
    )
    for same in by_process.values():
        launched = [writer for writer in same if writer.test is not None]
        if len(launched) == 1:
            partition.merge(same, f"a launch lists process {same[0].pid} on {same[0].host}")


def _attribution(records: Sequence[Record], ranks: Sequence[Rank]) -> Callable[[Record], Writer]:
    """In a file of several runs, a line that names no process is of the run that began last."""

    def line_of(record: Record) -> int:
        return record.line or 0

    with_launches = {record.file_id for record in records if record.clue is Clue.LAUNCH}
    unlaunched = (rank for rank in ranks if rank.file_id not in with_launches)
    starts_in = grouped(sorted(unlaunched, key=line_of), lambda rank: rank.file_id)

    def writer_of(record: Record) -> Writer:
        writer = record.writer
        starts = starts_in.get(record.file_id)
        if not starts or not writer.is_anonymous:
            return writer
        earlier = bisect(starts, line_of(record), key=line_of)
        return starts[max(earlier - 1, 0)].writer

    return writer_of


def _name(records: Sequence[Record], files: Files) -> str:
    """A job goes by its file, or by its files' folder."""
    file_names = {record.file_id: record.file for record in records}
    if name := posixpath.commonpath(file_names.values()):
        return name
    # Files at the top of a source have no folder in their names.
    prefix = posixpath.commonprefix([f"{files.folders[file]}/" for file in file_names])
    return posixpath.basename(posixpath.dirname(prefix)) or "."
