"""Reduces a source's tables to the few rows that rules need."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_nccl._check.model import Communicator, Row
from polars_nccl._tables import Columns

MEMBER = ["file_id", "test", "host", "pid"]
_PLACE = ["test", "line", "host", "pid"]
_SIGNATURE = ["collective", "count", "dtype", "redop", "root"]
_COMM = ["file_id", "comm"]

COLUMNS: Mapping[str, Columns] = {
    "files": ["location"],
    "tests": None,
    "devices": ["test", "rank", "host", "pid"],
    "perf": ["test", "line", "size_bytes", "wrong", "in_place_wrong"],
    "calls": [*_PLACE, "origin", "comm", "rank", *_SIGNATURE],
    "connections": [*_PLACE, "sender", "receiver", "network", "gdr"],
    **dict.fromkeys(["banners", "comms", "settings", "warnings", "proxy_dumps", "proxy_ops"]),
    **dict.fromkeys(["paths", "graphs", "topologies", "topo_nodes", "topo_links"]),
}


def rows_of(tables: Mapping[str, pl.LazyFrame]) -> dict[str, list[Row]]:
    """The rows that belong to processes and launches, by table."""

    def once(frame: pl.LazyFrame, *same: str | pl.Expr) -> pl.LazyFrame:
        key = pl.struct(*MEMBER, *same)
        return frame.with_columns(repeats=pl.len().over(key)).filter(key.is_first_distinct())

    shape = pl.col("message").str.replace_all(r"[^\s<:=(]*[0-9/][^\s>:,)]*", "").alias(" shape")
    made = _collectives(tables).group_by(_COMM).agg(calls=pl.len(), last_call=pl.max("line"))
    wrong = pl.max_horizontal("wrong", "in_place_wrong") > 0
    frames = {
        "tests": tables["tests"],
        "perf": tables["perf"].filter(wrong),
        "comms": tables["comms"]
        .join(made, _COMM, "left", maintain_order="left")
        .with_columns(pl.col("calls").fill_null(0)),
        "calls": once(tables["calls"].filter(origin="log")),
        "banners": once(tables["banners"], "full_version"),
        "settings": once(tables["settings"], "setting", "value"),
        "connections": once(tables["connections"], "sender", "receiver", "network", "gdr"),
        "warnings": pl.concat(
            [
                once(tables["warnings"].filter(origin="nccl"), shape),
                once(tables["warnings"].filter(pl.col("origin") != "nccl"), "rank", "message"),
            ]
        ),
        "proxy_dumps": tables["proxy_dumps"],
        "proxy_ops": tables["proxy_ops"].filter(~pl.col("queued")),
        "paths": tables["paths"].filter(
            pl.col("source").str.starts_with("GPU"), pl.col("target").str.starts_with("NET")
        ),
        "graphs": tables["graphs"].filter(origin="log", algorithm="Ring"),
    }
    found = {name: frame.collect().to_dicts() for name, frame in frames.items()}
    # A fleet's healthy launches have many devices, which matter only beside other evidence.
    logged = any(rows for name, rows in found.items() if name not in ("tests", "perf"))
    odd = tables["tests"].filter(pl.col("status").ne_missing("passed") | logged)
    found["devices"] = tables["devices"].join(odd, ["file_id", "test"], "semi").collect().to_dicts()
    return found


def _collectives(tables: Mapping[str, pl.LazyFrame]) -> pl.LazyFrame:
    """The calls that all ranks of a communicator must make alike."""
    own = pl.col("collective").is_in(["send", "recv", "alltoallv"])
    return tables["calls"].filter(~own, origin="log")


def find_mismatches(
    tables: Mapping[str, pl.LazyFrame], communicators: Sequence[Communicator]
) -> None:
    members = [
        (rank["file_id"], rank["comm"], number)
        for number, communicator in enumerate(communicators)
        for rank in communicator.ranks
        if rank["calls"] and len(communicator.ranks) > 1
    ]
    if not members:
        return
    numbers = pl.LazyFrame(members, dict.fromkeys([*_COMM, " of"], pl.Int64), orient="row")
    calls = _collectives(tables).with_columns(nth=pl.int_range(pl.len()).over(_COMM))
    calls = calls.join(numbers, _COMM).with_columns(signature=pl.struct(_SIGNATURE).hash())
    first = (
        calls.group_by(" of", "nth")
        .agg(differ=pl.min("signature") != pl.max("signature"))
        .filter("differ")
        .group_by(" of")
        .agg(pl.min("nth"))
    )
    for call in calls.join(first, [" of", "nth"], "semi").sort("rank").collect().to_dicts():
        communicators[call[" of"]].mismatch.append(call)
