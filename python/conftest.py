"""Examples in docstrings and docs run in a scratch folder that holds a copy of `examples`."""

import shutil
from pathlib import Path

import polars as pl
import pytest

import polars_nccl as pn


@pytest.fixture
def scratch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    shutil.copytree(Path(__file__).parents[1] / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def _docstring_setting(request: pytest.FixtureRequest, doctest_namespace: dict) -> None:
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("scratch")
        doctest_namespace.update(pl=pl, pn=pn)
