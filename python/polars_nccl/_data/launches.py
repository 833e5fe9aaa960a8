"""What is known of each launch, that is, each run of an nccl-tests program.

Its facts lie in several tables. This module puts them on one row, and gives one spelling to what
versions of nccl-tests print differently.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from polars_nccl._base.lazy import pl

LAUNCH = ["file_id", "test"]
"""The columns that identify a launch."""

SETTING_COLUMNS: Mapping[str, Sequence[str]] = {
    "tests": [*LAUNCH, "environment"],
    "settings": [*LAUNCH, "setting", "value"],
    "commands": ["file_id", "environment"],
}
"""What `settings_of` reads."""

_REDUCING = ["all_reduce", "all_reduce_bias", "reduce", "reduce_scatter"]
_TYPE_NAMES = {"char": "int8", "int": "int32", "fp8_e4m3": "f8e4m3", "fp8_e5m2": "f8e5m2"}


def same_spelling() -> dict[str, pl.Expr]:
    """The `dtype` and `redop` of `perf` rows, as current nccl-tests names them."""
    collective = pl.col("collective").cast(pl.String)
    printed = pl.col("redop").cast(pl.String)
    redop = (
        pl.when(collective.is_in(_REDUCING))
        .then(printed)
        .when(collective.is_null())
        .then(printed.fill_null("none"))
        # sendrecv prints `sum`, and old programs print nothing.
        .otherwise(pl.lit("none"))
    )
    return {"dtype": pl.col("dtype").cast(pl.String).replace(_TYPE_NAMES), "redop": redop}


def is_setting(name: str) -> bool:
    """Whether a name in `by` or `where` is that of one of the library's environment variables."""
    return re.fullmatch(r"[NR]CCL_[A-Z0-9_]+", name) is not None


def settings_of(tables: Mapping[str, pl.LazyFrame]) -> pl.LazyFrame:
    """Each `setting` and `value` that a launch's log, its JSON or a sweep's record shows."""
    tests = tables["tests"]
    commands = tables["commands"].select("file_id", "environment")
    planned = tests.select(LAUNCH).join(commands, "file_id")
    environments = pl.concat([tests.select(*LAUNCH, "environment"), planned])
    pairs = pl.col("environment").str.splitn("=", 2).struct.rename_fields(["setting", "value"])
    given = (
        environments.filter(pl.col("environment").list.len() > 0)
        .explode("environment", empty_as_null=False)
        .select(*LAUNCH, pairs.struct.unnest())
    )
    logged = tables["settings"].select(*LAUNCH, "setting", "value")
    return pl.concat([given, logged]).unique()


def with_settings(
    launches: pl.LazyFrame, settings: pl.LazyFrame, names: Sequence[str]
) -> pl.LazyFrame:
    """Adds a column for each named setting. Where ranks differ, it lists their values."""
    if not names:
        return launches
    values = settings.group_by(LAUNCH).agg(
        pl.col("value").filter(pl.col("setting") == name).unique().sort().alias(name)
        for name in names
    )
    texts = values.with_columns(pl.col(names).list.join(" ").replace("", None))
    return launches.join(texts, LAUNCH, "left", maintain_order="left")
