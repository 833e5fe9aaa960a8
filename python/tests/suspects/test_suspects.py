"""`suspects` and host lists. Inputs are synthetic unless they come from the corpus."""

import random
import re
from itertools import combinations

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polars_nccl as pn
from polars_nccl._base.hosts import compress, expand
from tests.support import log, write

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")


def runs(folder, groups, slow=lambda group: False, fails=lambda group: False, noise=0.02):
    rng = random.Random(1)
    for number, group in enumerate(groups):
        time = 1e4 * rng.lognormvariate(0, noise) * (1 + slow(group) / 2)
        rows = [] if fails(group) else [(2**10, 20.0), (2**30, time)]
        write(folder / f"{number}.log", log(rows, [f"n{n}" for n in group], footer=bool(rows)))
    return folder


def found(source, **options):
    rows = pn.suspects(source, **options).select("kind", "hosts", "action").rows()
    return sorted((kind, [int(host[1:]) for host in hosts], action) for kind, hosts, action in rows)


def all_pairs(count):
    return list(combinations(range(count), 2))


@pytest.mark.parametrize(
    ("count", "slow", "expected"),
    [
        (8, lambda g: False, []),
        (4, lambda g: 2 in g, [("host", [2], "drain")]),
        (3, lambda g: 2 in g, [("host", [2], "retest")]),
        (8, lambda g: 1 in g or 6 in g, [("host", [1], "drain"), ("host", [6], "drain")]),
        (8, lambda g: max(g) > 3, [("host", [n], "drain") for n in range(4, 8)]),
        (
            8,
            lambda g: g in [(1, 5), (1, 2)],
            [("link", [1, 2], "retest"), ("link", [1, 5], "retest")],
        ),
        (
            4,
            lambda g: sum(g) % 2,
            [("partition", [0, 2], "fabric"), ("partition", [1, 3], "fabric")],
        ),
        (
            9,
            lambda g: g[0] // 3 != g[1] // 3,
            [("partition", [n, n + 1, n + 2], "fabric") for n in (0, 3, 6)],
        ),
        (
            11,
            lambda g: (sum(g) % 2 and g not in [(0, 1), (2, 7)]) or 10 in g or g == (1, 3),
            [
                ("host", [10], "drain"),
                ("link", [1, 3], "retest"),
                ("partition", [0, 2, 4, 6, 8], "fabric"),
                ("partition", [1, 3, 5, 7, 9], "fabric"),
            ],
        ),
    ],
)
def test_all_pairs(count, slow, expected, tmp_path):
    assert found(runs(tmp_path, all_pairs(count), slow)) == expected


def test_failures_count_even_where_they_name_no_collective(tmp_path):
    runs(tmp_path, all_pairs(6), fails=lambda g: 4 in g)
    for path in tmp_path.iterdir():
        path.write_text(re.sub("# Collective.*\n", "", path.read_text()))
    assert pn.suspects(tmp_path).select("collective", "hosts", "failed", "action").rows() == [
        ("all_reduce", ["n4"], 5, "drain")
    ]


def test_a_test_that_fails_everywhere_drains_nobody(tmp_path):
    assert found(runs(tmp_path, all_pairs(4), fails=lambda g: True)) == [
        ("host", [0, 1, 2, 3], "retest")
    ]


def test_a_link_that_is_slow_every_night_is_no_host(tmp_path):
    assert found(runs(tmp_path, all_pairs(6) * 5, lambda g: g == (1, 2))) == [
        ("link", [1, 2], "fabric")
    ]


def test_the_retests_tell_partners_apart(tmp_path):
    runs(tmp_path / "first", [(n, n + 1) for n in range(0, 12, 2)], lambda g: 5 in g)
    [row] = pn.suspects(tmp_path).rows(named=True)
    assert (row["hosts"], row["action"]) == (["n4", "n5"], "retest")
    again = [[int(host[1:]) for host in expand(hosts)] for hosts in row["retests"]]
    assert len({host for group in again for host in group}) == 4
    runs(tmp_path / "second", again, lambda g: 5 in g)
    assert found(tmp_path) == [("host", [5], "retest")]


def test_groups_are_as_slow_as_their_slowest_member(tmp_path):
    rng = random.Random(2)
    groups = [rng.sample(range(32), 4) for _ in range(120)]
    expected = [("host", [7], "drain"), ("host", [20], "drain")]
    assert found(runs(tmp_path, groups, lambda g: 7 in g or 20 in g)) == expected


def test_a_sparse_fleet_with_everything_wrong(tmp_path):
    groups = random.Random(3).sample(all_pairs(100), 900)
    link = next(g for g in groups if min(g) > 50)
    runs(tmp_path, groups, lambda g: (g[0] < 30) != (g[1] < 30) or g == link, lambda g: 40 in g)
    assert found(tmp_path) == [
        ("host", [40], "drain"),
        ("link", list(link), "retest"),
        ("partition", list(range(30)), "fabric"),
        ("partition", [n for n in range(30, 100) if n != 40], "fabric"),
    ]


def test_other_gpus_and_labels_are_not_compared(tmp_path):
    runs(tmp_path / "kind=a", all_pairs(4))
    runs(tmp_path / "kind=b", list(combinations(range(4, 8), 2)), lambda g: True)
    assert found(tmp_path) != [] == found(tmp_path, by="kind")
    for path in (tmp_path / "kind=b").iterdir():
        path.write_text(path.read_text().replace("Test GPU", "Older GPU"))
    assert found(tmp_path) == []


def rounds(hosts, count):
    rng = random.Random(4)
    orders = [rng.sample(range(hosts), hosts) for _ in range(count)]
    return [pair for order in orders for pair in zip(order[::2], order[1::2], strict=True)]


