"""`polars-nccl topo`"""

import os
import re
import warnings
from argparse import ArgumentTypeError, Namespace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import polars as pl

from polars_nccl._base.errors import InputError
from polars_nccl._base.files import replacing
from polars_nccl._base.text import printable
from polars_nccl._cli import options
from polars_nccl._cli.messages import say
from polars_nccl._cli.output import is_for_programs, show
from polars_nccl._cli.status import Exit, verdict
from polars_nccl._data.dataset import Dataset
from polars_nccl._topo import differences, edits, facts, fleet, matrices, model, outlook
from polars_nccl._topo.topology import Topology, search
from polars_nccl._topo.views import graph_tables, matrix, tree

EXAMPLES = "polars-nccl topo paths topo.xml"

_FILES_SHOWN = 5
_DEFAULT_SIZES = [2**power for power in range(10, 34, 2)]
_UNIT_BYTES = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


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

    graphs = add_action(
        "graphs",
        "print the rings and trees that NCCL's search would find",
        """
        polars-nccl topo graphs topo.xml
        polars-nccl topo graphs topo.xml --hosts 2 -o graph.xml
        """,
    )
    _add_job(graphs)
    graphs.add_argument("-o", "--output", metavar="FILE", help="write XML for NCCL_GRAPH_FILE")
    graphs.add_argument(
        "--group",
        type=int,
        metavar="RANK",
        help="with -o, where NCCL splits the machine: the lowest rank of the group to write",
    )

    predict = add_action(
        "predict",
        "print the algorithm, time and bandwidth that NCCL's own model expects",
        """
        polars-nccl topo predict topo.xml
        polars-nccl topo predict topo.xml --collective all_gather --sizes 64M,1G --hosts 16
        """,
    )
    _add_job(predict)
    predict.add_argument(
        "--collective",
        default="all_reduce",
        metavar="NAME",
        help=f"one of {', '.join(model.COLLECTIVES)} (all_reduce)",
    )
    predict.add_argument(
        "--sizes",
        action="extend",
        type=_sizes,
        metavar="SIZES",
        help="like 512K,64M, in powers of 1024 as in nccl-tests (1K to 4G)",
    )

    diff = add_action(
        "diff",
        "say how two files differ, or how each kind of machine differs from the commonest",
        """
        polars-nccl topo diff good.xml bad.xml
        polars-nccl topo diff fleet/
        polars-nccl topo diff nvidia-smi-topo-1.txt nvidia-smi-topo-2.txt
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
    edit.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="by default standard output, and what the edits change goes to standard error",
    )
    _add_rules(edit)
    _add_edits(edit)


def _add_job(parser: options.Parser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument(
        "--hosts", type=int, default=1, metavar="N", help="how many such machines the job has (1)"
    )
    _add_routing(parser)


def _add_routing(parser: options.Parser) -> None:
    _add_rules(parser)
    options.add_format(parser)


def _add_rules(parser: options.Parser) -> None:
    parser.add_argument("--nccl-version", metavar="VERSION", help="whose rules to use (2.30.7)")
    options.add_pairs(parser, "--env", "a setting of NCCL, such as NCCL_P2P_LEVEL=NVL")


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


def _sizes(text: str) -> list[int]:
    sizes = []
    for item in text.split(","):
        match = re.fullmatch(r"(\d{1,20}(?:\.\d{1,9})?) *(?:([KMGT])I?)?B?", item.strip().upper())
        if match is None:
            raise ArgumentTypeError(f"expected a size like 64M, found {item!r}")
        sizes.append(round(Fraction(match[1]) * _UNIT_BYTES[match[2] or ""]))
    return sizes


def run(args: Namespace) -> Exit:
    actions = {
        "show": _show,
        "paths": _paths,
        "graphs": _graphs,
        "predict": _predict,
        "diff": _diff,
        "edit": _edit,
    }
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


def _graphs(args: Namespace) -> Exit:
    found = search(Topology.read(args.file), args.nccl_version, dict(args.env), args.hosts)
    for caveat in found.caveats:
        warnings.warn(caveat, stacklevel=1)
    if args.output is not None:
        xml = found.xml(args.group)
        with replacing(args.output) as draft:
            draft.write_bytes(xml.encode())
    elif is_for_programs(args.format):
        show(found.graphs, args.format)
    else:
        summary, channels = graph_tables(found.graphs)
        show(summary, args.format)
        print()
        show(channels, args.format)
    return Exit.FINE


def _predict(args: Namespace) -> Exit:
    topology = Topology.read(args.file)
    sizes = args.sizes or _DEFAULT_SIZES
    table = topology.predict(args.collective, sizes, args.hosts, args.nccl_version, dict(args.env))
    show(table, args.format)
    if not is_for_programs(args.format):
        say("this is NCCL's own estimate, and poor for small messages")
    return Exit.FINE


def _diff(args: Namespace) -> Exit:
    if len(args.sources) == 2 and all(map(os.path.isfile, args.sources)):
        first, second = map(_matrices_of, args.sources)
        if not first and not second:
            return _diff_two(args)
        if not first or not second:
            raise InputError(
                f"{args.sources[1 if first else 0]} holds no whole matrix of nvidia-smi topo -m, "
                "and a matrix can only be compared with another"
            )
        if len(first) == len(second) == 1:
            return _diff_matrices(first[0], second[0], args)
    dataset = options.open_dataset(args, args.sources)
    groups, changes = fleet.fleet_groups(dataset)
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


def _matrices_of(path: str) -> list[matrices.Matrix]:
    try:
        tables = Dataset.open(path).collect({"paths": matrices.COLUMNS})
    except InputError:
        # Reading it as XML will say what is wrong with it.
        return []
    return matrices.matrices_in(tables["paths"])


def _diff_matrices(first: matrices.Matrix, second: matrices.Matrix, args: Namespace) -> Exit:
    changes = facts.table_of(facts.differences(first.facts(), second.facts()))
    if changes.is_empty() and args.format == "table":
        say("no differences")
    else:
        show(changes, args.format)
    return Exit.FINE


def _diff_two(args: Namespace) -> Exit:
    first, second = (Topology.read(path) for path in args.sources)
    changes = differences.between(first, second, args.nccl_version, dict(args.env))
    comparison = outlook.compare(first, second, args.nccl_version, dict(args.env))
    consequences = outlook.changes(comparison)
    if changes.is_empty() and (consequences["what"] == "bottleneck").all():
        # On like machines, only the names of the busiest links can differ.
        consequences = consequences.clear()
    if is_for_programs(args.format):
        show(pl.concat([changes, consequences]), args.format)
    elif changes.height or consequences.height:
        show(changes, args.format)
        print()
        for sentence in outlook.sentences(comparison):
            print(f"- {printable(sentence)}")
    elif args.format == "table":
        say("no differences")
    else:
        show(changes, args.format)
    return Exit.FINE


def _edit(args: Namespace) -> Exit:
    original = Topology.read(args.file)
    topology = original
    for name, text in args.edits:
        topology = edits.apply(topology, name, text)
    if args.output is None:
        print(*map(printable, str(topology).splitlines()), sep="\n")
        comparison = outlook.compare(original, topology, args.nccl_version, dict(args.env))
        for sentence in outlook.sentences(comparison):
            say(sentence)
    else:
        topology.write(args.output)
    return Exit.FINE
