from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypedDict

import polars as pl

__version__: str

_Watch = Callable[[int, int], None]

class Batches:
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...

class Options:
    def __init__(
        self, patterns: Sequence[str], tags: Sequence[tuple[str, str]], npkit_events: str | None
    ) -> None: ...
    def label(self, paths: list[str]) -> tuple[list[str], list[list[str | None]], list[str]]: ...

class Archive:
    location: str
    labels: list[str]
    def files(self, name: str) -> list[str]: ...
    def rows(self, name: str) -> int: ...

class Scan:
    def next(self, watch: _Watch) -> tuple[str, Batches] | None: ...

class Sources:
    labels: list[str]
    unmatched_patterns: list[str]
    file_count: int
    dump_count: int
    archives: list[Archive]
    def __init__(self, sources: list[str], options: Options) -> None: ...
    def scan(self, tables: Mapping[str, Sequence[str] | None], limit: int | None) -> Scan: ...

class TraceWriter:
    def __init__(
        self,
        path: Path,
        gzip: bool,
        dialect: str,
        processes: list[tuple[int, int, int, str, int]],
        origin_ns: int,
        window: tuple[int, int] | None,
    ) -> None: ...
    def write(self, frame: pl.DataFrame) -> None: ...
    def finish(self) -> int: ...

class _Ingested(TypedDict):
    added: int
    skipped: int
    rows: dict[str, int]
    problems: list[Batches]

def collective_name(name: str) -> str | None: ...
def empty_table(name: str, labels: list[str]) -> Batches: ...
def ingest(sources: Sources, archive: str, strict: bool, watch: _Watch) -> _Ingested: ...
def table_names() -> list[str]: ...
