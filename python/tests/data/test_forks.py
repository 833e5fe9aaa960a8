"""A forked child has its parent's objects without their threads, and must never wait for those.

Each parent is a new interpreter, as Polars' own threads are running in this one.
"""

import subprocess
import sys

import pytest

import polars_nccl as pn
from tests.support import fleet, log, write
from tests.support.logins import ARCHIVE, RUNS, keys

HEADER = f"""
import gc, multiprocessing, signal, sys
import polars_nccl as pn

source = sys.argv[1]
login = dict(credential_provider=lambda: ({keys("token")!r}, None))

def in_child(work):
    def limited():
        signal.alarm(60)
        work()
    child = multiprocessing.get_context("fork").Process(target=limited)
    child.start()
    child.join()
    assert child.exitcode == 0, f"the child ended with {{child.exitcode}}"
"""


def output_of(code, source, folder):
    command = [sys.executable, "-W", "ignore", "-c", HEADER + code, source]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("source", ["runs", "archive", RUNS, ARCHIVE])
def test_child_and_parent_collect_the_same_scan(store, tmp_path, source):
    write(tmp_path / "runs/a.log", log())
    pn.ingest(tmp_path / "runs", tmp_path / "archive")
    pn.ingest(RUNS, ARCHIVE, storage_options=store.options)
    code = """
scan = pn.scan(source, **login)
in_child(lambda: print(scan.collect().height))
print(scan.collect().height)
"""
    assert output_of(code, source, tmp_path) == "2\n2\n"


def test_a_child_drops_a_scan_of_a_bucket_that_its_parent_still_uses(store, tmp_path):
    code = """
scans = [pn.scan(source, **login)]
def drop():
    scans.clear()
    gc.collect()
in_child(drop)
print(scans[0].collect().height)
"""
    assert output_of(code, RUNS, tmp_path) == "2\n"


def test_a_child_ingests_and_scans_after_its_parent_has_ingested(tmp_path):
    code = """
pn.ingest(source, "parent")
in_child(lambda: print(pn.ingest(source, "child").added, pn.scan(source, "tests").collect().height))
"""
    assert output_of(code, fleet(tmp_path / "runs", 3), tmp_path) == "3 3\n"
