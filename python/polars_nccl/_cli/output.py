"""Prints a frame as a table for people, or as CSV, JSON or Markdown."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl

from polars_nccl._base.text import UNSAFE, printable, size
from polars_nccl._cli import progress

_FAULT_COUNTS = [["left_out"], ["failed_before", "failed_after"]]
_CHUNK_ROWS = 100_000
# A longer cell juts out, so that one huge line does not pad every other row to its length.
_MOST_PADDING = 400
# Spreadsheets take the full-width signs too.
_FORMULA = r"[=+\-@\uff1d\uff0b\uff0d\uff20]"


def show(frame: pl.DataFrame, form: str) -> None:
    progress.clear()
    {"table": _table, "markdown": _markdown, "csv": _csv, "json": _json}[form](frame)


def show_statistics(frame: pl.DataFrame, form: str) -> None:
    """Like `show`, but spares people the columns that count faults where there is none."""
    if not is_for_programs(form):
        for names in _FAULT_COUNTS:
            counts = [column for column in frame if column.name in names]
            if all(column.dtype.is_integer() and column.sum() == 0 for column in counts):
                frame = frame.drop(column.name for column in counts)
        if frame.schema.get("slow_hosts") == pl.List and frame["slow_hosts"].is_null().all():
            frame = frame.drop("slow_hosts")
    show(frame, form)


def is_for_programs(form: str) -> bool:
    """A program expects one table, so whatever else a command has to say goes to standard error."""
    return form in ("csv", "json")


def _chunks(frame: pl.DataFrame) -> Iterator[tuple[bool, pl.DataFrame]]:
    """Pieces, and whether each is the first. As text, a whole frame may not fit in memory."""
    for start in range(0, max(frame.height, 1), _CHUNK_ROWS):
        yield start == 0, frame.slice(start, _CHUNK_ROWS)


def _table(frame: pl.DataFrame) -> None:
    widths = dict.fromkeys(frame.columns, 0)
    for first, chunk in _chunks(frame):
        columns = []
        for column in chunk:
            cells = [printable(column.name)] * first + _cells(column)
            fitting = [length for length in map(len, cells) if length <= _MOST_PADDING]
            width = widths[column.name] = max([widths[column.name], *fitting])
            pad = str.rjust if column.dtype.is_numeric() else str.ljust
            columns.append([pad(cell, width) for cell in cells])
        for row in zip(*columns, strict=True):
            print("  ".join(row).rstrip())


def _markdown(frame: pl.DataFrame) -> None:
    def text(cell: str) -> str:
        # An underscore inside a word starts no emphasis, and names are full of them.
        return re.sub(r"[\\`*\[\]<>|&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", cell)

    def heading(column: pl.Series) -> list[str]:
        return [text(printable(column.name)), "---:" if column.dtype.is_numeric() else "---"]

    for first, chunk in _chunks(frame):
        columns = [[*heading(column) * first, *map(text, _cells(column))] for column in chunk]
        for row in zip(*columns, strict=True):
            print(f"| {' | '.join(row)} |")


def _cells(column: pl.Series) -> list[str]:
    spell: Callable[[Any], str] = _plain
    if column.dtype.is_integer() and column.name.endswith("bytes"):
        spell = size
    elif column.dtype.is_float():
        spell = _number
    return ["-" if value is None else printable(spell(value)) for value in column.to_list()]


def _number(value: float) -> str:
    """Two decimals, or more where they would hide that the value is not zero."""
    return f"{value:.2g}" if 0 < abs(value) < 0.005 else f"{value:.2f}"


def _plain(value: object) -> str:
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        return ",".join(map(str, value))
    if isinstance(value, bool | list | dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    return str(value)


def _csv(frame: pl.DataFrame) -> None:
    names = _inert(pl.Series(frame.columns, dtype=pl.String)).to_list()
    for first, chunk in _chunks(frame):
        chunk = pl.DataFrame([_flat(c).alias(name) for c, name in zip(chunk, names, strict=True)])
        sys.stdout.write(chunk.write_csv(include_header=first))


def _flat(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary):
        texts = [None if value is None else _plain(value) for value in column.to_list()]
        column = pl.Series(texts, dtype=pl.String)
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return _inert(column.cast(pl.String))
    return column


def _inert(texts: pl.Series) -> pl.Series:
    """Text that neither a terminal nor a spreadsheet will run."""
    if texts.str.contains(UNSAFE).any():
        texts = pl.Series([None if text is None else printable(text) for text in texts])
    # Where the list separator is a semicolon, a spreadsheet starts a new cell there.
    texts = texts.str.replace_all(f';("*{_FORMULA})', ";'$1")
    formula = texts.str.contains(rf"^\s*{_FORMULA}") & ~texts.str.contains(r"^[+-]?\d+(\.\d+)?$")
    return pl.select(pl.when(formula).then("'" + texts).otherwise(texts)).to_series()


def _json(frame: pl.DataFrame) -> None:
    # Polars panics on writing bytes as JSON.
    frame = frame.cast({pl.Binary: pl.String})
    print(re.sub(UNSAFE, lambda found: f"\\u{ord(found[0]):04x}", frame.write_json()))
