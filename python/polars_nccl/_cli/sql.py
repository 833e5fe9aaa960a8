"""`polars-nccl sql`"""

import os
import re
from argparse import Namespace

import polars as pl

from polars_nccl import _native
from polars_nccl._cli.output import show
from polars_nccl._cli.sources import open_tables


def run(args: Namespace) -> None:
    query, sources = args.query, args.sources
    if _is_query(sources[-1]) and not _is_query(query):
        query, sources = sources[-1], [query, *sources[:-1]]
    tables = open_tables(args, sources)
    words = set(re.findall(r"\w+", query))
    named = [name for name in _native.table_names() if name in words]
    if len(named) > 1:
        frames = tables.read(dict.fromkeys(named))
    else:
        frames = {name: tables.lazy(name) for name in named or _native.table_names()}
    show(pl.SQLContext(frames).execute(query, eager=True), args.format)


def _is_query(text: str) -> bool:
    return " " in text and not os.path.exists(text)
