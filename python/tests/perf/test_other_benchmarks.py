"""Synthetic output of ds_bench, PARAM and all_reduce_bench.py, with numbers worked out by hand."""

import pytest

import polars_nccl as pn
from tests.support import ROOT

MIB = 2**20
FIGURES = ["collective", "nranks", "size_bytes", "time_us", "algbw_gbs", "busbw_gbs"]

DS_BENCH = """
---- Performance of all_reduce on 8 devices ------------------------------
Size (Bytes)  Description  Duration    Throughput (Gbps)  BusBW (Gbps)
--------------------------------------------------------------------------
976.56 KB     250000x4     100.000 us  160.000            140.000
[INFO] something else
95.37 MB      25000000x4   2.000 ms    800.000            700.000

---- Performance of allgather on 8 devices -------------------------------
Size (Bytes)  Description  Duration (us)  Throughput (GBps)  BusBW (GBps)
1000000       500000x2     100.000        80.000             70.000
"""
PARAM = """
[Rank   0] host a, device: cuda:0, local_rank: 0 world_size: 2, master_ip: a
[Rank   1] host b, device: cuda:0, local_rank: 0 world_size: 2, master_ip: a
\t collective=all_to_all, src_ranks=None, dst_ranks=None
\tCOMMS-RES  total-size (B)  nElementsPerRank  Time(us):p50  p75 p95 Min Max AlgBW(GB/s) BusBW(GB/s)
\tCOMMS-RES-all_to_all-float32  1000000  125000  50.0  51.0  52.0  49.0  53.0  20.000  10.000
"""
ALL_REDUCE_BENCH = """
The average bandwidth of all_reduce over 8 ranks (5 warmups / 20 trials):

| payload |    busbw   |    algbw   |
| ------: | ---------: | ---------: |
|    1MiB |  70.00GBps |  40.00GBps |
"""
OLD_ALL_REDUCE_BENCH = """
The average bandwidth of all_reduce with a 4.0GB payload (5 trials, 8 ranks):
 algbw: 40.000 GBps (320.0 Gbps)
 busbw: 70.000 GBps (560.0 Gbps)
"""
CASES = [
    (
        DS_BENCH,
        "ds_bench",
        [
            ("all_reduce", 8, 10**6, 100, 10, 17.5),
            ("all_reduce", 8, 10**8, 2000, 50, 87.5),
            ("all_gather", 8, 8 * 10**6, 100, 80, 70),
        ],
    ),
    (PARAM, "param_comms", [("alltoall", 2, 10**6, 50, 20, 10)]),
    (ALL_REDUCE_BENCH, "all_reduce_bench", [("all_reduce", 8, MIB, None, 40, 70)]),
    (OLD_ALL_REDUCE_BENCH, "all_reduce_bench", [("all_reduce", 8, 4 * 10**9, None, 40, 70)]),
]


def saved(folder, text, name="run.log"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize("prefix", ["", "node1: ", "[default0]:", "[node1:0]:", "[1,0]<stdout>:"])
@pytest.mark.parametrize(("text", "tool", "rows"), CASES, ids=range(len(CASES)))
def test_units_are_those_of_nccl_tests(tmp_path, prefix, text, tool, rows):
    file = saved(tmp_path, "".join(prefix + line for line in text.splitlines(keepends=True)))
    assert pn.scan(file, "perf").select(FIGURES).collect().rows() == rows
    assert set(pn.scan(file, "tests").collect()["format"]) == {tool}
    assert pn.scan(file, "problems").collect().is_empty()


def test_a_cut_row_is_counted(tmp_path, cli):
    file = saved(tmp_path, DS_BENCH.removesuffix("0.000\n"))
    found = cli("sql", "SELECT code FROM problems", file, "--format", "csv")
    assert "unread_benchmark_row" in found.out


def test_source_code_gives_no_row(tmp_path):
    saved(tmp_path, DS_BENCH, "example.py")
    saved(tmp_path, PARAM)
    assert pn.scan(tmp_path, "perf").collect()["file"].to_list() == ["run.log"]


def test_launches_of_several_tools_in_one_file_have_their_own_numbers(tmp_path):
    text = (ROOT / "examples/runs/flag_J_json.txt").read_text()
    tests = pn.scan(saved(tmp_path, PARAM + text + text), "tests").collect().sort("test")
    assert tests.select("test", "format").rows() == [(0, "text"), (1, "text"), (2, "param_comms")]
    assert tests["hosts"].to_list()[2] == ["a", "b"]


def test_tools_are_not_pooled_and_copies_count_once(tmp_path):
    saved(tmp_path, DS_BENCH.replace("250000x4", "262144x4"), "a.log")
    saved(tmp_path, ALL_REDUCE_BENCH, "b.log")
    saved(tmp_path, "Starting\n" + ALL_REDUCE_BENCH, "c.log")
    summary = pn.summarize(tmp_path).collect().filter(size_bytes=MIB)
    assert summary.select(
        "tool", "launches", "samples", "median_time_us", "median_busbw_gbs"
    ).rows() == [("all_reduce_bench", 1, 1, None, 70), ("ds_bench", 1, 1, 100, 17.5)]


def test_compare_judges_a_tool_without_times(tmp_path):
    before = saved(tmp_path / "before", ALL_REDUCE_BENCH)
    after = saved(tmp_path / "after", ALL_REDUCE_BENCH.replace("70", "35").replace("40", "20"))
    assert pn.compare(before, after)["ratio"].to_list() == pytest.approx([2])


def test_check_finds_no_fault_in_a_finished_run(tmp_path, cli):
    outcome = cli("check", saved(tmp_path, DS_BENCH + PARAM + ALL_REDUCE_BENCH))
    assert outcome.status == 0
    assert "incomplete" not in outcome.out
