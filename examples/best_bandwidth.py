"""Prints the message size at which each collective is fastest.

python examples/best_bandwidth.py [FOLDER]
"""

import sys

import polars as pl

import polars_nccl as pn

perf = pn.scan(sys.argv[1:] or "examples/runs", "perf")
print(
    perf.group_by("collective", "nranks", "size_bytes")
    .agg(pn.median("busbw_gbs"), pn.cv("time_us").alias("cv_percent"))
    .filter(pl.col("busbw_gbs") == pl.col("busbw_gbs").max().over("collective", "nranks"))
    .sort("collective", "nranks")
    .collect()
)
