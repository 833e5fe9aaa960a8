"""Gets the `perf` rows that an analysis works on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import polars as pl

from polars_nccl._tables import LAUNCH, Columns, ScanOptions, Source, Tables
from polars_nccl._twins import second_copies

if TYPE_CHECKING:
    from typing_extensions import Unpack

Perf = Source | pl.DataFrame | pl.LazyFrame

# Measurements that differ in one of these are never pooled.
KEYS = ["collective", "nranks", "nnodes", "dtype", "redop", "size_bytes"]
_TIMES = ["time_us", "in_place_time_us"]
LAUNCH_TIMES = ["cpu_time_us", "in_place_cpu_time_us"]
_PERF_COLUMNS = ["test", *KEYS, *_TIMES, *LAUNCH_TIMES, "busbw_gbs", "in_place_busbw_gbs"]
_TEST_COLUMNS = ["test", "format", "hosts"]
_REDUCES = pl.col("collective").is_in(["all_reduce", "reduce", "reduce_scatter"]).fill_null(True)
# Versions of nccl-tests print the same test differently.
SAME_SPELLING = {
    "dtype": pl.col("dtype").cast(pl.String).replace({"char": "int8", "int": "int32"}),
    "redop": pl.when(_REDUCES).then(pl.col("redop").cast(pl.String)).fill_null("none"),
}
# A sweep's probes run with logging on, which slows them.
NO_PROBE = pl.col("stage").ne_missing("probe")


def load(perf: Perf, also: Sequence[str] = (), **options: Unpack[ScanOptions]) -> pl.LazyFrame:
    """A frame as it is, or a source's rows with each launch once and the columns `also`."""
    if isinstance(perf, pl.DataFrame | pl.LazyFrame):
        if options:
            raise TypeError(f"{', '.join(options)} applies to a source; pass it to scan instead")
        return perf.lazy()
    return perf_tables(Tables(perf, **options), {}, also)["perf"]


def perf_tables(
    tables: Tables,
    others: Mapping[str, Columns],
    also: Sequence[str] = (),
    only: Mapping[str, pl.Expr] | None = None,
) -> dict[str, pl.LazyFrame]:
    """`perf` and `tests` with each launch once, and other tables from the same parse. No probes.

    `perf` gets the columns `also`, even if they are facts of the launch such as `nccl_version`.
    """
    wanted: dict[str, Columns] = {"perf": _PERF_COLUMNS, "tests": _TEST_COLUMNS, **others}
    if more := [name for name in dict.fromkeys(also) if name not in (*tables.labels, *KEYS)]:
        wanted |= {"perf": None, "tests": None}
    found = tables.read(wanted, only)
    facts = {*found["tests"].collect_schema()} - {*found["perf"].collect_schema()}
    if more := [name for name in more if name in facts]:
        of_launch = found["tests"].select(*LAUNCH, *more).unique(LAUNCH)
        found["perf"] = found["perf"].join(of_launch, LAUNCH, "left", maintain_order="left")
    if "stage" in tables.labels and "stage" not in tables.chosen_labels:
        found = {name: frame.filter(NO_PROBE) for name, frame in found.items()}
    repeats = second_copies(found["perf"], found["tests"])
    return found | {name: _without(found[name], repeats) for name in ("perf", "tests")}


def _without(frame: pl.LazyFrame, launches: pl.DataFrame) -> pl.LazyFrame:
    if launches.is_empty():
        return frame
    return frame.join(launches.lazy(), LAUNCH, "anti", maintain_order="left")
