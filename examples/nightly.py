"""A nightly job: archives what is new, tidies up, and prints the weekly trend.

python examples/nightly.py [RUNS [ARCHIVE]]
"""

import sys

import polars as pl

import polars_nccl as pn

runs = sys.argv[1] if len(sys.argv) > 1 else "examples/runs"
archive = sys.argv[2] if len(sys.argv) > 2 else "archive"

print(pn.ingest(runs, archive))
print(pn.compact(archive))

# Most logs hold no date, so a run's week is that of its file.
weeks = pn.scan(archive, "files").select("file_id", week=pl.col("modified_at").dt.truncate("1w"))
perf = pn.scan(archive, "perf").join(weeks, "file_id")
largest = pl.col("size_bytes") == pl.col("size_bytes").max().over("collective", "nranks")
trend = pn.summarize(perf.filter(largest), by="week")
print(trend.select("week", "collective", "nranks", "launches", "median_busbw_gbs").collect())
