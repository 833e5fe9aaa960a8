"""Where requests go and under whose name, slow transfers and odd keys, against a mock store."""

import json
import pickle
import threading
import time
from concurrent.futures import Executor, Future

import polars as pl
import pytest

import polars_nccl as pn
from tests.support import fleet, log, write
from tests.support.logins import ARCHIVE, RUNS, forget_logins
from tests.support.mock_store import error, serve, trickle
from tests.support.s3 import KEY, SECRET

DEBUG_LOG = "n1:7:7 [0] NCCL INFO NCCL version 2.21.5+cuda12.4\n"
# A busy machine may stall the mock for most of a second, which must not count as silence.
IMPATIENT = {"timeout": "1500ms", "max_retries": 0}


@pytest.fixture(autouse=True)
def no_cloud_settings(monkeypatch, tmp_path):
    forget_logins(monkeypatch, tmp_path)


@pytest.fixture
def store():
    with serve() as store:
        store.put("runs/a.log", log())
        yield store


@pytest.fixture
def other():
    with serve() as store:
        yield store


def flags(options):
    return [f"--storage-option={name}={value}" for name, value in options.items()]


@pytest.fixture(params=["python", "command line"])
def round_trip(request, cli):
    """Ingests a source, which Rust does, and counts the archive's files, which Polars reads."""

    def by_python(source, options):
        pn.ingest(source, ARCHIVE, storage_options=options)
        return pn.scan(ARCHIVE, "files", storage_options=options).collect().height

    def by_command(source, options):
        outcome = cli("ingest", source, "--to", ARCHIVE, *flags(options))
        assert outcome.status == 0, outcome.err
        outcome = cli("sql", "SELECT file FROM files", ARCHIVE, "--format=csv", *flags(options))
        assert outcome.status == 0, outcome.err
        return outcome.csv.height

    return by_python if request.param == "python" else by_command


def tokens(store):
    return {request.headers.get("x-amz-security-token") for request in store.requests}


@pytest.mark.parametrize("name", ["aws_endpoint_url", "AWS_ENDPOINT", "endpoint_url", "endpoint"])
def test_an_explicit_endpoint_wins(store, other, round_trip, monkeypatch, name):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", other.endpoint)
    options = store.options.copy()
    options[name] = options.pop("aws_endpoint_url")
    assert round_trip(RUNS, options) == 1
    assert other.requests == []


def test_explicit_keys_take_no_token_from_the_environment(store, round_trip, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "dummy-foreign-token")
    assert round_trip(RUNS, store.options) == 1
    assert tokens(store) == {None}


def test_no_token_is_taken_from_a_profile(store, round_trip, tmp_path):
    profile = "[work]\naws_access_key_id=a\naws_secret_access_key=b\naws_session_token=dummy\n"
    write(tmp_path / ".aws/credentials", profile)
    assert round_trip(RUNS, store.options) == 1
    assert tokens(store) == {None}


def test_a_token_goes_with_its_own_keys(store, round_trip, monkeypatch):
    for name, value in (store.options | {"aws_session_token": "dummy-first"}).items():
        monkeypatch.setenv(name.upper(), value)
    assert round_trip(RUNS, {"aws_endpoint_url": store.endpoint}) == 1
    assert tokens(store) == {"dummy-first"}
    store.requests.clear()
    assert round_trip(RUNS, store.options | {"aws_session_token": "dummy-second"}) == 1
    assert tokens(store) == {"dummy-second"}


def test_explicit_keys_are_used_where_the_environment_is_anonymous(store, round_trip, monkeypatch):
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "true")
    assert round_trip(RUNS, store.options) == 1
    assert all(KEY in request.headers.get("authorization", "") for request in store.requests)


def test_anonymous_requests_carry_no_keys(store, round_trip, monkeypatch):
    for name, value in store.options.items():
        monkeypatch.setenv(name.upper(), value)
    assert round_trip(RUNS, {"aws_endpoint_url": store.endpoint, "skip_signature": True}) == 1
    assert not any("authorization" in request.headers for request in store.requests)


def test_a_scan_keeps_the_store_that_it_opened(store, other, monkeypatch):
    pn.ingest(RUNS, ARCHIVE, storage_options=store.options)
    for name, value in store.options.items():
        monkeypatch.setenv(name.upper(), value)
    scan = pn.scan(ARCHIVE)
    monkeypatch.setenv("AWS_ENDPOINT_URL", other.endpoint)
    assert scan.collect().height == 2
    assert other.requests == []


