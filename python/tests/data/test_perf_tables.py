"""nccl-tests' newer columns, its forks and pasted rows. All tables here are synthetic."""

import pytest

import polars_nccl as pn
from tests.support import log, write

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")

LABELS = "# size count type redop root"
HALF = "time algbw busbw #wrong"
TUNING = "impl algo proto kernelVariant sync #channels #warps netChunkSize"
SIZE = "4000000 1000000 float sum -1"
FIRST = "100.00 40.00 60.00 0"
SECOND = "200.00 20.00 30.00 0"
ROW = f"{SIZE} {FIRST} {SECOND}\n"
TUNED = "GEN RING LL128 N/A N/A 12 20 65536"
STAMP = "2026-01-28 01:07:02"
TIMES = ("time_us", "in_place_time_us")


@pytest.fixture
def read(tmp_path):
    def rows(text, *columns, table="perf", name="run.log"):
        return pn.scan(write(tmp_path / name, text), table).select(columns).collect().rows()

    return rows


@pytest.mark.parametrize("spread", [("", ""), ("i_min i_max i_p99 i_cv%", "90.0 110.0 109.0 2.00")])
@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        (TUNING, TUNED),
        (f"timestamp {TUNING}", f"{STAMP} {TUNED}"),
        (f"{TUNING} timestamp", f"{TUNED} {STAMP}"),
    ],
)
def test_tuning_columns(read, spread, headings, cells):
    names, values = spread
    text = f"{LABELS} {HALF} {names} {HALF} {names} {headings}\n"
    text += f"{SIZE} {FIRST} {values} {SECOND} {values} {cells}\n"
    assert read(text, *TIMES, "algorithm", "protocol", "channels") == [
        (100, 200, "RING", "LL128", 12)
    ]
    [(time,)] = read(text, "local_time")
    assert (str(time) == STAMP) == ("timestamp" in headings)
    assert read(text, "code", table="problems") == []


@pytest.mark.parametrize("position", range(3, 14))
def test_a_new_column_changes_nothing(read, position):
    headings = f"{LABELS} {HALF} {HALF}".split()[1:]
    cells = ROW.split()
    headings.insert(position, "jitter")
    cells.insert(position, "7.25")
    text = f"# {' '.join(headings)}\n{' '.join(cells)}\n"
    assert read(text, "root", *TIMES, "busbw_gbs", "in_place_wrong") == [(-1, 100, 200, 60, 0)]
    assert read(text, "code", table="problems") == []


@pytest.mark.parametrize("cells", ["GEN RING LL128", "GEN RING LL128 a b c 12 20 65536 1"])
def test_a_misfit_after_the_measurements_keeps_them(read, cells):
    text = f"{LABELS} {HALF} {HALF} {TUNING}\n{SIZE} {FIRST} {SECOND} {cells}\n"
    assert read(text, *TIMES, "channels") == [(100, 200, None)]
    assert read(text, "code", table="problems") == [("incomplete_row",)]


@pytest.mark.parametrize("check", ["      0", ""])
@pytest.mark.parametrize(("blanks", "times"), [(3, (None, 100)), (36, (100, None))])
def test_mscclpp_fills_one_half(read, check, blanks, times):
    text = (
        "# minBytes 8 maxBytes 4000000 step: 2(factor) warmup iters: 10 iters: 20\n"
        f"#   in-place   out-of-place\n# size count {HALF} {HALF}\n"
        f"4000000  1000000{' ' * blanks}100.00  40.00  60.00{check}\n"
        "# Out of bounds values : 0 OK\n"
    )
    assert read(text, "collective", "dtype", *TIMES) == [("all_reduce", None, *times)]
    assert read(text, "status", "iters", table="tests") == [("passed", 20)]
    assert read(text, "code", table="problems") == []


@pytest.mark.parametrize("prefix", ["[0] ", "[12] ", "0: ", "[default0]:", "[1,0]<stdout>:"])
def test_a_prefix_repeated_within_a_row(read, prefix):
    text = f"{prefix}{LABELS} {HALF} {HALF}\n{prefix}{SIZE}{prefix} {FIRST}{prefix} {SECOND}\n"
    assert read(text, "root", "wrong", *TIMES) == [(-1, 0, 100, 200)]


def test_a_serial_number_is_no_part_of_the_model(read):
    text = log().replace("Test GPU", "Test GPU#1652")
    assert read(text, "gpu", table="tests") == [("Test GPU",)]


def test_rows_without_headings(read):
    tiny = "8 2 float sum -1 20.00 0.00 0.00 0 21.00 0.00 0.00 0\n"
    gather = "8000000 500000 float none -1 100.00 80.00 60.00 0 100.00 80.00 60.00 0\n"
    assert read(tiny + ROW + gather, "test", "collective", "time_us") == [
        (0, "all_reduce", 20),
        (0, "all_reduce", 100),
        (1, "all_gather", 100),
    ]


@pytest.mark.parametrize(
    "text",
    [
        f"{SIZE} {FIRST}\n",
        "8 2 float sum -1 3.00 0.00 0.00 0 3.00 0.00 0.00 0\n"
        f"{SIZE} 3.00 40.00 60.00 0 3.00 20.00 30.00 0\n",
    ],
    ids=["one half", "launch times"],
)
def test_rows_in_doubt_are_counted(read, text):
    assert read(text, "time_us") == []
    problems = read(text, "code", "count", table="problems")
    assert problems == [("row_without_header", text.count("\n"))]


@pytest.mark.parametrize("name", ["test_x.py", "x.rs", "run.sh", "docs/page.md"])
def test_source_code_holds_no_results(tmp_path, name):
    write(tmp_path / name, ROW + log())
    write(tmp_path / "report.md", log())
    assert pn.scan(tmp_path, "tests").collect()["file"].to_list() == ["report.md"]
