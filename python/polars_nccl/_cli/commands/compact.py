"""`polars-nccl compact`"""

from argparse import Namespace
from dataclasses import asdict

import polars as pl

from polars_nccl._cli import options, progress, signals
from polars_nccl._cli.output import show
from polars_nccl._cli.status import Exit
from polars_nccl._data.ingest import compact

EXAMPLES = "polars-nccl compact archive/"


def declare(parser: options.Parser) -> None:
    parser.add_argument("archive", metavar="ARCHIVE")
    options.add_storage(parser)
    options.add_format(parser)


def run(args: Namespace) -> Exit:
    with signals.time_to_tidy():
        report = compact(
            args.archive, storage_options=dict(args.storage_option), progress=progress.watcher()
        )
    show(pl.DataFrame([asdict(report)]), args.format)
    return Exit.FINE
