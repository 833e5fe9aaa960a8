"""`polars-nccl report`"""

from argparse import Namespace
from typing import cast

from polars_nccl._cli.sources import open_tables
from polars_nccl._report import write_report
from polars_nccl._tables import Source


def run(args: Namespace) -> None:
    write_report(cast("Source", open_tables(args)), args.output, by=args.by, expect=args.expect)
