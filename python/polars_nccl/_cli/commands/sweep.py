"""`polars-nccl sweep`"""

import shlex
from argparse import Namespace

from polars_nccl._base.text import counted, printable
from polars_nccl._cli import options, signals
from polars_nccl._cli.findings import show_findings
from polars_nccl._cli.messages import say
from polars_nccl._cli.output import is_for_programs, show_statistics
from polars_nccl._cli.status import Exit, verdict
from polars_nccl._sweep.plan import Plan, read_plan
from polars_nccl._sweep.run import Outcome, dry_run, run_sweep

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
    plan = read_plan(args.plan, args.output)
    if args.dry_run:
        for step in dry_run(plan):
            print(printable(f"# {step.folder} (done)" if step.is_done else f"# {step.folder}"))
            print(printable(step.shell_line))
        return Exit.FINE
    with signals.as_interrupts():
        outcome = run_sweep(plan, say, retry=args.retry)
    if outcome.summary.is_empty():
        say("the runs printed no measurements")
    else:
        show_statistics(outcome.summary, args.format)
    _show_expectations(outcome, plan, args.format)
    if outcome.failed_launches:
        runs = counted(outcome.failed_launches, "run")
        say(f"{runs} failed; `polars-nccl check {plan.output}` may say why")
    if outcome.wrong_launches:
        runs = counted(outcome.wrong_launches, "run")
        say(f"{runs} gave wrong results, and the summary leaves them out")
    if len(plan.variants) > 1 and "launches" in outcome.summary and outcome.summary.height:
        command = shlex.join(["polars-nccl", "tune", str(plan.output)])
        say(f"`{command}` says which variant is best at which sizes")
    return verdict(outcome.dataset, has_fault=outcome.has_fault)


def _show_expectations(outcome: Outcome, plan: Plan, form: str) -> None:
    if not plan.expectations:
        return
    missed = outcome.missed_expectations
    if missed.is_empty():
        say(f"{counted(len(plan.expectations), 'expectation')} met")
    elif is_for_programs(form):
        for message in missed["message"]:
            say(f"expectation_failed: {message}")
    else:
        print()
        show_findings(missed, form)
