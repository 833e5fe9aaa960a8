"""Finds the columns that users name in `by`, `baseline` and `--where`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from polars_nccl._lazy import pl


def as_list(names: str | Iterable[str] | None) -> list[str]:
    """An argument that takes one text, several or none."""
    return [names] if isinstance(names, str) else list(names or ())


def resolve(name: str, columns: Sequence[str]) -> str:
    """A label named like a built-in column has a prefix, which users may leave out."""
    for candidate in (f"label_{name}", name):
        if candidate in columns:
            return candidate
    raise ValueError(
        f"there is no label or column {name!r} to choose from {', '.join(columns)}; "
        "labels come from label patterns, key=value folders and tags"
    )


def resolve_all(names: Iterable[str], columns: Sequence[str]) -> list[str]:
    return [resolve(name, columns) for name in names]


def matching(pairs: Iterable[tuple[str, object]], columns: Sequence[str]) -> pl.Expr | None:
    """Whether a row has every named column at one of the values given for it, compared as text."""
    wanted: dict[str, list[str]] = {}
    for name, value in pairs:
        wanted.setdefault(resolve(name, columns), []).append(str(value))
    tests = [
        pl.any_horizontal(pl.col(name).cast(pl.String) == value for value in values)
        for name, values in wanted.items()
    ]
    return pl.all_horizontal(tests) if tests else None


def result_names(labels: Sequence[str], results: Collection[str]) -> dict[str, str]:
    """Each label's name in a result that has these columns: prefixed, where it would clash."""
    names: dict[str, str] = {}
    for label in labels:
        name = label
        while name in results or (name != label and name in labels):
            name = f"label_{name}"
        names[label] = name
    return names
