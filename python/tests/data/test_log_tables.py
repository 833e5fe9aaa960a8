"""The tables of debug logs, proxy dumps and Inspector records. All inputs here are synthetic."""

from datetime import datetime

import polars as pl
import pytest

import polars_nccl as pn
from tests.support import ROOT, assert_same_tables, log, write
from tests.support.jobs import call, info, init, inspected, job, start, up, warn


@pytest.fixture
def read(tmp_path):
    def read(content, table, *columns):
        return pn.scan(write(tmp_path / "input", content), table).select(columns).collect().rows()

    return read


def test_banners_of_each_age(read):
    text = (
        "NCCL version 2.12.12.MSCCL.0.7.4+cuda11.3\n"
        + info(1, "NCCL version 2.28.9+cuda13.0")
        + info(2, "RCCL version : 2.26.6-HEAD:64f48b6")
    )
    assert read(text, "banners", "host", "library", "nccl_version") == [
        (None, "NCCL", "2.12.12"),
        ("n1", "NCCL", "2.28.9"),
        ("n2", "RCCL", "2.26.6"),
    ]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("comm 0x1 rank 1 nranks 2 - COMPLETE", (None, None, False, True)),
        (
            "comm 0x1 rank 1 nranks 2 cudaDev 1 busId 1a000 - Init COMPLETE",
            (None, "1a000", False, True),
        ),
        (
            "comm 0x1 rank 1 nranks 2 cudaDev 1 busId 60 commId 0xf - Init START",
            ("0xf", "60", True, False),
        ),
        (
            "[Rank 1] ncclCommInitRankConfig comm 0x1 rank 1 nranks 2 cudaDev 1 nvmlDev 1 busId 60 "
            "commId 0xf - Init START",
            ("0xf", "60", True, False),
        ),
    ],
)
def test_communicator_lines_of_each_age(read, line, expected):
    columns = "rank", "nranks", "comm_id", "bus_id", "started", "completed"
    assert read(info(1, line), "comms", *columns) == [(1, 2, *expected)]


def test_a_reused_pointer_is_another_communicator(read):
    gone = info(0, "comm 0x10 rank 0 nranks 4 cudaDev 0 busId 60 - Destroy COMPLETE")
    text = up(0) + call(0) + gone + up(0, comm_id="0xdef") + call(0)
    assert read(text, "comms", "comm", "comm_id", "ended") == [
        (0, "0xabc", "destroyed"),
        (1, "0xdef", None),
    ]
    assert read(text, "calls", "comm", "comm_id", "seq") == [(0, "0xabc", 0), (1, "0xdef", 0)]


def test_a_split_without_an_id_is_named_by_its_parent(read):
    split = (
        "ncclCommSplit comm 0x30 rank 0 nranks 2 cudaDev 0 nvmlDev 0 busId 60 parent 0x10 "
        "splitCount 1 color 5 key 3- Init START"
    )
    timings = (
        "Init timings - ncclCommInitRank: rank 0 nranks 4 total 1.58 (kernels 0.26, rest 0.01)"
    )
    text = up(0) + info(0, timings) + info(0, split)
    assert read(text, "comms", "comm_id", "parent_comm", "init_total_s", "init_rest_s") == [
        ("0xabc", None, 1.58, 0.01),
        ("0xabc/1/5", 0, None, None),
    ]


def test_settings_lose_only_a_numbers_full_stop(read):
    text = "".join(
        info(0, f"NCCL_{name} set by environment to {value}")
        for name, value in [("IB_TIMEOUT", "22."), ("SOCKET_IFNAME", "eth0."), ("ALGO", "^Tree")]
    )
    assert read(text, "settings", "value") == [("22",), ("eth0.",), ("^Tree",)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Ring 01 : 0[0] -> 8[1] via P2P/IPC", (None, "P2P", None, None)),
        ("Channel 01 : 0[1a000] -> 8[1b000] via direct shared memory", (None, "SHM", None, None)),
        ("Channel 01/0 : 0[0] -> 8[0] [send] via NET/IB/3/GDRDMA", ("send", "NET", "IB", True)),
        (
            "Channel 01/0 : 0[0] -> 8[0] [receive] via NET/AWS Libfabric/0(2) comm 0x1 nRanks 16",
            ("receive", "NET", "AWS Libfabric", False),
        ),
    ],
)
def test_connections(read, line, expected):
    columns = "channel", "sender", "receiver", "direction", "transport", "network", "gdr"
    assert read(info(0, line), "connections", *columns) == [(1, 0, 8, *expected)]


