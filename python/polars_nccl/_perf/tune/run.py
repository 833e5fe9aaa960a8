"""`tune` from start to end: finds the variants, measures their cases, and tables the choices."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
from typing_extensions import Unpack

from polars_nccl._base.errors import InputError
from polars_nccl._base.text import counted, listed
from polars_nccl._data.dataset import Dataset, ScanOptions
from polars_nccl._data.labels import as_list, result_names
from polars_nccl._data.launches import LAUNCH
from polars_nccl._data.schemas import Wanted, merged
from polars_nccl._perf import circumstances
from polars_nccl._perf.results import Perf, Results, like_keys, load, read_results, with_modes
from polars_nccl._perf.tune.choice import Case, Cell, Judge, Overall, Range, saved_percent
from polars_nccl._perf.tune.variants import VARIANT, Field, Variant, field_of, find_by

COLUMNS: Wanted = merged(circumstances.COLUMNS, {"commands": None})
"""What `tuning_of` needs to have been read with the results."""
SHAPE = ["nranks", "nnodes", "gpu"]
"""The keys that make a job's shape."""

_SIZES = {"min_bytes": pl.Int64, "max_bytes": pl.Int64}
_FIGURES = {
    "verdict": pl.String,
    "gain_percent": pl.Float64,
    "gain_low_percent": pl.Float64,
    "gain_high_percent": pl.Float64,
    "overall": pl.String,
    "overall_gain_percent": pl.Float64,
    "overall_cost_percent": pl.Float64,
    "overall_worst_bytes": pl.Int64,
}
_POINTS = {
    "size_bytes": pl.Int64,
    "variant": pl.String,
    "launches": pl.Int64,
    "time_us": pl.Float64,
    "gain_percent": pl.Float64,
    "is_default": pl.Boolean,
    "is_chosen": pl.Boolean,
    "fault": pl.String,
}

Keys = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Question:
    """The arguments of `tune` that say what to choose from."""

    by: Sequence[str] = ()
    baseline: Mapping[str, object] | None = None
    in_place: bool = False
    uses_any_label: bool = True
    """Whether labels may make the variants, if nothing else does and `by` is empty."""

    @property
    def named(self) -> list[str]:
        return [*self.by, *(self.baseline or {})]


@dataclass(frozen=True)
class Curve:
    """One test over its sizes."""

    keys: Keys
    ranges: Sequence[Range]

    @property
    def shape(self) -> tuple[object, ...]:
        return tuple(self.keys[name] for name in SHAPE)


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """The choices, and what they rest on."""

    field: Field
    judge: Judge
    keys: Sequence[str]
    """The columns that tell curves apart."""
    curves: Sequence[Curve]
    cells: pl.DataFrame
    remarks: Sequence[str]

    @property
    def by(self) -> Sequence[str]:
        return self.field.by

    @property
    def default(self) -> Variant | None:
        """None also where the default gave wrong results, and so cannot be kept."""
        return None if self.judge.default is None else self.field.variants[self.judge.default]

    @property
    def has_change(self) -> bool:
        """Whether some variant beats the default somewhere."""
        return bool((self.table["verdict"] == "change").any())

    @cached_property
    def overall(self) -> dict[tuple[object, ...], Overall | None]:
        """By the values of `SHAPE`."""
        ranges: dict[tuple[object, ...], list[Range]] = {}
        for curve in self.curves:
            ranges.setdefault(curve.shape, []).extend(curve.ranges)
        return {shape: self.judge.overall(spans) for shape, spans in ranges.items()}

    @cached_property
    def table(self) -> pl.DataFrame:
        """The result of `tune`."""
        names = result_names(self.by, [*_SIZES, *_FIGURES])
        types = self.field.results.rows.collect_schema()
        by = {shown: types[name] for name, shown in names.items()}
        rows = [self._row(curve, span, names) for curve in self.curves for span in curve.ranges]
        return pl.DataFrame(rows, {**self._key_types(), **_SIZES, **by, **_FIGURES})

    def _key_types(self) -> dict[str, Any]:
        return dict(self.cells.select(self.keys).schema)

    def _row(self, curve: Curve, span: Range, names: Mapping[str, str]) -> dict[str, object]:
        values = self.field.variants[span.variant].values
        row: dict[str, object] = {
            **curve.keys,
            **{names[name]: value for name, value in values.items()},
            "min_bytes": span.cases[0].size_bytes,
            "max_bytes": span.cases[-1].size_bytes,
            "verdict": "fastest" if self.default is None else "keep the default",
        }
        if gain := self.judge.gain(span):
            row["verdict"] = "change"
            row["gain_percent"] = gain.percent
            row["gain_low_percent"] = gain.low
            row["gain_high_percent"] = gain.high
        if overall := self.overall[curve.shape]:
            row["overall"] = self.field.variants[overall.variant].name
            row["overall_gain_percent"] = overall.gain_percent
            row["overall_cost_percent"] = overall.cost_percent
            row["overall_worst_bytes"] = overall.worst_bytes
        return row

    def points(self) -> pl.DataFrame:
        """A row for each curve, size and variant, also those that cannot win."""
        chosen = {
            (*curve.keys.values(), case.size_bytes): span
            for curve in self.curves
            for span in curve.ranges
            for case in span.cases
        }
        rows = []
        for keys, cells in _cases(self.cells, self.keys):
            span = chosen.get(tuple(keys.values()))
            reference = None if self.default is None else cells.get(self.default.id)
            for number, cell in cells.items():
                variant = self.field.variants[number]
                row = {
                    **keys,
                    "variant": variant.name,
                    "launches": cell.launches,
                    "time_us": math.exp(cell.level),
                    "is_default": number == self.judge.default,
                    "is_chosen": span is not None and span.variant == number,
                    "fault": variant.fault,
                }
                if reference is not None:
                    row["gain_percent"] = saved_percent(reference.level - cell.level)
                rows.append(row)
        return pl.DataFrame(rows, {**self._key_types(), **_POINTS})


