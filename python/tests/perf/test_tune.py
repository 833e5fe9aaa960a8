"""`tune` and its tuner file, on synthetic runs whose true times are known."""

import math
import random
import re
import sys

import polars as pl
import pytest

import polars_nccl as pn
from polars_nccl._perf.tune.methods import allowed_methods
from tests.support import ROOT, log, with_wrong_results, write

SIZES = [2**power for power in range(8, 28)]
EXAMPLE = ROOT / "examples/tuning"
TREE_LL = {"NCCL_ALGO": "Tree", "NCCL_PROTO": "LL"}
RING_SIMPLE = {"NCCL_ALGO": "Ring", "NCCL_PROTO": "Simple"}


def simulated(factors, *, seed=0, noise=0.02, launches=5, **columns):
    """`factors` gives each variant's true time at each size, as a multiple of a common curve."""
    rng = random.Random(seed)
    rows = []
    for variant, of_sizes in factors.items():
        for _ in range(launches):
            launch, luck = len(rows), rng.gauss(0, noise)
            for size, factor in zip(SIZES, of_sizes, strict=False):
                time = (20 + size / 1e5) * factor * math.exp(luck + rng.gauss(0, noise / 2))
                rows.append((launch, variant, size, time))
    facts = {"test": 0, "collective": "all_reduce", "nranks": 8, "nnodes": 1, "dtype": "float"}
    facts |= {"redop": "sum", **columns}
    frame = pl.DataFrame(rows, ["file_id", "variant", "size_bytes", "time_us"], orient="row")
    return frame.with_columns(**{name: pl.lit(value) for name, value in facts.items()})


def equal_variants():
    return {name: [1.0] * 20 for name in ("default", "a", "b", "c", "d")}


def one_faster():
    return equal_variants() | {"b": [1.0] * 8 + [0.85] * 4 + [1.0] * 8}


def finds_the_faster(best):
    won = best.filter(variant="b")
    return all(any(won["min_bytes"].le(size) & won["max_bytes"].ge(size)) for size in SIZES[8:12])


def runs(folder, name, times, settings=(), change=str):
    """Three launches with debug logs, whose times differ by half a percent."""
    for launch in range(3):
        pid = 100 + launch + sum(map(ord, name))
        lines = [f"{key} set by environment to {value}" for key, value in dict(settings).items()]
        info = "".join(f"n1:{pid}:{pid} [0] NCCL INFO {x}\n" for x in ["Using network IB", *lines])
        rows = [(size, time * (1 + launch / 200)) for size, time in zip(SIZES, times, strict=False)]
        text = log(rows, pid=pid).replace("#  size", f"{info}#  size")
        write(folder / f"{name}_r{launch}.log", change(text))


def test_equal_variants_leave_the_default():
    results = [pn.tune(simulated(equal_variants(), seed=seed)) for seed in range(40)]
    kept = [best for best in results if best["verdict"].to_list() == ["keep the default"]]
    assert len(kept) >= 0.93 * len(results)
    assert kept[0].select("min_bytes", "max_bytes", "variant", "overall").rows() == [
        (SIZES[0], SIZES[-1], "default", "default")
    ]


def test_a_faster_variant_is_chosen_for_its_sizes():
    results = [pn.tune(simulated(one_faster(), seed=seed)) for seed in range(20)]
    assert sum(map(finds_the_faster, results)) >= 18
    won = pl.concat(results).filter(variant="b", min_bytes=SIZES[8], max_bytes=SIZES[11])
    assert won.filter(pl.col("gain_low_percent") < 15, pl.col("gain_high_percent") > 15).height > 16


def test_ties_make_no_patchwork():
    best = pn.tune(simulated(equal_variants() | {"a": [0.7] * 20, "b": [0.7] * 20}))
    assert best.select("min_bytes", "max_bytes").rows() == [(SIZES[0], SIZES[-1])]


