"""Sorts NPKit dumps into jobs. `trace` uses this, so importing it must not load Polars.

A dump names no host and no communicator. So the dumps below a folder are taken for the hosts of
one job, if no rank occurs twice among them. The same holds for the dumps with one `job` label,
wherever they lie. If a rank does repeat there, they cannot be one run, and their folders decide.
"""

from __future__ import annotations

import logging
import posixpath
from collections.abc import Iterable
from typing import NamedTuple

from polars_nccl._base.groups import grouped
from polars_nccl._base.lazy import pl
from polars_nccl._jobs.names import JobLabels, labels_in, numbered

_LOG = logging.getLogger("polars_nccl")


class DumpRank(NamedTuple):
    """A rank that a dump has records of."""

    file: str
    file_id: int
    rank: int


class DumpJob(NamedTuple):
    number: int
    """From 0, in the order of the dumps' paths."""
    name: str


class _Folder(NamedTuple):
    label: str | None
    path: tuple[str | int, ...]


def dump_jobs(ranks: Iterable[DumpRank], labels: JobLabels) -> dict[int, DumpJob]:
    """The job of each dump, by `file_id`."""
    dumps = grouped(sorted(set(ranks)), lambda rank: rank.file_id)
    files = {file_id: own[0].file for file_id, own in dumps.items()}
    above = {
        file_id: _folders_above(file, file_id, labels.get(file_id))
        for file_id, file in files.items()
    }
    below: dict[_Folder, list[int]] = {}
    for file_id, own in dumps.items():
        for folder in above[file_id]:
            below.setdefault(folder, []).extend(rank.rank for rank in own)
    without_repeats = {folder for folder, held in below.items() if len(set(held)) == len(held)}

    def outermost(file_id: int) -> _Folder:
        return next(folder for folder in above[file_id] if folder in without_repeats)

    jobs = grouped(dumps, outermost)
    names = []
    for folder, file_ids in jobs.items():
        paths = [files[file_id] for file_id in file_ids]
        names.append(folder.label or posixpath.commonpath(paths) or ".")
        reason = f"both have the label job={folder.label}" if folder.label else "no rank repeats"
        for path in paths[1:]:
            _LOG.debug("%s and %s are one job: %s", paths[0], path, reason)
    return {
        file_id: DumpJob(number, name)
        for number, (name, file_ids) in enumerate(zip(numbered(names), jobs.values(), strict=True))
        for file_id in file_ids
    }


def dump_jobs_in(rows: pl.DataFrame) -> dict[int, DumpJob]:
    """The same, for rows with `file`, `file_id`, `rank` and any labels."""
    ranks = rows.select(DumpRank._fields).unique().iter_rows()
    return dump_jobs(map(DumpRank._make, ranks), labels_in(rows))


def _folders_above(file: str, file_id: int, label: str | None) -> list[_Folder]:
    """From the source's top down to the dump itself."""
    # The id sets apart dumps of one name, and ends every path in a place without repeats.
    path: tuple[str | int, ...] = (*file.split("/"), file_id)
    return [_Folder(label, path[:depth]) for depth in range(len(path) + 1)]
