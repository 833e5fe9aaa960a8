"""What differs between two sets of launches, apart from their times."""

from collections.abc import Mapping

import polars as pl

from polars_nccl._tables import Columns

_OF_TESTS = [
    *("status", "nccl_version", "tests_version", "network", "gpu", "warmup_iters", "iters"),
    *("agg_iters", "validation", "graph_launches", "blocking"),
]
COLUMNS: Mapping[str, Columns] = {
    "tests": ["test", "format", "hosts", "environment", *_OF_TESTS],
    "settings": ["setting", "value"],
    "commands": ["environment"],
}
# These differ between any two launches.
_OWN = "HOSTID|COMM_ID|DEBUG_FILE|DUMP_FILE"


def differences(
    before: Mapping[str, pl.LazyFrame], after: Mapping[str, pl.LazyFrame]
) -> pl.DataFrame:
    """A row for each `item` whose values differ. Hosts that both sides used are left out."""
    both = _facts(before, "before").join(_facts(after, "after"), "item", "full", coalesce=True)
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


def _facts(tables: Mapping[str, pl.LazyFrame], side: str) -> pl.LazyFrame:
    tests = tables["tests"]
    given = pl.concat(tables[name].select("environment") for name in ("tests", "commands"))
    pairs = _items("environment").str.splitn("=", 2).struct.rename_fields(["item", "value"])
    facts = [
        tests.select(pl.col(_OF_TESTS).cast(pl.String)).unique().unpivot(variable_name="item"),
        tests.select(item=pl.lit("hosts"), value=_items("hosts")),
        tables["settings"].select(item="setting", value="value"),
        given.select(pairs.struct.unnest()),
    ]
    return (
        pl.concat(facts)
        .drop_nulls()
        .filter(~pl.col("item").str.contains(_OWN))
        .group_by("item")
        .agg(pl.col("value").unique().sort().alias(side))
    )


def _items(lists: str) -> pl.Expr:
    return pl.col(lists).explode(empty_as_null=False)
