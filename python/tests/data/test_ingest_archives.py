"""Archives as sources of an ingest, and names that tell several sources apart."""

import os
import shutil

import pytest

import polars_nccl as pn
from tests.support import ROOT, TABLES, log

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")


def write(path, text, second=1_700_000_000):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (second, second))
    return path


def rows(source, table="perf", **options):
    frame = pn.scan(source, table, **options).collect().sort("file_id", maintain_order=True)
    return frame.select(sorted(frame.columns))


def counts(report):
    return report.added, report.replaced, report.skipped


@pytest.mark.parametrize("options", [{}, {"tags": {"site": "x"}, "labels": "{stem}.txt"}])
def test_a_copy_of_format_1_equals_its_scan(tmp_path, options):
    old, copy = ROOT / "python/tests/support/archive_v1", tmp_path / "copy"
    file_count = rows(old, "files").height
    assert counts(pn.ingest(old, copy, **options)) == (file_count, 0, 0)
    assert counts(pn.ingest(old, copy, **options)) == (0, 0, file_count)
    assert pn.compact(copy).leftovers == 0
    for table in TABLES:
        assert rows(copy, table).equals(rows(old, table, **options)), table


def test_nothing_is_added_twice(tmp_path):
    first = write(tmp_path / "a/x.log", log(pid=1))
    copied = write(tmp_path / "b/copy.log", log(pid=1))
    write(tmp_path / "b/y.log", log(pid=2))
    raw = write(tmp_path / "c/z.log", log(pid=3))
    one, two, both = tmp_path / "one", tmp_path / "two", tmp_path / "both"
    pn.ingest(first, one, tags={"site": "a"})
    pn.ingest(copied.parent, two, tags={"site": "b"})
    with pytest.warns(UserWarning, match="copy.log came with site=b"):
        assert counts(pn.ingest([first, raw, one, two], both)) == (3, 0, 2)
    files = dict(rows(both, "files").select("file", "site").rows())
    assert files == {"x.log": "a", "y.log": "b", "z.log": None}
    assert counts(pn.ingest(tmp_path / "[abc]", both)) == (0, 0, 4)


def test_copies_that_the_source_kept_stay_and_those_it_skipped_are_skipped(tmp_path):
    for name in ("runs/x.log", "runs/y.log"):
        write(tmp_path / name, log())
    source, target = tmp_path / "source", tmp_path / "target"
    pn.ingest(tmp_path / "runs/x.log", target)
    pn.ingest(tmp_path / "runs", source)
    pn.ingest(write(tmp_path / "runs/z.log", log()), source)
    assert counts(pn.ingest(source, target)) == (1, 0, 1)
    assert counts(pn.ingest(tmp_path / "runs", target)) == (0, 0, 3)
    assert rows(target).equals(rows(source))


def test_a_grown_log_replaces_its_start_and_each_launch_keeps_its_night(tmp_path):
    site, early, centre = tmp_path / "site", tmp_path / "early", tmp_path / "centre"
    pn.ingest(write(tmp_path / "x.log", log(pid=1)), site)
    shutil.copytree(site, early)
    pn.ingest(site, centre, tags={"night": 1})
    pn.ingest(write(tmp_path / "x.log", log(pid=1) + log(pid=5), 1_700_090_000), site)
    assert counts(pn.ingest(site, centre, tags={"night": 2})) == (0, 1, 0)
    assert counts(pn.ingest(early, centre)) == (0, 0, 1)
    assert rows(centre)["night"].to_list() == ["1", "1", "2", "2"]
    assert counts(pn.ingest(site, centre, tags={"night": 3}, reparse=True)) == (0, 1, 0)
    assert rows(centre)["night"].to_list() == ["3"] * 4


def test_another_run_at_the_same_path_is_kept_too(tmp_path):
    pn.ingest(write(tmp_path / "x.log", log(pid=1)), tmp_path / "one")
    pn.ingest(write(tmp_path / "x.log", log(pid=5) + log(pid=7)), tmp_path / "two")
    assert counts(pn.ingest(tmp_path / "two", tmp_path / "one")) == (1, 0, 0)
    assert rows(tmp_path / "one", "tests").height == 3


def test_an_archive_into_itself_is_refused(tmp_path):
    pn.ingest(write(tmp_path / "x.log", log()), tmp_path / "archive")
    (tmp_path / "link").symlink_to("archive")
    with pytest.raises(pn.InputError, match="into itself"):
        pn.ingest(tmp_path / "archive", tmp_path / "link")


def test_strict_merges_nothing_if_a_raw_file_has_a_problem(tmp_path):
    pn.ingest(write(tmp_path / "x.log", log()), tmp_path / "source")
    cut = write(tmp_path / "cut.log", '{"header": {"inspector_output\n')
    with pytest.raises(pn.ProblemError):
        pn.ingest([tmp_path / "source", cut], tmp_path / "target", strict=True)
    assert not (tmp_path / "target").exists()


def test_a_merge_that_fails_commits_nothing_and_can_be_run_again(tmp_path):
    source, target = tmp_path / "source", tmp_path / "target"
    pn.ingest(write(tmp_path / "x.log", log()), source)
    (source / "perf").rename(tmp_path / "away")
    with pytest.raises(pn.ArchiveError, match="missing"):
        pn.ingest(source, target)
    assert not list(target.rglob("*.parquet"))
    (tmp_path / "away").rename(source / "perf")
    assert counts(pn.ingest(source, target)) == (1, 0, 0)


def test_between_buckets(s3, gcs, azure, tmp_path):
    how = {"storage_options": s3.options | gcs.options | azure.options}
    buckets = [cloud.folder() for cloud in (s3, s3, gcs, azure)]
    places = [tmp_path / "first", *buckets, tmp_path / "last"]
    pn.ingest(write(tmp_path / "x.log", log()), places[0], tags={"site": "a"})
    for step in range(len(places) - 1):
        assert pn.ingest(places[step], places[step + 1], **how).added == 1
    assert rows(places[-1]).equals(rows(places[0]))
    with pytest.raises(pn.InputError, match="into itself"):
        pn.ingest(places[1], f"{places[1]}/", **how)


@pytest.mark.parametrize(
    ("sources", "names"),
    [
        (["a", "b", "c"], ["a/x.log", "a/y.log", "b/x.log", "z.log"]),
        (["a/x.log", "b/x.log"], ["a/x.log", "b/x.log"]),
        (["b", "deep/b"], ["deep/b/x.log", "top/b/x.log"]),
        (["a", "a/x.log", "c"], ["x.log", "y.log", "z.log"]),
    ],
)
def test_file_tells_sources_apart(tmp_path, sources, names):
    for name in ("a/x.log", "a/y.log", "b/x.log", "c/z.log", "deep/b/x.log"):
        write(tmp_path / "top" / name, log())
    found = rows([tmp_path / "top" / source for source in sources], "files")
    assert sorted(found["file"]) == names
