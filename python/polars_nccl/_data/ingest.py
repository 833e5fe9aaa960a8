"""Adds result files to an archive, and compacts it."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from concurrent.futures import Executor
from dataclasses import dataclass
from types import SimpleNamespace

import polars as pl
from typing_extensions import Unpack

from polars_nccl import _native
from polars_nccl._base.credentials import ProviderChoice
from polars_nccl._base.errors import ArgumentTypeError, InputError
from polars_nccl._base.storage import Location, Storage, StorageOptions, local_path
from polars_nccl._base.text import counted, printable
from polars_nccl._data.dataset import Dataset, ScanOptions, Source
from polars_nccl._data.executor import TASKS, distribute
from polars_nccl._data.raw import Progress, no_progress


@dataclass(frozen=True, kw_only=True)
class IngestReport:
    """What `ingest` did."""

    added: int
    """How many files are new in the archive."""
    replaced: int
    """How many took the place of older rows."""
    skipped: int
    """How many it held already."""
    rows: dict[str, int]
    """The rows written, by table."""


@dataclass(frozen=True, kw_only=True)
class CompactReport:
    """What `compact` did."""

    merged: int
    """How many small Parquet files were merged."""
    written: int
    """How many hold their rows now."""
    leftovers: int
    """How many files that no commit counted were deleted."""


def ingest(
    source: Source,
    archive: Location,
    *,
    executor: Executor | None = None,
    reparse: bool = False,
    **options: Unpack[ScanOptions],
) -> IngestReport:
    """Adds to a Parquet archive the tables of the files that it does not hold yet.

    It is safe to interrupt, to repeat, and to run from several machines at once.

    Parameters
    ----------
    source
        A file, folder, glob, archive or object-store URL, or a list of them. An archive is
        merged, with its labels.
    archive
        An archive's path or URL, or an empty or missing folder in which to start one.
    executor
        Parse and write on its workers, which must see the source and the archive.
    reparse
        Read again the files that the archive holds, and replace their rows. The labels given
        take the place of archived ones of the same name; the others stay.
    **options
        As for `scan`. With `strict`, a problem leaves the archive unchanged.

    Examples
    --------
    >>> pn.ingest("examples/runs/all_reduce_2r.txt", "archive").rows["perf"]
    25
    >>> report = pn.ingest("examples/runs", "archive")
    >>> report.added, report.skipped
    (6, 1)
    """
    if options.get("where"):
        raise ArgumentTypeError("ingest takes whole files, and has no where")
    dataset = Dataset.open(source, **options)
    location = local_path(archive)
    _require_utf8(location)
    settings = SimpleNamespace(
        reparse=reparse,
        strict=dataset.reporter.strict,
        commit_seconds=None,
        storage=dataset.storage.native,
    )
    reports = []
    # Archives come first, so that a file that is also there raw keeps its archived labels.
    if dataset.archives:
        reports.append(_merge(dataset, location, settings))
    if dataset.files.file_count:
        reports.append(_parse(dataset, location, settings, executor))
    if batches := [batch for report in reports for batch in report["problems"]]:
        problems = pl.concat(pl.DataFrame(batch) for batch in batches)
        dataset.reporter.report(problems.sort("file", maintain_order=True))
    _warn_of_ignored([label for report in reports for label in report["ignored_labels"]])
    rows: Counter[str] = Counter()
    for report in reports:
        rows.update(report["rows"])
    return IngestReport(
        added=sum(report["added"] for report in reports),
        replaced=sum(report["replaced"] for report in reports),
        skipped=sum(report["skipped"] for report in reports),
        rows=dict(rows),
    )


def _merge(dataset: Dataset, location: str, settings: SimpleNamespace) -> _native._Ingested:
    """Ingests the sources that are archives."""
    if dataset.reporter.strict:
        # A merge commits as it goes, so any problem, also of a raw file, must be raised before.
        dataset.collect({"problems": None})
    report = _native.merge(dataset.files, location, settings, dataset.progress)
    if report["added"] or report["replaced"]:
        dataset.report_archived(["files"])
    return report


def _parse(
    dataset: Dataset, location: str, settings: SimpleNamespace, executor: Executor | None
) -> _native._Ingested:
    """Ingests the raw files."""
    if executor is None:
        return _native.ingest(dataset.files, location, settings, dataset.progress)
    under_way = _native.Ingest(dataset.files, location, settings, TASKS)
    try:
        distribute(under_way, executor, dataset.storage, dataset.progress)
    finally:
        report = under_way.close()
    return report


def _warn_of_ignored(labels: list[_native._IgnoredLabel]) -> None:
    if not labels:
        return
    first = labels[0]
    name = first["name"]
    archived = f"no {name}" if first["archived"] is None else f"{name}={first['archived']}"
    message = (
        f"skipped {counted(len(labels), 'file')} that the archive holds under other labels: "
        f"{first['file']} came with {name}={first['given']}, but {first['archived_file']} "
        f"is archived with {archived}. To retag all its launches, ingest it again with --reparse "
        "(reparse=True)"
    )
    warnings.warn(printable(message), stacklevel=3)


def _require_utf8(archive: str) -> None:
    """The archive could be written, but Polars could not read it."""
    path = archive if "://" in archive else os.path.realpath(archive)
    try:
        path.encode()
    except UnicodeEncodeError:
        raise InputError(f"an archive's path must be UTF-8, unlike {os.fsencode(path)!r}") from None


def compact(
    archive: Location,
    *,
    storage_options: StorageOptions | None = None,
    credential_provider: ProviderChoice = "auto",
    progress: Progress = no_progress,
) -> CompactReport:
    """Merges an archive's small files, and deletes what dead writers left. Ingests may run too.

    `progress` is called now and then with the bytes merged so far, and the bytes in all.

    Examples
    --------
    >>> for name in ["all_reduce_2r.txt", "all_reduce_4r.txt"]:
    ...     _ = pn.ingest(f"examples/runs/{name}", "archive")
    >>> pn.compact("archive")
    CompactReport(merged=10, written=5, leftovers=0)
    """
    storage = Storage(storage_options, credential_provider).native
    return CompactReport(**_native.compact(local_path(archive), storage, progress))
