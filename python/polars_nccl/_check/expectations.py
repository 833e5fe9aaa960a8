"""A user's acceptance rules: reads them from TOML, and tries them on tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Annotated

import msgspec
import polars as pl

from polars_nccl import _native
from polars_nccl._base.config import Section, convert, only_keys, read_toml
from polars_nccl._base.errors import InputError
from polars_nccl._base.storage import Location, Storage
from polars_nccl._base.text import counted
from polars_nccl._check import synthetic
from polars_nccl._check.rule import Example, Hit, Impact, Party, Rule, Tier, detects
from polars_nccl._data.labels import resolve
from polars_nccl._data.schemas import empty_table
from polars_nccl._data.stages import NO_PROBE
from polars_nccl._jobs.records import Place, records_of

_Conditions = Annotated[
    dict[str, object], msgspec.Meta(description="a table like { column = value }")
]


class Expectation(Section, frozen=True):
    """One `[[expect]]` section. `docs/check.md` describes the keys."""

    name: Annotated[str, msgspec.Meta(description="a text")] = ""
    table: Annotated[str, msgspec.Meta(description='the name of a table, like "perf"')] = ""
    where: _Conditions = msgspec.field(default_factory=dict)
    equal: _Conditions = msgspec.field(default_factory=dict)
    min: _Conditions = msgspec.field(default_factory=dict)
    max: _Conditions = msgspec.field(default_factory=dict)
    rows: object = None


@dataclass(frozen=True)
class Trial:
    """An expectation, and the whole table that it is about."""

    expectation: Expectation
    table: pl.DataFrame


@dataclass(frozen=True, kw_only=True, eq=False)
class _Miss(Place):
    """The first row of a file that fails a demand."""

    value: object
    count: int
    """Of all such rows in the file."""
    host: str | None = None
    rank: int | None = None


def read(path: Location, storage: Storage) -> list[Expectation]:
    return parse(only_keys(read_toml(path, storage), ["expect"], str(path)).get("expect"))


def parse(sections: object) -> list[Expectation]:
    """Takes the value of a TOML file's key `expect`."""
    if not isinstance(sections, list) or not sections:
        raise InputError("expected at least one [[expect]] section, with two brackets")
    expectations = []
    for number, section in enumerate(sections, 1):
        place = f"[[expect]] number {number}"
        expectation = convert(section, Expectation, place)
        if expectation.table not in _native.table_names():
            raise InputError(f"{place} needs a table, one of {', '.join(_native.table_names())}")
        expectations.append(msgspec.structs.replace(expectation, name=expectation.name or place))
    return expectations


def rehearse(expectation: Expectation, labels: Sequence[str]) -> None:
    """Raises what a misspelt column or a wrong value would raise later, on real rows."""
    table = empty_table(expectation.table)
    nulls = {label: pl.lit(None, pl.String) for label in labels if label not in table}
    list(expectation_failed.detect(Trial(expectation, table.with_columns(**nulls))))


@detects(
    Rule(
        code="expectation_failed",
        tier=Tier.VERDICT,
        impact=Impact.FAILS,
        what="One of your own acceptance rules was missed. The row's host is blamed, or else its "
        "launch's hosts are the candidates.",
        needs="`--expect FILE`, with [expectations](check.md#expectations).",
        advice="Look at the rows with `polars-nccl sql`; mend the machine, or the rule.",
    ),
    Example(
        files={
            "job.log": synthetic.info(0, "NCCL version 2.18.3+cuda12.2"),
            "expect.toml": '[[expect]]\nname = "recent"\ntable = "banners"\n'
            'min = { nccl_version = "2.27" }\n',
        },
        message="recent: nccl_version is 2.18.3, expected at least 2.27",
    ),
)
def expectation_failed(trial: Trial) -> Iterator[Hit]:
    expectation, rows = trial.expectation, trial.table
    if expectation.table == "perf" and "stage" in rows and "stage" not in expectation.where:
        rows = rows.filter(NO_PROBE)
    for name, wanted in expectation.where.items():
        rows = rows.filter(_holds(_column(name, rows), wanted))

    wanted_rows = {"min": 1} if expectation.rows is None else expectation.rows
    height = pl.Series("rows", [rows.height], pl.Int64)
    if not height.to_frame().select(_holds(height, wanted_rows)).item():
        text = f"{counted(rows.height, 'row')} of {expectation.table} matched"
        if expectation.rows is not None:
            text += f", not {_in_words(wanted_rows)}"
        yield Hit(at=None, message=f"{expectation.name}: {text}")

    demands = list(expectation.equal.items())
    demands += [(name, {"min": bound}) for name, bound in expectation.min.items()]
    demands += [(name, {"max": bound}) for name, bound in expectation.max.items()]
    for name, wanted in demands:
        for miss in _misses(rows, _column(name, rows), wanted):
            text = f"{name} is {miss.value}, expected {_in_words(wanted)}"
            if miss.count > 1:
                text += f" ({miss.count} such rows)"
            blamed = [Party(miss.host, miss.rank)] if miss.host else []
            yield Hit(at=miss, message=f"{expectation.name}: {text}", blamed=blamed)


