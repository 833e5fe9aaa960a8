"""NCCL's RAS reports: their table and their findings. Synthetic, but for the corpus."""

import json

import pytest

import polars_nccl as pn
from tests.support import write
from tests.support.jobs import job, up

WORLD = [0, 1, 2, 3]


def who(gpu):
    return f"GPU 0 (NVML {gpu}) managed by process {100 + gpu} on node 10.0.0.{gpu}"


def text(errors="", warnings="", sizes=(4,), gpus=4):
    groups = "".join(
        f"    {group}   1   {size}   1   {size}   {size}   RUNNING  MISMATCH\n"
        for group, size in enumerate(sizes)
    )
    return (
        "NCCL version 2.28.9 compiled with CUDA 13.0\n\nJob summary\n===========\n\n"
        f"      {gpus}    1    1    {gpus}    {gpus}\n\nCommunicators... (0.01s)\n=====\n\n{groups}"
        f"\nErrors\n======\n\n{errors}\nWarnings\n========\n\n{warnings}\n"
    )


def lag(heading="#0-0 (0000000000000abc)", rank=2, gpu=2, count=4, others=3):
    return (
        f"{heading} MISMATCH\n  Communicator ranks have different AllReduce operation counts\n"
        f"  {others} ranks have launched up to operation {count + 1}\n"
        f"  Rank {rank} has launched up to operation {count} -- {who(gpu)}\n\n"
    )


def process(rank, gpu):
    address = f"10.0.0.{gpu}"
    return {"rank": rank, "host": address, "pid": 100 + gpu, "cuda_dev": 0, "nvml_dev": 0}


def comm(name, gpus, counts, broadcasts=None, status=None, silent=()):
    ranks = [
        process(rank, gpu)
        | {"status": {"init_state": 0, "async_error": 0} | (status or {}).get(gpu, {})}
        | {"collective_counts": {"Broadcast": int(gpu == broadcasts), "AllReduce": counts[rank]}}
        for rank, gpu in enumerate(gpus)
        if gpu not in silent
    ]
    absence = {"status": {"unresponsive": True, "considered_dead": False}}
    missing = [process(gpus.index(gpu), gpu) | absence for gpu in silent]
    sizes = {"size": len(gpus), "missing_ranks_count": len(missing)}
    return {"hash": name, **sizes, "ranks": ranks, "missing_ranks": missing}


def report(second, *comms, indent=2):
    head = {"nccl_version": "2.29.2", "timestamp": f"2026-01-28 01:07:{second:02}"}
    body = {"communicators_count": len(comms), "communicators": comms}
    return json.dumps(head | body, indent=indent) + "\n"


def twice(*comms):
    return {"ras.json": report(0, *comms) + report(5, *comms)}


def table(tmp_path, content, kind, *columns):
    rows = pn.scan(write(tmp_path / "ras.txt", content), "ras", strict=True).collect()
    return rows.filter(kind=kind).select(columns).rows()


def test_a_set_of_ranks_gives_a_row_for_each_named_one_and_one_for_the_rest(tmp_path):
    old = (
        "#0-0 (0000000000000abc) MISMATCH\n  Communicator ranks have different status\n"
        "  31 ranks have status RUNNING\n  Rank 7 has status UNKNOWN\n"
        "  Communicator ranks have different collective operation counts\n"
        "  29 ranks have launched up to operation 9\n  2 ranks have not launched any operations\n"
        f"  Rank 1 -- {who(1)}\n  Rank 5 -- [process information not found]\n"
    )
    content = "$ ncclras -v\n" + text(warnings=old, sizes=[32], gpus=32) + "$ exit\n"
    columns = ["comm_id", "nranks", "rank", "ranks", "address", "pid", "collective", "count"]
    assert table(tmp_path, content, "count", *columns) == [
        ("0xabc", 32, None, 29, None, None, None, 9),
        ("0xabc", 32, 1, 1, "10.0.0.1", 101, None, 0),
        ("0xabc", 32, 5, 1, None, None, None, 0),
    ]
    states = table(tmp_path, content, "state", "rank", "ranks", "state")
    assert states == [(None, 31, "running"), (7, 1, "nocomm")]
    assert table(tmp_path, content, "report", "line", "nranks", "message") == [(2, 32, "2.28.9")]


