"""Traces of PyTorch's profiler. They are synthetic, but for those of the corpus."""

import gzip
import json
import random
from decimal import Decimal

import polars as pl
import pytest

import polars_nccl as pn
from polars_nccl._cli.program import main
from tests.support import ROOT, write
from tests.support.jobs import inspected, job

BASE_NS = 1_790_857_026_000_000_000
WORLD = ("0", [0, 1, 2, 3])


def arguments(name="allreduce", group=WORLD, elements=(256, 256), dtype="Float"):
    return {
        "Collective name": name,
        "In msg nelems": elements[0],
        "Out msg nelems": elements[1],
        "dtype": dtype,
        "Group size": len(group[1]),
        "Process Group Name": group[0],
    }


def kernel(start, time, args, name="ncclDevKernel_AllReduce_Sum_f32_RING_LL(x<4096ul>)"):
    return {"ph": "X", "cat": "kernel", "name": name, "ts": start, "dur": time, "args": args}


def enqueuing(args):
    return {"cat": "cpu_op", "name": "record_param_comms", "pid": 77, "args": args}


def trace(events, rank=0, groups=(WORLD,)):
    config = [{"pg_name": name, "ranks": ranks} for name, ranks in groups]
    return {
        "schemaVersion": 1,
        "distributedInfo": {"rank": rank, "world_size": 4, "pg_config": config},
        "baseTimeNanoseconds": BASE_NS,
        "traceEvents": events,
    }


def calls_of(tmp_path, document, name="trace.json"):
    return pn.scan(write(tmp_path / name, json.dumps(document)), "calls").collect()


def train(folder, delay, steps=10, start=0, prefix="rank"):
    """Each step has a call in pairs, in other pairs, and of all. `delay(rank, step)` is in µs."""
    # As after a split, both pairs of a kind have one name.
    groups = [("tp", [0, 1]), ("tp", [2, 3]), ("dp", [0, 2]), ("dp", [1, 3]), WORLD]
    events = [[] for _ in range(4)]
    clocks = [start] * 4
    for step in range(steps):
        clocks = [clock + 1000 + delay(rank, step) for rank, clock in enumerate(clocks)]
        for group in groups:
            end = max(clocks[rank] for rank in group[1]) + 200
            for rank in group[1]:
                events[rank].append(
                    kernel(clocks[rank], end - clocks[rank], arguments(group=group))
                )
                clocks[rank] = end
    for rank in range(4):
        own = trace(events[rank][::-1], rank, [group for group in groups if rank in group[1]])
        write(folder / f"{prefix}{rank}.json", json.dumps(own))
    return folder


def late(culprit):
    return lambda rank, _: 5000 if rank == culprit else 0


def named(source):
    return pn.check(source).filter(code="rank_late")["rank"].to_list()


@pytest.mark.parametrize("case", ["healthy_profile_groups", "healthy_profile_late_rank"])
def test_sizes_and_times_are_those_of_a_plain_reading(case, corpus):
    paths = sorted((corpus / "torch" / case).glob("*.json.gz"))
    assert len(paths) == 4
    for path in paths:
        plain = json.loads(gzip.decompress(path.read_bytes()), parse_float=Decimal)
        events = [own for own in plain["traceEvents"] if own["name"].startswith("ncclDevKernel")]
        expected = [
            (
                path.name.split("_")[0],
                plain["distributedInfo"]["rank"],
                plain["baseTimeNanoseconds"] + int(own["ts"] * 1000),
                float(own["dur"]),
                max(own["args"]["In msg nelems"], own["args"]["Out msg nelems"])
                * {"Float": 4}[own["args"]["dtype"]],
            )
            for own in sorted(events, key=lambda own: own["ts"])
        ]
        calls = pn.scan(path, "calls").collect()
        assert expected
        columns = ["host", "global_rank", "start_ns", "time_us", "size_bytes"]
        assert calls.select(columns).rows() == expected


def test_the_recorded_late_rank_is_named_raw_and_archived(corpus, tmp_path):
    folders = sorted((corpus / "torch").glob("healthy_profile_*"))
    pn.ingest(folders, tmp_path / "archive")
    for source in (folders, tmp_path / "archive"):
        worst = pn.stragglers(source).row(0, named=True)
        assert (worst["host"], worst["rank"], worst["calls"]) == ("node1", 2, 24)
        assert worst["imposed_wait_ns"] == pytest.approx(8 * 20e6, rel=0.05)
        findings = pn.check(source).select("severity", "code", "host", "rank")
        assert findings.rows() == [("info", "rank_late", "node1", 2)]


@pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")
def test_of_the_recorded_dumps_only_the_one_with_a_sleeper_has_a_late_rank(corpus):
    findings = pn.check(corpus / "captured").filter(code="rank_late")
    assert findings["job", "rank"].rows() == [("npkit_nccl217_late_rank2_4r", 2)]


@pytest.mark.parametrize(
    ("name", "elements", "dtype", "expected"),
    [
        ("allreduce", (1000, 1000), "Float", ("all_reduce", 1000, 4000, 3.0)),
        ("_allgather_base", (250, 1000), "BFloat16", ("all_gather", 250, 2000, 0.75)),
        ("_reduce_scatter_base", (1000, 250), "Long", ("reduce_scatter", 250, 8000, 3.0)),
        ("send", (1000, 1000), "Byte", ("send", 1000, 1000, 0.5)),
        ("allreduce", (1000, 1000), "Novel", ("all_reduce", 1000, None, None)),
    ],
)
def test_sizes_count_as_in_nccl_tests(name, elements, dtype, expected, tmp_path):
    calls = calls_of(tmp_path, trace([kernel(1, 2, arguments(name, WORLD, elements, dtype))]))
    assert calls.select("collective", "count", "size_bytes", "busbw_gbs").rows() == [expected]