def test_the_best_single_variant_and_its_cost():
    factors = {"default": [1, 1, 1], "small": [0.5, 0.5, 1.2], "large": [1, 1, 0.8]}
    best = pn.tune(simulated(factors, noise=0))
    assert best["variant"].to_list() == ["small", "large"]
    assert best["gain_percent"].to_list() == pytest.approx([50, 20])
    overall = best.select("^overall.*$").unique().row(0)
    gain = 100 * (1 - (0.5 * 0.5 * 1.2) ** (1 / 3))
    assert overall == ("small", pytest.approx(gain), pytest.approx(50), SIZES[2])


@pytest.mark.parametrize("unlike", [{"nranks": 16}, {"dtype": "half"}, {"graph_launches": 5}])
def test_unlike_runs_are_not_compared(unlike):
    frames = [simulated({"default": [1]}), simulated({"a": [0.5]}, **unlike)]
    with pytest.raises(pn.InputError, match="no two variants share"):
        pn.tune(pl.concat(frames, how="diagonal"), by="variant")


def test_one_launch_shows_nothing():
    with pytest.warns(UserWarning, match="cannot tell a gain from noise"):
        best = pn.tune(simulated({"default": [1], "a": [0.5]}, launches=1))
    assert best["verdict"].to_list() == ["keep the default"]


def test_labels_and_a_baseline(tmp_path):
    runs(tmp_path, "old", [100])
    runs(tmp_path, "new", [80])
    labels = "{verdict}_r{rep}.log"
    assert pn.tune(tmp_path, labels=labels)["label_verdict", "verdict"].rows() == [
        ("new", "fastest")
    ]
    best = pn.tune(tmp_path, labels=labels, baseline={"verdict": "old"}, in_place=True)
    assert best["gain_percent"].to_list() == pytest.approx([20])
    with pytest.raises(pn.InputError, match="no run has the baseline"):
        pn.tune(tmp_path, labels=labels, baseline={"verdict": "older"})
    with pytest.raises(pn.InputError, match="found no variants"):
        pn.tune(tmp_path)


def test_a_run_without_the_label_is_not_the_default(tmp_path):
    runs(tmp_path / "build=old", "a", [100])
    runs(tmp_path / "build=new", "b", [80])
    runs(tmp_path, "stray", [300])
    with pytest.warns(UserWarning, match="left out 3 runs whose build is unknown"):
        assert pn.tune(tmp_path)["build", "verdict"].rows() == [("new", "fastest")]


def test_a_run_that_shows_no_settings_is_not_the_default(tmp_path):
    runs(tmp_path, "tree", [50], TREE_LL)
    runs(tmp_path, "ring", [70], RING_SIMPLE)
    runs(tmp_path, "quiet", [100], change=lambda text: re.sub(".*NCCL INFO.*\n", "", text))
    with pytest.warns(UserWarning, match="left out 3 runs"):
        assert pn.tune(tmp_path)["NCCL_ALGO", "verdict"].rows() == [("Tree", "fastest")]
    best = pn.tune(tmp_path, baseline={"NCCL_ALGO": "unset"})
    assert best["gain_percent"].to_list() == pytest.approx([50])


@pytest.mark.parametrize("spoil", [with_wrong_results, lambda text: text.split("#  size")[0]])
def test_a_variant_with_one_bad_launch_never_wins(tmp_path, spoil):
    runs(tmp_path, "default", [100])
    runs(tmp_path, "ring", [80], RING_SIMPLE)
    runs(tmp_path, "tree", [50], TREE_LL)
    bad = tmp_path / "tree_r0.log"
    bad.write_text(spoil(bad.read_text()))
    with pytest.warns(UserWarning, match="NCCL_PROTO=LL had .* cannot win"):
        best = pn.tune(tmp_path)
    assert best["NCCL_ALGO", "overall"].rows() == [("Ring", "NCCL_ALGO=Ring NCCL_PROTO=Simple")]


def test_a_default_with_wrong_results_is_not_kept(tmp_path):
    runs(tmp_path, "default", [50], change=with_wrong_results)
    runs(tmp_path, "ring", [80], RING_SIMPLE)
    with pytest.warns(UserWarning, match="default had wrong results"):
        assert pn.tune(tmp_path)["NCCL_ALGO", "verdict"].rows() == [("Ring", "fastest")]


