"""`check`'s rules about jobs. All inputs here are synthetic."""

import random
import re

import pytest

import polars_nccl as pn
from polars_nccl._check.waits import dead_ends
from tests.jobs import call, info, init, job, start, up, warn
from tests.support import ROOT, log, write


def found(source):
    return pn.check(source).select("severity", "code", "host", "rank", "candidates").rows()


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


CLOSED = "socketProgress: Connection closed by remote peer n2<1>"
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
    "behind": (lambda r: up(r) + call(r) * (2 if r == 3 else 3), ("rank_behind", "n3", 3, None)),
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
        ("watchdog_timeout", None, 2, None),
    ),
    "a sink of waits": (
        lambda r: up(r) + (dumps() if r == 3 else dumps(f"Recv {r + 1}R/0")),
        ("proxy_stall", "n3", 3, None),
    ),
    "a cycle of waits": (
        lambda r: up(r) + dumps(f"Recv {[1, 2, 1, 2][r]}R/0"),
        ("proxy_stall", None, None, ["n1", "n2"]),
    ),
    "a known warning": (
        lambda r: up(r) + warn(r, "Cuda failure 'out of memory'" if r == 1 else CLOSED),
        ("device_error", "n1", 1, None),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_cause_comes_first(fault, tmp_path):
    log_of, expected = FAULTS[fault]
    joined = write(tmp_path / "all.log", "".join(map(log_of, range(4))))
    pn.ingest(job(tmp_path / "job", log_of), tmp_path / "archive")
    for source in (tmp_path / "job", joined, tmp_path / "archive"):
        assert found(source)[0] == ("error", *expected)


def test_jobs_in_one_folder_are_not_compared(tmp_path):
    for number, version in enumerate(["2.27.7", "2.28.9"]):
        for rank in range(4):
            text = setting(rank, "ALGO", number) + up(rank, version=version, comm_id=f"0xa{number}")
            write(tmp_path / f"{number}_{rank}.log", text + call(rank) * (number + 1))
    assert found(tmp_path) == []


def test_jobs_with_one_id_are_told_by_their_folders(tmp_path):
    job(tmp_path / "a", FAULTS["behind"][0])
    job(tmp_path / "b", lambda r: (up(r) + call(r)).replace(":10", ":20"))
    assert pn.check(tmp_path).select("job", "code").rows() == [("a", "rank_behind")]


def test_settings_that_differ_by_design(tmp_path):
    own = ["HOSTID", "TOPO_FILE", "SOCKET_IFNAME", "IB_HCA"]
    assert found(job(tmp_path, lambda r: "".join(setting(r, n, r) for n in own) + up(r))) == []


def test_a_rank_that_waits_elsewhere_is_a_victim(tmp_path):
    def log_of(rank):
        pair = {"comm_id": f"0xb{rank // 2}", "claims": rank % 2, "pointer": "0x30"}
        text = up(rank) + init(rank, 2, "START", **pair) + init(rank, 2, **pair)
        return text + call(rank, nranks=2, pointer="0x30") * (rank != 3) + call(rank) * (rank < 2)

    assert found(job(tmp_path, log_of))[0] == ("error", "rank_behind", "n3", 3, None)


def test_repeats_collapse_and_cite_the_first(tmp_path):
    job(tmp_path, lambda r: up(r) + "".join(warn(r, f"no path from gpu {n}") for n in range(50)))
    [finding] = pn.check(tmp_path).rows(named=True)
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


def test_sockets_beside_infiniband(tmp_path):
    def log_of(rank):
        return info(rank, f"Using network {'Socket' if rank == 2 else 'IB'}") + up(rank)

    assert found(job(tmp_path, log_of)) == [("warning", "sockets_despite_ib", "n2", None, None)]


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


def test_every_code_is_documented():
    source = "".join(p.read_text() for p in ROOT.glob("python/polars_nccl/_check/*.py"))
    codes = set(re.findall(r'(?:Finding|Known)\(\s*"(\w+)"', source))
    page = (ROOT / "docs/check.md").read_text()
    assert len(codes) > 30
    assert [code for code in codes if f"`{code}`" not in page] == []
