"""The tables of a source, whether they come from raw files or from archives."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypedDict

from polars_nccl import _native
from polars_nccl._labels import as_list, matching
from polars_nccl._lazy import pl
from polars_nccl._problems import Reporter
from polars_nccl._storage import Location, Storage, StorageOptions, local_path
from polars_nccl._text import printable

if TYPE_CHECKING:
    from polars_nccl._archived import Archived

Source = Location | Iterable[Location]
Watch = Callable[[int, int], None]
Columns = Sequence[str] | None

LAUNCH = ["file_id", "test"]


class ScanOptions(TypedDict, total=False):
    labels: str | Sequence[str] | None
    tags: Mapping[str, object] | None
    strict: bool
    storage_options: StorageOptions | None
    npkit_events: Location | None


def scan(
    source: Source,
    table: str = "perf",
    *,
    labels: str | Sequence[str] | None = None,
    tags: Mapping[str, object] | None = None,
    strict: bool = False,
    storage_options: StorageOptions | None = None,
    npkit_events: Location | None = None,
) -> pl.LazyFrame:
    """Reads one table of some result files, lazily and in parallel.

    The files are listed now, and parsed each time the frame is collected.

    Parameters
    ----------
    source
        A file, folder, glob, archive or object-store URL, or a list of them.
    table
        The table's name, such as `perf`, `tests` or `problems`.
    labels
        Patterns for the end of each path. `{name}` takes a label, and `*` is anything.
    tags
        Labels with the same value for every file.
    strict
        Raise `ProblemError`, instead of warning, if anything cannot be read.
    storage_options
        Settings for `s3://`, `gs://` and `az://`, spelt as in Polars.
    npkit_events
        For NPKit dumps that leave their event names in doubt: the producer, such as `rccl` or
        `mscclpp@v0.7`, or the path of the build's `npkit_event.h`.

    Examples
    --------
    >>> perf = pn.scan("examples/runs", "perf", labels="{program}_{ranks}r.txt")
    >>> perf.filter(program="all_gather").select("ranks", "size_bytes").collect().row(-1)
    ('4', 16777216)
    """
    tables = Tables(
        source,
        labels=labels,
        tags=tags,
        strict=strict,
        storage_options=storage_options,
        npkit_events=npkit_events,
    )
    return tables.lazy(table)


def _paths(source: Source) -> list[str]:
    if isinstance(source, str) or not isinstance(source, Iterable):
        return [local_path(source)]
    if hasattr(source, "schema"):
        # A frame is iterable too, and its columns would make a puzzling message.
        raise TypeError(f"expected a path or URL, found {type(source).__name__}")
    return [local_path(location) for location in source]


class Tables:
    """A listed source. Every analysis reads its tables through this."""

    def __init__(
        self,
        source: Source,
        *,
        labels: str | Sequence[str] | None = None,
        tags: Mapping[str, object] | None = None,
        strict: bool = False,
        storage_options: StorageOptions | None = None,
        npkit_events: Location | None = None,
    ) -> None:
        patterns = as_list(labels)
        pairs = [(name, str(value)) for name, value in (tags or {}).items()]
        header = None if npkit_events is None else local_path(npkit_events)
        self.storage = Storage(storage_options)
        options = _native.Options(patterns, pairs, header, self.storage.native)
        self.files = _native.Sources(_paths(source), options)
        self.reporter = Reporter(strict)
        self.watch: Watch = lambda done, total: None
        self._archives: list[Archived] = []
        for archive in self.files.archives:
            from polars_nccl import _archived

            anew = options if patterns or tags else None
            self._archives.append(_archived.Archived(archive, anew, self.storage))
        self._filter: pl.Expr | None = None
        self._held: dict[str, pl.LazyFrame] = {}
        self.chosen_labels: set[str] = set()
        names = [*self.files.labels, *(name for a in self._archives for name in a.labels)]
        self.labels = list(dict.fromkeys(names))
        for pattern in self.files.unmatched_patterns:
            if all(pattern in archive.unmatched_patterns for archive in self._archives):
                message = f"the label pattern {printable(pattern)} matches no file"
                warnings.warn(message, stacklevel=3)

    @property
    def has_dumps(self) -> bool:
        return self.files.dump_count > 0 or any(a.rows("npkit_events") for a in self._archives)

    def require_dumps(self) -> None:
        if not self.has_dumps:
            raise ValueError("the source holds no NPKit dump (files like gpu_events_rank_0_buf_0)")

    def keep(self, where: Sequence[tuple[str, str]]) -> None:
        """Keeps only the files with these labels. Several values of one label are alternatives."""
        self._filter = matching(where, [*self.labels, "file"])
        self.chosen_labels = {name for name, _ in where}

    def hold(self, tables: Iterable[str]) -> None:
        """Parses these tables now and keeps them, for several analyses in a row."""
        self._held = self.read(dict.fromkeys(tables))

    def lazy(self, table: str) -> pl.LazyFrame:
        """A table that is parsed when it is collected."""
        from polars.io.plugins import register_io_source

        schema = pl.DataFrame(_native.empty_table(table, self.files.labels)).schema

        def batches(
            columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
        ) -> Iterator[pl.DataFrame]:
            # A frame without columns would lose its row count.
            wanted = ["file_id"] if columns == [] else columns
            for _table, frame in self._parse({table: wanted}, limit):
                if limit is not None:
                    frame = frame.head(limit)
                    limit -= frame.height
                if predicate is not None:
                    frame = frame.filter(predicate)
                yield frame if wanted is None else frame.select(wanted)
                if limit == 0:
                    return

        return self._with_archives(table, register_io_source(batches, schema=schema))

    def read(
        self, tables: Mapping[str, Columns], only: Mapping[str, pl.Expr] | None = None
    ) -> dict[str, pl.LazyFrame]:
        """Several tables from one parse, each with the given columns, its origin and its labels.

        Rows that fail a table's condition in `only` are dropped as they come.
        """
        only = only or {}
        origin = ["file", "file_id", *self.labels]
        wanted = {
            table: None if columns is None else list(dict.fromkeys([*origin, *columns]))
            for table, columns in tables.items()
        }
        parts: dict[str, list[pl.DataFrame]] = {t: [] for t in tables if t not in self._held}
        for table, frame in self._parse({t: wanted[t] for t in parts}, None) if parts else ():
            parts[table].append(frame.filter(only[table]) if table in only else frame)
        frames = dict(self._held)
        for table, found in parts.items():
            found = found or [pl.DataFrame(_native.empty_table(table, self.files.labels))]
            frames[table] = self._with_archives(table, pl.concat(found, rechunk=False).lazy())
        frames |= {table: frames[table].filter(condition) for table, condition in only.items()}
        return {t: frames[t] if own is None else frames[t].select(own) for t, own in wanted.items()}

    def batches(self, table: str, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Some columns of a table of any size, a piece at a time. The first piece is empty."""
        yield pl.DataFrame(_native.empty_table(table, self.labels)).select(columns)
        if self._archives or self._filter is not None:
            yield from self.lazy(table).select(columns).collect_batches(chunk_size=1 << 16)
        else:
            yield from (frame.select(columns) for _, frame in self._parse({table: columns}, None))

    def arrow(self, table: str, columns: Sequence[str]) -> Iterator[pl.DataFrame | _native.Batches]:
        """Like `batches`, for Rust. Those of raw files do not pass through Polars."""
        if self._archives or self._filter is not None:
            frames = self.batches(table, columns)
            return (frame.cast({pl.Categorical: pl.String}) for frame in frames)
        return (batch for _, batch in self._parse_arrow({table: columns}, None))

    def _parse(
        self, tables: Mapping[str, Columns], limit: int | None
    ) -> Iterator[tuple[str, pl.DataFrame]]:
        return ((table, pl.DataFrame(batch)) for table, batch in self._parse_arrow(tables, limit))

    def _parse_arrow(
        self, tables: Mapping[str, Columns], limit: int | None
    ) -> Iterator[tuple[str, _native.Batches]]:
        report = self._reports(tables)
        batches = self.files.scan({**tables, "problems": None}, limit)
        problems = []
        try:
            while item := batches.next(self.watch):
                table, batch = item
                if table == "problems" and report:
                    frame = pl.DataFrame(batch)
                    problems.append(frame if self._filter is None else frame.filter(self._filter))
                    if self.reporter.strict:
                        self.reporter.report(problems.pop())
                if table in tables:
                    yield table, batch
        finally:
            if problems:
                self.reporter.report(pl.concat(problems))

    def _reports(self, tables: Iterable[str]) -> bool:
        """Whoever asks for the problems alone needs no warning that there are some."""
        return self.reporter.strict or list(tables) != ["problems"]

    def _with_archives(self, table: str, raw: pl.LazyFrame) -> pl.LazyFrame:
        frames = [raw] if self.files.file_count else []
        for archive in self._archives:
            if self._reports([table]):
                self.reporter.report_archived(archive.location, archive.rows("problems"))
            frames.append(archive.scan(table))
        whole = frames[0]
        if len(frames) > 1:
            whole = pl.concat(frames, how="diagonal")
            whole = whole.select(
                "file", "file_id", *self.labels, pl.exclude("file", "file_id", *self.labels)
            )
        return whole if self._filter is None else whole.filter(self._filter)
