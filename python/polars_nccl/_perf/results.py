"""The measurements that analyses start from: each launch once, with its facts, and no probes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl
from typing_extensions import Unpack

from polars_nccl._labels import result_names
from polars_nccl._later_columns import shown
from polars_nccl._launches import (
    LAUNCH,
    SETTING_COLUMNS,
    is_setting,
    same_spelling,
    settings_of,
    with_settings,
)
from polars_nccl._perf.copies import HEADER, originals
from polars_nccl._tables import Columns, ScanOptions, Source, Tables

Perf = Source | pl.DataFrame | pl.LazyFrame

MODES = {"agg_iters": 1, "graph_launches": 0, "blocking": False}
"""The ways of launching an operation that change what its time means, with their defaults."""
FACTS = [
    *("status", "hosts", "gpu", "nccl_version", "network", "world_size", "format"),
    *(*MODES, "modified_at", "wrong_results"),
]
"""The columns that `results` adds to `perf`."""
LAUNCH_TIMES = ["cpu_time_us", "in_place_cpu_time_us"]
# A sweep's probes run with logging on, which slows them.
NO_PROBE = pl.col("stage").ne_missing("probe")

_TEST_KEYS = ["collective", "nranks", "nnodes", "gpu"]
_ROW_KEYS = ["dtype", "redop", "size_bytes"]
_PERF_COLUMNS = [
    *("test", "collective", "nranks", "nnodes", *_ROW_KEYS, "local_time", *LAUNCH_TIMES),
    *("time_us", "busbw_gbs", "wrong", "in_place_time_us", "in_place_busbw_gbs", "in_place_wrong"),
]
_TEST_COLUMNS = [
    *("test", "status", "nnodes", "network", "world_size", "out_of_bounds"),
    *HEADER,
]
# What a copy may show although the launch that stands for it does not.
_SHARED_FACTS = ["hosts", "gpu", "nccl_version", "network", "local_time", "environment"]
# The types of the facts that statistics need, and that a user's frame may lack.
_NEEDED_FACTS = {"gpu": pl.String(), "status": pl.String(), "hosts": pl.List(pl.String)}


@dataclass(frozen=True, kw_only=True)
class Results:
    """Measurements, and the launches that made them."""

    rows: pl.LazyFrame
    """`perf` with `FACTS`."""
    launches: pl.LazyFrame
    """At least a row for each launch, rowless ones too if they are known."""
    tables: Mapping[str, pl.LazyFrame] = field(default_factory=dict)
    """Other tables that were read in the same pass."""

    def modes(self) -> list[str]:
        """The `MODES` in which some launch departs from the default."""
        present = [name for name in MODES if name in self.launches.collect_schema()]
        if not present:
            return []
        departures = self.launches.select((pl.col(name) != MODES[name]).any() for name in present)
        return [column.name for column in departures.collect() if column.item()]


def results(source: Source, **options: Unpack[ScanOptions]) -> pl.LazyFrame:
    """The `perf` table, made fit for statistics.

    Each row also has its launch's `status`, `hosts`, `gpu`, `nccl_version`, `local_time` and more.
    A launch that was saved twice is there once, and a sweep's probes are left out. Launches with
    wrong results stay, marked in `wrong_results`.

    Parameters
    ----------
    source
        Result files, raw or archived. They are parsed now.
    **options
        As for `scan`.

    Examples
    --------
    >>> both = ["examples/runs/flag_J_json.txt", "examples/runs/flag_J_json.json"]
    >>> pn.results(both).select("size_bytes", "status", "format").collect().rows()
    [(1024, 'passed', 'text'), (32768, 'passed', 'text'), (1048576, 'passed', 'text')]
    """
    return shown(read_results(Tables(source, **options), {"perf": None}).rows)


def load(perf: Perf, named: Sequence[str] = (), **options: Unpack[ScanOptions]) -> Results:
    """The results of a source, with the `named` columns; or a frame, taken as it is."""
    if not isinstance(perf, pl.DataFrame | pl.LazyFrame):
        return read_results(Tables(perf, **options), {}, named)
    if options:
        raise TypeError(f"{', '.join(options)} applies to a source; pass it to scan instead")
    return of_frame(perf.lazy())


def of_frame(rows: pl.LazyFrame) -> Results:
    """Completes a frame from `results` or `scan`. A fact that it lacks is unknown."""
    schema = rows.collect_schema()
    absent = {name: dtype for name, dtype in _NEEDED_FACTS.items() if name not in schema}
    rows = rows.with_columns(
        *(pl.lit(None, dtype).alias(name) for name, dtype in absent.items()), **same_spelling()
    )
    if schema.get("wrong_results") != pl.Boolean:
        checks = [pl.col(name) > 0 for name in ("wrong", "in_place_wrong") if name in schema]
        is_wrong = pl.any_horizontal(checks).any().over(LAUNCH) if checks else pl.lit(value=False)
        rows = rows.rename(result_names(schema.names(), ["wrong_results"]))
        rows = rows.with_columns(wrong_results=is_wrong)
    return Results(rows=rows, launches=rows)


def like_keys(modes: Sequence[str]) -> list[str]:
    """Measurements that differ in one of these columns are never pooled."""
    return [*launch_keys(modes), *_ROW_KEYS]


def launch_keys(modes: Sequence[str]) -> list[str]:
    """Those of the `like_keys` that hold for a whole launch."""
    return [*_TEST_KEYS, *modes]


def with_modes(frame: pl.LazyFrame, modes: Sequence[str]) -> pl.LazyFrame:
    """Fills in these modes' defaults, which programs too old to print them had."""
    schema = frame.collect_schema()
    for name in modes:
        default = pl.lit(pl.Series([MODES[name]])).first()
        column = pl.col(name).fill_null(default) if name in schema else default
        frame = frame.with_columns(column.alias(name))
    return frame


