"""`check` keeps little of each rank, and loses nothing by it. All inputs here are synthetic."""

import re

import pytest

import polars_nccl as pn
from polars_nccl._check import calls, chunks
from tests.support import write
from tests.support.jobs import call, job, start, up, warn


@pytest.mark.parametrize("position", [0, 63, 64, 128, 149])
def test_the_first_differing_call_is_found_across_blocks(position, tmp_path):
    def log_of(rank):
        counts = list(range(1, 151 + 40 * rank))
        if rank == 2:
            counts[position] = counts[-1] = 999
        return up(rank) + "".join(call(rank, count=count) for count in counts)

    first = pn.check(job(tmp_path, log_of)).row(0, named=True)
    assert (first["rank"], first["file"], first["line"]) == (2, "2.log", 4 + position)
    assert first["message"].startswith(f"collective call {position + 1} differs")
    assert "all_reduce of 999 float, redop sum by rank 2 on n2" in first["message"]


def test_interleaved_ranks_are_counted_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 1)
    step = "".join(map(call, range(4)))
    last = "".join(call(rank, count=1 if rank == 3 else 2) for rank in range(4))
    text = "".join(map(up, range(4))) + step * 5000 + last + warn(0, "no path") * 20_000
    findings = pn.check(write(tmp_path / "a.log", text))
    assert findings.select("rank", "line").row(0) == (3, 12 + 20_004)
    assert findings["message"][0].startswith("collective call 5001 differs")
    assert findings["message"][1] == "no path (20000 such lines)"


def test_a_mismatch_stands_if_its_calls_cannot_be_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(calls, "_read_again", lambda *_: {})
    job(tmp_path, lambda rank: up(rank) + call(rank, count=1 + (rank == 1)))
    assert pn.check(tmp_path).select("code", "rank").rows() == [("collective_mismatch", 1)]


def test_ranks_that_a_log_only_claims_are_counted_but_not_listed(tmp_path):
    job(tmp_path, lambda rank: start(rank, 2_000_000_000), ranks=[0, 1])
    [finding] = pn.check(tmp_path).rows(named=True)
    assert "rank 2, 3, 4, 5, 6, 7 and 1999999992 more;" in finding["message"]
    assert len(finding["candidates"]) == 64


@pytest.mark.parametrize("name", ["part{}.log", "pod-{}x/output.log"])
def test_hosts_that_each_made_an_id_are_one_job_whatever_their_files_are_called(name, tmp_path):
    for host in range(3):
        starts = (start(rank, 6, comm_id=f"0xa{host}") for rank in (2 * host, 2 * host + 1))
        write(tmp_path / name.format(host), re.sub(r"(?m)^n\d:", f"n{host}:", "".join(starts)))
    assert pn.check(tmp_path)["code"].to_list() == ["communicator_split"]
    # With a rank twice, they are the parts of several runs.
    write(tmp_path / name.format(3), start(0, 6, comm_id="0xb") + start(1, 6, comm_id="0xb"))
    assert "communicator_split" not in pn.check(tmp_path)["code"]


@pytest.mark.parametrize(("logs", "is_one_job"), [(7, True), (6, False)])
def test_pods_that_each_made_an_id_are_one_job_if_few_logs_are_missing(logs, is_one_job, tmp_path):
    for rank in range(logs):
        write(tmp_path / f"pod-{rank}x/output.log", start(rank, 8, comm_id=f"0xa{rank}"))
    findings = pn.check(tmp_path).select("severity", "code", "host").rows()
    if is_one_job:
        assert findings == [("error", "communicator_split", None)]
    else:
        assert findings == [("warning", "rank_absent", None)] * logs