def test_the_v100_fixtures(corpus):
    folder = corpus / "v100-fixtures/raw/performance"
    labels = "{fixture}_r{replicate}.log"
    best = pn.tune(folder, labels=labels, by="fixture")
    with pytest.warns(UserWarning, match="left out 5 runs"):
        beside_debug_runs = pn.tune(folder.parent, labels=f"performance/{labels}")
    assert beside_debug_runs["fixture"].equals(best["fixture"])
    assert not best["fixture"].str.starts_with("pcie").any()
    times = pn.summarize(folder, labels=labels, by="fixture").collect().filter(size_bytes=2**26)
    time_of = dict(times["fixture", "median_time_us"].rows())
    assert time_of[best["fixture"][-1]] < 1.01 * time_of["native_nv2"]


STAND_IN = """
import os, random, sys
proto = os.environ.get("NCCL_PROTO")
if proto == "LL128" and sys.argv[1].endswith("replicate=2"):
    sys.exit(3)
time = {None: 100, "LL": 70, "LL128": 40}[proto] + int(sys.argv[1][-1]) / 10
print(open("template").read().replace("11.00", f"{time:.2f}"))
"""


def test_a_matrix_sweep_in_which_the_fastest_once_died_without_a_word(tmp_path, cli):
    write(tmp_path / "template", log([(8, 11.0)]))
    write(tmp_path / "test.py", STAND_IN)
    plan = f'command = ["{sys.executable}", "-S", "test.py", "{{folder}}"]\n'
    plan += '[matrix]\nNCCL_ALGO = ["Ring"]\nNCCL_PROTO = ["LL", "LL128"]\n'
    swept = cli("sweep", write(tmp_path / "plan.toml", plan))
    assert f"polars-nccl tune {tmp_path}/plan-runs" in swept.err
    for by in ([], ["--by", "NCCL_PROTO"]):
        tuned = cli("tune", tmp_path / "plan-runs", *by, "-o", tmp_path / "conf", "--format", "csv")
        assert (tuned.status, "LL128 had failed launches" in tuned.err) == (0, True), tuned.err
        assert tuned.csv["gain_percent"].to_list() == pytest.approx([30], abs=0.1)
        assert plugin(tmp_path / "conf", "allreduce", 8) == ("ring", "ll", 0)


COLLECTIVES = ["broadcast", "reduce", "allgather", "reducescatter", "allreduce"]
ALGORITHMS = ["tree", "ring", "collnet_direct", "collnet_chain", "nvls", "nvls_tree", "pat"]


def plugin_rules(path):
    """The fields of each rule, split as the plugin splits them."""
    pieces = re.findall(rb"[^\n]{1,255}", path.read_bytes())
    lines = [piece.decode() for piece in pieces if not piece.startswith(b"#")]
    return [[field.strip(" \t") for field in line.split(",") if field] for line in lines]


def plugin(path, collective, size, shape=(2, 2), is_available=lambda *_: True):
    """The algorithm, protocol and channels that the plugin answers."""
    for name, least, most, algorithm, protocol, channels, *scope in plugin_rules(path):
        fits = all(int(x) in (-1, y) for x, y in zip(scope, [*shape, 1, 0], strict=True))
        matches = name == collective and int(least) <= size <= int(most) and fits
        if matches and is_available(algorithm, protocol):
            return algorithm, protocol, 1 if channels == "-1" else int(channels)
    return None, None, 1


@pytest.fixture(scope="module")
def conf(tmp_path_factory):
    path = tmp_path_factory.mktemp("tuner") / "tuner.conf"
    pn.write_tuner_file(EXAMPLE, path)
    return path


def test_the_file_field_by_field(conf):
    possible = {"broadcast": ["ring"], "reduce": ["ring"], "allreduce": ALGORITHMS[:-1]}
    for rule in plugin_rules(conf):
        collective, least, most, algorithm, protocol, channels, *scope = rule
        assert collective in COLLECTIVES
        assert (least + most).isdecimal()
        assert int(least) <= int(most) < 2**64
        assert algorithm in possible.get(collective, ["ring", "nvls", "collnet_direct", "pat"])
        assert protocol in (
            ["ll", "ll128", "simple"] if algorithm in ALGORITHMS[:2] else ["simple"]
        )
        assert channels == "0"
        assert scope in (["2", "2", "-1", "-1"], ["-1"] * 4)
    assert "2.30.3" in conf.read_text()


