"""Turns `where` into the rows that it keeps, and refuses one that keeps nothing.

A condition names a label or `file`, a fact of a launch such as `gpu`, or a column of `perf` such
as `size_bytes`. Several values of one name are alternatives, and different names must all hold.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from polars_nccl._base.errors import InputError
from polars_nccl._base.lazy import pl
from polars_nccl._base.text import listed
from polars_nccl._data.labels import has_value, resolve
from polars_nccl._data.launches import (
    LAUNCH,
    SETTING_COLUMNS,
    is_setting,
    same_spelling,
    settings_of,
    with_settings,
)
from polars_nccl._data.schemas import Wanted, empty_table, merged

Where = Mapping[str, object]
Conditions = Mapping[str, Sequence[object]]
"""For each column, the values that it may have."""
Reader = Callable[[Wanted], Mapping[str, "pl.DataFrame"]]

_VALUES_SHOWN = 20


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The rows that a `where` keeps."""

    names: Collection[str]
    """The columns that it names."""
    by_label: pl.Expr
    """Holds for the kept rows of any table."""
    launches: pl.DataFrame | None = None
    """The kept launches, if it names more than labels."""
    by_measurement: pl.Expr | None = None
    """Holds for the kept rows of `perf`, if it names a column that differs within a launch."""

    def apply(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """Keeps whole launches, so that a wrong result at another size still shows."""
        frame = frame.filter(self.by_label)
        if self.launches is None:
            return frame
        frame = frame.join(self.launches.lazy(), "file_id", "semi", maintain_order="left")
        if "test" not in frame.collect_schema():
            return frame
        is_kept = pl.struct(LAUNCH).is_in(self.launches.to_struct().implode())
        return frame.filter(is_kept | pl.col("test").is_null())

    def measurements(self, perf: pl.LazyFrame) -> pl.LazyFrame:
        """Narrows the kept launches' `perf` rows to the named sizes, types and so on."""
        return perf if self.by_measurement is None else perf.filter(self.by_measurement)


def select(where: Where, labels: Sequence[str], read: Reader) -> Selection:
    """Resolves `where` against a source with these labels, whose tables `read` gives."""
    own = ["file", *labels]
    facts = [*_columns("tests"), "modified_at", *filter(is_setting, where)]
    known = list(dict.fromkeys([*own, *facts, *_columns("perf")]))
    conditions = {resolve(name, known): _alternatives(value) for name, value in where.items()}
    of_labels = {name: values for name, values in conditions.items() if name in own}
    by_label = _all_hold(of_labels, dict.fromkeys(own, pl.String()))
    if len(of_labels) == len(conditions):
        _matching(_labelled(read, own), conditions)
        return Selection(names=conditions, by_label=by_label)

    of_rows = {name: values for name, values in conditions.items() if name not in (*own, *facts)}
    candidates = _launch_facts(read, [name for name in conditions if name not in own], of_rows)
    kept = _matching(candidates, conditions)
    by_measurement = _all_hold(of_rows, kept.schema, same_spelling()) if of_rows else None
    return Selection(
        names=conditions,
        by_label=by_label,
        launches=kept.select(LAUNCH).unique(),
        by_measurement=by_measurement,
    )


def _columns(table: str) -> list[str]:
    return empty_table(table).columns


def _alternatives(value: object) -> list[object]:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return [value]


def _labelled(read: Reader, columns: Sequence[str]) -> pl.DataFrame:
    """The labels of recognised files and of launches, which a log that grew may have apart."""
    tables = read({"files": [*columns, "kind"], "tests": columns, "problems": columns})
    labelled = [tables["files"].drop_nulls("kind"), tables["tests"], tables["problems"]]
    return pl.concat(frame.select(columns) for frame in labelled).unique()


def _launch_facts(read: Reader, names: Sequence[str], of_rows: Collection[str]) -> pl.DataFrame:
    """A row for each launch, or for each of its measurements if some of their columns are named."""
    wanted = merged(SETTING_COLUMNS, {"tests": None, "files": ["file_id", "modified_at"]})
    if of_rows:
        wanted["perf"] = [*LAUNCH, "collective", "dtype", "redop", *of_rows]
    tables = {name: frame.lazy() for name, frame in read(wanted).items()}
    times = tables["files"].select("file_id", "modified_at")
    launches = tables["tests"].join(times, "file_id", "left")
    settings = [name for name in names if is_setting(name)]
    launches = with_settings(launches, settings_of(tables), settings)
    if of_rows:
        rows = tables["perf"].with_columns(**same_spelling()).select(*LAUNCH, *of_rows)
        launches = launches.join(rows.unique(), LAUNCH)
    return launches.collect()


def _all_hold(
    conditions: Conditions,
    schema: Mapping[str, pl.DataType],
    cells: Mapping[str, pl.Expr] | None = None,
) -> pl.Expr:
    """`cells` stand in for the columns of their names."""
    tests = [pl.lit(value=True)]
    for name, values in conditions.items():
        cell = (cells or {}).get(name, pl.col(name))
        tests.append(has_value(cell, schema[name], values))
    return pl.all_horizontal(tests)


def _matching(candidates: pl.DataFrame, conditions: Conditions) -> pl.DataFrame:
    """The rows that meet all conditions. If one leaves none, says what it could have been."""
    met: list[str] = []
    for name, values in conditions.items():
        kept = candidates.filter(has_value(pl.col(name), candidates.schema[name], values))
        condition = f"{name}={' or '.join(map(str, values))}"
        if kept.is_empty():
            wanted = " and ".join([*met, condition])
            among = f"with {' and '.join(met)}, " if met else ""
            raise InputError(f"nothing has {wanted}; {among}{_present(candidates[name])}")
        met.append(condition)
        candidates = kept
    return candidates


def _present(column: pl.Series) -> str:
    values = column.explode(empty_as_null=False) if column.dtype == pl.List else column
    values = values.drop_nulls().unique().sort()
    if values.is_empty():
        return f"no run shows a value of {column.name}"
    return f"the values of {column.name} are {listed(values, _VALUES_SHOWN)}"
