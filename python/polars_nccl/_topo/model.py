"""What NCCL's tuning model expects of a job, from graphs that were searched, logged or dumped."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from polars_nccl import _native
from polars_nccl._base.errors import ArgumentTypeError, InputError
from polars_nccl._topo import settings

COLLECTIVES = ["all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce"]
MOST_RANKS = 2**31 - 1
"""NCCL counts ranks in a C `int`."""

_GRAPH_COLUMNS = [
    "algorithm",
    "pattern",
    "channels",
    "speed_intra_gbs",
    "speed_inter_gbs",
    "latency_inter_us",
    "type_intra",
    "type_inter",
    "same_channels",
]
_ESTIMATE_COLUMNS = pl.Schema(
    {
        "algorithm": pl.String(),
        "protocol": pl.String(),
        "time_us": pl.Float64(),
        "algbw_gbs": pl.Float64(),
        "busbw_gbs": pl.Float64(),
    }
)


@dataclass(frozen=True, kw_only=True)
class Job:
    """A communicator's size and hardware."""

    ranks: int
    nodes: int
    """Hosts, or the groups into which NCCL splits them."""
    sm: int
    """The oldest GPU's compute capability, like 90."""
    cpu_arch: str | None = None
    cpu_vendor: str | None = None
    """An unknown CPU gets Intel's numbers."""
    has_mixed_gpus: bool = False
    has_mixed_cpus: bool = False


class Prediction(NamedTuple):
    table: pl.DataFrame
    """A row for each size, which is otherwise null where NCCL found no route."""
    caveats: list[str]
    stand_in_caveat: str | None = None
    """The one of `caveats` that says which other version's numbers were used."""


def predict(  # noqa: PLR0913
    graphs: pl.DataFrame,
    job: Job,
    collective: str,
    sizes: Iterable[int],
    nccl_version: str | None = None,
    env: Mapping[str, object] | None = None,
) -> Prediction:
    """`graphs` are rows of the `graphs` table for one communicator, with rank 0's node first."""
    if not 1 <= job.nodes <= job.ranks <= MOST_RANKS:
        raise InputError(f"NCCL cannot have {job.ranks:,} ranks on {job.nodes:,} nodes")
    size_list = _checked_sizes(sizes)
    variables = settings.as_texts(env)
    found = _native.predict(
        _graph_rows(graphs), job, collective, size_list, nccl_version, variables
    )
    no_estimate = dict.fromkeys(_ESTIMATE_COLUMNS)
    estimates = pl.DataFrame([row or no_estimate for row in found["rows"]], _ESTIMATE_COLUMNS)
    table = estimates.insert_column(0, pl.Series("size_bytes", size_list, pl.Int64))

    caveats = [*found["caveats"], *settings.unmodelled(variables)]
    stand_in_caveat = None
    if found["stand_in_version"]:
        stand_in_caveat = (
            f"the model of NCCL {nccl_version} is unverified; "
            f"that of the nearer version, {found['stand_in_version']}, is used"
        )
        caveats.append(stand_in_caveat)
    return Prediction(table, caveats, stand_in_caveat)


def _checked_sizes(sizes: Iterable[int]) -> list[int]:
    try:
        size_list = [operator.index(size) for size in sizes]
    except TypeError:
        raise ArgumentTypeError("sizes must be whole numbers of bytes, like [2**20]") from None
    for size in size_list:
        if not 0 <= size < 2**63:
            raise InputError(f"a message cannot have {size} bytes")
    return size_list


def _graph_rows(graphs: pl.DataFrame) -> list[dict[str, object]]:
    if "latency_inter_us" not in graphs.columns:
        # Logs do not print it, and most network devices report none.
        graphs = graphs.with_columns(latency_inter_us=0.0)
    used = graphs.select(_GRAPH_COLUMNS).filter(
        pl.col("algorithm").is_in(["Ring", "Tree", "NVLS"]), pl.col("channels").ne_missing(0)
    )
    for column in used:
        if column.has_nulls():
            raise InputError(f"a graph lacks its {column.name}")
    is_possible = pl.col("pattern").is_between(1, 6) & pl.col("channels").is_between(1, 2**16)
    if not used.select(is_possible.all()).item():
        raise InputError("a graph has a pattern or a channel count that NCCL cannot have")
    return used.to_dicts()
