"""Adds result files to an archive."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from polars_nccl import _native
from polars_nccl._tables import Location, ScanOptions, Source, Tables, local_path

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True, kw_only=True)
class IngestReport:
    """What `ingest` did."""

    added: int
    """How many files are new in the archive."""
    skipped: int
    """How many it held already."""
    rows: dict[str, int]
    """The rows written, by table."""


def ingest(source: Source, archive: Location, **options: Unpack[ScanOptions]) -> IngestReport:
    """Parses files once, and adds all their tables to a Parquet archive.

    Parameters
    ----------
    source
        A file, folder or glob, or a list of them.
    archive
        An archive, or an empty or missing folder in which to start one.
    **options
        As for `scan`. With `strict`, a problem leaves the archive unchanged.

    Examples
    --------
    >>> pn.ingest("examples/runs/all_reduce_2r.txt", "archive").rows["perf"]
    25
    >>> pn.scan("archive", "perf").collect().height
    25
    """
    tables = Tables.of(source, **options)
    done = _native.ingest(tables.files, local_path(archive), tables.reporter.strict, tables.watch)
    if done["problems"]:
        tables.reporter.report(pl.concat(pl.DataFrame(batch) for batch in done["problems"]))
    return IngestReport(added=done["added"], skipped=done["skipped"], rows=done["rows"])
