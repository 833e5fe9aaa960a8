"""Reads the launches with their hosts, times and speeds, and sorts them into strata."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

import polars as pl

from polars_nccl._data.dataset import Dataset
from polars_nccl._data.labels import resolve_all, result_names
from polars_nccl._data.launches import LAUNCH
from polars_nccl._data.tools import TOOL
from polars_nccl._perf.results import MODES, USUAL, read_results
from polars_nccl._suspects.groups import Hosts, Run
from polars_nccl._suspects.speeds import speeds
from polars_nccl._suspects.strata import Stratum, stratum_of

_TEST = ["collective", "nranks", "nnodes"]
# Launches that differ in these are never each other's reference. Old versions print no modes.
_CONDITIONS = {"gpu": pl.col("gpu")}
_CONDITIONS |= {mode: pl.col(mode).fill_null(default) for mode, default in MODES.items()}
_CONDITIONS["tool"] = TOOL
_COLUMNS = ["test", "format", "hosts", "status", "failure", "local_time", *_TEST, "gpu", *MODES]
# A CUDA error is the reporting host's own. One that reports an NCCL error may be the victim.
_OWN_FAILURE = r"^([^\s:]+): Test (?:CUDA|HIP) failure"
_WIDEST_ZONE = timedelta(hours=15)


@dataclass
class Reference:
    """What the launches of one test were judged against."""

    test: dict[str, object]
    """The stratum's keys, and the conditions that are not the usual ones."""
    runs: int
    busbw_gbs: float
    largest_bytes: int
    latency_us: float | None
    smallest_bytes: int | None


@dataclass
class Judged:
    keys: pl.DataFrame
    """A row for each stratum."""
    strata: list[Stratum]
    references: list[Reference]
    unused: int
    """The launches that did not fail, but name no host."""

    @property
    def by(self) -> list[str]:
        """The keys that the user chose."""
        return [key for key in self.keys.columns if key not in _TEST]


def judge(dataset: Dataset, by: Sequence[str], margin: float, reserved: Collection[str]) -> Judged:
    """A key that is named like one of the `reserved` columns gets a prefix."""
    results = read_results(dataset, {"tests": _COLUMNS}, by)
    tests = results.launches.collect()
    chosen = resolve_all(by, [name for name in tests.columns if name != "hosts"])
    chosen = [name for name in dict.fromkeys(chosen) if name not in _TEST]
    # Labels can have any name, so they go by number until they are shown.
    numbered = {f"key_{number}": name for number, name in enumerate(chosen)}
    keys = [*numbered, *_TEST]
    tests = tests.select("file_id", "modified_at", *_COLUMNS, **numbered).with_columns(
        **_CONDITIONS
    )
    launches = _with_hosts(_with_times(tests))

    listed = launches.filter(~pl.col("died_early"), pl.col("hosts").list.len() > 0)
    failed = _with_collectives(listed.filter("has_failed"), listed, keys)
    early = _in_usual_stratum(launches.filter("died_early"), listed, keys)
    passed = listed.filter(~pl.col("has_failed"))
    likenesses = passed.select(*keys, *_CONDITIONS).unique().with_row_index("likeness")
    passed = passed.join(likenesses, [*keys, *_CONDITIONS], nulls_equal=True)
    measured = passed.join(speeds(results.rows, passed), LAUNCH)
    runs = pl.concat([measured, failed, early], how="diagonal")
    runs = runs.sort(*keys, "time", *LAUNCH, nulls_last=True)

    shown = result_names(chosen, reserved)
    names = {key: shown[name] for key, name in numbered.items()}
    parts = runs.partition_by(keys, maintain_order=True)
    return Judged(
        keys=runs.select(keys).unique(maintain_order=True).rename(names),
        strata=[stratum_of(_runs(part), margin) for part in parts],
        references=_references(measured, keys, names),
        unused=len(launches) - len(listed) - len(early),
    )


def _with_times(tests: pl.DataFrame) -> pl.DataFrame:
    """Adds each launch's `time`: the one that it printed, or else its file's."""
    saved = pl.col("modified_at").dt.replace_time_zone(None).dt.cast_time_unit("us")
    printed = pl.col("local_time").dt.cast_time_unit("us")
    # Launches that have both times show the hosts' zone, unless their files were copied later.
    offset = (printed - saved).max()
    zone = pl.when(offset.abs() < _WIDEST_ZONE).then(offset).otherwise(timedelta(0))
    time = pl.coalesce(printed, saved + zone).dt.epoch("us") / 1e6
    return tests.with_columns(
        time=time.fill_null(strategy="max").fill_null(0), is_dated=printed.is_not_null()
    )


