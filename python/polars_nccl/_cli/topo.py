"""`polars-nccl topo`"""

import os
import warnings
from argparse import Namespace

import polars as pl

from polars_nccl._cli import say
from polars_nccl._cli.output import is_for_programs, show
from polars_nccl._cli.sources import open_tables
from polars_nccl._text import printable
from polars_nccl._topo import differences as compared
from polars_nccl._topo import edits
from polars_nccl._topo.topology import Topology
from polars_nccl._topo.views import matrix, tree

_FILES_SHOWN = 5


def run(args: Namespace) -> None:
    {"show": _show, "paths": _paths, "diff": _diff, "edit": _edit}[args.action](args)


def _show(args: Namespace) -> None:
    topology = Topology.read(args.file)
    for line in tree(topology.nodes, topology.links):
        print(printable(line))


def _paths(args: Namespace) -> None:
    topology = Topology.read(args.file)
    paths = topology.paths(args.nccl_version, dict(args.env))
    show(paths if is_for_programs(args.format) else matrix(paths, topology.nodes), args.format)


def _diff(args: Namespace) -> None:
    if len(args.sources) == 2 and all(map(os.path.isfile, args.sources)):
        _diff_two(args)
    else:
        _diff_fleet(args)


def _diff_fleet(args: Namespace) -> None:
    groups, found = compared.fleet_groups(open_tables(args).read(dict.fromkeys(compared.TABLES)))
    if is_for_programs(args.format):
        show(groups.join(found, "fingerprint", "left", maintain_order="left_right"), args.format)
        return
    more = pl.when(pl.col("machines") > _FILES_SHOWN).then(pl.lit(" …")).otherwise(pl.lit(""))
    show(
        groups.with_columns(pl.col("files").list.head(_FILES_SHOWN).list.join(" ") + more),
        args.format,
    )
    if found.height:
        print()
        show(found, args.format)


def _diff_two(args: Namespace) -> None:
    both = [Topology.read(path) for path in args.sources]
    facts = [compared.describe(topology.nodes, topology.links) for topology in both]
    if all(topology.nodes.filter(kind="gpu").height for topology in both):
        paths = (topology.paths(args.nccl_version, dict(args.env)) for topology in both)
        facts = [
            pl.concat([own, compared.describe_paths(routes)], how="diagonal")
            for own, routes in zip(facts, paths, strict=True)
        ]
    else:
        warnings.warn("a skeleton has no paths to compare", stacklevel=1)
    found = compared.differences(*facts)
    if found.height or args.format != "table":
        show(found, args.format)
    else:
        say("no differences")


def _edit(args: Namespace) -> None:
    topology = Topology.read(args.file)
    for edit, text in args.edits:
        topology = edits.apply(topology, edit, text)
    if args.output is None:
        print(*map(printable, str(topology).splitlines()), sep="\n")
    else:
        topology.write(args.output)
