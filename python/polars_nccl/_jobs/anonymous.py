"""Finds the job of the lines that name no process of NCCL's, as PyTorch's and launchers' do.

Such lines go with the job in their file. A file without one is an *output*: it joins the outputs
of the other ranks near it, and the job whose NCCL_DEBUG_FILEs lie there.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence

from polars_nccl._base.groups import grouped
from polars_nccl._jobs.files import Files, short_host
from polars_nccl._jobs.partition import Partition
from polars_nccl._jobs.records import Clue, Rank, Record, Writer


def merge_anonymous(partition: Partition, records: Sequence[Record], files: Files) -> None:
    """Comes when the processes that have names are sorted."""
    # Each step goes through all records, of which a large job has many.
    if not any(writer.is_anonymous for writer in partition.writers):
        return
    for in_file in grouped(partition.writers, lambda writer: writer.file_id).values():
        named = [writer for writer in in_file if not writer.is_anonymous]
        anonymous = [writer for writer in in_file if writer.is_anonymous]
        partition.merge(named[-1:] + anonymous, "they are in one file")
    own = [record for record in records if record.clue is not Clue.BACKGROUND]
    _merge_streams(partition, own, files)
    # The nearest neighbours come last, for where a wider circle holds several jobs.
    circles: list[Callable[[int], Hashable]] = [files.home, files.folders.__getitem__, files.series]
    for circle in circles:
        for near in _near_each_other(own, circle):
            _merge_outputs(partition, near, files)
    for near in _near_each_other(records, files.home):
        _merge_background(partition, near)


def _near_each_other(
    records: Sequence[Record], circle: Callable[[int], Hashable]
) -> Iterable[list[Record]]:
    return grouped(records, lambda record: circle(record.file_id)).values()


def _jobs_of(partition: Partition, records: Iterable[Record]) -> dict[Writer, list[Record]]:
    return grouped(records, lambda record: partition.root(record.writer))


def _is_output(job: Sequence[Record]) -> bool:
    return all(record.writer.is_anonymous for record in job)


def _merge_streams(partition: Partition, records: Sequence[Record], files: Files) -> None:
    for near in _near_each_other(records, files.without_stream):
        jobs = _jobs_of(partition, near)
        if len(jobs) == 2 and any(map(_is_output, jobs.values())):
            partition.merge(jobs, "they are the output and the errors of one command")


def _merge_outputs(partition: Partition, near: Sequence[Record], files: Files) -> None:
    jobs = list(_jobs_of(partition, near).values())
    if len(jobs) == 1:
        return
    reporting = (job for job in jobs if any(record.clue is Clue.REPORT for record in job))
    outputs = [job for job in reporting if _is_output(job)]
    if not outputs or not _are_parts(outputs, files):
        return
    reports = [record for job in outputs for record in job]
    # Files that name no rank may as well be the whole outputs of as many jobs.
    has_ranks = any(report.claimed_ranks for report in reports)
    if has_ranks:
        reason = "they lie side by side, and no rank reports in both"
        partition.merge((job[0].writer for job in outputs), reason)
    unfinished = [job for job in jobs if not _is_output(job) and _is_unfinished(job)]
    if len(unfinished) == 1 and (has_ranks or len(outputs) == 1):
        job = unfinished[0]
        if _fits(reports, job) and len(_slurm_jobs([*reports, *job], files)) < 2:
            reason = "the first names no process, and the second is the only unfinished job there"
            partition.merge([reports[0].writer, job[0].writer], reason)


def _are_parts(outputs: Sequence[Sequence[Record]], files: Files) -> bool:
    """Whether they can be of one job. With `--tee`, a rank also reports in its own file."""
    claims = [
        {
            (rank, files.is_workers_own(record.file_id))
            for record in job
            for rank in record.claimed_ranks
        }
        for job in outputs
    ]
    if sum(map(len, claims)) > len(set().union(*claims)):
        return False
    return len(_slurm_jobs((record for job in outputs for record in job), files)) < 2


def _slurm_jobs(records: Iterable[Record], files: Files) -> set[str]:
    numbers = map(files.slurm_job, {record.file_id for record in records})
    return {number for number in numbers if number is not None}


def _is_unfinished(job: Sequence[Record]) -> bool:
    """A launch of nccl-tests has all its output in one file, so it takes no other."""
    if any(record.test is not None for record in job):
        return False
    ranks = [record for record in job if isinstance(record, Rank)]
    return not ranks or any(rank.ended != "destroyed" for rank in ranks)


def _fits(reports: Sequence[Record], job: Sequence[Record]) -> bool:
    """Whether the job has room for the ranks and the hosts that report."""
    claimed = {rank for report in reports for rank in report.claimed_ranks}
    ranks = [record for record in job if isinstance(record, Rank)]
    if not ranks:
        return claimed.isdisjoint(rank for record in job for rank in record.claimed_ranks)
    size = max(rank.nranks or 0 for rank in ranks)
    if max(claimed, default=0) >= size:
        return False
    has_every_host = len({rank.rank for rank in ranks}) >= size
    return not has_every_host or _hosts(reports) <= _hosts(ranks)


def _hosts(records: Iterable[Record]) -> set[str]:
    return {short_host(record.host) for record in records if record.host}


def _merge_background(partition: Partition, near: Sequence[Record]) -> None:
    """A kernel's log joins the only job near it, or the only one on its host that has reports."""
    if all(record.clue is not Clue.BACKGROUND for record in near):
        return
    logs: list[list[Record]] = []
    jobs: list[Writer] = []
    troubled_on: dict[str, list[Writer]] = {}
    for root, own in _jobs_of(partition, near).items():
        if all(record.clue is Clue.BACKGROUND for record in own):
            logs.append(own)
            continue
        jobs.append(root)
        if any(record.clue is Clue.REPORT for record in own):
            for host in _hosts(own):
                troubled_on.setdefault(host, []).append(root)
    for log in logs:
        fitting = jobs
        if len(jobs) > 1:
            # Two are enough to leave it open, and a host may have run thousands.
            fitting = [job for host in _hosts(log) for job in troubled_on.get(host, [])[:2]]
        if len(fitting) == 1:
            partition.merge([fitting[0], log[0].writer], "the second is a kernel's log beside it")
