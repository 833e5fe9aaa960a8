"""Rules about what NCCL's RAS reports of a live job."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from polars_nccl._base.groups import grouped
from polars_nccl._base.text import counted, listed
from polars_nccl._check import ras_counts, ras_synthetic, synthetic
from polars_nccl._check.job import Job
from polars_nccl._check.ras import Gpu, RasReport, Statement, global_ranks, job_size, moments
from polars_nccl._check.ras_counts import Holdup, Tally
from polars_nccl._check.rule import Example, Hit, Impact, Party, Rule, Tier, detects
from polars_nccl._check.rules import hangs

_SILENT = ("dead", "unresponsive", "missing")
_REMOTE_ERROR = "Remote process error"
_NEEDS_RAS = "The output of `ncclras -f json` or `ncclras -v` (NCCL 2.24 and later)."
_GET_STACK = "On that host, `py-spy dump --native --pid PID` shows what the process is doing"


class _Names:
    """Says whom RAS's statements are about, as the rest of the job knows them."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._global_ranks = global_ranks(job.attached(RasReport))
        self._members_by_pid = grouped(job.members, lambda member: member.pid)
        statements = [own for report in job.attached(RasReport) for own in report.statements]
        self._job_size = job_size(job.attached(RasReport))
        processes = {(own.address, own.pid) for own in statements}
        self._uses_of_pid = Counter(pid for _, pid in processes)

    def parties(self, statements: Sequence[Statement]) -> list[Party]:
        return [self._party(statement) for statement in statements]

    def who(self, statements: Sequence[Statement]) -> str:
        """`rank 2 (process 102 on 10.0.0.2), 2 ranks that RAS does not name`"""
        return listed(map(self._name, statements), 4)

    def _party(self, statement: Statement) -> Party:
        gpu = statement.gpu
        rank = statement.rank if statement.nranks == self._job_size else None
        if gpu is not None:
            rank = self._global_ranks.get(gpu, rank)
        if rank is not None:
            party = self._job.party_with_rank(rank)
        else:
            party = Party() if gpu is None else self._logged_party(gpu)
        return party._replace(host=party.host or self._job.host_at(statement.address or ""))

    def _logged_party(self, gpu: Gpu) -> Party:
        members = self._members_by_pid.get(gpu.pid, [])
        # Containers give the same pids on every host.
        if len(members) == 1 and self._uses_of_pid[gpu.pid] == 1:
            return Party(members[0].host, members[0].rank)
        return Party()

    def _name(self, statement: Statement) -> str:
        rank = self._party(statement).rank
        if statement.pid is not None:
            process = f"process {statement.pid} on {statement.address}"
            return process if rank is None else f"rank {rank} ({process})"
        if rank is not None:
            return f"rank {rank}"
        if statement.rank is not None:
            return f"rank {statement.rank} of communicator {statement.comm_id}"
        return f"{counted(statement.ranks, 'rank')} that RAS does not name"


@detects(
    hangs.task_died.rule,
    Example(
        files={"ras.txt": ras_synthetic.WITH_DEAD_PROCESS},
        message="RAS has had no answer for over a minute from rank 2 (process 102 on 10.0.0.2)",
    ),
)
def process_silent(job: Job) -> Iterator[Hit]:
    reports = job.attached(RasReport)
    if not reports or job.is_finished:
        return
    # Death is for good, whereas a process that was unresponsive may have answered since.
    with_dead = [own for own in reports if any(row.state == "dead" for row in own.statements)]
    for report in [*moments(reports)[-1:], *with_dead]:
        if silent := _silent_ranks(report):
            names = _Names(job)
            is_dead = report in with_dead
            wording = "has had no answer for over a minute" if is_dead else "got no answer"
            yield Hit(
                at=report.place_of(silent[0]),
                message=f"RAS {wording} from {names.who(silent)}",
                blamed=names.parties(silent),
                advice="On that host, run `ps -o stat,wchan -p PID`. If the process is gone, "
                "`dmesg -T` shows a kill or an Xid. State T means that it was stopped, and D that "
                "it hangs in a driver or a file system. If the host does not answer, drain it.",
            )
            return


