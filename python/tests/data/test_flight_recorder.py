"""Flight-recorder dumps as tables. Python's own `pickle` and `json` give the expected values."""

import gzip
import json
import math
import os
import pickle
import re

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polars_nccl as pn
from tests.support import assert_same_tables, write

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")

TORCH = "/venv/lib/python3.12/site-packages/torch"
FRAMES = [
    {"name": "c10d::record", "filename": "??", "line": 0},
    {"name": "all_reduce", "filename": f"{TORCH}/distributed/distributed_c10d.py", "line": 9},
    {"name": "__exit__", "filename": "/usr/lib/python3.12/contextlib.py", "line": 144},
    {"name": "step", "filename": "/home/me/torch/train.py", "line": 70000},
    {"name": "<module>", "filename": "/home/me/torch/train.py", "line": 1},
]


def entry(seq, name="nccl:all_reduce", **fields):
    """A synthetic entry of PyTorch 2.11."""
    return {
        "frames": FRAMES,
        "record_id": seq - 1,
        "pg_id": 0,
        "process_group": ("0", "default_pg"),
        "collective_seq_id": seq,
        "p2p_seq_id": 0,
        "op_id": seq,
        "profiling_name": name,
        "time_created_ns": 1_800_000_000_000_000_001 + seq,
        "input_sizes": [[4, 8]],
        "input_dtypes": ["Float"],
        "output_sizes": [[4, 8]],
        "output_dtypes": ["Float"],
        "state": "completed",
        "time_discovered_started_ns": None,
        "retired": True,
        **fields,
    }


def dump(entries, groups=None, last_completed=None):
    config = {
        name: {"name": name, "desc": "default_pg" if name == "0" else "x", "ranks": str(ranks)}
        for name, ranks in (groups or {"0": [0, 1, 2, 3]}).items()
    }
    status = {
        str(pg_id): {"last_completed_collective": seq}
        for pg_id, seq in (last_completed or {}).items()
    }
    return {"version": "2.10", "pg_config": config, "pg_status": status, "entries": entries}


def saved(folder, content, name="nccl_trace_rank_1"):
    return write(folder / name, content if isinstance(content, bytes) else pickle.dumps(content, 2))


def rows(source, table, *columns):
    return pn.scan(source, table).select(columns).collect().rows()


def problems(source):
    return [code for (code,) in rows(source, "problems", "code")]


def expand(runs):
    ranks = []
    for run in runs.split(","):
        first, last, step = re.fullmatch(r"(\d+)(?:-(\d+))?(?::(\d+))?", run).groups()
        ranks += range(int(first), int(last or first) + 1, int(step or 1))
    return ranks


def plain_call(call, config, global_rank):
    members = json.loads(config[call["process_group"][0]]["ranks"])
    name, _, ends = call["profiling_name"].removeprefix("nccl:").partition(" ")
    dtypes = {"Float": 4, "Half": 2, "BFloat16": 2, "Long": 8, "Int": 4}
    sizes = [
        math.prod(shape) * dtypes[dtype]
        for side in ("input", "output")
        for shape, dtype in zip(call[f"{side}_sizes"], call[f"{side}_dtypes"], strict=True)
    ]
    own_frames = [frame for frame in call.get("frames", []) if frame["filename"].startswith("/job")]
    return {
        "global_rank": global_rank,
        "rank": members.index(global_rank),
        "nranks": len(members),
        "group_name": call["process_group"][0],
        "record": call["record_id"],
        "seq": call["collective_seq_id"],
        "p2p_seq": call["p2p_seq_id"],
        "op_count": call["op_id"],
        "operation": name,
        "root": int(ends[-1]) if ends else None,
        "state": call["state"],
        "retired": call["retired"],
        "input_shapes": str(call["input_sizes"]),
        "output_shapes": str(call["output_sizes"]),
        "size_bytes": max(sizes, default=None),
        "enqueued_ns": call["time_created_ns"],
        "seen_started_ns": call["time_discovered_started_ns"] or None,
        "seen_completed_ns": call["time_discovered_completed_ns"] or None,
        "time_us": pytest.approx(call["duration_ms"] * 1000) if "duration_ms" in call else None,
        "timeout_ms": call["timeout_ms"],
        "frame": "{filename}:{line} in {name}".format(**own_frames[0]) if own_frames else None,
    }


def test_recorded_dumps_equal_pythons_reading(corpus):
    paths = [*corpus.glob("torch/*/*_trace_rank_?"), *corpus.glob("torch/*/trace_?.json")]
    assert len(paths) > 70
    folder = corpus / "torch"
    tables = {
        table: pn.scan(folder, table).filter(origin="flight_recorder").collect()
        for table in ("calls", "comms")
    }
    for path in paths:
        loaded = (json if path.suffix else pickle).loads(path.read_bytes())
        config, entries = loaded["pg_config"], loaded["entries"]
        calls, comms = (t.filter(file=str(path.relative_to(folder))) for t in tables.values())
        expected = [plain_call(call, config, int(path.stem[-1])) for call in entries]
        found = calls.select(list(expected[0])).to_dicts()
        assert found == expected, path

        groups = {group["group_name"]: group for group in comms.to_dicts()}
        members = {name: str(expand(group["members"])) for name, group in groups.items()}
        assert members == {name: group["ranks"] for name, group in config.items()}, path
        for pg_id, name in {(call["pg_id"], call["process_group"][0]) for call in entries}:
            for key, seq in loaded["pg_status"][str(pg_id)].items():
                assert groups[name][key.removesuffix("_collective")] == int(seq), path
    assert problems(paths) == []


