"""Tar and zip files, xz and bzip2, and standard input. All but the corpus's files are synthetic."""

import bz2
import gzip
import io
import lzma
import multiprocessing
import os
import random
import shutil
import struct
import subprocess
import sys
import tarfile
import zipfile
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import polars_nccl as pn
from tests.support import TABLES, assert_same_tables, log, write

FILES = {f"night={night}/n{night}.log": log(pid=night).encode() for night in (3, 1, 2)}
NAMES = sorted(FILES)


class Pipe(io.BytesIO):
    """Makes a zip's writer put each size after its file."""

    def seek(self, *_):
        raise OSError


def tar(files, mode="w"):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as bundle:
        for name, content in files.items():
            header = tarfile.TarInfo(name)
            header.size, header.mtime = len(content), 1_700_000_000.25
            bundle.addfile(header, io.BytesIO(content))
    return stream.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED, sink=io.BytesIO, **options):
    stream = sink()
    with zipfile.ZipFile(stream, "w", method) as bundle:
        for name, content in files.items():
            with bundle.open(name, "w", **options) as member:
                member.write(content)
    return stream.getvalue()


PACKERS = {
    "a.tar": tar,
    "a.tgz": lambda files: tar(files, "w:gz"),
    "a.tar.xz": lambda files: tar(files, "w:xz"),
    "a.tar.bz2": lambda files: tar(files, "w:bz2"),
    "a.tar.zst": lambda files: pa.compress(tar(files), "zstd", asbytes=True),
    "a.ZIP": zipped,
    "stored.zip": lambda files: zipped(files, zipfile.ZIP_STORED),
    "piped.zip": lambda files: zipped(files, sink=Pipe),
    "piped_stored.zip": lambda files: zipped(files, zipfile.ZIP_STORED, Pipe),
    "large.zip": lambda files: zipped(files, zipfile.ZIP_BZIP2, force_zip64=True),
    "piped_large.zip": lambda files: zipped(files, sink=Pipe, force_zip64=True),
}


def unpacked(folder, files=FILES):
    for name, content in files.items():
        write(folder / name, content)
    return folder


def rows(source, table="perf", **options):
    return pn.scan(source, table, **options).collect().drop("file_id")


def launches(source):
    return rows(source, "tests")["file"].to_list()


@pytest.mark.parametrize("name", PACKERS)
def test_a_bundle_gives_its_folders_rows(tmp_path, name):
    long_log = (log(pid=9) + random.Random(0).randbytes(100_000).hex("\n", 40)).encode()
    files = {"empty": b"", "long.log": long_log, **FILES, "b.log.gz": gzip.compress(log().encode())}
    bundle = write(tmp_path / "in" / name, PACKERS[name](files))
    assert_frame_equal(rows(bundle, strict=True), rows(unpacked(tmp_path / "out", files)))
    assert launches(tmp_path / "in") == [
        f"{name}/{file}" for file in ["b.log.gz", "long.log", *NAMES]
    ]


def test_a_bundle_that_is_the_source_is_told_by_content(tmp_path):
    bundle = write(tmp_path / "download", tar(FILES, "w:gz"))
    first = rows(bundle, "files").row(0, named=True)
    assert first["location"] == f"{bundle}/night=1/n1.log"
    assert first["modified_at"].isoformat().startswith("2023-11-14T22:13:20.25")


@pytest.mark.parametrize("compress", [lzma.compress, bz2.compress])
def test_single_files_of_several_streams(tmp_path, compress):
    content = compress(log().encode()) + compress(log(pid=7).encode())
    assert launches(write(tmp_path / "a", content)) == ["a", "a"]
    assert rows(write(tmp_path / "a", content[:-20]), "problems").height > 0


@pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")
@pytest.mark.parametrize("name", ["a.tar", "a.tgz", "a.tar.xz", "a.ZIP", "piped_stored.zip"])
def test_a_cut_bundle_keeps_its_whole_members(tmp_path, name):
    last = log().encode() + random.Random(0).randbytes(200_000)
    bundle = write(tmp_path / name, PACKERS[name](FILES | {"z.log": last})[:-100_000])
    assert launches(bundle) == NAMES
    (problem,) = rows(bundle, "problems").rows()
    assert "cut short" in str(problem)
    assert "z.log" in str(problem)


def test_a_tar_cut_between_members_is_reported(tmp_path):
    content = tar(FILES)
    bundle = write(tmp_path / "a.tar", content[: content.index(b"././@PaxHeader", 600)])
    assert "cut short" in str(rows(bundle, "problems").rows())


@pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")
def test_a_damaged_member_of_a_zip_costs_only_itself(tmp_path):
    content = zipped(FILES, zipfile.ZIP_STORED).replace(b"1048576", b"1048577", 1)
    bundle = write(tmp_path / "a.zip", content)
    assert launches(bundle) == NAMES[:2]
    assert rows(bundle, "problems")["file"].to_list() == NAMES[2:]


