"""`polars-nccl tune`"""

import sys
from argparse import Namespace

import polars as pl

from polars_nccl._base.text import counted, printable
from polars_nccl._cli import options
from polars_nccl._cli.messages import say
from polars_nccl._cli.output import show
from polars_nccl._cli.status import Exit, verdict
from polars_nccl._perf.results import read_results
from polars_nccl._perf.tune.run import COLUMNS, Question, Tuning, tuning_of
from polars_nccl._perf.tune.tuner_file import rules_of, write_rules
from polars_nccl._perf.tune.words import MOST_SHAPES, sentences

EXAMPLES = """
    polars-nccl tune plan-runs/ -o tuner.conf
    polars-nccl tune logs/ --by NCCL_ALGO,NCCL_PROTO
    polars-nccl tune runs/ --label '{variant}_r*.log' --baseline variant=old
    """


def declare(parser: options.Parser) -> None:
    options.add_sources(parser)
    parser.add_argument(
        "--by",
        action="extend",
        type=options.comma_list,
        default=[],
        metavar="COLUMN",
        help="the labels or settings that tell variants apart (those that differ)",
    )
    options.add_pairs(parser, "--baseline", "the default is the runs with this value")
    parser.add_argument("--in-place", action="store_true", help="use the in-place measurements")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="write the rules for NCCL's example tuner plugin"
    )
    options.add_format(parser)


def run(args: Namespace) -> Exit:
    baseline = options.baseline(args.baseline)
    question = Question(by=args.by, baseline=baseline, in_place=args.in_place)
    dataset = options.open_dataset(args, args.sources)
    tuning = tuning_of(read_results(dataset, COLUMNS, question.named), question)
    _show(tuning, args.format)
    for remark in tuning.remarks:
        say(remark)
    if tuning.field.default is None:
        say("no variant is plainly the default; name one with --baseline K=V to see the gains")
    elif tuning.field.default.name != "default":
        say(f"the default is {tuning.field.default.name}")
    if tuning.has_change:
        say("a winner's gain tends to be overstated; confirm it with a fresh run")
    if args.output:
        _write(tuning, args.output)
    return verdict(dataset)


def _show(tuning: Tuning, form: str) -> None:
    if form != "table":
        show(tuning.table, form)
        for sentence in sentences(tuning):
            say(sentence)
        return
    table = tuning.table
    if len(tuning.overall) <= MOST_SHAPES:
        # The sentences say what these columns hold.
        table = table.select(pl.exclude("^overall(_.*_(percent|bytes))?$"))
    if tuning.default is None:
        table = table.select(pl.exclude("^gain_(.*_)?percent$"))
    show(table, form)
    print()
    for sentence in sentences(tuning):
        print(printable(sentence))
    sys.stdout.flush()


def _write(tuning: Tuning, path: str) -> None:
    rules = rules_of(tuning)
    write_rules(rules, path)
    say(
        f"wrote {counted(len(rules), 'rule')} to {path}, for NCCL's example tuner plugin as it "
        "ships in 2.30.3 or later; older ones crash"
    )
    say(
        "with it, other collectives and job shapes run Ring with Simple, which is slow for small "
        "messages, so load it only in jobs like those measured"
    )
    if any(rule.method.protocol == "ll128" for rule in rules):
        say("where NCCL withholds LL128 as unsafe, its rules give way to Ring with Simple too")
