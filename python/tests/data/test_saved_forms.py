"""Files as spreadsheets, Windows and other tools save them. All inputs here are synthetic."""

import json

import pytest

import polars_nccl as pn
from tests.data.test_limits import codes
from tests.support import ROOT, dumps, jobs, write

CSV = (
    "numCycle,collective,nodes,ranks,rankspernode,gpusperrank,size,type,redop,inplace,time,algbw,"
    "busbw,#wrong\n"
    "0,AllReduce,2,4,2,2,1048576,float,sum,0,50.00,20.97,31.46,0\n"
    "0,AllReduce,2,4,2,2,1048576,float,sum,1,40.00,26.21,39.32,0\n"
)


def test_a_clock_file_from_powershell(tmp_path):
    rate = dumps.dump(tmp_path, dumps.call(0, 1000)) / "gpu_clock_rate_rank_0"
    write(rate, "2000000\r\n".encode("utf-16"))
    assert codes(tmp_path) == []


@pytest.mark.parametrize("content", ["2000", "2.000", "inf"])
def test_an_impossible_clock_rate_counts_as_missing(tmp_path, content):
    write(dumps.dump(tmp_path, dumps.call(0, 1000)) / "gpu_clock_rate_rank_0", content)
    assert codes(tmp_path) == ["npkit_missing_clock"]


@pytest.mark.parametrize(
    "text", [CSV.replace(",", ";").replace(".", ","), "sep=,\n" + CSV], ids=["comma", "sep"]
)
def test_csv_from_a_spreadsheet(tmp_path, text):
    assert pn.scan(write(tmp_path / "a.csv", text)).collect()["time_us"].to_list() == [50.0]


def test_inspector_lines_in_any_key_order(tmp_path):
    line = json.dumps(json.loads(jobs.inspected(0, 0, 5)), sort_keys=True)
    assert pn.scan(write(tmp_path / "a.log", line + "\n"), "calls").collect().height == 1


def test_thousands_separators_are_named_and_not_guessed(tmp_path):
    path = write(tmp_path / "a.csv", CSV.replace("1048576", '"1,048,576"'))
    assert 'size="1,048,576"' in pn.scan(path, "problems").collect()["message"].item()


@pytest.mark.parametrize(
    "text", ["gpu01 slots=8\ngpu09 slots=8\n", "# rack 1\ngpu01\ngpu09\n", "gpu01:8\ngpu09:8\n"]
)
def test_mpi_host_files(cli, tmp_path, text):
    out = cli("suspects", ROOT / "examples/pairs", "--hosts", write(tmp_path / "hosts", text)).out
    assert out.endswith("untested: gpu09\n")


def test_a_missing_host_file(cli):
    assert cli("suspects", ROOT / "examples/pairs", "--hosts", "missing/hosts.txt").status == 2
