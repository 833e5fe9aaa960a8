"""The tables of a source, whether they come from raw files, from archives, or from both.

Every analysis reads through a `Dataset`. Its one way to read is `batches`, which streams; `collect`
and `lazy` are built on that. A dataset never changes: `where` and `holding` give new ones.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypedDict

from typing_extensions import Unpack

from polars_nccl import _native
from polars_nccl._base.credentials import ProviderChoice
from polars_nccl._base.errors import ArgumentTypeError, InputError
from polars_nccl._base.lazy import pl
from polars_nccl._base.storage import Location, Storage, StorageOptions, local_path
from polars_nccl._base.text import printable
from polars_nccl._data.archived import Archived
from polars_nccl._data.labels import as_list
from polars_nccl._data.portable import Portable
from polars_nccl._data.problems import Reporter
from polars_nccl._data.raw import Batch, Progress, no_progress, parse
from polars_nccl._data.schemas import Columns, Wanted, empty_table, merged
from polars_nccl._data.selection import Selection, Where, places_of, select

Reduction = Callable[["pl.DataFrame"], "pl.DataFrame"]


class ScanOptions(TypedDict, total=False):
    """The options of `scan`, which every function that takes a source takes too."""

    labels: str | Sequence[str] | None
    tags: Mapping[str, object] | None
    where: Where | None
    strict: bool
    storage_options: StorageOptions | None
    credential_provider: ProviderChoice
    npkit_events: Location | None


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """A source whose files have been listed and labelled."""

    files: _native.Sources
    """The raw files."""
    archives: Sequence[Archived]
    labels: Sequence[str]
    storage: Storage
    reporter: Reporter
    """Hears of the problems in whatever is read."""
    progress: Progress
    selection: Selection | None = None
    counts_files_once: bool = True
    """Whether a file that is there both raw and archived, or in two archives, is read once."""
    held: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """Tables of the raw files that were parsed already."""

    @staticmethod
    def open(
        source: Source, progress: Progress = no_progress, /, **options: Unpack[ScanOptions]
    ) -> Dataset:
        """Lists a source. One that is open already is given back."""
        if unknown := [name for name in options if name not in ScanOptions.__annotations__]:
            raise ArgumentTypeError(f"unexpected keyword argument {unknown[0]!r}")
        if isinstance(source, Dataset):
            return source
        patterns = as_list(options.get("labels"))
        tags = [(name, str(value)) for name, value in (options.get("tags") or {}).items()]
        events = options.get("npkit_events")
        storage = Storage(
            options.get("storage_options"), options.get("credential_provider", "auto")
        )
        header = None if events is None else local_path(events)
        labelling = _native.Options(patterns, tags, header, storage.native)
        files = _native.Sources(_paths(source), labelling)
        relabelling = labelling if patterns or tags else None
        archives = [Archived(archive, relabelling, storage) for archive in files.archives]
        for pattern in files.unmatched_patterns:
            if all(pattern in archive.unmatched_patterns for archive in archives):
                message = f"the label pattern {printable(pattern)} matches no file"
                warnings.warn(message, stacklevel=3)
        labels = [*files.labels, *(name for archive in archives for name in archive.labels)]
        dataset = Dataset(
            files=files,
            archives=archives,
            labels=list(dict.fromkeys(labels)),
            storage=storage,
            reporter=Reporter(strict=options.get("strict", False)),
            progress=progress,
        )
        return dataset.where(options.get("where") or {})

    @property
    def origin(self) -> list[str]:
        """The columns that every table begins with."""
        return ["file", "file_id", *self.labels]

    @property
    def has_dumps(self) -> bool:
        """Whether there is any NPKit dump."""
        is_archived = any(archive.rows("npkit_events") for archive in self.archives)
        return is_archived or self.files.dump_count > 0

    def require_dumps(self) -> None:
        if not self.has_dumps:
            raise InputError("the source holds no NPKit dump (files like gpu_events_rank_0_buf_0)")

    def where(self, where: Where) -> Dataset:
        """The runs with these values, in place of any earlier choice."""
        if not where:
            return self
        unchosen = replace(self, selection=None, held={})
        # The problems of runs that turn out not to be chosen are not the user's concern.
        everything = replace(unchosen, counts_files_once=False, reporter=Reporter.silent())

        def read(files: _native.Sources, wanted: Wanted) -> dict[str, pl.DataFrame]:
            return replace(everything, files=files).collect(wanted)

        return replace(unchosen, selection=select(where, self.labels, self.files, read))

    def holding(self, tables: Iterable[str]) -> Dataset:
        """The same, with these tables parsed now and kept, for several analyses in a row."""
        raw = replace(
            self,
            files=self._chosen_files,
            archives=[],
            labels=self.files.labels,
            selection=None,
            reporter=Reporter.silent(),
        )
        return replace(self, held=raw.collect(dict.fromkeys(["problems", *tables])))

    def batches(
        self,
        wanted: Wanted,
        keep: Mapping[str, pl.Expr] | None = None,
        expected_rows: int | None = None,
    ) -> Iterator[Batch]:
        """Streams the wanted columns of several tables, from one pass over the raw files.

        A file's rows come in order. Only the rows that meet their table's condition in `keep`
        come; it may use any column that is wanted. `expected_rows` says that the caller will
        likely stop after so many.
        """
        keep = keep or {}
        self.report_archived(wanted)
        # An archive has a file's tags, so its rows stand in for the raw ones.
        seen_ids = self._archived_ids()
        for batch in self._raw_batches(wanted, expected_rows):
            needs_work = self.selection or self.archives or batch.table in keep or self.held
            if not needs_work:
                yield batch
                continue
            rows = self._narrowed_batch(batch.frame, keep.get(batch.table), seen_ids)
            yield Batch(batch.table, rows.select(self._names(batch.table, wanted)).collect())
        for number, archive in enumerate(self.archives):
            for table in wanted:
                rows = self._narrowed(archive.scan(table), keep.get(table), seen_ids[:number])
                rows = rows.select(self._names(table, wanted))
                rows = rows if expected_rows is None else rows.head(expected_rows)
                for frame in archive.stream(table, rows):
                    yield Batch(table, frame)

    def collect(
        self,
        wanted: Wanted,
        keep: Mapping[str, pl.Expr] | None = None,
        reduce: Mapping[str, Reduction] | None = None,
    ) -> dict[str, pl.DataFrame]:
        """Whole tables. A table's function in `reduce` shrinks each of its batches as it comes."""
        reduce = reduce or {}
        names = {table: self._names(table, wanted) for table in wanted}
        parts: dict[str, list[pl.DataFrame]] = {}
        for table in wanted:
            empty = _projected(empty_table(table, self.labels), names[table])
            parts[table] = [reduce[table](empty) if table in reduce else empty]
        for batch in self.batches(wanted, keep):
            rows = _projected(batch.frame, names[batch.table])
            parts[batch.table].append(reduce[batch.table](rows) if batch.table in reduce else rows)
        return {table: pl.concat(frames, rechunk=False) for table, frames in parts.items()}

    def lazy(self, table: str) -> pl.LazyFrame:
        """A table as its files hold it, which is read each time that it is collected."""
        from polars.io.plugins import register_io_source

        self.report_archived([table])
        as_stored = replace(self, files=self._chosen_files, counts_files_once=False)
        read = Portable(partial(as_stored._pushed_down, table), as_stored.files, self.storage)
        rows = register_io_source(read, schema=empty_table(table, self.labels).schema)
        return self.measurements(rows) if table == "perf" else rows

    def measurements(self, perf: pl.LazyFrame) -> pl.LazyFrame:
        """`batches` keeps whole launches. This keeps the rows of the chosen sizes and types."""
        return perf if self.selection is None else self.selection.measurements(perf)

    def report_archived(self, tables: Iterable[str]) -> None:
        """Tells of the chosen runs' problems that the archives record."""
        for archive in self.archives:
            if archive.rows("problems"):
                problems = self._narrowed(archive.scan("problems"))
                self._report(pl.concat(archive.stream("problems", problems)), tables, archive)

    @property
    def _chosen_files(self) -> _native.Sources:
        """The raw files that can hold chosen rows."""
        return self.files if self.selection is None else self.selection.files

    def _pushed_down(
        self,
        table: str,
        columns: list[str] | None,
        predicate: pl.Expr | None,
        limit: int | None,
        _batch_rows: int | None,
    ) -> Iterator[pl.DataFrame]:
        """Answers Polars when it collects a `lazy` table."""
        # Where no column is asked for, one is read to count the rows.
        wanted = {table: ["file_id"] if columns == [] else columns}
        # Polars counts the limit's rows before the predicate.
        keep = {table: predicate} if predicate is not None and limit is None else {}
        names = self._names(table, wanted)
        for batch in self.batches(wanted, keep, limit):
            rows = _projected(batch.frame, names)
            if limit is not None:
                rows = rows.head(limit)
                limit -= rows.height
                rows = rows if predicate is None else rows.filter(predicate)
            yield pl.DataFrame(height=rows.height) if columns == [] else rows
            if limit == 0:
                return

    def _raw_batches(self, wanted: Wanted, expected_rows: int | None) -> Iterator[Batch]:
        """The raw files' rows, with the columns that choosing among them takes."""
        if not self._chosen_files.file_count:
            return
        unparsed = {table: wanted[table] for table in wanted if table not in self.held}
        if self.selection or self.archives:
            unparsed = merged(unparsed, dict.fromkeys(unparsed, (*self.origin, "test")))
        for table in wanted:
            if table in self.held:
                yield Batch(table, self.held[table])
        if unparsed:
            yield from self._parsed_batches(unparsed, wanted, expected_rows)
        else:
            self._report(self._narrowed(self.held["problems"].lazy()).collect(), wanted)

    def _parsed_batches(
        self, unparsed: Wanted, wanted: Wanted, expected_rows: int | None
    ) -> Iterator[Batch]:
        """Parses the tables of `wanted` that are not held, and tells of the problems on the way."""
        problems: list[pl.DataFrame] = []
        request = {**unparsed, "problems": None}
        try:
            for batch in parse(self._chosen_files, request, self.progress, expected_rows):
                if batch.table == "problems":
                    problems.append(self._narrowed_batch(batch.frame).collect())
                    if self.reporter.strict:
                        self.reporter.report(problems.pop())
                if batch.table in unparsed:
                    yield batch
        finally:
            if problems:
                self._report(pl.concat(problems), wanted)

    def _report(
        self, problems: pl.DataFrame, tables: Iterable[str], archive: Archived | None = None
    ) -> None:
        """Whoever asks for the problems alone needs no warning that there are some."""
        if list(tables) == ["problems"] and not self.reporter.strict:
            self.reporter.note(problems)
        else:
            self.reporter.report(problems, archive.location if archive else None)

    def _narrowed(
        self, rows: pl.LazyFrame, keep: pl.Expr | None = None, seen_ids: Sequence[pl.Series] = ()
    ) -> pl.LazyFrame:
        """The chosen rows, with every label, but for those of the files that were seen."""
        columns = rows.collect_schema()
        if self.selection or self.archives:
            absent = [name for name in self.labels if name not in columns]
            rows = rows.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
        if self.selection:
            rows = self.selection.apply(rows)
        for ids in seen_ids:
            rows = rows.filter(~pl.col("file_id").is_in(ids.implode()))
        return rows if keep is None else rows.filter(keep)

    def _narrowed_batch(
        self, rows: pl.DataFrame, keep: pl.Expr | None = None, seen_ids: Sequence[pl.Series] = ()
    ) -> pl.LazyFrame:
        """The same, but looks up only this batch's files: a source's would be hashed for each."""
        if not (self.selection or seen_ids):
            return self._narrowed(rows.lazy(), keep)
        file_ids = rows["file_id"].unique()
        seen_here = [ids.gather(places_of(file_ids, ids)) for ids in seen_ids]
        here = replace(self, selection=self.selection and self.selection.of_files(file_ids))
        return here._narrowed(rows.lazy(), keep, seen_here)

    def _archived_ids(self) -> list[pl.Series]:
        """For each archive, the chosen files' ids, sorted, if another part could hold them too."""
        has_several_parts = len(self.archives) > 1 or self._chosen_files.file_count > 0
        if not (self.counts_files_once and has_several_parts):
            return []
        ids = []
        for archive in self.archives:
            files = self._narrowed(archive.scan("files")).select("file_id")
            ids.append(pl.concat(archive.stream("files", files))["file_id"].sort())
        return ids

    def _names(self, table: str, wanted: Wanted) -> Sequence[str]:
        columns: Columns = wanted[table]
        if columns is None:
            return empty_table(table, self.labels).columns
        return list(dict.fromkeys(columns))


Source = Location | Iterable[Location] | Dataset
"""A file, folder, glob, tar, zip, archive or URL, or several of them. `-` is standard input."""


def _projected(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """`select` would plan and run a query, which takes as long as parsing a batch."""
    if rows.columns == names:
        return rows
    return pl.DataFrame([rows.get_column(name) for name in names])


def _paths(source: Location | Iterable[Location]) -> list[str]:
    if isinstance(source, str) or not isinstance(source, Iterable):
        return [local_path(source)]
    if hasattr(source, "schema"):
        # A frame is iterable too, and its columns would make a puzzling message.
        raise ArgumentTypeError(f"expected a path or URL, found {type(source).__name__}")
    return [local_path(location) for location in source]
