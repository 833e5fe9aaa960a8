"""`trend`: the lasting steps in a history of launches, as a table."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl
from typing_extensions import Unpack

from polars_nccl._base.errors import InputError
from polars_nccl._base.groups import grouped
from polars_nccl._base.text import counted, listed, printable
from polars_nccl._data.dataset import Dataset, ScanOptions
from polars_nccl._data.labels import as_list, resolve_all, result_names
from polars_nccl._data.launches import LAUNCH
from polars_nccl._perf.results import Perf, Results, load, of_frame, read_results
from polars_nccl._trend import changes, words
from polars_nccl._trend.cells import usable_cells
from polars_nccl._trend.curves import curves_of, last_rise
from polars_nccl._trend.cuts import FEWEST_NIGHTS
from polars_nccl._trend.nights import OWN_TIME, PLACEMENTS, Calendar, Series, calendar_of, series_of
from polars_nccl._trend.outcomes import Outcomes, outcomes_of
from polars_nccl._trend.steps import Step, find_steps

MARGIN = 0.03
COLUMNS = changes.COLUMNS
"""What `trend_of` needs to have been read with the results."""

# The chances of a false step in a whole source. They leave room below the promised 5%, because
# real noise is not quite the noise that the tests assume.
_TIMES_ALPHA = 0.015
_FAILURES_ALPHA = 0.005

_TEXTS = pl.List(pl.String)
_STEP_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(["at", "verdict"], pl.String),
    "regression": pl.Boolean,
    **dict.fromkeys(["ratio", "low", "high"], pl.Float64),
    **dict.fromkeys(["min_bytes", "max_bytes"], pl.Int64),
    "sizes": pl.List(pl.Int64),
    "placement": pl.String,
    **dict.fromkeys(["nights_before", "nights_after", "failed_before", "failed_after"], pl.Int64),
    "changes": pl.List(pl.Struct({"item": pl.String, "before": _TEXTS, "after": _TEXTS})),
}
_CURVE_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(["curve", "min_bytes", "max_bytes", "night"], pl.Int64),
    "at": pl.String,
    **dict.fromkeys(["time_us", "level_us"], pl.Float64),
}


@dataclass(frozen=True, kw_only=True)
class Trend:
    """All that was learnt of a history."""

    over: str
    keys: list[str]
    """The columns of `steps` and `series` that tell one series from another."""
    steps: pl.DataFrame
    """As from `trend`."""
    series: pl.DataFrame
    """For each `curve` and `night`, the typical `time_us` of a range of sizes, and `level_us`."""
    judged: int
    """How many series have enough nights."""
    unjudged: list[str]
    """The names of the others."""
    rises: list[str]
    """A sentence for each series whose last nights are slow, but prove no step yet."""
    nights: int
    undated: int

    @property
    def regressions(self) -> pl.DataFrame:
        return self.steps.filter("regression")

    def sentences(self) -> list[str]:
        """One for each regression, the gravest first."""
        keys = _telling_keys(self.series.select(self.keys))
        gravest = self.regressions.sort("ratio", descending=True, maintain_order=True)
        return [words.regression_in_words(step, keys) for step in gravest.iter_rows(named=True)]

    def require_enough_nights(self) -> None:
        """Refuses a history that tells nothing, and warns of the parts that do not."""
        if self.judged == 0 and self.steps.is_empty():
            raise InputError(
                f"too few nights to tell: a step takes {FEWEST_NIGHTS} with sound results of one "
                f"test, and ordering by {self.over} gives {counted(self.nights, 'night')} in all"
            )
        if self.unjudged:
            message = f"too few nights to tell for {listed(self.unjudged, 3)}"
            warnings.warn(printable(message), stacklevel=3)
        if self.undated:
            message = f"left out {counted(self.undated, 'run')} without a value of {self.over}"
            warnings.warn(printable(message), stacklevel=3)


@dataclass(frozen=True, kw_only=True)
class _Finding:
    """A step, with the columns of its row that are known without its surroundings."""

    night: int
    surroundings: changes.Surroundings
    keys: Mapping[str, Any]
    figures: Mapping[str, Any]


def trend(
    source: Perf,
    *,
    over: str | None = None,
    by: str | Sequence[str] | None = None,
    margin: float = MARGIN,
    **options: Unpack[ScanOptions],
) -> pl.DataFrame:
    """A row for each lasting step in the times, with what else changed there.

    `at` is the first value of `over` after the step. `ratio` is the time after over the time
    before, at the `sizes` affected; `low` and `high` bound it with 95% confidence. The `verdict`
    is `slower`, `faster`, or `failed` for a test that has come to fail. `regression` marks the
    steps for the worse that no later one follows. `changes` has the versions, settings, hosts,
    labels and topology that differ, `before` and `after`.

    A step takes three nights on each side. A test with fewer than six gets a warning, and if all
    have fewer, that is an `InputError`. Launches with wrong results count only as failures.

    Parameters
    ----------
    source
        A source, or a frame as for `summarize`. Only a source shows settings and topology.
    over
        The label or column that orders the launches: dates, numbers or versions. By default
        their own time does, a day at a time.
    by
        Labels, columns or settings whose values are followed apart.
    margin
        The smallest step that matters, as a fraction.
    **options
        As for `scan`.

    Examples
    --------
    >>> steps = pn.trend("examples/nights", over="date")
    >>> steps.select("at", "verdict", pl.col("ratio").round(1), "regression").rows()
    [('2026-03-07', 'slower', 1.2, True)]
    """
    named = [*as_list(over), *as_list(by)]
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        rows = load(source, named, **options).rows
        # A frame may hold one file's rows several times, under different labels.
        labels = resolve_all(as_list(over), rows.collect_schema().names())
        labels += resolve_all(as_list(by), rows.collect_schema().names())
        results = of_frame(rows.with_columns(file_id=pl.struct(*{*LAUNCH, *labels}).hash()))
    else:
        results = read_results(Dataset.open(source, **options), COLUMNS, named)
    history = trend_of(results, over, as_list(by), margin)
    history.require_enough_nights()
    return history.steps


def trend_of(
    results: Results, over: str | None = None, by: Sequence[str] = (), margin: float = MARGIN
) -> Trend:
    """The history of results that were read with `COLUMNS`, `over` and `by`."""
    if not 0 <= margin < 1:
        raise InputError(f"the margin is a fraction, such as 0.03 for 3%; found {margin}")
    limit = math.log1p(margin)
    calendar = calendar_of(results, over, by)
    every = list(series_of(results, calendar))
    judged = [series for series in every if usable_cells(series.times).any()]
    key_types = {**calendar.tests.schema, **results.rows.select(calendar.row_keys).collect_schema()}
    keys = pl.DataFrame([series.keys for series in every], key_types)
    telling = _telling_keys(keys)

    def name_of(series: Series) -> str:
        return words.name_of({key: series.keys[key] for key in telling})

    findings, curves, rises = [], [], []
    for series in judged:
        steps = find_steps(series.times, limit, _TIMES_ALPHA / len(judged))
        findings += [_of_step(series, step) for step in steps]
        own_keys = pl.DataFrame([series.keys], key_types).to_struct("keys")
        for curve in curves_of(series, steps):
            curves.append(curve.with_columns(keys=pl.lit(own_keys).first()))
        if rise := last_rise(series, steps, limit):
            rises.append(
                f"{name_of(series)} took {rise.ratio:.2f} times as long on its last "
                f"{counted(rise.nights, 'night')}, which is too few to tell"
            )
    outcomes = outcomes_of(calendar)
    findings += _of_failures(calendar, outcomes, findings)
    findings.sort(key=lambda finding: (finding.night, finding.surroundings.test_id))

    names = result_names(list(key_types), [*_STEP_COLUMNS, *_CURVE_COLUMNS])
    step_keys = pl.DataFrame([finding.keys for finding in findings], key_types).rename(names)
    return Trend(
        over=over or OWN_TIME,
        keys=list(names.values()),
        steps=step_keys.hstack(_figures(findings, results, calendar, outcomes)),
        series=_joined_curves(curves, calendar, key_types, names),
        judged=len(judged),
        unjudged=[name_of(series) for series in every if not usable_cells(series.times).any()],
        rises=rises,
        nights=calendar.nights["night"].n_unique(),
        undated=calendar.undated,
    )


def _telling_keys(keys: pl.DataFrame) -> list[str]:
    """Those that a series' name needs."""
    always = ("collective", "nranks")
    return [key.name for key in keys if key.name in always or key.n_unique() > 1]


