"""`trend` on synthetic folders of nightly logs."""

import json
import os
import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_nccl as pn
from tests.support import ROOT, log, with_wrong_results, write

NIGHTS = ROOT / "examples" / "nights"


def launch(folder, night, factor=1.0, name="a", edit=str, **options):
    rng = random.Random(f"{night} {name}")
    rows = [(2**power, factor * power * rng.lognormvariate(0, 0.005)) for power in (10, 15, 20)]
    text = edit(log(rows, pid=rng.randrange(10**6), **options))
    path = write(folder / f"night={night}" / f"{name}.log", text)
    os.utime(path, (1_767_232_800 + night * 86_400,) * 2)


def changes(steps):
    return {own["item"]: (own["before"], own["after"]) for own in steps["changes"][0]}


def test_a_step_with_what_changed_there(tmp_path, cli):
    for night in range(24):
        is_after = night >= 10
        header = f"NCCL version 2.{22 if is_after else 21}.5+cuda12.4\n"
        if is_after:
            header += "n1:1:1 [0] NCCL INFO NCCL_ALGO set by environment to Tree\n"
        hosts = ("n1", "n3" if is_after else "n2")
        iterations = "iters: 50" if night >= 18 else "iters: 20"

        def edit(text, header=header, iterations=iterations):
            return text.replace("#  size", header + "#  size").replace("iters: 20", iterations)

        launch(tmp_path, night, 1.2 if is_after else 1, hosts=hosts, edit=edit)
    steps = pn.trend(tmp_path, over="night")
    [step] = steps.to_dicts()
    assert (step["at"], step["verdict"], step["regression"]) == ("10", "slower", True)
    assert 1.18 < step["low"] < step["ratio"] < step["high"] < 1.22
    assert step["sizes"] == [2**10, 2**15, 2**20]
    assert changes(steps) == {
        "NCCL_ALGO": ([], ["Tree"]),
        "hosts": (["n2"], ["n3"]),
        "nccl_version": (["2.21.5"], ["2.22.5"]),
    }
    assert pn.trend(tmp_path)["at"].to_list() == ["2026-01-11 02:00:00"]
    outcome = cli("trend", tmp_path, "--over", "night", "--format", "json")
    assert (outcome.status, json.loads(outcome.out)[0]["at"]) == (1, "10")


def test_a_slowdown_that_passed_is_no_regression(tmp_path, cli):
    for night in range(24):
        launch(tmp_path, night, 1.2 if 8 <= night < 16 else 1)
    outcome = cli("trend", tmp_path, "--over", "night", "--format", "csv")
    assert outcome.status == 0
    assert outcome.csv.select("at", "verdict").rows() == [(8, "slower"), (16, "faster")]


def test_a_slow_last_night_is_mentioned(tmp_path, cli):
    for night in range(12):
        for name in "abcd":
            launch(tmp_path, night, 1.5 if night == 11 else 1, name)
    outcome = cli("trend", tmp_path)
    assert (outcome.status, outcome.out) == (0, "")
    assert "1.50 times as long on its last 1 night" in outcome.err


def test_unlike_runs_are_never_one_series(tmp_path):
    for night in range(16):
        launch(tmp_path, night, 1 if night < 8 else 2, hosts="ab" if night < 8 else "abcd")
    assert pn.trend(tmp_path, over="night").is_empty()


def test_by_parts_series_even_with_a_label_named_like_a_result(tmp_path):
    for night in range(12):
        launch(tmp_path / "ratio=x", night, 1.3 if night >= 6 else 1)
        launch(tmp_path / "ratio=y", night, 2, "b")
    steps = pn.trend(tmp_path, over="night", by="ratio")
    assert steps.select("label_ratio", "at").rows() == [("x", "6")]


@pytest.mark.parametrize("edit", [with_wrong_results, lambda text: text[: text.index("#  Rank")]])
def test_a_test_that_came_to_fail_is_a_regression_without_a_ratio(tmp_path, edit):
    for night in range(16):
        launch(tmp_path, night, 1 if night < 10 else 0.5, edit=str if night < 10 else edit)
    steps = pn.trend(tmp_path, over="night")
    assert steps.select("at", "verdict", "ratio", "regression").rows() == [
        ("10", "failed", None, True)
    ]


def test_failures_that_began_at_a_step_are_named(tmp_path):
    for night in range(16):
        launch(tmp_path, night, 1 if night < 8 else 1.2)
        launch(tmp_path, night, 1, "b", edit=str if night < 8 else with_wrong_results)
    steps = pn.trend(tmp_path, over="night")
    assert steps["verdict"].to_list() == ["slower"]
    assert changes(steps) == {"failed runs": (["0 of 14"], ["7 of 14"])}


@pytest.mark.parametrize("over", ["night", None])
def test_a_change_of_topology_is_named(tmp_path, over):
    for night in range(12):
        launch(tmp_path, night, 1 if night < 6 else 1.2)
        xml = (
            '<system version="1"><cpu numaid="0"><pci busid="0000:07:00.0" class="0x030200" '
            f'link_width="{16 if night < 6 else 4}"><gpu dev="0" sm="80" rank="0"/></pci></cpu>'
            "</system>"
        )
        path = write(tmp_path / f"night={night}" / "topo.xml", xml)
        os.utime(path, (1_767_232_000 + night * 86_400,) * 2)
    assert changes(pn.trend(tmp_path, over=over))["topology PCIe widths"] == (["16"], ["4"])


def test_too_few_nights_are_not_passed_as_fine(tmp_path, cli):
    for night in range(5):
        launch(tmp_path, night)
    outcome = cli("trend", tmp_path)
    assert (outcome.status, "too few nights to tell" in outcome.err) == (2, True)
    launch(tmp_path, 5)
    launch(tmp_path, 5, name="b", hosts="abcd")
    with pytest.warns(UserWarning, match="too few nights to tell for all_reduce on 4 ranks"):
        assert pn.trend(tmp_path).is_empty()


def test_a_source_without_launches_is_refused(cli):
    outcome = cli("trend", ROOT / "examples" / "topologies")
    assert (outcome.status, "too few nights" in outcome.err) == (2, True)


def test_archives_and_frames_give_the_same(tmp_path):
    pn.ingest(NIGHTS, tmp_path / "archive")
    steps = pn.trend(NIGHTS, over="date")
    assert_frame_equal(pn.trend(tmp_path / "archive", over="date"), steps, check_exact=True)
    frame = pn.results(NIGHTS).with_columns(pl.col("date").str.to_date())
    assert_frame_equal(pn.trend(frame, over="date").drop("changes"), steps.drop("changes"))


def test_by_may_name_a_column_of_the_measurements():
    steps = pn.trend(NIGHTS, over="date", by="size_bytes", where={"size_bytes": 2**30})
    assert steps.select("size_bytes", "at").rows() == [(2**30, "2026-03-07")]
