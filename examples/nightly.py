"""A nightly job: archives what is new, tidies up, and says if the runs got lastingly slower.

python examples/nightly.py [RUNS [ARCHIVE]]

The runs lie in folders such as `date=2026-03-07`.
"""

import sys

import polars_nccl as pn

runs = sys.argv[1] if len(sys.argv) > 1 else "examples/nights"
archive = sys.argv[2] if len(sys.argv) > 2 else "archive"

print(pn.ingest(runs, archive))
print(pn.compact(archive))

steps = pn.trend(archive, over="date")
for step in steps.iter_rows(named=True):
    print(f"{step['collective']} on {step['nranks']} ranks: {step['verdict']} from {step['at']}")
    for change in step["changes"]:
        print(f"    {change['item']}: {change['before']} before, {change['after']} after")
print("regression" if steps["regression"].any() else "no regression shown")
