"""Reduces a source's tables to the few rows that rules need."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_nccl._check.model import Communicator, Row, grouped
from polars_nccl._data.launches import LAUNCH
from polars_nccl._data.schemas import Columns

_MEMBER = ["file_id", "test", "host", "pid"]
_PLACE = ["test", "line", "host", "pid"]
_SIGNATURE = ["collective", "count", "dtype", "redop", "root"]
_COMM = ["file_id", "comm"]
# An archive may hold a garbled banner that the parser would now pass over.
_HAS_VERSION = pl.col("nccl_version").str.contains(r"^[0-9]{1,18}(\.[0-9]{1,18}){2}$")

COLUMNS: Mapping[str, Columns] = {
    "files": ["location"],
    "tests": None,
    "devices": ["test", "rank", "host", "pid", "device"],
    "perf": ["test", "line", "size_bytes", "wrong", "in_place_wrong"],
    "calls": [*_PLACE, "origin", "comm", "nranks", "op_count", *_SIGNATURE],
    "connections": [*_PLACE, "sender", "receiver", "network", "gdr"],
    **dict.fromkeys(["banners", "comms", "settings", "warnings", "proxy_dumps", "proxy_ops"]),
    **dict.fromkeys(["paths", "graphs", "topologies", "topo_nodes", "topo_links", "commands"]),
}


def rows_of(tables: Mapping[str, pl.LazyFrame]) -> dict[str, list[Row]]:
    """The rows that belong to processes and launches, by table."""

    def once(frame: pl.LazyFrame, *same: str | pl.Expr) -> pl.LazyFrame:
        key = pl.struct(*_MEMBER, *same)
        return frame.with_columns(repeats=pl.len().over(key)).filter(key.is_first_distinct())

    shape = pl.col("message").str.replace_all(r"[^\s<:=(]*[0-9/][^\s>:,)]*", "").alias(" shape")
    made = (
        _collectives(tables)
        .group_by("file", *_MEMBER, "comm")
        .agg(pl.max("nranks", "op_count"), pl.min("line"), calls=pl.len(), last_call=pl.max("line"))
        .collect(engine="streaming")
        .sort("file", "line")
    )
    totals = made.group_by(_COMM).agg(pl.sum("calls"), pl.max("op_count", "last_call"))
    wrong = pl.max_horizontal("wrong", "in_place_wrong") > 0
    frames = {
        "tests": tables["tests"],
        "perf": tables["perf"].filter(wrong),
        "comms": tables["comms"]
        .join(totals.lazy(), _COMM, "left", maintain_order="left")
        .with_columns(pl.col("calls").fill_null(0)),
        "calls": made.lazy(),
        "banners": once(tables["banners"].filter(_HAS_VERSION), "full_version"),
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
    found["devices"] = tables["devices"].join(odd, LAUNCH, "semi").collect().to_dicts()
    return found


def _collectives(tables: Mapping[str, pl.LazyFrame]) -> pl.LazyFrame:
    """The calls that all ranks of a communicator must make alike."""
    own = pl.col("collective").is_in(["send", "recv", "alltoallv"])
    # Without the INIT lines a communicator has no number, and only its size tells it from others.
    unseen = -1 - (pl.struct("host", "pid", "nranks").hash() // 4).cast(pl.Int64)
    return tables["calls"].filter(~own, origin="log").with_columns(pl.col("comm").fill_null(unseen))


def find_mismatches(
    tables: Mapping[str, pl.LazyFrame], communicators: Sequence[Communicator]
) -> None:
    members = [
        (number, rank)
        for number, communicator in enumerate(communicators)
        for rank in communicator.ranks
        if rank["calls"] and len(communicator.ranks) > 1
    ]
    if not members:
        return
    keys = pl.LazyFrame(
        [(rank["file_id"], rank["comm"], at) for at, (_, rank) in enumerate(members)],
        {**dict.fromkeys(_COMM, pl.Int64), "member": pl.UInt32},
        orient="row",
    )
    calls = _collectives(tables).select(*_COMM, "line", "op_count", *_SIGNATURE)
    calls = calls.join(keys, _COMM, maintain_order="left")
    # There may be many millions, so each is kept as one number.
    hashes = calls.select("member", hash=pl.struct(_SIGNATURE).hash()).collect(engine="streaming")
    made = hashes.group_by("member").agg("hash")
    sequences = dict(zip(made["member"], made["hash"], strict=True))
    places = []
    for own in grouped(sequences, lambda member: members[member][0]).values():
        if (nth := _first_difference([sequences[member] for member in own])) is not None:
            places += [(member, nth) for member in own]
    if not places:
        return
    wanted = pl.DataFrame(places, {"member": pl.UInt32, "nth": pl.Int64}, orient="row")
    rows = (
        hashes.select("member", nth=pl.int_range(pl.len()).over("member"))
        .with_row_index()
        .join(wanted, ["member", "nth"], "semi")
    )
    found = calls.with_row_index().join(rows.lazy().select("index", "nth"), "index")
    for call in found.collect(engine="streaming").sort("member").to_dicts():
        number, rank = members[call["member"]]
        communicators[number].mismatch.append(rank | call)


def _first_difference(sequences: Sequence[pl.Series]) -> int | None:
    longest = max(sequences, key=len)
    unequal = (own != longest.head(len(own)) for own in sequences)
    return min((flags.arg_true()[0] for flags in unequal if flags.any()), default=None)
