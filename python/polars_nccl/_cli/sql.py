"""`polars-nccl sql`"""

import os
import re
from argparse import Namespace

import polars as pl

from polars_nccl import _native
from polars_nccl._cli.output import show
from polars_nccl._cli.sources import open_tables
from polars_nccl._later_columns import shown
from polars_nccl._perf.results import read_results


def run(args: Namespace) -> None:
    query, sources = args.query, args.sources
    if _is_query(sources[-1]) and not _is_query(query):
        query, sources = sources[-1], [query, *sources[:-1]]
    tables = open_tables(args, sources)
    words = set(re.findall(r"\w+", query))
    known = [*_native.table_names(), "results"]
    named = [name for name in known if name in words]
    stored = [name for name in named if name != "results"]
    if len(named) > 1:
        tables.hold(stored)
    frames = {
        name: shown(tables.lazy(name)) for name in (stored if named else _native.table_names())
    }
    if "results" in named:
        frames["results"] = shown(read_results(tables, {"perf": None}).rows)
    elif not named:
        # Such a query, like SHOW TABLES, needs no rows of it.
        frames["results"] = pl.LazyFrame()
    show(pl.SQLContext(frames).execute(query, eager=True), args.format)


def _is_query(text: str) -> bool:
    return " " in text and not os.path.exists(text)
