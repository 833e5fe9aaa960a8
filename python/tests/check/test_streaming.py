"""`check` keeps little of each rank, and loses nothing by it. All inputs here are synthetic."""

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
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 1)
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
    assert len(finding["candidates"]) == 999
