"""`compare` and `fit`. Inputs are synthetic unless they come from the corpus."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import polars_nccl as pn
from tests.support import RUNS, log, with_wrong_results, write

CONSTANT = {"collective": "all_reduce", "nranks": 8, "nnodes": 1, "dtype": "float", "redop": "sum"}


def perf(times, sizes=None):
    """`times` has the axes sweep, launch and size."""
    times = np.asarray(times, float)
    sweep, launch, size = (axis.ravel() for axis in np.indices(times.shape))
    sizes = 2**size if sizes is None else np.asarray(sizes)[size]
    frame = {
        "sweep": sweep,
        "file_id": launch,
        "test": 0,
        "size_bytes": sizes,
        "time_us": times.ravel(),
    }
    return pl.DataFrame(frame | CONSTANT).with_columns(busbw_gbs=pl.lit(None, pl.Float64))


def launches(*times):
    return perf([[[time] for time in times]])


def test_the_interval_is_welchs():
    before, after = [100, 104, 98, 101], [118, 131, 122, 126]
    row = pn.compare(launches(*before), launches(*after)).row(0, named=True)
    welch = stats.ttest_ind(np.log(after), np.log(before), equal_var=False).confidence_interval()
    assert (row["low"], row["high"]) == pytest.approx(np.exp(welch))
    assert row["ratio"] == pytest.approx(stats.gmean(after) / stats.gmean(before))


@pytest.mark.parametrize(
    ("before", "after", "verdict", "has_interval"),
    [
        ((100, 101, 99), (120, 121, 119), "slower", True),
        ((120, 121, 119), (100, 101, 99), "faster", True),
        ((100, 101, 99), (102, 101, 100), "equivalent", True),
        ((100, 100, 100), (100, 100), "equivalent", True),
        ((100, 100), (110, 110), "slower", True),
        ((100, 140), (120, 170), "inconclusive", True),
        ((100, 101, 99, 100), (130,), "slower", True),
        ((100,), (110,), "slower", False),
        ((100,), (104,), "equivalent", False),
    ],
)
def test_verdicts(before, after, verdict, has_interval):
    row = pn.compare(launches(*before), launches(*after)).row(0, named=True)
    assert (row["verdict"], row["low"] is not None) == (verdict, has_interval)


def test_cycles_do_not_count_as_launches():
    before, after = launches(100, 140), launches(120, 170)
    assert pn.compare(pl.concat([before] * 50), pl.concat([after] * 50)).equals(
        pn.compare(before, after)
    )


@pytest.mark.parametrize("shared", [False, True], ids=["each size apart", "the whole launch"])
@pytest.mark.parametrize("counts", [(2, 2), (2, 3), (2, 10), (3, 3), (5, 5), (12, 2)])
def test_few_false_alarms(counts, shared):
    rng = np.random.default_rng(1)
    noise = (rng.lognormal(0, 0.03, (500, n, 1 if shared else 30)) * np.ones(30) for n in counts)
    verdicts = pn.compare(*map(perf, noise), by="sweep")
    assert verdicts.filter(verdict="slower")["sweep"].n_unique() <= 0.05 * 500


def test_a_slowdown_of_a_fifth_is_found():
    rng = np.random.default_rng(2)
    before, after = rng.lognormal(0, 0.03, (2, 300, 5, 30))
    everywhere = pn.compare(perf(before), perf(after * 1.2), by="sweep")
    assert (everywhere["verdict"] == "slower").mean() >= 0.9
    after[:, :, 7] *= 1.2
    alone = pn.compare(perf(before), perf(after), by="sweep").filter(size_bytes=2**7)
    assert (alone["verdict"] == "slower").mean() >= 0.9


def test_text_and_json_of_one_launch_count_once():
    both = [RUNS / "flag_J_json.txt", RUNS / "flag_J_json.json"]
    assert set(pn.compare(both, both)["launches_before"]) == {1}


def test_the_v100_fixtures(corpus):
    def verdict(before, after):
        sides = (f"{corpus}/v100-fixtures/raw/performance/{name}_r*" for name in (before, after))
        return pn.compare(*sides).filter(size_bytes=2**26)["verdict"].item()

    assert verdict("native_nv2", "sparse_nv2_ring") == "slower"
    assert verdict("pcie_x16", "native_nv2") == "faster"
    assert verdict("pcie_x16", "pcie_x4") == "equivalent"


@pytest.fixture
def upgrade(tmp_path):
    for side, version, extra, factor in [("old", "2.22.3", 8, 1), ("new", "2.28.9", 16, 1.3)]:
        lines = f"NCCL version {version}+cuda12.2\n"
        lines += "n1:100:100 [0] NCCL INFO NCCL_ALGO set by environment to Tree\n" * (side == "new")
        for run in range(3):
            text = log([(extra, 5.0), (1024, (50 + run / 2) * factor)]).replace(
                "#  size", lines + "#  size"
            )
            write(tmp_path / f"runs/driver={side}/{run}.log", text)
    return tmp_path / "runs"


def test_the_command_gates_an_upgrade(upgrade, cli, tmp_path):
    pn.ingest(upgrade, tmp_path / "archive")
    folders = cli("compare", upgrade / "driver=old", upgrade / "driver=new")
    labels = cli("compare", tmp_path / "archive", "--before", "driver=old", "--after", "driver=new")
    assert folders == labels
    assert folders.status == 1
    words = " ".join(folders.out.split())
    assert "NCCL_ALGO - Tree nccl_version 2.22.3 2.28.9" in words
    assert "only before, at 8 B" in folders.err
    assert "only after, at 16 B" in folders.err
    back = cli("compare", upgrade / "driver=new", upgrade / "driver=old", "--format", "csv")
    assert (back.status, back.csv["verdict"].to_list()) == (0, ["inconclusive"] * 2 + ["faster"])
    assert (
        cli("compare", upgrade / "driver=old", upgrade / "driver=new", "--margin", "40%").status
        == 0
    )


def test_the_gate_never_passes_for_want_of_data(tmp_path, cli):
    good = write(tmp_path / "side=a/good.log", log())
    assert cli("compare", good, write(tmp_path / "cut.log", log(footer=False))).status == 1
    assert cli("compare", good, write(tmp_path / "other.log", log([(64, 1.0)]))).status == 2
    assert cli("compare", tmp_path, "--before", "side=a", "--after", "side=b").status == 2


@pytest.mark.parametrize(
    ("powers", "expected"),
    [
        (range(3, 34), (20, 100, 2e6)),
        (range(3, 34, 3), (20, 100, 2e6)),
        (range(3, 22), (20, None, None)),
        (range(20, 34), (None, 100, 2e6)),
        (range(28, 34), (None, 100, None)),
        ([30], (None, None, None)),
    ],
)
def test_fit_recovers_a_straight_line_as_far_as_the_sweep_goes(powers, expected):
    sizes = 2 ** np.array(powers)
    row = pn.fit(perf([[20 + sizes / 100e3]], sizes)).collect().row(0, named=True)
    found = row["latency_us"], row["plateau_algbw_gbs"], row["half_bandwidth_bytes"]
    assert found == tuple(value and pytest.approx(value, rel=0.005) for value in expected)
    assert row["plateau_busbw_gbs"] == (expected[1] and pytest.approx(175, rel=0.005))


def test_fit_withstands_a_slow_start_and_noise():
    sizes, rng = 2 ** np.arange(3, 34), np.random.default_rng(3)
    times = (20 + sizes / 100e3) * rng.lognormal(0, 0.02, (50, 1, len(sizes)))
    times[:, :, 0] *= 5
    fitted = pn.fit(perf(times, sizes), by="sweep").collect()
    assert fitted["latency_us"].to_list() == pytest.approx([20] * 50, rel=0.07)
    assert fitted["plateau_algbw_gbs"].to_list() == pytest.approx([100] * 50, rel=0.07)


def test_fit_leaves_out_times_that_are_no_numbers():
    sizes = 2 ** np.arange(3, 35)
    times = np.append(20 + sizes[:-1] / 100e3, np.nan)
    row = pn.fit(perf([[times]], sizes)).collect().row(0, named=True)
    assert (row["sizes"], row["plateau_algbw_gbs"]) == (31, pytest.approx(100, rel=0.005))


@pytest.mark.parametrize(
    ("old", "new", "ratios"),
    [
        (
            {"collective": "all_gather", "redop": None},
            {"collective": "all_gather", "redop": "none"},
            [2],
        ),
        ({"dtype": "char"}, {"dtype": "int8"}, [2]),
        ({"collective": None, "nnodes": None}, {}, [2]),
        ({"redop": "max"}, {}, [None, None]),
        ({"nnodes": 2}, {}, [None, None]),
    ],
)
def test_old_and_new_spellings_of_one_test_match(old, new, ratios):
    before, after = (
        launches(time).with_columns(**{key: pl.lit(value) for key, value in spelt.items()})
        for time, spelt in [(100, old), (200, new)]
    )
    assert pn.compare(before, after)["ratio"].round(6).to_list() == ratios


def test_sides_can_be_picked_by_version(upgrade, cli):
    sides = "--before", "nccl_version=2.22.3", "--after", "nccl_version=2.28.9"
    assert cli("compare", upgrade, *sides) == cli(
        "compare", upgrade / "driver=old", upgrade / "driver=new"
    )


@pytest.mark.parametrize(("failures", "status"), [(2, 0), (8, 1)])
def test_one_flaky_launch_does_not_excuse_many(failures, status, tmp_path, cli):
    for side, count in [("old", 1), ("new", failures)]:
        for run in range(10):
            write(tmp_path / side / f"{run}.log", log(footer=run >= count, pid=run))
    assert cli("compare", tmp_path / "old", tmp_path / "new").status == status


def side(folder, factors, seed=0):
    """A launch for each factor on its times, each on hosts of its own."""
    rng = np.random.default_rng(seed)
    for number, factor in enumerate(factors):
        rows = [(2**power, factor * power * rng.lognormal(0, 0.01)) for power in (20, 24, 28)]
        write(folder / f"{number}.log", log(rows, hosts=[f"a{number}", f"b{number}"]))
    return folder


def test_both_placements_are_judged(tmp_path, cli):
    before = pn.results(side(tmp_path / "old", [1] * 5))
    after = pn.results(side(tmp_path / "new", [1] * 5, seed=1))
    after = after.with_columns(pl.col("in_place_time_us") * 2)
    assert set(pn.compare(before, after).select("placement", "verdict").rows()) == {
        ("in_place", "slower")
    }
    assert set(pn.compare(before, after, in_place=False)["verdict"]) == {"equivalent"}
    slowed = log([(1024, 10.0)]).replace("20.00", "40.00")
    sides = write(tmp_path / "a", log([(1024, 10.0)])), write(tmp_path / "b", slowed)
    assert cli("compare", *sides).status == 1


def test_a_few_far_slower_launches_are_a_regression(tmp_path, cli):
    sides = side(tmp_path / "old", [1] * 5), side(tmp_path / "new", [1, 4, 1, 4, 1], seed=1)
    found = pn.compare(*sides).select("verdict", "slow_hosts").rows()
    assert found == [("slower", ["a1", "a3", "b1", "b3"])] * 3
    outcome = cli("compare", *sides)
    assert (outcome.status, "a[1,3],b[1,3]" in outcome.err) == (1, True)
    assert outcome.err.splitlines()[-1] == "polars-nccl: regression: 3 slower"


@pytest.mark.parametrize(
    ("before", "after"), [([1] * 5, [1, 4, 1, 1, 1]), ([1, 1, 4, 1, 4], [4, 1, 1, 4, 1])]
)
def test_slow_launches_that_prove_nothing(tmp_path, before, after):
    sides = side(tmp_path / "old", before), side(tmp_path / "new", after, seed=1)
    assert set(pn.compare(*sides)["verdict"]) == {"inconclusive"}


def test_python_shows_failed_launches(tmp_path, cli):
    sides = side(tmp_path / "old", [1] * 5), side(tmp_path / "new", [1] * 4, seed=1)
    write(tmp_path / "new/hang.log", log([], footer=False))
    found = pn.compare(*sides).select("failed_before", "failed_after", "verdict")
    assert found.rows() == [(0, 1, "failed")] * 3
    outcome = cli("compare", *sides)
    assert (outcome.status, "1 of 5 runs did not pass" in outcome.err) == (1, True)


def test_a_test_that_never_reached_a_row_has_a_row(tmp_path):
    sides = side(tmp_path / "old", [1] * 5), side(tmp_path / "new", [1] * 5, seed=1)
    write(tmp_path / "new/hang.log", log([], footer=False).replace("all_reduce", "alltoall"))
    found = pn.compare(*sides).select("collective", "size_bytes", "failed_after", "verdict")
    assert found.rows()[2:] == [
        ("all_reduce", 2**28, 0, "equivalent"),
        ("alltoall", None, 1, "failed"),
    ]


def test_wrong_results_never_pass_for_faster(tmp_path, cli):
    sides = side(tmp_path / "old", [1] * 3), side(tmp_path / "new", [0.5] * 3, seed=1)
    for path in sides[1].iterdir():
        write(path, with_wrong_results(path.read_text()))
    found = pn.compare(*sides).select("launches_after", "left_out", "ratio", "verdict")
    assert found.rows() == [(0, 3, None, "failed")] * 3
    assert cli("compare", *sides).status == cli("compare", sides[1], sides[1]).status == 1
    assert pn.compare(*sides, keep_wrong=True)["ratio"].mean() == pytest.approx(0.5, rel=0.03)


def test_gpu_models_are_compared_with_each_other_but_never_pooled(tmp_path):
    for gpu, time in [("H100", 10.0), ("A100", 20.0)]:
        write(tmp_path / f"{gpu}.log", log([(1024, time)]).replace("Test GPU", gpu))
    across = pn.compare(tmp_path / "H100.log", tmp_path / "A100.log")
    assert across.select("gpu", "verdict").rows() == [(None, "slower")]
    mixed = pn.compare(tmp_path / "H100.log", tmp_path)
    assert mixed.select("gpu", "verdict").rows() == [
        ("A100", "inconclusive"),
        ("H100", "equivalent"),
    ]


def test_ways_of_launching_are_compared_only_when_asked(tmp_path, cli):
    plain = write(tmp_path / "plain.log", log())
    graphs = write(tmp_path / "graphs.log", log().replace("graph: 0", "graph: 4"))
    assert cli("compare", plain, graphs).status == 2
    sides = "--before", "graph_launches=0", "--after", "graph_launches=4"
    assert cli("compare", tmp_path, *sides).status == 0


@pytest.mark.parametrize("noise", [0.02, 0.08, 0.3])
@pytest.mark.parametrize("spikes", [0, 0.02])
def test_few_false_alarms_with_all_verdicts_together(noise, spikes):
    """Each pair has three tests of ten sizes, in both placements."""
    rng, pairs = np.random.default_rng(4), 300

    def simulated():
        shape = (2, pairs, 5, 30)
        times = rng.lognormal(0, noise, shape) * np.where(rng.random(shape) < spikes, 3, 1)
        frame = perf(times[0], sizes=np.tile(2 ** np.arange(10), 3))
        return frame.with_columns(
            nranks=np.indices(times[0].shape)[2].ravel() // 10 + 2,
            in_place_time_us=times[1].ravel(),
        )

    verdicts = pn.compare(simulated(), simulated(), by="sweep")
    alarms = verdicts.filter(pl.col("verdict").is_in(["slower", "faster", "failed"]))
    assert alarms["sweep"].n_unique() <= 0.05 * pairs


@pytest.mark.parametrize("name", ["ratio", "keys", "level", "side", "case", "left_out", "family"])
def test_labels_named_like_working_columns(tmp_path, name):
    sides = side(tmp_path / "old", [1] * 3), side(tmp_path / "new", [2] * 3, seed=1)
    plain = pn.compare(*sides)
    assert pn.compare(*sides, tags={name: "x"}).equals(plain)
    assert pn.compare(*sides, tags={name: "x"}, by=name)[:, 1:].equals(plain)
