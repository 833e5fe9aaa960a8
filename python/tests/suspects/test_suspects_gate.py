"""`suspects` as a gate: what it must find, when, and what not. Inputs are synthetic but for one."""

import os
import random
import re
from datetime import datetime, timedelta, timezone
from itertools import combinations

import polars as pl
import pytest

import polars_nccl as pn
from polars_nccl._base.hosts import expand
from tests.support import log, write

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")

START = datetime(2026, 3, 1, 2)
DAY = timedelta(days=1)
PAIRS = list(combinations(range(8), 2))
WITH_3 = [pair for pair in PAIRS if 3 in pair]
DRAIN_3 = [("host", ["n3"], "drain")]
HEADER = "".join(log().splitlines(keepends=True)[:3])
DEATH = HEADER + "n3: Test CUDA failure common.cu:941 'system not yet initialized'\n"


class Fleet:
    """A folder of runs, with a choice of when each was saved."""

    def __init__(self, folder, noise=0.01):
        self.folder = folder
        self.noise = noise
        self.rng = random.Random(1)
        self.count = 0

    def text(self, hosts, slowdown=1, latency_us=20):
        luck = self.rng.lognormvariate(0, self.noise)
        sizes = [8, 2**10, 2**30]
        rows = [(size, (latency_us + slowdown * size / 1e5) * luck) for size in sizes]
        return log(rows, [f"n{host}" for host in hosts], pid=self.count)

    def save(self, text, time=START, folder=""):
        self.count += 1
        path = write(self.folder / folder / f"{self.count:04}.log", text)
        seconds = time.replace(tzinfo=timezone.utc).timestamp()
        os.utime(path, (seconds, seconds))

    def round(self, sets, start=START, slow=(), slowdown=1.5, gap_minutes=0):
        for number, hosts in enumerate(sets):
            text = self.text(hosts, slowdown if set(slow) & set(hosts) else 1)
            self.save(text, start + timedelta(minutes=gap_minutes * number))


@pytest.fixture
def fleet(tmp_path):
    return Fleet(tmp_path / "runs")


@pytest.fixture
def findings(cli):
    """The findings, once Python and the command are seen to agree on them and on each host."""

    def run(source):
        table = pn.suspects(source)
        outcome = cli("suspects", source, "--format", "csv")
        assert outcome.status == (0 if table.is_empty() else 1), outcome.err
        assert outcome.csv["action"].to_list() == table["action"].to_list()
        lists = r"^(good|bad|fabric|retest|untested):(.*)"
        printed = dict(re.findall(lists, cli("suspects", source).out, re.M))
        verdicts = {host: verdict for verdict in printed for host in expand(printed[verdict])}
        assert dict(pn.suspects(source, per_host=True).rows()) == verdicts
        listed = {host for hosts in table["hosts"].to_list() for host in hosts}
        assert listed.isdisjoint(expand(printed["good"]))
        return table.select("kind", "hosts", "action").rows()

    return run


def matchings(hosts, count, rng):
    """Rounds in which each host has one partner."""
    orders = [rng.sample(range(hosts), hosts) for _ in range(count)]
    return [list(zip(order[::2], order[1::2], strict=True)) for order in orders]


def test_a_clean_fleet_shows_its_reference(fleet, findings, cli):
    fleet.noise = 0
    fleet.round(PAIRS)
    assert findings(fleet.folder) == []
    assert "reference: 99.8 GB/s at 1 GiB and 20.0 us at 8 B" in cli("suspects", fleet.folder).out


def test_a_split_fabric_is_not_good(corpus, cli):
    source = corpus / "perf/xxrjun__nccl-tests-cluster/fleet-cluster00"
    outcome = cli("suspects", source)
    assert outcome.status == 1
    assert outcome.out.endswith("good:\nbad: cnode2-003\nfabric: cnode2-[001-002,004-017]\n")


def test_neither_end_of_a_slow_link_is_good(fleet, findings):
    for pair in PAIRS:
        fleet.save(fleet.text(pair, 2 if pair == (1, 2) else 1))
    assert findings(fleet.folder) == [("link", ["n1", "n2"], "retest")]


def test_every_run_failed(fleet, findings):
    for pair in combinations(range(3), 2):
        fleet.save(log([], [f"n{host}" for host in pair], footer=False))
    assert findings(fleet.folder) == [("host", ["n0", "n1", "n2"], "retest")]


def test_failed_runs_that_name_no_host_until_a_later_round(fleet, findings):
    fleet.save(HEADER)
    fleet.save(HEADER + "n1: Test NCCL failure common.cu:401 'remote process exited'\n")
    assert findings(fleet.folder) == [("run", [], "retest")]
    fleet.round(PAIRS)
    assert findings(fleet.folder) == [("run", [], "retest")]
    fleet.round(PAIRS, START + DAY)
    assert findings(fleet.folder) == []


