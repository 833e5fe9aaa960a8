"""`polars-nccl stragglers`"""

from argparse import Namespace

from polars_nccl._cli import options
from polars_nccl._cli.output import is_for_programs, show
from polars_nccl._cli.status import Exit, verdict
from polars_nccl._timing.stragglers import stragglers

EXAMPLES = """
    polars-nccl stragglers traces/
    polars-nccl stragglers archive/ --where job=17 --format csv
    """


def declare(parser: options.Parser) -> None:
    options.add_sources(parser)
    options.add_format(parser)


def run(args: Namespace) -> Exit:
    dataset = options.open_dataset(args, args.sources)
    ranks = stragglers(dataset)
    if not is_for_programs(args.format):
        empty = [name for name in ("host", "reason") if ranks[name].is_null().all()]
        ranks = ranks.drop("file_id", *empty)
    show(ranks, args.format)
    return verdict(dataset)