@pytest.mark.parametrize("indent", [2, None])
def test_json_tells_of_every_rank(indent, tmp_path):
    content = "$ ncclras -f json\n" + report(0, comm("0xa", [0, 1], [7, 6]), indent=indent) * 2
    assert table(tmp_path, content, "count", "report", "rank", "collective", "count") == [
        (number, rank, "all_reduce", count) for number in (0, 1) for rank, count in [(0, 7), (1, 6)]
    ]


def test_the_comma_that_nccl_leaves_out_is_no_problem(tmp_path):
    content = report(0, comm("0xa", [0, 1], [7, 7], silent=[1]))
    content = content.replace('"nvml_dev": 0,', '"nvml_dev": 0')
    states = table(tmp_path, content, "state", "pid", "state")
    assert states == [(100, "running"), (101, "unresponsive")]


@pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")
@pytest.mark.parametrize(
    ("content", "code", "counts"),
    [
        (report(0, comm("0xa", [0, 1], [7, 66])).partition("66")[0] + "6", "malformed_json", [7]),
        (report(0).replace("2026-01-28", "01/02/2026"), "malformed_ras", []),
        (report(0, comm("0xa", [0], ["7"])), "malformed_ras", []),
        (text().partition("Errors")[0], "malformed_ras", []),
        (text(warnings=lag().replace("operation 4", "op. 4")), "malformed_ras", [5]),
    ],
)
def test_what_is_cut_or_garbled_is_a_problem(content, code, counts, tmp_path):
    path = write(tmp_path / "ras", content)
    assert pn.scan(path, "problems").collect()["code"].to_list() == [code]
    assert pn.scan(path, "ras").collect()["count"].drop_nulls().to_list() == counts


def test_other_programs_lines_are_no_reports(tmp_path):
    others = 'Errors\nJob summary\n{\n"timestamp": "x",\n"event": "PEER_DEAD"\n}\n#1-2 fine\n'
    assert table(tmp_path, up(0) + others, "report", "line") == []
    assert table(tmp_path, up(0) + others, "event", "line") == []


STUCK = comm("0xa", WORLD, [5, 5, 4, 5])
LEVEL = comm("0xa", WORLD, [5, 5, 5, 5])
SILENT = comm("0xa", WORLD, [5, 5, 4, 5], silent=[1])
CASCADE = [
    comm("0xa", WORLD, [5, 5, 4, 4]),
    comm("0xb", [2, 3], [5, 4]),
    comm("0xc", [0, 2], [5, 4]),
]
OLD_DEAD = (
    "DEAD\n  1 job process is considered dead (unreachable via the RAS network)\n"
    "  Process 103 on node 10.0.0.3 managing GPU 5\n\n"
    "#0-0 (0000000000000abc) INCOMPLETE\n  Missing communicator data from 1 rank\n"
    "  The missing rank: 3\n"
)
HALVES = (
    "#0-0 (0000000000000abc) MISMATCH\n"
    "  Communicator ranks have different AllReduce operation counts\n"
    "  2 ranks have launched up to operation 5\n  2 ranks have launched up to operation 4\n"
)
DEAD_EVENT = "[2026-01-28 01:07:02] PEER_DEAD: Process 101 on node 10.0.0.1 managing GPU 1\n"
DEAD_JSON_EVENT = {"event": "PEER_DEAD", "peer": {"host": "::1", "pid": 101, "nvml_devs": [1]}}
FINALIZING = {gpu: {"destroy_flag": True} for gpu in WORLD}
ERRORS = {0: {"async_error": 6}, 3: {"async_error": 2}}
UNSETTLED = ("info", "ras_unsettled")
BEHIND = ("error", "rank_behind")
LOST = ("error", "rank_lost")

