"""Prints a frame as a table for people, or as CSV, JSON or Markdown."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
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
    """Prints to standard output. `form` is a value of `--format`."""
    progress.clear()
    printers = {
        "table": _print_table,
        "markdown": _print_markdown,
        "csv": _print_csv,
        "json": _print_json,
    }
    printers[form](frame)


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


def _chunks(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """At least one, for the header. As text, a whole frame may not fit in memory."""
    for start in range(0, max(frame.height, 1), _CHUNK_ROWS):
        yield frame.slice(start, _CHUNK_ROWS)


def _print_table(frame: pl.DataFrame) -> None:
    widths = dict.fromkeys(frame.columns, 0)
    for number, chunk in enumerate(_chunks(frame)):
        columns = []
        for column in chunk:
            cells = _cells(column)
            if number == 0:
                cells.insert(0, printable(column.name))
            cell_widths = _widths_on_screen(cells)
            fitting = [width for width in cell_widths if width <= _MOST_PADDING]
            column_width = max([widths[column.name], *fitting])
            widths[column.name] = column_width
            pad = str.rjust if column.dtype.is_numeric() else str.ljust
            padded = [
                pad(cell, len(cell) + column_width - width)
                for cell, width in zip(cells, cell_widths, strict=True)
            ]
            columns.append(padded)
        for row in zip(*columns, strict=True):
            print("  ".join(row).rstrip())


def _widths_on_screen(cells: list[str]) -> list[int]:
    """A Chinese character takes two places, and a combining accent none."""
    if all(map(str.isascii, cells)):
        return list(map(len, cells))
    # Most commands never need its tables.
    from wcwidth import wcswidth

    return [len(cell) if cell.isascii() else wcswidth(cell) for cell in cells]


def _print_markdown(frame: pl.DataFrame) -> None:
    if not frame.columns:
        return
    _print_markdown_row(_escape_markdown(printable(name)) for name in frame.columns)
    _print_markdown_row("---:" if dtype.is_numeric() else "---" for dtype in frame.dtypes)
    for chunk in _chunks(frame):
        columns = [map(_escape_markdown, _cells(column)) for column in chunk]
        for row in zip(*columns, strict=True):
            _print_markdown_row(row)


def _print_markdown_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |")


def _escape_markdown(cell: str) -> str:
    # An underscore inside a word starts no emphasis, and names are full of them.
    return re.sub(r"[\\`*\[\]<>|&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", cell)


def _cells(column: pl.Series) -> list[str]:
    spell: Callable[[Any], str] = _spell
    if column.dtype.is_integer() and column.name.endswith("bytes"):
        spell = size
    elif column.dtype.is_float():
        spell = _spell_float
    return ["-" if value is None else printable(spell(value)) for value in column.to_list()]


def _spell_float(value: float) -> str:
    """Two decimals, or more where they would hide that the value is not zero."""
    return f"{value:.2g}" if 0 < abs(value) < 0.005 else f"{value:.2f}"


def _spell(value: object) -> str:
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        return ",".join(map(str, value))
    if isinstance(value, bool | list | dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    return str(value)


def _print_csv(frame: pl.DataFrame) -> None:
    names = _defuse(pl.Series(frame.columns, dtype=pl.String)).to_list()
    for number, chunk in enumerate(_chunks(frame)):
        columns = [_flatten(column).alias(name) for column, name in zip(chunk, names, strict=True)]
        sys.stdout.write(pl.DataFrame(columns).write_csv(include_header=number == 0))


def _flatten(column: pl.Series) -> pl.Series:
    """A column of a type that CSV can hold."""
    if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary):
        texts = [None if value is None else _spell(value) for value in column.to_list()]
        column = pl.Series(texts, dtype=pl.String)
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return _defuse(column.cast(pl.String))
    return column


def _defuse(texts: pl.Series) -> pl.Series:
    """Text that neither a terminal nor a spreadsheet will run."""
    if texts.str.contains(UNSAFE).any():
        texts = pl.Series([None if text is None else printable(text) for text in texts])
    # Where the list separator is a semicolon, a spreadsheet starts a new cell there.
    texts = texts.str.replace_all(f';("*{_FORMULA})', ";'$1")
    formula = texts.str.contains(rf"^\s*{_FORMULA}") & ~texts.str.contains(r"^[+-]?\d+(\.\d+)?$")
    return pl.select(pl.when(formula).then("'" + texts).otherwise(texts)).to_series()


def _print_json(frame: pl.DataFrame) -> None:
    # Polars panics on writing bytes as JSON.
    frame = frame.cast({pl.Binary: pl.String})
    print(re.sub(UNSAFE, lambda match: f"\\u{ord(match[0]):04x}", frame.write_json()))