def test_an_expected_host_that_never_ran(fleet, cli):
    fleet.round(PAIRS)
    assert cli("suspects", fleet.folder, "--hosts", "n[0-7]").status == 0
    assert cli("suspects", fleet.folder, "--hosts", "n[0-8]").status == 1
    assert cli("suspects", fleet.folder, "--hosts", write(fleet.folder / "none", "")).status == 2
    table = pn.suspects(fleet.folder, hosts="n[0-8]")
    assert table.select("kind", "hosts").rows() == [("untested", ["n8"])]
    assert pn.suspects(fleet.folder, hosts="n8", per_host=True).row(-1) == ("n8", "untested")


def test_twenty_times_the_latency(fleet, findings):
    for pair in PAIRS:
        fleet.save(fleet.text(pair, latency_us=400 if 3 in pair else 20))
    assert findings(fleet.folder) == DRAIN_3
    row = pn.suspects(fleet.folder).row(0, named=True)
    assert (row["latency_us"], row["reference_latency_us"]) == pytest.approx((400, 20), rel=0.02)


@pytest.mark.parametrize("slowdown", [1.12, 1 / 0.88])
@pytest.mark.parametrize("design", ["all pairs", "nightly partners", "alone"])
def test_slightly_slow_in_all_of_seven_runs(design, slowdown, fleet, findings):
    rounds = {
        "all pairs": [PAIRS],
        "nightly partners": matchings(32, 7, fleet.rng),
        "alone": [[(host,) for host in range(8)]] * 7,
    }
    for day, sets in enumerate(rounds[design]):
        fleet.round(sets, START + day * DAY, slow=[3], slowdown=slowdown)
    assert findings(fleet.folder) == DRAIN_3


def test_two_modes_of_pairs_blame_no_host(fleet, findings):
    for pair in combinations(range(12), 2):
        fleet.save(fleet.text(pair, fleet.rng.choice([1, 1.12])))
    assert findings(fleet.folder) == []


def test_a_host_that_dies_before_the_device_list(fleet, findings, tmp_path):
    for pair in PAIRS:
        fleet.save(DEATH if 3 in pair else fleet.text(pair))
    fleet.round([(0, 1, 2, 4)])
    assert findings(fleet.folder) == DRAIN_3
    pn.ingest(fleet.folder, tmp_path / "archive")
    assert findings(tmp_path / "archive") == DRAIN_3
    fleet.round(WITH_3, START + DAY)
    assert findings(fleet.folder) == []
    for _ in WITH_3:
        fleet.save(DEATH, START + 2 * DAY)
    assert findings(fleet.folder) == DRAIN_3


def test_one_early_death_asks_for_a_retest(fleet, findings):
    fleet.round(PAIRS)
    fleet.save(DEATH)
    assert findings(fleet.folder) == [("host", ["n3"], "retest")]


def test_wrong_results_are_a_failure_and_no_speed(fleet, findings):
    for pair in PAIRS:
        text = fleet.text(pair, 0.5 if 3 in pair else 1)
        fleet.save(re.sub(r"(float .*) 0\n", r"\1 9\n", text) if 3 in pair else text)
    assert findings(fleet.folder) == DRAIN_3
    assert pn.suspects(fleet.folder).select("slow", "failed").row(0) == (0, 7)


@pytest.mark.parametrize("gap_minutes", [0, 10, 45])
@pytest.mark.parametrize("slowdown", [1.12, 1.5])
def test_slow_on_the_fifth_day(gap_minutes, slowdown, fleet, findings):
    for day in range(5):
        slow = [3] if day == 4 else []
        fleet.round(PAIRS, START + day * DAY, slow, slowdown, gap_minutes)
    assert findings(fleet.folder) == DRAIN_3
    since = START + 4 * DAY + timedelta(minutes=gap_minutes * PAIRS.index((0, 3)))
    assert pn.suspects(fleet.folder).select("since", "runs").row(0) == (since, 7)


