"""Sorts launches into variants, and finds the default and those that cannot be trusted."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_nccl._base.errors import InputError
from polars_nccl._base.text import counted, listed
from polars_nccl._data.labels import resolve, resolve_all
from polars_nccl._data.launches import LAUNCH, is_setting, settings_of, with_settings
from polars_nccl._data.schemas import empty_table
from polars_nccl._perf.results import FACTS, MODES, Results, launch_keys, like_keys

VARIANT = "variant id"
"""The column that tells a row's variant. No label holds a blank."""
UNSET = ("", "default", "baseline", "auto", "unset", "none")
"""The values of a label that say that nothing was chosen."""

# In a baseline, these stand for no value at all.
_ABSENT = (None, "", "unset")
# These differ between any two launches, or only say what to log.
_BOOKKEEPING = "HOSTID|COMM_ID|DEBUG|DUMP_FILE|RAS_ADDR"
_COUNTER = re.compile(
    r"(label_)?(r|rep|repeat|replicate|run|trial|iter|iteration|launch|seed|job|stage|night|day"
    r"|date|time|timestamp)(_?id)?",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class Variant:
    """The launches that agree in the `by` columns."""

    id: int
    values: Mapping[str, object]
    """In the `by` columns."""
    settings: Mapping[str, frozenset[str]]
    """The values that its launches show for each environment variable."""
    has_failed: bool
    is_wrong: bool

    @property
    def name(self) -> str:
        given = {name: value for name, value in self.values.items() if value is not None}
        if not given:
            return "default"
        if list(self.values) == ["variant"]:
            return str(given["variant"])
        return " ".join(f"{name}={value}" for name, value in given.items())

    @property
    def fault(self) -> str | None:
        """Why it cannot win."""
        if self.is_wrong:
            return "wrong results"
        return "failed launches" if self.has_failed else None


@dataclass(frozen=True, kw_only=True)
class Field:
    """All the variants of a source."""

    by: Sequence[str]
    results: Results
    """Its rows have the `by` columns and `VARIANT`."""
    variants: Mapping[int, Variant]
    default: Variant | None
    remarks: Sequence[str]


def find_by(results: Results, *, uses_any_label: bool) -> list[str]:
    """A sweep's label; or else the settings, or else the labels, in which like tests differ."""
    schema = results.rows.collect_schema()
    if "variant" in schema and _differing(results.rows, ["variant"]):
        return ["variant"]
    built_in = {"file", *FACTS, *results.modes(), *empty_table("perf").columns}
    texts = [name for name, dtype in schema.items() if dtype == pl.String and name not in built_in]
    labels = _differing(results.rows, [name for name in texts if not _COUNTER.fullmatch(name)])
    labels = list(filter(is_setting, labels)) or (labels if uses_any_label else [])
    if not results.tables:
        return labels
    shown = _settings(results).select(pl.col("setting").unique()).collect().to_series()
    names = sorted(filter(is_setting, shown))
    showing = _with_settings(results, names).launches.filter(_shows_settings(results))
    settings = _differing(showing, names)
    if settings and labels:
        # A few debug runs beside a labelled experiment are not the experiment.
        labelled = results.launches.filter(pl.any_horizontal(pl.col(labels).is_not_null()))
        if labelled.select(LAUNCH).collect().height > showing.select(LAUNCH).collect().height:
            return labels
    return settings or labels


def _differing(frame: pl.LazyFrame, names: Sequence[str]) -> list[str]:
    if not names:
        return []
    test = pl.struct(launch_keys([])).hash().alias("test id")
    counts = frame.group_by(test).agg(pl.col(names).n_unique()).collect()
    return [name for name in names if (counts[name] > 1).any()]


def field_of(results: Results, named: Sequence[str], baseline: Mapping[str, object]) -> Field:
    """`baseline` chooses the default, which is otherwise looked for."""
    remarks = []
    logged = _logged(results, named)
    results = _with_settings(results, logged)
    by = list(dict.fromkeys(resolve_all(named, results.rows.collect_schema().names())))
    for name in by:
        if name in like_keys([*MODES, *results.modes()]):
            raise InputError(f"runs that differ in {name} are unlike tests, and not variants")

    has_value = pl.any_horizontal(pl.col(by).is_not_null())
    # An absent value means "not set" only for a setting, and only where it would have shown.
    takes_unknown = any(value in _ABSENT for value in baseline.values())
    needs_label = not takes_unknown and not any(map(is_setting, by))
    if needs_label or (logged and not takes_unknown):
        is_known = has_value if needs_label else has_value | _shows_settings(results)
        known = replace(
            results,
            rows=results.rows.filter(is_known),
            launches=_launches(results, by).filter(is_known),
        )
        if unknown := _count(results, by) - _count(known, by):
            remarks.append(
                f"left out {counted(unknown, 'run')} whose {by[0]} is unknown; "
                f"the baseline {by[0]}=unset would take such runs as the default"
            )
            results = known

    results = replace(results, rows=results.rows.with_columns(_id(by)))
    endings = _endings(results, by)
    variants = _variants(results, endings.filter(has_value) if needs_label else endings, by)
    if len(variants) < 2:
        reason = f"the runs do not differ in {', '.join(by)}, so there is nothing to choose from"
        raise InputError("; ".join([reason, *remarks]))
    default: Variant | None
    if baseline:
        default = _named_default(list(variants.values()), baseline, by)
    else:
        default = _evident_default(results, variants, by)
    return Field(by=by, results=results, variants=variants, default=default, remarks=remarks)


def _id(by: Sequence[str]) -> pl.Expr:
    return pl.struct(by).hash().alias(VARIANT)


def _count(results: Results, by: Sequence[str]) -> int:
    return _launches(results, by).select(*LAUNCH, _id(by)).unique().collect().height


def _logged(results: Results, named: Sequence[str]) -> list[str]:
    """The names that stand for settings in the runs' output, and not for labels."""
    if not results.tables:
        return []
    labels = results.tables["commands"].collect_schema()
    return [name for name in dict.fromkeys(named) if is_setting(name) and name not in labels]


def _settings(results: Results) -> pl.LazyFrame:
    settings = settings_of({**results.tables, "tests": results.launches})
    return settings.filter(~pl.col("setting").str.contains(_BOOKKEEPING))


def _with_settings(results: Results, names: Sequence[str]) -> Results:
    absent = [name for name in names if name not in results.launches.collect_schema()]
    if not absent:
        return results
    settings = settings_of({**results.tables, "tests": results.launches})
    launches = with_settings(results.launches, settings, absent)
    rows = results.rows.join(launches.select(*LAUNCH, *absent), LAUNCH, "left")
    return replace(results, rows=rows, launches=launches)


def _shows_settings(results: Results) -> pl.Expr:
    """Whether a launch's output would show a setting. Only a debug log names the network."""
    recorded = results.tables["commands"].select("file_id").collect().to_series()
    is_telling = (
        pl.col("environment").is_not_null()
        | pl.col("network").is_not_null()
        | pl.col("file_id").is_in(recorded.implode())
    )
    parts = [results.launches.filter(is_telling), results.tables["settings"]]
    telling = pl.concat(part.select(pl.struct(LAUNCH).hash()) for part in parts).collect()
    return pl.struct(LAUNCH).hash().is_in(telling.to_series().implode())


def _launches(results: Results, by: Sequence[str]) -> pl.LazyFrame:
    """With the rowless ones, unless a `by` column is known only for rows."""
    is_of_launch = set(by) <= set(results.launches.collect_schema())
    return results.launches if is_of_launch else results.rows


def _endings(results: Results, by: Sequence[str]) -> pl.DataFrame:
    """The `by` columns of each launch, and whether it failed or gave wrong results."""
    has_failed = (pl.col("status") != "passed").fill_null(value=False)
    columns = [*by, "has failed", "is wrong"]
    launches = _launches(results, by).with_columns(pl.col("wrong_results").alias("is wrong"))
    if not results.tables:
        return launches.with_columns(has_failed.alias("has failed")).select(columns).collect()

    # A sweep's command can fail after a clean footer, or before the test prints a word.
    failed = _commands(results).filter(pl.col("exit_code").ne_missing(0) | pl.col("timed_out"))
    has_failed |= pl.col("file_id").is_in(failed["file_id"].implode())
    endings = launches.with_columns(has_failed.alias("has failed")).select(columns).collect()
    for name in _logged(results, by):
        value = pl.element().str.extract(f"^{name}=(.+)")
        failed = failed.with_columns(pl.col("environment").list.eval(value).list.max().alias(name))
    if not set(by) <= set(failed.columns):
        return endings
    marks = {"has failed": pl.lit(value=True), "is wrong": pl.lit(value=False)}
    return pl.concat([endings, failed.with_columns(**marks).select(columns)])


def _commands(results: Results) -> pl.DataFrame:
    """A sweep's launches, without the commands that it ran only for the record."""
    commands = results.tables["commands"].collect()
    if "stage" not in commands.columns:
        return commands
    return commands.filter(pl.col("stage").ne_missing("save"))


def _variants(results: Results, endings: pl.DataFrame, by: Sequence[str]) -> dict[int, Variant]:
    settings: dict[int, dict[str, frozenset[str]]] = {}
    if results.tables:
        launches = _launches(results, by).select(*LAUNCH, _id(by)).unique()
        shown = launches.join(_settings(results), LAUNCH).group_by(VARIANT, "setting")
        for variant, name, values in shown.agg(pl.col("value").unique()).collect().rows():
            settings.setdefault(variant, {})[name] = frozenset(values)
    groups = endings.group_by(_id(by)).agg(pl.first(*by), pl.any("has failed", "is wrong"))
    variants = [
        Variant(
            id=row[VARIANT],
            values={name: row[name] for name in by},
            settings=settings.get(row[VARIANT], {}),
            has_failed=row["has failed"],
            is_wrong=row["is wrong"],
        )
        for row in groups.iter_rows(named=True)
    ]
    return {variant.id: variant for variant in sorted(variants, key=lambda variant: variant.name)}


def _is_unset(value: object) -> bool:
    return value is None or str(value).lower() in UNSET


def _named_default(
    variants: Sequence[Variant], baseline: Mapping[str, object], by: Sequence[str]
) -> Variant:
    wanted = {resolve(name, by): value for name, value in baseline.items()}
    matches = [
        variant
        for variant in variants
        if all(_is_value(variant.values[name], value) for name, value in wanted.items())
    ]
    plain = [
        variant
        for variant in matches
        if all(_is_unset(variant.values[name]) for name in by if name not in wanted)
    ]
    if len(plain or matches) == 1:
        return (plain or matches)[0]
    asked = " and ".join(f"{name}={value}" for name, value in baseline.items())
    names = listed(variant.name for variant in matches or variants)
    if matches:
        raise InputError(f"the baseline {asked} fits several variants: {names}")
    raise InputError(f"no run has the baseline's {asked}; the variants are {names}")


def _is_value(value: object, wanted: object) -> bool:
    return wanted in _ABSENT if value is None else str(value) == str(wanted)


def _evident_default(
    results: Results, variants: Mapping[int, Variant], by: Sequence[str]
) -> Variant | None:
    """The variant that chooses nothing, or else the one with which a sweep began."""
    plain = [
        variant for variant in variants.values() if all(map(_is_unset, variant.values.values()))
    ]
    # Files that lack a label are a weaker sign than a label that says "default".
    named = [variant for variant in plain if None not in variant.values.values()]
    if len(named or plain) == 1:
        return (named or plain)[0]
    if results.tables and list(by) == ["variant"]:
        commands = _commands(results).drop_nulls("variant").sort("started_at")
        if not commands.is_empty():
            return variants.get(commands.select(_id(by)).item(0, 0))
    return None
