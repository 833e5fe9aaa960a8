"""No secret in a result file reaches a table, an archive or a report. All inputs are synthetic."""

import json

import polars as pl
import pytest

import polars_nccl as pn
from tests.support import TABLES, log, write
from tests.support.jobs import info, up, warn

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")

ROW = "  4096 1024 float"


def with_row(text):
    return log().replace("# Out of", f"{ROW} {text} 1.00 2.00 3.00\n# Out of")


def setting(name, value, rank=0):
    return info(rank, f"{name} set by environment to {value}")


def json_result(*environment, errors=()):
    result = {"args": ["all_reduce_perf"], "start_time": "", "env": environment, "errors": errors}
    return json.dumps(result)


# Each file, and the table that holds its masked text.
LEAKS = {
    "setting": (setting("NCCL_PLUGIN_TOKEN", "hunter2 hunter3"), "settings"),
    "login": (setting("NCCL_STORE", "https://me:hunter2@store:80"), "settings"),
    "cut_setting": (setting("NCCL_PLUGIN_TOKEN", "hunter2").rstrip(), "problems"),
    "cut_login": (setting("NCCL_STORE", "https://me:hunter2").rstrip(), "problems"),
    "row": (with_row("HF_TOKEN=hunter2"), "problems"),
    "banner": (info(0, "NCCL version 2.28.9+cuda13.0 HF_TOKEN=hunter2"), "banners"),
    "warning": (warn(0, "Cuda failure with HF_TOKEN=hunter2"), "warnings"),
    "slurm": ("srun: error: n0: task 0: Exited: run --token hunter2\n", "warnings"),
    "watchdog": ("Watchdog caught collective operation timeout HF_TOKEN=hunter2\n", "warnings"),
    "quotation": ("ncclSystemError: x\nLast error:\nno answer from me:hunter2@h\n", "warnings"),
    "failure": (log(footer=False) + "n1: Test NCCL failure a.cu:1 'API_KEY=hunter2'\n", "tests"),
    "last_error": (log() + "# error: bad HF_TOKEN=hunter2\n", "tests"),
    "environment": (json_result("NCCL_X_TOKEN=hunter2", "NCCL_X=a://me:hunter2@h"), "tests"),
    "json_error": (json_result(errors=["HF_TOKEN=hunter2"]), "tests"),
    "record": (
        '{"polars_nccl_sweep": 1, "command": "run --token hunter2", "environment": []}\n',
        "problems",
    ),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_secret_is_masked_in_its_table(name, tmp_path):
    text, table = LEAKS[name]
    rows = pn.scan(write(tmp_path / "a.log", text), table).collect().write_json()
    assert ("hunter" in rows, "***" in rows) == (False, True), rows


def test_no_secret_reaches_an_archive_a_report_or_the_terminal(cli, tmp_path):
    source, archive, report = tmp_path / "runs", tmp_path / "archive", tmp_path / "report.html"
    for name, (text, _) in LEAKS.items():
        write(source / name / "a.log", text)
    differing = (setting("NCCL_X_TOKEN", f"hunter{rank}", rank) + up(rank) for rank in range(4))
    write(source / "differing/a.log", "".join(differing))
    outcomes = [
        cli("ingest", source, "--to", archive),
        cli("check", source),
        cli("report", source, "-o", report),
    ]
    assert [outcome.status for outcome in outcomes] == [0, 1, 0]
    texts = [outcome.out + outcome.err for outcome in outcomes]
    texts += [pl.read_parquet(path).write_json() for path in archive.glob("[a-z]*/*.parquet")]
    texts += [pn.scan(archive, table).collect().write_json() for table in TABLES]
    assert [text for text in texts if "hunter" in text] == []
    assert "hunter2" not in report.read_text()
    assert "HF_TOKEN=***" in report.read_text()


def test_a_quotation_that_is_shortened_shows_no_part_of_a_secret(tmp_path):
    for length in range(80, 110):
        write(tmp_path / f"{length}.log", with_row("x" * length + " me:QQQQQQQQQQQQ@host"))
    problems = pn.scan(tmp_path, "problems").filter(code="unreadable_row").collect()
    assert (problems.height, problems["message"].str.contains("Q").any()) == (30, False)


def test_harmless_settings_keep_their_values(tmp_path):
    values = {"NCCL_IB_PKEY": "32767", "NCCL_PAT_ENABLE": "2", "NCCL_NET_PATH": "/a:/b@2/c"}
    path = write(tmp_path / "a.log", "".join(setting(*item) for item in values.items()))
    assert dict(pn.scan(path, "settings").select("setting", "value").collect().rows()) == values
