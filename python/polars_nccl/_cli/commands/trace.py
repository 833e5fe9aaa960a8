"""`polars-nccl trace`"""

from argparse import ArgumentTypeError, Namespace
from pathlib import Path

from polars_nccl._base.errors import InputError
from polars_nccl._base.text import counted
from polars_nccl._cli import options, signals
from polars_nccl._cli.messages import say
from polars_nccl._cli.status import Exit, verdict
from polars_nccl._timing.trace import Dialect, write_trace

EXAMPLES = """
    polars-nccl trace dump/ -o trace.json.gz
    polars-nccl trace hosts/ -o trace.json --apply-offsets --rank 0,2 --start 1.5 --end 2
    polars-nccl trace --npkit_dump_dir dump/ --output_dir out/
    """


def declare(parser: options.Parser) -> None:
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=options.SOURCE)
    parser.add_argument("-o", "--output", metavar="FILE", help="compressed if it ends in .gz")
    parser.add_argument("--rank", action="extend", type=_ranks, help="keep only these ranks")
    parser.add_argument(
        "--event", action="extend", type=options.comma_list, help="keep only these events"
    )
    for flag in ("--start", "--end"):
        parser.add_argument(flag, type=float, metavar="SECONDS", help="after the first span")
    parser.add_argument("--apply-offsets", action="store_true", help="align the ranks' clocks")
    options.add_reading(parser)
    stock = parser.add_argument_group("in place of NPKit's and MSCCL's generators")
    stock.add_argument("--npkit_dump_dir", metavar="FOLDER", help="a SOURCE")
    stock.add_argument("--input_dir", metavar="FOLDER", help="the same, for MSCCL's event names")
    stock.add_argument(
        "--npkit_event_header_path", dest="npkit_events", metavar="FILE", help="as --npkit-events"
    )
    stock.add_argument(
        "--output_dir", metavar="FOLDER", help="write npkit_event_trace.json there, in their format"
    )


def run(args: Namespace) -> Exit:
    folders = [folder for folder in (args.npkit_dump_dir, args.input_dir) if folder]
    sources = [*args.sources, *folders]
    if not sources or (args.output is None) == (args.output_dir is None):
        raise InputError("give a SOURCE, and either -o FILE or --output_dir FOLDER")
    dialect: Dialect = "native"
    path = args.output
    if args.output_dir is not None:
        dialect = "msccl" if args.input_dir else "npkit"
        path = Path(args.output_dir, "npkit_event_trace.json")
    dataset = options.open_dataset(args, sources)
    with signals.time_to_tidy():
        spans = write_trace(
            dataset,
            path,
            ranks=args.rank,
            events=args.event,
            start=args.start,
            end=args.end,
            apply_offsets=args.apply_offsets,
            dialect=dialect,
        )
    say(f"wrote {counted(spans, 'span')} to {path}")
    return verdict(dataset)


def _ranks(text: str) -> list[int]:
    try:
        return [int(rank) for rank in options.comma_list(text)]
    except ValueError:
        raise ArgumentTypeError(f"expected numbers like 0,2, found {text!r}") from None
