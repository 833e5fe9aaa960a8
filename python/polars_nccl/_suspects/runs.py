"""Judges each set of hosts against the others that ran the same test."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_nccl._labels import resolve_all, result_names
from polars_nccl._perf import LAUNCH, perf_tables
from polars_nccl._tables import Tables

STRATUM = ["collective", "nranks", "nnodes"]
_TESTS = ["test", "format", "hosts", "status", "gpu", *STRATUM]
_SPEED = pl.col(" speed")


@dataclass(frozen=True, slots=True, eq=False)
class Group:
    """All launches of one test on one set of hosts."""

    hosts: Sequence[str]
    runs: int
    slow: int
    failed: int
    speed: float | None
    """Their median bandwidth as a share of the reference's."""
    busbw_gbs: float | None

    @property
    def is_bad(self) -> bool:
        return 2 * (self.slow + self.failed) >= self.runs


@dataclass
class Judged:
    keys: pl.DataFrame
    """A row for each stratum: the launches that may be compared with each other."""
    strata: list[list[Group]]
    nameless: int
    """The launches that name no host."""


def judge(tables: Tables, by: Sequence[str], margin: float, results: Sequence[str]) -> Judged:
    found = perf_tables(tables, {"tests": None if set(by) - set(tables.labels) else _TESTS})
    renamed = result_names(tables.labels, [name for name in results if name not in STRATUM])
    tests = found["tests"].rename(renamed).collect()
    keys = list(dict.fromkeys([*resolve_all(by, tests.columns), *STRATUM]))
    named = tests.filter(pl.col("hosts").list.len() > 0)
    failed = pl.col("status").ne("passed").fill_null(False)
    speeds = _speeds(found["perf"], named.filter(~failed).lazy(), keys).collect()
    groups = (
        _with_collectives(named.filter(failed), named, keys)
        .vstack(named.filter(~failed).join(speeds, LAUNCH, "semi"))
        .join(speeds, LAUNCH, "left")
        .group_by(*keys, pl.col("hosts").list.sort())
        .agg(
            pl.len().alias(" runs"),
            (1 - margin > _SPEED).sum().alias(" slow"),
            failed.sum().alias(" failed"),
            _SPEED.median(),
            pl.col(" busbw").median(),
        )
        # Runs that are slow beside others of the same hosts say nothing against those hosts.
        .with_columns(pl.col(" slow") * (pl.len().over(keys) > 1))
        .sort(*keys, pl.col("hosts").list.join(" "), nulls_last=True)
    )
    strata = [
        [Group(*row) for row in own.drop(keys).rows()]
        for own in groups.partition_by(keys, maintain_order=True)
    ]
    return Judged(groups.select(keys).unique(maintain_order=True), strata, len(tests) - len(named))


def _speeds(perf: pl.LazyFrame, tests: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """Each launch's bandwidth at its largest sizes, as a share of the best mode's there."""
    size = pl.col("size_bytes")
    # Times keep their digits where bandwidths are rounded to nothing.
    rate = 1 / pl.coalesce("time_us", "in_place_time_us")
    measured = perf.filter(size > 0, rate.is_finite()).select(
        *LAUNCH,
        "dtype",
        "redop",
        size,
        pl.col("time_us").is_null().alias(" in place"),
        rate.alias(" rate"),
        pl.coalesce("busbw_gbs", "in_place_busbw_gbs").alias(" busbw"),
        (size * 4 >= size.max().over(LAUNCH)).alias(" large"),
    )
    case = ["dtype", "redop", "size_bytes", " in place"]
    alike = list(dict.fromkeys([*keys, "gpu"]))
    rate = pl.col(" rate")
    # Most runs may be slow, as in a split fabric, and the very best may be a fluke.
    high = rate.quantile(0.9, "higher")
    upper_mode = rate.filter((rate / high - 1).abs() < 0.08).median()
    return (
        measured.join(measured.filter(" large"), "size_bytes", "semi")
        .group_by(*LAUNCH, *case)
        .agg(pl.col(" rate", " busbw").median(), pl.col(" large").first())
        .join(tests.select(dict.fromkeys([*LAUNCH, *alike]).keys()), LAUNCH)
        .with_columns((rate / upper_mode.over(*alike, *case)).alias(" speed"))
        .filter(" large")
        .group_by(LAUNCH)
        .agg(_SPEED.median(), pl.col(" busbw").median())
    )


def _with_collectives(
    failed: pl.DataFrame, tests: pl.DataFrame, keys: Sequence[str]
) -> pl.DataFrame:
    """An old program that fails before its first row names no collective, so it counts in each."""
    others = [key for key in keys if key != "collective"]
    known = tests.select(keys).drop_nulls("collective").unique()
    return (
        failed.filter(pl.col("collective").is_null())
        .drop("collective")
        .join(known, others, "left", nulls_equal=True)
        .select(failed.columns)
        .vstack(failed.drop_nulls("collective"))
    )
