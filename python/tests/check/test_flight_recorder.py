"""`check` on flight-recorder dumps. The jobs are simulated, unless they come from the corpus."""

import os
import random
import shutil
from dataclasses import replace

import pytest

import polars_nccl as pn
from polars_nccl._check import chunks
from tests.support import ROOT, need, write
from tests.support.torch_jobs import START_NS, Op, exchange, hybrid, run, save

WORLD = (0, 1, 2, 3)
RECORDED = ROOT.parent / "shared/corpus/torch"


def verdicts(source):
    return pn.check(source).select("severity", "code", "rank").rows()


def steps(count=6):
    return [[Op(WORLD, "broadcast"), Op(WORLD, count=4096)] * count for _ in WORLD]


def stopped(programs, rank, position):
    return [own[:position] if index == rank else own for index, own in enumerate(programs)]


@pytest.mark.parametrize("buffer", [2000, 13, 5])
def test_healthy_layouts_give_no_findings(buffer, tmp_path):
    for name, layout in {"a": hybrid(), "b": hybrid(4, 2, 2), "c": steps()}.items():
        save(tmp_path / name, run(layout, buffer=buffer, timing=name == "b"), as_json=name == "a")
    assert verdicts(tmp_path) == []


@pytest.mark.parametrize(("fault", "buffer"), [("cpu", 2000), ("cpu", 9), ("gpu", 20)])
def test_waits_lead_to_the_rank_that_stopped_anywhere(fault, buffer, tmp_path):
    rng = random.Random(buffer)
    expected = {}
    for case in range(12):
        programs = hybrid(steps=3)
        rank = rng.randrange(len(programs))
        # Late enough that the smallest buffers still hold something of the call's group.
        position = rng.randrange(len(programs[rank]) * 2 // 3, len(programs[rank]))
        if fault == "cpu":
            dumps = run(stopped(programs, rank, position), buffer=buffer)
        else:
            dumps = run(programs, buffer=buffer, timing=True, gpu_stops={rank: position})
        save(tmp_path / f"{case}x", dumps)
        expected[f"{case}x"] = ("error", "rank_behind", rank)
    findings = pn.check(tmp_path).select("job", "severity", "code", "rank")
    assert {job: tuple(rest) for job, *rest in findings.rows()} == expected


def test_the_culprits_last_call_is_shown_with_its_frame(tmp_path):
    dumps = run(stopped(steps(), 2, 5))
    save(tmp_path, run(stopped(steps(2), 2, 3)), as_json=True)
    [finding] = pn.check(save(tmp_path, dumps)).rows(named=True)
    assert (finding["rank"], finding["file"]) == (2, "nccl_trace_rank_2")
    assert finding["message"] == (
        "rank 0, rank 1, rank 3 wait in collective 6 of group 0 (all_reduce of 4096 float) for "
        "rank 2, which is in no call. Its last was collective 5 of group 0 (broadcast of 256 "
        "float) at train.py:5 in step"
    )


def test_an_overwritten_call_is_known_from_the_counters(tmp_path):
    [message] = pn.check(save(tmp_path, run(stopped(steps(20), 0, 7), buffer=4)))["message"]
    assert "collective 8 of group 0 (since overwritten) for rank 0" in message


def test_a_rank_that_never_made_a_call_is_blamed(tmp_path):
    assert verdicts(save(tmp_path, run(stopped(steps(), 3, 0)))) == [("error", "rank_behind", 3)]


@pytest.mark.parametrize("change", [{"count": 7}, {"dtype": "Half"}, {"name": "reduce"}])
@pytest.mark.parametrize("rank", [0, 3])
def test_a_difference_in_a_job_that_ended_is_a_warning(change, rank, tmp_path):
    programs = steps()
    programs[rank][7] = replace(programs[rank][7], **change)
    programs[1][9] = replace(programs[1][9], count=9)
    dumps = run(programs)
    for own, dump in dumps.items():
        del dump["entries"][:own]
    findings = pn.check(save(tmp_path, dumps))
    assert verdicts(tmp_path) == [("warning", "collective_mismatch", rank)]
    assert findings["message"][0].startswith("collective 8 of group 0 differs")


def test_a_rank_with_two_dumps_has_one_vote(tmp_path):
    programs = [[Op((0, 1, 2), count=1 + (rank == 0))] for rank in range(3)]
    save(tmp_path, {0: run(programs)[0]}, as_json=True)
    assert verdicts(save(tmp_path, run(programs))) == [("warning", "collective_mismatch", 0)]


@pytest.mark.parametrize(("position", "rank"), [(0, None), (5, 1)])
def test_only_habit_settles_a_tie(position, rank, tmp_path):
    programs = [[Op((0, 1))] * 8 for _ in range(2)]
    programs[1][position] = Op((0, 1), count=7)
    assert verdicts(save(tmp_path, run(programs))) == [("warning", "collective_mismatch", rank)]


def test_a_receive_of_another_size_than_its_send_is_found(tmp_path):
    programs = hybrid()
    position = max(at for at, op in enumerate(programs[9]) if op.transfers == (("recv", 5),))
    programs[9][position] = replace(programs[9][position], count=7)
    assert verdicts(save(tmp_path, run(programs))) == [("warning", "collective_mismatch", 9)]


def test_groups_called_in_another_order_are_a_deadlock(tmp_path):
    programs = [[Op(WORLD), Op((0, 1) if rank < 2 else (2, 3)), Op(WORLD)] * 4 for rank in WORLD]
    programs[3][10], programs[3][11] = Op(WORLD, count=256), Op((2, 3))
    findings = pn.check(save(tmp_path, run(programs)))
    assert findings["code"].to_list() == ["collective_mismatch"]
    assert findings["message"][0].startswith("deadlock")
    assert findings["candidates"][0].to_list() == ["rank 2", "rank 3"]


def test_the_rank_that_turns_a_ring_round_is_blamed_for_the_deadlock(tmp_path):
    def ring(rank, way):
        return exchange(WORLD, ("send", (rank + way) % 4), ("recv", (rank - way) % 4))

    programs = [[ring(rank, 1), Op(WORLD)] * 4 for rank in WORLD]
    programs[2][4] = ring(2, -1)
    assert verdicts(save(tmp_path, run(programs))) == [("error", "collective_mismatch", 2)]


def test_a_call_that_only_one_rank_makes_is_its_fault(tmp_path):
    programs = steps()
    programs[0].append(Op(WORLD))
    assert verdicts(save(tmp_path, run(programs))) == [("error", "collective_mismatch", 0)]


@pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")
@pytest.mark.parametrize("remains", ["nothing", "half", "an earlier run's"])
def test_a_rank_without_a_usable_dump_is_only_a_candidate(remains, tmp_path):
    path = save(tmp_path, run(stopped(steps(), 2, 5))) / "nccl_trace_rank_2"
    if remains == "nothing":
        path.unlink()
    elif remains == "half":
        write(path, path.read_bytes()[: path.stat().st_size // 2])
    else:
        old = run([[Op(WORLD, count=3)] * 9] * 4)[2]
        for entry in old["entries"]:
            entry["time_created_ns"] -= 3600 * 10**9
        save(tmp_path, {2: old})
    assert pn.check(tmp_path).select("severity", "code", "rank", "candidates").rows() == [
        ("error", "rank_lost", None, ["rank 2"])
    ]


def test_a_victims_missing_dump_does_not_hide_the_culprit(tmp_path):
    dumps = run(stopped(hybrid(), 6, 10))
    del dumps[0]
    assert verdicts(save(tmp_path, dumps)) == [("error", "rank_behind", 6)]


def test_nobody_is_blamed_for_a_call_that_all_have_enqueued(tmp_path):
    dumps = run(steps(), gpu_stops={1: 4})
    assert verdicts(save(tmp_path, dumps)) == [("warning", "call_stuck", None)]


@pytest.mark.parametrize("sign", ["file time", "unretired entry", "different moments"])
def test_a_snapshot_of_a_running_job_is_no_error(sign, tmp_path):
    dumps = run(stopped(steps(), 2, 5))
    if sign == "unretired entry":
        dumps[1]["entries"][4] |= {
            "retired": False,
            "time_discovered_completed_ns": START_NS + 10**8,
        }
    if sign == "different moments":
        dumps[0] = run(steps(4))[0]
    save(tmp_path, dumps)
    if sign == "file time":
        for path in tmp_path.iterdir():
            os.utime(path, ns=(START_NS + 10**9, START_NS + 10**9))
    assert verdicts(tmp_path) == [("info", "calls_under_way", None)]


def test_versions_that_number_transfers_like_collectives_show_no_mismatch(tmp_path):
    group = (0, 1, 2)
    transfers = [[("send", 1)], [("recv", 0), ("send", 2)], [("recv", 1)]]
    programs = [
        [*(exchange(group, one) for one in own), Op(group), Op(group, count=1)] * 4
        for own in transfers
    ]
    dumps = run(programs)
    for dump in dumps.values():
        for entry in dump["entries"]:
            entry["seq_id"] = entry.pop("collective_seq_id") + entry.pop("p2p_seq_id")
    assert verdicts(save(tmp_path, dumps)) == []


def test_neither_chunks_nor_order_nor_archiving_change_a_finding(tmp_path, monkeypatch):
    raw = save(tmp_path / "raw", run(stopped(hybrid(), 7, 12)))
    columns = ["severity", "code", "rank", "message"]
    expected = pn.check(raw).select(columns).rows()
    pn.ingest(raw, tmp_path / "archive")
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 1)
    monkeypatch.setattr("polars_nccl._data.archived._BATCH_ROWS", 25)
    for source in (sorted(raw.iterdir(), reverse=True), tmp_path / "archive"):
        assert pn.check(source).select(columns).rows() == expected


@pytest.mark.parametrize(
    ("case", "code", "rank"),
    [
        ("rank_never_enters", "rank_behind", 3),
        ("gpu_never_reaches_collective", "rank_behind", 3),
        ("collective_skipped", "collective_mismatch", 1),
        ("operation_differs", "collective_mismatch", 1),
        ("both_peers_receive", "collective_mismatch", 1),
        ("batched_peers_differ", "collective_mismatch", 2),
        ("python_exception", "rank_lost", None),
    ],
)
def test_recorded_dumps_tell_their_cause_without_the_logs(case, code, rank, tmp_path):
    need(RECORDED.exists(), "the corpus is missing")
    for path in (RECORDED / case).glob("*trace_*"):
        shutil.copyfile(path, tmp_path / path.name)
    assert verdicts(tmp_path) == [("error", code, rank)]
