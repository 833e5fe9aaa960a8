"""`polars-nccl suspects`"""

from argparse import Namespace
from collections.abc import Iterator, Mapping

import polars as pl

from polars_nccl._cli import say
from polars_nccl._cli.output import show
from polars_nccl._cli.sources import open_tables
from polars_nccl._hostlist import compress
from polars_nccl._suspects import Survey, survey
from polars_nccl._suspects.runs import Reference
from polars_nccl._text import counted, listed, printable, size

_LINKS_SHOWN = 5


def run(args: Namespace) -> bool:
    found = survey(open_tables(args), args.by, args.margin, args.hosts)
    if not found.explanations:
        raise ValueError("the source holds no nccl-tests run that lists its hosts")
    found.warn_of_gaps()
    if args.format == "table":
        if found.table.is_empty():
            say("no suspects")
        for line in [*_findings(found), *_summary(found)]:
            print(printable(line))
    else:
        show(found.table, args.format)
        for line in _summary(found):
            say(line)
    if all(len(stratum.groups) == 1 for stratum in found.judged.strata):
        say("each test ran on one set of hosts, so only failures can show")
    return not found.table.is_empty()


def _findings(found: Survey) -> Iterator[str]:
    keys = found.judged.keys.columns
    # The summary lists the untested hosts.
    table = found.table.filter(pl.col("kind") != "untested")
    for rows in table.partition_by(keys, maintain_order=True):
        yield _title(rows.select(keys).row(0, named=True))
        is_doubtful_link = (pl.col("kind") == "link") & (pl.col("action") == "retest")
        links = rows.filter(is_doubtful_link)["hosts"].to_list()
        if len(links) <= _LINKS_SHOWN:
            yield from _rows(rows)
            continue
        yield from _rows(rows.filter(~is_doubtful_link))
        yield f"  retest: {counted(len(links), 'link')} that no host or split explains"
        yield f"      {listed(map(compress, links), 4)}; --format csv lists all"
    if table.height:
        yield ""


def _rows(rows: pl.DataFrame) -> Iterator[str]:
    for row in rows.iter_rows(named=True):
        yield f"  {row['action']}: {row['kind']} {compress(row['hosts'])}".rstrip()
        yield f"      {row['evidence']}"
        if row["since"]:
            yield f"      since {row['since']:%Y-%m-%d %H:%M}"
        if row["retests"] and row["kind"] == "host":
            yield f"      run: {'  '.join(row['retests'])}"


def _summary(found: Survey) -> Iterator[str]:
    yield from map(_reference, found.judged.references)
    always_shown = ["good", "bad", "untested"] if found.expected else ["good", "bad"]
    for verdict, hosts in found.verdicts().items():
        if hosts or verdict in always_shown:
            yield f"{verdict}: {compress(hosts)}".rstrip()


def _reference(reference: Reference) -> str:
    text = f"reference: {reference.busbw_gbs:.3g} GB/s at {size(reference.largest_bytes)}"
    if reference.latency_us and reference.smallest_bytes:
        text += f" and {reference.latency_us:,.1f} us at {size(reference.smallest_bytes)}"
    return f"{text}, for {counted(reference.runs, 'run')} of {_title(reference.test)}"


def _title(keys: Mapping[str, object]) -> str:
    return "  ".join(f"{name}={'-' if value is None else value}" for name, value in keys.items())
