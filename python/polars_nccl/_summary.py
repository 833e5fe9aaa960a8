"""Per-size statistics of nccl-tests results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import polars as pl

from polars_nccl._expressions import median, stats
from polars_nccl._labels import matching, resolve_all
from polars_nccl._perf import KEYS, LAUNCH, Perf, load
from polars_nccl._tables import ScanOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


def summarize(
    perf: Perf,
    *,
    by: str | Sequence[str] | None = None,
    baseline: Mapping[str, object] | None = None,
    in_place: bool = False,
    **options: Unpack[ScanOptions],
) -> pl.LazyFrame:
    """Median, 95th percentile and variation of the time, for each message size.

    Rows that differ in collective, ranks, nodes, data type or reduction are never pooled.

    Parameters
    ----------
    perf
        A source, in which a launch saved as both text and JSON counts once; or a `perf` frame,
        which is taken as it is.
    by
        Labels or columns to group by as well.
    baseline
        The label values of the runs to compare with. This adds `time_vs_baseline_percent`, by
        which each median exceeds the baseline's.
    in_place
        Use the in-place measurements.
    **options
        As for `scan`.

    Examples
    --------
    >>> summary = pn.summarize("examples/runs/flag_N3_cycles.txt").collect()
    >>> summary.select("size_bytes", "launches", "samples").rows()
    [(1024, 1, 3), (32768, 1, 3), (1048576, 1, 3)]
    """
    baseline = baseline or {}
    named = [*([by] if isinstance(by, str) else by or ()), *baseline]
    frame = load(perf, named, **options)
    columns = frame.collect_schema().names()
    keys = list(dict.fromkeys([*resolve_all(named, columns), *KEYS]))
    prefix = "in_place_" if in_place else ""
    time = pl.col(f"{prefix}time_us")
    found = pl.col(" stats").struct
    summary = (
        frame.group_by(keys)
        .agg(
            stats(time).alias(" stats"),
            pl.struct(LAUNCH).filter(time.is_not_null()).n_unique().alias("launches"),
            median(f"{prefix}busbw_gbs").alias("median_busbw_gbs"),
        )
        .select(
            *keys,
            pl.col("launches").cast(pl.Int64),
            found["count"].alias("samples"),
            found["median"].alias("median_time_us"),
            found["p95"].alias("p95_time_us"),
            found["cv"].alias("cv_percent"),
            "median_busbw_gbs",
        )
        .sort(keys, nulls_last=True)
    )
    is_baseline = matching(baseline.items(), columns)
    if is_baseline is None:
        return summary
    if not isinstance(perf, pl.DataFrame | pl.LazyFrame):
        _require(frame.filter(is_baseline), baseline)
    varied = resolve_all(baseline, columns)
    reference = pl.when(is_baseline).then("median_time_us").max()
    reference = reference.over(key for key in keys if key not in varied)
    return summary.with_columns(
        time_vs_baseline_percent=(pl.col("median_time_us") / reference - 1) * 100
    )


def _require(rows: pl.LazyFrame, baseline: Mapping[str, object]) -> None:
    if rows.select("file_id").head(1).collect().is_empty():
        wanted = " and ".join(f"{name}={value}" for name, value in baseline.items())
        raise ValueError(f"no measured run has the baseline's {wanted}")
