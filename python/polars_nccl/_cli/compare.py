"""`polars-nccl compare`"""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping

import polars as pl

from polars_nccl._cli import say
from polars_nccl._cli.output import is_for_programs, show, show_statistics
from polars_nccl._cli.sources import open_tables
from polars_nccl._cli.summary import say_mixtures
from polars_nccl._hostlist import compress
from polars_nccl._perf import circumstances
from polars_nccl._perf.compare import REGRESSIONS, VERDICTS, compare_results
from polars_nccl._perf.results import Results, read_results
from polars_nccl._text import counted, listed, size


def run(args: Namespace) -> bool:
    if args.second is None and not (args.before and args.after):
        raise ValueError("give two sources, or one with both --before K=V and --after K=V")
    by = args.by or []
    sides = {
        "before": _side(args, "before", args.first),
        "after": _side(args, "after", args.second or args.first),
    }
    result = compare_results(
        sides,
        by=by,
        margin=args.margin,
        in_place=True if args.in_place else None,
        keep_wrong=args.keep_wrong,
        varied=[name for name, _ in [*args.before, *args.after]],
    )
    show_statistics(result, args.format)
    _show_differences(circumstances.differences(sides["before"], sides["after"]), args.format)
    is_regression = result["verdict"].is_in(REGRESSIONS).any()
    if result["ratio"].is_null().all() and not is_regression:
        raise ValueError(
            "the sides share no sound measurement of one collective, rank count, GPU model, "
            "way of launching, type and size"
        )
    mixed = [name for side in sides.values() for name in circumstances.mixtures(side, by)]
    say_mixtures(list(dict.fromkeys(mixed)))
    if (result["ratio"].is_not_null() & result["low"].is_null()).any():
        say("where there are fewer than four launches in all, the margin alone decides")
    if hosts := result["slow_hosts"].drop_nulls().explode(empty_as_null=False).to_list():
        say(f"some launches were far slower than the others; they ran on {compress(hosts)}")
    heading = "regression" if is_regression else "no regression shown"
    say(f"{heading}: {'; '.join(_counts(result, sides))}")
    return is_regression


def _side(args: Namespace, name: str, source: str) -> Results:
    tables = open_tables(args, source, where=getattr(args, name))
    side = read_results(tables, circumstances.COLUMNS, args.by or ())
    if side.launches.head(1).collect().is_empty():
        raise ValueError(f"the side {name} has no launch")
    return side


def _counts(result: pl.DataFrame, sides: Mapping[str, Results]) -> Iterator[str]:
    verdicts = Counter(result["verdict"])
    yield ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in VERDICTS if verdicts[verdict])
    outcomes = {name: _failures(side) for name, side in sides.items()}
    if result.select(pl.sum_horizontal("failed_before", "failed_after").sum()).item():
        yield f"{outcomes['after']} did not pass, against {outcomes['before']} before"
    for side, other in [("before", "after"), ("after", "before")]:
        alone = result.filter(pl.col(f"launches_{side}") > 0, pl.col(f"launches_{other}") == 0)
        if sizes := alone["size_bytes"].drop_nulls().to_list():
            yield f"{counted(len(sizes), 'row')} only {side}, at {listed(map(size, sizes))}"


def _failures(side: Results) -> str:
    has_failed = (pl.col("status") != "passed") | pl.col("wrong_results")
    launches = side.launches.select(has_failed).collect().to_series()
    return f"{launches.sum()} of {counted(len(launches), 'run')}"


def _show_differences(differences: pl.DataFrame, form: str) -> None:
    rows = [
        (item, *(listed(values) if values else None for values in sides))
        for item, *sides in differences.rows()
    ]
    if is_for_programs(form):
        for item, before, after in rows:
            say(f"{item} differs: {before or '-'} before, {after or '-'} after")
    elif rows:
        print()
        schema = dict.fromkeys(["also differs", "before", "after"], pl.String)
        show(pl.DataFrame(rows, schema, orient="row"), form)
