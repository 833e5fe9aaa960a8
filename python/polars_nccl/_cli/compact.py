"""`polars-nccl compact`"""

from argparse import Namespace
from dataclasses import asdict

import polars as pl

from polars_nccl._cli import progress, time_to_tidy
from polars_nccl._cli.output import show
from polars_nccl._ingest import compact_watched


def run(args: Namespace) -> None:
    with time_to_tidy():
        report = compact_watched(args.archive, dict(args.storage_option), progress.watcher())
    show(pl.DataFrame([asdict(report)]), args.format)
