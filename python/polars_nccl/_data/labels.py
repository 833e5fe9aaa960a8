"""Finds the columns that users name in `by`, `baseline` and `--where`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from polars_nccl._base.errors import InputError
from polars_nccl._base.lazy import pl
from polars_nccl._data.later_columns import MARK


def as_list(names: str | Iterable[str] | None) -> list[str]:
    """An argument that takes one text, several or none."""
    return [names] if isinstance(names, str) else list(names or ())


def resolve(name: str, columns: Sequence[str]) -> str:
    """A label named like a built-in column has a prefix, which users may leave out."""
    for candidate in (f"label_{name}", name, name + MARK):
        if candidate in columns:
            return candidate
    raise InputError(
        f"there is no label or column {name!r} to choose from {', '.join(columns)}; "
        "labels come from label patterns, key=value folders and tags"
    )


def resolve_all(names: Iterable[str], columns: Sequence[str]) -> list[str]:
    return [resolve(name, columns) for name in names]


def has_value(cell: pl.Expr, dtype: pl.DataType, values: Iterable[object]) -> pl.Expr:
    """Whether a cell is one of the values, compared as text. A list need only hold one."""
    texts = [str(value).lower() if isinstance(value, bool) else str(value) for value in values]
    if dtype == pl.List:
        return cell.list.eval(pl.element().cast(pl.String).is_in(texts)).list.any()
    if isinstance(dtype, pl.Datetime):
        # So that a day stands for all its times.
        starts = (cell.cast(pl.String).str.starts_with(text.replace("T", " ")) for text in texts)
        return pl.any_horizontal(pl.lit(value=False), *starts)
    if dtype.is_float():
        return cell.is_in(pl.Series(texts, dtype=pl.String).cast(dtype, strict=False).implode())
    # Unlike `is_in`, these let a Parquet scan skip files by their statistics.
    return pl.any_horizontal(pl.lit(value=False), *(cell.cast(pl.String) == text for text in texts))


def matching(wanted: Mapping[str, object], schema: pl.Schema) -> pl.Expr:
    """Whether a row has each named label or column at the value given for it."""
    conditions = [pl.lit(value=True)]
    for name, value in wanted.items():
        column = resolve(name, schema.names())
        conditions.append(has_value(pl.col(column), schema[column], [value]))
    return pl.all_horizontal(conditions)


def result_names(labels: Sequence[str], results: Collection[str]) -> dict[str, str]:
    """Each label's name in a result that has these columns: prefixed, where it would clash."""
    names: dict[str, str] = {}
    for label in labels:
        name = label
        while name in results or (name != label and name in labels):
            name = f"label_{name}"
        names[label] = name
    return names
