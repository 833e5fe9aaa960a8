import io
import os
from dataclasses import dataclass

import polars as pl
import pytest
from hypothesis import settings

from polars_nccl._cli import main
from tests.support import ROOT, need
from tests.support.s3 import Server

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


# The rest of `data` tests what Rust does.
PYTHON_DATA_TESTS = {"test_later_columns", "test_scan", "test_where"}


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


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("s3"))
    try:
        server.start()
        yield server
    finally:
        server.stop()
