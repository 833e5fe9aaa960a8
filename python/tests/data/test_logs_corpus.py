"""Debug logs and `check` on real files."""

import re

import polars as pl
import pytest

import polars_nccl as pn
from tests.support import ROOT, write

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")

CAUSES = {
    "broken_split": ("communicator_split", "node2", 2, None),
    "broken_split_nccl217": ("communicator_split", None, None, ["node0", "node2"]),
    "absent_rank3": ("rank_absent", None, 3, None),
    "stuck_rank2": ("rank_behind", "node2", 2, None),
    "count_mismatch_rank1": ("collective_mismatch", "node1", 1, None),
    "killed_rank2": ("rank_lost", None, None, ["node0", "node2"]),
    "env_mismatch_rank1": ("settings_differ", "node1", 1, None),
}
CULPRIT = "code", "host", "rank", "candidates"


@pytest.mark.parametrize("name", CAUSES)
def test_the_first_finding_is_the_cause(name, corpus, tmp_path):
    folder = corpus / f"captured/fault_{name}"
    logs = sorted(folder.glob("*.log"))
    for order in (logs, logs[::-1]):
        joined = write(tmp_path / "joined.log", b"".join(path.read_bytes() for path in order))
        assert pn.check(joined).select(CULPRIT).row(0) == CAUSES[name]
    assert pn.check(folder).select(CULPRIT).row(0) == CAUSES[name]


def test_all_jobs_at_once_raw_or_archived(corpus, tmp_path):
    folders = sorted(corpus.glob("captured/fault_*"))
    pn.ingest(folders, tmp_path / "archive")
    for source in (folders, corpus / "captured", tmp_path / "archive"):
        firsts = pn.check(source).unique("job", keep="first").select("job", *CULPRIT).rows()
        causes = {row[0][6:]: row[1:] for row in firsts if row[0].startswith("fault_")}
        assert causes == CAUSES


@pytest.mark.parametrize(("name", "rank"), [("alltoall", 1), ("allreduce", 2)])
def test_proxy_dumps_point_to_the_stalled_rank(name, rank, corpus):
    findings = pn.check(corpus / f"captured/proxy_dump_{name}_stalled_rank{rank}_4r")
    assert findings.select("code", "rank").row(0) == ("proxy_stall", rank)


@pytest.mark.parametrize(
    "pattern",
    [
        "captured/info_log_*",
        "captured/inspector_*",
        "v100-fixtures/raw/performance",
        "logs/Ahalperin__amd-dev/ah_all_gather_perf_8gpus_rccl.log",
    ],
)
def test_healthy_jobs_have_no_errors(pattern, corpus):
    sources = sorted(corpus.glob(pattern))
    for source in [sources, *sources]:
        assert "error" not in pn.check(source)["severity"]


def test_exhausted_shared_memory_comes_before_harmless_warnings(corpus):
    [path] = corpus.glob("logs/*/*shm_alloc_failed.log")
    assert pn.check(path)["code"][0] == "shared_memory_exhausted"


@pytest.mark.parametrize("name", ["inspector_4r", "inspector_verbose_2r"])
def test_inspector_shows_the_rank_that_slept(name, corpus):
    worst, second = pn.stragglers(corpus / "captured" / name).rows(named=True)[:2]
    assert worst["rank"] == 1
    assert worst["imposed_wait_ns"] > 4 * second["imposed_wait_ns"]


def test_the_tables_agree_with_the_manifest(corpus):
    manifest = pl.read_csv(
        corpus / "logs/MANIFEST.tsv", separator="\t", infer_schema=False, quote_char=None
    )
    counted = {
        "init_start_lines": ("comms", pl.col("started")),
        "init_complete_lines": ("comms", pl.col("completed")),
        "coll_lines": ("calls", pl.col("origin") == "log"),
        "warn_lines": ("warnings", pl.col("origin") == "nccl"),
    }
    records = {
        "inspector-jsonl": ("calls", pl.col("origin") == "inspector"),
        "proxy-dump-excerpts": ("proxy_ops", pl.lit(True)),
    }
    ours, theirs = {}, {}
    for entry in manifest.filter(~pl.col("kind").str.starts_with("npkit")).rows(named=True):
        wanted = {"records": records[entry["kind"]]} if entry["kind"] in records else counted
        for column, (table, condition) in wanted.items():
            rows = pn.scan(corpus / "logs" / entry["path"], table).filter(condition).collect()
            ours[entry["path"], column] = rows.height
            theirs[entry["path"], column] = int(entry[column])
    assert 818 in theirs.values()
    assert ours == theirs


def test_the_example_accepts_the_v100_rings_and_no_others(corpus, tmp_path, cli):
    def status(rules):
        source = corpus / "v100-fixtures/artifacts/resolved"
        path = write(tmp_path / "rules.toml", rules)
        return cli("check", source, "--label", "{fixture}/graphs.xml", "--expect", path).status

    rules = (ROOT / "examples/v100_rings.toml").read_text()
    assert status(rules) == 0
    values = list(re.finditer(r'(?:channels|_gbs|type_intra) = "?', rules))
    assert [status(f"{rules[: v.end()]}1{rules[v.end() :]}") for v in values] == [1] * 15