@pytest.mark.parametrize("form", [2, 3, 4, 5, "json", "indented", "gzip"])
def test_every_saved_form_gives_the_same_rows(tmp_path, form):
    # Python writes a list in steps of 1,000.
    content = dump([entry(seq, duration_ms=0.5) for seq in range(1, 1003)], last_completed={0: -1})
    writers = {
        "json": lambda: json.dumps(content, sort_keys=True).encode(),
        "indented": lambda: json.dumps(content, indent=2).encode("utf-16"),
        "gzip": lambda: gzip.compress(pickle.dumps(content)),
    }
    data = writers[form]() if form in writers else pickle.dumps(content, form)
    path = saved(tmp_path, data, "job7-2")
    columns = "seq", "global_rank", "size_bytes", "time_us", "enqueued_ns", "frame"
    frame = "/home/me/torch/train.py:70000 in step"
    assert rows(path, "calls", *columns) == [
        (seq, 2, 128, 500.0, 1_800_000_000_000_000_001 + seq, frame) for seq in range(1, 1003)
    ]
    assert rows(path, "comms", "comm_id", "rank", "last_completed") == [("0/0", 2, -1)]
    assert rows(path, "files", "kind") == [("flight_recorder",)]
    assert problems(path) == []


def test_old_versions(tmp_path):
    old = {
        "frames": FRAMES,
        "pg_id": 1,
        "seq_id": 5,
        "profiling_name": "nccl:all_reduce",
        "input_sizes": [[3, 4]],
        "output_sizes": [[3, 4]],
        "state": "scheduled",
    }
    saved(tmp_path, [{**old, "time_created_us": 7}], "a_3")
    entries = [{**old, "record_id": 0, "time_created_ns": 7000}]
    saved(tmp_path, {"entries": entries, "version": "1.4", "pg_config": {1: [1, 3]}}, "b_3")
    columns = "seq", "count", "size_bytes", "enqueued_ns", "comm_id", "rank", "global_rank"
    assert rows(tmp_path, "calls", *columns) == [
        (5, 12, None, 7000, "1", None, 3),
        (5, 12, None, 7000, "1/1", 1, 3),
    ]


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "expected"),
    [
        ("nccl:_all_gather_base", [[5]], [[20]], ("all_gather", 5, 40, None)),
        ("nccl:_reduce_scatter_base", [[20]], [[5]], ("reduce_scatter", 5, 40, None)),
        ("nccl:gather", [[5]], [[0]], ("gather", 5, 40, None)),
        ("nccl:all_to_all", [[8]], [[12]], ("alltoall", None, 24, None)),
        ("nccl:all_reduce_barrier", [[]], [[]], ("all_reduce", 1, 2, None)),
        ("nccl:recv 1<-3", [[5]], [[5]], ("recv", 5, 10, 3)),
        ("gloo:something_new", [[2**40, 2**40]], [[-1]], ("something_new", None, None, None)),
    ],
)
def test_calls_are_spelt_and_sized_as_in_logs(tmp_path, name, inputs, outputs, expected):
    dtypes = {"input_dtypes": ["Half"], "output_dtypes": ["Half"]}
    path = saved(
        tmp_path, dump([entry(1, name, input_sizes=inputs, output_sizes=outputs, **dtypes)])
    )
    columns = "collective", "count", "size_bytes", "root", "dtype"
    assert rows(path, "calls", *columns) == [(*expected, "half")]


def test_mixed_types_are_all_named(tmp_path):
    mixed = entry(1, input_sizes=[[8], [32]], input_dtypes=["Long", "Float"])
    path = saved(tmp_path, dump([mixed]))
    assert rows(path, "calls", "dtype", "size_bytes") == [("int64,float", 192)]


def test_only_members_of_a_batch_are_batched(tmp_path):
    calls = [
        ("send 1->0", 0, 1, False),
        ("send 1->2", 0, 2, True),
        ("recv 1<-0", 0, 2, True),
        ("coalesced", 0, 2, False),
        ("recv 1<-0", 0, 3, True),
        ("coalesced", 0, 3, False),
        ("send 1->0", 0, 4, False),
        ("coalesced", 1, 4, False),
    ]
    entries = [entry(seq, f"nccl:{name}", p2p_seq_id=p2p) for name, seq, p2p, _ in calls]
    path = saved(tmp_path, dump(entries))
    assert rows(path, "calls", "batched") == [call[-1:] for call in calls]


