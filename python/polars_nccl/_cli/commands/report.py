"""`polars-nccl report`"""

from argparse import Namespace

from polars_nccl._cli import options, signals
from polars_nccl._cli.status import Exit, verdict
from polars_nccl._report.write import write_report

EXAMPLES = """
    polars-nccl report runs/ -o report.html
    polars-nccl report archive/ --where cluster=a --by driver -o report.html
    """


def declare(parser: options.Parser) -> None:
    options.add_sources(parser)
    parser.add_argument("-o", "--output", required=True, metavar="FILE")
    options.add_by(parser)
    options.add_expectations(parser)
    options.add_topology(parser)


def run(args: Namespace) -> Exit:
    dataset = options.open_dataset(args, args.sources)
    with signals.time_to_tidy():
        write_report(
            dataset, args.output, by=args.by or None, expect=args.expect, topology=args.topology
        )
    return verdict(dataset)
