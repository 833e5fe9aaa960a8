"""`sweep`, against a stand-in for nccl-tests."""

import json
import os
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

import polars_nccl as pn
from polars_nccl._base.errors import NotFoundError
from polars_nccl._sweep.plan import read_plan
from polars_nccl._sweep.run import run_sweep
from tests.support import ROOT, log, with_wrong_results, write

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")

EXAMPLE = ROOT / "examples/v100_plan.toml"
COMMAND = 'command = ["all_reduce_perf"]\n'
SECRET_PLAN = """
command = [
    "all_reduce_perf", "--token", "hunter1", "--export=ALL,HF_TOKEN=hunter2,PATH=/bin",
    "--max-tokens", 5,
]
replicates = 1
[env]
GITHUB_PAT = "hunter3"
INNOCENT = "hunter4"
NCCL_PLUGIN_TOKEN = "hunter5"
UCX_PROXY = "http://me:hunter6@p:1"
NCCL_IB_PKEY = 32767
NCCL_PAT_ENABLE = 2
CUDA_VISIBLE_DEVICES = "0,1"
"""


@pytest.fixture(autouse=True)
def diary(tmp_path, monkeypatch):
    script = (
        f'#!/bin/sh\nexec "{sys.executable}" -S "{ROOT}/python/tests/support/stand_in.py" "$@"\n'
    )
    write(tmp_path / "bin/all_reduce_perf", script).chmod(0o755)
    write(tmp_path / "bin/nvidia-smi", '#!/bin/sh\nprintf "GPU0 X $*"').chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    path = write(tmp_path / "diary", "")
    monkeypatch.setenv("STAND_IN_DIARY", str(path))
    return lambda: [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def sweep(tmp_path, cli):
    return lambda plan, *args: cli(
        "sweep", write(tmp_path / "plan.toml", plan), "-o", tmp_path / "runs", *args
    )


def commands(tmp_path):
    return pn.scan(tmp_path / "runs", "commands").collect().sort("started_at")


def assert_ended(pids):
    for pid in filter(None, pids):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
        assert state.strip()[:1] in (b"", b"Z")


def test_the_v100_experiment(sweep, tmp_path):
    outcome = sweep(EXAMPLE.read_text(), "--format", "csv")
    assert (outcome.status, "5 expectations met" in outcome.err) == (0, True), outcome.err
    slower = {
        "native_nv2": 0,
        "all_to_all_nv1": 100,
        "sparse_nv2_ring": 50,
        "pcie_x16": 900,
        "pcie_x4": 3900,
    }
    assert (
        dict(outcome.csv.select("variant", pl.col("time_vs_baseline_percent").round()).rows())
        == slower
    )
    # The probes are nine times as slow, and in no summary.
    assert pn.summarize(tmp_path / "runs", by="variant").collect()["launches"].to_list() == [2] * 5
    assert commands(tmp_path).filter(stage="measure")["variant"].to_list() == [
        *slower,
        *reversed(slower),
    ]
    assert (tmp_path / "runs/stage=save/nvidia-smi-topo/output.txt").read_text() == "GPU0 X topo -m"

    missed = sweep(EXAMPLE.read_text().replace("channels = 4", "channels = 5"))
    assert (missed.status, "channels is 4, expected 5" in missed.out) == (1, True)


def test_launches_inherit_no_settings_and_record_their_own(sweep, diary, tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_ALGO", "Tree")
    monkeypatch.setenv("TORCH_NCCL_BLOCKING_WAIT", "1")
    plan = (
        'command = ["all_reduce_perf", "$(x); y", "{folder}"]\nreplicates = 1\n'
        'env = { NCCL_PROTO = "LL", HF_TOKEN = "hunter2" }\n'
        "[variants.a]\nenv = { NCCL_P2P_DISABLE = true }"
    )
    assert sweep(plan).status == 0
    [launch], folder = diary(), str(tmp_path / "runs/variant=a/stage=measure/replicate=1")
    assert launch["env"] == {"NCCL_PROTO": "LL", "NCCL_P2P_DISABLE": "1"}
    assert launch["args"] == ["$(x); y", folder]
    pn.ingest(tmp_path / "runs", tmp_path / "archive")
    tests, records = (pn.scan(tmp_path / "archive", table) for table in ("tests", "commands"))
    joined = records.join(tests, "file_id").select("status", "exit_code", "command", "environment")
    settings = ["NCCL_PROTO=LL", "HF_TOKEN=***", "NCCL_P2P_DISABLE=1"]
    assert joined.collect().rows() == [
        ("passed", 0, ["all_reduce_perf", "$(x); y", folder], settings)
    ]


def test_a_plans_secrets_reach_the_launch_and_no_file(sweep, diary, tmp_path):
    outcome = sweep(SECRET_PLAN)
    assert (outcome.status, "hunter" in outcome.out + outcome.err) == (0, False)
    [launch] = diary()
    assert launch["args"][:2] == ["--token", "hunter1"]
    assert launch["env"]["NCCL_PLUGIN_TOKEN"] == "hunter5"
    assert "hunter" not in next(tmp_path.glob("runs/**/output.log")).read_text()
    [record] = commands(tmp_path).to_dicts()
    assert record["command"][1:] == [
        *("--token", "***", "--export=ALL,HF_TOKEN=***,PATH=/bin", "--max-tokens", "5")
    ]
    assert record["environment"] == [
        *("GITHUB_PAT=***", "INNOCENT=***", "NCCL_PLUGIN_TOKEN=***", "UCX_PROXY=http://***@p:1"),
        *("NCCL_IB_PKEY=32767", "NCCL_PAT_ENABLE=2", "CUDA_VISIBLE_DEVICES=0,1"),
    ]
    assert (sweep(SECRET_PLAN).status, len(diary())) == (0, 1)
    assert sweep(SECRET_PLAN.replace("hunter4", "other")).status == 2


def test_a_dry_run_prints_no_secret(sweep):
    outcome = sweep(SECRET_PLAN, "--dry-run")
    assert "hunter" not in outcome.out + outcome.err
    assert "NCCL_IB_PKEY=32767" in outcome.out


@pytest.mark.parametrize(
    "plan",
    [
        'command = ["HF_TOKEN=hunter2", "all_reduce_perf"]',
        'command = ["./all_reduce_perf --token hunter2"]',
        'command = ["all_reduce_perf", ["--token", "hunter2"]]',
        COMMAND + 'env.HF_TOKEN = ["hunter2"]',
        COMMAND + 'env.HF_TOKEN = "hunter2\\u0000"',
    ],
)
def test_a_mistaken_plan_is_not_quoted_with_its_secret(sweep, plan):
    outcome = sweep(plan)
    assert (outcome.status, "hunter" in outcome.err) == (2, False), outcome.err


def test_a_saved_command_that_cannot_start_is_a_warning_without_its_secret(sweep, tmp_path):
    assert sweep(COMMAND + 'replicates = 1\nsave.x = ["HF_TOKEN=hunter2", "env"]').status == 0
    saved = tmp_path / "runs/stage=save/x"
    assert (saved / "output.txt").read_text().startswith("could not start HF_TOKEN=***:")
    assert pn.check(saved).select("severity", "code").rows() == [("warning", "command_failed")]


def test_a_sweep_whose_records_hold_secrets_resumes_and_reads_masked(sweep, diary, tmp_path):
    # As the first release wrote it.
    record = {
        "polars_nccl_sweep": 1,
        "command": ["all_reduce_perf", "--token", "hunter1"],
        "environment": ["GITHUB_PAT=hunter2"],
        "exit_code": 0,
        "timed_out": False,
        "started_at_us": 1,
        "duration_s": 0.1,
        "digest": "c247d1afde807dd0",
    }
    log = tmp_path / "runs/variant=default/stage=measure/replicate=1/output.log"
    write(log, json.dumps(record) + "\n")
    plan = 'command = ["all_reduce_perf", "--token", "hunter1"]\nenv.GITHUB_PAT = "hunter2"\n'
    assert (sweep(plan + "replicates = 2").status, len(diary())) == (0, 1)
    masked = (["all_reduce_perf", "--token", "***"], ["GITHUB_PAT=***"])
    assert commands(tmp_path).select("command", "environment").rows() == [masked] * 2


def test_a_failure_is_recorded_and_the_rest_still_runs(sweep, diary, tmp_path):
    plan = COMMAND + 'replicates = 1\n[variants.bad]\nenv.STAND_IN = "fail"\n[variants.good]'
    outcome = sweep(plan)
    assert (outcome.status, "exited with 1" in outcome.err, "good" in outcome.out) == (
        1,
        True,
        True,
    )
    assert commands(tmp_path)["exit_code"].to_list() == [1, 0]
    findings = pn.check(tmp_path / "runs")
    assert (findings["code"].to_list(), findings["job"].n_unique()) == (
        ["test_failed", "command_failed"],
        1,
    )
    assert (sweep(plan).status, len(diary())) == (1, 2)
    assert (sweep(plan, "--retry").status, len(diary())) == (1, 3)


def test_a_time_out_ends_the_whole_group(sweep, diary, tmp_path, monkeypatch):
    monkeypatch.setattr("polars_nccl._sweep.process._GRACE_S", 0.2)
    outcome = sweep(COMMAND + 'replicates = 1\ntimeout_s = 2\nenv.STAND_IN = "hang"')
    assert (outcome.status, "timed out" in outcome.err) == (1, True)
    assert commands(tmp_path).select("timed_out", "exit_code").rows() == [(True, -signal.SIGKILL)]
    assert_ended(diary()[0]["pids"])
    # The row was cut in the middle of its time, which must not pass for a whole one.
    assert pn.scan(tmp_path / "runs").collect()["time_us"].drop_nulls().is_empty()


def test_nothing_outlives_a_launch(sweep, diary, monkeypatch):
    monkeypatch.setattr("polars_nccl._sweep.process._GRACE_S", 0.2)
    assert sweep(COMMAND + 'replicates = 1\nenv.STAND_IN = "orphan"').status == 0
    assert_ended(diary()[0]["pids"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_sweep_resumes(number, sweep, diary, tmp_path):
    assert sweep(COMMAND + "replicates = 1").status == 0
    plan = write(tmp_path / "plan.toml", COMMAND + "replicates = 3")
    line = [sys.executable, "-m", "polars_nccl", "sweep", plan, "-o", tmp_path / "runs"]
    with subprocess.Popen(
        line,
        env={**os.environ, "STAND_IN": "hang"},
        # A job in a shell's background ignores SIGINT, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while len(diary()) < 2 and process.poll() is None:
                time.sleep(0.05)
            assert "another sweep" in sweep(plan.read_text()).err
        finally:
            process.send_signal(number)
    assert process.returncode == 130
    assert_ended(diary()[1]["pids"])
    assert [path.parent.name for path in tmp_path.glob("runs/**/*.log")] == ["replicate=1"]
    assert sweep(plan.read_text(), "--format", "csv").csv["launches"].to_list() == [3]
    assert len(diary()) == 4


def test_a_changed_plan_is_not_mixed_with_old_runs(sweep):
    assert sweep(COMMAND + "replicates = 1").status == 0
    outcome = sweep(COMMAND + 'env.NCCL_ALGO = "Ring"')
    assert (outcome.status, "another command, setting or topology" in outcome.err) == (2, True)


def test_a_dry_run_runs_nothing(sweep, diary, tmp_path):
    outcome = sweep(COMMAND + 'replicates = 2\nenv.NCCL_ALGO = "a b"', "--dry-run")
    assert outcome.out.count("NCCL_ALGO='a b' all_reduce_perf\n") == 2
    assert (diary(), (tmp_path / "runs").exists()) == ([], False)


def test_a_plans_own_topology_and_list_edits(sweep, tmp_path):
    write(tmp_path / "t.xml", (ROOT / "examples/topologies/four_gpus.xml").read_text())
    plan = (
        'topology = "t.xml"\nreplicates = 1\n[variants.ring]\nedits.keep-pairs = [[0, 1], [0, 3]]'
    )
    assert sweep(COMMAND + plan, "--format", "csv").csv["median_time_us"].to_list() == [12500.0]


@pytest.mark.parametrize(
    ("plan", "reason"),
    [
        ('command = "all_reduce_perf -g 4"', "list of arguments"),
        ('command = ["no_such_perf"]', "no program no_such_perf"),
        (COMMAND + "replicate = 2", "no key 'replicate'"),
        (COMMAND + "replicates = 0", "whole number above 0"),
        (COMMAND + "replicates = true", "whole number above 0"),
        (COMMAND + "timeout_s = nan", "timeout_s must be a number above 0"),
        ("replicates = 1", "command must be a list of arguments"),
        (COMMAND + 'env = { "A B" = 1 }', 'like { NCCL_ALGO = "Ring" }'),
        (COMMAND + '[variants.a]\nenv = "NCCL_ALGO=Ring"', "in variants.a, env must be a table"),
        (COMMAND + 'probe.command = "x"', "in probe, command must be a list of arguments"),
        (COMMAND + 'save.os = "uname -a"', "a list of arguments for each name"),
        (COMMAND + '[variants."../x"]', "unlike '../x'"),
        (COMMAND + '[variants.a]\ntopology = "gone.xml"', "gone.xml"),
        (COMMAND + "[variants.a]\nedits.width = 4", "no key 'width'"),
    ],
)
def test_a_mistaken_plan_stops_before_any_launch(sweep, diary, plan, reason):
    outcome = sweep(plan)
    assert (outcome.status, reason in outcome.err, diary()) == (2, True, []), outcome.err


def test_a_misspelt_expectation_stops_before_any_launch(sweep, diary):
    outcome = sweep(COMMAND + '[[expect]]\ntable = "perf"\nmin = { busbw = 3 }')
    assert (outcome.status, "no label or column 'busbw'" in outcome.err, diary()) == (2, True, [])


def test_probes_do_not_fail_an_expected_bandwidth(sweep):
    plan = (
        COMMAND + 'replicates = 1\nprobe = true\n[[expect]]\ntable = "perf"\nmin.busbw_gbs = 10\n'
    )
    assert (sweep(plan).status, sweep(plan + 'where.stage = "probe"').status) == (0, 1)


def test_a_setting_written_for_a_shell_is_pointed_out(sweep):
    outcome = sweep(COMMAND + 'env.LD_LIBRARY_PATH = "/opt/nccl:$LD_LIBRARY_PATH"', "--dry-run")
    assert "LD_LIBRARY_PATH is passed as it is written" in outcome.err


def test_a_variant_with_wrong_results_has_no_figures(sweep, tmp_path):
    write(tmp_path / "sound.log", log([(1024, 10.0)]))
    write(tmp_path / "corrupt.log", with_wrong_results(log([(1024, 5.0)])))
    plan = f"""
    command = ["sh", "-c", "cat {tmp_path}/$LOG"]
    replicates = 1
    variants.sound.env.LOG = "sound.log"
    variants.corrupt.env.LOG = "corrupt.log"
    """
    outcome = sweep(plan, "--format", "csv")
    figures = outcome.csv.select("variant", "left_out", "time_vs_baseline_percent").rows()
    assert (outcome.status, figures) == (1, [("corrupt", 1, None), ("sound", 0, 0)])


def test_a_sweep_gives_its_outcome_without_the_command_line(tmp_path):
    plan = COMMAND + 'replicates = 1\n[variants.good]\n[variants.bad]\nenv.STAND_IN = "fail"'
    lines = []
    outcome = run_sweep(read_plan(str(write(tmp_path / "plan.toml", plan))), lines.append)
    assert (outcome.failed_launches, outcome.wrong_launches, outcome.has_fault) == (1, 0, True)
    assert outcome.summary["variant"].to_list() == ["good"]
    assert lines[-1] == "2/2 variant=bad/stage=measure/replicate=1 exited with 1"


@pytest.mark.parametrize(
    ("plan", "error"),
    [
        ('command = ["no_such_perf"]', NotFoundError),
        (COMMAND + 'output = "plan.toml/x"', pn.StorageError),
    ],
)
def test_a_sweep_raises_the_packages_errors(tmp_path, plan, error):
    with pytest.raises(error):
        run_sweep(read_plan(str(write(tmp_path / "plan.toml", plan))), print)


def test_open_mpi_is_told_to_pass_on_a_variants_settings(sweep, tmp_path):
    plan = """
    command = ["sh", "-c", "echo $OMPI_MCA_mca_base_env_list_internal"]
    replicates = 1
    env.NCCL_PROTO = "LL"
    variants.a = { env.NCCL_ALGO = "Tree", topology = "t.xml" }
    """
    write(tmp_path / "t.xml", (ROOT / "examples/topologies/four_gpus.xml").read_text())
    assert sweep(plan).status == 0
    output = next(tmp_path.glob("runs/**/output.log")).read_text()
    assert output.splitlines()[0] == "NCCL_PROTO;NCCL_ALGO;NCCL_TOPO_FILE"
