"""Puts the values of a label or column in order, and groups them into nights.

A *night* is one point of a history: the launches with one value, or those of one day.
"""

import re
from collections.abc import Sequence
from datetime import datetime

import numpy as np
import polars as pl

from polars_nccl._base.errors import InputError
from polars_nccl._base.text import listed
from polars_nccl._trend import dates
from polars_nccl._trend.cuts import FEWEST_NIGHTS

_DAY_S = 86_400
_NUMBER = r"[0-9]{1,18}"
# In a version and in a year with its week, the first number counts most.
_COUNTS_FROM_THE_LEFT = re.compile(r"\D*(\d+\.\d+\.\d{1,3}(?!\d).*|\d+\.\d+|\d{4}\W?[wWqQ]\d+)")


def nights_of(values: pl.Series) -> pl.DataFrame:
    """Each distinct `value`, in order, with the number of its `night` and its spelling, `at`."""
    distinct = values.drop_nulls().unique().sort()
    spelt = distinct.cast(pl.String)
    if distinct.dtype == pl.Datetime:
        spelt = distinct.dt.to_string("%Y-%m-%d %H:%M:%S")
        places = _days(distinct)
    elif distinct.dtype.is_numeric() or distinct.dtype == pl.Date or distinct.is_empty():
        places = distinct.to_physical()
    else:
        places = _places(spelt.str.strip_chars(), values.name)
    nights = pl.DataFrame({"value": distinct, "at": spelt, "place": places})
    nights = nights.sort("place", maintain_order=True)
    if places.dtype == pl.Datetime:
        # Launches that each bear their own time still share their night's luck.
        days = _days(nights["place"])
        if days.n_unique() >= FEWEST_NIGHTS:
            nights = nights.with_columns(place=days)
    return nights.select("value", "at", night=pl.col("place").rle_id().cast(pl.Int64))


def _days(moments: pl.Series) -> pl.Series:
    """Numbers the days. One begins in the longest pause, so that midnight parts no night's runs."""
    seconds = moments.dt.epoch("s").to_numpy()
    if len(seconds) == 0:
        return pl.Series(seconds)
    times_of_day = np.unique(seconds % _DAY_S)
    pauses = np.diff(times_of_day, prepend=times_of_day[-1] - _DAY_S)
    return pl.Series((seconds - times_of_day[pauses.argmax()]) // _DAY_S)


def _places(texts: pl.Series, name: str) -> pl.Series:
    """Dates or numbers that sort as the texts were meant to."""
    spellings = [dates.take_apart(text) for text in texts]
    readings = [[dates.read(own, layout) for own in spellings] for layout in dates.LAYOUTS]
    fitting = [pl.Series(moments) for moments in readings if None not in moments]
    if fitting and len({own.other_words for own in spellings}) == 1:
        _require_one_order(texts, fitting, name)
        return fitting[0]
    for dtype in (pl.Int64, pl.Float64):
        numbers = texts.cast(dtype, strict=False)
        if numbers.is_finite().fill_null(value=False).all():
            return numbers
    if _are_numbered_alike(texts):
        parts = texts.str.extract_all(_NUMBER).list.eval(pl.element().str.zfill(18))
        return parts.list.join("").rank("dense")
    raise InputError(
        f"{name} cannot order the runs: its values are not all dates in one spelling, or all "
        f"numbers; found {listed(map(repr, _odd_ones_first(texts, readings)), 4)}"
    )


def _require_one_order(texts: pl.Series, readings: Sequence[pl.Series], name: str) -> None:
    first, *others = readings
    for other in others:
        if not first.rank("dense").equals(other.rank("dense")):
            place = (first != other).arg_true()[0]
            raise InputError(
                f"{name} is ambiguous: {texts[place]!r} may be {first[place]:%Y-%m-%d} or "
                f"{other[place]:%Y-%m-%d}, and no other value settles it; write the year first"
            )


def _are_numbered_alike(texts: pl.Series) -> bool:
    """Whether they are like `build9` and `build10`, or versions."""
    if texts.str.replace_all(_NUMBER, "0").n_unique() > 1:
        return False
    numbers = texts.str.extract_all(_NUMBER).to_list()
    varying = [column for column in zip(*numbers, strict=True) if len(set(column)) > 1]
    return len(varying) <= 1 or all(map(_COUNTS_FROM_THE_LEFT.fullmatch, texts))


def _odd_ones_first(texts: pl.Series, readings: Sequence[list[datetime | None]]) -> list[str]:
    best = min(readings, key=lambda moments: moments.count(None))
    is_date = pl.Series([moment is not None for moment in best])
    is_read = is_date | texts.cast(pl.Float64, strict=False).is_not_null()
    return [*texts.filter(~is_read), *texts.filter(is_read)]
