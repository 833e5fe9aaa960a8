"""Reduces tables to the few rows that a chart can show legibly."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_nccl._base.hosts import natural
from polars_nccl._base.text import counted, listed, size
from polars_nccl._data.dataset import Dataset
from polars_nccl._data.expressions import busbw
from polars_nccl._data.labels import resolve_all
from polars_nccl._perf.results import MODES, Results, like_keys, with_modes
from polars_nccl._perf.summary import EVENT
from polars_nccl._suspects.explain import Explanation
from polars_nccl._suspects.groups import Group
from polars_nccl._suspects.survey import Survey

_MOST_PANELS = 12
MOST_SERIES = 10
_MOST_BLOCKS = 40
_MOST_NAMED = 12
_MOST_EVENTS = 30


@dataclass
class Plot:
    rows: pl.DataFrame
    notes: Sequence[str] = ()
    """What was left out or pooled."""


def _commonest(rows: pl.DataFrame, column: str, most: int, noun: str) -> Plot:
    """Keeps the values of `column` with the most `samples`."""
    totals = rows.group_by(column, maintain_order=True).agg(pl.sum("samples"))
    kept = totals.sort("samples", descending=True, maintain_order=True).head(most)
    note = (
        f"Shown are the {most} of {totals.height} {noun} with the most data; --where picks others."
    )
    return Plot(
        rows.join(kept, column, "semi", maintain_order="left"), [note] * (len(totals) > most)
    )


def test_title(*labels: str) -> pl.Expr:
    hosts = pl.when(pl.col("nnodes") == 1).then(pl.lit(" host")).otherwise(pl.lit(" hosts"))
    count = pl.format("{} ranks", "nranks").replace("1 ranks", "1 rank")
    ranks = pl.concat_str(count, pl.format(" on {}{}", "nnodes", hosts), ignore_nulls=True)
    parts = [*labels, pl.col("collective").fill_null("unknown collective"), ranks.replace("", None)]
    return pl.concat_str(parts, separator=", ", ignore_nulls=True)


def curves(results: Results, by: Sequence[str], *, keep_wrong: bool = False) -> Plot:
    modes = results.modes()
    keys = like_keys(modes)
    perf = with_modes(results.rows, modes)
    notes = [f"There is a line for each {' and '.join(by)}."] if by else []
    if not keep_wrong:
        wrong = results.count_wrong()
        if wrong:
            notes.append(f"Left out: {counted(wrong, 'run')} with wrong results.")
        perf = perf.filter(~pl.col("wrong_results"))
    columns = resolve_all(by, perf.collect_schema().names())
    values = [pl.col(name).cast(pl.String).fill_null("unlabelled") for name in columns]
    time = pl.coalesce("time_us", "in_place_time_us")
    # Small sizes' bandwidths are printed as 0.00.
    bus = pl.coalesce(busbw(time_us=time), "busbw_gbs", "in_place_busbw_gbs")
    rows = (
        perf.filter(pl.col("size_bytes") > 0, time > 0, time.is_finite())
        .select(
            *keys,
            placement=pl.when(pl.col("time_us").is_null()).then(pl.lit("in place")),
            series=pl.concat_str(values, separator=", ") if values else pl.lit("all runs"),
            time=time,
            busbw=bus,
        )
        .group_by(*keys, "placement", "series")
        .agg(
            *(
                pl.col(name).quantile(share, "linear").alias(f"{name}{suffix}")
                for name in ("time", "busbw")
                for suffix, share in [("", 0.5), ("_low", 0.05), ("_high", 0.95)]
            ),
            samples=pl.len(),
        )
        .sort(*keys[:-1], "series", "size_bytes", nulls_last=True)
        .collect()
    )
    kind = [pl.col("dtype"), pl.col("redop").replace("none", None), pl.col("placement")]
    # What the lines already tell apart may share a panel.
    for mode in (mode for mode in modes if mode not in columns):
        kind.append(pl.when(pl.col(mode) != MODES[mode]).then(pl.format(mode + "={}", mode)))
    if rows["gpu"].n_unique() > 1 and "gpu" not in columns:
        kind.append(pl.format("on {}", "gpu"))
    title = pl.format("{}: {}", test_title(), pl.concat_str(kind, separator=" ", ignore_nulls=True))
    rows = rows.with_columns(
        panel=title, size=pl.Series(map(size, rows["size_bytes"]), dtype=pl.String)
    )
    panels = _commonest(rows.drop(*keys[:-1], "placement"), "panel", _MOST_PANELS, "tests")
    series = _commonest(panels.rows, "series", MOST_SERIES, "lines")
    return Plot(series.rows, [*notes, *panels.notes, *series.notes])


def pairs(found: Survey) -> Plot:
    """A cell for each two hosts, or blocks of hosts, in the order of their `row` and `column`."""
    titles = found.judged.keys.select(test_title(*found.judged.by)).to_series()
    panels = [
        (title, two, explanation)
        for title, stratum, explanation in zip(
            titles, found.judged.strata, found.explanations, strict=True
        )
        if len(two := [group for group in stratum.groups if len(group.hosts) == 2]) > 2
    ]
    notes = [f"Shown are {_MOST_PANELS} of {len(panels)} tests."] * (len(panels) > _MOST_PANELS)
    if len(panels) > _MOST_PANELS:
        panels = sorted(panels, key=lambda panel: -len(panel[2].suspects))[:_MOST_PANELS]
    cells = [
        _cells(two, explanation).with_columns(panel=pl.lit(t)) for t, two, explanation in panels
    ]
    if any(own["pairs"].gt(1).any() for own in cells):
        notes.append(
            "Hosts are pooled in blocks within each side, and a cell is the mean of its pairs. "
            "The worst suspects have rows of their own."
        )
    return Plot(pl.concat(cells) if cells else pl.DataFrame(), notes)


def _blocks(hosts: set[str], explanation: Explanation) -> list[list[str]]:
    blamed = (s for s in explanation.suspects if s.kind == "host" and not s.is_island)
    suspected = [host for suspect in blamed for host in suspect.hosts if host in hosts]
    step = math.ceil(len(hosts) / _MOST_BLOCKS)
    apart = suspected if step == 1 else suspected[:_MOST_NAMED]
    # Too many sides to draw still give the order, but no longer the blocks' ends.
    sides = explanation.sides
    sides = sides if len(sides) <= _MOST_BLOCKS else [[host for side in sides for host in side]]
    rest = sorted(hosts.difference(*sides), key=natural)
    shown = hosts.difference(apart)
    ordered = ([host for host in side if host in shown] for side in [*sides, rest])
    blocks = [side[at : at + step] for side in ordered for at in range(0, len(side), step)]
    return blocks + [[host] for host in apart]


def _cells(groups: Sequence[Group], explanation: Explanation) -> pl.DataFrame:
    blocks = _blocks({host for group in groups for host in group.hosts}, explanation)
    place = {host: number for number, block in enumerate(blocks) for host in block}
    names = pl.Series([b[0] if len(b) == 1 else f"{b[0]} +{len(b) - 1}" for b in blocks])
    schema = dict.fromkeys(["y", "x", "slow", "failed"], pl.Int64) | dict.fromkeys(
        ["speed", "busbw"], pl.Float64
    )
    rows = [
        (place[one], place[other], group.slow, group.failed, group.speed, group.busbw_gbs)
        for group in groups
        for one, other in {(*group.hosts,), (*group.hosts[::-1],)}
    ]
    cells = (
        pl.DataFrame(rows, schema, orient="row")
        .group_by("y", "x")
        .agg(pl.sum("slow", "failed"), pl.mean("speed", "busbw").round_sig_figs(3), pairs=pl.len())
        .sort("y", "x")
    )
    return cells.with_columns(row=names.gather(cells["y"]), column=names.gather(cells["x"]))


def paths(dataset: Dataset) -> Plot:
    """The distinct matrices that hosts logged."""
    columns = ["test", "host", "source", "target", "bandwidth_gbs", "path_type"]
    machine = ["file", "file_id", "test", "host"]
    ends = pl.col("source").str.starts_with("GPU") & pl.col("target").str.contains("^(GPU|NET)")
    logged = dataset.collect({"paths": ["file", "file_id", *columns]}, {"paths": ends})[
        "paths"
    ].lazy()
    # NCCL prints the paths again once it has dropped what the job cannot use.
    logged = logged.unique([*machine, "source", "target"], keep="last", maintain_order=True)
    kind = pl.struct(columns[2:]).hash().sum().over(machine)
    kinds = logged.with_columns(kind=kind).collect().partition_by("kind", maintain_order=True)
    matrices: list[pl.DataFrame] = []
    for own in sorted(kinds, key=lambda own: -own.n_unique(machine))[:_MOST_PANELS]:
        count, first = own.n_unique(machine), own.row(0, named=True)
        where = listed(filter(None, [first["file"], first["host"] if count > 1 else None]))
        title = where + (f" and {counted(count - 1, 'other')}" if count > 1 else "")
        cells = own.unique(["source", "target"]).select(columns[2:]).sort("source", "target")
        taken = sum(matrix["panel"][0].startswith(title) for matrix in matrices)
        matrices.append(cells.with_columns(panel=pl.lit(title + f" #{taken + 1}" * bool(taken))))
    note = f"Shown are the {_MOST_PANELS} commonest of {len(kinds)} matrices."
    return Plot(
        pl.concat(matrices) if matrices else pl.DataFrame(), [note] * (len(kinds) > _MOST_PANELS)
    )


def events(dataset: Dataset) -> Plot:
    if not dataset.has_dumps:
        return Plot(pl.DataFrame())
    columns = ["rank", "side", "event", "event_id", "duration_ns"]
    spans = dataset.collect(
        {"npkit_spans": ["file", *columns, "damaged"]}, {"npkit_spans": ~pl.col("damaged")}
    )
    time = pl.col("duration_ns") / 1e3
    rows = (
        spans["npkit_spans"]
        .lazy()
        .group_by("file", "rank", event=pl.format("{} ({})", EVENT, pl.col("side").cast(pl.String)))
        .agg(time=time.median(), total_ms=time.sum() / 1e3, samples=pl.len())
        .filter(pl.col("time") > 0)
        .sort("file", "event", "rank")
        .collect()
    )
    # A folder for each host is still one job, so dumps are set apart only where ranks repeat.
    repeated = rows.select("file", "rank").unique()["rank"].is_duplicated().any()
    rows = rows.with_columns(panel=pl.col("file") if repeated else pl.lit("all ranks")).drop("file")
    panels = _commonest(rows, "panel", _MOST_PANELS, "dumps")
    kept = _commonest(panels.rows, "event", _MOST_EVENTS, "events")
    return Plot(kept.rows, [*panels.notes, *kept.notes])
