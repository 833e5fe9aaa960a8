"""`pn.stats` on 5 million rows."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl

import polars_nccl as pn
from benches.measure import compare, seconds

_ROWS = 5_000_000
_X = pl.col("x")


@cache
def sample(groups: int, rows: int) -> pl.LazyFrame:
    rng = np.random.default_rng(1)
    return pl.LazyFrame({"group": rng.integers(groups, size=rows), "x": rng.random(rows)})


def aggregate(exprs: list[pl.Expr], groups: int, rows: int) -> pl.DataFrame:
    return sample(groups, rows).group_by("group").agg(exprs).collect()


def with_plugin(groups: int, rows: int) -> pl.DataFrame:
    return aggregate([pn.stats(_X)], groups, rows)


def run(_: Path) -> None:
    native = [
        _X.median().alias("median"),
        _X.quantile(0.95, "linear").alias("p95"),
        (100 * _X.std(ddof=0) / _X.mean()).alias("cv"),
    ]
    for groups in (100, 250_000):
        baseline = partial(aggregate, native, groups)
        title, work = f"stats in {groups:,} groups", partial(with_plugin, groups)
        ours = compare(title, work, _ROWS, _ROWS // 10, baseline, "Polars' own")
        gathering = seconds(partial(aggregate, [_X], groups, _ROWS))
        print(f"    Polars' gathering of the groups alone takes {gathering / ours:.0%} of that")
