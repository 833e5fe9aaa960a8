"""Buckets as sources and archives, against a server for each cloud."""

import gzip
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import polars_nccl as pn
from tests.support import ROOT, TABLES, fleet, log, two_nights, write
from tests.support.loopback import flags, proxy, refusal
from tests.support.s3 import Server, options


def rows(source, table="perf", **options):
    frame = pn.scan(source, table, **options).drop(
        "file_id", "location", "modified_at", strict=False
    )
    return frame.collect().sort("file", maintain_order=True)


def test_from_a_bucket_to_a_bucket(cloud):
    local, runs, how = ROOT / "examples", cloud.folder(), {"storage_options": cloud.options}
    for path in local.glob("[lrt]*/*"):
        cloud.put(f"{runs}/{path.relative_to(local)}", path.read_bytes())
    archive = f"{runs}/my archive"
    for part in ("runs", "late_rank", ""):
        pn.ingest(f"{runs}/{part}", archive, **how, reparse=not part)
    assert pn.ingest(runs, archive, **how).added == 0
    cloud.put(f"{runs}/a=1/new.log.gz", gzip.compress(log().encode()))
    assert pn.ingest(runs, archive, **how).added == 1
    assert pn.compact(archive, **how).merged > 0
    for table in TABLES:
        remote = rows(runs, table, **how)
        assert rows(archive, table, **how).equals(remote), table
        assert (
            remote.filter(remote["a"].is_null()).drop("a").equals(rows(local / "[lrt]*/*", table))
        )
    stored = b"".join(cloud.everything(archive).values())
    assert not any(secret.encode() in stored for secret in cloud.secrets)


def test_objects_globs_and_the_environment(cloud, cli, monkeypatch):
    runs = cloud.folder()
    for pid, name in enumerate(
        ["a.log", "sub/b.log", "sub/c.txt", "sub2/d.log", "n1/night=1/e.log"]
    ):
        cloud.put(f"{runs}/{name}", log(pid=pid))
    for name, value in cloud.options.items():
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


def test_mistakes_give_one_message_and_no_secret(cloud, cli, tmp_path):
    runs, taken, missing = fleet(tmp_path, 1), cloud.folder(), f"{cloud.bucket}-missing"
    cloud.put(f"{taken}/thesis.tex", "mine")
    wrong_secrets = cloud.wrong_secrets.items()
    for target, changed, message in [
        (f"{missing}/a", {}, f"the bucket {missing} does not exist"),
        *((cloud.folder(), {name: value}, "access was denied") for name, value in wrong_secrets),
        (taken, {}, "not empty (it holds thesis.tex)"),
        (cloud.folder(), {"aws_secret_acess_key": "wrong-secret"}, "no storage option"),
    ]:
        outcome = cli("ingest", runs, "--to", target, *flags(cloud.options | changed))
        assert (outcome.status, outcome.err.count("\n")) == (2, 1), outcome.err
        assert message in outcome.err
        assert not any(secret in outcome.err for secret in [*cloud.secrets, *changed.values()])
    assert list(cloud.everything(taken).values()) == [b"mine"]


def test_wrong_keys_are_a_permission_error(cloud, tmp_path):
    archive, wrong = cloud.folder(), {"storage_options": cloud.options | cloud.wrong_secrets}
    pn.ingest(fleet(tmp_path, 1), archive, storage_options=cloud.options)
    for attempt in (pn.scan, pn.compact, lambda url, **how: pn.ingest(tmp_path, url, **how)):
        with pytest.raises(PermissionError, match="access was denied"):
            attempt(archive, **wrong)


ODD_NAMES = ["a b", "a+b", "a%20b", "100%", "a#b", "a?b", "R&D <1>", "nächte", "a=b;c", "[1]*"]


def test_odd_names_of_sources(cloud, tmp_path):
    runs, how = cloud.folder(), {"storage_options": cloud.options}
    for pid, name in enumerate(ODD_NAMES):
        path = write(tmp_path / name / f"{name}.log", log(pid=pid))
        cloud.put(f"{runs}/{name}/{name}.log", path.read_bytes())
    assert rows(runs, **how).equals(rows(tmp_path))
    for name in ODD_NAMES:
        for source in (f"{runs}/{name}", f"{runs}/{name}/{name}.log"):
            assert rows(source, "files", **how)["file"].to_list() == [f"{name}.log"]


