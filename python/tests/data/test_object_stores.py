"""Buckets as sources and archives, against a real server."""

import gzip
import itertools

import pytest

import polars_nccl as pn
from tests.support import ROOT, TABLES, fleet, log
from tests.support.s3 import KEY, SECRET, Server, options, proxy


def rows(source, table="perf", **options):
    frame = pn.scan(source, table, **options).drop(
        "file_id", "location", "modified_at", strict=False
    )
    return frame.collect().sort("file", maintain_order=True)


def test_from_a_bucket_to_a_bucket(s3):
    local, runs, how = ROOT / "examples", s3.folder(), {"storage_options": s3.options}
    for path in local.glob("[lrt]*/*"):
        s3.put(f"{runs}/{path.relative_to(local)}", path.read_bytes())
    archive = f"{runs}/my archive"
    for part in ("runs", "late_rank", ""):
        pn.ingest(f"{runs}/{part}", archive, **how, reparse=not part)
    assert pn.ingest(runs, archive, **how).added == 0
    s3.put(f"{runs}/a=1/new.log.gz", gzip.compress(log().encode()))
    assert pn.ingest(runs, archive, **how).added == 1
    assert pn.compact(archive, **how).merged > 0
    for table in TABLES:
        remote = rows(runs, table, **how)
        assert rows(archive, table, **how).equals(remote), table
        assert (
            remote.filter(remote["a"].is_null()).drop("a").equals(rows(local / "[lrt]*/*", table))
        )
    assert not any(
        KEY.encode() in data or SECRET.encode() in data for data in s3.everything(archive).values()
    )


def test_objects_globs_and_the_environment(s3, cli, monkeypatch):
    runs = s3.folder()
    for pid, name in enumerate(
        ["a.log", "sub/b.log", "sub/c.txt", "sub2/d.log", "n1/night=1/e.log"]
    ):
        s3.put(f"{runs}/{name}", log(pid=pid))
    for name, value in s3.options.items():
        monkeypatch.setenv(name.upper(), value)
    for source, files in {
        "a.log": ["a.log"],
        "sub": ["b.log", "c.txt"],
        "*/*.log": ["sub/b.log", "sub2/d.log"],
        "n?/night=1/*": ["n1/night=1/e.log"],
    }.items():
        assert rows(f"{runs}/{source}", "files")["file"].to_list() == files
    assert cli("ingest", runs, "--to", f"{runs}-archive").status == 0
    assert cli("summary", f"{runs}-archive", "--format", "csv").csv["samples"].sum() == 10
    with pytest.raises(FileNotFoundError, match="there is nothing at"):
        pn.scan(f"{runs}/su")


@pytest.mark.parametrize(
    "option", [{"retry_timeout_ms": 5000}, {"retry_base_multiplier": 1.5}, {"file_cache_ttl": 60}]
)
def test_numbers_reach_polars_as_numbers(s3, tmp_path, option):
    archive, how = s3.folder(), {"storage_options": s3.options | option}
    pn.ingest(fleet(tmp_path, 1), archive, **how)
    assert rows(archive, **how).height == 2


def test_mistakes_give_one_message_and_no_secret(s3, cli, tmp_path):
    runs, taken = fleet(tmp_path, 1), s3.folder()
    s3.put(f"{taken}/thesis.tex", "mine")
    for target, changed, message in [
        ("s3://no-such-bucket/a", {}, "the bucket s3://no-such-bucket does not exist"),
        (s3.folder(), {"aws_secret_access_key": "wrong-secret"}, "access was denied"),
        (s3.folder(), {"aws_access_key_id": "wrong-key"}, "access was denied"),
        (taken, {}, "not empty (it holds thesis.tex)"),
        (s3.folder(), {"aws_secret_acess_key": "wrong-secret"}, "no storage option"),
    ]:
        flags = [
            f"--storage-option={name}={value}" for name, value in (s3.options | changed).items()
        ]
        outcome = cli("ingest", runs, "--to", target, *flags)
        assert (outcome.status, outcome.err.count("\n"), message in outcome.err) == (2, 1, True), (
            outcome.err
        )
        assert "-secret" not in outcome.err
        assert "-key" not in outcome.err
    assert list(s3.everything(taken).values()) == [b"mine"]


@pytest.mark.parametrize("url", ["s3://me:hunter2@bucket/a", "s3://bucket/a?sig=hunter2"])
def test_credentials_in_a_url_are_refused_unseen(url):
    with pytest.raises(ValueError, match="must not hold credentials") as raised:
        pn.scan(url, storage_options=options(9))
    assert "hunter2" not in str(raised.value)


def test_a_store_that_ignores_the_condition_is_refused(s3, tmp_path):
    def careless(request, forward):
        status, *rest = forward()
        return (200, [("ETag", '"x"')], b"") if status == 412 else (status, *rest)

    archive = s3.folder()
    with proxy(s3, careless) as port, pytest.raises(pn.ArchiveError, match="ignores put-if-absent"):
        pn.ingest(fleet(tmp_path, 1), archive, storage_options=options(port))
    assert s3.everything(archive) == {}


def test_passing_faults_and_lost_answers(s3, tmp_path):
    """Every request is carried out, but its first answer is an error."""
    seen = set()

    def flaky(request, forward):
        answer, key = forward(), (request.command, request.path)
        return answer if key in seen else (seen.add(key) or (503, [], b""))

    runs, archive = fleet(tmp_path, 3), s3.folder()
    with proxy(s3, flaky) as port:
        assert pn.ingest(runs, archive, storage_options=options(port)).added == 3
    assert rows(archive, storage_options=s3.options).equals(rows(runs))


@pytest.mark.slow
def test_an_outage_at_each_request(s3, tmp_path):
    runs = fleet(tmp_path, 2)
    for last in itertools.count():
        archive, served = s3.folder(), itertools.count()

        def failing(request, forward, served=served, last=last):
            number = next(served)
            answer = forward() if number <= last else None
            return answer if number < last else (500, [], b"")

        with proxy(s3, failing) as port:
            try:
                pn.ingest(runs, archive, storage_options=options(port, max_retries=0))
                break
            except OSError:
                pn.ingest(runs, archive, storage_options=s3.options)
        assert rows(archive, storage_options=s3.options).equals(rows(runs))
    assert last > 10


@pytest.mark.slow
def test_the_server_stops_midway(tmp_path):
    (tmp_path / "server").mkdir()
    server, runs = Server(tmp_path / "server"), fleet(tmp_path / "runs", 2)
    archive = server.folder()

    def stop_at_perf(request, forward):
        if "/perf/" in request.path:
            server.stop()
        try:
            return forward()
        except OSError:
            return 502, [], b""

    try:
        server.start()
        with proxy(server, stop_at_perf) as port, pytest.raises(OSError, match="could not write"):
            pn.ingest(runs, archive, storage_options=options(port, max_retries=1))
        server.start()
        pn.ingest(runs, archive, storage_options=server.options)
        assert rows(archive, storage_options=server.options).equals(rows(runs))
    finally:
        server.stop()


def test_opening_costs_the_same_after_many_commits(s3, tmp_path):
    archive, requests = s3.folder(), []
    for number in range(12):
        pn.ingest(fleet(tmp_path, 1, number), archive, storage_options=s3.options)
    with proxy(s3, lambda request, forward: requests.append(request.path) or forward()) as port:
        pn.scan(archive, storage_options=options(port))
    assert len(requests) == 2
