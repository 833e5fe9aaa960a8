"""Opens the sources that a command names."""

from argparse import Namespace
from collections.abc import Iterable

from polars_nccl._cli import progress
from polars_nccl._tables import Source, Tables


def open_tables(
    args: Namespace, source: Source | None = None, where: Iterable[tuple[str, str]] = ()
) -> Tables:
    """`where` adds to `--where`, and overrides it for the same name."""
    tables = Tables(
        args.sources if source is None else source,
        labels=args.label,
        tags=dict(args.tag),
        strict=args.strict,
        storage_options=dict(args.storage_option),
        npkit_events=args.npkit_events,
    )
    tables.watch = progress.watcher()
    args.reporters.append(tables.reporter)
    return tables.where(_alternatives(getattr(args, "where", ())) | _alternatives(where))


def _alternatives(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return values
