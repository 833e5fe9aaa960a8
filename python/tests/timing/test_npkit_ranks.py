"""Clock offsets, stragglers and traces, on synthetic dumps."""

import gzip
import json

import pytest

import polars_nccl as pn
from tests.support import RUNS, write
from tests.support.dumps import COPY, COPY_END, EPOCH, RING, SEND, SEND_END, call, dump

MS = 10**6


def job(folder, ahead=0):
    """Ten calls that end together. Rank 1, on its own host, enters the last four 5 ms late."""
    for rank in range(3):
        for buffer in range(2):
            rows = []
            # The second channel joins only every other call.
            for n in range(0, 10, buffer + 1):
                start = n * 10 * MS + (5 * MS if rank == 1 and n > 5 else 0)
                rows += call(start, n * 10 * MS + (MS if n <= 5 else 6 * MS), ahead * (rank == 1))
            dump(folder / f"host{rank % 2}", rows, rank=rank, buffer=buffer)
    return folder


@pytest.mark.parametrize("ahead", [0, 10**9, -3 * MS])
def test_offsets_are_bounded_and_hide_no_straggler(tmp_path, ahead):
    offsets = pn.clock_offsets(job(tmp_path, ahead))
    assert offsets.select("rank", "offset_ns", "low_ns", "high_ns", "calls").rows() == [
        (0, 0, 0, 0, 10),
        (1, ahead, ahead - MS, ahead + MS, 10),
        (2, 0, -MS, MS, 10),
    ]
    assert pn.stragglers(tmp_path).select("rank", "last_share", "imposed_wait_ns").rows() == [
        (1, 0.4, 20 * MS),
        (0, 0.0, 0),
        (2, 0.0, 0),
    ]


def test_dumps_with_the_same_ranks_are_separate_jobs(tmp_path):
    for name, ahead in [("a", 5 * MS), ("b", 70 * MS)]:
        dump(tmp_path / name, call(0, MS))
        dump(tmp_path / name, call(0, MS, ahead), rank=1)
    found = pn.clock_offsets(tmp_path).filter(rank=1).select("file", "offset_ns")
    assert found.rows() == [("a", 5 * MS), ("b", 70 * MS)]


@pytest.mark.parametrize(
    ("ranks", "reason"),
    [
        ({0: call(0, MS), 1: [*call(0, MS)[:2], (COPY, 20), (COPY_END, 30)]}, "no clock-synced"),
        ({1: call(0, MS), 2: call(0, MS)}, "no spans of rank 0"),
        (
            {0: call(0, MS) + call(9 * MS, 10 * MS), 1: call(0, MS) + call(20 * MS, 21 * MS)},
            "contradict",
        ),
    ],
)
def test_no_bound_gives_null_and_the_reason(tmp_path, ranks, reason):
    for rank, rows in ranks.items():
        dump(tmp_path, rows, rank=rank)
    last = pn.clock_offsets(tmp_path).row(-1, named=True)
    assert (last["offset_ns"], last["low_ns"], last["high_ns"]) == (None, None, None)
    assert reason in last["reason"]


def verdict(source):
    return pn.stragglers(source).select("rank", "imposed_wait_ns", "calls").rows()


@pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")
@pytest.mark.parametrize(
    ("blanks", "calls", "wait"),
    # Record 4n + 2 is the entry of call n, and the next is its exit.
    [([2], 9, 20), ([26], 9, 15), ([27], 9, 15), ([30, 31], 7, 5), ([27, 30], 6, 0)],
)
def test_blank_records_shift_no_call(tmp_path, blanks, calls, wait):
    path = job(tmp_path) / "host1/gpu_events_rank_1_buf_0"
    content = bytearray(path.read_bytes())
    assert content[16 * 2] == RING
    for position in blanks:
        content[16 * position : 16 * position + 16] = bytes(16)
    write(path, bytes(content))
    offsets = pn.clock_offsets(tmp_path).select("offset_ns", "low_ns", "high_ns", "calls")
    assert offsets.row(1) == (0, -MS, MS, calls)
    assert (1, wait * MS, calls) in verdict(tmp_path)


def test_jobs_with_a_folder_for_each_host(tmp_path):
    job(tmp_path / "a")
    job(tmp_path / "b", 10**9)
    assert verdict(tmp_path)[:3] == [(1, 20 * MS, 10), (1, 20 * MS, 10), (0, 0, 10)]
    assert pn.clock_offsets(tmp_path)["offset_ns"].to_list() == [0, 0, 0, 0, 10**9, 0]


def test_no_rank_is_blamed_for_one_that_cannot_be_seen(tmp_path):
    for found in pn.stragglers(job(tmp_path) / "host0"), pn.clock_offsets(tmp_path / "host0"):
        assert found[:, 3:5].rows() == [(None, None)] * 2
        assert found["reason"].str.contains("no spans of rank 1").to_list() == [True, True]
    for buffer in range(2):
        dump(tmp_path / "host1", [*call(0, MS)[:2], (COPY, 20), (COPY_END, 30)], (), 1, buffer)
    found = pn.stragglers(tmp_path)
    assert (found["imposed_wait_ns"].null_count(), found["reason"].null_count()) == (3, 0)