@given(st.lists(st.integers(0, 12), min_size=1, unique=True))
def test_members_keep_their_order(tmp_path_factory, ranks):
    path = saved(tmp_path_factory.mktemp("dump"), dump([], {"5": ranks}), f"r{ranks[-1]}")
    [(members, rank)] = rows(path, "comms", "members", "rank")
    assert (expand(members), rank) == (ranks, len(ranks) - 1)


def test_counters_of_a_quiet_group_are_placed_only_where_one_group_fits(tmp_path):
    groups = {"0": [0, 1, 2, 3], "3": [1, 3]}
    sure = saved(tmp_path, dump([], groups, {0: 8, 1: 9}), "a_1")
    assert rows(sure, "comms", "group_name", "last_completed") == [("0", 8), ("3", 9)]
    unsure = saved(tmp_path, dump([], {**groups, "4": [0, 1]}, {0: 8, 1: 9, 2: 7}), "b_1")
    expected = [("0", 8), ("3", None), ("4", None), (None, 9), (None, 7)]
    assert rows(unsure, "comms", "group_name", "last_completed") == expected


@pytest.mark.parametrize(("name", "global_rank"), [("run3/dump.pkl", None), ("dump_77", 77)])
def test_a_name_without_a_members_rank_is_a_problem(tmp_path, name, global_rank):
    saved(tmp_path, dump([entry(1)]), name)
    assert rows(tmp_path, "calls", "global_rank", "rank") == [(global_rank, None)]
    assert problems(tmp_path) == ["unknown_rank"]


def test_an_entry_without_an_operation_is_counted(tmp_path):
    path = saved(tmp_path, dump([entry(1), {"record_id": 1}, 5, entry(4)]))
    assert rows(path, "calls", "seq") == [(1,), (4,)]
    assert rows(path, "problems", "code", "count") == [("unreadable_entry", 2)]


@pytest.mark.parametrize("form", ["pickle", "json"])
def test_a_cut_dump_keeps_whole_entries(tmp_path, form):
    content = dump([entry(seq, frames=FRAMES[3:4]) for seq in (1, 2, 3)])
    data = pickle.dumps(content, 2) if form == "pickle" else json.dumps(content).encode()
    lengths = range(0 if form == "pickle" else 20, len(data), 3)
    for length in lengths:
        saved(tmp_path, data[:length], f"{length:05}/nccl_trace_rank_1")
    whole = pn.scan(saved(tmp_path.parent / f"whole_{form}", data), "calls").collect()
    calls = pn.scan(tmp_path, "calls").collect()
    assert calls.drop("file", "file_id").unique().sort("seq").rows() == [
        row[2:] for row in whole.rows()[: calls["seq"].max()]
    ]
    assert calls["seq"].max() >= 2
    assert problems(tmp_path) == [f"malformed_{form}"] * len(lengths)


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_a_pickle_that_asks_for_code_is_a_problem_and_is_not_run(tmp_path, protocol):
    code = MakesFolder(tmp_path / "made")
    saved(tmp_path, pickle.dumps(code, protocol))
    saved(tmp_path, pickle.dumps(dump([entry(1), code]), max(protocol, 2)), "other_2")
    assert problems(tmp_path) == ["unsafe_pickle"] * 2
    assert rows(tmp_path, "calls", "seq") == [(1,)]
    assert not (tmp_path / "made").exists()


def test_other_pickles_are_unrelated_files(tmp_path):
    saved(tmp_path, dump([]))
    saved(tmp_path, {"state_dict": MakesFolder("x")}, "checkpoint_rank_0")
    saved(tmp_path, {"version": 3, "entries": [{"a": 1}]}, "index_1.pkl")
    saved(tmp_path, b"", "nccl_trace_rank_1.log")
    kinds = pn.scan(tmp_path, "files").filter(pl.col("kind").is_not_null()).collect()
    assert kinds["file"].to_list() == ["nccl_trace_rank_1"]
    assert problems(tmp_path) == []


def test_shared_and_circular_values_cannot_blow_up(tmp_path):
    circle = []
    circle.append(circle)
    vast = entry(2, input_sizes=[[1] * 3000] * 3000)
    path = saved(tmp_path, dump([entry(1, frames=circle, input_sizes=circle), *[vast] * 3000]))
    assert rows(path, "calls", "seq") == [(1,), (2,)]
    assert problems(path) == ["unreadable_file"]


def test_equal_dumps_of_two_ranks_are_both_archived(tmp_path):
    raw, archive = tmp_path / "raw", tmp_path / "archive"
    data = pickle.dumps(dump([entry(seq) for seq in range(1, 40)]), 2)
    for rank, content in enumerate([data, data, data[:-500]]):
        saved(raw, content, f"nccl_trace_rank_{rank}")
        pn.ingest(raw, archive)
    assert set(rows(archive, "comms", "global_rank")) == {(0,), (1,), (2,)}
    assert_same_tables(raw, archive)
