"""`credential_provider`, against a mock store."""

import base64
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import datetime, timezone
from importlib.machinery import ModuleSpec
from unittest.mock import Mock

import polars as pl
import pytest

import polars_nccl as pn
from tests.support import ROOT, fleet
from tests.support.logins import (
    ARCHIVE,
    RUNS,
    Numbered,
    export,
    keys,
    take_tokens,
)
from tests.support.s3 import SECRET

# Polars 1 wraps what a source raises.
AT_COLLECT = (pn.StorageError, pl.exceptions.ComputeError)


def test_every_function_asks_the_provider_once(store):
    store.put("topo.xml", (ROOT / "examples/topologies/four_gpus.xml").read_bytes())
    for use in [
        lambda **how: pn.scan(RUNS, **how).collect(),
        lambda **how: pn.ingest(RUNS, ARCHIVE, **how),
        lambda **how: pn.scan(ARCHIVE, **how).collect(),
        lambda **how: pn.summarize([RUNS, ARCHIVE], **how),
        lambda **how: pn.compact(ARCHIVE, **how),
        lambda **how: pn.Topology.read("s3://test/topo.xml", **how),
    ]:
        use(credential_provider=Numbered())
        assert take_tokens(store) == {"token-1"}


def test_options_beat_a_provider_which_beats_the_environment(archived, monkeypatch):
    export(monkeypatch, keys("inherited") | {"aws_skip_signature": "true", "aws_profile": "none"})
    for options, token in [({}, "token-1"), (keys("given"), "given")]:
        scan = pn.scan([RUNS, ARCHIVE], storage_options=options, credential_provider=Numbered())
        assert scan.collect().height == 4
        assert take_tokens(archived) == {token}


def test_two_providers_are_not_mixed_up(archived):
    for name in ["first", "second"]:
        pn.scan(ARCHIVE, credential_provider=lambda name=name: (keys(name), None)).collect()
        assert take_tokens(archived) == {name}


def test_a_scan_renews_its_credentials(archived):
    scan = pn.scan([RUNS, ARCHIVE], credential_provider=Numbered(seconds=1))
    scan.collect()
    expired = take_tokens(archived)
    time.sleep(1)
    assert scan.collect().height == 4
    assert expired.isdisjoint(take_tokens(archived))


def test_an_ingest_renews_its_credentials(store):
    expired = set()

    def outlast(request):
        if request.key.startswith("archive/perf/"):
            time.sleep(0.5)
            expired.update(take_tokens(store))

    store.intercept = outlast
    assert pn.ingest(RUNS, ARCHIVE, credential_provider=Numbered(seconds=0.5)).added == 1
    assert expired
    assert store.requests
    assert expired.isdisjoint(take_tokens(store))


def test_a_provider_with_a_cache_is_made_to_renew_in_time(store):
    class Caching:
        answer = keys("nearly-expired"), time.time() + 100

        def __call__(self):
            return self.answer

        def clear_cached_credentials(self):
            self.answer = keys("new"), time.time() + 3600

    pn.scan(RUNS, credential_provider=Caching())
    assert take_tokens(store) == {"new"}


@pytest.mark.parametrize("source", [RUNS, ARCHIVE])
def test_a_failed_renewal_ends_a_scan_once_the_credentials_have_expired(archived, source):
    is_locked = False

    def provider():
        if is_locked:
            raise RuntimeError(f"the vault refused {SECRET} and lease-1")
        return keys("lease-1"), time.time() + 0.3

    scan = pn.scan(source, credential_provider=provider)
    is_locked = True
    time.sleep(0.3)
    with pytest.raises(AT_COLLECT, match=r"RuntimeError: the vault refused \*\*\* and \*\*\*"):
        scan.collect()


def test_a_failed_renewal_does_no_harm_while_the_credentials_last(store):
    expiries = []

    def provider():
        # On a busy machine the credentials may be past saving by now.
        if expiries and time.time() < expiries[-1] - 0.5:
            raise TimeoutError
        expiries.append(time.time() + 3)
        return keys("lease"), expiries[-1]

    scan = pn.scan(RUNS, credential_provider=provider)
    time.sleep(1.5)
    assert scan.collect().height == 2


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (keys("hunter2"), "must return a dict of strings, and their expiry"),
        ((keys("hunter2"), "tomorrow"), "must return a dict of strings, and their expiry"),
        ((keys(b"hunter2"), None), "must return a dict of strings, and their expiry"),
        (({"bearer_token": "hunter2"}, None), "must give aws_access_key_id"),
        ((keys(None) | {"hunter2": "token"}, None), "must give aws_access_key_id"),
        ((keys("hunter2\n"), None), "holds a line break"),
    ],
)
def test_a_muddled_answer_is_explained_unseen(store, answer, message):
    with pytest.raises(pn.StorageError, match=message) as raised:
        pn.scan(RUNS, credential_provider=lambda: answer)
    assert "hunter2" not in str(raised.value)
    assert store.requests == []


def test_keys_in_place_of_a_provider_are_refused_unseen():
    with pytest.raises(
        TypeError, match=r'^credential_provider must be a function, "auto" or None$'
    ):
        pn.scan(ROOT / "examples/runs", credential_provider=keys("hunter2"))


def test_local_files_need_no_provider(tmp_path):
    provider = Numbered()
    pn.ingest(fleet(tmp_path / "runs", 1), tmp_path / "archive", credential_provider=provider)
    assert pn.scan(tmp_path / "archive", credential_provider=provider).collect().height == 2
    assert provider.calls == 0


