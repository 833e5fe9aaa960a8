"""How far each rank of a stuck job came: the last few collectives of each of its groups."""

import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from polars_nccl._base.hosts import compress
from polars_nccl._check.result import Finding
from polars_nccl._data.dataset import Dataset
from polars_nccl._report.plot import Plot

TITLE = "Last calls"
_CALLS_SHOWN = 5
_MOST_ROWS = 12
_CALLER = ["file_id", "origin", "comm_id", "rank"]
_COLUMNS = ["file_id", "origin", "comm_id", "group_name$", "global_rank$", "rank", "seq"]


class _Cell(NamedTuple):
    row: str
    place: int
    """0 for the group's latest call, and less for those before it."""
    call: int
    state: str


def plot_last_calls(dataset: Dataset, findings: Sequence[Finding]) -> Plot:
    """For the first job with a rank that is behind. Ranks that came equally far share a row."""
    stuck = [
        found for found in findings if (found.code, found.severity) == ("rank_behind", "error")
    ]
    if not stuck:
        return Plot(pl.DataFrame())
    counts = _call_counts(dataset, stuck[0])
    # A rank that is there twice shows that the folder holds other jobs too.
    if counts.is_empty() or counts.select("comm_id", "rank").is_duplicated().any():
        return Plot(pl.DataFrame())
    is_cited_group = (pl.col("file_id") == stuck[0].file_id).any().over("comm_id")
    group_prefix = pl.format("group {}: ", pl.first("group"))
    if counts["comm_id"].n_unique() == 1:
        group_prefix = pl.lit("")
    pools = (
        counts.filter(is_cited_group, pl.col("calls").n_unique().over("comm_id") > 1)
        .group_by("comm_id", "calls")
        .agg(prefix=group_prefix, ranks="rank")
        .with_columns(latest=pl.max("calls").over("comm_id"))
        .sort("comm_id", "calls", descending=[False, True])
    )
    notes = []
    if counts["comm_id"].n_unique() > 1 and counts["origin"][0] == "log":
        notes.append("Ranks are numbered within each group.")
    if pools.height > _MOST_ROWS:
        notes.append(f"Shown are {_MOST_ROWS} of {pools.height:,} rows.")
    cells = pl.DataFrame(list(_cells(pools.head(_MOST_ROWS))), _Cell._fields, orient="row")
    return Plot(cells.with_columns(panel=pl.lit(stuck[0].job)), notes)


def _call_counts(dataset: Dataset, finding: Finding) -> pl.DataFrame:
    """Each rank's `calls` in each group, by the files like the cited one that lie beside it."""
    files = dataset.collect({"files": ["file_id", "location"]})["files"]
    folders = {file_id: posixpath.dirname(location) for file_id, location in files.rows()}
    neighbours = [
        file for file, folder in folders.items() if folder == folders.get(finding.file_id)
    ]
    is_wanted = pl.col("file_id").is_in(neighbours) & ~pl.col("collective").is_in(["send", "recv"])
    wanted = {"calls": [*_COLUMNS, "collective"]}
    tallies = dataset.collect(wanted, {"calls": is_wanted}, {"calls": _tallies})["calls"]
    origins = tallies.filter(file_id=finding.file_id)["origin"].head(1).to_list()
    # A dump holds only the latest calls, but numbers them.
    count = pl.sum("calls") if origins == ["log"] else pl.max("seq")
    return (
        tallies.filter(pl.col("origin").is_in(origins))
        .drop_nulls(["comm_id", "rank"])
        .group_by(_CALLER)
        .agg(pl.first("group"), calls=count.cast(pl.Int64))
        .drop_nulls("calls")
    )


def _tallies(calls: pl.DataFrame) -> pl.DataFrame:
    """A row for each rank and group among these calls, of which a job may have millions."""
    return (
        calls.lazy()
        .with_columns(rank=pl.coalesce("global_rank$", "rank"))
        .group_by(_CALLER, maintain_order=True)
        .agg(pl.max("seq"), group=pl.coalesce("group_name$", "comm_id").first(), calls=pl.len())
        .collect()
    )


def _cells(pools: pl.DataFrame) -> Iterator[_Cell]:
    for pool in pools.iter_rows(named=True):
        noun = "rank" if len(pool["ranks"]) == 1 else "ranks"
        row = f"{pool['prefix']}{noun} {compress(map(str, pool['ranks'])).strip('[]')}"
        latest = pool["latest"]
        for call in range(max(1, latest - _CALLS_SHOWN + 1), latest + 1):
            state = "entered" if call <= pool["calls"] else "not entered"
            yield _Cell(row=row, place=call - latest, call=call, state=state)
