"""`polars-nccl suspects`"""

from argparse import Namespace
from collections.abc import Iterator, Mapping

import polars as pl

from polars_nccl._base.errors import InputError
from polars_nccl._base.hosts import compress
from polars_nccl._base.text import counted, listed, printable, size
from polars_nccl._cli import options
from polars_nccl._cli.messages import say
from polars_nccl._cli.output import show
from polars_nccl._cli.status import Exit, verdict
from polars_nccl._suspects.runs import Reference
from polars_nccl._suspects.survey import MARGIN, Survey, survey

EXAMPLES = """
    polars-nccl suspects pairs/
    polars-nccl suspects archive/ --where night=12 --hosts 'gpu[001-128]'
    """

_LINKS_SHOWN = 5


def declare(parser: options.Parser) -> None:
    parser.set_defaults(is_gate=True)
    options.add_sources(parser)
    options.add_by(parser)
    parser.add_argument(
        "--hosts",
        action="append",
        default=[],
        metavar="LIST|FILE",
        help="the hosts that must all have been tested, as a Slurm host list",
    )
    options.add_margin(parser, MARGIN, "how far below the best is slow")
    options.add_format(parser)


def run(args: Namespace) -> Exit:
    dataset = options.open_dataset(args, args.sources)
    found = survey(dataset, args.by, args.margin, args.hosts)
    if not found.explanations:
        raise InputError("the source holds no nccl-tests run that lists its hosts")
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
    return verdict(dataset, has_fault=not found.table.is_empty())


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
    for word, hosts in found.verdicts().items():
        if hosts or word in always_shown:
            yield f"{word}: {compress(hosts)}".rstrip()


def _reference(reference: Reference) -> str:
    text = f"reference: {reference.busbw_gbs:.3g} GB/s at {size(reference.largest_bytes)}"
    if reference.latency_us and reference.smallest_bytes:
        text += f" and {reference.latency_us:,.1f} us at {size(reference.smallest_bytes)}"
    return f"{text}, for {counted(reference.runs, 'run')} of {_title(reference.test)}"


def _title(keys: Mapping[str, object]) -> str:
    return "  ".join(f"{name}={'-' if value is None else value}" for name, value in keys.items())
