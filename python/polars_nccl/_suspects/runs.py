"""Each launch's speed, against the others that ran the same test."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_nccl._labels import resolve_all, result_names
from polars_nccl._perf import SAME_SPELLING, perf_tables
from polars_nccl._suspects.groups import Measured, Stratum, stratum_of
from polars_nccl._tables import LAUNCH, Tables

_STRATUM = ["collective", "nranks", "nnodes"]
_TESTS = ["test", "format", "hosts", "status", "gpu", *_STRATUM]
_MODE_WIDTH = 0.11
# Smaller sizes measure latency more than bandwidth.
_BANDWIDTH_BYTES = 2**24
_SPEED = pl.col(" speed")


@dataclass
class Judged:
    keys: pl.DataFrame
    """A row for each stratum: the launches that may be compared with each other."""
    strata: list[Stratum]
    nameless: int
    """The launches that name no host."""

    @property
    def by(self) -> list[str]:
        """The keys that the user chose."""
        return [key for key in self.keys.columns if key not in _STRATUM]


def judge(tables: Tables, by: Sequence[str], margin: float, results: Sequence[str]) -> Judged:
    found = perf_tables(tables, {"tests": None if set(by) - set(tables.labels) else _TESTS})
    renamed = result_names(tables.labels, [name for name in results if name not in _STRATUM])
    tests = found["tests"].rename(renamed).collect()
    chosen = resolve_all(by, [name for name in tests.columns if name != "hosts"])
    keys = [*(key for key in dict.fromkeys(chosen) if key not in _STRATUM), *_STRATUM]
    named = tests.filter(pl.col("hosts").list.len() > 0)
    failed = pl.col("status").ne("passed").fill_null(False)
    speeds = _speeds(found["perf"], named.filter(~failed).lazy(), keys).collect()
    groups = (
        _with_collectives(named.filter(failed), named, keys)
        .vstack(named.filter(~failed).join(speeds, LAUNCH, "semi"))
        .join(speeds, LAUNCH, "left")
        .group_by(*keys, pl.col("hosts").list.sort())
        .agg(failed.sum().alias(" failed"), _SPEED.drop_nulls(), pl.col(" busbw").median())
        .sort(*keys, pl.col("hosts").list.join(" "), nulls_last=True)
    )
    strata = [
        stratum_of([Measured(*row) for row in own.drop(keys).rows()], margin)
        for own in groups.partition_by(keys, maintain_order=True)
    ]
    return Judged(groups.select(keys).unique(maintain_order=True), strata, len(tests) - len(named))


def _speeds(perf: pl.LazyFrame, tests: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """Each launch's bandwidth at its largest sizes, as a share of the best mode's there."""
    size = pl.col("size_bytes")
    # Times keep their digits where bandwidths are rounded to nothing.
    rate = 1 / pl.coalesce("time_us", "in_place_time_us")
    measured = perf.filter(size > 0, rate > 0, rate.is_finite()).select(
        *LAUNCH,
        *(spelt.alias(name) for name, spelt in SAME_SPELLING.items()),
        size,
        pl.col("time_us").is_null().alias(" in place"),
        rate.alias(" rate"),
        pl.coalesce("busbw_gbs", "in_place_busbw_gbs").alias(" busbw"),
    )
    case = ["dtype", "redop", "size_bytes", " in place"]
    alike = list(dict.fromkeys([*keys, "gpu"]))
    hosts = pl.col("hosts").explode(empty_as_null=False).n_unique().alias(" hosts")
    launches = tests.select(dict.fromkeys([*LAUNCH, *alike]).keys()).join(
        tests.group_by(alike).agg(hosts), alike, nulls_equal=True
    )
    measured = _with_large(measured, launches, alike).collect().lazy()
    rates = (
        measured.join(measured.filter(" large"), "size_bytes", "semi")
        .group_by(*LAUNCH, *case)
        .agg(pl.col(" rate", " busbw").median(), pl.col(" large").first())
        .join(launches, LAUNCH)
    )
    return (
        _with_best_mode(rates, [*alike, *case])
        .with_columns((pl.col(" rate") / pl.col(" mode")).alias(" speed"))
        .filter(" large")
        .group_by(LAUNCH)
        .agg(_SPEED.median(), pl.col(" busbw").median())
    )


def _with_large(
    measured: pl.LazyFrame, launches: pl.LazyFrame, alike: Sequence[str]
) -> pl.LazyFrame:
    """Marks each launch's largest sizes, but for those that too few others reached.

    They might all be one slow host's, which would then be its own reference.
    """
    size = pl.col("size_bytes")
    enough = pl.min_horizontal(pl.len() // 2, pl.col(" hosts").first())
    shared = size.sort(descending=True).get(enough).over(alike)
    limits = (
        measured.group_by(LAUNCH)
        .agg(size.max(), size.min().alias(" least"))
        .join(launches, LAUNCH)
        .with_columns(shared.alias(" limit"))
        .filter(pl.col(" limit") >= pl.max_horizontal(" least", _BANDWIDTH_BYTES))
    )
    within = pl.when((size <= pl.col(" limit")).fill_null(True)).then(size)
    return measured.join(limits.select(*LAUNCH, " limit"), LAUNCH, "left").with_columns(
        (within * 4 >= within.max().over(LAUNCH)).fill_null(False).alias(" large")
    )


def _with_best_mode(rates: pl.LazyFrame, alike: Sequence[str]) -> pl.LazyFrame:
    """Most runs may be slow, as in a split fabric, and the very best may be a fluke."""
    rate = pl.col(" rate")
    # However many sides a fabric has, all pairs hold a fast run for every two hosts.
    flukes = pl.min_horizontal(pl.len() // 10, pl.col(" hosts").first() // 3)
    high = rate.sort(descending=True).get(flukes)
    rates = rates.with_columns(high.over(alike).alias(" mode"))
    # That is the mode's upper edge, and each step moves towards its middle.
    middle = rate.filter(rate > pl.col(" mode") * (1 - _MODE_WIDTH)).median()
    for _ in range(3):
        rates = rates.with_columns(middle.over(alike).alias(" mode"))
    return rates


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