def tune(
    source: Perf,
    *,
    by: str | Sequence[str] | None = None,
    baseline: Mapping[str, object] | None = None,
    in_place: bool = False,
    **options: Unpack[ScanOptions],
) -> pl.DataFrame:
    """The best variant for each collective, job shape and range of sizes.

    A row runs from `min_bytes` to `max_bytes`, and has its variant in the `by` columns. Its
    `verdict` is `change`, with the time saved in `gain_percent` and a 95% interval; or
    `keep the default`, where nothing is shown to be better; or `fastest`, if there is no default.
    `overall` names the best single variant for the job shape, and `overall_cost_percent` is what
    that loses at its worst size. A variant with wrong results or failed launches never wins, and
    a warning names it.

    Parameters
    ----------
    source
        A source or a frame, as for `summarize`. Only a source shows settings, and the launches
        that failed before their first row.
    by
        The labels, columns or settings that tell variants apart. By default a sweep's `variant`,
        or else the settings in which like runs differ, or else the labels.
    baseline
        The default's values. By default it is the variant that sets nothing or is called
        `default`, or else a sweep's first.
    in_place
        Use the in-place measurements.
    **options
        As for `scan`.

    Examples
    --------
    >>> best = pn.tune("examples/tuning")
    >>> best.select("max_bytes", "NCCL_PROTO").rows()
    [(4096, None), (1048576, 'LL'), (268435456, None)]
    """
    question = Question(by=as_list(by), baseline=baseline, in_place=in_place)
    tuning = read_tuning(source, question, **options)
    for remark in tuning.remarks:
        warnings.warn(remark, stacklevel=2)
    return tuning.table


def read_tuning(source: Perf, question: Question, **options: Unpack[ScanOptions]) -> Tuning:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return tuning_of(load(source, **options), question)
    results = read_results(Dataset.open(source, **options), COLUMNS, question.named)
    return tuning_of(results, question)