def _silent_ranks(report: RasReport) -> list[Statement]:
    """Those that a communicator in use lacks. At the end, a process may rightly be gone."""
    if report.number is None:
        return list(report.statements)
    silent: list[Statement] = []
    processes: list[Statement] = []
    for comm_id, states in grouped(report.of_kind("state"), lambda own: own.comm_id).items():
        absent = [own for own in states if own.state in _SILENT]
        present = {own.state for own in states if own.state not in (*_SILENT, "nocomm")}
        if comm_id is None:
            processes = absent
        elif present != {"finalize"}:
            silent += absent
    if not silent:
        return []
    if named := [own for own in silent if own.gpu]:
        return named
    # Before NCCL 2.26, ranks and processes are listed apart.
    largest = max(silent, key=lambda own: own.nranks or 0)
    in_largest = [own for own in silent if own.comm_id == largest.comm_id]
    if len(processes) == 1 and processes[0].gpu and largest.rank is not None:
        process = processes[0]
        return [own._replace(address=process.address, pid=process.pid) for own in in_largest]
    if largest.rank is None and any(own.gpu for own in processes):
        return processes
    return in_largest


@detects(
    Rule(
        code="communicator_error",
        tier=Tier.SYMPTOM,
        impact=Impact.CAN_FAIL,
        what="RAS reports that ranks of a communicator have an error. They are blamed, unless the "
        "error is a remote one, which only says that a peer or the network failed.",
        needs=_NEEDS_RAS,
        advice="Read that process's first NCCL WARN (set NCCL_DEBUG=WARN), and `dmesg -T` on its "
        "host. For a remote error, look at its peers and at `ibstat`.",
    ),
    Example(
        files={"ras.txt": ras_synthetic.WITH_ERROR},
        message="RAS reports System error on rank 2 (process 102 on 10.0.0.2)",
    ),
)
def communicator_error(job: Job) -> Iterator[Hit]:
    for report in moments(job.attached(RasReport)):
        errors = report.of_kind("error")
        if not errors:
            continue
        local = [own for own in errors if own.message != _REMOTE_ERROR]
        shown = local or errors
        names = _Names(job)
        yield Hit(
            at=report.place_of(shown[0]),
            message=f"RAS reports {listed(own.message for own in shown)} on {names.who(shown)}",
            blamed=names.parties(local),
        )
        return


class _Standing(NamedTuple):
    """Where a job's counts stand in its last report."""

    report: RasReport
    before: RasReport | None
    """The last one from an earlier time."""
    uneven: Sequence[Tally]
    stalled: Sequence[Tally]

    @property
    def proof(self) -> str:
        """The end of a message about `stalled`."""
        if not self.stalled or self.before is None:
            return ""
        if self.before.local_time and self.report.local_time:
            seconds = (self.report.local_time - self.before.local_time).total_seconds()
            return f"; nothing moved in {abs(seconds):.0f} s"
        return "; nothing moved between two reports"


def _standing(job: Job) -> _Standing | None:
    reports = moments(job.attached(RasReport))
    if not reports or job.is_finished:
        return None
    *earlier, last = reports
    earlier = [own for own in earlier if not own.local_time or own.local_time != last.local_time]
    before = earlier[-1] if earlier else None
    stalled = ras_counts.stalled(before, last) if before else []
    return _Standing(last, before, ras_counts.uneven(last), stalled)


@detects(
    hangs.collective_mismatch.rule,
    Example(
        files={"ras.txt": ras_synthetic.WITH_OTHER_CALL},
        message="rank 2 (process 102 on 10.0.0.2) launched broadcast where others launched "
        "all_reduce, in communicator 0xabc",
    ),
    yields_to=[hangs.collective_mismatch],
)
def other_kind_of_call(job: Job) -> Iterator[Hit]:
    standing = _standing(job)
    swaps = ras_counts.swaps(standing.uneven) if standing else []
    if standing is None or not swaps:
        return
    names = _Names(job)
    more, fewer = swaps[0]
    alike = [swap.more for swap in swaps if swap.more.collective == more.collective]
    yield Hit(
        at=standing.report.place_of(more),
        message=f"{names.who(alike)} launched {more.collective} where others launched "
        f"{fewer.collective}, in communicator {more.comm_id}",
        blamed=names.parties([swap.more for swap in swaps]),
        is_mild=standing.before is not None and not standing.stalled and not job.has_failed,
    )


@detects(
    hangs.rank_behind.rule,
    Example(
        files={"ras.txt": ras_synthetic.WITH_LAG * 2},
        message="rank 2 (process 102 on 10.0.0.2) launched 4 all_reduce calls in communicator "
        "0xabc, and others up to 5; nothing moved between two reports",
    ),
    yields_to=[other_kind_of_call, process_silent],
)
def stalled_behind(job: Job) -> Iterator[Hit]:
    standing = _standing(job)
    if standing and standing.stalled:
        yield _lag_hit(job, standing, standing.stalled)


