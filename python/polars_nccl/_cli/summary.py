"""`polars-nccl summary`"""

from argparse import Namespace
from typing import cast

from polars_nccl._cli import say
from polars_nccl._cli.output import show
from polars_nccl._cli.sources import open_tables
from polars_nccl._summary import summarize
from polars_nccl._tables import Source


def run(args: Namespace) -> None:
    tables = cast("Source", open_tables(args))
    summary = summarize(tables, by=args.by, baseline=dict(args.baseline), in_place=args.in_place)
    frame = summary.collect()
    show(frame, args.format)
    if frame.is_empty():
        say('no measurements; the "tests" table says how each launch ended')
