"""The grammar and help of `polars-nccl topo`."""

from __future__ import annotations

from functools import partial

from polars_nccl._cli import options


def declare(commands: options.Commands) -> None:
    purpose = "show, compare and edit topology XML, and compute NCCL's paths"
    topo = options.command(commands, "topo", purpose, "polars-nccl topo paths topo.xml")
    actions = topo.add_subparsers(dest="action", metavar="ACTION", required=True)

    show = options.command(
        actions, "show", "print the tree of devices", "polars-nccl topo show topo.xml"
    )
    show.add_argument("file", metavar="FILE")

    paths = options.command(
        actions,
        "paths",
        "print the type and GB/s of each path, as NCCL would compute them",
        """
        polars-nccl topo paths topo.xml
        polars-nccl topo paths topo.xml --nccl-version 2.22.3 --env NCCL_P2P_LEVEL=NVL --format csv
        """,
    )
    paths.add_argument("file", metavar="FILE")
    _routing(paths)

    diff = options.command(
        actions,
        "diff",
        "say how two files differ, or how each kind of machine differs from the commonest",
        """
        polars-nccl topo diff good.xml bad.xml
        polars-nccl topo diff fleet/
        """,
    )
    options.add_sources(diff)
    _routing(diff)
    _edit(actions)


def _routing(parser: options.Parser) -> None:
    parser.add_argument("--nccl-version", metavar="VERSION", help="whose rules to use (2.30.7)")
    options.add_pairs(parser, "--env", "a setting of NCCL, such as NCCL_P2P_LEVEL=NVL")
    options.add_format(parser)


def _edit(actions: options.Commands) -> None:
    edit = options.command(
        actions,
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
    group = edit.add_argument_group(
        "edits",
        "A device is a GPU's number, a name like GPU/0-1a000 or mlx5_0, a bus id, or\n"
        "GPU, NIC or NET for all. A pair is like 0-1 or NAME+NAME. Lists have commas.",
    )
    edit.set_defaults(edits=[])
    for name, metavar, purpose in [
        ("nvlink-count", "[GPUS=|PAIRS=]N", "set the lanes of NVLinks; by default of all"),
        ("keep-pairs", "PAIRS", "remove the NVLinks between all other GPUs"),
        ("disable-nvlink", "GPUS", "remove NVLinks; by default all"),
        ("pci-width", "[DEVICES=]N", "set the lanes of PCI links; by default the GPUs'"),
        ("pci-speed", "[DEVICES=]SPEED", "set their speed, like gen4 or 16"),
        ("remove", "DEVICES", "remove devices, and everything below them"),
    ]:
        optional = name == "disable-nvlink"
        group.add_argument(
            f"--{name}",
            action="append",
            dest="edits",
            type=partial(_tagged, name),
            nargs="?" if optional else None,
            const=(name, "GPU") if optional else None,
            metavar=metavar,
            help=purpose,
        )


def _tagged(name: str, text: str) -> tuple[str, str]:
    return name, text