def _of_step(series: Series, step: Step) -> _Finding:
    shift, reach = step.jump.shift, step.jump.reach
    sizes = series.sizes[step.cells.any(axis=0)].tolist()
    placements = np.array(list(PLACEMENTS))[step.cells.any(axis=1)].tolist()
    before = series.nights[step.start : step.night]
    after = series.nights[step.night : step.stop]
    return _Finding(
        night=int(after[0]),
        surroundings=changes.surroundings(series.test_id, before, after),
        keys=series.keys,
        figures={
            "verdict": "slower" if shift > 0 else "faster",
            "regression": shift > 0 and step.is_latest,
            "ratio": math.exp(shift),
            "low": math.exp(shift - reach),
            "high": math.exp(shift + reach),
            "min_bytes": sizes[0],
            "max_bytes": sizes[-1],
            "sizes": sizes,
            "placement": placements[0] if len(placements) == 1 else "both",
            "nights_before": len(before),
            "nights_after": len(after),
        },
    )


def _of_failures(
    calendar: Calendar, outcomes: Mapping[int, Outcomes], steps: Sequence[_Finding]
) -> list[_Finding]:
    """The tests that have come to fail, unless a regression on that night tells of it."""
    findings = []
    steps_of = grouped(steps, lambda step: step.surroundings.test_id)
    for test_id, own in outcomes.items():
        place = own.failing_since(_FAILURES_ALPHA / len(outcomes))
        if place is None:
            continue
        before, after = own.nights[:place], own.nights[place:]
        is_told = any(
            step.figures["regression"] and before[-1] <= step.night <= after[1]
            for step in steps_of.get(test_id, [])
        )
        if is_told:
            continue
        figures = {
            "verdict": "failed",
            "regression": True,
            "nights_before": len(before),
            "nights_after": len(after),
        }
        findings.append(
            _Finding(
                night=int(after[0]),
                surroundings=changes.surroundings(test_id, before, after),
                keys=calendar.tests.row(test_id, named=True),
                figures=figures,
            )
        )
    return findings


