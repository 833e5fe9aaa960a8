"""The first finding of each job in the corpus whose cause is known."""

import csv
import re

import pytest

import polars_nccl as pn
from tests.support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")]

COLLECTIONS = ["reported/hangs", "torch"]
# Planted faults, two segmentation faults before any output, and a training job that was cancelled.
FAILED_ELSEWHERE = r"^fault_|2\.1(1\.0|3\.8)/flag_dall_oall\.txt|slurm-nccl-416593"


def read_cases():
    """Without the corpus, one empty case lets the `corpus` fixture say so."""
    cases = []
    for collection in COLLECTIONS:
        path = ROOT.parent / "shared/corpus" / collection / "EXPECT.tsv"
        if path.is_file():
            lines = path.read_text().splitlines()
            rows = csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
            cases += [pytest.param(collection, row, id=row["case"]) for row in rows]
    return cases or [(None, None)]


@pytest.fixture(scope="module")
def together(corpus, tmp_path_factory):
    """The findings of all folders at once, raw and archived."""
    sources = [corpus / collection for collection in COLLECTIONS]
    archive = tmp_path_factory.mktemp("archive")
    pn.ingest(sources, archive)
    return [pn.check(sources), pn.check(archive)]


def assert_as_expected(findings, case):
    rows = findings.rows(named=True)
    if case["severity"] == "none":
        assert [row["code"] for row in rows if row["severity"] != "info"] == []
        if case["rank"]:
            assert (case["host"], int(case["rank"])) in findings.select("host", "rank").rows()
        return
    first = rows[0]
    assert first["code"] in case["code"].split("|")
    assert first["severity"] == case["severity"]
    assert case["host"] in ("", first["host"])
    ranks = case["rank"].split("|")
    if len(ranks) > 1 and first["rank"] is None:
        assert first["candidates"]
    else:
        assert ranks == [""] or str(first["rank"]) in ranks
    assert len({row["job"] for row in rows if row["severity"] != "info"}) == 1
    assert "rule_crashed" not in findings["code"]


@pytest.mark.parametrize(("collection", "case"), read_cases())
def test_the_first_finding_is_the_cause(collection, case, corpus, together, tmp_path):
    folder = corpus / collection / case["case"]
    pn.ingest(folder, tmp_path / "archive")
    for source in (folder, tmp_path / "archive"):
        assert_as_expected(pn.check(source), case)
    for findings in together:
        is_own = findings["file"].str.contains(rf"(^|/){case['case']}/")
        assert_as_expected(findings.filter(is_own), case)


@pytest.mark.parametrize("collection", ["perf", "logs", "captured"])
def test_only_jobs_that_failed_have_errors(collection, corpus):
    source = corpus / collection
    errors = pn.check(source).filter(severity="error")
    launches = pn.scan(source, "tests").collect()
    unpassed = launches.filter((launches["status"] != "passed") | (launches["copies"] > 1))
    elsewhere = errors.join(unpassed, "file", "anti")
    assert [file for file in elsewhere["file"] if not re.search(FAILED_ELSEWHERE, file)] == []
