"""Reads an archive's tables through Polars' own Parquet reader."""

from __future__ import annotations

from collections.abc import Iterator

from polars_nccl import _native
from polars_nccl._base.errors import ArchiveError
from polars_nccl._base.lazy import pl
from polars_nccl._base.storage import Storage
from polars_nccl._data.schemas import empty_table

_BATCH_ROWS = 1 << 16


class Archived:
    """An archive as of one commit. With `labelling`, its files are labelled anew by location."""

    def __init__(
        self, archive: _native.Archive, labelling: _native.Options | None, storage: Storage
    ) -> None:
        self._archive = archive
        self._storage = storage
        self._new_labels: pl.DataFrame | None = None
        self.location = archive.location
        self.labels = archive.labels
        self.unmatched_patterns: list[str] = []
        if labelling is not None:
            self._relabel(labelling)

    def rows(self, table: str) -> int:
        """How many rows a table has, without reading it."""
        return self._archive.rows(table)

    def scan(self, table: str) -> pl.LazyFrame:
        """A query of the table. Run it with `stream`, which can say why it failed."""
        rows = self._stored(table)
        if self._new_labels is None:
            return rows
        # No label's name holds a blank, so this suffix cannot collide.
        rows = rows.join(
            self._new_labels.lazy(), "file_id", "left", suffix=" new", maintain_order="left"
        )
        renewed = [name for name in self._archive.labels if name in self._new_labels.columns]
        rows = rows.with_columns(pl.coalesce(f"{name} new", name).alias(name) for name in renewed)
        return rows.select(empty_table(table, self.labels).columns)

    def stream(self, table: str, query: pl.LazyFrame) -> Iterator[pl.DataFrame]:
        """Runs a query of one table, a batch at a time. The first batch is empty."""
        yield pl.DataFrame(schema=query.collect_schema())
        if not self.rows(table):
            return
        try:
            yield from query.collect_batches(chunk_size=_BATCH_ROWS)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise self._explained(table, error) from None

    def _relabel(self, labelling: _native.Options) -> None:
        query = self._stored("files").select("file_id", "location", "kind")
        files = pl.concat(self.stream("files", query)).unique("file_id")
        # A dump is a folder, and its own name may give a label.
        location = pl.col("location")
        path = pl.when(kind="npkit_dump").then(location + "/").otherwise(location)
        labels = labelling.label(files.select(path).to_series().to_list())
        values = pl.DataFrame(
            labels["values"], dict.fromkeys(labels["names"], pl.String), orient="row"
        )
        self._new_labels = values.with_columns(files["file_id"])
        self.labels = list(dict.fromkeys([*self.labels, *labels["names"]]))
        self.unmatched_patterns = labels["unmatched"]

    def _stored(self, table: str) -> pl.LazyFrame:
        empty = empty_table(table, self._archive.labels)
        if not self.rows(table):
            return empty.lazy()
        # Plain Parquet has no categories, only text.
        categories = [name for name, dtype in empty.schema.items() if dtype == pl.Categorical]
        rows = pl.scan_parquet(
            self._archive.files(table),
            schema={**empty.schema, **dict.fromkeys(categories, pl.String())},
            missing_columns="insert",
            extra_columns="ignore",
            glob=False,
            hive_partitioning=False,
            **self._storage.for_polars(self.location),
        )
        return rows.cast(dict.fromkeys(categories, pl.Categorical())) if categories else rows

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
