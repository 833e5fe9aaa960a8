"""`polars-nccl compare`"""

from argparse import Namespace

import polars as pl

from polars_nccl import _circumstances
from polars_nccl._cli import say
from polars_nccl._cli.output import show
from polars_nccl._cli.sources import open_tables
from polars_nccl._compare import compare
from polars_nccl._labels import matching
from polars_nccl._perf import perf_tables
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
    broken = _broken(after) if not _broken(before) else 0
    if broken:
        say(f"regression: every launch passed before, and {broken} did not after")
    elif result["ratio"].is_null().all():
        raise ValueError("the sides share no collective, rank count, type and size")
    if slower := result.filter(verdict="slower").height:
        say(f"regression: {slower} of {counted(result.height, 'row')} slower")
    return bool(broken or slower)


def _sides(args: Namespace) -> list[Side]:
    if args.second is None and not (args.before and args.after):
        raise ValueError("give two sources, or one with both --before K=V and --after K=V")
    opened = [open_tables(args, source) for source in (args.first, args.second) if source]
    read = [perf_tables(t, _circumstances.COLUMNS, all_columns=bool(args.by)) for t in opened]
    sides = []
    for index, name in [(0, "before"), (-1, "after")]:
        pairs = getattr(args, name)
        chosen = matching(pairs, [*opened[index].labels, "file"])
        side = {t: f if chosen is None else f.filter(chosen) for t, f in read[index].items()}
        if side["tests"].head(1).collect().is_empty():
            wanted = " and ".join(f"{key}={value}" for key, value in pairs)
            raise ValueError(f"the side {name} has no launch" + (wanted and f" with {wanted}"))
        sides.append(side)
    return sides


def _broken(side: Side) -> int:
    return side["tests"].filter(pl.col("status") != "passed").select("test").collect().height


def _show_differences(differences: pl.DataFrame, form: str) -> None:
    rows = [
        (item, *(listed(values) if values else None for values in sides))
        for item, *sides in differences.rows()
    ]
    if form in ("csv", "json"):
        # A program that reads the output expects one table.
        for item, before, after in rows:
            say(f"{item} differs: {before or '-'} before, {after or '-'} after")
    elif rows:
        print()
        schema = dict.fromkeys(["also differs", "before", "after"], pl.String)
        show(pl.DataFrame(rows, schema, orient="row"), form)
