"""No command grows faster than its input. Work is counted here, and timed in `benches/growth`.

All inputs are synthetic.
"""

import random
import re
import shlex
import shutil
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_nccl as pn
from polars_nccl._check.evidence import read_evidence
from polars_nccl._check.flight import synthetic as flight
from polars_nccl._check.flight.tapes import Tape
from polars_nccl._cli import options
from polars_nccl._cli.program import COMMANDS
from polars_nccl._data import pools
from polars_nccl._data.dataset import Dataset
from polars_nccl._perf.summary import Grouping, read_measurements
from polars_nccl._suspects.chance import Noise
from polars_nccl._suspects.culprits import blame_hosts
from polars_nccl._suspects.groups import Group, Run
from polars_nccl._trend.steps import find_steps
from tests.support import ROOT, dumps, fleet, log, write
from tests.support.jobs import up

sys.path.append(str(ROOT))
cases = import_module("benches.growth.cases")
CASES = {case.name: case for case in cases.HARD + cases.GROWTH}
PACKAGE = str(Path(pn.__file__).parent)


def lines_run(work):
    """How many lines of the package `work` runs."""
    count = 0

    def on_line(frame, event, argument):
        nonlocal count
        count += 1
        return on_line

    earlier = sys.gettrace()
    sys.settrace(
        lambda frame, *_: on_line if frame.f_code.co_filename.startswith(PACKAGE) else None
    )
    try:
        work()
    finally:
        sys.settrace(earlier)
    return count


def assert_linear(work_of, size):
    """Differences leave out what every size costs. A square makes the second 4 times as big."""
    work_of(size // 2)()
    small, middle, large = (lines_run(work_of(size * factor)) for factor in (1, 2, 4))
    assert 0 < large - middle < 2.2 * (middle - small)


def test_every_command_has_a_case_in_the_benchmark():
    lines = [shlex.split(case.line) for case in cases.GROWTH]
    for name in COMMANDS:
        parser = options.Parser()
        import_module(f"polars_nccl._cli.commands.{name}").declare(parser)
        actions = [word for own in parser._actions if own.dest == "action" for word in own.choices]
        for words in [[name, action] for action in actions] or [[name]]:
            assert any(line[: len(words)] == words for line in lines), f"add a case for {words}"


@pytest.mark.filterwarnings("default")
@pytest.mark.slow
@pytest.mark.parametrize("case", cases.GROWTH, ids=lambda case: case.name)
def test_the_benchmarks_cases_run(case, cli, tmp_path):
    case.input.write(tmp_path / "in", case.input.least)
    shutil.copytree(tmp_path / "in", tmp_path / "copy")
    outcome = cli(*case.arguments(tmp_path / "in", tmp_path))
    assert outcome.status in (0, 1), outcome.err


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("check-half-started-by-rank", 32),
        ("check-half-started-one-log", 32),
        ("check-own-ids-by-rank", 32),
        ("check-host-ids", 32),
        ("check-huge-claims", 16),
        ("check-ranks", 32),
        ("check-jobs", 4),
        ("check-cloud-fleet", 100),
        ("check-machines", 10),
        ("tune", 8),
    ],
)
def test_twice_the_input_is_twice_the_work(name, size, cli, tmp_path):
    case = CASES[name]

    def work_of(size):
        case.input.write(tmp_path / str(size), size)
        return lambda: cli(*case.arguments(tmp_path / str(size), tmp_path))

    assert_linear(work_of, size)


