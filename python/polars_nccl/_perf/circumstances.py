"""The circumstances of launches, such as versions and settings, and where they differ."""

from collections.abc import Sequence

import polars as pl

from polars_nccl._data.labels import resolve_all
from polars_nccl._data.launches import LAUNCH, SETTING_COLUMNS, is_setting, settings_of
from polars_nccl._data.schemas import Wanted, merged
from polars_nccl._perf.results import Results, like_keys, with_modes

_OF_TESTS = [
    *("status", "nccl_version", "tests_version", "network", "gpu", "warmup_iters", "iters"),
    *("agg_iters", "validation", "graph_launches", "blocking"),
]
COLUMNS: Wanted = merged(SETTING_COLUMNS, {"tests": _OF_TESTS})
"""What the functions here need to have been read with the results."""

# These differ between any two launches.
_OWN = "HOSTID|COMM_ID|DEBUG_FILE|DUMP_FILE"
# The facts that change a time, and that are not kept apart unless the user asks.
_PARTING = ["nccl_version", "network", "world_size"]
_ENVIRONMENT = "environment"


def differences(before: Results, after: Results) -> pl.DataFrame:
    """A row for each `item` whose values differ. Hosts that both sides used are left out."""
    both = _values(before, "before").join(_values(after, "after"), "item", "full", coalesce=True)
    old, new = pl.col("before"), pl.col("after")
    is_hosts = (pl.col("item") == "hosts") & old.is_not_null() & new.is_not_null()
    return (
        both.filter(old.ne_missing(new))
        .select(
            "item",
            before=pl.when(is_hosts).then(old.list.set_difference(new).list.sort()).otherwise(old),
            after=pl.when(is_hosts).then(new.list.set_difference(old).list.sort()).otherwise(new),
        )
        .sort("item")
        .collect()
    )


def _values(results: Results, side: str) -> pl.LazyFrame:
    launches = results.launches
    hosts = pl.col("hosts").explode(empty_as_null=False)
    items = [
        launches.select(pl.col(_OF_TESTS).cast(pl.String)).unique().unpivot(variable_name="item"),
        launches.select(item=pl.lit("hosts"), value=hosts),
        setting_items(results).select("item", "value"),
    ]
    values = pl.col("value").unique().sort().alias(side)
    return pl.concat(items).drop_nulls().group_by("item").agg(values)


def setting_items(results: Results) -> pl.LazyFrame:
    """Each launch's settings, as `item` and `value`, but for those that no two launches share."""
    settings = settings_of({**results.tables, "tests": results.launches})
    return settings.filter(~pl.col("setting").str.contains(_OWN)).rename({"setting": "item"})


def mixtures(results: Results, by: Sequence[str]) -> list[str]:
    """The versions and settings of which some group of like measurements holds several values."""
    items = _items(results)
    # Launches with equal circumstances get one `kind`, which keeps the joins below small.
    kinds = items.group_by(LAUNCH).agg(
        kind=pl.struct("item", "value").hash().sum(),
        shows_environment=(pl.col("item") == _ENVIRONMENT).any(),
    )
    kinds = results.launches.select(LAUNCH).collect().join(kinds, LAUNCH, "left")
    if kinds["kind"].n_unique() < 2:
        return []
    modes = results.modes()
    rows = with_modes(results.rows, modes).filter(~pl.col("wrong_results"))
    keys = dict.fromkeys([*resolve_all(by, rows.collect_schema().names()), *like_keys(modes)])
    groups = (
        rows.select(*LAUNCH, group=pl.struct(*keys).hash())
        .join(kinds.lazy(), LAUNCH)
        .unique(["group", "kind"])
        .with_columns(
            kinds=pl.len().over("group"), environments=pl.sum("shows_environment").over("group")
        )
        .collect()
    )
    # A setting that only some launches show is unset in the others, if they could have shown it.
    logged = results.tables["settings"].select(pl.col("setting").unique()).collect().to_series()
    could_show = pl.when(pl.col("item").is_in(logged.implode())).then("kinds")
    counts = (
        groups.join(items.join(kinds, LAUNCH).unique(["kind", "item"]), "kind")
        .with_columns(could_show=could_show.otherwise("environments"))
        .group_by("group", "item")
        .agg(values=pl.n_unique("value"), is_unset_in_some=pl.len() < pl.first("could_show"))
    )
    differing = set(counts.filter(pl.col("values") > 1)["item"])
    settings = filter(is_setting, differing | set(counts.filter("is_unset_in_some")["item"]))
    return [*(name for name in _PARTING if name in differing), *sorted(settings)]


def _items(results: Results) -> pl.DataFrame:
    """Each launch's `item`s with their `value`, and a mark if its whole environment is known."""
    facts = results.launches.select(*LAUNCH, pl.col(_PARTING).cast(pl.String))
    recorded = results.tables["commands"].select("file_id").collect().to_series()
    is_known = pl.col("environment").is_not_null() | pl.col("file_id").is_in(recorded.implode())
    marks = results.launches.filter(is_known).select(
        *LAUNCH, item=pl.lit(_ENVIRONMENT), value=pl.lit("known")
    )
    items = [facts.unpivot(index=LAUNCH, variable_name="item"), setting_items(results), marks]
    return (
        pl.concat(items)
        .drop_nulls()
        .group_by(*LAUNCH, "item")
        .agg(pl.col("value").sort().str.join(" "))
        .collect()
    )