def test_an_older_kernel_takes_its_arguments_from_its_enqueuing_in_any_order(tmp_path):
    old = "ncclKernel_AllReduce_RING_LL_Sum_float(ncclDevComm*)"
    events = [
        kernel(1.5, 2, {"External id": 5}, old),
        kernel(9, 3, {"External id": 6}, old),
        kernel(4, 3, {"External id": 5}, "gemm_before_nccl"),
        enqueuing({**arguments(), "External id": 5}),
        enqueuing({**arguments("broadcast"), "External id": 6}),
    ]
    backwards = dict(reversed(trace(events, rank=3).items()))
    calls = calls_of(tmp_path, backwards, "gpu_a_77.123.pt.trace.json")
    assert calls.select("host", "rank", "collective", "size_bytes", "start_ns").rows() == [
        ("gpu_a", 3, "all_reduce", 1024, BASE_NS + 1500),
        ("gpu_a", None, "all_reduce", None, BASE_NS + 9000),
    ]
    assert calls_of(tmp_path, backwards, "rank_3.123.pt.trace.json")["host"].is_null().all()


def test_a_broken_trace_keeps_its_whole_kernels(tmp_path):
    events = [kernel(start, time, arguments()) for start, time in enumerate([1, 2, "x", 4, 5])]
    text = json.dumps(trace(events)).replace('"dur": 2', '"dur": ')
    path = write(tmp_path / "trace.json", text[:-20])
    with pytest.warns(pn.ProblemWarning):
        assert pn.scan(path, "calls").collect()["time_us"].to_list() == [1, 4]
    problems = pn.scan(path, "problems").collect()
    assert problems["code", "count"].rows() == [("malformed_json", 2), ("profiler_bad_event", 1)]


def test_a_value_over_the_limit_is_refused(tmp_path):
    path = write(tmp_path / "trace.json", json.dumps(trace([{"name": "x" * (17 << 20)}])))
    assert "over 16 MiB" in pn.scan(path, "problems").collect()["message"].item()


def test_other_chrome_traces_are_not_claimed(tmp_path):
    pn.write_trace(ROOT / "examples/late_rank", tmp_path / "ours.json")
    write(tmp_path / "other.json", json.dumps({"traceEvents": [kernel(1, 2, {})]}))
    write(tmp_path / "torch.json", json.dumps(trace([])))
    assert pn.scan(tmp_path, "files").collect()["kind"].to_list() == [None, None, "torch_profiler"]


def test_a_rank_that_passes_a_delay_on_is_not_blamed(tmp_path):
    ranks = pn.stragglers(train(tmp_path, late(2)))
    assert ranks["rank", "imposed_wait_ns"].rows()[:2] == [(2, 100_000_000), (3, 50_000_000)]
    assert named(tmp_path) == [2]


def test_jitter_and_one_pause_make_no_late_rank(tmp_path):
    chance = random.Random(1)
    for number in range(20):
        train(tmp_path / f"jitter{number}", lambda *_: chance.randrange(5000))
    train(tmp_path / "pause", lambda rank, step: 10**6 if (rank, step) == (1, 4) else 0)
    assert pn.check(tmp_path).is_empty()


def test_a_long_trace_is_judged_by_a_sample(tmp_path):
    [message] = pn.check(train(tmp_path, late(1), steps=300))["message"]
    assert message.startswith("Rank 1 comes about 5 ms after all others in 512 of the 768 calls")


def test_runs_in_one_folder_and_copies_stay_apart(tmp_path):
    train(tmp_path, late(2), prefix="first")
    train(tmp_path, late(2), prefix="same")
    train(tmp_path, late(1), start=10**7, prefix="second")
    worst = pn.stragglers(tmp_path).filter(imposed_wait_ns=100_000_000)
    assert sorted(worst["file"]) == ["first2.json", "second1.json"]


def test_nobody_is_blamed_without_every_trace_of_the_same_steps(tmp_path):
    path = train(tmp_path, late(2)) / "rank2.json"
    path.write_text(path.read_text().replace('nelems": 256', 'nelems": 512'))
    assert "same steps" in pn.stragglers(tmp_path).filter(rank=2)["reason"].item()
    assert named(tmp_path) == []
    path.unlink()
    assert set(pn.stragglers(tmp_path)["reason"]) == {"only 3 of the job's 4 ranks have a trace"}
    assert named(tmp_path) == []


def test_check_names_the_late_rank_of_dumps_and_of_inspector(tmp_path):
    def records(rank):
        return "".join(inspected(rank, seq, 100 if rank else 900) for seq in range(10))

    assert named(ROOT / "examples/late_rank") == [2]
    assert named(job(tmp_path, records, (0, 1))) == [1]


def test_a_summary_keeps_origins_apart(tmp_path):
    write(tmp_path / "trace.json", json.dumps(trace([kernel(1, 8, arguments())])))
    assert "origin" not in pn.summarize(tmp_path).collect()
    calls = pn.scan(tmp_path, "calls").collect()
    other = calls.with_columns(origin=pl.lit("flight_recorder"), time_us=2.0)
    summary = pn.summarize(pl.concat([calls, other])).collect()
    assert summary["origin", "median_time_us"].rows() == [("flight_recorder", 2), ("profiler", 8)]


def test_the_command_lists_the_worst_rank_first(tmp_path, capsys):
    assert main(["stragglers", str(train(tmp_path, late(3)))]) == 0
    header, worst, *_ = capsys.readouterr().out.splitlines()
    assert header.split() == ["file", "rank", "last_share", "imposed_wait_ns", "calls"]
    assert worst.split() == ["rank3.json", "3", "0.67", "100000000", "30"]
