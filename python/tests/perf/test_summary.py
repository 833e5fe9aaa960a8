import polars as pl
import pytest

import polars_nccl as pn
from tests.support import log, with_wrong_results, write


@pytest.fixture
def experiment(tmp_path):
    write(tmp_path / "host=old/1.log", log([(1024, 9.0), (1024, 11.0)]))
    write(tmp_path / "host=old/2.log", log([(1024, 10.0)]))
    write(tmp_path / "host=new/1.log", log([(1024, 15.0), (4096, 20.0)]))
    return tmp_path


def test_figures_against_a_baseline(experiment):
    summary = pn.summarize(experiment, by=["host"], baseline={"host": "old"}).collect()
    figures = summary.drop("collective", "nranks", "nnodes", "gpu", "dtype", "redop", "left_out")
    assert figures.columns == [
        *("label_host", "size_bytes", "launches", "samples", "median_time_us", "p95_time_us"),
        *("cv_percent", "median_busbw_gbs", "time_vs_baseline_percent"),
    ]
    assert figures.rows() == [
        ("new", 1024, 1, 1, 15.0, 15.0, 0.0, 0.07, 50.0),
        ("new", 4096, 1, 1, 20.0, 20.0, 0.0, 0.2, None),
        pytest.approx(("old", 1024, 2, 3, 10.0, 10.9, 100 * (2 / 3) ** 0.5 / 10, 0.1, 0.0)),
    ]


def test_in_place_and_built_in_columns(experiment):
    summary = pn.summarize(experiment / "host=old/1.log", by="cycle", in_place=True).collect()
    assert summary.select("cycle", "median_time_us").rows() == [(0, 18.0), (1, 22.0)]


def test_rank_counts_are_never_pooled(tmp_path):
    write(tmp_path / "a.log", log([(1024, 10.0)]) + log([(1024, 30.0)], hosts="abcd"))
    summary = pn.summarize(tmp_path, baseline={"nranks": 2}).collect()
    assert summary.select("nranks", "median_time_us").rows() == [(2, 10.0), (4, 30.0)]


def test_wrong_names_are_explained(experiment):
    with pytest.raises(ValueError, match=r"no label or column 'hots'.*label_host"):
        pn.summarize(experiment, by=["hots"])
    with pytest.raises(ValueError, match="baseline's host=older"):
        pn.summarize(experiment, baseline={"host": "older"})


def test_labels_named_like_figures(tmp_path):
    for number in (1, 2):
        write(tmp_path / f"samples={number}/launches=x/a.log", log([(1024, 10.0 * number)]))
    summary = pn.summarize(tmp_path, by=["samples", "launches"], baseline={"samples": 1}).collect()
    columns = "label_samples", "label_launches", "samples", "time_vs_baseline_percent"
    assert summary.select(columns).rows() == [("1", "x", 1, 0.0), ("2", "x", 1, 100.0)]


def test_a_baseline_has_one_value_of_a_label(cli, experiment):
    outcome = cli("summary", experiment, "--baseline", "host=old", "--baseline", "host=new")
    assert (outcome.status, "gives host twice" in outcome.err) == (2, True)


def test_launch_times_explain_an_empty_summary(cli, tmp_path):
    path = write(tmp_path / "a.log", log().replace(" time ", " cputime "))
    assert "samples is 0 for runs with -C 1" in cli("summary", path).err


@pytest.mark.parametrize("ingest_labels", [None, False, True])
def test_the_published_v100_summary(corpus, cli, tmp_path, ingest_labels):
    source = corpus / "v100-fixtures/raw/performance"
    label = ["--label", "{fixture}_r{replicate}.log"]
    if ingest_labels is not None:
        assert cli("ingest", source, "--to", tmp_path, *(label * ingest_labels)).status == 0
        source = tmp_path
    how = ["--by", "fixture", "--baseline", "fixture=native_nv2", "--format", "csv"]
    ours = cli("summary", source, *label, *how).csv
    theirs = pl.read_csv(corpus / "v100-fixtures/performance_summary.csv")
    ours = ours.drop("collective", "nranks", "nnodes", "gpu", "dtype", "redop")
    ours = ours.drop("launches", "left_out")
    assert theirs.height == 15
    assert ours.rows() == [pytest.approx(row, abs=1e-9) for row in sorted(theirs.rows())]


def test_by_a_fact_of_the_launch(tmp_path):
    for gpu, time in [("A100", 20.0), ("H100", 10.0)]:
        write(tmp_path / f"{gpu}.log", log([(1024, time)]).replace("Test GPU", gpu))
    summary = pn.summarize(tmp_path, baseline={"gpu": "A100"}).collect()
    assert summary.select("gpu", "time_vs_baseline_percent").rows() == [("A100", 0), ("H100", -50)]