def tuning_of(results: Results, question: Question) -> Tuning:
    """Raises `InputError` unless there are variants to choose from."""
    field = field_of(results, _variant_columns(results, question), question.baseline or {})
    modes = field.results.modes()
    keys = [key for key in like_keys(modes) if key != "size_bytes"]
    time = "in_place_time_us" if question.in_place else "time_us"
    cells = _cells(with_modes(field.results.rows, modes), keys, time, list(field.variants))

    is_measured = field.default is not None and field.default.id in cells[VARIANT]
    default = field.default.id if field.default and is_measured else None
    if field.default and field.default.is_wrong:
        default = None
    cases: dict[tuple[object, ...], list[Case]] = {}
    unjudged = 0
    for case_keys, measured in _cases(cells, keys):
        entrants = {
            number: cell
            for number, cell in measured.items()
            if number == default or field.variants[number].fault is None
        }
        if entrants and (default is None or default in entrants):
            curve = tuple(case_keys[key] for key in keys)
            cases.setdefault(curve, []).append(Case(case_keys["size_bytes"], entrants))
        else:
            unjudged += 1
    every_case = [case for of_curve in cases.values() for case in of_curve]
    comparisons = sum(len(case.cells) - 1 for case in every_case)
    remarks = list(_remarks(field, default, every_case, unjudged))
    has_fault = any(variant.fault for variant in field.variants.values())
    if not every_case or (comparisons == 0 and not has_fault):
        reason = (
            "no two variants share a sound measurement of one collective, rank count, GPU model, "
            "way of launching, type and size"
        )
        raise InputError("; ".join([reason, *remarks]))

    judge = Judge(default=default, comparisons=max(comparisons, 1))
    curves = [
        Curve(dict(zip(keys, curve, strict=True)), judge.ranges(of_curve))
        for curve, of_curve in cases.items()
    ]
    return Tuning(field=field, judge=judge, keys=keys, curves=curves, cells=cells, remarks=remarks)


def _variant_columns(results: Results, question: Question) -> list[str]:
    if question.by:
        return question.named
    found = find_by(results, uses_any_label=question.uses_any_label)
    named = question.named
    if not (found or named):
        raise InputError(
            "found no variants: like runs differ in no label, and in no setting that their output "
            "shows; label the files, and say which label to choose by"
        )
    return found if set(named) <= set(found) else named


def _cells(
    rows: pl.LazyFrame, keys: Sequence[str], time: str, order: Sequence[int]
) -> pl.DataFrame:
    """The fields of a `Cell` for each case and variant, with the variants in this order."""
    cell = [*keys, "size_bytes", VARIANT]
    time_us = pl.col(time).cast(pl.Float64)
    places = pl.LazyFrame({VARIANT: order}, {VARIANT: pl.UInt64}).with_row_index("place")
    return (
        rows.filter(time_us > 0, time_us.is_finite(), pl.col("size_bytes") > 0)
        .filter(~pl.col("wrong_results"))
        .with_columns(pl.col("collective").cast(pl.String))
        .group_by(*cell, *LAUNCH)
        .agg(level=time_us.log().median())
        .group_by(cell)
        .agg(launches=pl.len(), level=pl.mean("level"), squares=pl.var("level", ddof=0) * pl.len())
        .join(places, VARIANT)
        .sort(*keys, "size_bytes", "place", nulls_last=True)
        .collect()
    )


def _cases(cells: pl.DataFrame, keys: Sequence[str]) -> Iterator[tuple[Keys, dict[int, Cell]]]:
    """Each case's keys with its size, and its cells by variant."""
    measured = pl.struct(VARIANT, "launches", "level", "squares").alias("cells")
    cases = cells.group_by(*keys, "size_bytes", maintain_order=True).agg(measured)
    for row in cases.iter_rows(named=True):
        of_case = row.pop("cells")
        yield row, {cell.pop(VARIANT): Cell(**cell) for cell in of_case}


def _remarks(
    field: Field, default: int | None, cases: Sequence[Case], unjudged: int
) -> Iterator[str]:
    yield from field.remarks
    for fault in ("wrong results", "failed launches"):
        names = [
            variant.name
            for variant in field.variants.values()
            if variant.fault == fault and variant.id != default
        ]
        if names:
            yield f"{listed(names)} had {fault}, and cannot win"
    if default is not None and field.variants[default].fault:
        yield "the default had failed launches; `polars-nccl check` may say why"
    if field.default and default is None and not field.default.fault:
        yield "the default measured nothing, so no gain can be given"
    if unjudged:
        lacking = "no sound variant" if default is None else "not the default"
        yield f"left out {counted(unjudged, 'size')}, which other variants measured but {lacking}"
    if any(case.freedom == 0 and len(case.cells) > 1 for case in cases):
        yield "one launch of each variant cannot tell a gain from noise; run three or more"
    if field.results.tables and (mixed := circumstances.mixtures(field.results, field.by)):
        yield f"some variants mix runs that differ in {listed(mixed)}; tune those apart"
