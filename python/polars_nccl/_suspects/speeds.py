"""Measures each launch against the *reference*: the best mode of like launches at the same size."""

import polars as pl

from polars_nccl._data.launches import LAUNCH

# Rates that are within this share of each other belong to one mode.
_MODE_WIDTH = 0.11
# Smaller sizes measure latency more than bandwidth.
_BANDWIDTH_BYTES = 2**24
# A launch's largest or smallest sizes are those within this factor of its very last or first.
_SIZE_SPAN = 4
_CASE = ["dtype", "redop", "size_bytes", "in_place"]
_SIZE = pl.col("size_bytes")


def speeds(perf: pl.LazyFrame, launches: pl.DataFrame) -> pl.DataFrame:
    """Each launch's `speed` and `busbw_gbs` at its largest sizes, and likewise its `delay` and
    `latency_us` at its smallest.

    `launches` has their `hosts`, and a number `likeness` that those share which may be compared.
    """
    # Times keep their digits where bandwidths are rounded to nothing.
    time = pl.coalesce("time_us", "in_place_time_us")
    host_count = pl.col("hosts").explode(empty_as_null=False).n_unique()
    fleets = launches.group_by("likeness").agg(fleet_size=host_count)
    numbered = launches.select(*LAUNCH, "likeness").join(fleets, "likeness").with_row_index("run")
    rows = perf.filter(_SIZE > 0, time > 0, time.is_finite()).select(
        *LAUNCH,
        "dtype",
        "redop",
        _SIZE,
        in_place=pl.col("time_us").is_null(),
        rate=1 / time,
        busbw_gbs=pl.coalesce("busbw_gbs", "in_place_busbw_gbs"),
    )
    measured = rows.join(numbered.lazy(), LAUNCH).collect()
    marked = _with_ends(measured)
    is_end = pl.col("is_large") | pl.col("is_small")
    rates = (
        marked.lazy()
        .filter(_SIZE.is_in(marked.filter(is_end)["size_bytes"].unique().implode()))
        .group_by("run", *_CASE)
        .agg(
            pl.median("rate", "busbw_gbs"),
            pl.first("is_large", "is_small", "likeness", "fleet_size"),
        )
        .collect()
    )
    large = pl.col("is_large")
    small = pl.col("is_small")
    found = (
        _with_reference(rates)
        .with_columns(share=pl.col("rate") / pl.col("reference"))
        .group_by("run")
        .agg(
            speed=pl.when(large).then("share").median(),
            busbw_gbs=pl.when(large).then("busbw_gbs").median(),
            largest_bytes=pl.when(large).then(_SIZE).max(),
            delay=1 / pl.when(small).then("share").median(),
            latency_us=1 / pl.when(small).then("rate").median(),
            smallest_bytes=pl.when(small).then(_SIZE).min(),
        )
    )
    return numbered.select("run", *LAUNCH).join(found, "run").drop("run")


def _with_ends(measured: pl.DataFrame) -> pl.DataFrame:
    """Marks each launch's smallest sizes, and its largest that enough others reached.

    Sizes that few reached might all be one slow host's, which would be its own reference.
    """
    enough = pl.min_horizontal(pl.len() // 2, pl.col("fleet_size").first())
    shared = pl.col("last").sort(descending=True).get(enough).over("likeness")
    is_usable = shared >= pl.max_horizontal("first", _BANDWIDTH_BYTES)
    limits = (
        measured.group_by("run")
        .agg(pl.first("likeness", "fleet_size"), first=_SIZE.min(), last=_SIZE.max())
        .select("run", "first", limit=pl.when(is_usable).then(shared).otherwise("last"))
    )
    within = pl.when(pl.col("limit") >= _SIZE).then(_SIZE)
    is_large = (within >= within.max().over("run") // _SIZE_SPAN).fill_null(value=False)
    is_small = (pl.col("first") >= _SIZE // _SIZE_SPAN) & (_SIZE < _BANDWIDTH_BYTES)
    marked = measured.join(limits, "run").with_columns(is_large=is_large)
    return marked.with_columns(is_small=is_small & ~pl.col("is_large"))


def _with_reference(rates: pl.DataFrame) -> pl.DataFrame:
    """Most runs may be slow, as in a split fabric, and the very best may be a fluke."""
    rate = pl.col("rate")
    alike = ["likeness", *_CASE]
    # One number is quicker to group by, again and again, than five columns.
    cases = rates.select(alike).unique().with_row_index("case")
    rates = rates.join(cases, alike, nulls_equal=True)
    # However many sides a fabric has, all pairs hold a fast run for every two hosts.
    flukes = pl.min_horizontal(pl.len() // 10, pl.col("fleet_size").first() // 3)
    upper_edge = rate.sort(descending=True).get(flukes)
    rates = rates.with_columns(reference=upper_edge.over("case"))
    # Each step moves from the mode's upper edge towards its middle.
    middle = rate.filter(rate > pl.col("reference") * (1 - _MODE_WIDTH)).median()
    for _ in range(3):
        rates = rates.with_columns(reference=middle.over("case"))
    return rates
