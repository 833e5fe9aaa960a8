"""The result of one graph search, on which any number of predictions can rest."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from polars_nccl import _native
from polars_nccl._base.errors import InputError
from polars_nccl._base.text import listed
from polars_nccl._topo import model, settings

_COLUMNS = pl.Schema(
    {
        "group": pl.Int64(),
        "graph_id": pl.Int64(),
        "algorithm": pl.String(),
        "pattern": pl.Int64(),
        "cross_nic": pl.Int64(),
        "channels": pl.Int64(),
        "speed_intra_gbs": pl.Float64(),
        "speed_inter_gbs": pl.Float64(),
        "type_intra": pl.String(),
        "type_inter": pl.String(),
        "same_channels": pl.Int64(),
        "channel_orders": pl.List(pl.List(pl.Int64)),
        "channel_nets": pl.List(pl.List(pl.Int64)),
    }
)
_WORKING_COLUMNS = pl.Schema(
    {"latency_inter_us": pl.Float64(), "has_route": pl.Boolean(), "bottleneck": pl.List(pl.String)}
)
_LINKS_SHOWN = 2


@dataclass(frozen=True, kw_only=True)
class Search:
    """A group is a set of GPUs that NCCL takes for one node; most machines are one group."""

    found: _native.Search
    job: model.Job
    nccl_version: str | None
    env: dict[str, str]

    @cached_property
    def _rows(self) -> pl.DataFrame:
        return pl.DataFrame(self.found.graphs(), {**_COLUMNS, **_WORKING_COLUMNS})

    @property
    def graphs(self) -> pl.DataFrame:
        """Without a route, a graph's speeds are a placeholder in NCCL, and null here."""
        speeds = pl.when("has_route").then(pl.col("speed_intra_gbs", "speed_inter_gbs"))
        return self._rows.with_columns(speeds).select(
            "group",
            pl.lit("computed").alias("origin"),
            pl.int_range(pl.len(), dtype=pl.Int64).alias("index"),
            pl.exclude("group", *_WORKING_COLUMNS),
        )

    @property
    def caveats(self) -> list[str]:
        return [
            *settings.misspellings(self.env, "these results"),
            *settings.unmodelled(self.env),
            *self.found.caveats(),
        ]

    @property
    def bottleneck(self) -> str | None:
        """The fullest links of the slowest group's rings. There are none without a route."""
        total_gbs = pl.col("channels") * pl.col("speed_intra_gbs")
        rings = self._rows.filter(algorithm="Ring").sort(total_gbs, maintain_order=True)
        return listed(rings["bottleneck"][0], _LINKS_SHOWN) or None

    def predict(self, collective: str, sizes: Iterable[int]) -> model.Prediction:
        """Its caveats are those that the search's own do not cover."""
        prediction = model.predict(
            self._rows, self.job, collective, sizes, self.nccl_version, self.env
        )
        known = [*self.caveats, prediction.stand_in_caveat]
        caveats = [caveat for caveat in prediction.caveats if caveat not in known]
        return model.Prediction(prediction.table, caveats)

    def xml(self, group: int | None = None) -> str:
        """One group's graphs, as `NCCL_GRAPH_FILE` takes them."""
        groups = self._rows["group"].unique(maintain_order=True).to_list()
        if group is None and len(groups) == 1:
            group = groups[0]
        if group is None or group not in groups:
            raise InputError(
                "a graph file is for one group of GPUs; choose it with --group, "
                f"by its lowest rank: {listed(groups)}"
            )
        xml = self.found.xml(group)
        if xml is None:
            raise InputError("NCCL finds no route, so there are no graphs to write")
        return xml
