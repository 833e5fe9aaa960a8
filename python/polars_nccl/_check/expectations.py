"""A user's acceptance rules."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import polars as pl

from polars_nccl import _native
from polars_nccl._base.config import only_keys, read_toml
from polars_nccl._base.errors import InputError
from polars_nccl._base.storage import Location, Storage
from polars_nccl._base.text import counted
from polars_nccl._check.model import Finding
from polars_nccl._data.labels import resolve
from polars_nccl._data.stages import NO_PROBE


@dataclass(frozen=True, kw_only=True)
class Expectation:
    name: str
    table: str
    where: Mapping[str, Any] = field(default_factory=dict)
    equal: Mapping[str, Any] = field(default_factory=dict)
    min: Mapping[str, Any] = field(default_factory=dict)
    max: Mapping[str, Any] = field(default_factory=dict)
    rows: Any = None


def read(path: Location, storage: Storage) -> list[Expectation]:
    return parse(only_keys(read_toml(path, storage), ["expect"], str(path)).get("expect"))


def parse(entries: object) -> list[Expectation]:
    if not isinstance(entries, list) or not entries:
        raise InputError("expected at least one [[expect]] section, with two brackets")
    rules = []
    for number, entry in enumerate(entries, 1):
        what = f"[[expect]] number {number}"
        entry = only_keys(entry, list(Expectation.__annotations__), what)
        entry.setdefault("name", what)
        if entry.get("table") not in _native.table_names():
            raise InputError(f"{what} needs a table, one of {', '.join(_native.table_names())}")
        for key in ("where", "equal", "min", "max"):
            if not isinstance(entry.get(key, {}), Mapping):
                raise InputError(f"in {what}, {key} must look like {{ column = value }}")
        rules.append(Expectation(**entry))
    return rules


def _in_number_order(text: pl.Expr) -> pl.Expr:
    """Pads numbers, so that version 2.9 comes before 2.28."""
    return text.str.replace_all(r"\d+", "000000000$0").str.replace_all(r"0*(\d{10})", "$1")


def _value(column: str, dtype: pl.DataType, value: object) -> pl.Expr:
    """A TOML value as the column holds it."""
    if dtype in (pl.String, pl.Categorical):
        return pl.lit(str(value))
    if dtype.is_numeric() and (isinstance(value, bool) or not isinstance(value, int | float)):
        raise InputError(f"the values of {column} must be numbers, not {value!r}")
    if dtype == pl.Boolean and not isinstance(value, bool):
        raise InputError(f"the values of {column} must be true or false, not {value!r}")
    if isinstance(dtype, pl.Datetime):
        if not isinstance(value, date):
            raise InputError(f"the values of {column} must be dates, unquoted, not {value!r}")
        return pl.lit(value).cast(dtype)
    try:
        return (
            pl.lit(pl.Series([value], dtype=dtype)).first() if dtype.is_nested() else pl.lit(value)
        )
    except (TypeError, pl.exceptions.PolarsError):
        raise InputError(f"{column} holds {dtype}, not {value!r}") from None


def _holds(column: str, dtype: pl.DataType, wanted: object) -> pl.Expr:
    """A value, a list of alternatives, or a table of `min` and `max`. Null meets nothing."""
    cell = pl.col(column).cast(pl.String) if dtype == pl.Categorical else pl.col(column)
    if isinstance(wanted, Mapping):
        bounds = only_keys(wanted, ["min", "max"], f"the range of {column}")
        if dtype.is_nested():
            raise InputError(f"{column} holds lists, which have no min or max")
        ends = {end: _value(column, dtype, bound) for end, bound in bounds.items()}
        if dtype in (pl.String, pl.Categorical):
            cell, ends = _in_number_order(cell), {k: _in_number_order(v) for k, v in ends.items()}
        tests = [cell >= bound if end == "min" else cell <= bound for end, bound in ends.items()]
        known = cell.is_not_nan() if dtype.is_float() else cell.is_not_null()
        return pl.all_horizontal(known, *tests).fill_null(False)
    if isinstance(wanted, list) and not dtype.is_nested():
        return pl.any_horizontal(pl.lit(False), *(_holds(column, dtype, one) for one in wanted))
    if dtype == pl.List(pl.String) and not isinstance(wanted, list):
        return cell.list.contains(str(wanted)).fill_null(False)
    return cell.eq_missing(_value(column, dtype, wanted))


def _worded(wanted: object) -> str:
    if not isinstance(wanted, Mapping):
        return str(wanted)
    return " and ".join(
        f"at {'least' if end == 'min' else 'most'} {b}" for end, b in wanted.items()
    )


def rehearse(rule: Expectation, labels: Sequence[str]) -> None:
    """Raises what a misspelt column or a wrong value would raise later, on real rows."""
    table = pl.DataFrame(_native.empty_table(rule.table, []))
    unknown = {label: pl.lit(None, pl.String) for label in labels if label not in table}
    list(misses(rule, table.with_columns(**unknown).lazy()))


def misses(rule: Expectation, table: pl.LazyFrame) -> Iterator[Finding]:
    schema = table.collect_schema()

    def column(name: str) -> str:
        return name if name in schema else resolve(name, schema.names())

    def holds(name: str, wanted: object) -> pl.Expr:
        return _holds(column(name), schema[column(name)], wanted)

    def miss(evidence: dict[str, Any], text: str) -> Finding:
        advice = "Look at the rows with `polars-nccl sql`; mend the machine, or the rule."
        return Finding(
            "expectation_failed",
            "error",
            evidence,
            f"{rule.name}: {text}",
            advice,
            [evidence] * bool(evidence.get("host")),
        )

    if rule.table == "perf" and "stage" in schema and "stage" not in rule.where:
        table = table.filter(NO_PROBE)
    chosen = table.filter(pl.lit(True), *(holds(*item) for item in rule.where.items()))
    count = chosen.select(rows=pl.len().cast(pl.Int64))
    wanted = {"min": 1} if rule.rows is None else rule.rows
    if not count.select(_holds("rows", pl.Int64(), wanted)).collect().item():
        found = counted(count.collect().item(), "row")
        yield miss(
            {},
            f"{found} of {rule.table} matched"
            + ("" if rule.rows is None else f", not {_worded(wanted)}"),
        )
    demands = list(rule.equal.items())
    demands += [(name, {"min": value}) for name, value in rule.min.items()]
    demands += [(name, {"max": value}) for name, value in rule.max.items()]
    for name, value in demands:
        failing = chosen.filter(~holds(name, value)).with_columns(
            pl.len().over("file_id").alias(" n")
        )
        firsts = failing.filter(pl.col("file_id").is_first_distinct()).collect().to_dicts()
        for row in firsts:
            more = f" ({row[' n']} such rows)" if row[" n"] > 1 else ""
            yield miss(row, f"{name} is {row[column(name)]}, expected {_worded(value)}{more}")