def test_links_odd_names_and_inner_bundles(tmp_path):
    text = log().encode()
    files = {"../up.log": text, "/root.log": text, "./._a.log": text, "in.zip": zipped({"a": text})}
    bundle = write(tmp_path / "in/a.tar", tar(files))
    with tarfile.open(bundle, "a") as more:
        link = tarfile.TarInfo("link.log")
        link.type, link.linkname = tarfile.SYMTYPE, str(write(tmp_path / "outside.log", text))
        more.addfile(link)
    assert launches(bundle) == ["in.zip/a", "root.log", "up.log"]


def test_a_bundle_too_deep_is_a_problem(tmp_path):
    deep = tar({"2.tar": tar({"3.tar": tar(FILES)})})
    bundle = write(tmp_path / "a.tar", tar({"1.tar": deep, **FILES}))
    assert rows(bundle, "problems")["file"].to_list() == ["1.tar/2.tar/3.tar"]


def test_the_limit_on_expansion_holds_for_all_members_together(tmp_path):
    inner = pa.compress(tar({"zeros": bytes(1 << 25)}), "zstd", asbytes=True)
    files = {**FILES, **{f"{index}.tar.zst": inner for index in range(9)}}
    bundle = write(tmp_path / "a.tgz", tar(files, "w:gz"))
    assert "expands more than" in str(rows(bundle, "problems").rows())


@pytest.mark.parametrize("folder", ["", "a", "somewhere/else"])
def test_unpacked_content_counts_once(tmp_path, folder):
    write(tmp_path / "a.tgz", tar(FILES, "w:gz"))
    write(tmp_path / "a.zip", zipped(FILES))
    assert len(launches(tmp_path)) == 3
    unpacked(tmp_path / folder)
    assert launches(tmp_path) == [f"{folder}/{name}".lstrip("/") for name in NAMES]


def test_equal_files_of_other_machines_all_count(tmp_path):
    files = {"a.log": log().encode()}
    unpacked(tmp_path / "n1", files)
    write(tmp_path / "n2.tar", tar(files))
    write(tmp_path / "n3.tar", tar(files))
    assert launches(tmp_path) == ["n1/a.log", "n2.tar/a.log", "n3.tar/a.log"]


def test_ingest_adds_no_measurement_twice(tmp_path):
    bundle, archive = write(tmp_path / "a.tgz", tar(FILES, "w:gz")), tmp_path / "archive"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pn.ingest(bundle, archive, executor=pool).added == 3
    assert pn.ingest(bundle, archive).added == 0
    assert pn.ingest(unpacked(tmp_path / "runs"), archive).added == 0
    assert_same_tables(bundle, archive)


def test_another_run_with_the_same_name_size_and_time_is_ingested(tmp_path):
    for time in (10.0, 11.0):
        bundle = write(tmp_path / "a.tar", tar({"a.log": log([(1024, time)]).encode()}))
        assert pn.ingest(bundle, tmp_path / "archive").added == 1


@pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")
def test_a_dump_in_a_bundle(tmp_path):
    records = b"".join(struct.pack("<QQ", event, 1000 * event) for event in (1, 2))
    files = {"d/gpu_events_rank_0_buf_0": records, "d/gpu_clock_rate_rank_0": b"1000000"}
    bundle = write(tmp_path / "a.zip", zipped(files))
    assert rows(bundle, "files").select("file", "kind").rows() == [("d", "npkit_dump")]


def test_in_a_bucket(cloud, tmp_path):
    url = f"{cloud.folder()}/a.zip"
    cloud.put(url, zipped(FILES))
    assert_frame_equal(rows(url, storage_options=cloud.options), rows(unpacked(tmp_path)))


@pytest.mark.parametrize(
    ("content", "names"), [(log().encode(), ["-"]), (zipped(FILES), NAMES)], ids=["log", "zip"]
)
def test_standard_input_can_be_read_twice(tmp_path, content, names):
    program = "import polars_nccl as pn; pn.scan('-', 'perf'); pn.ingest('-', 'archive')"
    subprocess.run([sys.executable, "-c", program], input=content, cwd=tmp_path, check=True)
    assert launches(tmp_path / "archive") == names


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")
@pytest.mark.parametrize("packing", ["gztar", "zip"])
def test_captured_folders_give_their_own_rows_and_findings(corpus, tmp_path, packing):
    copy = shutil.copytree(corpus / "captured", tmp_path / "captured")
    # Findings give their logs' age, which must not turn a minute between the two checks.
    earlier = (datetime.now(timezone.utc) - timedelta(days=3.5)).timestamp()
    for path in copy.rglob("*"):
        os.utime(path, (earlier, earlier))
    for folder in sorted(path for path in copy.iterdir() if path.is_dir()):
        bundle = shutil.make_archive(tmp_path / folder.name, packing, folder)
        try:
            findings = pn.check(folder).drop("file_id")
        except ValueError:
            with pytest.raises(ValueError, match="no NCCL results"):
                pn.check(bundle)
            continue
        assert_frame_equal(pn.check(bundle).drop("file_id"), findings)
        for table in TABLES:
            places = ["location", "modified_at"] if table == "files" else []
            assert_frame_equal(rows(bundle, table).drop(places), rows(folder, table).drop(places))
