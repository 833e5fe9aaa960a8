"""`polars-nccl sweep`"""

import shlex
import signal
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from polars_nccl._check import check_expectations
from polars_nccl._cli import say
from polars_nccl._cli.check import show_findings
from polars_nccl._cli.output import is_for_programs, show
from polars_nccl._summary import measurements, summary_of
from polars_nccl._sweep import plan as plans
from polars_nccl._sweep import runner
from polars_nccl._sweep.steps import Step, environment, steps_of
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
    _summarize(tables, plan, args.format)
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
    return bool(failures or missed.height)


def _describe(plan: plans.Plan, steps: Sequence[Step]) -> None:
    for step in steps:
        settings = [
            f"{name}={shlex.quote(value)}" for name, value in environment(plan, step).items()
        ]
        done = " (done)" if runner.record_of(step) else ""
        print(printable(f"# {step.log.parent.relative_to(plan.output)}{done}"))
        print(printable(" ".join([*settings, shlex.join(map(step.filled, step.command))])))
    try:
        runner.require_runnable(plan, steps)
    except FileNotFoundError as error:
        # A plan is often tried on another machine than the one that will run it.
        say(f"warning: {error}")


def _summarize(tables: Tables, plan: plans.Plan, form: str) -> None:
    baseline = {"variant": plan.variants[0].name} if len(plan.variants) > 1 else {}
    frame = next(iter(measurements(tables, ["variant"]).values()))
    summary = summary_of(frame, ["variant"], baseline, in_place=False).collect()
    if summary.is_empty():
        say("the runs printed no measurements")
    else:
        show(summary, form)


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
