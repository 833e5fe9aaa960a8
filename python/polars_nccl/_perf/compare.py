"""Whether one set of launches is slower than another, or fails more often.

This module lines up the two sides. `ratios` judges their times, and `failures` their outcomes.
Both work on numbered groups, so that no label of the user's can meet a column of theirs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl
from typing_extensions import Unpack

from polars_nccl._base.errors import InputError
from polars_nccl._data.dataset import ScanOptions
from polars_nccl._data.labels import as_list, resolve_all, result_names
from polars_nccl._data.launches import LAUNCH
from polars_nccl._data.tools import with_implied_times
from polars_nccl._perf import failures, ratios
from polars_nccl._perf.results import USUAL, Perf, Results, launch_keys, like_keys, load, with_modes

MARGIN = 0.05
VERDICTS = ["slower", "failed", "faster", "inconclusive", "equivalent"]
"""Of two verdicts on one row, the earlier in this list stands."""
REGRESSIONS = ["slower", "failed"]

_RESULTS = [
    *("launches_before", "launches_after", "failed_before", "failed_after", "left_out"),
    *("placement", "before_us", "after_us", "ratio", "low", "high", "verdict", "slow_hosts"),
]
_TIMES = {"out_of_place": "time_us", "in_place": "in_place_time_us"}
_PLACEMENTS = pl.Enum(list(_TIMES))
_SIDES = pl.Enum(["before", "after"])


@dataclass(frozen=True, kw_only=True)
class Criteria:
    """The arguments of `compare` that say how to judge."""

    by: Sequence[str]
    margin: float
    in_place: bool | None
    keep_wrong: bool
    varied: Sequence[str] = ()
    """The columns in which the sides differ by design."""

    @property
    def placements(self) -> list[str]:
        if self.in_place is None:
            return list(_TIMES)
        return ["in_place" if self.in_place else "out_of_place"]


@dataclass(frozen=True, kw_only=True)
class _Times:
    """A side's times. `levels` is long, so it holds numbers in place of keys and hosts."""

    levels: pl.DataFrame
    """For each `launch`, `keys_id` and `placement`, the median log-time as `level`."""
    keys: pl.DataFrame
    """The struct of `keys` of each `keys_id`."""
    hosts: pl.DataFrame
    """The `hosts` of each `hosts_id`."""


def compare(  # noqa: PLR0913
    before: Perf,
    after: Perf,
    *,
    by: str | Sequence[str] | None = None,
    margin: float = MARGIN,
    in_place: bool | None = None,
    keep_wrong: bool = False,
    **options: Unpack[ScanOptions],
) -> pl.DataFrame:
    """For each size, the `ratio` of the time after to the time before, and a `verdict`.

    The verdicts `slower` and `failed` are regressions. `failed` means that the test's launches
    fail more often, or give wrong results. The others are `faster`, `equivalent` and
    `inconclusive`, as is a size that one side lacks. `low` and `high` bound the ratio with 95%
    confidence. With fewer than four launches in all they are null, and the margin alone decides.

    Parameters
    ----------
    before, after
        Each a source or a frame, as for `summarize`. Only a source shows the launches that failed
        before their first row.
    by
        Labels, columns or settings whose values are compared apart.
    margin
        The change that matters, as a fraction.
    in_place
        Judge only the in-place measurements, or if false only the others. By default both are
        judged, and `placement` says which one a row shows.
    keep_wrong
        Take in the times of launches with wrong results.
    **options
        As for `scan`.

    Examples
    --------
    >>> results = pn.results("examples/runs/all_reduce_4r.txt")
    >>> slowed = results.with_columns(pl.col("in_place_time_us") * 1.25)
    >>> pn.compare(results, slowed).select("placement", pl.col("ratio").round(2), "verdict").row(0)
    ('in_place', 1.25, 'slower')
    """
    named = as_list(by)
    are_frames = [isinstance(side, pl.DataFrame | pl.LazyFrame) for side in (before, after)]
    sides = {}
    for name, side, is_frame in zip(("before", "after"), (before, after), are_frames, strict=True):
        is_beside_source = is_frame and not all(are_frames)
        sides[name] = load(side, named) if is_beside_source else load(side, named, **options)
    criteria = Criteria(by=named, margin=margin, in_place=in_place, keep_wrong=keep_wrong)
    return compare_results(sides, criteria)


