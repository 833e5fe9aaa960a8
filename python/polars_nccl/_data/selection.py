"""Turns `where` into the rows that it keeps, and refuses one that keeps nothing.

A condition names a label or `file`, a fact of a launch such as `gpu`, or a column of `perf` such
as `size_bytes`. Several values of one name are alternatives, and different names must all hold.
The labels of raw files are known from their paths, so those that they rule out are never opened.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from polars_nccl import _native
from polars_nccl._base.errors import InputError
from polars_nccl._base.lazy import pl
from polars_nccl._base.text import counted, listed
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
Reader = Callable[[_native.Sources, Wanted], Mapping[str, "pl.DataFrame"]]
"""Gives tables of these raw files and of all the source's archives."""

_VALUES_SHOWN = 20

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The rows that a `where` keeps."""

    names: Collection[str]
    """The columns that it names."""
    files: _native.Sources
    """The raw files that its labels leave to be read."""
    by_label: pl.Expr
    """Holds for the kept rows of any table."""
    launches: pl.DataFrame | None = None
    """The kept launches, sorted, if it names more than labels."""
    by_measurement: pl.Expr | None = None
    """Holds for the kept rows of `perf`, if it names a column that differs within a launch."""

    def of_files(self, file_ids: pl.Series) -> Selection:
        """One that does the same to the rows of these files, and knows no others."""
        if self.launches is None:
            return self
        return replace(self, launches=self.launches[places_of(file_ids, self.launches["file_id"])])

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


def places_of(values: pl.Series, in_order: pl.Series) -> pl.Series:
    """Every place at which a sorted series has one of the values."""
    starts = in_order.search_sorted(values, "left")
    ends = in_order.search_sorted(values, "right")
    return pl.int_ranges(starts, ends, eager=True).explode(empty_as_null=False)


def select(where: Where, labels: Sequence[str], files: _native.Sources, read: Reader) -> Selection:
    """Resolves `where` against a source with these labels and raw files."""
    own = ["file", *labels]
    facts = [*_columns("tests"), "modified_at", *filter(is_setting, where)]
    known = list(dict.fromkeys([*own, *facts, *_columns("perf")]))
    conditions = {resolve(name, known): _alternatives(value) for name, value in where.items()}
    of_labels = {name: values for name, values in conditions.items() if name in own}
    of_rows = {name: values for name, values in conditions.items() if name not in (*own, *facts)}
    other_names = [name for name in conditions if name not in own]
    by_label = _all_hold(of_labels, dict.fromkeys(own, pl.String()))
    chosen = _files_with(by_label, own, files) if of_labels else files

    def matches(among: _native.Sources) -> pl.DataFrame:
        if other_names:
            return _matching(_launch_facts(read, among, other_names, of_rows), conditions)
        return _matching(_labelled(read, among, own), conditions)

    def checked_matches() -> pl.DataFrame:
        if chosen.file_count < files.file_count:
            # The message lists the values that there are, so it must come from all the files.
            with suppress(InputError):
                return matches(chosen)
        return matches(files)

    if not other_names:
        if not chosen.any_recognised():
            checked_matches()
        return Selection(names=conditions, files=chosen, by_label=by_label)

    kept = checked_matches()
    by_measurement = _all_hold(of_rows, kept.schema, same_spelling()) if of_rows else None
    return Selection(
        names=conditions,
        files=chosen,
        by_label=by_label,
        launches=kept.select(LAUNCH).unique().sort(LAUNCH),
        by_measurement=by_measurement,
    )


def _files_with(by_label: pl.Expr, names: Sequence[str], files: _native.Sources) -> _native.Sources:
    """The raw files whose labels meet a condition on these columns. None of them is opened."""
    listing = pl.DataFrame(files.listing())
    # Only archives have these.
    absent = [name for name in names if name not in listing.columns]
    listing = listing.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
    chosen = files.only(listing.filter(by_label)["file_id"].to_list())
    if skipped := files.file_count - chosen.file_count:
        _logger.debug("skipped %s: `where` asks for other labels", counted(skipped, "file"))
    return chosen


def _columns(table: str) -> list[str]:
    return empty_table(table).columns


def _alternatives(value: object) -> list[object]:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return [value]


def _labelled(read: Reader, files: _native.Sources, columns: Sequence[str]) -> pl.DataFrame:
    """The labels of recognised files and of launches, which a log that grew may have apart."""
    tables = read(files, {"files": [*columns, "kind"], "tests": columns, "problems": columns})
    labelled = [tables["files"].drop_nulls("kind"), tables["tests"], tables["problems"]]
    return pl.concat(frame.select(columns) for frame in labelled).unique()


def _launch_facts(
    read: Reader, files: _native.Sources, names: Sequence[str], of_rows: Collection[str]
) -> pl.DataFrame:
    """A row for each launch, or for each of its measurements if some of their columns are named."""
    wanted = merged(SETTING_COLUMNS, {"tests": None, "files": ["file_id", "modified_at"]})
    if of_rows:
        wanted["perf"] = [*LAUNCH, "collective", "dtype", "redop", *of_rows]
    tables = {name: frame.lazy() for name, frame in read(files, wanted).items()}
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
