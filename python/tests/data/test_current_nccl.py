"""Synthetic records of recent NCCL releases, and records that other output has torn."""

import json

import pytest

import polars_nccl as pn

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")


@pytest.fixture
def read(tmp_path):
    def table(lines, name, *columns):
        (tmp_path / "x.log").write_text("".join(f"{line}\n" for line in lines))
        return pn.scan(tmp_path / "x.log", name).select(columns).collect().rows()

    return table


def event(rank, step, head=None):
    head = f"node{rank}:80{rank}:859 [2] " if head is None else head
    return (
        f"{head}NCCL INFO comm 0x5a0 rank {rank} nranks 2 cudaDev 2 busId 1a000 commId 0xabc"
        f" - Init {step}"
    )


TORN_HEADS = ["859 [2] ", "1:859 [2] ", "[2] ", "2] ", "] ", " ", ""]
GLUED = "node0:800:859 [2] NCCL INFO Connected all ri859 [2] "


@pytest.mark.parametrize("head", [*TORN_HEADS, GLUED])
@pytest.mark.parametrize("torn", ["START", "COMPLETE"])
def test_a_torn_record_joins_its_communicator(read, head, torn):
    lines = [
        event(rank, step, head if (rank, step) == (1, torn) else None)
        for step in ("START", "COMPLETE")
        for rank in (0, 1)
    ]
    found = read(lines, "comms", "host", "rank", "started", "completed")
    assert found == [("node0", 0, True, True), ("node1", 1, True, True)]


def test_an_end_with_part_of_its_host_joins_its_start(read):
    lines = [event(1, "START"), event(1, "COMPLETE", "de1:801:859 [2] ")]
    assert read(lines, "comms", "host", "completed") == [("node1", True)]


def test_a_torn_record_without_a_start_is_kept_and_counted(read):
    lines = [event(0, "COMPLETE"), event(1, "COMPLETE", "859 [2] ")]
    assert read(lines, "comms", "rank", "comm_id") == [(0, "0xabc"), (1, "0xabc")]
    assert read(lines, "problems", "code", "line") == [("cut_log_line", 2)]


def test_two_hosts_that_claim_one_rank_stay_two(read):
    heads = ["a:1:1 [2] ", "b:1:1 [2] "]
    lines = [event(0, step, head) for step in ("START", "COMPLETE") for head in heads]
    assert read(lines, "comms", "host", "completed") == [("a", True), ("b", True)]


def test_attn_is_a_warning(read):
    lines = ["n1:1:2 [0] net.cc:208 (init) NCCL ATTN Failed to initialize NET plugin IB"]
    assert read(lines, "warnings", "host", "origin") == [("n1", "nccl")]


def inspector(**body):
    metadata = {"inspector_output_format_version": "v4.1", "hostname": "n1", "pid": 7}
    header = {"id": "0xab", "rank": 0, "n_ranks": 2}
    return json.dumps({"header": header, "metadata": metadata, **body})


def test_inspector_statistics_and_wrapped_sizes(read):
    def call(size):
        perf = {"coll_msg_size_bytes": size, "coll_exec_time_us": 8, "coll_busbw_gbs": size / 8e3}
        return inspector(coll_perf={"coll": "AllReduce", **perf})

    lines = [inspector(dump_stats={"coll_records": 2}), call(8000), call(2**64 - 8192)]
    found = read(lines, "calls", "size_bytes", "time_us", "busbw_gbs")
    assert found == [(8000, 8.0, 1.0), (None, 8.0, None)]
    assert read(lines, "problems", "code") == []
    assert read([inspector()], "problems", "code") == [("malformed_json",)]