def test_calls_with_their_sizes_and_tuning(read):
    tuning = info(0, "AllGather: 4096 Bytes -> Algo RING proto LL channel{Lo..Hi}={0..0}")
    text = up(0) + call(0) + call(0, "AllGather") + tuning + call(0, "Send")
    columns = "seq", "collective", "size_bytes", "redop", "root", "algorithm", "protocol"
    assert read(text, "calls", *columns) == [
        (0, "all_reduce", 1024, "sum", None, None, None),
        (1, "all_gather", 4096, None, None, "RING", "LL"),
        (2, "send", 1024, None, 0, None, None),
    ]


def test_a_cut_call_is_counted_and_not_guessed(tmp_path):
    path = write(tmp_path / "cut.log", up(0) + call(0) + call(0)[:-60])
    with pytest.warns(pn.ProblemWarning, match="cut_log_line"):
        assert pn.scan(path, "calls").collect().height == 1


def test_warnings_of_nccl_torch_and_slurm(read):
    timeout = "[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5)"
    text = (
        up(1)
        + "[2025-10-16 10:30:08] n1:101:109 [0] init.cc:9 (f) NCCL WARN Cuda failure 'x'\n"
        + f"[rank7]:[E ProcessGroupNCCL.cpp:1] {timeout}\n"
        + "slurmstepd: error: *** JOB 5 ON n9 CANCELLED AT 2025-01-02T03:04:05 ***\n"
        + "an ordinary error: nothing of ours\n"
    )
    assert read(text, "warnings", "origin", "host", "rank", "local_time") == [
        ("nccl", "n1", 1, datetime(2025, 10, 16, 10, 30, 8)),
        ("torch", None, 7, None),
        ("slurm", "n9", None, datetime(2025, 1, 2, 3, 4, 5)),
    ]


def test_a_global_rank_after_other_text(read):
    line = "(worker) [rank25]:[E x.cpp:1] [Rank 1] Watchdog caught collective operation timeout\n"
    assert read(line, "warnings", "rank") == [(25,)]


def test_rccl_names_the_rank_of_each_call(read):
    assert read(call(0).replace("\n", " task 0 globalrank 3\n"), "calls", "rank") == [(3,)]


def test_a_launch_gets_its_version_network_and_settings(read):
    def launch(version, network):
        lines = (
            info(0, f"NCCL version {version}+cuda12.2")
            + info(0, f"Using network {network}")
            + info(0, f"NCCL_NET set by environment to {network}")
        )
        return log(hosts=("n0", "n1")).replace("#  size", lines + "#  size")

    text = launch("2.22.3", "IB") + launch("2.28.9", "Socket")
    assert read(text, "tests", "nccl_version", "network") == [
        ("2.22.3", "IB"),
        ("2.28.9", "Socket"),
    ]
    assert read(text, "settings", "test", "value") == [(0, "IB"), (1, "Socket")]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            "[0-27|1780| Coll->Send 0G/2]\n| `-> [0-71|1782| Coll->Send 0/2]",
            [
                (1780, "collective", "send", False, 0, "waiting_for_gpu", 2),
                (1782, "collective", "send", True, 0, None, 2),
            ],
        ),
        (
            "[0-3|25| Recv 4R/0 5D/1]\n|\nv\n[0-4|24| Coll 7 /2]",
            [
                (25, "p2p", "receive", False, 4, "receiving", 0),
                (25, "p2p", "receive", False, 5, "done", 1),
                (24, "collective", None, False, 7, None, 2),
            ],
        ),
        (
            "0x1 [0-40|32| Coll->Recv nb:64 ns:8 p:8 t:2 r:2, d:2   peer:3 chan:1 (retries:6)]",
            [(32, "collective", "receive", False, 3, "receiving", 1)],
        ),
        ("", []),
    ],
)
def test_proxy_dump_grammars(read, lines, expected):
    text = up(1) + f"ACTIVE OPS\n{lines}\n[X]\n"
    columns = "op_count", "kind", "direction", "queued", "peer", "state", "channel"
    assert read(text, "proxy_ops", *columns) == expected
    assert read(text, "proxy_dumps", "rank", "ops", "completed") == [(1, len(expected), True)]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "".join(f" 3: {line}\n" for line in text.splitlines()),
        lambda text: "".join(
            f"[1,3]<stdout>:\x1b[31m{line}\x1b[0m\n" for line in text.splitlines()
        ),
        lambda text: text.replace("\n", "\nepoch 3: loss 0.25\n"),
    ],
)
def test_dress_changes_no_row(read, change):
    text = start(3) + warn(3, "slow") + init(3) + call(3)
    for table, column in [("comms", "completed"), ("calls", "count"), ("warnings", "message")]:
        assert read(change(text), table, "host", column) == read(text, table, "host", column) != []