def test_the_plugin_runs_what_was_fastest(conf):
    chosen = [plugin(conf, "allreduce", 2**power)[:2] for power in (8, 12, 16, 20, 24, 28)]
    assert chosen == [("tree", "ll")] * 4 + [("ring", "simple")] * 2


def test_nothing_runs_on_one_channel(conf):
    limits = [
        lambda *_: True,
        lambda _, protocol: protocol == "ll128",
        lambda algorithm, _: algorithm != "tree",
    ]
    channels = {
        plugin(conf, collective, size, shape, limit)[2]
        for collective in COLLECTIVES
        for size in (0, 1, 2**22, 2**22 + 1, 2**40, 2**64 - 1)
        for shape in ((2, 2), (1, 8))
        for limit in limits
    }
    assert channels == {0}


def test_ll_is_not_carried_to_larger_sizes_and_groups_are_summed(tmp_path):
    frame = simulated({"default": [1], "LL": [0.5]}, collective="broadcast", agg_iters=4)
    pn.write_tuner_file(frame.rename({"variant": "proto"}), tmp_path / "conf")
    assert plugin(tmp_path / "conf", "broadcast", 1024, (1, 8))[1] == "ll"
    assert plugin(tmp_path / "conf", "broadcast", 1025, (1, 8))[1] == "simple"


@pytest.mark.parametrize(
    ("times", "settings", "reason"),
    [
        ([50, 50], {"NCCL_PROTO": "LL"}, "one name in NCCL_ALGO"),
        ([50, 50], {"NCCL_ALGO": "Tree", "NCCL_PROTO": "^LL"}, "one name in NCCL_PROTO"),
        ([50, 50], {**TREE_LL, "NCCL_MIN_NCHANNELS": "8."}, "depends on NCCL_MIN_NCHANNELS"),
        ([50, 200], TREE_LL, "at 512 B the default is best"),
        ([100, 100], TREE_LL, "nothing beats the default"),
    ],
)
def test_what_the_file_cannot_express(tmp_path, cli, times, settings, reason):
    runs(tmp_path, "default", [100, 100])
    runs(tmp_path, "other", times, settings)
    outcome = cli("tune", tmp_path, "-o", tmp_path / "conf")
    assert (outcome.status, reason in outcome.err) == (2, True), outcome.err
    assert not (tmp_path / "conf").exists()


def test_a_winner_that_no_rule_can_name_gives_way_to_its_equal(tmp_path):
    runs(tmp_path, "default", [100])
    runs(tmp_path, "ll", [50], {"NCCL_PROTO": "LL"})
    runs(tmp_path, "tree", [50.5], TREE_LL)
    pn.write_tuner_file(tmp_path, tmp_path / "conf")
    assert plugin(tmp_path / "conf", "allreduce", 256) == ("tree", "ll", 0)


def test_rules_cannot_name_a_type_or_an_alltoall(tmp_path):
    factors = {"default": [1], "LL": [0.5], "Simple": [1]}
    half = simulated(factors | {"LL": [2]}, collective="reduce", dtype="half")
    frames = {
        "depend on dtype": pl.concat([simulated(factors, collective="reduce"), half]),
        "does not ask a tuner": simulated(factors, collective="alltoall"),
    }
    for reason, frame in frames.items():
        with pytest.raises(pn.InputError, match=reason):
            pn.write_tuner_file(frame.rename({"variant": "proto"}), tmp_path / "conf")


@pytest.mark.parametrize(
    ("algorithms", "collective", "expected"),
    [
        ("NVLSTree", "allreduce", {"nvls_tree"}),
        ("tree", "allgather", set()),
        ("ring;AllReduce:tree", "allreduce", {"tree"}),
        ("ring;allreduce:^tree", "reducescatter", {"ring"}),
        ("^Ring,NVLS,CollNetDirect", "allgather", {"pat"}),
    ],
)
def test_the_grammar_of_settings(algorithms, collective, expected):
    methods = allowed_methods({"NCCL_ALGO": {algorithms}}, collective)
    assert {method.algorithm for method in methods} == expected