def _column(name: str, rows: pl.DataFrame) -> pl.Series:
    return rows[name if name in rows else resolve(name, rows.columns)]


def _misses(rows: pl.DataFrame, column: pl.Series, wanted: object) -> list[_Miss]:
    place = [name for name in ("file", "file_id", "line", "test", "host", "rank") if name in rows]
    failing = rows.filter(~_holds(column, wanted)).select(
        *place, value=pl.col(column.name), count=pl.len().over("file_id")
    )
    return records_of(_Miss, failing.filter(pl.col("file_id").is_first_distinct()))


def _holds(column: pl.Series, wanted: object) -> pl.Expr:
    """`wanted` is a value, a list of alternatives, or a range. Null meets nothing."""
    cell = pl.col(column.name)
    if column.dtype == pl.Categorical:
        cell = cell.cast(pl.String)
    if isinstance(wanted, Mapping):
        return _is_within(cell, column, wanted)
    if isinstance(wanted, list) and not column.dtype.is_nested():
        return pl.any_horizontal(pl.lit(value=False), *(_holds(column, one) for one in wanted))
    if column.dtype == pl.List(pl.String) and not isinstance(wanted, list):
        return cell.list.contains(str(wanted)).fill_null(value=False)
    return cell.eq_missing(_literal(column, wanted))


def _is_within(cell: pl.Expr, column: pl.Series, limits: object) -> pl.Expr:
    ends = only_keys(limits, ["min", "max"], f"the range of {column.name}")
    if column.dtype.is_nested():
        raise InputError(f"{column.name} holds lists, which have no min or max")
    bounds = {end: _literal(column, bound) for end, bound in ends.items()}
    if column.dtype in (pl.String, pl.Categorical):
        cell = _in_number_order(cell)
        bounds = {end: _in_number_order(bound) for end, bound in bounds.items()}
    tests = [cell >= bound if end == "min" else cell <= bound for end, bound in bounds.items()]
    is_known = cell.is_not_nan() if column.dtype.is_float() else cell.is_not_null()
    return pl.all_horizontal(is_known, *tests).fill_null(value=False)


def _in_number_order(text: pl.Expr) -> pl.Expr:
    """Pads numbers, so that version 2.9 comes before 2.28."""
    return text.str.replace_all(r"\d+", "000000000$0").str.replace_all(r"0*(\d{10})", "$1")


def _literal(column: pl.Series, value: object) -> pl.Expr:
    """A TOML value as the column holds it."""
    name, dtype = column.name, column.dtype
    if dtype in (pl.String, pl.Categorical):
        return pl.lit(str(value))
    if dtype.is_numeric() and (isinstance(value, bool) or not isinstance(value, int | float)):
        raise InputError(f"the values of {name} must be numbers, not {value!r}")
    if dtype == pl.Boolean and not isinstance(value, bool):
        raise InputError(f"the values of {name} must be true or false, not {value!r}")
    if isinstance(dtype, pl.Datetime):
        if not isinstance(value, date):
            raise InputError(f"the values of {name} must be dates, unquoted, not {value!r}")
        return pl.lit(value).cast(dtype)
    try:
        if dtype.is_nested():
            return pl.lit(pl.Series([value], dtype=dtype)).first()
        return pl.lit(value)
    except (TypeError, pl.exceptions.PolarsError):
        raise InputError(f"{name} holds {dtype}, not {value!r}") from None


def _in_words(wanted: object) -> str:
    if not isinstance(wanted, Mapping):
        return str(wanted)
    words = {"min": "at least", "max": "at most"}
    return " and ".join(f"{words[end]} {bound}" for end, bound in wanted.items())
