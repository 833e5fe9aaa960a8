"""The tables of a source, whether they come from raw files or from archives."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypedDict

from polars_nccl import _native
from polars_nccl._labels import as_list
from polars_nccl._later_columns import shown
from polars_nccl._launches import LAUNCH as LAUNCH
from polars_nccl._lazy import pl
from polars_nccl._problems import Reporter
from polars_nccl._selection import Selection, Where, select
from polars_nccl._storage import Location, Storage, StorageOptions, local_path
from polars_nccl._text import printable

if TYPE_CHECKING:
    from polars_nccl._archived import Archived

Source = Location | Iterable[Location]
Watch = Callable[[int, int], None]
Columns = Sequence[str] | None


class ScanOptions(TypedDict, total=False):
    labels: str | Sequence[str] | None
    tags: Mapping[str, object] | None
    where: Where | None
    strict: bool
    storage_options: StorageOptions | None
    npkit_events: Location | None


def scan(
    source: Source,
    table: str = "perf",
    *,
    labels: str | Sequence[str] | None = None,
    tags: Mapping[str, object] | None = None,
    where: Where | None = None,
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
    where
        Keep only the runs with these values of labels, or of the columns of `results`. A list
        gives alternatives. If nothing has them, that is an error.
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
        where=where,
        strict=strict,
        storage_options=storage_options,
        npkit_events=npkit_events,
    )
    return shown(tables.lazy(table))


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
        where: Where | None = None,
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
        self.reporter = Reporter(strict=strict)
        self.watch: Watch = lambda done, total: None
        self._archives: list[Archived] = []
        for archive in self.files.archives:
            from polars_nccl import _archived

            anew = options if patterns or tags else None
            self._archives.append(_archived.Archived(archive, anew, self.storage))
        self._selection: Selection | None = None
        self._held: dict[str, pl.LazyFrame] = {}
        names = [*self.files.labels, *(name for a in self._archives for name in a.labels)]
        self.labels = list(dict.fromkeys(names))
        for pattern in self.files.unmatched_patterns:
            if all(pattern in archive.unmatched_patterns for archive in self._archives):
                message = f"the label pattern {printable(pattern)} matches no file"
                warnings.warn(message, stacklevel=3)
        if where:
            self._selection = select(where, self.labels, self._read_quietly)

    @property
    def has_dumps(self) -> bool:
        return self.files.dump_count > 0 or any(a.rows("npkit_events") for a in self._archives)

    def require_dumps(self) -> None:
        if not self.has_dumps:
            raise ValueError("the source holds no NPKit dump (files like gpu_events_rank_0_buf_0)")

    def where(self, where: Where) -> Tables:
        """The runs of an unselected source that have these values."""
        narrowed = copy.copy(self)
        narrowed._selection = select(where, self.labels, self._read_quietly) if where else None
        return narrowed

    def is_selected_by(self, name: str) -> bool:
        return self._selection is not None and name in self._selection.names

    @property
    def selects_measurements(self) -> bool:
        return self._selection is not None and self._selection.by_measurement is not None

    def measurements(self, perf: pl.LazyFrame) -> pl.LazyFrame:
        """`read` keeps whole launches. This keeps the rows of the selected sizes and types."""
        return perf if self._selection is None else self._selection.measurements(perf)

    def hold(self, tables: Iterable[str]) -> None:
        """Parses these tables now and keeps them, for several analyses in a row."""
        self._held = self._read_raw(dict.fromkeys(["files", *tables]), {})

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

        self._report_archived([table])
        raw = self._held.get(table, register_io_source(batches, schema=schema))
        whole = self._joined(self._parts(table, raw))
        return self.measurements(whole) if table == "perf" else whole

    def read(
        self, tables: Mapping[str, Columns], only: Mapping[str, pl.Expr] | None = None
    ) -> dict[str, pl.LazyFrame]:
        """Several tables from one parse, each with the given columns, its origin and its labels.

        Rows that fail a table's condition in `only` are dropped as they come.
        """
        only = only or {}
        origin = ["file", "file_id", *self.labels]
        wanted: dict[str, Columns] = {}
        for table, columns in tables.items():
            own = None if columns is None else list(dict.fromkeys([*origin, *columns]))
            wanted[table] = own
        # A selection of launches needs `test`, where a table has it.
        parsed = {name: None if own is None else [*own, "test"] for name, own in wanted.items()}
        self._report_archived(tables)
        raw = self._read_raw(parsed, only)
        frames = {}
        for table, names in wanted.items():
            frame = self._joined(self._each_file_once(self._parts(table, raw[table])))
            frame = frame.filter(only[table]) if table in only else frame
            frames[table] = frame if names is None else frame.select(names)
        return frames

    def _read_raw(
        self, tables: Mapping[str, Columns], only: Mapping[str, pl.Expr]
    ) -> dict[str, pl.LazyFrame]:
        batches: dict[str, list[pl.DataFrame]] = {t: [] for t in tables if t not in self._held}
        if batches:
            for table, frame in self._parse({name: tables[name] for name in batches}, None):
                batches[table].append(frame.filter(only[table]) if table in only else frame)
        frames = dict(self._held)
        for table, found in batches.items():
            found = found or [pl.DataFrame(_native.empty_table(table, self.files.labels))]
            frames[table] = pl.concat(found, rechunk=False).lazy()
        return frames

    def _read_quietly(self, tables: Mapping[str, Columns]) -> dict[str, pl.LazyFrame]:
        """The problems of runs that turn out not to be selected are not the user's concern."""
        quiet = copy.copy(self)
        quiet.reporter = Reporter(strict=False, quiet=True)
        return quiet.read(tables)

    def batches(self, table: str, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Some columns of a table of any size, a piece at a time. The first piece is empty."""
        yield pl.DataFrame(_native.empty_table(table, self.labels)).select(columns)
        if self._archives or self._selection is not None:
            yield from self.lazy(table).select(columns).collect_batches(chunk_size=1 << 16)
        else:
            yield from (frame.select(columns) for _, frame in self._parse({table: columns}, None))

    def arrow(self, table: str, columns: Sequence[str]) -> Iterator[pl.DataFrame | _native.Batches]:
        """Like `batches`, for Rust. Those of raw files do not pass through Polars."""
        if self._archives or self._selection is not None:
            frames = self.batches(table, columns)
            return (frame.cast({pl.Categorical: pl.String}) for frame in frames)
        return (batch for _, batch in self._parse_arrow({table: columns}, None))

    def _parse(
        self, tables: Mapping[str, Columns], limit: int | None
    ) -> Iterator[tuple[str, pl.DataFrame]]:
        for table, batch in self._parse_arrow(tables, limit):
            yield table, pl.DataFrame(batch)

    def _parse_arrow(
        self, tables: Mapping[str, Columns], limit: int | None
    ) -> Iterator[tuple[str, _native.Batches]]:
        batches = self.files.scan({**tables, "problems": None}, limit)
        problems = []
        try:
            while item := batches.next(self.watch):
                table, batch = item
                if table == "problems":
                    problems.append(self._selected(pl.DataFrame(batch).lazy()).collect())
                    if self.reporter.strict:
                        self.reporter.report(problems.pop())
                if table in tables:
                    yield table, batch
        finally:
            if problems:
                self._report(pl.concat(problems), tables)

    def _report_archived(self, tables: Iterable[str]) -> None:
        for archive in self._archives:
            if archive.rows("problems"):
                problems = self._selected(archive.scan("problems")).collect()
                self._report(problems, tables, archive.location)

    def _report(
        self, problems: pl.DataFrame, tables: Iterable[str], archive: str | None = None
    ) -> None:
        """Whoever asks for the problems alone needs no warning that there are some."""
        if self.reporter.strict or list(tables) != ["problems"]:
            self.reporter.report(problems, archive)
        else:
            self.reporter.note(problems)

    def _selected(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """The selected rows, with every label of the source."""
        absent = [name for name in self.labels if name not in frame.collect_schema()]
        if absent:
            frame = frame.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
        return frame if self._selection is None else self._selection.apply(frame)

    def _parts(self, table: str, raw: pl.LazyFrame) -> list[pl.LazyFrame]:
        """The table's rows in the raw files, if there are any, and then in each archive."""
        parts = [raw] if self.files.file_count else []
        parts += [archive.scan(table) for archive in self._archives]
        return [self._selected(part) for part in parts]

    def _each_file_once(self, parts: list[pl.LazyFrame]) -> list[pl.LazyFrame]:
        """Of a file that several parts hold, the last part's rows stay: an archive has its tags."""
        if len(parts) == 1:
            return parts
        once = [parts[-1]]
        later_files = []
        for part, archive in zip(reversed(parts[:-1]), reversed(self._archives), strict=False):
            later_files.append(self._selected(archive.scan("files")).select("file_id"))
            once.append(part.join(pl.concat(later_files), "file_id", "anti", maintain_order="left"))
        return once[::-1]

    def _joined(self, parts: list[pl.LazyFrame]) -> pl.LazyFrame:
        if len(parts) == 1:
            return parts[0]
        origin = ["file", "file_id", *self.labels]
        return pl.concat(parts, how="diagonal").select(*origin, pl.exclude(origin))
