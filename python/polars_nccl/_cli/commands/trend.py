"""`polars-nccl trend`"""

from argparse import Namespace

import polars as pl

from polars_nccl._base.text import counted
from polars_nccl._cli import options
from polars_nccl._cli.messages import say, say_mixtures
from polars_nccl._cli.output import is_for_programs, show, show_statistics
from polars_nccl._cli.status import Exit, verdict
from polars_nccl._data.labels import as_list
from polars_nccl._perf import circumstances
from polars_nccl._perf.results import read_results
from polars_nccl._trend.history import COLUMNS, MARGIN, Trend, trend_of
from polars_nccl._trend.words import change_in_words

EXAMPLES = """
    polars-nccl trend archive/
    polars-nccl trend runs/ --label '{date}/*' --over date --by cluster
    """
_MOST_REMARKS = 5


def declare(parser: options.Parser) -> None:
    parser.set_defaults(is_gate=True)
    options.add_sources(parser)
    parser.add_argument(
        "--over",
        metavar="COLUMN",
        help="the label or column of dates or numbers that orders the runs (their own time)",
    )
    options.add_by(parser)
    options.add_margin(parser, MARGIN, "the smallest step that matters")
    options.add_format(parser)


def run(args: Namespace) -> Exit:
    dataset = options.open_dataset(args, args.sources)
    named = [*as_list(args.over), *args.by]
    results = read_results(dataset, COLUMNS, named)
    history = trend_of(results, args.over, args.by, args.margin)
    history.require_enough_nights()
    if is_for_programs(args.format):
        show(history.steps, args.format)
    elif not history.steps.is_empty():
        show_statistics(_for_people(history), args.format)

    if args.over:
        say_mixtures(circumstances.mixtures(results, named))
    for rise in history.rises[:_MOST_REMARKS]:
        say(rise)
    for sentence in history.sentences()[:_MOST_REMARKS]:
        say(sentence)
    regressions = history.regressions.height
    heading = counted(regressions, "regression") if regressions else "no regression shown"
    steps, nights = counted(history.steps.height, "step"), counted(history.nights, "night")
    say(f"{heading}: {steps} in {history.judged} series over {nights}")
    return verdict(dataset, has_fault=regressions > 0)


def _for_people(history: Trend) -> pl.DataFrame:
    changes = history.steps["changes"].to_list()
    texts = ["; ".join(map(change_in_words, own)) or None for own in changes]
    steps = history.steps.with_columns(changes=pl.Series(texts, dtype=pl.String))
    return steps.drop("sizes", "nights_before", "nights_after")
