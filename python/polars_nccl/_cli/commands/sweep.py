"""`polars-nccl sweep`"""

from argparse import Namespace
from collections.abc import Sequence

from polars_nccl._base.text import counted, printable
from polars_nccl._check.run import check_expectations
from polars_nccl._cli import options, signals
from polars_nccl._cli.findings import show_findings
from polars_nccl._cli.messages import say
from polars_nccl._cli.output import is_for_programs, show_statistics
from polars_nccl._cli.status import Exit, verdict
from polars_nccl._data.dataset import Dataset
from polars_nccl._perf.summary import Grouping, measured_tables, read_measurements, summary_of
from polars_nccl._sweep import plan as plans
from polars_nccl._sweep import runner
from polars_nccl._sweep.steps import Step, shell_line, steps_of

EXAMPLES = """
    polars-nccl sweep plan.toml --dry-run
    polars-nccl sweep plan.toml -o runs/night=12
    """


def declare(parser: options.Parser) -> None:
    parser.set_defaults(is_gate=True)
    parser.add_argument("plan", metavar="PLAN.toml")
    parser.add_argument("-o", "--output", metavar="FOLDER", help="in place of the plan's")
    parser.add_argument("--dry-run", action="store_true", help="print the commands, and run none")
    parser.add_argument("--retry", action="store_true", help="run again what failed before")
    options.add_format(parser)


def run(args: Namespace) -> Exit:
    plan = plans.read(args.plan, args.output)
    steps = list(steps_of(plan))
    for name in runner.unexpanded(steps):
        say(f"warning: {name} is passed as it is written; no shell expands its $ or ~")
    if args.dry_run:
        _describe(plan, steps)
        return Exit.FINE
    runner.require_runnable(plan, steps)
    with signals.as_interrupts():
        failures = runner.run(plan, steps, args.retry, say)
    dataset = Dataset.open(plan.output)
    wrong = _summarize(dataset, plan, args.format)
    missed = check_expectations(dataset, plan.expected)
    if missed.is_empty() and plan.expected:
        say(f"{counted(len(plan.expected), 'expectation')} met")
    elif is_for_programs(args.format):
        for message in missed["message"]:
            say(f"expectation_failed: {message}")
    elif missed.height:
        print()
        show_findings(missed, args.format)
    if failures:
        say(f"{counted(failures, 'run')} failed; `polars-nccl check {plan.output}` may say why")
    if wrong:
        say(f"{counted(wrong, 'run')} gave wrong results, and the summary leaves them out")
    return verdict(dataset, has_fault=bool(failures or wrong or missed.height))


def _describe(plan: plans.Plan, steps: Sequence[Step]) -> None:
    for step in steps:
        done = " (done)" if runner.record_of(step) else ""
        print(printable(f"# {step.log.parent.relative_to(plan.output)}{done}"))
        print(printable(shell_line(plan, step)))
    try:
        runner.require_runnable(plan, steps)
    except FileNotFoundError as error:
        # A plan is often tried on another machine than the one that will run it.
        say(f"warning: {error}")


def _summarize(dataset: Dataset, plan: plans.Plan, form: str) -> int:
    """Says how many launches gave wrong results."""
    results = read_measurements(dataset, Grouping(by=["variant"]))
    table = measured_tables(results)[0]
    first = plan.variants[0].name
    # The first variant may have failed before its first row.
    rows = results.rows if table == "perf" else results.tables[table]
    measured = rows.select("variant").unique().collect()["variant"]
    baseline = {"variant": first} if len(plan.variants) > 1 and first in measured else None
    summary = summary_of(results, table, Grouping(by=["variant"], baseline=baseline)).collect()
    if summary.is_empty():
        say("the runs printed no measurements")
    else:
        show_statistics(summary, form)
    return results.count_wrong()
