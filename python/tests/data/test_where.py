"""`where`, and what counts against the runs that it keeps. Inputs are synthetic."""

import gzip

import pytest

import polars_nccl as pn
from polars_nccl._data.dataset import Dataset
from tests.support import damaged_log, log, write


@pytest.fixture(params=["raw", "archived"])
def source(request, tmp_path):
    tree = "n1:100:100 [0] NCCL INFO NCCL_ALGO set by environment to Tree\n#  size"
    other = log(hosts=["n2", "n3"], footer=False).replace("Test GPU", "A100")
    write(tmp_path / "runs/site=a/1.log", log().replace("#  size", tree) + other)
    write(tmp_path / "runs/site=b/1.log", log([(64, 2.0)], hosts="xyz"))
    write(tmp_path / "runs/site=c/notes.txt", "unrelated")
    if request.param == "raw":
        return tmp_path / "runs"
    pn.ingest(tmp_path / "runs", tmp_path / "archive")
    return tmp_path / "archive"


@pytest.mark.parametrize(
    ("where", "sizes"),
    [
        ({"site": "b"}, [64]),
        ({"gpu": "A100"}, [1024, 1048576]),
        ({"hosts": ["n3", "y"]}, [64, 1024, 1048576]),
        ({"status": "passed", "size_bytes": 1024}, [1024]),
        ({"nranks": 3, "site": ["a", "b"]}, [64]),
        ({"NCCL_ALGO": "Tree", "dtype": "float"}, [1024, 1048576]),
    ],
)
def test_it_takes_the_columns_of_results(source, cli, where, sizes):
    assert sorted(pn.results(source, where=where).collect()["size_bytes"]) == sizes
    assert sorted(pn.scan(source, "perf", where=where).collect()["size_bytes"]) == sizes
    options = [
        f"--where={name}={value}"
        for name, values in where.items()
        for value in (values if isinstance(values, list) else [values])
    ]
    assert sorted(cli("summary", source, *options, "--format", "csv").csv["size_bytes"]) == sizes


def test_check_sees_only_the_chosen_launches(source, cli):
    assert cli("check", source, "--where", "hosts=n3").status == 1
    assert cli("check", source, "--where", "hosts=n1").status == 0


@pytest.mark.parametrize("command", ["summary", "check", "suspects"])
@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        (["site=c"], "nothing has site=c; the values of site are a, b"),
        (["gpu=H100"], "the values of gpu are A100, Test GPU"),
        (["site=b", "hosts=n1"], "with site=b, the values of hosts are x, y, z"),
        (["nccl_version=2.28.9"], "no run shows a value of nccl_version"),
    ],
)
def test_matching_nothing_is_an_error(source, cli, command, conditions, message):
    outcome = cli(command, source, *(f"--where={condition}" for condition in conditions))
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_matching_nothing_raises(source):
    with pytest.raises(ValueError, match="the values of site are a, b"):
        pn.check(source, where={"site": "A"})


def test_ingest_takes_whole_sources(tmp_path):
    with pytest.raises(TypeError, match="no where"):
        pn.ingest(write(tmp_path / "a.log", log()), tmp_path / "archive", where={"file": "a.log"})


def cut_file(path):
    return write(path, gzip.compress(log([(8, time + 1.0) for time in range(500)]).encode())[:-500])


def test_an_archives_problem_hides_no_unreadable_file(tmp_path, cli):
    cli("ingest", write(tmp_path / "old/a.log", damaged_log()), "--to", tmp_path / "archive")
    cut_file(tmp_path / "runs/cut.gz")
    sources = tmp_path / "runs", tmp_path / "archive"
    outcome = cli("sql", "SELECT count(*) FROM perf", *sources)
    assert (outcome.status, "cut.gz" in outcome.err) == (1, True)
    with pytest.warns(pn.ProblemWarning) as heard:
        pn.scan(sources).collect()
    assert "cut.gz" in str(heard[-1].message)


@pytest.mark.parametrize("strict", [[], ["--strict"]])
def test_raw_files_and_their_archive_have_the_same_status(tmp_path, cli, strict):
    write(tmp_path / "runs/site=a/a.log", log())
    write(tmp_path / "runs/site=b/a.log", damaged_log())
    cut_file(tmp_path / "runs/site=c/a.gz")
    cli("ingest", tmp_path / "runs", "--to", tmp_path / "archive")
    for source in (tmp_path / "runs", tmp_path / "archive"):
        statuses = [
            cli("summary", source, f"--where=site={site}", *strict).status for site in "abc"
        ]
        assert statuses == [0, 1 if strict else 0, 1]
        assert cli("sql", "SELECT code FROM problems", source).status == 1


@pytest.mark.parametrize("where", [{"site": "b"}, {"site": "b", "nranks": 3}])
def test_files_with_other_labels_are_never_read(tmp_path, where):
    write(tmp_path / "site=a/1.log", log())
    chosen = write(tmp_path / "site=b/1.log", log([(64, 2.0)], hosts="xyz"))
    totals = set()
    dataset = Dataset.open(tmp_path, lambda _, total: totals.add(total), where=where)
    for reader in (dataset, dataset.holding(["perf"])):
        assert reader.collect({"perf": ["size_bytes"]})["perf"]["size_bytes"].to_list() == [64]
    assert totals == {chosen.stat().st_size}


def test_a_label_may_be_an_archives_alone(tmp_path):
    pn.ingest(write(tmp_path / "a.log", log([(8, 1.0)])), tmp_path / "archive", tags={"night": 1})
    sources = [tmp_path / "archive", write(tmp_path / "b.log", log([(64, 2.0)]))]
    assert pn.scan(sources, where={"night": 1}).collect()["size_bytes"].to_list() == [8]
