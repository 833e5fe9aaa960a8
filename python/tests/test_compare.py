"""`compare` and `fit`. Inputs are synthetic unless they come from the corpus."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import polars_nccl as pn
from tests.support import RUNS, log, write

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
            write(tmp_path / side / f"{run}.log", log(footer=run >= count))
    assert cli("compare", tmp_path / "old", tmp_path / "new").status == status
