"""The order of dates and numbers as people spell them."""

from datetime import datetime, timedelta

import polars as pl
import pytest

import polars_nccl as pn
from polars_nccl._trend.order import nights_of

DAYS = [datetime(2025, 12, 20, 14, 5) + timedelta(3 * number) for number in range(20)]
FORMATS = [
    *("%Y-%m-%d", "%Y%m%d", "%Y_%m_%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%m-%d-%y", "%d.%m.%y"),
    *("%d%m%Y", "%m%d%Y", "%y%m%d", "%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%d%b%Y", "%Y-%b-%d"),
    *("%Y%m%d-%H%M%S", "%Y-%m-%d-%H-%M-%S", "%Y-%m-%dT%H:%M:%S+01:00", "%Y%m%dT%H%M%SZ"),
    *("%a %b %d %H:%M:%S UTC %Y", "%m/%d/%Y %I:%M %p", "run-%d-%m-%Y", "%d%m%y"),
]


def ordered(texts):
    return nights_of(pl.Series("date", texts[::-1]))["at"].to_list()


@pytest.mark.parametrize("spelling", FORMATS)
def test_dates(spelling):
    texts = [day.strftime(spelling) for day in DAYS]
    assert ordered(texts) == texts


@pytest.mark.parametrize(
    "texts",
    [
        ["-1", "2", "9", "10", "100"],
        ["202511", "202512", "202601"],
        ["0.25", "0.5", "10"],
        ["build9", "build10"],
        ["2.9.6", "2.10.21", "2.11.15", "2.21.5"],
        ["2025-W52", "2026-W1", "2026-W13"],
        ["Dec 2025", "Jan 2026", "Feb 2026"],
        ["2026-1-9", "2026-01-10", "11 Jan 2026", "20260112"],
        ["02/01/2026", "13/01/2026", "01/02/2026"],
    ],
)
def test_other_values(texts):
    assert ordered(texts) == texts


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/02/2026", "02/01/2026"], "'01/02/2026' may be 2026-02-01 or 2026-01-02"),
        (["13/01/2026", "01/14/2026"], "not all dates in one spelling"),
        (["2026-01-01", "latest"], "found 'latest'"),
        (["red", "green"], "cannot order"),
    ],
)
def test_what_has_no_certain_order_is_refused(texts, message):
    with pytest.raises(pn.InputError, match=message):
        ordered(texts)


def test_midnight_parts_no_night():
    start = datetime(2026, 1, 1, 23)
    times = [start + timedelta(days=day, hours=hour) for day in range(6) for hour in range(3)]
    expected = [day for day in range(6) for _ in range(3)]
    for values in (times, [time.isoformat() for time in times]):
        assert nights_of(pl.Series(values))["night"].to_list() == expected
