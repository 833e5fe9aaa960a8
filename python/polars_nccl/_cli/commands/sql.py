"""`polars-nccl sql`"""

import os
import re
from argparse import Namespace

import polars as pl

from polars_nccl import _native
from polars_nccl._cli import options
from polars_nccl._cli.output import show
from polars_nccl._cli.status import Exit, verdict
from polars_nccl._data.dataset import Dataset
from polars_nccl._data.scan import scan
from polars_nccl._perf.results import results

EXAMPLES = """
    polars-nccl sql "SHOW TABLES" runs/
    polars-nccl sql "SELECT * FROM problems" runs/
    polars-nccl sql "SELECT gpu, collective, max(busbw_gbs) FROM results GROUP BY 1, 2" archive/
    """


def declare(parser: options.Parser) -> None:
    parser.add_argument("query", metavar="QUERY", help="the query; it may also come last")
    options.add_sources(parser)
    options.add_format(parser)


def run(args: Namespace) -> Exit:
    query, sources = args.query, args.sources
    if _is_query(sources[-1]) and not _is_query(query):
        query, sources = sources[-1], [query, *sources[:-1]]
    dataset = options.open_dataset(args, sources)
    show(pl.SQLContext(_tables(dataset, query)).execute(query, eager=True), args.format)
    return verdict(dataset)


def _is_query(text: str) -> bool:
    return " " in text and not os.path.exists(text)


def _tables(dataset: Dataset, query: str) -> dict[str, pl.LazyFrame]:
    """The tables that the query names, from one parse if they are several."""
    words = set(re.findall(r"\w+", query))
    named = [table for table in _native.table_names() if table in words]
    if len(named) > 1:
        dataset = dataset.holding(named)
    frames = {table: scan(dataset, table) for table in named}
    if "results" in words:
        frames["results"] = results(dataset)
    if frames:
        return frames
    # Such a query, like SHOW TABLES, reads no rows.
    return {table: pl.LazyFrame() for table in [*_native.table_names(), "results"]}