@pytest.mark.parametrize("writer", ["[0] ", "xxx:yyy:zzz [0] ", ""])
def test_records_whose_writer_was_removed(read, writer):
    text = (up(0) + warn(0, "slow")).replace(
        "n0:100:100 [0] ", writer
    ) + "grep for NCCL WARN lines\n"
    assert read(text, "comms", "host", "pid", "rank", "completed") == [(None, None, 0, True)]
    assert read(text, "warnings", "place", "message") == [("misc/socket.cc:50", "slow")]


def test_an_archive_has_the_same_tables(tmp_path):
    pn.ingest(ROOT / "examples/hang", tmp_path / "archive")
    assert_same_tables(ROOT / "examples/hang", tmp_path / "archive")


def test_inspector_feeds_the_summary(tmp_path, cli):
    job(tmp_path, lambda rank: inspected(rank, 0, 10 + 20 * rank, "AllGather") + call(rank), (0, 1))
    columns = "collective", "size_bytes", "samples", "median_time_us"
    expected = [("all_gather", 2048, 2, 20.0)]
    assert pn.summarize(tmp_path).select(columns).collect().rows() == expected
    assert cli("summary", tmp_path, "--format", "csv").csv.select(columns).rows() == expected


def test_the_rank_with_the_shortest_times_came_last(tmp_path):
    def records(rank):
        times = [(500, 100, 450), (90, 95, 100), (300, 100, 300)]
        own = [inspected(rank, seq, row[rank], nranks=3) for seq, row in enumerate(times)]
        # A broadcast's root waits for nobody, and a call that lacks a record may lack the late one.
        own += [inspected(rank, 0, 1 + 900 * rank, "Broadcast", 3)]
        own += [inspected(rank, 3, 1 + 900 * rank, nranks=3)] * (rank != 1)
        # In a smaller communicator, rank 1 of the job is rank 0.
        return "".join(
            own + [inspected(rank, 0, 7 * rank, "AllGather", 2, "0xd", rank - 1)] * (rank > 0)
        )

    found = pn.stragglers(job(tmp_path, records, range(3)))
    assert found.select("rank", "imposed_wait_ns", "last_share", "calls").rows() == [
        (1, 557_000, 0.75, 4),
        (0, 5_000, pytest.approx(1 / 3), 3),
        (2, 0, 0.0, 4),
    ]


def test_inspected_jobs_with_one_id_stay_apart(tmp_path):
    for late in (0, 1):
        job(
            tmp_path / str(late),
            lambda r, late=late: inspected(r, 0, 10 if r == late else 30),
            (0, 1),
        )
    found = pn.stragglers(tmp_path).filter(pl.col("imposed_wait_ns") > 0)
    assert found.select("file", "imposed_wait_ns").rows() == [
        ("0/0.log", 20_000),
        ("1/1.log", 20_000),
    ]


def test_one_ranks_records_blame_nobody(tmp_path):
    found = pn.stragglers(write(tmp_path / "0.log", inspected(0, 0, 10))).row(0, named=True)
    assert (found["imposed_wait_ns"], "each of its ranks" in found["reason"]) == (None, True)


def test_a_file_with_only_a_launchers_lines(read):
    text = (
        "[rank5]: Traceback (most recent call last):\n"
        '[rank5]:   File "train.py", line 9, in step\n'
        "[rank5]: KeyError: 'labels'\n"
        "E0314 09:41:07.4 14 api.py:874] failed (exitcode: 1) local_rank: 1 (pid: 16) of binary\n"
    )
    assert read(text, "files", "kind") == [("nccl_log",)]
    assert read(text, "warnings", "origin", "rank", "place", "message") == [
        ("python", 5, "train.py:9 in step", "KeyError: 'labels'")
    ]
    assert read(text, "exits", "event", "local_rank", "pid", "exit_code", "yearless_time") == [
        ("failed", 1, 16, 1, "03-14 09:41:07")
    ]


def test_a_note_is_no_warning(read):
    text = info(1, "Failed to open libibverbs.so[.1]")
    assert read(text, "notes", "host", "message") == [("n1", "Failed to open libibverbs.so[.1]")]
    assert read(text, "warnings", "message") == []