CASES = {
    "one snapshot": ({"ras.json": report(0, STUCK)}, (*UNSETTLED, 2)),
    "one answer in two forms": (
        {"ras.json": report(0, STUCK), "ras.txt": text(warnings=lag("#0-0 (000a)"))},
        (*UNSETTLED, 2),
    ),
    "twice in one second": ({"ras.json": report(0, STUCK) * 2}, (*UNSETTLED, 2)),
    "progress": ({"ras.txt": text(warnings=lag()) + text(warnings=lag(count=9))}, (*UNSETTLED, 2)),
    "caught up": (
        {"ras-8": text(warnings=lag()), "ras-9": text(warnings=lag()), "ras-10": text()},
        None,
    ),
    "busy elsewhere": (
        {"ras": "".join(report(n, STUCK, comm("0xb", [1, 2], [n, n])) for n in (1, 6))},
        (*UNSETTLED, 2),
    ),
    "idle": (twice(LEVEL), (*UNSETTLED, None)),
    "stuck": (twice(STUCK), (*BEHIND, 2)),
    "stuck, as text": ({"a": text(warnings=lag()), "b": text(warnings=lag())}, (*BEHIND, 2)),
    "cascade": (twice(*CASCADE), (*BEHIND, 3)),
    "no communicator of all": (twice(*CASCADE[1:]), (*BEHIND, None)),
    "a subgroup's rank is not the job's": (
        {"ras": text(warnings=lag("#1-0 (b)", rank=0, others=2), sizes=[4, 3]) * 2},
        (*BEHIND, None),
    ),
    "the largest is not of all": ({"ras": text(warnings=lag(), gpus=8) * 2}, (*BEHIND, None)),
    "text hides who waits": (
        {"ras": text(warnings=lag("#0-0 (a)", 1, 1) + lag("#0-1 (b)") + lag("#0-2 (c)")) * 2},
        (*BEHIND, 2),
    ),
    "two against two": ({"ras": text(warnings=HALVES) * 2}, (*BEHIND, None)),
    "one ahead": (twice(comm("0xa", WORLD, [6, 5, 5, 5])), (*BEHIND, None)),
    "cycle": (twice(comm("0xa", [0, 1], [5, 4]), comm("0xb", [0, 1], [4, 5])), (*BEHIND, None)),
    "another call": (
        twice(comm("0xa", WORLD, [5, 4, 5, 5], broadcasts=1)),
        ("error", "collective_mismatch", 1),
    ),
    "unresponsive": (twice(SILENT), (*LOST, 1)),
    "answers again": ({"b": report(0, SILENT), "a": report(9, LEVEL)}, (*UNSETTLED, None)),
    "gone at the end": (
        {"ras": report(0, comm("0xa", WORLD, [5] * 4, status=FINALIZING, silent=[1]))},
        (*UNSETTLED, None),
    ),
    "dead, before 2.26": ({"ras": text(errors=OLD_DEAD)}, (*LOST, 3)),
    "an event": ({"monitor": DEAD_EVENT}, (*LOST, None)),
    "an event as JSON": ({"monitor": json.dumps(DEAD_JSON_EVENT, indent=2)}, (*LOST, None)),
    "errors": (
        {"ras": report(0, comm("0xa", WORLD, [5] * 4, status=ERRORS))},
        ("error", "communicator_error", 3),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_first_finding(case, tmp_path):
    files, expected = CASES[case]
    for name, content in files.items():
        write(tmp_path / name, content)
    findings = pn.check(tmp_path, strict=True).select("severity", "code", "rank").rows()
    assert findings == ([expected] if expected else [])


def test_one_report_inside_the_log_of_a_failed_job_names_rank_and_host(tmp_path):
    job(tmp_path, up)
    cancelled = "slurmstepd: error: *** JOB 7 ON node0 CANCELLED AT 2026-01-28T01:07:02 ***\n"
    write(tmp_path / "0.log", up(0) + text(warnings=lag()) + cancelled)
    findings = pn.check(tmp_path).filter(code="rank_behind")
    assert findings.select("severity", "host", "rank").rows() == [("error", "n2", 2)]


@pytest.mark.parametrize("form", ["txt", "json"])
@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("ras_rank_stuck", [(*BEHIND, 1)]),
        ("ras_rank_frozen", [(*LOST, 3)]),
        ("healthy_groups_with_ras", []),
    ],
)
def test_either_form_of_the_recorded_reports_is_enough(case, expected, form, corpus):
    findings = pn.check(corpus / "torch" / case / f"ras*.{form}", strict=True)
    rows = findings.select("severity", "code", "rank").rows()
    assert [row for row in rows if row[0] != "info"] == expected
