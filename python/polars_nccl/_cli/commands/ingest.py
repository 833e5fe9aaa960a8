"""`polars-nccl ingest`"""

from argparse import Namespace
from contextlib import ExitStack
from dataclasses import asdict

import polars as pl

from polars_nccl._base.extras import need
from polars_nccl._cli import options, signals
from polars_nccl._cli.output import show
from polars_nccl._cli.status import Exit, verdict
from polars_nccl._data.ingest import ingest

EXAMPLES = """
    polars-nccl ingest runs/ --to archive/
    polars-nccl ingest runs/ --to archive/ --label '{night}/*.log' --tag cluster=a
    polars-nccl ingest /shared/runs --to s3://bucket/nccl --dask tcp://scheduler:8786
    """


def declare(parser: options.Parser) -> None:
    options.add_sources(parser, can_choose=False)
    parser.add_argument("--to", required=True, metavar="ARCHIVE", help="created if it is missing")
    parser.add_argument(
        "--reparse",
        action="store_true",
        help="read archived files again; labels given replace theirs, others stay",
    )
    parser.add_argument("--dask", metavar="ADDRESS", help="parse on this Dask scheduler's workers")
    options.add_format(parser)


def run(args: Namespace) -> Exit:
    with ExitStack() as stack:
        executor = None
        if args.dask is not None:
            client = stack.enter_context(need("distributed", "dask").Client(args.dask))
            executor = client.get_executor()
        dataset = options.open_dataset(args, args.sources)
        with signals.time_to_tidy():
            report = ingest(dataset, args.to, executor=executor, reparse=args.reparse)
    totals = asdict(report) | {"rows": sum(report.rows.values())}
    show(pl.DataFrame([totals]), args.format)
    return verdict(dataset)
