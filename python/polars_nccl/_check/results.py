"""Rules about how nccl-tests launches ended."""

import posixpath
import re
from collections.abc import Iterator

from polars_nccl._base.text import counted, listed, size
from polars_nccl._check.model import Finding, Job, Row
from polars_nccl._data.stages import SAVE_LOG, describe_failure


def _hosts(test: Row) -> list[Row]:
    return [{"host": host} for host in test["hosts"] or ()]


def independent_copies(job: Job) -> Iterator[Finding]:
    for test in job.rows["tests"]:
        if test["copies"] > 1:
            yield Finding(
                "independent_copies",
                "error",
                test,
                f"{test['copies']} copies of the test each ran as rank 0, so nothing between them "
                "was measured",
                "Build nccl-tests with MPI=1 against the launcher's MPI, and run it again.",
            )


def wrong_results(job: Job) -> Iterator[Finding]:
    advice = (
        "Do not use these hosts until they pass. Rerun on halves of them, and with "
        "NCCL_PROTO=Simple, to find the GPU, link or protocol that corrupts data."
    )
    hosts = [host for test in job.rows["tests"] for host in _hosts(test)]
    if rows := job.rows["perf"]:
        sizes = listed(size(row["size_bytes"]) for row in rows)
        message = f"wrong results in {counted(len(rows), 'row')}, at {sizes}"
        yield Finding("wrong_results", "error", rows[0], message, advice, hosts)
    elif tests := [test for test in job.rows["tests"] if test["out_of_bounds"]]:
        message = f"{counted(tests[0]['out_of_bounds'], 'check')} of the results failed"
        yield Finding("wrong_results", "error", tests[0], message, advice, hosts)


def test_failed(job: Job) -> Iterator[Finding]:
    for test in job.rows["tests"]:
        if test["status"] != "failed" or job.rows["perf"] or test["out_of_bounds"]:
            continue
        hosts = _hosts(test)
        advice = "Rerun with NCCL_DEBUG=INFO. The host that reports a failure may be its victim."
        # A device error is the one failure that no other host can have caused.
        if own := re.match(r"(\S+): Test (?:CUDA|HIP) failure", test["failure"]):
            hosts, advice = [{"host": own[1]}], "Check this host's GPUs, driver and free memory."
        elif test["failure"].startswith("Avg bus"):
            advice = "The run was slower than NCCL_TESTS_MIN_BW; `suspects` can find the slow host."
        yield Finding("test_failed", "error", test, test["failure"], advice, hosts)


def test_incomplete(job: Job) -> Iterator[Finding]:
    for test in job.rows["tests"]:
        if test["status"] == "incomplete":
            yield Finding(
                "test_incomplete",
                "error",
                test,
                "the output stops before the verdict: the test hung, was killed or still runs",
                "Rerun with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,ENV,COLL to see where it stops.",
                _hosts(test),
            )


def command_failed(command: Row) -> Iterator[Finding]:
    if fault := describe_failure(command["exit_code"], timed_out=bool(command["timed_out"])):
        is_saved = posixpath.basename(command["file"]) == SAVE_LOG
        yield Finding(
            "command_failed",
            "warning" if is_saved else "error",
            command,
            f"{' '.join(command['command'][:1])} {fault}",
            "Read the output above this line; `polars-nccl sweep --retry` runs it again.",
        )
