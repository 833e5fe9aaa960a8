"""The measurements that analyses start from: each launch once, with its facts, and no probes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl
from typing_extensions import Unpack

from polars_nccl._base.errors import ArgumentTypeError
from polars_nccl._data.dataset import Dataset, Reduction, ScanOptions, Source
from polars_nccl._data.labels import result_names
from polars_nccl._data.later_columns import shown
from polars_nccl._data.launches import (
    LAUNCH,
    SETTING_COLUMNS,
    is_setting,
    same_spelling,
    settings_of,
    with_settings,
)
from polars_nccl._data.schemas import Wanted, merged
from polars_nccl._data.stages import NO_PROBE
from polars_nccl._data.tools import IS_OTHER_TOOL, NCCL_TESTS, OTHER_TOOLS, TOOL
from polars_nccl._perf.copies import HEADER, TIMES, originals

Perf = Source | pl.DataFrame | pl.LazyFrame

MODES = {"agg_iters": 1, "graph_launches": 0, "blocking": False}
"""The ways of launching an operation that change what its time means, with their defaults."""
USUAL = {**MODES, "tool": NCCL_TESTS}
"""The tool counts as a mode too. It is a column only where some launch is not nccl-tests'."""
FACTS = [
    *("status", "hosts", "gpu", "nccl_version", "network", "world_size", "format"),
    *(*MODES, "modified_at", "wrong_results"),
]
"""The columns that `results` adds to `perf`."""
_LAUNCH_TIMES = ["cpu_time_us", "in_place_cpu_time_us"]

