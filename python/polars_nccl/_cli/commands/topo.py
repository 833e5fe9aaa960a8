"""`polars-nccl topo`"""

import os
from argparse import Namespace
from functools import partial
from typing import NamedTuple

import polars as pl

from polars_nccl._base.text import printable
from polars_nccl._cli import options
from polars_nccl._cli.messages import say
from polars_nccl._cli.output import is_for_programs, show
from polars_nccl._cli.status import Exit, verdict
from polars_nccl._topo import differences, edits
from polars_nccl._topo.topology import Topology
from polars_nccl._topo.views import matrix, tree

EXAMPLES = "polars-nccl topo paths topo.xml"

_FILES_SHOWN = 5


class _EditOption(NamedTuple):
    name: str
    metavar: str
    purpose: str
    default: str | None = None
    """The value if the option is given without one."""


_EDIT_OPTIONS = [
    _EditOption("nvlink-count", "[GPUS=|PAIRS=]N", "set the lanes of NVLinks; by default of all"),
    _EditOption("keep-pairs", "PAIRS", "remove the NVLinks between all other GPUs"),
    _EditOption("disable-nvlink", "GPUS", "remove NVLinks; by default all", default="GPU"),
    _EditOption("pci-width", "[DEVICES=]N", "set the lanes of PCI links; by default the GPUs'"),
    _EditOption("pci-speed", "[DEVICES=]SPEED", "set their speed, like gen4 or 16"),
    _EditOption("remove", "DEVICES", "remove devices, and everything below them"),
]


def declare(parser: options.Parser) -> None:
    add_action = parser.add_actions()

    show_tree = add_action("show", "print the tree of devices", "polars-nccl topo show topo.xml")
    show_tree.add_argument("file", metavar="FILE")

    paths = add_action(
        "paths",
        "print the type and GB/s of each path, as NCCL would compute them",
        """
        polars-nccl topo paths topo.xml
        polars-nccl topo paths topo.xml --nccl-version 2.22.3 --env NCCL_P2P_LEVEL=NVL --format csv
        """,
    )
    paths.add_argument("file", metavar="FILE")
    _add_routing(paths)

    diff = add_action(
        "diff",
        "say how two files differ, or how each kind of machine differs from the commonest",
        """
        polars-nccl topo diff good.xml bad.xml
        polars-nccl topo diff fleet/
        """,
    )
    options.add_sources(diff)
    _add_routing(diff)

    edit = add_action(
        "edit",
        "write a changed topology; edits apply in the order given",
        """
        polars-nccl topo edit topo.xml --keep-pairs 0-1,1-2,2-3,3-0 -o ring.xml
        polars-nccl topo edit topo.xml --disable-nvlink --pci-width 4 -o slow.xml
        polars-nccl topo edit topo.xml --nvlink-count 0-1=1 --pci-speed mlx5_0=gen3 --remove 3
        """,
    )
    edit.add_argument("file", metavar="FILE")
    edit.add_argument("-o", "--output", metavar="FILE", help="by default, standard output")
    _add_edits(edit)


def _add_routing(parser: options.Parser) -> None:
    parser.add_argument("--nccl-version", metavar="VERSION", help="whose rules to use (2.30.7)")
    options.add_pairs(parser, "--env", "a setting of NCCL, such as NCCL_P2P_LEVEL=NVL")
    options.add_format(parser)


def _add_edits(parser: options.Parser) -> None:
    group = parser.add_argument_group(
        "edits",
        "A device is a GPU's number, a name like GPU/0-1a000 or mlx5_0, a bus id, or\n"
        "GPU, NIC or NET for all. A pair is like 0-1 or NAME+NAME. Lists have commas.",
    )
    parser.set_defaults(edits=[])
    for option in _EDIT_OPTIONS:
        group.add_argument(
            f"--{option.name}",
            action="append",
            dest="edits",
            type=partial(_named, option.name),
            nargs="?" if option.default else None,
            const=_named(option.name, option.default) if option.default else None,
            metavar=option.metavar,
            help=option.purpose,
        )


def _named(name: str, text: str) -> tuple[str, str]:
    return name, text


def run(args: Namespace) -> Exit:
    actions = {"show": _show, "paths": _paths, "diff": _diff, "edit": _edit}
    return actions[args.action](args)


def _show(args: Namespace) -> Exit:
    topology = Topology.read(args.file)
    for line in tree(topology.nodes, topology.links):
        print(printable(line))
    return Exit.FINE


def _paths(args: Namespace) -> Exit:
    topology = Topology.read(args.file)
    paths = topology.paths(args.nccl_version, dict(args.env))
    show(paths if is_for_programs(args.format) else matrix(paths, topology.nodes), args.format)
    return Exit.FINE


def _diff(args: Namespace) -> Exit:
    if len(args.sources) == 2 and all(map(os.path.isfile, args.sources)):
        return _diff_two(args)
    dataset = options.open_dataset(args, args.sources)
    groups, changes = differences.fleet_groups(dataset)
    if is_for_programs(args.format):
        show(groups.join(changes, "fingerprint", "left", maintain_order="left_right"), args.format)
        return verdict(dataset)
    more = pl.when(pl.col("machines") > _FILES_SHOWN).then(pl.lit(" …")).otherwise(pl.lit(""))
    files = pl.col("files").list.head(_FILES_SHOWN).list.join(" ") + more
    show(groups.with_columns(files), args.format)
    if changes.height:
        print()
        show(changes, args.format)
    return verdict(dataset)


def _diff_two(args: Namespace) -> Exit:
    first, second = (Topology.read(path) for path in args.sources)
    changes = differences.between(first, second, args.nccl_version, dict(args.env))
    if changes.height or args.format != "table":
        show(changes, args.format)
    else:
        say("no differences")
    return Exit.FINE


def _edit(args: Namespace) -> Exit:
    topology = Topology.read(args.file)
    for name, text in args.edits:
        topology = edits.apply(topology, name, text)
    if args.output is None:
        print(*map(printable, str(topology).splitlines()), sep="\n")
    else:
        topology.write(args.output)
    return Exit.FINE
