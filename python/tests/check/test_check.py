"""`check`'s rules about jobs. All inputs here are synthetic."""

import random
import re

import pytest

import polars_nccl as pn
from polars_nccl._check.waits import dead_ends
from tests.support import log, write
from tests.support.jobs import call, info, init, job, start, up, warn


def found(source):
    findings = pn.check(source).remove(code="job_unfinished")
    return findings.select("severity", "code", "host", "rank", "candidates").rows()


def setting(rank, name, value):
    return info(rank, f"NCCL_{name} set by environment to {value}")


def timeout(rank, work="SeqNum=9, OpType=ALLREDUCE, NumelIn=8"):
    return (
        f"[rank{rank}]:[E ProcessGroupNCCL.cpp:1] [Rank {rank}] Watchdog caught collective "
        f"operation timeout: WorkNCCL({work}, Timeout(ms)=10) ran for 11 milliseconds\n"
    )


def ring(rank):
    return info(rank, f"Channel 00/0 : {rank}[0] -> {(rank + 1) % 4}[0] [send] via NET/IB/0")


def dumps(*operations):
    return ("ACTIVE OPS\n" + "".join(f"[0-1|3| {op}]\n|\nv\n" for op in operations) + "[X]\n") * 2


def pair(rank, comm_id, stage="COMPLETE"):
    return init(rank, 2, stage, comm_id=comm_id, claims=rank % 2, pointer="0x30")


