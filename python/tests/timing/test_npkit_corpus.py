"""Real dumps, against their true call times and against NPKit's own traces."""

import gzip
import json
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import polars_nccl as pn
from tests.support import need, write

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")

RECORD = np.dtype([("head", "<u8"), ("stamp", "<u8")])
BUFFER = ["rank", "buffer"]


@pytest.fixture(scope="module")
def cases(corpus):
    found = sorted(corpus.glob("captured/npkit_*"))
    assert len(found) == 23
    return found


def test_every_record_is_a_named_row(cases):
    for case in cases:
        events = pn.scan(case / "dump", "npkit_events").collect()
        files = case.glob("dump/?pu_events_*")
        stamps = np.concatenate([np.fromfile(path, RECORD)["stamp"] for path in files] or [[]])
        assert sorted(events["ticks"]) == sorted(stamps), case.name
        assert events["event"].null_count() == 0, case.name


def test_synced_events_lie_within_the_true_calls(cases):
    checked = 0
    for case in cases:
        events = pn.scan(case / "dump", "npkit_events").filter(clock="sync").collect()
        for path in case.glob("truth_rank_*.csv"):
            truth = pl.read_csv(path)
            mine = events.filter(pl.col("phase") != "sync", rank=truth["rank"][0])
            found = mine.sort("time_ns").join_asof(
                truth.select("after_ns", time_ns=pl.col("before_ns") - 50_000), on="time_ns"
            )
            assert (found["time_ns"] - found["after_ns"] <= 50_000).fill_null(False).all(), path
            checked += found.height
    assert checked > 200_000


def test_a_nested_span_has_its_own_bandwidth(corpus):
    spans = pn.scan(corpus / "captured/npkit_nccl217_allreduce_ring_2r", "npkit_spans")
    last = spans.filter(rank=0, buffer=0, event="ALL_REDUCE_RING").collect().row(-1, named=True)
    assert (round(last["duration_ns"] / 1e6, 2), round(last["bandwidth_gbs"], 2)) == (10.97, 1.53)


def begins(text):
    events = [event for event in json.loads(text)["traceEvents"] if event["ph"] == "B"]
    return {(e["name"], e["cat"], *sorted(e["args"].items())): (e["ts"], e["tid"]) for e in events}


@pytest.mark.parametrize(
    "name",
    [
        "nccl217_allreduce_ring_2r",
        "nccl217_allreduce_ring_ll_2r",
        "msccl_allreduce_ring_4r",
        "msccl_xml_allgather_inplace_4r",
    ],
)
def test_the_drop_in_agrees_with_the_stock_trace(corpus, cli, tmp_path, name):
    case = corpus / f"captured/npkit_{name}"
    flag = "--input_dir" if name.startswith("msccl") else "--npkit_dump_dir"
    assert cli("trace", flag, case / "dump", "--output_dir", tmp_path).status == 0
    ours = begins((tmp_path / "npkit_event_trace.json").read_bytes())
    theirs = begins(gzip.decompress((case / "stock_trace.json.gz").read_bytes()))
    assert ours.keys() == theirs.keys()
    assert np.percentile([abs(ours[key][0] - theirs[key][0]) for key in ours], 99) < 25
    assert all(ours[key][1] == theirs[key][1] for key in ours if key[1] == "GPU")


def test_a_wrong_rate_file_causes_no_overrun(corpus):
    events = pn.scan(corpus / "logs/zy-uestc__yccl/npkit_dump", "npkit_events").collect()
    stamp = pl.when(pl.col("event") == "TIME_SYNC_CPU").then("time_ns").backward_fill()
    late = events.with_columns(late=pl.col("time_ns") > stamp.over(BUFFER))
    assert (late.height, late["late"].sum()) == (222_464, 0)


def test_the_late_rank_is_named_whatever_its_clock_and_folder(corpus, tmp_path):
    source = corpus / "captured/npkit_nccl217_late_rank2_4r/dump"
    offsets, late = pn.clock_offsets(source), pn.stragglers(source)
    assert late["rank"][0] == 2
    assert late["imposed_wait_ns"][0] == pytest.approx(10 * 50e6, rel=0.15)
    bounds = offsets.select("low_ns", "high_ns").rows()
    assert all(low <= 0 <= high < low + 55e6 for low, high in bounds)

    for path in source.iterdir():
        rank = int(path.name.split("_rank_")[1][0])
        content = path.read_bytes()
        if rank == 1 and "_events_" in path.name:
            records = np.frombuffer(content, RECORD).copy()
            records["stamp"][records["stamp"] > 10**18] += 10**9
            content = records.tobytes()
        write(tmp_path / f"host{rank // 2}" / path.name, content)
    moved = pn.clock_offsets(tmp_path).select("low_ns", "high_ns").rows()
    assert moved == [
        tuple(b + 10**9 * (rank == 1) for b in pair) for rank, pair in enumerate(bounds)
    ]
    assert pn.stragglers(tmp_path).drop("file", "file_id").equals(late.drop("file", "file_id"))


# The engine takes at most 64 MB at once, and the stock dialect is the wordier.
@pytest.mark.parametrize(("dialect", "step"), [("native", 1), ("npkit", 2)])
def test_perfetto_loads_a_slice_for_each_span(corpus, cases, tmp_path, dialect, step):
    need(shutil.which("node"), "Perfetto's engine needs Node.js")
    dumps = [case / "dump" for case in cases[::step]]
    spans = pn.scan(dumps, "npkit_spans").collect()
    assert pn.write_trace(dumps, tmp_path / "trace.json", dialect=dialect) == spans.height
    queries = [
        "select count(*) n, sum(dur) ns, min(dur) least from slice",
        "select name, value from stats where value > 0 and severity <> 'info'",
    ]
    command = [sys.executable, corpus.parent / "tools/perfetto_sql.py", tmp_path / "trace.json"]
    output = subprocess.run([*command, *queries], capture_output=True, check=True).stdout
    [slices], errors = map(json.loads, output.splitlines())
    assert (slices["n"], slices["least"], errors) == (spans.height, 0, [])
    assert slices["ns"] == pytest.approx(spans["duration_ns"].sum(), rel=1e-6)
