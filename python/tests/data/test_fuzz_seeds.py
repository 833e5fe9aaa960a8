"""The fuzz targets keep up with the readers."""

import re

import pytest

import polars_nccl as pn
from tests.support import ROOT, TABLES

SEEDS = ROOT / "fuzz" / "seeds"

# Some seeds are damaged on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")


def test_every_kind_of_file_has_a_seed():
    manual = (ROOT / "docs" / "tables.md").read_text()
    row = re.search(r"^\| `kind` \| (`nccl_tests`.*)", manual, re.M)[1]
    # A dump is a folder of binary files, so its seeds are made when they are needed.
    kinds = set(re.findall(r"`(\w+)`", row)) - {"npkit_dump"}
    assert set(pn.scan(SEEDS, "files").collect()["kind"].drop_nulls()) == kinds


def test_the_seeds_fill_every_table():
    empty = {table for table in TABLES if pn.scan(SEEDS, table).collect().is_empty()}
    assert empty == {"npkit_events", "npkit_spans"}
