"""`polars-nccl sweep`"""

import signal
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from polars_nccl._check import check_expectations
from polars_nccl._cli import say
from polars_nccl._cli.check import show_findings
from polars_nccl._cli.output import is_for_programs, show_statistics
from polars_nccl._perf.summary import Grouping, measured_tables, read_measurements, summary_of
from polars_nccl._sweep import plan as plans
from polars_nccl._sweep import runner
from polars_nccl._sweep.steps import Step, shell_line, steps_of
from polars_nccl._tables import Tables
from polars_nccl._text import counted, printable


def run(args: Namespace) -> bool:
    plan = plans.read(args.plan, args.output)
    steps = list(steps_of(plan))
    for name in runner.unexpanded(steps):
        say(f"warning: {name} is passed as it is written; no shell expands its $ or ~")
    if args.dry_run:
        _describe(plan, steps)
        return False
    runner.require_runnable(plan, steps)
    with _ending_as_an_interrupt():
        failures = runner.run(plan, steps, args.retry, say)
    tables = Tables(plan.output)
    wrong = _summarize(tables, plan, args.format)
    missed = check_expectations(tables, plan.expected)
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
    return bool(failures or wrong or missed.height)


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


def _summarize(tables: Tables, plan: plans.Plan, form: str) -> int:
    """Says how many launches gave wrong results."""
    results = read_measurements(tables, Grouping(by=["variant"]))
    table = measured_tables(results)[0]
    first = plan.variants[0].name
    # The first variant may have failed before its first row.
    measured = results.tables[table].select("variant").unique().collect()["variant"]
    baseline = {"variant": first} if len(plan.variants) > 1 and first in measured else None
    summary = summary_of(results, table, Grouping(by=["variant"], baseline=baseline)).collect()
    if summary.is_empty():
        say("the runs printed no measurements")
    else:
        show_statistics(summary, form)
    return results.launches.filter("wrong_results").collect().height


@contextmanager
def _ending_as_an_interrupt() -> Iterator[None]:
    """A launch has its own session, so it would outlive a scheduler's or a terminal's signal."""
    # Under nohup, a hang-up stays ignored.
    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
