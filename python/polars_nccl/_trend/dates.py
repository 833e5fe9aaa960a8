"""Reads the dates that people put in the names of folders and files.

`01/02/2026` has two meanings, so a text is read once for each *layout*, the order of its year,
month and day. The caller keeps the layouts that fit all its texts.
"""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

LAYOUTS = ["ymd", "dmy", "mdy"]

_MONTHS = [
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
]
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, len(name))
}
_FILLER = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|at|t|z|utc|gmt")
_CLOCK = re.compile(
    r"(?<!\d)(?P<hour>\d\d?):(?P<minute>\d\d)(:(?P<second>\d\d(\.\d+)?))?\s*(?P<half>[ap]m)?"
    r"\s*((?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?|[a-z]{2,3}t\b)?"
)
_VERSION = re.compile(r"(?<![\d.])(\d\.\d\d?|\d\d\.\d)\.\d\d?(?!\d)")
_YEARS = range(1990, 2100)
# NCCL is from 2015, which tells many a day from a year of two digits.
_SHORT_YEARS = range(15, 70)


@dataclass(frozen=True, kw_only=True)
class Spelling:
    """A text, taken apart."""

    numbers: list[str]
    named_month: int | None
    clock: timedelta
    """The time of day, where it is written with colons."""
    other_words: tuple[str, ...]
    """Such as `run` in `run-2026-01-28`."""


def take_apart(text: str) -> Spelling:
    text = text.lower()
    clock = timedelta()
    if match := _CLOCK.search(text):
        clock = _time_of_day(match)
        text = text.replace(match[0], " ")
    words = re.findall(r"[^\W\d_]+", text)
    months = [_MONTH_NUMBERS[word] for word in words if word in _MONTH_NUMBERS]
    others = [word for word in words if word not in _MONTH_NUMBERS and not _FILLER.fullmatch(word)]
    return Spelling(
        numbers=[] if _VERSION.search(text) else re.findall(r"[0-9]+", text),
        named_month=months[0] if months else None,
        clock=clock,
        other_words=tuple(others),
    )


def _time_of_day(match: re.Match[str]) -> timedelta:
    hour = int(match["hour"])
    if match["half"]:
        hour %= 12
    if match["half"] == "pm":
        hour += 12
    time = timedelta(hours=hour, minutes=int(match["minute"]), seconds=float(match["second"] or 0))
    zone = timedelta(hours=int(match["zone_hours"] or 0), minutes=int(match["zone_minutes"] or 0))
    return time + zone if match["sign"] == "-" else time - zone


def read(spelling: Spelling, layout: str) -> datetime | None:
    """The moment that a text means in this layout, if any. A plain text means one in all."""
    numbers = spelling.numbers
    if not numbers:
        return None
    if spelling.named_month:
        numbers = _with_month(numbers, spelling.named_month, layout)
        layout = "ymd"
    elif len(numbers[0]) in (8, 10, 12, 14):
        digits = numbers[0]
        if _is_year(digits[:4]) and int(digits[4:6]) <= 12:
            date = [digits[:4], digits[4:6], digits[6:8]]
        else:
            date = [digits[:2], digits[2:4], digits[4:8]]
        numbers = [*date, *filter(None, [digits[8:]]), *numbers[1:]]
    elif len(numbers[0]) == 6:
        numbers = [*re.findall("..", numbers[0]), *numbers[1:]]
    elif len(numbers) == 2 and _is_year(numbers[0]):
        numbers = [*numbers, "1"]
    elif len(numbers) == 2 and _is_year(numbers[1]):
        numbers = [numbers[1], numbers[0], "1"]
    if len(numbers) < 3:
        return None
    if _is_year(numbers[0]):
        layout = "ymd"
    moment = _moment(dict(zip(layout, numbers, strict=False)), numbers[3:])
    return None if moment is None else moment + spelling.clock


def _is_year(digits: str) -> bool:
    return len(digits) == 4 and int(digits) in _YEARS


def _with_month(numbers: list[str], month: int, layout: str) -> list[str]:
    """The year, month and day, and the numbers that follow them."""
    first, *rest = numbers
    if not rest:
        return [first, str(month), "1"] if _is_year(first) else []
    second, *rest = rest
    if _is_year(first) or (layout == "ymd" and not _is_year(second)):
        return [first, str(month), second, *rest]
    return [second, str(month), first, *rest]


def _moment(fields: dict[str, str], time: list[str]) -> datetime | None:
    if _is_year(fields["y"]):
        year = int(fields["y"])
    elif len(fields["y"]) == 2 and int(fields["y"]) in _SHORT_YEARS:
        year = 2000 + int(fields["y"])
    else:
        return None
    digits = "".join(number.zfill(2) for number in time).ljust(6, "0")
    hour, minute, second = (int(digits[start : start + 2]) for start in (0, 2, 4))
    try:
        return datetime(year, int(fields["m"]), int(fields["d"]), hour, minute, second)
    except (ValueError, OverflowError):
        return None