ACCOUNT_KEY = base64.b64encode(b"dummy").decode()


def other_clouds_at(store):
    return {
        "google_base_url": store.endpoint,
        "azure_endpoint": store.endpoint,
        "account_name": "dummy",
    }


@pytest.mark.parametrize(
    ("scheme", "fields", "proof"),
    [
        ("gs", {"bearer_token": "lent"}, "Bearer lent"),
        ("az", {"bearer_token": "lent"}, "Bearer lent"),
        ("az", {"account_key": ACCOUNT_KEY}, "SharedKey dummy:"),
        ("az", {"sas_token": "sig=lent"}, "'sig': 'lent'"),
    ],
)
def test_other_clouds(archived, monkeypatch, scheme, fields, proof):
    export(monkeypatch, {"google_bearer_token": "foreign", "azure_storage_token": "foreign"})
    scan = pn.scan(
        f"{scheme}://test/archive",
        storage_options=other_clouds_at(archived),
        credential_provider=lambda: (fields, None),
    )
    assert scan.collect().height == 2
    assert all(proof in str(request) for request in archived.requests)
    assert not any("foreign" in str(request) for request in archived.requests)


def mock_module(monkeypatch, name):
    """Stands in for a cloud's own library, which could ask the machine for its role."""
    module = Mock(__spec__=ModuleSpec(name, None))
    monkeypatch.setitem(sys.modules, name, module)
    return module


def google_provider(monkeypatch, expiry):
    for name in ["google.auth", "google.auth.transport.requests"]:
        mock_module(monkeypatch, name)
    login = Mock(token="lent", expiry=datetime.fromtimestamp(expiry, timezone.utc))
    mock_module(monkeypatch, "google").auth.default.return_value = login, "project"
    return pl.CredentialProviderGCP()


def azure_provider(monkeypatch, expiry):
    mock_module(monkeypatch, "azure.identity")
    credential = Mock()
    credential.get_token.return_value = Mock(token="lent", expires_on=expiry)
    return pl.CredentialProviderAzure(credential=credential)


@pytest.mark.parametrize(
    ("scheme", "provider_of"), [("gs", google_provider), ("az", azure_provider)]
)
def test_polars_providers_for_other_clouds(archived, monkeypatch, scheme, provider_of):
    scan = pn.scan(
        f"{scheme}://test/archive",
        storage_options=other_clouds_at(archived),
        credential_provider=provider_of(monkeypatch, expiry=int(time.time()) + 3600),
    )
    assert scan.collect().height == 2
    assert {request.headers["authorization"] for request in archived.requests} == {"Bearer lent"}


def test_a_provider_may_itself_read_a_bucket(store):
    def provider():
        name = pn.scan(RUNS, "files", storage_options=store.options).collect()["file"].item()
        return keys(name), None

    assert pn.ingest(RUNS, ARCHIVE, credential_provider=provider).added == 1
    assert "a.log" in take_tokens(store)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_worker_process_asks_the_provider_once(store, tmp_path, method):
    calls = tmp_path / "calls"

    def provider():
        with calls.open("a") as file:
            print(os.getpid(), file=file)
        return keys(str(os.getpid())), None

    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        runs = fleet(tmp_path / "runs", 400)
        assert pn.ingest(runs, ARCHIVE, credential_provider=provider, executor=pool).added == 400
    assert sum(key.startswith("archive/perf/") for key in store.objects) > 1
    caller, worker = calls.read_text().split()
    assert take_tokens(store) == {caller, worker}
    assert caller != worker


def test_a_provider_that_cannot_be_pickled_serves_threads_only(store):
    lock = threading.Lock()

    def provider():
        with lock:
            return keys("locked"), None

    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        pytest.raises(pn.InputError, match="provider cannot be sent to another process"),
    ):
        pn.ingest(RUNS, ARCHIVE, credential_provider=provider, executor=pool)
    with ThreadPoolExecutor(2) as pool:
        assert pn.ingest(RUNS, ARCHIVE, credential_provider=provider, executor=pool).added == 1


def run_python(code):
    header = f"""
import os, signal, time
import polars_nccl as pn
keys, runs = {keys("token")!r}, {RUNS!r}
"""
    command = [sys.executable, "-W", "ignore", "-c", header + code]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.slow
def test_python_can_exit_while_a_provider_is_at_work(store):
    code = """
from polars_nccl._data.dataset import Dataset
is_stuck = False
def provider():
    if is_stuck:
        os.kill(os.getpid(), signal.SIGINT)
    while is_stuck:
        time.sleep(0.001)
    return keys, 0
dataset = Dataset.open(runs, credential_provider=provider)
is_stuck = True
try:
    dataset.collect({"perf": None})
except KeyboardInterrupt:
    print("interrupted")
"""
    assert run_python(code) == "interrupted\n"


@pytest.mark.slow
def test_dask_workers_ask_the_provider(store):
    from distributed import Client, LocalCluster

    def provider():
        return keys(str(os.getpid())), None

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **local
        ) as cluster,
        Client(cluster) as client,
    ):
        pn.ingest(RUNS, ARCHIVE, credential_provider=provider, executor=client.get_executor())
        processes = {os.getpid(), *client.run(os.getpid).values()}
    assert take_tokens(store) == set(map(str, processes))
