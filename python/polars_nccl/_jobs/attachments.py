"""Finds the job of the files that name no process, such as flight-recorder dumps.

Nothing ties such an *attachment* to a job but where it lies. It joins the logs in its folder or in
one just above. Without those, the attachments of a folder are a job of their own.
"""

import posixpath
import re
from collections.abc import Mapping, Sequence

from polars_nccl._base.groups import grouped
from polars_nccl._jobs.files import Files
from polars_nccl._jobs.partition import Partition
from polars_nccl._jobs.records import Attachment, Record, Writer

_LAST_NUMBER = re.compile(r"\d+(?=[^/\d]*$)")
# As deep as `dumps/node3` lies below the folder of its job's logs.
_MOST_LEVELS = 2


def merge_attachments(partition: Partition, records: Sequence[Record], files: Files) -> None:
    """Comes last, when the logs have been sorted."""
    attachments = [record for record in records if isinstance(record, Attachment)]
    if not attachments:
        return
    jobs_in = _jobs_by_folder(partition, records, files)
    by_folder = grouped(attachments, lambda attachment: files.folders[attachment.file_id])
    without_logs: dict[str, Sequence[Attachment]] = {}
    for folder, own in by_folder.items():
        partition.merge((attachment.writer for attachment in own), "they lie side by side")
        if folder not in jobs_in:
            without_logs[folder] = own
        elif len(jobs_in[folder]) == 1:
            partition.merge([*jobs_in[folder], own[0].writer], "they lie side by side")

    for folders in grouped(without_logs, lambda folder: _LAST_NUMBER.sub("", folder)).values():
        _merge_if_distinct(partition, [without_logs[folder] for folder in folders], [])
    for folders in grouped(
        without_logs, lambda own: files.home(by_folder[own][0].file_id)
    ).values():
        _merge_if_distinct(partition, [without_logs[folder] for folder in folders], [])
    for above, folders in grouped(without_logs, lambda own: _logs_above(own, jobs_in)).items():
        if above is not None and len(jobs_in[above]) == 1:
            beside = [by_folder[above]] if above in by_folder else []
            below = [without_logs[folder] for folder in folders]
            _merge_if_distinct(partition, beside + below, list(jobs_in[above]))


def _jobs_by_folder(
    partition: Partition, records: Sequence[Record], files: Files
) -> dict[str, set[Writer]]:
    jobs_in: dict[str, set[Writer]] = {}
    for record in records:
        if not isinstance(record, Attachment):
            job = partition.root(record.writer)
            jobs_in.setdefault(files.folders[record.file_id], set()).add(job)
            jobs_in.setdefault(files.home(record.file_id), set()).add(job)
    return jobs_in


def _logs_above(folder: str, jobs_in: Mapping[str, object]) -> str | None:
    above = folder
    for _ in range(_MOST_LEVELS):
        above = posixpath.dirname(above)
        if above in jobs_in:
            return above
    return None


def _merge_if_distinct(
    partition: Partition, folders: Sequence[Sequence[Attachment]], logs: Sequence[Writer]
) -> None:
    """Folders are parts of one job unless two hold the same kind of file for the same rank."""
    claims = [{(type(attachment), attachment.job_rank) for attachment in own} for own in folders]
    if sum(map(len, claims)) == len(set().union(*claims)):
        writers = [*logs, *(own[0].writer for own in folders)]
        partition.merge(writers, "their folders are neighbours, and no rank repeats")
