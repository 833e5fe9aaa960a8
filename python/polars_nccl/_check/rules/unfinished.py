"""The rule about a job of which nothing else can be said than that its logs end."""

from collections.abc import Iterator

from polars_nccl._base.text import counted
from polars_nccl._check import synthetic
from polars_nccl._check.job import Job
from polars_nccl._check.rule import Example, Hit, Impact, Rule, Tier, detects
from polars_nccl._check.rules import hangs, startup
from polars_nccl._check.rules.standing import may_still_run
from polars_nccl._jobs.records import Place


@detects(
    Rule(
        code="job_unfinished",
        tier=Tier.REMARK,
        impact=Impact.NONE,
        what="The logs end with no sign of a failure or of the job's end. This says where the "
        "ranks stand, and how old the newest file is. A job that exits without destroying its "
        "communicators looks the same, and from NCCL 2.30.3 so does any, unless "
        "`NCCL_DEBUG_SUBSYS` includes `DESTROY`.",
        needs="`NCCL_DEBUG=INFO`. The subsystem `COLL` adds the calls.",
        advice="If it still runs and seems to hang, save ncclras -v twice, a minute apart, beside "
        "the logs, and check again.",
    ),
    Example(
        files=synthetic.log(synthetic.ready(), *map(synthetic.all_reduce, range(3))),
        message="3 ranks came up and made 1 collective call",
    ),
    yields_to=[startup.rank_absent, hangs.rank_behind, startup.init_incomplete],
    is_last_resort=True,
)
def job_unfinished(job: Job) -> Iterator[Hit]:
    if job.world is None or job.launches or job.has_failed or job.is_finished or not job.came_up:
        return
    ranks = job.world.ranks
    message = f"{counted(len(ranks), 'rank')} came up"
    last = min(ranks, key=lambda rank: rank.calls)
    if most := max(rank.calls for rank in ranks):
        between = f"between {last.calls:,} and " if last.calls < most else ""
        message += f" and made {between}{counted(most, 'collective call')}"
    place = Place(file=last.file, file_id=last.file_id, line=last.last_call or last.line)
    yield Hit(at=place, message=f"{message}; {may_still_run(job)}")