def test_twice_the_nights_with_twice_the_steps_are_twice_the_work():
    def work_of(nights):
        times = np.random.default_rng(1).normal(0, 0.01, (nights, 2, 4))
        times[np.arange(nights) // 15 % 2 == 1, :, 2:] += 0.2

        def work():
            steps = find_steps(times, 0.03, 0.015)
            assert [step.night for step in steps] == list(range(15, nights, 15))

        return work

    assert_linear(work_of, 300)


def test_finding_a_process_takes_no_longer_where_all_hosts_have_its_pid(tmp_path):
    def lookups(hosts):
        logs = "".join(up(rank, hosts) for rank in range(hosts))
        crash = "[n1:7:0:7] Caught signal 11 (Segmentation fault)\n"
        path = write(tmp_path / f"{hosts}.log", re.sub(r":\d+:\d+ ", ":7:7 ", logs) + crash)
        [job] = read_evidence(Dataset.open(path), []).jobs
        [line] = job.lines
        assert (job.party_of(line), job.roster.knows(line.process)) == (("n1", 1), True)
        return lines_run(lambda: (job.party_of(line), job.roster.knows(line.process)))

    assert lookups(4) == lookups(40)


def test_an_all_to_all_unpacks_each_ranks_transfers_once_or_twice(tmp_path, monkeypatch):
    ranks = range(12)

    def transfers(rank):
        for peer in set(ranks) - {rank}:
            is_odd = (rank, peer) == (7, 3)
            yield flight.call(f"send {rank}->{peer}", "completed", count=1 if is_odd else rank + 2)
            yield flight.call(f"recv {rank}<-{peer}", "completed", count=peer + 2)

    for name, text in flight.dumps(*(list(transfers(rank)) for rank in ranks)).items():
        write(tmp_path / name, text)
    unpacked, unpack = [], Tape.unpack
    monkeypatch.setattr(Tape, "unpack", lambda tape: unpacked.append(tape) or unpack(tape))
    [message] = pn.check(tmp_path)["message"]
    assert "send of 1 float by rank 7; recv of 9 float by rank 3" in message
    assert len(unpacked) == len(ranks) + 2


def pair_groups(host_count, seed=1):
    """Every tenth host is slow. Each host has about ten partners."""
    rng = random.Random(seed)
    groups = []
    for pair in {tuple(sorted(rng.sample(range(host_count), 2))) for _ in range(5 * host_count)}:
        is_slow = any(host % 10 == 0 for host in pair)
        hosts = tuple(f"n{host}" for host in pair)
        run = Run(hosts, 0, False, None, False, False, 0.5 if is_slow else 1, 1, 1, 1)
        run.lacks_bandwidth = is_slow
        groups.append(Group([run]))
    return groups


def test_blaming_many_hosts_does_not_go_through_the_fleet_for_each():
    noise = Noise(0, 0.01)
    blamed = {host for own in blame_hosts(pair_groups(500), noise) for host in own.hosts}
    assert blamed == {f"n{host}" for host in range(0, 500, 10)}
    small, large = (
        lines_run(lambda groups=groups: list(blame_hosts(groups, noise)))
        for groups in map(pair_groups, (500, 2000))
    )
    assert large < 6 * small


def test_a_large_failed_run_gets_a_bounded_list_of_retests(tmp_path):
    for name in "ab":
        hosts = [f"{name}{number}" for number in range(100)]
        write(tmp_path / f"{name}.log", log(hosts=hosts, footer=name == "a"))
    [(hosts, retests)] = pn.suspects(tmp_path).select("hosts", "retests").rows()
    assert (len(hosts), len(retests)) == (100, 64)


def test_a_batch_is_matched_against_its_own_files_launches_alone(tmp_path):
    fleet(tmp_path, 4)
    write(tmp_path / "twice.log", log(pid=7) + log(hosts="abc") + log(pid=9))
    selection = Dataset.open(tmp_path, where={"nranks": 2}).selection
    twice = pn.scan(tmp_path, "files").filter(file="twice.log").collect()["file_id"]
    assert selection.launches.height == 6
    assert selection.of_files(twice).launches["test"].to_list() == [0, 2]
    assert selection.of_files(twice + 1).launches.is_empty()


def test_spans_are_summarized_without_a_row_for_each(tmp_path, monkeypatch):
    monkeypatch.setattr(pools, "_SLAB_FIGURES", 300)
    durations = {rank: [1000 + 37 * call % 501 + rank for call in range(500)] for rank in (0, 1)}
    for rank, own in durations.items():
        calls = [dumps.call(10**4 * call, 10**4 * call + ns) for call, ns in enumerate(own)]
        dumps.dump(tmp_path, [row for call in calls for row in call], rank=rank)
    held = read_measurements(Dataset.open(tmp_path), Grouping()).tables["npkit_spans"]
    assert held.collect().height <= 2
    time_us = pl.col("duration_ns") / 1e3
    for by in ([], ["rank"]):
        expected = (
            pn.scan(tmp_path, "npkit_spans")
            .group_by("size_bytes", *by)
            .agg(
                count=pl.len(),
                median_time_us=time_us.median(),
                p95_time_us=time_us.quantile(0.95, "linear"),
            )
            .sort("size_bytes", *by)
            .collect()
        )
        found = pn.summarize(tmp_path, by=by).select(expected.columns).collect()
        assert_frame_equal(found, expected, check_dtypes=False)
    spoilt = pn.scan(tmp_path, "npkit_spans").with_columns(damaged=pl.col("rank") == 1)
    counts = pn.summarize(spoilt, by="rank").select("count", "left_out", "median_time_us")
    assert counts.collect().row(1) == (0, 500, None)