def _first_values(calendar: Calendar) -> pl.Series:
    """The `at` of each night."""
    return calendar.nights.filter(pl.col("night").is_first_distinct())["at"]


def _figures(
    findings: Sequence[_Finding],
    results: Results,
    calendar: Calendar,
    outcomes: Mapping[int, Outcomes],
) -> pl.DataFrame:
    values = _first_values(calendar)
    surroundings = [finding.surroundings for finding in findings]
    rows = []
    for finding, changed in zip(
        findings, changes.changes_at(surroundings, results, calendar), strict=True
    ):
        own = outcomes[finding.surroundings.test_id]
        before, after = own.before(finding.night), own.after(finding.night)
        if own.began_to_fail(finding.night):
            failures = changes.Change(item="failed runs", before=[str(before)], after=[str(after)])
            changed.insert(0, failures)
        rows.append(
            {
                **finding.figures,
                "at": values[finding.night],
                "failed_before": before.failed,
                "failed_after": after.failed,
                "changes": [asdict(change) for change in changed],
            }
        )
    return pl.DataFrame(rows, _STEP_COLUMNS)


def _joined_curves(
    curves: Sequence[pl.DataFrame],
    calendar: Calendar,
    key_types: Mapping[str, Any],
    names: Mapping[str, str],
) -> pl.DataFrame:
    if not curves:
        return pl.DataFrame(schema={names[key]: key_types[key] for key in names} | _CURVE_COLUMNS)
    points = pl.concat(
        curve.with_columns(curve=pl.lit(number, pl.Int64)) for number, curve in enumerate(curves)
    )
    points = points.with_columns(_first_values(calendar).gather(points["night"]))
    return points["keys"].struct.unnest().rename(dict(names)).hstack(points.select(*_CURVE_COLUMNS))
