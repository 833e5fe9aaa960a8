"""What to say of a job whose logs merely end. It may hang, have been killed, or still run."""

from dataclasses import replace
from datetime import datetime, timedelta, timezone

from polars_nccl._base.text import counted
from polars_nccl._check.job import Job
from polars_nccl._check.rule import Hit

# PyTorch too waits this long before it takes a pause for a hang.
_LONGEST_PAUSE = timedelta(minutes=10)
_UNITS = {"day": timedelta(days=1), "hour": timedelta(hours=1), "minute": timedelta(minutes=1)}


def as_standstill(job: Job, hit: Hit) -> Hit:
    """For a hit that a snapshot of a running job gives too: it is an error only after a failure."""
    if job.has_failed:
        return hit
    silence = _silence(job)
    is_recent = silence is not None and silence < _LONGEST_PAUSE
    message = f"{hit.message}; {may_still_run(job)}"
    return replace(hit, message=message, is_mild=True, is_remark=is_recent)


def may_still_run(job: Job) -> str:
    return f"nothing shows a failure, so the job may still be running{age_of(job)}"


def age_of(job: Job) -> str:
    """` (its log was last written 3 hours ago)`, or nothing if that is unknown."""
    silence = _silence(job)
    if silence is None:
        return ""
    spans = (counted(silence // span, unit) for unit, span in _UNITS.items() if silence >= span)
    return f" (its log was last written {next(spans, 'less than a minute')} ago)"


def _silence(job: Job) -> timedelta | None:
    return None if job.written_at is None else datetime.now(timezone.utc) - job.written_at