_IS_RANK_0 = pl.col("rank") == 0
_TEST_KEYS = ["collective", "nranks", "nnodes", "gpu"]
_ROW_KEYS = ["dtype", "redop", "size_bytes"]
_PERF_COLUMNS = [
    *("collective", "nranks", "nnodes", *_ROW_KEYS, "local_time", *_LAUNCH_TIMES),
    *("time_us", "algbw_gbs", "busbw_gbs", "wrong"),
    *("in_place_time_us", "in_place_busbw_gbs", "in_place_wrong"),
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
    perf: pl.LazyFrame | None = None
    """The chosen measurements as they were read, copies too: cheaper than `rows`."""
    caveats: Sequence[str] = ()
    """What NCCL's model says of the expected bandwidths, if those were asked for."""

    def count_launches(self) -> int:
        return self._count(pl.lit(value=True))

    def count_wrong(self) -> int:
        return self._count(pl.col("wrong_results"))

    def count_failed(self) -> int:
        return self._count((pl.col("status") != "passed") | pl.col("wrong_results"))

    def _count(self, condition: pl.Expr) -> int:
        return self.launches.filter(condition).select(LAUNCH).unique().collect().height

    def has_launch_times(self) -> bool:
        """Whether some launch ran with `-C 1`, which times the call and not the operation."""
        is_timed = pl.any_horizontal(pl.col(_LAUNCH_TIMES).is_not_null())
        return bool(self.rows.select(is_timed.any()).collect().item())

    def modes(self) -> list[str]:
        """The modes in which some launch departs from the `USUAL`."""
        departs = {name: pl.col(name) != default for name, default in MODES.items()}
        # Without other tools, a column of this name is the user's label.
        departs["tool"] = pl.col("tool").cast(pl.String).is_in(OTHER_TOOLS)
        present = [name for name in departs if name in self.launches.collect_schema()]
        if not present:
            return []
        departures = self.launches.select(departs[name].any() for name in present)
        return [column.name for column in departures.collect() if column.item()]


def results(source: Source, **options: Unpack[ScanOptions]) -> pl.LazyFrame:
    """The `perf` table, made fit for statistics.

    Each row also has its launch's `status`, `hosts`, `gpu`, `nccl_version`, `local_time` and more.
    A launch that was saved twice is there once, and a sweep's probes are left out. Launches with
    wrong results stay, marked in `wrong_results`. Where some launch is not nccl-tests', `tool`
    names each row's benchmark.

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
    rows = read_results(Dataset.open(source, **options), {"perf": None}).rows
    return shown(rows, rows.collect_schema().names())


def load(perf: Perf, named: Sequence[str] = (), **options: Unpack[ScanOptions]) -> Results:
    """The results of a source, with the `named` columns; or a frame, taken as it is."""
    if not isinstance(perf, pl.DataFrame | pl.LazyFrame):
        return read_results(Dataset.open(perf, **options), {}, named)
    if options:
        raise ArgumentTypeError(
            f"{', '.join(options)} applies to a source; pass it to scan instead"
        )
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
        default = pl.lit(pl.Series([USUAL[name]])).first()
        column = pl.col(name).fill_null(default) if name in schema else default
        frame = frame.with_columns(column.alias(name))
    return frame


def read_results(
    dataset: Dataset,
    others: Wanted,
    named: Sequence[str] = (),
    keep: Mapping[str, pl.Expr] | None = None,
    reduce: Mapping[str, Reduction] | None = None,
) -> Results:
    """Reads the results, and `others` in the same pass.

    `named` are the labels, columns or settings that the rows must have. `others` may ask for more
    columns of `perf` and `tests`. `keep` and `reduce` are as for `Dataset.collect`.
    """
    frames = dataset.collect(
        _wanted(dataset, others, named), {"devices": _IS_RANK_0, **(keep or {})}, reduce
    )
    tool = {"tool": TOOL} if frames["tests"].select(IS_OTHER_TOOL.any()).item() else {}
    renamed = result_names(dataset.labels, ["wrong_results", *tool])
    tables = {name: frame.lazy().rename(renamed, strict=False) for name, frame in frames.items()}
    if dataset.selection is None or "stage" not in dataset.selection.names:
        for name, frame in frames.items():
            if "stage" in frame.columns:
                tables[name] = tables[name].filter(NO_PROBE)

    labels = list(renamed.values())
    settings = [name for name in dict.fromkeys(named) if is_setting(name) and name not in labels]
    if settings:
        tables["tests"] = with_settings(tables["tests"], settings_of(tables), settings)
    launches = _each_launch_once(tables, [*labels, *settings]).lazy().with_columns(**tool)

    perf = dataset.measurements(tables["perf"]).drop("file", *labels, strict=False)
    own = [name for name in perf.collect_schema() if name != "file_id"]
    asked = [name for name in named if name in launches.collect_schema()]
    origin = ["file", "file_id", *labels]
    facts = [name for name in dict.fromkeys([*FACTS, *tool, *asked]) if name not in (*origin, *own)]
    # No label can bear this name, since none holds a blank.
    started = pl.col("local_time").alias("launch time")
    rows = (
        perf.join(launches.select(*origin, "test", *facts, started), LAUNCH, maintain_order="left")
        .with_columns(local_time=pl.coalesce("local_time", "launch time"), **same_spelling())
        .select(*origin, *own, *facts)
    )
    return Results(rows=rows, launches=launches, perf=perf, tables=tables)


def _wanted(dataset: Dataset, others: Wanted, named: Sequence[str]) -> Wanted:
    own = {
        "perf": [*LAUNCH, *_PERF_COLUMNS],
        "tests": [*dataset.origin, *_TEST_COLUMNS],
        "devices": [*LAUNCH, "rank", "pid"],
        "files": ["file_id", "location", "modified_at"],
        "commands": ["file_id", "started_at"],
    }
    chosen = dataset.selection.names if dataset.selection else ()
    if {*named, *chosen} - {*dataset.origin, *_PERF_COLUMNS, *FACTS}:
        return merged(own, others, {"perf": None, "tests": None}, SETTING_COLUMNS)
    return merged(own, others)


def _each_launch_once(frames: Mapping[str, pl.LazyFrame], inherited: list[str]) -> pl.DataFrame:
    """`tests` without copies. A launch takes from them the `inherited` columns that it lacks."""
    tests = frames["tests"].collect()
    perf = frames["perf"]
    times = [time.count() for time in TIMES]
    totals = perf.group_by(LAUNCH).agg(
        times=pl.sum_horizontal(times).cast(pl.Int64),
        wrong=pl.max_horizontal(pl.max("wrong"), pl.max("in_place_wrong")),
    )
    pids = frames["devices"].filter(_IS_RANK_0).group_by(LAUNCH).agg(pl.min("pid"))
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
