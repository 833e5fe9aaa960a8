import math
from datetime import timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polars_nccl as pn
from tests.support import RUNS

values = st.one_of(st.none(), st.floats(1e-3, 1e9), st.integers(1, 5).map(float))
rows = st.lists(st.tuples(st.integers(0, 3), values), max_size=60)


def by_numpy(column):
    sample = np.array([value for value in column if value is not None], dtype=float)
    if sample.size == 0:
        return {"median": None, "p95": None, "cv": None, "count": 0}
    found = {
        "median": np.median(sample),
        "p95": np.percentile(sample, 95),
        "cv": 100 * sample.std() / sample.mean(),
        "count": sample.size,
    }
    return pytest.approx(found, rel=1e-9, abs=1e-9, nan_ok=True)


def each(column):
    parts = {"median": pn.median(column), "p95": pn.p95(column), "cv": pn.cv(column)}
    return pl.struct(**parts, count=pl.col(column).count())


@pytest.mark.parametrize("statistics", [pn.stats, each])
@given(rows)
def test_every_context_agrees_with_numpy(statistics, rows):
    frame = pl.DataFrame(rows, {"g": pl.Int64, "x": pl.Float64}, orient="row")
    expr = statistics("x").alias("found")
    expected = {g: by_numpy(x for key, x in rows if key == g) for g, _ in rows}
    assert frame.select(expr).item() == by_numpy(frame["x"])
    assert dict(frame.group_by("g").agg(expr).rows()) == expected
    assert frame.select(expr.over("g"))["found"].to_list() == [expected[g] for g, _ in rows]
    assert frame.with_columns(expr)["found"].to_list() == [by_numpy(frame["x"])] * len(rows)


@pytest.mark.parametrize(
    "dtype",
    [
        *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128),
        *(pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.UInt128),
        *(pl.Float16, pl.Float32, pl.Float64, pl.Decimal(10, 2)),
    ],
    ids=str,
)
def test_every_numeric_type(dtype):
    column = [120, None, 127, 3, 100]
    query = pl.LazyFrame({"x": column}).cast(dtype).select(pn.stats("x"))
    assert query.collect().item() == by_numpy(column)
    assert query.collect().schema == query.collect_schema()


def test_decimals_keep_their_scale():
    frame = pl.DataFrame({"x": [Decimal("1.25"), Decimal("1.75")]})
    assert frame.select(pn.median("x")).item() == 1.5


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_durations_stay_durations(unit):
    seconds = pl.Series("x", [timedelta(seconds=s) for s in (9, 11)], pl.Duration(unit))
    assert seconds.to_frame().select(pn.stats("x")).item() == {
        "median": timedelta(seconds=10),
        "p95": timedelta(seconds=10.9),
        "cv": 10.0,
        "count": 2,
    }


def test_degenerate_groups():
    frame = pl.DataFrame({"g": [1, 1, 2, 2, 3], "x": [1.0, math.nan, -1.0, 1.0, 5.0]})
    found = dict(frame.group_by("g").agg(pn.stats(pl.col("x").filter(pl.col("g") < 3))).rows())
    assert found[1] == by_numpy([1.0, math.nan])
    assert found[2] == {"median": 0.0, "p95": pytest.approx(0.9), "cv": None, "count": 2}
    assert found[3] == by_numpy([])
    assert pl.DataFrame({"x": [None, None]}).select(pn.stats("x")).item() == by_numpy([])


def test_large_input_in_many_chunks():
    x = np.random.default_rng(1).lognormal(size=(3, 100_000))
    frame = pl.concat([pl.DataFrame({"g": g, "x": x[g]}) for g in range(3)], rechunk=False).lazy()
    assert frame.select(pn.stats("x")).collect().item() == by_numpy(x.ravel())
    found = frame.group_by("g").agg(pn.stats("x")).sort("g").collect()["x"].to_list()
    assert found == [by_numpy(sample) for sample in x]


def test_text_is_refused():
    with pytest.raises(pl.exceptions.PolarsError, match="expects numbers or durations, not str"):
        pl.DataFrame({"x": ["a"]}).select(pn.median("x"))


def test_busbw_equals_what_nccl_tests_printed():
    perf = pn.scan(RUNS, "perf").with_columns(ours=pn.busbw()).collect()
    assert perf["collective"].n_unique() == 3
    assert perf["ours"].to_list() == pytest.approx(perf["busbw_gbs"].to_list(), abs=0.0051)


@given(st.integers(0, 2**40), st.floats(0.01, 1e7), st.integers(1, 4096))
def test_busbw_follows_the_definition(size, time, n):
    factors = {"all_reduce": 2 * (n - 1) / n, "AllGather": (n - 1) / n, "broadcast": 1}
    frame = pl.DataFrame({"op": list(factors)}, {"op": pl.Categorical})
    expected = size / time / 1e3 * np.array(list(factors.values()))
    assert frame.select(pn.busbw(size, time, "op", n)).to_series().to_list() == pytest.approx(
        expected
    )


def test_busbw_is_null_where_unknown():
    frame = pl.DataFrame(
        [("new", 1.0, 2), (None, 1.0, 2), ("reduce", 0.0, 2), ("reduce", 1.0, None)],
        ["collective", "time_us", "nranks"],
        orient="row",
    )
    assert frame.select(pn.busbw(8)).to_series().to_list() == [None] * 4
    assert frame.clear().select(pn.busbw(8)).height == 0


def test_busbw_in_groups_and_on_durations():
    frame = pl.DataFrame({"g": [1, 1], "t": [1000, 2000]}).cast({"t": pl.Duration("ns")})
    gbs = pn.busbw(1000, "t", "sendrecv", 2)
    assert frame.select(gbs.over("g")).to_series().to_list() == [1.0, 0.5]
    assert frame.group_by("g").agg(pn.median(gbs)).row(0) == (1, 0.75)
