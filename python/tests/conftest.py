import io
import os
from dataclasses import dataclass

import polars as pl
import pytest
from hypothesis import settings

import polars_nccl as pn
from polars_nccl._cli import main
from tests.support import ROOT, log, need
from tests.support.azurite import Azurite
from tests.support.gcs import stand_in
from tests.support.logins import ARCHIVE, RUNS, forget_logins
from tests.support.mock_store import serve
from tests.support.s3 import Server

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# No test may log in with a developer's own profile.
os.environ["AWS_CONFIG_FILE"] = os.environ["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


# The rest of `data` tests what Rust does.
PYTHON_DATA_TESTS = {"test_later_columns", "test_scan", "test_scan_like_polars", "test_where"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        is_of_rust = item.path.parent.name == "data" and item.path.stem not in PYTHON_DATA_TESTS
        if is_of_rust or item.path.stem == "test_npkit_corpus" or "browser" in item.fixturenames:
            item.add_marker(pytest.mark.native)


@pytest.fixture(scope="session")
def corpus():
    path = ROOT.parent / "shared" / "corpus"
    need(path.is_dir(), "the corpus is not at ../shared/corpus")
    return path


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def csv(self):
        return pl.read_csv(io.StringIO(self.out))


@pytest.fixture
def cli(capsys):
    def run(*args):
        try:
            status = main([str(arg) for arg in args])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def store(monkeypatch, tmp_path):
    """A mock store with one log in `logins.RUNS`. The environment names it, but no identity."""
    forget_logins(monkeypatch, tmp_path)
    with serve() as store:
        store.put("runs/a.log", log())
        monkeypatch.setenv("AWS_ENDPOINT_URL", store.endpoint)
        yield store


@pytest.fixture
def archived(store):
    """The same, with that log in `logins.ARCHIVE` too."""
    pn.ingest(RUNS, ARCHIVE, storage_options=store.options)
    store.requests.clear()
    return store


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("s3"))
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture(scope="session")
def gcs(s3):
    with stand_in(s3) as server:
        yield server


@pytest.fixture(scope="session")
def azure():
    server = Azurite()
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture(params=["s3", "gcs", "azure"])
def cloud(request):
    """A bucket of each cloud in turn."""
    return request.getfixturevalue(request.param)