def test_an_odd_name_of_an_archive(cloud, tmp_path):
    """Rust writes it and Polars reads it, so both must take the name as it stands."""
    folder, how = cloud.folder(), {"storage_options": cloud.options}
    name = "/".join(ODD_NAMES)
    two_nights(tmp_path, f"{folder}/{name}", **how)
    pn.compact(f"{folder}/{name}", **how)
    assert rows(f"{folder}/{name}", **how).equals(rows(tmp_path))
    assert sum(f"/{name}/perf/" in key for key in cloud.everything(folder)) == 1


@pytest.mark.slow
def test_a_large_file_goes_up_in_parts(cloud, tmp_path):
    """The messages are random, so that their table stays above the 10 MiB of one part."""
    rng = random.Random(1)
    start = "n1:7:7 [0] init.cc:1 NCCL WARN"
    lines = [f"{start} {rng.randbytes(500).hex()}\n" for _ in range(24_000)]
    source, archive = write(tmp_path / "large.log", "".join(lines)), cloud.folder()

    def refuse_parts(request, forward):
        is_part = "partNumber=" in request.path or "blockid=" in request.path
        return refusal(400, "PartRefused") if is_part else forward()

    with proxy(cloud, refuse_parts) as port, pytest.raises(OSError, match="PartRefused"):
        pn.ingest(source, archive, storage_options=cloud.options_at(port))
    assert cloud.everything(f"{archive}/warnings") == {}
    pn.ingest(source, archive, storage_options=cloud.options)
    assert rows(archive, "warnings", storage_options=cloud.options).equals(rows(source, "warnings"))


def test_writers_race_to_create_the_archive(cloud, tmp_path):
    runs, archive, how = fleet(tmp_path, 5), cloud.folder(), {"storage_options": cloud.options}
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda _: pn.ingest(runs, archive, **how), range(4)))
    assert sorted(report.added for report in reports) == [0, 0, 0, 5]
    assert rows(archive, **how).equals(rows(runs))
    assert len(cloud.everything(f"{archive}/perf")) == 1


@pytest.mark.parametrize("url", ["s3://me:hunter2@bucket/a", "s3://bucket/a?sig=hunter2"])
def test_credentials_in_a_url_are_refused_unseen(url):
    with pytest.raises(ValueError, match="must not hold credentials") as raised:
        pn.scan(url, storage_options=options(9))
    assert "hunter2" not in str(raised.value)


def test_a_store_that_ignores_the_condition_is_refused(cloud, tmp_path):
    def careless(request, forward):
        status, *rest = forward()
        return (200, [("ETag", '"x"')], b"") if status in (409, 412) else (status, *rest)

    archive = cloud.folder()
    with (
        proxy(cloud, careless) as port,
        pytest.raises(pn.ArchiveError, match="ignores put-if-absent"),
    ):
        pn.ingest(fleet(tmp_path, 1), archive, storage_options=cloud.options_at(port))
    assert cloud.everything(archive) == {}


def test_passing_faults_and_lost_answers(cloud, tmp_path):
    """Every request is carried out, but its first answer is an error."""
    seen = set()

    def flaky(request, forward):
        answer, key = forward(), (request.command, request.path)
        return answer if key in seen else (seen.add(key) or (503, [], b""))

    runs, archive = fleet(tmp_path, 3), cloud.folder()
    with proxy(cloud, flaky) as port:
        assert pn.ingest(runs, archive, storage_options=cloud.options_at(port)).added == 3
    assert rows(archive, storage_options=cloud.options).equals(rows(runs))


@pytest.mark.slow
def test_an_outage_at_each_request(cloud, tmp_path):
    runs = fleet(tmp_path, 2)
    for last in itertools.count():
        archive, served = cloud.folder(), itertools.count()

        def failing(request, forward, served=served, last=last):
            number = next(served)
            answer = forward() if number <= last else None
            return answer if number < last else (500, [], b"")

        with proxy(cloud, failing) as port:
            try:
                pn.ingest(runs, archive, storage_options=cloud.options_at(port, max_retries=0))
                break
            except OSError:
                pn.ingest(runs, archive, storage_options=cloud.options)
        assert rows(archive, storage_options=cloud.options).equals(rows(runs))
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


def test_opening_costs_the_same_after_many_commits(cloud, tmp_path):
    archive, requests = cloud.folder(), []
    for number in range(12):
        pn.ingest(fleet(tmp_path, 1, number), archive, storage_options=cloud.options)
    with proxy(cloud, lambda request, forward: requests.append(request.path) or forward()) as port:
        pn.scan(archive, storage_options=cloud.options_at(port))
    assert len(requests) == 2