def compare_results(sides: Mapping[str, Results], criteria: Criteria) -> pl.DataFrame:
    """Compares the sides `before` and `after`."""
    if not 0 <= criteria.margin < 1:
        raise InputError(f"the margin is a fraction, such as 0.05 for 5%; found {criteria.margin}")
    used = {mode for side in sides.values() for mode in side.modes()}
    modes = [mode for mode in USUAL if mode in used and mode not in criteria.varied]

    times, launches = {}, []
    for name, side in sides.items():
        rows = _prepared(with_implied_times(side.rows), modes, criteria)
        chosen = resolve_all(criteria.by, rows.collect_schema().names())
        keys = list(dict.fromkeys([*chosen, *like_keys(modes)]))
        times[name] = _times(rows, keys, criteria.placements)
        endings = _prepared(side.launches, modes, criteria)
        of_launch = dict.fromkeys([*chosen, *launch_keys(modes)])
        known = [key for key in of_launch if key in endings.collect_schema()]
        launches.append(_launches(endings, known).with_columns(side=pl.lit(name)))
    family = [key for key in chosen if key not in like_keys(modes)]

    judged = _judge_times(times, chosen, family, criteria.margin)
    test_keys = [key for key in _keys_of(launches[0]) if key in _keys_of(launches[1])]
    outcomes = _judge_outcomes(_lined_up(launches, chosen), family, test_keys)
    comparison = _joined(judged, outcomes, test_keys).select(*keys, *_RESULTS)
    return comparison.sort(keys, nulls_last=True)


def _prepared(frame: pl.LazyFrame, modes: Sequence[str], criteria: Criteria) -> pl.LazyFrame:
    frame = frame.rename(result_names(frame.collect_schema().names(), _RESULTS))
    is_left_out = pl.lit(value=False) if criteria.keep_wrong else pl.col("wrong_results")
    return with_modes(frame, modes).with_columns(
        pl.col("collective").cast(pl.String),
        pl.col("nranks", "nnodes").cast(pl.Int64),
        left_out=is_left_out,
    )


def _times(rows: pl.LazyFrame, keys: Sequence[str], placements: Sequence[str]) -> _Times:
    columns = rows.collect_schema()
    present = [name for name in placements if _TIMES[name] in columns] or placements
    logs = {}
    for placement in present:
        time = pl.col(_TIMES[placement]).cast(pl.Float64)
        logs[placement] = pl.when(time > 0, time.is_finite()).then(time.log())
    timed = rows.select(
        keys=pl.struct(keys),
        hosts="hosts",
        launch=pl.struct(LAUNCH).hash(),
        is_left_out="left_out",
        **logs,
    ).filter(pl.any_horizontal(pl.col(present).is_not_null()))
    timed = timed.with_columns(keys_id=pl.col("keys").hash(), hosts_id=pl.struct("hosts").hash())
    # Streamed, so that no row's keys and hosts are kept.
    parts = [
        timed.drop("keys", "hosts"),
        timed.select("keys_id", "keys").unique("keys_id"),
        timed.select("hosts_id", "hosts").unique("hosts_id"),
    ]
    numbered, distinct_keys, distinct_hosts = pl.collect_all(parts, engine="streaming")
    levels = (
        numbered.group_by("keys_id", "launch")
        .agg(pl.first("is_left_out", "hosts_id"), pl.col(present).median())
        .unpivot(
            present,
            index=["keys_id", "launch", "is_left_out", "hosts_id"],
            variable_name="placement",
            value_name="level",
        )
        .cast({"placement": _PLACEMENTS})
        .drop_nulls("level")
    )
    return _Times(levels=levels, keys=distinct_keys, hosts=distinct_hosts)


