"""The sentences with which a report opens, what shares a row, and the charts that compare runs."""

import re
from dataclasses import replace

import pytest

import polars_nccl as pn
from polars_nccl._check.result import findings_of
from polars_nccl._data.dataset import Dataset
from polars_nccl._report.last_calls import plot_last_calls
from polars_nccl._report.likeness import like_findings
from tests.report.synthetic import nights, variants
from tests.support import ROOT, log, write

HANG = ROOT / "examples/hang"


@pytest.fixture
def opening(tmp_path, monkeypatch):
    """Gives the text of a report's answer."""
    monkeypatch.setattr("polars_nccl._report.page._chart_library", lambda: "")

    def read(source):
        pn.write_report(source, tmp_path / "r.html")
        html = (tmp_path / "r.html").read_text(encoding="utf-8")
        answer = re.search('<ul class="answer">(.*?)</ul>', html, re.DOTALL)[1]
        return " ".join(re.sub("<.*?>", " ", answer).split())

    return read


def values(chart):
    return [row for rows in chart.to_dict()["datasets"].values() for row in rows]


def test_a_healthy_run_says_what_was_not_covered(opening, tmp_path):
    text = opening(write(tmp_path / "a.log", log()))
    assert text.startswith("No fault was found.")
    assert "Hosts were not compared" in text
    assert "no series of nights" in text


def test_flat_nights_are_a_series_and_no_variants(opening, tmp_path):
    text = opening(nights(tmp_path / "runs"))
    assert text.startswith("No fault was found.")
    assert "No series of nights ends in a slowdown" in text


def test_nights_without_an_order_do_not_stop_the_report(opening, tmp_path):
    for number, name in enumerate(["red", "green", "blue", "1", "2026-03-01", "pink"]):
        write(tmp_path / f"runs/night={name}/a.log", log([(1024, 10.0 + number / 100)]))
    assert "no series of nights" in opening(tmp_path / "runs")


@pytest.mark.parametrize(("label", "is_tuned"), [("variant", True), ("rack", False)])
def test_only_a_label_of_variants_is_tuned(opening, tmp_path, label, is_tuned):
    assert ("quick" in opening(variants(tmp_path / "runs", label))) is is_tuned


@pytest.mark.parametrize(
    ("first", "second", "row_count"),
    [
        ("node2: failure a.cu:274 in pid 7", "alpha: failure common.cu:1 in pid 99", 1),
        ("1 rank waits (1 hour ago)", "12 ranks waits (3 days ago)", 1),
        ("ranks 1, 2 and 3 wait", "ranks 4, 5 wait", 1),
        ("node2: out of memory", "node2: network error", 2),
        ("NCCL_P2P_LEVEL differs", "NCCL_P2P_DISABLE differs", 2),
    ],
)
def test_which_findings_are_alike(first, second, row_count):
    finding = findings_of(pn.check(HANG))[0]
    findings = [replace(finding, message=first), replace(finding, message=second, host="alpha")]
    assert len(like_findings(findings)) == row_count


def test_the_last_calls_show_who_is_missing():
    cells = plot_last_calls(Dataset.open(HANG), findings_of(pn.check(HANG))).rows
    assert cells.filter(state="not entered").select("row", "call").rows() == [("rank 2", 4)]


def test_scaling_takes_the_largest_size_that_all_ran(tmp_path):
    write(tmp_path / "2.log", log([(1000, 9.0), (10**6, 100.0), (10**7, 500.0)], "ab"))
    write(tmp_path / "4.log", log([(1000, 9.0), (10**6, 200.0)], "abcd"))
    points = {row["nnodes"]: row["busbw"] for row in values(pn.charts.scaling(tmp_path))}
    assert points == pytest.approx({2: 10, 4: 7.5})


def test_the_variants_chart_rings_the_winner(tmp_path):
    chosen = [row for row in values(pn.charts.tune(variants(tmp_path))) if row["is_chosen"]]
    assert {row["variant"] for row in chosen} == {"quick"}
    assert [row["gain_percent"] for row in chosen] == pytest.approx([20] * 10, abs=1)


def test_the_trend_chart_marks_the_step(tmp_path):
    chart = pn.charts.trend(nights(tmp_path, slow_from=10), over="night")
    steps = {(row["at"], round(row["ratio"], 1)) for row in values(chart) if row["ratio"]}
    assert steps == {("2026-03-10", 1.2)}


def test_a_slow_last_night_is_not_called_well(opening, tmp_path):
    assert opening(nights(tmp_path / "runs", slow_from=20)).startswith("The last nights are slow")


def test_a_day_of_the_month_does_not_order_the_nights(opening, tmp_path):
    for day in range(1, 9):
        for month in (1, 2):
            text = log([(1024, 10.0 + day / 100 + month / 10)])
            write(tmp_path / f"runs/month={month}/day={day}/a.log", text)
    assert "no series of nights" in opening(tmp_path / "runs")


@pytest.mark.parametrize(("other_hosts", "is_tuned"), [("ab", True), ("cd", False)])
def test_settings_are_variants_only_on_the_same_hosts(opening, tmp_path, other_hosts, is_tuned):
    for protocol, hosts, time in [("LL", "ab", 10.0), ("Simple", other_hosts, 11.0)]:
        setting = f"{hosts[0]}:100:100 [0] NCCL INFO NCCL_PROTO set by environment to {protocol}\n"
        for number in range(3):
            text = log([(1024, time + number / 100)], hosts).replace("#  size", setting + "#  size")
            write(tmp_path / f"runs/{protocol}{number}.log", text)
    assert ("NCCL_PROTO=LL" in opening(tmp_path / "runs")) is is_tuned