def _with_hosts(tests: pl.DataFrame) -> pl.DataFrame:
    """Gives a launch that died before its list of devices the host that it blames, if any."""
    has_failed = pl.col("status").ne("passed").fill_null(value=False)
    has_no_hosts = pl.col("hosts").list.len().fill_null(0) == 0
    reporter = pl.concat_list(pl.col("failure").str.extract(_OWN_FAILURE)).list.drop_nulls()
    return tests.with_columns(
        has_failed=has_failed,
        died_early=has_failed & has_no_hosts,
        hosts=pl.when(has_no_hosts).then(reporter).otherwise(pl.col("hosts").list.sort()),
    )


def _with_collectives(
    failed: pl.DataFrame, listed: pl.DataFrame, keys: Sequence[str]
) -> pl.DataFrame:
    """An old program that fails before its first row names no collective, so it counts in each."""
    others = [key for key in keys if key != "collective"]
    strata = listed.select(keys).drop_nulls("collective").unique()
    unnamed = failed.filter(pl.col("collective").is_null()).drop("collective")
    named = unnamed.join(strata, others, "left", nulls_equal=True)
    return named.select(failed.columns).vstack(failed.drop_nulls("collective"))


def _in_usual_stratum(
    early: pl.DataFrame, listed: pl.DataFrame, keys: Sequence[str]
) -> pl.DataFrame:
    """A launch that died early shows no rank count, so it counts in the test that its host ran
    most, or else the fleet. That is where later runs can clear it."""
    if early.is_empty():
        return early
    labels = [key for key in keys if key not in _TEST]
    strata = listed.group_by(keys).agg(fleet_runs=pl.len())
    of_host = listed.select(*keys, host="hosts").explode("host", empty_as_null=False)
    host_runs = of_host.group_by(*keys, "host").agg(host_runs=pl.len())
    deaths = early.select(*LAUNCH, *labels, printed="collective", host=pl.col("hosts").list.first())
    if labels:
        choices = deaths.join(strata, labels, nulls_equal=True)
    else:
        choices = deaths.join(strata, how="cross")
    chosen = (
        choices.filter(pl.col("printed").eq(pl.col("collective")).fill_null(value=True))
        .join(host_runs, [*keys, "host"], "left", nulls_equal=True)
        .sort("host_runs", "fleet_runs", *_TEST, descending=True, nulls_last=True)
        .unique(LAUNCH, keep="first")
    )
    return early.update(chosen.select(*LAUNCH, *_TEST), on=LAUNCH)


def _runs(launches: pl.DataFrame) -> list[Run]:
    fields = ["time", "is_dated", "failure", "has_failed", "died_early"]
    fields += ["speed", "busbw_gbs", "delay", "latency_us"]
    # Equal sets become one object, which need not be compared name by name.
    shared = cache(Hosts)
    hosts = (shared(tuple(names)) for names in launches["hosts"].to_list())
    return list(map(Run, hosts, *(launches[name].to_list() for name in fields)))


def _references(
    measured: pl.DataFrame, keys: Sequence[str], names: dict[str, str]
) -> list[Reference]:
    alike = [*keys, *_CONDITIONS, "largest_bytes", "smallest_bytes"]
    found = measured.group_by(alike).agg(
        runs=pl.len(),
        busbw_gbs=(pl.col("busbw_gbs") / pl.col("speed")).median().fill_null(0),
        latency_us=(pl.col("latency_us") / pl.col("delay")).median(),
    )
    usual = {"gpu": None, **USUAL}
    references = []
    for row in found.sort(alike, nulls_last=True).iter_rows(named=True):
        test = {names.get(key, key): row[key] for key in keys}
        test |= {name: row[name] for name, value in usual.items() if row[name] != value}
        references.append(
            Reference(
                test=test,
                runs=row["runs"],
                busbw_gbs=row["busbw_gbs"],
                largest_bytes=row["largest_bytes"],
                latency_us=row["latency_us"],
                smallest_bytes=row["smallest_bytes"],
            )
        )
    return references
