"""What an archive's writers delete, and what they do where the storage refuses."""

import json
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import pytest

import polars_nccl as pn
from tests.support import assert_plain_parquet_agrees, fleet, log, two_nights, write
from tests.support.loopback import flags, proxy, refusal

DEAD_PART = "0123456789abcdef-fedcba9876543210.parquet"
NOBODY = 65534


def is_delete(request):
    """On S3 and Azure, a delete is a batch of one."""
    return request.command == "DELETE" or request.path.endswith(("?delete", "comp=batch"))


def deny_deletes(request, forward):
    return refusal(403, "AccessDenied") if is_delete(request) else forward()


def own_files(part):
    """What a user may keep in an archive that has this part."""
    return [
        "notes.txt",
        "exports/weekly.parquet",
        "perf/mine.parquet",
        f"perf/copy-of-{part}",
        f"backup/{part}",
        f"perf/old/{part}",
        "exports/report.unfinished",
        "perf/.weekly.unfinished",
    ]


@pytest.mark.parametrize("how", ["python", "command"])
def test_compact_deletes_only_what_dead_writers_left(tmp_path, cli, how):
    archive = two_nights(tmp_path / "runs", tmp_path / "archive")
    part = next(archive.glob("perf/*"))
    theirs = [write(archive / name, part.read_bytes()) for name in own_files(part.name)]
    ours = [
        write(archive / "perf" / name, "half") for name in (DEAD_PART, ".polars-nccl-x.unfinished")
    ]
    if how == "python":
        assert pn.compact(archive).leftovers == 2
    else:
        assert cli("compact", archive, "--format", "csv").csv["leftovers"].item() == 2
    assert [path for path in theirs if not path.exists()] == []
    assert [path for path in ours if path.exists()] == []
    # A writer that is still alive learns of its loss from this commit.
    commit = json.loads((archive / "_commits/000000000003.json").read_text())
    assert commit["remove"] == [f"perf/{DEAD_PART}"]
    assert pn.compact(archive) == pn.CompactReport(merged=0, written=0, leftovers=0)


def test_compact_spares_users_objects(cloud, tmp_path):
    archive = two_nights(tmp_path, cloud.folder(), storage_options=cloud.options)
    names = own_files(DEAD_PART)
    for name in names:
        cloud.put(f"{archive}/{name}", "mine")
    cloud.put(f"{archive}/perf/{DEAD_PART}", "half")
    assert pn.compact(archive, storage_options=cloud.options).leftovers == 1
    assert list(cloud.everything(archive).values()).count(b"mine") == len(names)


def test_an_ingest_spares_a_copy_of_its_own_part(tmp_path):
    archive = tmp_path / "archive"

    class BackedUp(ThreadPoolExecutor):
        def submit(self, task, *args):
            def run():
                staged = task(*args)
                shutil.copytree(archive / "perf", archive / "backup")
                return staged

            return super().submit(run)

    with BackedUp(1) as executor:
        pn.ingest(fleet(tmp_path / "runs", 1), archive, executor=executor)
    assert os.listdir(archive / "backup") == os.listdir(archive / "perf")


def test_compact_changes_nothing_in_a_bucket_that_denies_deletes(cloud, tmp_path, cli):
    with proxy(cloud, deny_deletes) as port:
        archive = two_nights(tmp_path, cloud.folder(), storage_options=cloud.options_at(port))
        before = cloud.everything(archive)
        with pytest.raises(
            PermissionError, match=r"could not delete files in .*none was rewritten"
        ):
            pn.compact(archive, storage_options=cloud.options_at(port))
        outcome = cli("compact", archive, *flags(cloud.options_at(port)))
    assert (outcome.status, outcome.out) == (2, "")
    assert "access was denied" in outcome.err
    assert cloud.everything(archive) == before


def perf_objects(cloud, archive):
    return len(cloud.everything(f"{archive}/perf"))


def test_compact_fails_if_a_delete_is_denied_midway(cloud, tmp_path):
    how = {"storage_options": cloud.options}
    archive = two_nights(tmp_path, cloud.folder(), **how)
    methods = set()

    def deny_after_merging(request, forward):
        methods.add((request.command, "/perf/" in unquote(request.path)))
        return deny_deletes(request, forward) if ("PUT", True) in methods else forward()

    with (
        proxy(cloud, deny_after_merging) as port,
        pytest.raises(PermissionError, match="rows twice"),
    ):
        pn.compact(archive, storage_options=cloud.options_at(port))
    assert pn.scan(archive, **how).collect().height == 4
    assert perf_objects(cloud, archive) == 3
    pn.compact(archive, **how)
    assert perf_objects(cloud, archive) == 1


def test_ingest_fails_if_it_cannot_delete_the_rows_that_it_replaced(cloud, tmp_path, cli):
    archive, how = cloud.folder(), {"storage_options": cloud.options}
    pn.ingest(write(tmp_path / "a.log", log()), archive, **how)
    write(tmp_path / "a.log", log() + log(pid=200))
    with proxy(cloud, deny_deletes) as port:
        outcome = cli("ingest", tmp_path, "--to", archive, *flags(cloud.options_at(port)))
    assert outcome.status == 2
    assert "rows twice" in outcome.err
    assert pn.scan(archive, **how).collect().height == 4
    pn.compact(archive, **how)
    assert perf_objects(cloud, archive) == 1


@contextmanager
def without_the_right_to_delete(archive, table):
    """Root may delete anything, so it acts as a guest where a sticky bit protects the files."""
    if os.geteuid() != 0:
        (archive / table).chmod(0o555)
        try:
            yield
        finally:
            (archive / table).chmod(0o755)
        return
    for folder in [archive, *archive.iterdir()]:
        folder.chmod(0o1777 if folder.name == table else 0o777)
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)


def test_compact_changes_nothing_in_a_folder_that_denies_deletes(tmp_path):
    # Unlike `tmp_path`, a guest can reach this one.
    with tempfile.TemporaryDirectory() as folder:
        archive = two_nights(tmp_path, Path(folder))
        before = sorted(archive.rglob("*"))
        with (
            without_the_right_to_delete(archive, "tests"),
            pytest.raises(PermissionError, match="none was rewritten"),
        ):
            pn.compact(archive)
        assert sorted(archive.rglob("*")) == before
        assert_plain_parquet_agrees(archive)
