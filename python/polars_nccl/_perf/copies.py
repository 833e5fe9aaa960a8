"""Finds the launches that were saved more than once.

No file names another, so copies are told by what they hold. A launch is read as a sequence of
times, and each start of that sequence gets a key: a running hash, which begins with the launch's
header. A launch is a copy of any other that passes through its last key. That finds equal copies
and cut ones alike, with joins that grow only with the rows.

JSON and CSV keep digits that the text rounds away, so they take their keys from the text: time by
time, they follow those of the texts' keys that some rounding of their own time leads to.
"""

import polars as pl

from polars_nccl._data.launches import LAUNCH
from polars_nccl._data.tools import IS_OTHER_TOOL

HEADER = [
    *("format", "collective", "nranks", "hosts", "gpu", "nccl_version", "local_time"),
    *("min_bytes", "max_bytes", "iters", "agg_iters", "graph_launches", "blocking", "environment"),
]
"""The columns of `tests` in which two copies of one format agree."""
TIMES = [
    pl.coalesce("time_us", "cpu_time_us", "busbw_gbs"),
    pl.coalesce("in_place_time_us", "in_place_cpu_time_us"),
]
"""A row's times. Where a tool prints none, its bandwidth tells launches apart as well."""

# Fewer times than these can agree by chance, and a hang would then pass for a cut copy.
_TIMES_OF_A_CUT_COPY = 4
# So many times tell any two launches apart, and each one takes a join to follow.
_MOST_TIMES_FOLLOWED = 128
# rccl-tests' CSV keeps six digits, so the text can be matched to five.
_DIGITS = 5
_CSV_ERROR = 5e-6
_IS_TEXT = pl.col("format") == "text"


def originals(launches: pl.DataFrame, perf: pl.LazyFrame) -> pl.Series:
    """For each launch, the row number of the one that stands for it and all its copies.

    `launches` has `LAUNCH`, `HEADER`, `status`, `times` (how many), the `pid` of rank 0, a sweep's
    `started_at`, and its file's `location` and `modified_at`. The one that stands for the others is
    the fullest, then one that failed, then the text, then the oldest.
    """
    # A launch's `order` is its place by that preference.
    ordered = (
        launches.with_row_index("row")
        .sort(
            -pl.col("times"),
            pl.col("status").ne_missing("failed"),
            ~_IS_TEXT,
            pl.col("status").ne_missing("passed"),
            "modified_at",
            "location",
            "test",
            nulls_last=True,
        )
        .with_row_index("order")
    )
    measured = ordered.filter(pl.col("times") > 0)
    matches = [_in_one_format(measured, perf)]
    texts = measured.filter(_IS_TEXT)
    others = measured.filter(~_IS_TEXT, ~IS_OTHER_TOOL)
    if texts.height and others.height:
        named = pl.col("hosts").list.len().fill_null(0) > 0
        matches.append(_across_formats(texts, others.filter(named), perf, ["hosts", "pid"]))
        matches.append(_across_formats(texts, others.filter(~named), perf, []))
    copies = _believable(pl.concat(matches), ordered).group_by("order").agg(pl.min("original"))

    stands_for = ordered["order"].replace(copies["order"], copies["original"])
    # A cut text may be a copy of a whole one, and that of a longer JSON.
    while not stands_for.equals(further := stands_for.gather(stands_for)):
        stands_for = further
    return ordered["row"].gather(stands_for).gather(ordered["row"].arg_sort())


def _times(launches: pl.DataFrame, perf: pl.LazyFrame, header: list[str]) -> pl.DataFrame:
    """A row for each time of these launches, whose `step` is its place in the launch."""
    start = pl.struct(header).hash() if header else pl.lit(0, pl.UInt64)
    both = pl.concat_list(TIMES)
    return (
        perf.select(*LAUNCH, "size_bytes", "dtype", "redop", "wrong", "in_place_wrong", time=both)
        .join(launches.lazy().select(*LAUNCH, "order", start=start), LAUNCH, maintain_order="left")
        .explode("time", empty_as_null=False)
        .drop_nulls("time")
        .with_columns(step=pl.int_range(pl.len()).over("order"))
        .collect()
    )


def _keys(times: pl.DataFrame, mark: pl.Expr) -> pl.DataFrame:
    """Gives each time its `key`: the header's hash plus those of all times so far."""
    return times.with_columns(key=pl.col("start") + mark.cum_sum().over("order"))