def test_slow_on_the_fifth_day_with_new_partners(fleet, findings):
    rounds = matchings(40, 20, fleet.rng)
    for number, sets in enumerate(rounds):
        fleet.round(sets, START + number // 4 * DAY, slow=[3] if number >= 16 else [])
    assert findings(fleet.folder) == DRAIN_3
    assert pn.suspects(fleet.folder)["since"].item() == START + 4 * DAY


@pytest.mark.parametrize("wait", [timedelta(minutes=10), DAY])
def test_repaired_and_passed_seven_retests(wait, fleet, findings):
    for day in range(3):
        fleet.round(combinations(range(16), 2), START - day * DAY, slow=[3])
    assert pn.suspects(fleet.folder)["since"].to_list() == [START - 2 * DAY]
    fleet.round(WITH_3[:1], START + wait)
    assert findings(fleet.folder) == [("host", ["n3"], "retest")]
    fleet.round(WITH_3[1:], START + wait)
    assert findings(fleet.folder) == []


def test_a_repair_of_one_host_clears_no_other(fleet, findings):
    fleet.round(PAIRS, slow=[3, 5])
    fleet.round([(5, partner) for partner in (0, 1, 2, 4)], START + DAY)
    assert findings(fleet.folder) == DRAIN_3


def test_passing_within_a_side_does_not_mend_a_split(fleet, findings):
    for pair in PAIRS:
        fleet.save(fleet.text(pair, 2 if sum(pair) % 2 else 1))
    for day in (1, 2):
        fleet.round([pair for pair in PAIRS if sum(pair) % 2 == 0], START + day * DAY)
    assert [kind for kind, _, _ in findings(fleet.folder)] == ["partition", "partition"]


@pytest.mark.parametrize("gap", [timedelta(milliseconds=3), timedelta(minutes=40)])
def test_the_order_within_a_round_shows_no_repair(gap, fleet, findings):
    for number, pair in enumerate(combinations(range(16), 2)):
        is_slow = 3 in pair and max(pair) < 12
        fleet.save(fleet.text(pair, 2 if is_slow else 1), START + number * gap)
    assert findings(fleet.folder) == DRAIN_3


def test_files_that_were_copied_at_once_give_no_date(fleet):
    fleet.round(PAIRS, slow=[3])
    assert pn.suspects(fleet.folder)["since"].to_list() == [None]


def test_a_new_fault_in_copied_files_is_not_good(fleet, findings):
    for day in range(5):
        fleet.round(PAIRS, slow=[3] if day == 4 else [])
    assert findings(fleet.folder) == [("host", ["n3"], "retest")]


def test_printed_times_outrank_those_of_the_files(fleet, findings):
    for day in reversed(range(5)):
        stamp = f"{START + day * DAY:%Y-%m-%d %H:%M:%S}"
        for pair in PAIRS:
            text = fleet.text(pair, 2 if day == 4 and 3 in pair else 1)
            text = text.replace("#wrong\n", "#wrong timestamp\n")
            lines = [f"{line} {stamp}" if " float " in line else line for line in text.splitlines()]
            fleet.save("\n".join(lines) + "\n", START + 30 * DAY)
    assert findings(fleet.folder) == DRAIN_3
    assert pn.suspects(fleet.folder)["since"].item() == START + 4 * DAY


@pytest.mark.parametrize(
    ("usual", "other"),
    [("Test GPU", "Older GPU"), ("agg iters: 1", "agg iters: 8"), ("graph: 0", "graph: 4")],
)
def test_unlike_measurements_are_not_each_others_reference(usual, other, fleet, findings):
    for pair in PAIRS:
        text = fleet.text(pair, 2 if 3 in pair else 1)
        fleet.save(text.replace(usual, other) if 3 in pair else text)
    assert findings(fleet.folder) == []


def test_labels_reach_the_result_only_through_by(fleet):
    fleet.round(PAIRS, slow=[3])
    names = ["since", "time", "speed", "run", "likeness", "key_0", "has_failed", "saved", "rate"]
    tags = dict.fromkeys(names, "x")
    plain = pn.suspects(fleet.folder)
    assert pn.suspects(fleet.folder, tags=tags).equals(plain)
    grouped = pn.suspects(fleet.folder, tags=tags, by=names)
    assert grouped.columns[: len(names)] == ["label_since", *names[1:]]
    assert grouped.select(plain.columns).equals(plain)


@pytest.mark.parametrize("noise", [0.02, 0.05, 0.08])
def test_noise_alone_drains_nobody(noise, tmp_path):
    fleet = Fleet(tmp_path, noise)
    few = list(combinations(range(4), 2))
    alone = [(host,) for host in range(8)]
    designs = [[few]] * 120 + [[alone * 2]] * 120 + [[few] * 3] * 30
    designs += [matchings(16, 4, fleet.rng) for _ in range(30)]
    for number, rounds in enumerate(designs):
        for day, sets in enumerate(rounds):
            fleet.save("".join(map(fleet.text, sets)), START + day * DAY, f"fleet={number}")
    drained = pn.suspects(tmp_path, by="fleet").filter(pl.col("action") == "drain")
    assert drained["fleet"].n_unique() <= 0.01 * len(designs)
