"""A plan's `[matrix]`."""

import pytest

import polars_nccl as pn
from polars_nccl._sweep.plan import read_plan
from tests.support import ROOT, write


def variants(tmp_path, text):
    plan = read_plan(str(write(tmp_path / "plan.toml", f'command = ["true"]\n{text}')))
    return [(variant.name, variant.env) for variant in plan.variants]


def test_combinations_follow_the_default_and_the_written_variants(tmp_path):
    text = '[variants.own]\n[matrix]\nNCCL_PROTO = ["", "^LL"]\nNCCL_MAX_CTAS = ["", 4]'
    assert variants(tmp_path, text) == [
        ("default", {}),
        ("own", {}),
        ("max_ctas-4", {"NCCL_MAX_CTAS": "4"}),
        ("proto-not-LL", {"NCCL_PROTO": "^LL"}),
        ("proto-not-LL_max_ctas-4", {"NCCL_PROTO": "^LL", "NCCL_MAX_CTAS": "4"}),
    ]


def test_names_hold_no_secret_and_no_path(tmp_path):
    text = '[matrix]\nHF_TOKEN = ["hunter1"]\nNCCL_NET_PLUGIN = ["../a.so"]'
    assert variants(tmp_path, text)[1][0] == "hf_token-no1_net_plugin-no1"


@pytest.mark.parametrize(
    ("matrix", "reason"),
    [
        ("A = []", "a list for each setting"),
        ('A = "Ring"', "a list for each setting"),
        ('A = ["LL", "ll"]', "a value twice"),
        ("\n".join(f"A{number} = [1, 2]" for number in range(40)), "the most is 256"),
        ('NCCL_ALGO = ["Ring"]\n[variants.algo-Ring]', "and so does"),
    ],
)
def test_slips(tmp_path, matrix, reason):
    with pytest.raises(pn.InputError, match=reason):
        variants(tmp_path, f"[matrix]\n{matrix}")


def test_the_example():
    assert len(read_plan(str(ROOT / "examples/tune_all_reduce.toml")).variants) == 7
