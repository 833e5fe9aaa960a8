"""Files modelled on what people send, each with a query and its right answer."""

import csv

import pytest

import polars_nccl as pn

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")


@pytest.mark.parametrize("is_archived", [False, True], ids=["raw", "archived"])
def test_every_query_gives_its_expected_value(corpus, cli, tmp_path, is_archived):
    folder = corpus / "reported" / "files"
    with (folder / "EXPECT.tsv").open(newline="") as file:
        cases = list(csv.DictReader(file, delimiter="\t"))
    assert cases
    expected = {}
    found = {}
    for case in cases:
        source = folder / case["case"]
        if is_archived:
            pn.ingest(source, tmp_path / case["case"])
            source = tmp_path / case["case"]
        outcome = cli("sql", case["sql"], source, "--format", "csv")
        key = (case["case"], case["sql"])
        expected[key] = [case["expected"]]
        found[key] = [cell for row in csv.reader(outcome.out.splitlines()[1:]) for cell in row]
    assert found == expected