CLOSED = "socketProgress: Connection closed by remote peer n2<1>"
CLOSED_BY_ADDRESS = CLOSED.replace("n2", "10.0.0.9")
RETRIES = "NET/IB : Got completion from peer 10.0.0.9<1> with error 12, opcode 0, len 0"
CANCELLED = "slurmstepd: error: *** JOB 1 ON n0 CANCELLED AT 2026-01-01T00:00:00 ***\n"
FAULTS = {
    "split": (
        lambda r: start(r, 2, comm_id="0xdef", claims=0) if r == 1 else start(r),
        ("communicator_split", "n1", 1, None),
    ),
    "old split": (
        lambda r: info(r, "cudaDriverVersion 1") + "NCCL version 2.18.3+cuda12.2\n" * (r in (0, 3)),
        ("communicator_split", None, None, ["n0", "n3"]),
    ),
    "absent": (lambda r: "" if r == 2 else start(r), ("rank_absent", None, 2, None)),
    "behind": (
        lambda r: up(r) + call(r) * (2 if r == 3 else 3) + CANCELLED * (r == 0),
        ("rank_behind", "n3", 3, None),
    ),
    "another operation": (
        lambda r: up(r) + call(r) + call(r, "Broadcast" if r == 0 else "AllReduce"),
        ("collective_mismatch", "n0", 0, None),
    ),
    "two against two": (
        lambda r: up(r) + call(r, count=1 + r % 2),
        ("collective_mismatch", None, None, ["n0", "n1", "n2", "n3"]),
    ),
    "lost": (
        lambda r: up(r) + ring(r) + (warn(r, CLOSED) if r != 2 else ""),
        ("rank_lost", "n2", 2, None),
    ),
    "a setting, before its effects": (
        lambda r: (
            setting(r, "ALGO", "Tree" if r == 3 else "Ring") + up(r) + call(r) * (1 + (r > 0))
        ),
        ("settings_differ", "n3", 3, None),
    ),
    "a setting that only one lacks": (
        lambda r: setting(r, "PROTO", "LL") * (r != 2) + up(r),
        ("settings_differ", "n2", 2, None),
    ),
    "versions": (
        lambda r: up(r, version="2.27.7" if r == 1 else "2.28.9"),
        ("versions_differ", "n1", 1, None),
    ),
    "the rank that did not time out": (
        lambda r: up(r) + timeout(r) * (r != 1),
        ("watchdog_timeout", "n1", 1, None),
    ),
    "the rank with other work": (
        lambda r: timeout(r, "SeqNum=9, OpType=BROADCAST") if r == 2 else timeout(r),
        ("collective_mismatch", None, 2, None),
    ),
    "a sink of waits": (
        lambda r: up(r) + (dumps() if r == 3 else dumps(f"Recv {r + 1}R/0")),
        ("proxy_stall", "n3", 3, None),
    ),
    "a cycle of waits": (
        lambda r: up(r) + dumps(f"Recv {[1, 2, 1, 2][r]}R/0"),
        ("proxy_stall", None, None, ["n1", "n2"]),
    ),
    "two halves with an id each": (
        lambda r: start(r, comm_id=f"0xa{r // 2}"),
        ("communicator_split", None, None, ["n0", "n1", "n2", "n3"]),
    ),
    "one id, two sizes": (
        lambda r: start(r, 8 if r == 3 else 4),
        ("rank_count_mismatch", "n3", 3, None),
    ),
    "a rank taken twice": (
        lambda r: start(r, claims=min(r, 2)),
        ("rank_count_mismatch", None, None, ["n2", "n3"]),
    ),
    "absent, but for its banner": (
        lambda r: info(r, "NCCL version 2.28.9+cuda13.0") if r == 2 else start(r) + CANCELLED,
        ("rank_absent", "n2", 2, None),
    ),
    "absent from a group": (
        lambda r: (
            up(r) + (pair(r, "0xb0"), pair(r, "0xb0"), pair(r, "0xb1", "START"), CANCELLED)[r]
        ),
        ("rank_absent", "n3", 3, None),
    ),
    "behind ranks that enqueue ahead": (
        lambda r: up(r) + call(r) * (5, 2, 3, 4)[r] + CANCELLED * (r == 3),
        ("rank_behind", "n1", 1, None),
    ),
    "behind, before the transfers that then fail": (
        lambda r: up(r) + call(r) * (2 if r == 3 else 3) + warn(r, RETRIES) * (r == 2),
        ("rank_behind", "n3", 3, None),
    ),
    "behind, as its transfer failed": (
        lambda r: up(r) + call(r) * (2 if r == 3 else 3) + warn(r, RETRIES) * (r == 3),
        ("rdma_failure", None, None, None),
    ),
    "behind, in a log of calls only": (
        lambda r: call(r) * (2 if r == 1 else 3) + CANCELLED,
        ("rank_behind", "n1", None, None),
    ),
    "another count, in a log of calls only": (
        lambda r: call(r) + call(r, count=1 + (r == 2)),
        ("collective_mismatch", "n2", None, None),
    ),
    "lost, while its neighbour was a call behind": (
        lambda r: up(r) + call(r) * (2 if r == 1 else 3) + warn(r, CLOSED) * (r == 1),
        ("rank_lost", "n2", 2, None),
    ),
    "a time-out in a logged group": (
        lambda r: (
            up(r) + pair(r, f"0xb{r // 2}") + timeout(2).replace("Rank 2", "Rank 0") * (r == 2)
        ),
        ("watchdog_timeout", "n3", 3, None),
    ),
    "lost, and named by its peer": (
        lambda r: up(r) + warn(r, CLOSED) * (r == 1),
        ("rank_lost", "n2", 2, None),
    ),
    "lost, in a log of warnings only": (
        lambda r: warn(r, CLOSED) * (r in (1, 3)),
        ("rank_lost", "n2", None, None),
    ),
    "lost, and named by Slurm": (
        lambda r: (
            up(r) + warn(r, RETRIES) * (r == 0) + "srun: error: n1: task 1: Killed\n" * (r == 3)
        ),
        ("rank_lost", "n1", 1, None),
    ),
    "a setting that only rank 0 has": (
        lambda r: setting(r, "PROTO", "LL") * (r == 0) + up(r),
        ("settings_differ", "n0", 0, None),
    ),
    "a risky setting in a job that failed": (
        lambda r: setting(r, "CROSS_NIC", int(r == 1)) + up(r) + warn(r, CLOSED) * (r == 3),
        ("settings_differ", "n1", 1, None),
    ),
    "the rank that saw the watchdog end the others": (
        lambda r: up(r) + (warn(r, CLOSED_BY_ADDRESS) if r == 1 else timeout(r)),
        ("watchdog_timeout", "n1", 1, None),
    ),
    "a time-out in another group": (
        lambda r: (
            up(r) + (timeout(r, "SeqNum=70, OpType=ALLGATHER") if r == 2 else timeout(r)) * (r != 3)
        ),
        ("watchdog_timeout", "n3", 3, None),
    ),
    "time-outs without numbers": (
        lambda r: timeout(r, "OpType=BROADCAST") * (r != 1),
        ("watchdog_timeout", None, 1, None),
    ),
    "a truncated message": (
        lambda r: up(r) + warn(r, "Message truncated : received 8 bytes instead of 4") * (r == 1),
        ("size_mismatch", None, None, None),
    ),
    "a known warning": (
        lambda r: up(r) + warn(r, "Cuda failure 'out of memory'" if r == 1 else CLOSED),
        ("out_of_memory", "n1", 1, None),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_cause_comes_first(fault, tmp_path):
    log_of, expected = FAULTS[fault]
    joined = write(tmp_path / "all.log", "".join(map(log_of, range(4))))
    pn.ingest(job(tmp_path / "job", log_of), tmp_path / "archive")
    for source in (tmp_path / "job", joined, tmp_path / "archive"):
        assert found(source)[0] == ("error", *expected)


def numbered(rank, op_counts):
    return "".join(call(rank, count=n).replace("opCount 0", f"opCount {n}") for n in op_counts)


def ended(rank, how):
    return info(rank, f"comm 0x10 rank {rank} nranks 4 cudaDev 0 busId 60 - {how} COMPLETE")


HEALTHY = {
    "still running": lambda r: up(r) + call(r) * (5, 2, 3, 4)[r],
    "a log that lacks its end": lambda r: (
        up(r) + call(r) + (call(r) + ended(r, "Destroy")) * (r > 0)
    ),
    "a log that lacks a line": lambda r: up(r) + numbered(r, [1, 3] if r == 1 else [1, 2, 3]),
    "calls logged by some": lambda r: up(r) + call(r) * 5000 * (r > 0),
    "aborted at its end": lambda r: up(r, version=f"2.28.{r > 0:d}") + ended(r, "Abort"),
    "a default spelt out": lambda r: setting(r, "IB_DISABLE", 0) * (r == 1) + up(r),
    "a changed GID table": lambda r: up(r) + warn(r, "NET/IB : Got async event : GID table change"),
    "one id twice": lambda r: up(r) + call(r) + init(r, pointer="0x30") + call(r, pointer="0x30"),
    "groups without ids": lambda r: re.sub(
        r"commId \S+ ",
        "",
        init(r) + pair(r, "0xb") + call(r, count=1 + r // 3 + r // 2, nranks=2, pointer="0x30"),
    ),
}


@pytest.mark.parametrize("case", HEALTHY)
def test_healthy_jobs_have_no_errors(case, tmp_path):
    joined = write(tmp_path / "all.log", "".join(map(HEALTHY[case], range(4))))
    for source in (job(tmp_path / "job", HEALTHY[case]), joined):
        assert [row for row in found(source) if row[0] == "error"] == []


STUCK = ["split", "old split", "absent"]


@pytest.mark.parametrize(
    "name",
    [
        "{job}/n{rank}/nccl.log",
        "{job}/host=n{rank}/a",
        "{job}/attempt_0/{rank}/out",
        "{job}-n{rank}",
    ],
)
def test_stuck_jobs_however_their_files_lie(name, tmp_path):
    for number, fault in enumerate(STUCK):
        for rank in range(4):
            text = FAULTS[fault][0](rank).replace("0xabc", f"0xa{number}")
            text = text.replace(":10", f":{number + 1}0")
            if fault == "old split":
                text = setting(rank, "HOSTID", rank).replace(":10", ":20") + text
            write(tmp_path / name.format(job="abc"[number], rank=rank), text)
    assert sorted(found(tmp_path), key=str) == sorted(
        (("error", *FAULTS[f][1]) for f in STUCK), key=str
    )


def test_an_old_split_across_files_of_hosts(tmp_path):
    for host, ranks in {"a": (0, 1), "b": (3, 2)}.items():
        text = "".join(FAULTS["old split"][0](r) + setting(r, "HOSTID", r) for r in ranks)
        write(tmp_path / f"node-{host}.log", re.sub(r"n\d:", f"node-{host}:", text))
    assert found(tmp_path) == [("error", "communicator_split", None, None, ["node-a", "node-b"])]


def test_time_outs_beside_the_debug_files(tmp_path):
    write(job(tmp_path, up) / "slurm.out", "".join(map(timeout, range(3))))
    assert found(tmp_path) == [("error", "watchdog_timeout", "n3", 3, None)]


def test_a_time_out_belongs_to_the_run_before_it(tmp_path):
    first = "".join(map(up, range(4))) + "".join(map(timeout, range(3)))
    second = "".join(map(up, range(4))).replace(":10", ":20").replace("n3:", "n9:")
    path = write(tmp_path / "restarted.log", first + second)
    assert found(path) == [("error", "watchdog_timeout", "n3", 3, None)]


def test_one_hosts_time_outs_blame_no_other_host(tmp_path):
    path = write(tmp_path / "n3.log", timeout(6) + timeout(7))
    assert found(path) == [("error", "watchdog_timeout", None, None, None)]


def test_time_outs_in_a_group_name_its_missing_rank(tmp_path):
    lines = [
        timeout(1 + 8 * own).replace(f"Rank {1 + 8 * own}", f"Rank {own}") for own in (0, 1, 3)
    ]
    repeat = lines[0].replace("[rank1]:", "what(): [PG ID 2 PG GUID 5 Rank 0] ")
    [finding] = pn.check(write(tmp_path / "job.out", "".join(lines) + repeat)).rows(named=True)
    assert (finding["rank"], finding["message"][:7]) == (17, "3 ranks")


def test_a_flush_is_not_the_failure_quoted(tmp_path):
    job(tmp_path, lambda r: up(r) + warn(r, RETRIES if r == 2 else RETRIES.replace("12", "5")))
    assert pn.check(tmp_path).select("code", "file").rows() == [("rdma_failure", "2.log")]


def test_jobs_in_one_folder_are_not_compared(tmp_path):
    for number, version in enumerate(["2.27.7", "2.28.9"]):
        for rank in range(4):
            text = setting(rank, "ALGO", number) + up(rank, version=version, comm_id=f"0xa{number}")
            write(tmp_path / f"{number}_{rank}.log", text + call(rank) * (number + 1))
    assert found(tmp_path) == []


def test_jobs_with_one_id_are_told_by_their_folders(tmp_path):
    job(tmp_path / "a", FAULTS["behind"][0])
    job(tmp_path / "b", lambda r: (up(r) + call(r)).replace(":10", ":20"))
    findings = pn.check(tmp_path).filter(severity="error")
    assert findings.select("job", "code").rows() == [("a", "rank_behind")]


def test_settings_that_differ_by_design(tmp_path):
    own = ["HOSTID", "TOPO_FILE", "SOCKET_IFNAME", "IB_HCA"]
    assert found(job(tmp_path, lambda r: "".join(setting(r, n, r) for n in own) + up(r))) == []


def test_a_rank_that_waits_elsewhere_is_a_victim(tmp_path):
    def log_of(rank):
        pair = {"comm_id": f"0xb{rank // 2}", "claims": rank % 2, "pointer": "0x30"}
        text = up(rank) + init(rank, 2, "START", **pair) + init(rank, 2, **pair)
        text += call(rank, nranks=2, pointer="0x30") * (rank != 3) + call(rank) * (rank < 2)
        return text + CANCELLED

    assert found(job(tmp_path, log_of))[0] == ("error", "rank_behind", "n3", 3, None)


def test_repeats_collapse_and_cite_the_first(tmp_path):
    job(tmp_path, lambda r: up(r) + "".join(warn(r, f"no path from gpu {n}") for n in range(50)))
    [finding] = pn.check(tmp_path).filter(code="other_warning").rows(named=True)
    assert (finding["severity"], finding["file"], finding["line"]) == ("info", "0.log", 5)
    assert finding["message"].endswith("(200 such lines)")


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        (log(), []),
        (log(footer=False), ["test_incomplete"]),
        (log().replace(" 0\n", " 3\n", 4).replace("0 OK", "2 FAILED"), ["wrong_results"]),
        (log(footer=False) + "n2: Test CUDA failure common.cu:1 'no device'\n", ["test_failed"]),
    ],
)
def test_results(text, codes, tmp_path, cli):
    path = write(tmp_path / "run.log", text)
    assert pn.check(path)["code"].to_list() == codes
    assert cli("check", path).status == bool(codes)


def test_the_error_that_pytorch_quotes_without_a_debug_log(tmp_path):
    def raised(rank, quoted):
        lines = [
            "ncclUnhandledCudaError: Call to CUDA function failed.",
            "Last error:",
            quoted,
            "bye",
        ]
        return "".join(f"[rank{rank}]: {line}\n" for line in lines)

    path = write(tmp_path / "job.out", raised(0, "") + raised(1, "Cuda failure 'out of memory'"))
    assert pn.scan(path, "warnings").select("rank").collect().rows() == [(1,)]
    assert found(path) == [("error", "out_of_memory", None, 1, None)]


def test_sockets_beside_infiniband(tmp_path):
    def log_of(rank):
        return info(rank, f"Using network {'Socket' if rank == 2 else 'IB'}") + up(rank)

    assert found(job(tmp_path, log_of)) == [
        ("error", "networks_differ", "n2", None, None),
        ("warning", "sockets_despite_ib", "n2", None, None),
    ]


def test_gpudirect_off_on_one_host(tmp_path):
    job(tmp_path, lambda r: up(r) + ring(r).replace("IB/0", "IB/0" if r == 1 else "IB/0/GDRDMA"))
    assert found(tmp_path) == [("warning", "gpudirect_off", "n1", None, None)]


def test_dead_ends_agree_with_their_definition():
    rng = random.Random(1)
    for _ in range(300):
        graph = {n: set(rng.sample(range(7), rng.randrange(3))) - {n} for n in range(7)}
        reach = {n: {n} for n in graph}
        for _ in graph:
            reach = {n: own.union(*(graph[m] for m in own)) for n, own in reach.items()}
        closed = {frozenset(own) for n, own in reach.items() if all(n in reach[m] for m in own)}
        awaited = {end for end in closed if any(end & peers for peers in graph.values())}
        assert set(map(frozenset, dead_ends(graph))) == awaited


def test_the_command_prints_text_that_a_terminal_will_not_obey(tmp_path, cli):
    outcome = cli("check", job(tmp_path, lambda r: up(r) + warn(r, "Cuda failure \x07\x9b2J")))
    assert (outcome.status, "\\x07\\x9b2J" in outcome.out) == (1, True)


@pytest.mark.parametrize(
    ("text", "code", "severity"),
    [
        ("Error : no algorithm/protocol available for function AllReduce", "no_algorithm", "error"),
        (
            "Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 60",
            "duplicate_gpu",
            "error",
        ),
        ("Cuda failure 'out of memory'", "out_of_memory", "warning"),
    ],
)
def test_fatal_warnings_stay_errors_after_an_orderly_exit(text, code, severity, tmp_path):
    def log_of(rank):
        ended = f"comm 0x10 rank {rank} nranks 4 cudaDev 0 busId 60 - Destroy COMPLETE"
        return up(rank) + warn(rank, text) + info(rank, ended)

    assert pn.check(job(tmp_path, log_of)).select("code", "severity").rows() == [(code, severity)]


def test_a_missed_bandwidth_names_the_launchs_hosts(tmp_path):
    rules = write(tmp_path / "rules.toml", '[[expect]]\ntable = "perf"\nmin.busbw_gbs = 1000')
    found = pn.check(write(tmp_path / "a.log", log(hosts=["n7", "n9"])), expect=rules)
    assert found.select("code", "candidates").rows() == [("expectation_failed", ["n7", "n9"])]
