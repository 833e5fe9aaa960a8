"""`polars-nccl report`"""

from argparse import Namespace

from polars_nccl._cli.sources import open_tables
from polars_nccl._report import report_tables


def run(args: Namespace) -> None:
    report_tables(open_tables(args), args.output, args.by, args.expect)
