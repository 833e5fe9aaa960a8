"""Reads an archive's tables through Polars' own Parquet reader."""

import polars as pl

from polars_nccl import _native


class Archived:
    """An archive as of one commit. With `options`, its files are labelled anew by location."""

    def __init__(self, archive: _native.Archive, options: _native.Options | None) -> None:
        self._archive = archive
        self._new_labels: pl.DataFrame | None = None
        self.location = archive.location
        self.labels = archive.labels
        self.rows = archive.rows
        self.unmatched_patterns: list[str] = []
        if options is not None:
            files = self._stored("files").select("file_id", "location").unique("file_id").collect()
            names, rows, self.unmatched_patterns = options.label(files["location"].to_list())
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
        empty = pl.DataFrame(_native.empty_table(table, self._archive.labels))
        files = self._archive.files(table)
        if not files:
            return empty.lazy()
        # Plain Parquet has no categories, only text.
        categories = [name for name, dtype in empty.schema.items() if dtype == pl.Categorical]
        stored = pl.scan_parquet(
            files,
            schema={**empty.schema, **dict.fromkeys(categories, pl.String())},
            missing_columns="insert",
            extra_columns="ignore",
            glob=False,
            hive_partitioning=False,
        )
        return stored.cast(dict.fromkeys(categories, pl.Categorical()))