class Elsewhere(Executor):
    """Runs tasks under other environment variables."""

    def __init__(self, variables):
        self.variables = variables
        self.sent = b""

    def submit(self, function, /, *args):
        self.sent += pickle.dumps(args)
        future = Future()
        with pytest.MonkeyPatch.context() as patch:
            for name, value in self.variables.items():
                patch.setenv(name, value)
            future.set_result(function(*pickle.loads(pickle.dumps(args))))
        return future


def test_workers_follow_the_options(store, other):
    workers = Elsewhere({"AWS_ENDPOINT_URL_S3": other.endpoint, "AWS_SESSION_TOKEN": "dummy"})
    assert pn.ingest(RUNS, ARCHIVE, storage_options=store.options, executor=workers).added == 1
    assert other.requests == []
    assert tokens(store) == {None}


def test_workers_get_the_environments_endpoint_but_not_its_keys(store, other, monkeypatch):
    for name, value in store.options.items():
        monkeypatch.setenv(name.upper(), value)
    workers = Elsewhere({"AWS_ENDPOINT_URL": other.endpoint})
    assert pn.ingest(RUNS, ARCHIVE, executor=workers).added == 1
    assert other.requests == []
    assert SECRET.encode() not in workers.sent


def test_an_explicit_google_account_wins(store, monkeypatch):
    pn.ingest(RUNS, ARCHIVE, storage_options=store.options)
    store.requests.clear()
    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "dummy-foreign-token")
    account = dict.fromkeys(["private_key", "private_key_id", "client_email"], "dummy")
    options = {
        "google_base_url": store.endpoint,
        "service_account_key": json.dumps(account | {"disable_oauth": True}),
    }
    assert pn.scan("gs://test/archive", storage_options=options).collect().height == 2
    assert not any("foreign" in str(request.headers) for request in store.requests)


def test_an_explicit_azure_endpoint_and_signature_win(store, other, monkeypatch):
    pn.ingest(RUNS, ARCHIVE, storage_options=store.options)
    store.requests.clear()
    monkeypatch.setenv("AZURE_STORAGE_TOKEN", "dummy-foreign-token")
    monkeypatch.setenv("AZURE_STORAGE_USE_EMULATOR", "true")
    monkeypatch.setenv("AZURITE_BLOB_STORAGE_URL", other.endpoint)
    options = {"account_name": "dummy", "azure_endpoint": store.endpoint, "sas_token": "sig=dummy"}
    assert pn.scan("az://test/archive", storage_options=options).collect().height == 2
    assert other.requests == []
    for request in store.requests:
        assert request.query == {"sig": "dummy"}
        assert "authorization" not in request.headers


@pytest.mark.parametrize("slow", ["runs/a.log", "archive/files/"], ids=["source", "archive"])
def test_a_slow_download_arrives(store, round_trip, slow):
    def pieces(request, content):
        is_slow = request.method == "GET" and request.key.startswith(slow)
        return trickle(content, count=18, pause=0.1) if is_slow else [content]

    store.pieces = pieces
    assert round_trip(RUNS, store.options | IMPATIENT) == 1


def test_a_download_goes_on_after_any_number_of_breaks(store, round_trip):
    store.pieces = lambda request, content: [
        content[:50] if request.key == "runs/a.log" else content
    ]
    assert round_trip(RUNS, store.options | {"max_retries": 1}) == 1
    assert pn.scan(ARCHIVE, storage_options=store.options).collect().height == 2


def test_an_object_that_changes_during_a_break_is_not_spliced(store):
    def pieces(request, content):
        if request.key != "runs/a.log":
            return [content]
        store.put("runs/a.log", store.objects["runs/a.log"] + b"\n")
        return [content[:50]]

    store.pieces = pieces
    with pytest.raises(OSError, match="PreconditionFailed"):
        pn.scan(RUNS, storage_options=store.options | {"max_retries": 0}).collect()


def test_a_slow_upload_arrives(store, round_trip, tmp_path):
    large = []

    def slow_line(request):
        if len(request.body) > 1 << 18:
            large.append(request.key)
            time.sleep(1.7)

    store.intercept = slow_line
    rows = [(4 * number, 1 + number * 7919 % 100003 / 100) for number in range(1, 40000)]
    assert round_trip(write(tmp_path / "long.log", log(rows)), store.options | IMPATIENT) == 1
    assert large