def launch(time, pid, gpu="Test GPU"):
    return log([(2**30, time + pid / 100)], pid=pid).replace("Test GPU", gpu)


@pytest.fixture
def half_corrupt(tmp_path):
    for number in range(5):
        write(tmp_path / f"variant=sound/{number}.log", launch(3000, number))
        write(tmp_path / f"variant=corrupt/{number}.log", with_wrong_results(launch(1500, number)))
    return tmp_path


@pytest.mark.parametrize("given", [lambda path: path, pn.results, pn.scan])
def test_launches_with_wrong_results_are_only_counted(half_corrupt, given):
    figures = "launches", "left_out", "median_time_us"
    source = given(half_corrupt)
    assert pn.summarize(source).select(figures).collect().rows() == [(5, 5, 3000.02)]
    apart = pn.summarize(source, by="variant").select(*figures, "median_busbw_gbs").collect()
    assert apart.row(0) == (0, 5, None, None)
    kept = pn.summarize(source, keep_wrong=True).select(figures).collect()
    assert kept.row(0) == pytest.approx((10, 0, 2250.02))


def test_the_command_counts_wrong_results(half_corrupt, cli):
    outcome = cli("summary", half_corrupt, "--format", "csv")
    assert outcome.csv.select("left_out", "median_busbw_gbs").rows() == [(5, 357.91)]
    assert "left out 5 runs with wrong results" in outcome.err
    assert cli("summary", half_corrupt, "--keep-wrong", "--format", "csv").csv["launches"][0] == 10


def test_fits_and_charts_leave_out_wrong_results(half_corrupt):
    fitted = pn.fit(half_corrupt, by="variant").select("variant", "sizes", "left_out").collect()
    assert fitted.rows() == [("corrupt", 0, 5), ("sound", 1, 0)]
    [[point]] = pn.charts.time(half_corrupt).to_dict()["datasets"].values()
    assert (point["samples"], point["time"]) == (5, 3000.02)


def test_one_wrong_size_spoils_the_whole_launch(tmp_path, cli):
    text = log([(8, 1.0), (16, 2.0)]).replace(" 0\n# Out", " 3\n# Out")
    outcome = cli("summary", write(tmp_path / "a.log", text), "--where", "size_bytes=8")
    assert "left out 1 run" in outcome.err


@pytest.mark.parametrize(
    ("old", "new", "key", "values"),
    [
        ("Test GPU", "Other GPU", "gpu", ["Other GPU", "Test GPU"]),
        ("agg iters: 1", "agg iters: 8", "agg_iters", [1, 8]),
        ("graph: 0", "graph: 4", "graph_launches", [0, 4]),
    ],
)
def test_unlike_measurements_stay_apart(tmp_path, cli, old, new, key, values):
    write(tmp_path / "a.log", launch(3000, 0))
    write(tmp_path / "b.log", launch(6000, 0).replace(old, new))
    summary = pn.summarize(tmp_path).collect()
    assert summary[key].to_list() == values
    assert sorted(summary["median_time_us"]) == [3000, 6000]
    assert cli("summary", tmp_path, "--format", "csv").csv[key].to_list() == values
    assert pn.fit(pn.results(tmp_path)).collect()[key].to_list() == values
    assert len(pn.charts.time(tmp_path).concat) == 2


def test_old_and_new_spellings_are_one_group(tmp_path):
    for pid, spelling in enumerate(["char sum", "int8 none"]):
        text = launch(3000, pid).replace("all_reduce", "sendrecv").replace("float sum", spelling)
        write(tmp_path / f"{pid}.log", text.replace("268435456", "1073741824"))
    summary = pn.summarize(tmp_path).collect()
    assert summary.select("dtype", "redop", "launches").rows() == [("int8", "none", 2)]


def test_the_command_says_what_would_part_a_mixed_group(tmp_path, cli):
    tree = "n1:2:2 [0] NCCL INFO NCCL_ALGO set by environment to Tree\n"
    for pid, lines in enumerate(
        ["2.22.3+cuda12.2\n", "2.28.9+cuda12.2\n", f"2.28.9+cuda12.2\n{tree}"]
    ):
        text = launch(3000, pid).replace("#  size", f"NCCL version {lines}#  size")
        write(tmp_path / f"{pid}.log", text)
    assert "--by nccl_version,NCCL_ALGO would part them" in cli("summary", tmp_path).err
    assert "--by NCCL_ALGO would" in cli("summary", tmp_path, "--by", "nccl_version").err
    parted = cli("summary", tmp_path, "--by", "nccl_version,NCCL_ALGO", "--format", "csv")
    assert (parted.csv["NCCL_ALGO"].to_list(), parted.err) == ([None, "Tree", None], "")