def read_results(
    tables: Tables,
    others: Mapping[str, Columns],
    named: Sequence[str] = (),
    only: Mapping[str, pl.Expr] | None = None,
) -> Results:
    """Reads the results, and `others` in the same pass.

    `named` are the labels, columns or settings that the rows must have. `others` may ask for more
    columns of `perf` and `tests`. `only` is as for `Tables.read`.
    """
    settings = [name for name in dict.fromkeys(named) if is_setting(name)]
    settings = [name for name in settings if name not in tables.labels]
    frames = tables.read(_wanted(tables, others, named), only)
    renamed = result_names(tables.labels, ["wrong_results"])
    frames = {name: frame.rename(renamed) for name, frame in frames.items()}
    if "stage" in tables.labels and not tables.is_selected_by("stage"):
        frames = {name: frame.filter(NO_PROBE) for name, frame in frames.items()}

    labels = list(renamed.values())
    tests = frames["tests"]
    if settings:
        tests = with_settings(tests, settings_of(frames), settings)
    launches = _each_launch_once(frames | {"tests": tests}, [*labels, *settings]).lazy()

    perf = tables.measurements(frames["perf"]).drop(labels)
    own = perf.collect_schema().names()
    asked = [name for name in named if name in launches.collect_schema()]
    facts = [name for name in dict.fromkeys([*FACTS, *asked]) if name not in (*own, *labels)]
    # No label can bear this name, since none holds a blank.
    started = pl.col("local_time").alias("launch time")
    rows = (
        perf.join(launches.select(*LAUNCH, *labels, *facts, started), LAUNCH, maintain_order="left")
        .with_columns(local_time=pl.coalesce("local_time", "launch time"), **same_spelling())
        .select(*own[:2], *labels, *own[2:], *facts)
    )
    return Results(rows=rows, launches=launches, tables=frames)


def _wanted(
    tables: Tables, others: Mapping[str, Columns], named: Sequence[str]
) -> dict[str, Columns]:
    wanted: dict[str, Columns] = {
        "perf": _PERF_COLUMNS,
        "tests": _TEST_COLUMNS,
        "devices": ["test", "rank", "pid"],
        "files": ["location", "modified_at"],
        "commands": ["started_at"],
    }
    demands = [others]
    if set(named) - {*tables.labels, *_PERF_COLUMNS, *FACTS} or tables.selects_measurements:
        demands += [{"perf": None, "tests": None}, SETTING_COLUMNS]
    for demand in demands:
        wanted = merged(wanted, demand)
    return wanted


def merged(one: Mapping[str, Columns], other: Mapping[str, Columns]) -> dict[str, Columns]:
    """The tables and columns that either of two requests asks for."""
    both = dict(one)
    for table, columns in other.items():
        earlier = both.get(table, [])
        both[table] = None if earlier is None or columns is None else [*earlier, *columns]
    return both


def _each_launch_once(frames: Mapping[str, pl.LazyFrame], inherited: list[str]) -> pl.DataFrame:
    """`tests` without copies. A launch takes from them the `inherited` columns that it lacks."""
    tests = frames["tests"].collect()
    perf = frames["perf"]
    times = [
        pl.coalesce(f"{placement}time_us", f"{placement}cpu_time_us").count()
        for placement in ("", "in_place_")
    ]
    totals = perf.group_by(LAUNCH).agg(
        times=pl.sum_horizontal(times).cast(pl.Int64),
        wrong=pl.max_horizontal(pl.max("wrong"), pl.max("in_place_wrong")),
    )
    pids = frames["devices"].filter(rank=0).group_by(LAUNCH).agg(pl.min("pid"))
    files = frames["files"].select("file_id", "location", "modified_at").unique("file_id")
    starts = frames["commands"].group_by("file_id").agg(pl.min("started_at"))
    evidence = (
        tests.lazy()
        .select(*LAUNCH, *HEADER, "status", "out_of_bounds")
        .join(totals, LAUNCH, "left", maintain_order="left")
        .join(pids, LAUNCH, "left", maintain_order="left")
        .join(files, "file_id", "left", maintain_order="left")
        .join(starts, "file_id", "left", maintain_order="left")
        .with_columns(pl.col("times").fill_null(0))
        .collect()
    )
    is_wrong = (pl.max_horizontal("wrong", "out_of_bounds") > 0).fill_null(value=False)
    launches = tests.hstack(evidence.select("modified_at", wrong_results=is_wrong))

    original = originals(evidence, perf)
    is_original = original == pl.int_range(len(original), eager=True)
    if is_original.all():
        return launches
    family = pl.lit(original)
    shared = [*inherited, *_SHARED_FACTS]
    oldest_first = pl.col(shared).sort_by("modified_at", nulls_last=True, maintain_order=True)
    offered = launches.select(oldest_first.drop_nulls().first().over(family))
    return launches.with_columns(
        *(pl.coalesce(name, offered[name]) for name in shared),
        pl.col("wrong_results").any().over(family),
        pl.col("modified_at").min().over(family),
    ).filter(is_original)