def test_noise_is_no_fault(tmp_path):
    assert found(runs(tmp_path, all_pairs(20), noise=0.08)) == []
    assert found(runs(tmp_path, all_pairs(20), lambda g: 3 in g, noise=0.08)) == [
        ("host", [3], "drain")
    ]


def test_a_split_that_is_slight_beside_the_noise(tmp_path):
    runs(tmp_path, all_pairs(16), lambda g: sum(g) % 2 * 0.6, noise=0.08)
    sides = [hosts for kind, hosts, _ in found(tmp_path) if kind == "partition"]
    assert sides == [list(range(0, 16, 2)), list(range(1, 16, 2))]


def test_a_split_too_thinly_tested_drains_nobody(tmp_path):
    runs(tmp_path, rounds(64, 3), lambda g: sum(g) % 2)
    assert "drain" not in {action for *_, action in found(tmp_path)}
    runs(tmp_path, rounds(64, 3), lambda g: 9 in g)
    assert found(tmp_path) == [("host", [9], "drain")]


def test_a_split_with_few_fast_runs(tmp_path):
    runs(tmp_path, all_pairs(24), lambda g: g[0] // 3 != g[1] // 3)
    assert found(tmp_path) == [("partition", [n, n + 1, n + 2], "fabric") for n in range(0, 24, 3)]


def test_a_few_faster_hosts_do_not_condemn_the_rest(tmp_path):
    runs(tmp_path, all_pairs(12), lambda g: max(g) > 4)
    assert {action for *_, action in found(tmp_path)} == {"retest"}


def test_a_slower_cluster_is_one_row_and_is_judged_apart(tmp_path):
    groups = [*all_pairs(6), *combinations(range(6, 12), 2)]
    runs(tmp_path, groups, lambda g: (min(g) > 5) + 2 * (8 in g))
    assert found(tmp_path) == [("host", list(range(6, 12)), "retest"), ("host", [8], "drain")]


def test_a_slow_host_that_tested_its_own_rack(tmp_path):
    groups = [(hub, hub + n) for hub in (0, 10, 20) for n in range(1, 8)]
    assert found(runs(tmp_path, groups, lambda g: 10 in g)) == [("host", [10], "retest")]


@pytest.mark.parametrize("top", [27, 34])
def test_a_host_whose_runs_ended_at_another_size(top, tmp_path):
    for a, b in all_pairs(6):
        last, gbs = (top, 70) if 2 in (a, b) else (30, 100)
        rows = [(2**n, 20 + 2**n / gbs / 1e3) for n in range(20, last + 1)]
        write(tmp_path / f"{a}_{b}.log", log(rows, [f"n{a}", f"n{b}"]))
    assert found(tmp_path) == [("host", [2], "drain")]


def test_the_command_prints_host_lists(tmp_path, cli):
    runs(tmp_path, [*all_pairs(6), (2, 9)], lambda g: 2 in g)
    outcome = cli("suspects", tmp_path, "--hosts", "n[0-7].example.org")
    assert outcome.out.endswith("good: n[0-1,3-5]\nbad: n2\nuntested: n[6-7,9]\n")
    as_csv = cli("suspects", tmp_path, "--format", "csv")
    assert (as_csv.csv["hosts"].to_list(), "bad: n2" in as_csv.err) == (["n2"], True)


def test_host_lists():
    hosts = ["gpu001", "gpu002", "gpu010", "login", "n9", "n10", "r1n1", "r2n1", "x;y"]
    assert compress(hosts) == "gpu[001-002,010],login,n[9-10],r1n1,r2n1,'x;y'"
    assert expand("r[1-2]n[08-09] a,b\nc") == ["r1n08", "r1n09", "r2n08", "r2n09", "a", "b", "c"]
    for mistake in ["n[1-", "n[3-1]", "n[0-99999999999]", "[0-9999][0-9999]"]:
        with pytest.raises(ValueError, match=r"expected|more than"):
            expand(mistake)


@given(st.sets(st.from_regex(r"[ab]-?[019]{0,3}", fullmatch=True)))
def test_host_lists_lose_nothing(hosts):
    assert sorted(expand(compress(hosts))) == sorted(hosts)


def test_the_split_fleet(corpus):
    table = pn.suspects(corpus / "perf/xxrjun__nccl-tests-cluster/fleet-cluster00")
    assert list(
        map(compress, table.filter(collective="alltoall", nranks=16)["hosts"].to_list())
    ) == [
        "cnode2-[001-004,006,009,012,016-017]",
        "cnode2-[005,007-008,010-011,013-015]",
    ]
    blamed = table.filter(pl.col("kind") != "link", collective="sendrecv")
    assert blamed.select("nranks", "hosts", "action").rows() == [(8, ["cnode2-003"], "drain")]


def test_the_healthy_fleet_until_one_host_is_slowed(corpus, tmp_path):
    fleet = corpus / "perf/xxrjun__nccl-tests-cluster/fleet-cluster01"
    assert pn.suspects(fleet).is_empty()
    for path in fleet.glob("logs/*.log"):
        lines = [line.split() for line in path.read_text().splitlines()]
        for cells in lines if "cnode3-007" in path.name else ():
            for time in (5, 9) if len(cells) == 13 and cells[0].isdigit() else ():
                cells[time] = f"{float(cells[time]) * 1.4:.1f}"
        write(tmp_path / path.name, "".join(" ".join(cells) + "\n" for cells in lines))
    assert pn.suspects(tmp_path).select("hosts", "action").rows() == [(["cnode3-007"], "drain")] * 8