def _launches(launches: pl.LazyFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Each launch's outcome, with the `keys` as a struct."""
    return (
        launches.unique(list(dict.fromkeys([*keys, *LAUNCH])))
        .select("status", keys=pl.struct(keys), is_wrong="wrong_results", is_left_out="left_out")
        .collect()
    )


def _keys_of(frame: pl.DataFrame) -> list[str]:
    return frame["keys"].struct.fields


def _lined_up(sides: Sequence[pl.DataFrame], chosen: Sequence[str]) -> list[pl.DataFrame]:
    """Gives both sides the same keys where they can only mean the same test."""
    keys = [side["keys"].struct.unnest() for side in sides]
    for name in ("collective", "nranks", "nnodes", "gpu"):
        values = [own[name].drop_nulls().unique() for own in keys]
        known = pl.concat(values).unique()
        if len(known) == 1:
            # Old programs do not name their collective, nor does a launch that died early its GPU.
            keys = [own.with_columns(pl.col(name).fill_null(known.item())) for own in keys]
        elif name == "gpu" and name not in chosen and all(len(own) == 1 for own in values):
            # One model against another is a comparison that people want, and pools nothing.
            keys = [own.with_columns(gpu=pl.lit(None, pl.String)) for own in keys]
    return [side.with_columns(keys=own.to_struct()) for side, own in zip(sides, keys, strict=True)]


def _number(names: Sequence[str]) -> pl.Expr:
    """A number for each combination of these keys' values."""
    if not names:
        return pl.lit(0, pl.UInt64)
    return pl.struct(pl.col("keys").struct.field(name) for name in names).hash()


def _judge_times(
    sides: Mapping[str, _Times], chosen: Sequence[str], family: Sequence[str], margin: float
) -> pl.DataFrame:
    """A row for each combination of keys, with the figures of its graver placement."""
    keys = _lined_up([side.keys for side in sides.values()], chosen)
    placements = pl.DataFrame({"placement": pl.Series(list(_TIMES), dtype=_PLACEMENTS)})
    cases = (
        pl.concat(
            own.with_columns(side=pl.lit(name, _SIDES))
            for name, own in zip(sides, keys, strict=True)
        )
        .join(placements, how="cross")
        .with_columns(
            family=_number(family).rank("dense"),
            curve=_number([key for key in _keys_of(keys[0]) if key != "size_bytes"]).rank("dense"),
            case=pl.struct("keys", "placement").hash().rank("dense"),
            size_bytes=pl.col("keys").struct.field("size_bytes"),
        )
    )
    levels = (
        pl.concat(
            own.levels.lazy().with_columns(side=pl.lit(name, _SIDES)) for name, own in sides.items()
        )
        .join(cases.lazy().drop("keys"), ["side", "keys_id", "placement"])
        .drop("keys_id")
    )
    hosts = pl.concat(side.hosts for side in sides.values()).unique("hosts_id")
    sound = levels.filter(~pl.col("is_left_out")).collect(engine="streaming")
    judged = ratios.judge(sound, hosts, margin)
    return (
        levels.group_by("case")
        .agg(left_out=pl.sum("is_left_out").cast(pl.Int64))
        .collect(engine="streaming")
        .join(
            cases.select("case", "keys", pl.col("placement").cast(pl.String)).unique("case"), "case"
        )
        .join(judged, "case", "left")
        .sort(
            pl.col("ratio").is_null(),
            pl.col("verdict").cast(pl.Enum(VERDICTS)),
            pl.col("placement") == "in_place",
        )
        .unique("keys", keep="first")
        .drop("case")
        .select(pl.col("keys").struct.unnest(), pl.exclude("keys"))
    )


def _judge_outcomes(
    sides: Sequence[pl.DataFrame], family: Sequence[str], keys: Sequence[str]
) -> pl.DataFrame:
    """A row for each test, whose `verdict` is `failed` or null."""
    shared = pl.struct(pl.col("keys").struct.field(key) for key in keys)
    launches = pl.concat(side.with_columns(keys=shared) for side in sides).with_columns(
        family=_number([key for key in family if key in keys]), test=_number(keys)
    )
    return (
        launches.unique("test")
        .join(failures.judge(launches), "test")
        .select(
            pl.col("keys").struct.unnest(),
            "failed_before",
            "failed_after",
            verdict=pl.when("fails_more").then(pl.lit("failed")),
        )
    )


def _joined(times: pl.DataFrame, outcomes: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """A test whose launches all failed before their first row gets a row without a size."""
    both = times.join(outcomes, keys, "full", nulls_equal=True, coalesce=True, suffix=" of test")
    failed = pl.sum_horizontal("failed_before", "failed_after")
    is_slower = pl.col("verdict") == "slower"
    return both.filter(pl.col("placement").is_not_null() | (failed > 0)).with_columns(
        pl.col("launches_before", "launches_after", "left_out").fill_null(0),
        verdict=pl.coalesce(
            pl.when(is_slower).then("verdict"),
            "verdict of test",
            "verdict",
            pl.lit("inconclusive"),
        ),
    )
