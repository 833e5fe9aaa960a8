"""Runs that begin alike, as all do in containers. None may be taken for a state of another."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import polars_nccl as pn
from tests.support import log, write

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")

PASSED = log([(1024, 1.0), (2048, 2.0)])
PASSED_AGAIN = log([(1024, 1.5), (2048, 2.5)])
HUNG = log([], footer=False)
HUNG_LATER = log([(1024, 1.0)], footer=False)


@pytest.fixture(params=["python", "command"])
def nights(request, tmp_path, cli):
    """Ingests each text a day after the last, and gives the status of each night's launches."""

    def run(texts, name="a.log"):
        archive = tmp_path / "archive"
        for night, text in enumerate(texts):
            path = write(tmp_path / name.format(night), text)
            os.utime(path, (1e9 + night * 86400,) * 2)
            if request.param == "python":
                pn.ingest(path, archive, tags={"night": night})
            else:
                assert cli("ingest", path, "--to", archive, "--tag", f"night={night}").status == 0
        tests = pn.scan(archive, "tests").sort("night").collect()
        assert tests["night"].to_list() == [str(night) for night in range(len(texts))]
        return tests["status"].to_list()

    return run


@pytest.mark.parametrize("name", ["a.log", "{}/a.log"])
@pytest.mark.parametrize(
    "texts",
    [
        [PASSED, HUNG],
        [PASSED, HUNG_LATER],
        [HUNG, PASSED],
        [HUNG, HUNG, PASSED],
        [PASSED, HUNG, PASSED_AGAIN, HUNG],
    ],
    ids=range(5),
)
def test_every_night_is_kept(nights, texts, name):
    expected = ["incomplete" if text in (HUNG, HUNG_LATER) else "passed" for text in texts]
    assert nights(texts, name) == expected


def test_a_launch_appended_to_a_hang(nights):
    assert nights([HUNG, HUNG + log(pid=7)]) == ["incomplete", "passed"]


class ThenDeleting(ThreadPoolExecutor):
    """Deletes a file between its parsing and the commit."""

    def __init__(self, path):
        super().__init__(1)
        self.path = path

    def submit(self, function, /, *args):
        future = super().submit(function, *args)
        future.result()
        self.path.unlink()
        return future


def test_no_rows_are_deleted_on_a_comparison_that_failed(tmp_path):
    # The runs differ only in the old one's last line, which has no end and so no mark.
    path = write(tmp_path / "a.log", log([(1024, 9.0)], footer=False).rstrip())
    pn.ingest(path, tmp_path / "archive")
    write(path, PASSED)
    with ThenDeleting(path) as executor:
        report = pn.ingest(path, tmp_path / "archive", executor=executor)
    assert (report.added, report.replaced) == (1, 0)
