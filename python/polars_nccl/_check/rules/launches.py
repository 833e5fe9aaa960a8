"""Rules about how launches of nccl-tests, and the commands of a sweep, ended."""

import posixpath
from collections.abc import Iterator

from polars_nccl._base.text import counted, listed, size
from polars_nccl._check import synthetic
from polars_nccl._check.job import Job
from polars_nccl._check.records import Command, Launch
from polars_nccl._check.rule import Example, Hit, Impact, Party, Rule, Tier, detects
from polars_nccl._check.rules.standing import age_of
from polars_nccl._check.signatures.facts import DeviceFailed, TooSlow
from polars_nccl._data.stages import SAVE_LOG, describe_failure

_NEEDS_OUTPUT = "The output of nccl-tests."


def _hosts(launch: Launch) -> list[Party]:
    return [Party(host) for host in launch.hosts or ()]


@detects(
    Rule(
        code="independent_copies",
        tier=Tier.CAUSE,
        impact=Impact.FAILS,
        what="Several processes each ran the test alone, as rank 0. Their numbers look good, but "
        "say nothing of the network.",
        needs=_NEEDS_OUTPUT,
        advice="Build nccl-tests with MPI=1 against the launcher's MPI, and run it again.",
    ),
    Example(
        files=synthetic.log(
            synthetic.LAUNCH_HEADER,
            synthetic.LAUNCH_HEADER,
            synthetic.listed_device(0, rank=0),
            synthetic.listed_device(1, rank=0),
            synthetic.LAUNCH_COLUMNS,
        ),
        message="2 copies of the test each ran as rank 0, so nothing between them was measured",
    ),
)
def independent_copies(job: Job) -> Iterator[Hit]:
    for launch in job.launches:
        if launch.copies > 1:
            yield Hit(
                at=launch,
                message=f"{launch.copies} copies of the test each ran as rank 0, so nothing "
                "between them was measured",
            )


@detects(
    Rule(
        code="wrong_results",
        tier=Tier.CAUSE,
        impact=Impact.FAILS,
        what="nccl-tests found wrong elements in a result. The launch's hosts are the candidates.",
        needs="The output of nccl-tests, with validation on.",
        advice="Do not use these hosts until they pass. Rerun on halves of them, and with "
        "NCCL_PROTO=Simple, to find the GPU, link or protocol that corrupts data.",
    ),
    Example(
        files=synthetic.log(
            synthetic.launch(),
            "   1024 256 float sum -1 10.00 0.10 0.10 3 10.00 0.10 0.10 0\n",
            "# Out of bounds values : 1 FAILED\n",
        ),
        message="wrong results in 1 row, at 1 KiB",
    ),
)
def wrong_results(job: Job) -> Iterator[Hit]:
    failed = [launch for launch in job.launches if launch.out_of_bounds]
    if not job.wrong_rows and not failed:
        return
    # A `job` label can put healthy launches in the same job.
    affected = {(record.file_id, record.test) for record in [*job.wrong_rows, *failed]}
    launches = (launch for launch in job.launches if (launch.file_id, launch.test) in affected)
    hosts = [host for launch in launches for host in _hosts(launch)]
    if job.wrong_rows:
        sizes = listed(size(row.size_bytes) for row in job.wrong_rows)
        message = f"wrong results in {counted(len(job.wrong_rows), 'row')}, at {sizes}"
        yield Hit(at=job.wrong_rows[0], message=message, blamed=hosts)
    else:
        message = f"{counted(failed[0].out_of_bounds or 0, 'check')} of the results failed"
        yield Hit(at=failed[0], message=message, blamed=hosts)


@detects(
    Rule(
        code="test_failed",
        tier=Tier.VERDICT,
        impact=Impact.FAILS,
        what="nccl-tests stopped with an error, or was slower than `NCCL_TESTS_MIN_BW`. A failure "
        "of CUDA or HIP blames the host that reports it. For any other, the launch's hosts are the "
        "candidates.",
        needs=_NEEDS_OUTPUT,
        advice="Rerun with NCCL_DEBUG=INFO. The host that reports a failure may be its victim.",
    ),
    Example(
        files=synthetic.log(
            synthetic.launch(), "node1: Test NCCL failure common.cu:1102 'internal error'\n"
        ),
        message="node1: Test NCCL failure common.cu:1102 'internal error'",
    ),
)
def test_failed(job: Job) -> Iterator[Hit]:
    with_wrong_rows = {(row.file_id, row.test) for row in job.wrong_rows}
    for launch in job.launches:
        has_wrong_results = launch.out_of_bounds or (launch.file_id, launch.test) in with_wrong_rows
        if launch.status != "failed" or has_wrong_results:
            continue
        blamed = _hosts(launch)
        advice = None
        # A device error is the one failure that no other host can have caused.
        if failure := launch.meaning.first(DeviceFailed):
            blamed = [Party(failure.host)]
            advice = "Check this host's GPUs, driver and free memory with nvidia-smi and dmesg -T."
        elif launch.meaning.has(TooSlow):
            advice = "The run was slower than NCCL_TESTS_MIN_BW; `suspects` can find the slow host."
        yield Hit(at=launch, message=launch.failure or "it failed", blamed=blamed, advice=advice)


@detects(
    Rule(
        code="test_incomplete",
        tier=Tier.VERDICT,
        impact=Impact.FAILS,
        what="The output of nccl-tests ends before its footer. The launch's hosts are the "
        "candidates.",
        needs=_NEEDS_OUTPUT,
        advice="Rerun with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,ENV,COLL to see where it stops.",
    ),
    Example(
        files=synthetic.log(synthetic.launch()),
        message="the output stops before the verdict: the test hung, was killed or still runs",
    ),
)
def test_incomplete(job: Job) -> Iterator[Hit]:
    for launch in job.launches:
        if launch.status == "incomplete":
            message = "the output stops before the verdict: the test hung, was killed or still runs"
            yield Hit(at=launch, message=message + age_of(job), blamed=_hosts(launch))


@detects(
    Rule(
        code="command_failed",
        tier=Tier.VERDICT,
        impact=Impact.FAILS,
        what="A command of a sweep timed out, could not be started or exited with an error. For a "
        "command under `save`, that is only a warning.",
        needs="The output folder of `polars-nccl sweep`.",
        advice="Read the output above this line; `polars-nccl sweep --retry` runs it again.",
    ),
    Example(
        files=synthetic.log(
            '{"polars_nccl_sweep": 1, "command": ["mpirun"], "environment": [], "exit_code": 1, '
            '"timed_out": false, "started_at_us": 1767225600000000, "duration_s": 2}\n'
        ),
        message="mpirun exited with 1",
    ),
)
def command_failed(command: Command) -> Iterator[Hit]:
    if fault := describe_failure(command.exit_code, timed_out=command.timed_out):
        program = command.command[0] if command.command else ""
        is_saved = posixpath.basename(command.file) == SAVE_LOG
        yield Hit(at=command, message=f"{program} {fault}", is_mild=is_saved)
