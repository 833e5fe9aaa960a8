"""What a report has found, and when it looks for a trend or for the best settings.

Nobody has told a report what the labels mean, so it goes by their names.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_nccl._base.errors import InputError
from polars_nccl._check.result import Finding
from polars_nccl._data.dataset import Dataset
from polars_nccl._data.launches import LAUNCH
from polars_nccl._perf.results import read_results
from polars_nccl._perf.tune import run as tunings
from polars_nccl._perf.tune.run import Question, Tuning
from polars_nccl._perf.tune.variants import VARIANT
from polars_nccl._suspects.survey import Survey
from polars_nccl._trend import history
from polars_nccl._trend.cuts import FEWEST_NIGHTS
from polars_nccl._trend.history import Trend

_TIME_LABEL = re.compile("night|date|day|week|month|year", re.IGNORECASE)
_VARIANT_LABEL = re.compile(
    r"variant|fixture|(label_)?(algo|algorithm|proto|protocol|channels)|[nr]ccl_(?!ver|debug)\w+",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class Analyses:
    survey: Survey
    suspects: pl.DataFrame
    """From `ranked_suspects`."""
    findings: Sequence[Finding]
    trend: Trend | None
    """None if the source is no series."""
    tuning: Tuning | None
    """None if it has no variants."""


def find_trend(dataset: Dataset, launches: pl.DataFrame, by: Sequence[str]) -> Trend | None:
    """Over a label that names nights, or else over the days that the launches printed."""
    over = _time_label(dataset, launches)
    nights = launches["local_time"].dt.date() if over is None else launches[over]
    if nights.drop_nulls().n_unique() < FEWEST_NIGHTS:
        return None
    apart = dict.fromkeys([*by, *_variant_labels(dataset, launches)])
    series_labels = [name for name in apart if name != over]
    named = series_labels if over is None else [over, *series_labels]
    results = read_results(dataset, history.COLUMNS, named)
    try:
        trend = history.trend_of(results, over, series_labels)
    except InputError:
        return None
    return trend if trend.judged or trend.steps.height else None


def _time_label(dataset: Dataset, launches: pl.DataFrame) -> str | None:
    """The one that tells all nights apart. A `day` that comes again each `month` does not."""
    labels = list(filter(_TIME_LABEL.fullmatch, dataset.labels))
    whole = (label for label in labels if launches[label].n_unique() == launches.n_unique(labels))
    return next(whole, None)


def find_tuning(dataset: Dataset, launches: pl.DataFrame, trend: Trend | None) -> Tuning | None:
    """By the labels that name variants, or else by the settings that the logs show."""
    labels = _variant_labels(dataset, launches)
    # A setting that changed some night was not tried beside the old one.
    if launches.height < 2 or (trend is not None and not labels):
        return None
    results = read_results(dataset, tunings.COLUMNS, labels)
    try:
        tuning = tunings.tuning_of(results, Question(by=labels, uses_any_label=False))
    except InputError:
        return None
    return tuning if labels or _is_experiment(tuning) else None


def _is_experiment(tuning: Tuning) -> bool:
    """Whether the same hosts repeated several settings. Stray runs differ in some too."""
    launches = tuning.field.results.rows.select(*LAUNCH, "hosts", VARIANT).unique(LAUNCH)
    repeated = launches.group_by("hosts", VARIANT).len().filter(pl.col("len") > 1)
    return bool(repeated.collect()["hosts"].is_duplicated().any())


def _variant_labels(dataset: Dataset, launches: pl.DataFrame) -> list[str]:
    labels = filter(_VARIANT_LABEL.fullmatch, dataset.labels)
    varying = [label for label in labels if launches[label].n_unique() > 1]
    return ["variant"] if "variant" in varying else varying
