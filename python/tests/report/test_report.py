"""The report, in a browser without a network, and its charts as functions."""

import os
import shutil
import sys
from itertools import combinations

import pytest

import polars_nccl as pn
from tests.report.synthetic import nights
from tests.support import ROOT, log, need, write

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")

EVIL = "</script><img src=x onerror=alert(1)><!--"
QUIET = ["background-networking", "component-update", "sync", "quic", "gpu"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    need(program, "there is no chromium on the PATH")
    with sync_playwright() as playwright:
        flags = [f"--disable-{feature}" for feature in QUIET]
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        yield browser
        browser.close()


@pytest.fixture
def shown(browser, tmp_path):
    """Writes a report, and gives its page once every chart has marks."""
    context, complaints = browser.new_context(offline=True), []

    def show(source, **options):
        path = tmp_path / "report.html"
        pn.write_report(source, path, **options)
        page = context.new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("dialog", complaints.append)
        page.on(
            "request", lambda r: r.url.startswith(("file:", "data:")) or complaints.append(r.url)
        )
        page.goto(path.as_uri())
        for chart in page.locator("div.chart").all():
            chart.locator("g.role-mark path").first.wait_for(state="attached")
        return page

    yield show
    context.close()
    assert complaints == []


def headings(page):
    return page.locator("h2").all_inner_texts()


def headlines(page):
    return page.locator("ul.answer strong").all_inner_texts()


def assert_opening_fits(page):
    box = page.locator("div.opening").bounding_box()
    assert box["y"] + box["height"] <= 800


def test_a_stuck_job_opens_with_its_culprit(shown, corpus):
    page = shown(corpus / "torch/subgroup_cascade")
    assert "node1, rank 3" in headlines(page)[0]
    assert "group 2: rank 3" in page.locator("div.opening div.chart").text_content()
    assert_opening_fits(page)


def test_a_step_is_drawn_beside_the_answer(shown, tmp_path):
    page = shown(nights(tmp_path / "runs", slow_from=10))
    assert headlines(page) == ["Results are worse since 2026-03-10."]
    assert "+20%" in page.locator("div.opening div.chart").text_content()
    assert_opening_fits(page)


def test_the_fleet(shown, corpus):
    page = shown(corpus / "perf/xxrjun__nccl-tests-cluster/fleet-cluster00")
    assert headings(page) == ["Host pairs", "Findings", "Bus bandwidth", "Time", "Host pairs"]
    assert headlines(page)[0] == "Drain cnode2-003."
    assert_opening_fits(page)
    assert page.locator("td", has_text="test_failed").count() == 1
    assert "drain\thost\tcnode2-003" in page.locator("table").first.inner_text()


def test_the_v100(shown, corpus):
    page = shown(corpus / "v100-fixtures", labels="performance/{fixture}_r{replicate}.log")
    assert headings(page) == ["Variants", "Findings", "Bus bandwidth", "Time", "Machines", "Paths"]
    assert headlines(page)[-1].endswith(("native_nv2.", "all_to_all_nv1."))
    assert_opening_fits(page)
    assert "sparse_nv2_ring" in page.locator("div.chart").first.text_content()
    titles = page.locator("div.chart").last.text_content()
    assert (titles.count("Logged:"), titles.count("Computed:")) == (5, 5)


def test_every_kind_of_file_at_once(shown):
    titles = {"Scaling", "Host pairs", "Machines", "Paths", "NPKit events"}
    assert titles <= set(headings(shown(ROOT / "examples")))


def test_labels_and_host_names_stay_text(shown, tmp_path):
    hosts = ["a", "b", "c", EVIL.replace(" ", "/")]
    for number, pair in enumerate(combinations(hosts, 2)):
        write(tmp_path / f"runs/{number}.log", log(hosts=pair, footer=hosts[3] not in pair))
    page = shown(tmp_path / "runs", tags={"site": EVIL}, by="site")
    assert page.locator("img").count() == 0
    assert hosts[3] in page.locator("table").first.inner_text()
    assert "</script>" in page.locator("div.opening div.chart").text_content()


def test_names_in_a_topology_stay_text(shown, tmp_path):
    xml = (ROOT / "examples/topologies/four_gpus.xml").read_text()
    page = shown(write(tmp_path / "<img src=x>.xml", xml.replace("mlx5_0", "&lt;img&gt;")))
    page.locator("g.mark-text text", has_text="NET0").first.hover()
    assert "<img src=x>.xml" in page.locator("div.chart").first.text_content()
    assert page.locator("#vg-tooltip-element").inner_text().startswith("NIC/0-15000")
    assert page.locator("img").count() == 0


def test_nothing_is_clipped_or_wraps_within_a_line_number(shown):
    page = shown(ROOT / "examples")
    assert page.viewport_size["width"] == 1280
    for chart in page.locator("div.chart").all():
        assert chart.evaluate("chart => chart.scrollWidth <= chart.clientWidth")
    page.set_viewport_size({"width": 500, "height": 700})
    line_counts = page.locator("td .unbroken:visible").evaluate_all(
        "places => places.map(place => place.getClientRects().length)"
    )
    assert set(line_counts) == {1}


def test_findings_come_first_and_markup_is_escaped(tmp_path, cli):
    assert (
        cli(
            "report",
            ROOT / "examples/hang",
            ROOT / "examples/runs",
            "--tag",
            f"site={EVIL}",
            "--by",
            "site",
            "-o",
            tmp_path / "r.html",
        ).status
        == 0
    )
    html = (tmp_path / "r.html").read_text()
    assert html.index("rank behind") < html.index('class="chart"')
    assert (EVIL in html, "onerror" in html) == (False, True)


def values(chart):
    return [row for rows in chart.to_dict()["datasets"].values() for row in rows]


def test_a_curve_has_the_median_and_the_spread(tmp_path):
    for time in range(101):
        write(tmp_path / f"{time}.log", log([(1000, 100.0 + time)]))
    [row] = values(pn.charts.time(tmp_path))
    assert (row["time_low"], row["time"], row["time_high"]) == (105, 150, 195)
    assert row["busbw"] == pytest.approx(1 / 150)


def test_pairs_are_ordered_by_side_and_pooled_when_many(tmp_path):
    def slow(a, b):
        return (a + b) % 2 or 7 in (a, b)

    for a, b in ((a, (a + step) % 90) for a in range(90) for step in range(1, 5)):
        write(
            tmp_path / f"{a}_{b}.log",
            log([(2**20, 90.0 if slow(a, b) else 50.0)], [f"n{a}", f"n{b}"]),
        )
    rows = list(dict.fromkeys(row["row"] for row in values(pn.charts.pairs(tmp_path))))
    assert (rows[:2], rows[15], rows[-1], len(rows)) == (["n0 +2", "n6 +2"], "n1 +2", "n7", 31)


@pytest.mark.parametrize("name", ["pairs", "machine", "paths", "events", "scaling"])
def test_a_chart_without_data_says_so(name, tmp_path):
    with pytest.raises(ValueError, match="no data"):
        getattr(pn.charts, name)(write(tmp_path / "a.log", log()))


def test_a_missing_extra_gives_its_command(monkeypatch, cli, tmp_path):
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    outcome = cli("report", ROOT / "examples/runs", "-o", tmp_path / "r.html")
    assert (outcome.status, "pip install 'polars-nccl[report]'" in outcome.err) == (2, True)


def test_findings_that_are_alike_are_one_row(tmp_path):
    for a, b in combinations(range(6), 2):
        write(tmp_path / f"runs/{a}_{b}.log", log(hosts=[f"n{a}", f"n{b}"], footer=4 not in (a, b)))
    pn.write_report(tmp_path / "runs", tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text()
    assert (html.count("test_incomplete"), "<td>n4 (5 times), n0" in html) == (1, True)