def test_labels_named_like_results(tmp_path):
    tags = dict.fromkeys(["calls", "reason", "offset_ns", "last_share", "job"], "x")
    late = pn.stragglers(job(tmp_path), tags=tags).row(0, named=True)
    assert [late[n] for n in ("label_calls", "calls", "label_reason", "job")] == ["x", 10, "x", "x"]
    offset = pn.clock_offsets(tmp_path, tags=tags).row(0, named=True)
    assert (offset["label_offset_ns"], offset["offset_ns"], offset["last_share"]) == ("x", 0, "x")


def test_a_source_without_dumps_is_refused():
    with pytest.raises(ValueError, match="holds no NPKit dump"):
        pn.clock_offsets(RUNS)


def trace(source, path, **options):
    count = pn.write_trace(source, path, **options)
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    events = json.loads(text)["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    slices = [e | {"track": tracks[e["tid"]]} for e in events if e["ph"] == "X"]
    assert len(slices) == count
    return slices


@pytest.mark.parametrize("archived", [False, True])
def test_tracks_lanes_and_nanoseconds(tmp_path, archived):
    cpu = [(SEND, 7, 8, 1), (SEND, 8, 8, 2), (SEND_END, 11, 8, 1), (SEND_END, 12, 8, 2)]
    source = dump(
        tmp_path / "dump", call(5, 2006), [(i, EPOCH + ns, *rest) for i, ns, *rest in cpu]
    )
    dump(source, [(COPY, 100), (COPY_END, 102)], buffer=1)
    if archived:
        pn.ingest(source, source := tmp_path / "archive")
    slices = trace(source, tmp_path / "new/trace.json.gz")
    assert [(s["track"], s["ts"], s["dur"]) for s in slices] == [
        ("GPU buffer 0", 0.0, 2.001),
        ("GPU buffer 1 (unanchored: no clock sync, so only durations hold)", 0.0, 0.001),
        ("CPU channel 0, lane 0", 0.002, 0.004),
        ("CPU channel 0, lane 1", 0.003, 0.004),
    ]
    assert slices[0]["args"] == {"seq": 0, "size_bytes": 4000, "bandwidth_gbs": 4000 / 2001}


def test_filters_and_offsets(tmp_path):
    source, path = job(tmp_path / "job", 10**9), tmp_path / "trace.json"
    options = {"ranks": [1], "events": "all_reduce_ring", "start": 0.07, "end": 0.079}
    assert trace(source, path, **options) == []
    assert [(s["pid"], s["ts"]) for s in trace(source, path, **options, apply_offsets=True)] == [
        (1, 75000)
    ]
    before = path.read_bytes()
    with pytest.raises(ValueError, match="no span has the event NOPE; there are ALL_REDUCE_RING"):
        pn.write_trace(source, path, events=["NOPE"])
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("flag", "name"),
    [("--npkit_dump_dir", "NPKIT_EVENT_ALL_REDUCE_RING_ENTRY"), ("--input_dir", "ALL_REDUCE_RING")],
)
def test_the_stock_flags_give_the_stock_keys(cli, tmp_path, flag, name):
    source = dump(tmp_path / "dump", call(0, 2000), rank=3, buffer=4)
    assert cli("trace", flag, source, "--output_dir", tmp_path / "out").status == 0
    place = {"pid": 3, "tid": 5}
    args = {"rank": 3, "buf_idx": 4, "seq": 0, "rsvd_0": 0, "size_0": 4000}
    assert json.loads((tmp_path / "out/npkit_event_trace.json").read_text()) == {
        "traceEvents": [
            {"ph": "B", "ts": 1.8e15, **place, "name": name, "cat": "GPU", "args": args},
            {
                "ph": "E",
                "ts": 1.8e15 + 2,
                **place,
                "args": {"size": 4000, "rsvd": 0, "bw (GB/s)": 2},
            },
        ],
        "displayTimeUnit": "ns",
    }


@pytest.mark.parametrize(
    ("window", "message"), [({"start": 2, "end": 1}, "after end"), ({"end": float("nan")}, "nan")]
)
def test_a_senseless_window_is_refused(tmp_path, window, message):
    with pytest.raises(ValueError, match=message):
        pn.write_trace(job(tmp_path), tmp_path / "trace.json", **window)


def test_spans_without_a_duration_are_counted(cli, tmp_path):
    source = dump(tmp_path / "dump", [(COPY, 100), (COPY_END, 102)], khz="")
    said = cli("trace", source, "-o", tmp_path / "trace.json").err
    assert "left out 1 span without a duration" in said