@pytest.mark.parametrize("silent", ["runs/a.log", "archive/perf/"], ids=["source", "archive"])
def test_silence_ends_a_download(store, silent):
    pn.ingest(RUNS, ARCHIVE, storage_options=store.options)
    over = threading.Event()

    def silence(request):
        if request.key.startswith(silent):
            over.wait(20)

    store.intercept = silence
    options = store.options | {"read_timeout": "300ms", "max_retries": 0}
    # Polars 1 wraps what a source raises, and does not say why a request of its own failed.
    cause = "timed out|error sending request" if pl.__version__.startswith("1.") else "timed out"
    with pytest.raises((OSError, pn.ArchiveError, pl.exceptions.ComputeError), match=cause):
        pn.scan([RUNS, ARCHIVE], storage_options=options).collect()
    over.set()


def test_folder_markers_are_no_files(store, round_trip):
    for key in ["runs/", "runs/empty/", "runs/empty//", "archive/"]:
        store.put(key, "")
    assert round_trip(RUNS, store.options) == 1
    assert pn.scan(RUNS, "problems", storage_options=store.options).collect().is_empty()
    with pytest.raises(FileNotFoundError, match="there is nothing at"):
        pn.scan(f"{RUNS}/empty", storage_options=store.options)


def test_keys_with_empty_names_are_read(store, round_trip):
    keys = ["runs//a.log", "runs/night=1//R&D é.log", "/runs/b.log"]
    for number, key in enumerate(keys):
        store.put(key, log(rows=[(1024, 20.0 + number)]))
    assert round_trip(RUNS, store.options) == 3
    for source, times in {
        "": [10.0, 20.0, 21.0, 22.0],
        "runs//a.log": [20.0],
        "runs/night=1/**/*.log": [21.0],
    }.items():
        perf = pn.scan(f"s3://test/{source}", storage_options=store.options).collect()
        assert sorted(perf.filter(size_bytes=1024)["time_us"]) == times


def test_a_key_that_no_url_can_name_is_a_problem(store, cli):
    store.put("runs/./b.log", log(pid=200))
    outcome = cli("ingest", RUNS, "--to", ARCHIVE, *flags(store.options))
    assert outcome.status == 1
    problems = pn.scan(ARCHIVE, "problems", storage_options=store.options).collect()
    assert problems["file"].to_list() == ["./b.log"]
    assert "rename the object" in problems["message"][0]


def test_an_object_by_its_key_and_then_its_folder(store, round_trip):
    store.put("runs/debug.log", DEBUG_LOG)
    assert round_trip(f"{RUNS}/debug.log", store.options) == 1
    assert round_trip(f"{RUNS}/a.log", store.options) == 2
    assert round_trip(RUNS, store.options) == 2


def test_an_object_that_was_archived_with_a_whole_second(store, round_trip):
    """Release 0.1.0 took a single object's time from its headers, which hold no fraction."""

    def whole_seconds(request):
        status, headers, content = store.answer(request)
        return status, headers, content.replace(b"10:00:00.250Z", b"10:00:00.000Z")

    store.put("runs/debug.log", DEBUG_LOG)
    store.intercept = whole_seconds
    assert round_trip(f"{RUNS}/debug.log", store.options) == 1
    store.intercept = lambda request: None
    assert round_trip(RUNS, store.options) == 2


def test_a_conflict_that_decides_nothing_is_tried_again(store, round_trip, tmp_path):
    conditional = []

    def every_other(request):
        if "if-none-match" not in request.headers:
            return None
        conditional.append(request.key)
        return error(409, "ConditionalRequestConflict") if len(conditional) % 2 else None

    store.intercept = every_other
    assert round_trip(fleet(tmp_path / "runs", 1), store.options) == 1


def test_a_conflict_is_no_proof_that_conditions_are_honoured(store):
    conflicts = [error(409, "ConditionalRequestConflict")]

    def careless(request):
        if request.method != "PUT" or request.key not in store.objects:
            return None
        return conflicts.pop() if conflicts else (200, {"ETag": '"new"'}, b"")

    store.intercept = careless
    with pytest.raises(pn.ArchiveError, match="ignores put-if-absent"):
        pn.ingest(RUNS, ARCHIVE, storage_options=store.options)
