"""`polars-nccl ingest`"""

from argparse import Namespace
from dataclasses import asdict
from typing import cast

import polars as pl

from polars_nccl._cli.output import show
from polars_nccl._cli.sources import open_tables
from polars_nccl._ingest import ingest
from polars_nccl._tables import Source


def run(args: Namespace) -> None:
    report = asdict(ingest(cast("Source", open_tables(args)), args.to))
    rows = {f"{table}_rows": count for table, count in report.pop("rows").items()}
    show(pl.DataFrame([report | rows]), args.format)
