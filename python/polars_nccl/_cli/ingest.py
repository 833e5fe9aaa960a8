"""`polars-nccl ingest`"""

from argparse import Namespace
from contextlib import ExitStack
from dataclasses import asdict

import polars as pl

from polars_nccl._cli import time_to_tidy
from polars_nccl._cli.output import show
from polars_nccl._cli.sources import open_tables
from polars_nccl._extras import need
from polars_nccl._ingest import ingest_tables


def run(args: Namespace) -> None:
    with ExitStack() as stack:
        executor = None
        if args.dask is not None:
            client = stack.enter_context(need("distributed", "dask").Client(args.dask))
            executor = client.get_executor()
        tables = open_tables(args)
        with time_to_tidy():
            report = asdict(ingest_tables(tables, args.to, executor, args.reparse))
    report["rows"] = sum(report["rows"].values())
    show(pl.DataFrame([report]), args.format)
