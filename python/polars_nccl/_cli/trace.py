"""`polars-nccl trace`"""

from argparse import Namespace
from pathlib import Path

from polars_nccl._cli import say
from polars_nccl._cli.sources import open_tables
from polars_nccl._npkit.trace import Dialect, trace_tables
from polars_nccl._text import counted


def run(args: Namespace) -> None:
    sources = [*args.sources, *filter(None, [args.npkit_dump_dir, args.input_dir])]
    if not sources or (args.output is None) == (args.output_dir is None):
        raise ValueError("give a SOURCE, and either -o FILE or --output_dir FOLDER")
    dialect: Dialect = "native"
    path = args.output
    if args.output_dir is not None:
        dialect = "msccl" if args.input_dir else "npkit"
        path = Path(args.output_dir, "npkit_event_trace.json")
    spans = trace_tables(
        open_tables(args, sources),
        path,
        ranks=args.rank,
        events=args.event,
        start=args.start,
        end=args.end,
        apply_offsets=args.apply_offsets,
        dialect=dialect,
    )
    say(f"wrote {counted(spans, 'span')} to {path}")
