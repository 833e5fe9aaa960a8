"""`pn.stats` on 5 million rows."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import polars_nccl as pn
from benches.measure import report, seconds

_ROWS = 5_000_000


def aggregate(frame: pl.DataFrame, *exprs: pl.Expr) -> pl.DataFrame:
    return frame.lazy().group_by("group").agg(exprs).collect()


def run(_: Path) -> None:
    rng = np.random.default_rng(1)
    x = pl.col("x")
    native = (
        x.median().alias("median"),
        x.quantile(0.95, "linear").alias("p95"),
        (100 * x.std(ddof=0) / x.mean()).alias("cv"),
    )
    for groups in (100, 250_000):
        frame = pl.DataFrame({"group": rng.integers(groups, size=_ROWS), "x": rng.random(_ROWS)})
        ours = seconds(partial(aggregate, frame, pn.stats(x)))
        baseline = seconds(partial(aggregate, frame, *native))
        report(f"stats in {groups:,} groups", ours, baseline, "Polars' own")