@detects(
    hangs.rank_behind.rule,
    Example(
        files={"ras.txt": ras_synthetic.WITH_LAG, **synthetic.log(synthetic.timeout(0))},
        message="rank 2 (process 102 on 10.0.0.2) launched 4 all_reduce calls in communicator "
        "0xabc, and others up to 5",
    ),
    yields_to=[other_kind_of_call, process_silent, stalled_behind, hangs.rank_behind],
)
def behind_before_failure(job: Job) -> Iterator[Hit]:
    """One report may be from long before the failure, so firmer evidence comes first."""
    standing = _standing(job)
    if standing and standing.uneven and job.has_failed:
        yield _lag_hit(job, standing, standing.uneven)


def _lag_hit(job: Job, standing: _Standing, lags: Sequence[Tally]) -> Hit:
    holdup = ras_counts.holdup(lags)
    names = _Names(job)
    blamed = names.parties(holdup.behind)
    advice = f"{_GET_STACK}: it is busy or blocked outside NCCL, as in a data loader or a save."
    if holdup.is_cycle:
        advice = "Make all ranks call their communicators in the same order."
    elif not any(own.gpu for own in holdup.behind):
        advice = "`ncclras -f json` (NCCL 2.28.7) names every rank, and `ncclras -v` more of them."
    elif _most_are_behind(holdup):
        blamed = []
        advice = (
            f"Either {names.who(holdup.tally.ahead)} made a call that the others do not make, or "
            "those hang in the call before. Compare their stacks (`py-spy dump --pid PID`)."
        )
    return Hit(
        at=standing.report.place_of(holdup.behind[0]),
        message=_lag_in_words(holdup, names) + standing.proof,
        blamed=blamed,
        advice=advice,
    )


def _most_are_behind(holdup: Holdup) -> bool:
    free = {own.gpu for own in holdup.behind}
    behind = [own for own in holdup.tally.behind if own.gpu in free]
    return 2 * len(behind) > holdup.tally.ranks_at.total()


def _lag_in_words(holdup: Holdup, names: _Names) -> str:
    if holdup.is_cycle:
        communicators = listed((own.comm_id for own in holdup.behind), 4)
        return f"{names.who(holdup.behind)} wait for each other, in communicators {communicators}"
    first = holdup.behind[0]
    free = {own.gpu for own in holdup.behind}
    here = [own for own in holdup.tally.behind if own.gpu in free]
    calls = counted(first.launched, f"{first.collective or 'collective'} call")
    text = (
        f"{names.who(here)} launched {calls} in communicator {first.comm_id}, and others up to "
        f"{max(holdup.tally.ranks_at):,}"
    )
    gpus_here = {own.gpu for own in here}
    if elsewhere := [own for own in holdup.behind if own.gpu not in gpus_here]:
        text += f"; also behind: {names.who(elsewhere)}"
    return text


@detects(
    Rule(
        code="ras_unsettled",
        tier=Tier.REMARK,
        impact=Impact.NONE,
        what="A RAS report shows what a hang would, but a healthy job can too: ranks whose counts "
        "of calls differ, a process that did not answer once, or no call between two reports. "
        "A text and a JSON report whose files have one name, as `ras-1.txt` and `ras-1.json`, "
        "count as one.",
        needs=_NEEDS_RAS,
        advice="If the job seems stuck, ask again after longer than a step or a checkpoint takes "
        "(`ncclras -f json > ras-2.json`), and check both reports together.",
    ),
    Example(
        files={"ras.txt": ras_synthetic.WITH_LAG},
        message="rank 2 (process 102 on 10.0.0.2) launched 4 all_reduce calls in communicator "
        "0xabc, and others up to 5; the job may still be running",
    ),
    yields_to=[other_kind_of_call, process_silent, communicator_error, stalled_behind],
)
def ras_unsettled(job: Job) -> Iterator[Hit]:
    standing = _standing(job)
    if standing is None or job.has_failed:
        return
    report, before = standing.report, standing.before
    if standing.uneven:
        holdup = ras_counts.holdup(standing.uneven)
        names = _Names(job)
        yield Hit(
            at=report.place_of(holdup.behind[0]),
            message=f"{_lag_in_words(holdup, names)}; the job may still be running",
            blamed=[] if _most_are_behind(holdup) else names.parties(holdup.behind),
        )
    elif before and _counts(report) and _counts(report) == _counts(before):
        message = "no rank launched a collective call between two reports, and none is behind"
        yield Hit(at=report, message=message)
    for own in job.attached(RasReport):
        if silent := [statement for statement in own.statements if statement.state in _SILENT]:
            named = [statement for statement in silent if statement.gpu] or silent
            message = f"one RAS report lacks an answer from {_Names(job).who(named)}"
            yield Hit(at=own.place_of(named[0]), message=message)
            return


def _counts(report: RasReport) -> dict[object, Counter[int]]:
    return {key: tally.ranks_at for key, tally in ras_counts.tallies(report).items()}
