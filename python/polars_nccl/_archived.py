"""Reads an archive's tables through Polars' own Parquet reader."""

from collections.abc import Iterator

import polars as pl
from polars.io.plugins import register_io_source

from polars_nccl import _native
from polars_nccl._errors import ArchiveError
from polars_nccl._storage import Storage


class Archived:
    """An archive as of one commit. With `options`, its files are labelled anew by location."""

    def __init__(
        self, archive: _native.Archive, options: _native.Options | None, storage: Storage
    ) -> None:
        self._archive = archive
        self._storage = storage
        self._new_labels: pl.DataFrame | None = None
        self.location = archive.location
        self.labels = archive.labels
        self.rows = archive.rows
        self.unmatched_patterns: list[str] = []
        if options is not None:
            files = self._stored("files").select("file_id", "location", "kind").collect()
            files = files.unique("file_id")
            slash = pl.when(pl.col("kind") == "npkit_dump").then(pl.lit("/")).otherwise(pl.lit(""))
            paths = files.select(pl.col("location") + slash).to_series().to_list()
            names, rows, self.unmatched_patterns = options.label(paths)
            labels = pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row")
            self._new_labels = labels.with_columns(files["file_id"])
            self.labels = list(dict.fromkeys([*self.labels, *names]))

    def scan(self, table: str) -> pl.LazyFrame:
        frame = self._stored(table)
        if self._new_labels is None:
            return frame
        again = [name for name in self._archive.labels if name in self._new_labels.columns]
        # No label's name holds a blank, so this suffix cannot collide.
        frame = frame.join(
            self._new_labels.lazy(), "file_id", "left", suffix=" new", maintain_order="left"
        )
        frame = frame.with_columns(pl.coalesce(f"{name} new", name).alias(name) for name in again)
        return frame.select(pl.DataFrame(_native.empty_table(table, self.labels)).columns)

    def _stored(self, table: str) -> pl.LazyFrame:
        """The Parquet scan, within a source that can say why a file has gone."""
        empty = pl.DataFrame(_native.empty_table(table, self._archive.labels))
        if not self._archive.rows(table):
            return empty.lazy()

        def batches(
            columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
        ) -> Iterator[pl.DataFrame]:
            query = self._parquet(table, empty.schema)
            query = query if limit is None else query.head(limit)
            query = query if predicate is None else query.filter(predicate)
            query = query if columns is None else query.select(columns or "file_id")
            try:
                yield from query.collect_batches(chunk_size=1 << 16)
            except (OSError, pl.exceptions.PolarsError) as error:
                raise self._explained(table, error) from None

        return register_io_source(batches, schema=empty.schema)

    def _parquet(self, table: str, schema: pl.Schema) -> pl.LazyFrame:
        # Plain Parquet has no categories, only text.
        categories = [name for name, dtype in schema.items() if dtype == pl.Categorical]
        stored = pl.scan_parquet(
            self._archive.files(table),
            schema={**schema, **dict.fromkeys(categories, pl.String())},
            missing_columns="insert",
            extra_columns="ignore",
            glob=False,
            hive_partitioning=False,
            **self._storage.for_polars(self.location),
        )
        return stored.cast(dict.fromkeys(categories, pl.Categorical())) if categories else stored

    def _explained(self, table: str, error: Exception) -> Exception:
        if self._archive.is_outdated(table):
            return ArchiveError(
                f"an ingest or a compaction rewrote files of {self.location} after it was opened; "
                "retry with a new scan"
            )
        reason = self._storage.native.scrub(str(error))
        if isinstance(error, OSError):
            return ArchiveError(f"could not read {table} in {self.location}: {reason}")
        return type(error)(reason)
