"""`polars-nccl compare`"""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping

import polars as pl

from polars_nccl._base.errors import InputError
from polars_nccl._base.hosts import compress
from polars_nccl._base.text import counted, listed, size
from polars_nccl._cli import options
from polars_nccl._cli.messages import say, say_mixtures
from polars_nccl._cli.output import is_for_programs, show, show_statistics
from polars_nccl._cli.status import Exit, verdict
from polars_nccl._perf import circumstances
from polars_nccl._perf.compare import MARGIN, REGRESSIONS, VERDICTS, Criteria, compare_results
from polars_nccl._perf.results import Results, read_results

EXAMPLES = """
    polars-nccl compare old/ new/
    polars-nccl compare archive/ --before driver=570 --after driver=580 --margin 10%
    """


def declare(parser: options.Parser) -> None:
    parser.set_defaults(is_gate=True)
    parser.add_argument("first", metavar="BEFORE", help=options.SOURCE)
    parser.add_argument("second", metavar="AFTER", nargs="?", help="by default, the same source")
    for side in ("before", "after"):
        purpose = f"the side {side} is the runs with this value, as for --where"
        options.add_pairs(parser, f"--{side}", purpose)
    options.add_reading(parser)
    options.add_by(parser)
    options.add_measurements(parser)
    options.add_margin(parser, MARGIN, "the change that matters")
    options.add_format(parser)


def run(args: Namespace) -> Exit:
    if args.second is None and not (args.before and args.after):
        raise InputError("give two sources, or one with both --before K=V and --after K=V")
    datasets = {
        "before": options.open_dataset(args, args.first, args.before),
        "after": options.open_dataset(args, args.second or args.first, args.after),
    }
    sides = {
        name: read_results(dataset, circumstances.COLUMNS, args.by)
        for name, dataset in datasets.items()
    }
    for name, side in sides.items():
        if side.count_launches() == 0:
            raise InputError(f"the side {name} has no launch")
    criteria = Criteria(
        by=args.by,
        margin=args.margin,
        in_place=args.in_place or None,
        keep_wrong=args.keep_wrong,
        varied=[name for name, _ in [*args.before, *args.after]],
    )
    comparison = compare_results(sides, criteria)
    show_statistics(comparison, args.format)
    _show_differences(circumstances.differences(sides["before"], sides["after"]), args.format)

    is_regression = comparison["verdict"].is_in(REGRESSIONS).any()
    if comparison["ratio"].is_null().all() and not is_regression:
        raise InputError(
            "the sides share no sound measurement of one collective, rank count, GPU model, "
            "way of launching, type and size"
        )
    mixed = [name for side in sides.values() for name in circumstances.mixtures(side, args.by)]
    say_mixtures(list(dict.fromkeys(mixed)))
    _remark(comparison)
    heading = "regression" if is_regression else "no regression shown"
    say(f"{heading}: {'; '.join(_counts(comparison, sides))}")
    return verdict(*datasets.values(), has_fault=is_regression)


def _remark(comparison: pl.DataFrame) -> None:
    if (comparison["ratio"].is_not_null() & comparison["low"].is_null()).any():
        say("where there are fewer than four launches in all, the margin alone decides")
    hosts = comparison["slow_hosts"].drop_nulls().explode(empty_as_null=False).to_list()
    if hosts:
        say(f"some launches were far slower than the others; they ran on {compress(hosts)}")


def _counts(comparison: pl.DataFrame, sides: Mapping[str, Results]) -> Iterator[str]:
    verdicts = Counter(comparison["verdict"])
    yield ", ".join(f"{verdicts[word]} {word}" for word in VERDICTS if verdicts[word])
    if any(side.count_failed() for side in sides.values()):
        shares = {
            name: f"{side.count_failed()} of {counted(side.count_launches(), 'run')}"
            for name, side in sides.items()
        }
        yield f"{shares['after']} did not pass, against {shares['before']} before"
    for side, other in [("before", "after"), ("after", "before")]:
        alone = comparison.filter(pl.col(f"launches_{side}") > 0, pl.col(f"launches_{other}") == 0)
        if sizes := alone["size_bytes"].drop_nulls().to_list():
            yield f"{counted(len(sizes), 'row')} only {side}, at {listed(map(size, sizes))}"


def _show_differences(differences: pl.DataFrame, form: str) -> None:
    rows = [
        {"also differs": item, "before": _listed(before), "after": _listed(after)}
        for item, before, after in differences.rows()
    ]
    if is_for_programs(form):
        for row in rows:
            before, after = row["before"] or "-", row["after"] or "-"
            say(f"{row['also differs']} differs: {before} before, {after} after")
    elif rows:
        print()
        show(pl.DataFrame(rows, dict.fromkeys(rows[0], pl.String)), form)


def _listed(values: list[str] | None) -> str | None:
    return listed(values) if values else None
