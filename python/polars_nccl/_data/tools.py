"""The benchmarks that fill `perf`. Each times an operation in its own way, so none are pooled."""

import polars as pl

NCCL_TESTS = "nccl-tests"
"""The tool of nccl-tests' launches and of its forks', in whatever format they were saved."""
OTHER_TOOLS = ["ds_bench", "param_comms", "all_reduce_bench"]
"""Their names are their values of `tests.format`."""

IS_OTHER_TOOL = pl.col("format").is_in(OTHER_TOOLS).fill_null(value=False)
TOOL = pl.when(IS_OTHER_TOOL).then("format").otherwise(pl.lit(NCCL_TESTS))
IS_TIMELESS = pl.col("tool") == "all_reduce_bench"
"""Whether a row's tool prints bandwidths, but no time."""


def with_implied_times(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Gives timeless rows the time that their bandwidth implies, for analyses that judge times."""
    if not {"tool", "time_us", "algbw_gbs"} <= set(rows.collect_schema()):
        return rows
    implied = pl.col("size_bytes") / pl.col("algbw_gbs") / 1e3
    return rows.with_columns(time_us=pl.when(IS_TIMELESS).then(implied).otherwise("time_us"))
