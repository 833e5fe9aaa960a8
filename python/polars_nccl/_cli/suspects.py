"""`polars-nccl suspects`"""

import os
import re
from argparse import Namespace

import polars as pl

from polars_nccl._cli import say
from polars_nccl._cli.output import show
from polars_nccl._cli.sources import open_tables
from polars_nccl._hostlist import compress, expand
from polars_nccl._suspects import survey
from polars_nccl._tables import Tables
from polars_nccl._text import counted, listed, printable

_LINKS_SHOWN = 5


def run(args: Namespace) -> None:
    tables = open_tables(args)
    expected = [host for text in args.hosts for host in _hosts(text, tables)]
    found = survey(tables, args.by, args.margin)
    if not found.explanations:
        raise ValueError("the source holds no nccl-tests run that lists its hosts")
    found.warn_of_gaps()
    if args.format == "table":
        _show_list(found.table, found.judged.keys.columns)
    else:
        show(found.table, args.format)
    if all(len(stratum.groups) == 1 for stratum in found.judged.strata):
        say("each test ran on one set of hosts, so only failures can show")
    for verdict, hosts in found.verdicts(expected).items():
        if hosts or verdict in ("good", "bad") or (expected and verdict == "untested"):
            line = f"{verdict}: {compress(hosts)}".rstrip()
            if args.format == "table":
                print(printable(line))
            else:
                say(line)


def _hosts(text: str, tables: Tables) -> list[str]:
    """A host list, or a file of them, which may be one for mpirun."""
    if "/" in text or os.path.isfile(text):
        text = re.sub(r"#.*|\b\w+=\S*|:[0-9]+\b", "", tables.storage.native.read_text(text))
    hosts = expand(text)
    if odd := [host for host in hosts if not re.fullmatch(r"[\w.-]+", host)]:
        raise ValueError(f"--hosts expects names like gpu[01-08], found {odd[0]!r}")
    return hosts


def _show_list(table: pl.DataFrame, keys: list[str]) -> None:
    for values, own in table.group_by(keys, maintain_order=True):
        print(printable("  ".join(f"{k}={v}" for k, v in zip(keys, values, strict=True))))
        links = own.filter(kind="link", action="retest")
        shown = (
            own
            if links.height <= _LINKS_SHOWN
            else own.join(links, "hosts", "anti", maintain_order="left")
        )
        for row in shown.iter_rows(named=True):
            print(printable(f"  {row['action']}: {row['kind']} {compress(row['hosts'])}"))
            print(f"      {row['evidence']}")
            if row["retests"] and row["kind"] == "host":
                print(printable(f"      run: {'  '.join(row['retests'])}"))
        if shown is not own:
            print(f"  retest: {counted(links.height, 'link')} that no host or split explains")
            some = listed(map(compress, links["hosts"].to_list()), 4)
            print(printable(f"      {some}; --format csv lists all"))
    if table.height:
        print()
    else:
        say("no suspects")
