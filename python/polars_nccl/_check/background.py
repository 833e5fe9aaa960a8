"""Decides which lines of a kernel's log are about a job. Such a log may span weeks."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from polars_nccl._check.job import Job
from polars_nccl._check.records import Line
from polars_nccl._check.signatures.signature import KERNEL

# A job's own lines show when it failed, which a time-out of half an hour may have delayed.
_LONGEST_BEFORE = timedelta(hours=1)
_LONGEST_AFTER = timedelta(minutes=10)


def with_kernel_lines_sorted(job: Job) -> Job:
    """Moves those that are not the job's from its `lines` to its `background`."""
    kernel = [line for line in job.lines if line.origin == KERNEL]
    if not kernel:
        return job
    bare = replace(job, lines=[line for line in job.lines if line.origin != KERNEL])
    times = [time for line in [*bare.lines, *bare.exits] if (time := line.time_of_year)]
    span = [min(times) - _LONGEST_BEFORE, max(times) + _LONGEST_AFTER] if times else []
    related = {line for line in kernel if _is_related(line, bare, span)}
    return replace(
        job,
        lines=[*bare.lines, *(line for line in kernel if line in related)],
        background=[line for line in kernel if line not in related],
    )


def _is_related(line: Line, job: Job, span: Sequence[datetime]) -> bool:
    if job.is_finished:
        return False
    if job.roster.knows(line.process):
        return True
    knows_every_host = bool(job.members) and not (job.world and job.world.missing)
    if line.host and knows_every_host and job.roster.host_named(line.host) not in job.roster.hosts:
        return False
    if span and line.time_of_year:
        is_in_time = span[0] <= line.time_of_year <= span[1]
        return is_in_time and (job.has_failed or line.meaning.fails_job)
    # Any program may have caused a lesser event, so with nothing to tie it to the job it is none.
    return line.meaning.fails_job
