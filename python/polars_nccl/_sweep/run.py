"""A sweep from start to end: checks the plan, runs its steps, and judges what they left."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from polars_nccl._base.errors import NotFoundError
from polars_nccl._check.run import check_expectations
from polars_nccl._data.dataset import Dataset
from polars_nccl._perf.results import Results
from polars_nccl._perf.summary import Grouping, measured_tables, read_measurements, summary_of
from polars_nccl._sweep.plan import Plan
from polars_nccl._sweep.preflight import require_runnable, shell_warnings
from polars_nccl._sweep.record import read_record
from polars_nccl._sweep.runner import Tell, run_steps
from polars_nccl._sweep.steps import steps_of


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What a sweep measured, and what went wrong in it."""

    dataset: Dataset
    """Its output folder, for further analyses."""
    summary: pl.DataFrame
    """By variant, against the first."""
    missed_expectations: pl.DataFrame
    """As findings of `check`."""
    failed_launches: int
    wrong_launches: int
    """Those with wrong results, which the summary leaves out."""

    @property
    def has_fault(self) -> bool:
        return any([self.failed_launches, self.wrong_launches, self.missed_expectations.height])


@dataclass(frozen=True, kw_only=True)
class PlannedStep:
    """A step as a dry run shows it."""

    folder: Path
    """Below the sweep's output folder."""
    shell_line: str
    is_done: bool


def run_sweep(plan: Plan, tell: Tell, *, retry: bool = False) -> Outcome:
    """Runs or resumes a sweep. With `retry`, the steps that failed before run again."""
    steps = steps_of(plan)
    # These cannot wait for the end, as other warnings do.
    for warning in shell_warnings(steps):
        tell(f"warning: {warning}")
    require_runnable(plan, steps)
    failed_launches = run_steps(plan, steps, tell, retry=retry)
    dataset = Dataset.open(plan.output)
    results = read_measurements(dataset, Grouping(by=["variant"]))
    return Outcome(
        dataset=dataset,
        summary=_summarize(results, plan),
        missed_expectations=check_expectations(dataset, plan.expectations),
        failed_launches=failed_launches,
        wrong_launches=results.count_wrong(),
    )


def dry_run(plan: Plan) -> list[PlannedStep]:
    """Checks a plan, and says what it would run."""
    steps = steps_of(plan)
    for warning in shell_warnings(steps):
        warnings.warn(warning, stacklevel=2)
    try:
        require_runnable(plan, steps)
    except NotFoundError as error:
        # A plan is often tried on another machine than the one that will run it.
        warnings.warn(str(error), stacklevel=2)
    return [
        PlannedStep(
            folder=step.folder.relative_to(plan.output),
            shell_line=step.shell_line(),
            is_done=read_record(step.log) is not None,
        )
        for step in steps
    ]


def _summarize(results: Results, plan: Plan) -> pl.DataFrame:
    table = measured_tables(results)[0]
    rows = results.rows if table == "perf" else results.tables[table]
    measured_variants = rows.select("variant").unique().collect()["variant"]
    first = plan.variants[0].name
    # The first variant may have failed before its first row.
    has_baseline = len(plan.variants) > 1 and first in measured_variants
    grouping = Grouping(by=["variant"], baseline={"variant": first} if has_baseline else None)
    return summary_of(results, table, grouping).collect()