def _in_one_format(launches: pl.DataFrame, perf: pl.LazyFrame) -> pl.DataFrame:
    header = [*HEADER, "pid", "started_at"]
    # Outside containers few launches share their process ids, so few are left.
    suspected = launches.filter(pl.struct(header).hash().is_duplicated())
    times = _times(suspected, perf if suspected.height else perf.clear(), header)
    mark = pl.struct("step", "size_bytes", "dtype", "redop", "wrong", "in_place_wrong", "time")
    keys = _keys(times, mark.hash())
    return _ending_within(keys, keys)


def _across_formats(
    texts: pl.DataFrame, others: pl.DataFrame, perf: pl.LazyFrame, header: list[str]
) -> pl.DataFrame:
    if others.is_empty():
        return _in_one_format(others, perf)
    is_followed = pl.col("step") < _MOST_TIMES_FOLLOWED
    text_times = _times(texts, perf, header).filter(is_followed)
    text_keys = _keys(text_times, _mark(pl.col("time")))
    other_times = _times(others, perf, header).filter(is_followed)
    other_keys = _follow(other_times, text_keys)
    return pl.concat([_ending_within(other_keys, text_keys), _ending_within(text_keys, other_keys)])


def _mark(printed: pl.Expr) -> pl.Expr:
    hundredths = (printed.round_sig_figs(_DIGITS) * 100).round()
    return pl.struct("step", "size_bytes", hundredths.alias("time")).hash()


def _printings() -> list[pl.Expr]:
    """Every way in which some version of nccl-tests could have printed a `time`."""
    printings = []
    for time in (pl.col("time") * (1 - _CSV_ERROR), pl.col("time") * (1 + _CSV_ERROR)):
        printings.append(time.round(2))
        printings.append(pl.when(time >= 100).then(time.round(1)).otherwise(time.round(2)))
        printings.append(pl.when(time >= 1e4).then(time.round(0)).otherwise(time.round(2)))
        printings.append(pl.when(time >= 1e7).then(time.round_sig_figs(2)).otherwise(time.round(2)))
    return printings


def _follow(times: pl.DataFrame, text_keys: pl.DataFrame) -> pl.DataFrame:
    """The same times, each with every text's `key` that it reaches, or with null."""
    marks = pl.concat_list(_mark(printed) for printed in _printings())
    known = text_keys.select("step", "key").partition_by("step", as_dict=True)
    reached = times.select("order", key="start").unique()
    steps = []
    for step, of_step in sorted(times.partition_by("step", as_dict=True).items()):
        if reached.is_empty() or step not in known:
            break
        reached = (
            of_step.join(reached.select("order", "key"), "order")
            .select("order", "step", "key", mark=marks)
            .explode("mark", empty_as_null=False)
            .select("order", "step", key=pl.col("key") + pl.col("mark"))
            .unique()
            .join(known[step], "key", "semi")
        )
        steps.append(reached)
    if not steps:
        return times.with_columns(key=pl.lit(None, pl.UInt64))
    return times.join(pl.concat(steps), ["order", "step"], "left")


def _ending_within(own: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
    """For launches of `own`, the most preferred `original` in `other` that has their last key."""
    ends = (
        own.with_columns(
            telling=pl.col("step").filter(pl.col("size_bytes") > 0).len().over("order")
        )
        .filter(pl.col("step") == pl.col("step").max().over("order"))
        .select("order", "key", "telling")
    )
    passing = other.join(ends, "key", "semi").group_by("key").agg(original=pl.min("order"))
    return ends.join(passing, "key").filter(pl.col("original") < pl.col("order")).drop("key")


def _believable(matches: pl.DataFrame, launches: pl.DataFrame) -> pl.DataFrame:
    """Drops the matches in which the supposed copy may be a run of its own that stopped early."""
    facts = launches.select("order", "times", "status", "format", "location", "modified_at")
    pairs = matches.join(facts, "order").join(
        facts, left_on="original", right_on="order", suffix="_of_original"
    )
    is_as_long = pl.col("times") == pl.col("times_of_original")
    ends_alike = pl.col("status").eq_missing(pl.col("status_of_original"))
    is_other_format = pl.col("format") != pl.col("format_of_original")
    is_whole = is_as_long & (ends_alike | is_other_format)
    is_in_same_place = pl.col("location") == pl.col("location_of_original")
    is_newer = pl.col("modified_at") > pl.col("modified_at_of_original")
    is_earlier_state = is_in_same_place & (
        pl.col("modified_at") < pl.col("modified_at_of_original")
    )
    is_later_run = (is_in_same_place & is_newer).fill_null(value=False)
    has_evidence = (pl.col("telling") >= _TIMES_OF_A_CUT_COPY) | is_earlier_state
    is_cut = pl.col("status").fill_null("incomplete") == "incomplete"
    return pairs.filter(is_whole | (is_cut & has_evidence & ~is_later_run))
