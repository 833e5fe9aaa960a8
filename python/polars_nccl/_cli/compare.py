"""`polars-nccl compare`"""

from argparse import Namespace

import polars as pl

from polars_nccl import _circumstances
from polars_nccl._cli import say
from polars_nccl._cli.output import is_for_programs, show
from polars_nccl._cli.sources import open_tables
from polars_nccl._compare import compare
from polars_nccl._labels import matching
from polars_nccl._perf import perf_tables
from polars_nccl._tables import LAUNCH
from polars_nccl._text import counted, listed, size

Side = dict[str, pl.LazyFrame]


def run(args: Namespace) -> bool:
    before, after = _sides(args)
    result = compare(
        before["perf"], after["perf"], by=args.by, margin=args.margin, in_place=args.in_place
    )
    show(result, args.format)
    _show_differences(_circumstances.differences(before, after), args.format)
    for side, other in [("before", "after"), ("after", "before")]:
        if sizes := result.filter(pl.col(f"launches_{other}") == 0)["size_bytes"].to_list():
            say(f"{counted(len(sizes), 'row')} only {side}, at {listed(map(size, sizes))}")
    if (result["ratio"].is_not_null() & result["low"].is_null()).any():
        say("where there are fewer than four launches in all, the margin alone decides")
    old, new = _outcomes(before), _outcomes(after)
    if broken := _fails_more(old, new):
        failed = f"{new[0]} of {counted(sum(new), 'run')} did not pass"
        say(f"regression: {failed}, against {old[0]} of {sum(old)} before")
    elif result["ratio"].is_null().all():
        raise ValueError("the sides share no collective, rank count, type and size")
    if slower := result.filter(verdict="slower").height:
        say(f"regression: {slower} of {counted(result.height, 'row')} slower")
    return bool(broken or slower)


def _sides(args: Namespace) -> list[Side]:
    if args.second is None and not (args.before and args.after):
        raise ValueError("give two sources, or one with both --before K=V and --after K=V")
    opened = [open_tables(args, source) for source in (args.first, args.second) if source]
    read = [perf_tables(t, _circumstances.COLUMNS, args.by or ()) for t in opened]
    sides = []
    for index, name in [(0, "before"), (-1, "after")]:
        pairs = getattr(args, name)
        side = _chosen(read[index], pairs)
        if side["tests"].head(1).collect().is_empty():
            wanted = " and ".join(f"{key}={value}" for key, value in pairs)
            raise ValueError(f"the side {name} has no launch" + (wanted and f" with {wanted}"))
        sides.append(side)
    return sides


def _chosen(tables: Side, pairs: list[tuple[str, str]]) -> Side:
    """Labels pick rows of every table. A fact such as `nccl_version` picks launches."""
    facts = [
        name for name, dtype in tables["tests"].collect_schema().items() if not dtype.is_nested()
    ]
    chosen = matching(pairs, facts)
    if chosen is None:
        return tables
    tests, needed = tables["tests"].filter(chosen), set(chosen.meta.root_names())
    return {
        name: frame.filter(chosen)
        if needed <= set(frame.collect_schema())
        else frame.join(tests, LAUNCH if name == "perf" else "file_id", "semi")
        for name, frame in tables.items()
    }


def _outcomes(side: Side) -> tuple[int, int]:
    """How many launches did not pass, and how many did."""
    status = side["tests"].select("status").collect()["status"]
    failed = int((status != "passed").sum())
    return failed, len(status) - failed


def _fails_more(before: tuple[int, int], after: tuple[int, int]) -> bool:
    """One flaky launch before must not excuse any number after."""
    if not before[0] or not after[0]:
        return after[0] > 0
    # Loaded only now, because it takes longer than Polars.
    from scipy.stats import fisher_exact

    return (before[1] > 0 == after[1]) or bool(fisher_exact([after, before], "greater")[1] < 0.05)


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
