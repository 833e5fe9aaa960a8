"""Opens the sources that a command names."""

from argparse import Namespace

from polars_nccl._cli import progress
from polars_nccl._tables import Source, Tables


def open_tables(args: Namespace, source: Source | None = None) -> Tables:
    tables = Tables(
        args.sources if source is None else source,
        labels=args.label,
        tags=dict(args.tag),
        strict=args.strict,
        storage_options=dict(args.storage_option),
        npkit_events=args.npkit_events,
    )
    tables.watch = progress.watcher()
    tables.keep(getattr(args, "where", ()))
    return tables
