"""The options and the style of help that commands share, and the source that they name."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable, Sequence
from textwrap import dedent, indent
from typing import Any, NoReturn

from polars_nccl._base.errors import InputError
from polars_nccl._base.text import printable
from polars_nccl._cli import progress
from polars_nccl._data.dataset import Dataset, Source

SOURCE = "a file, folder, glob, tar, zip, archive or object-store URL; - is standard input"

Pairs = Sequence[tuple[str, str]]


class Parser(argparse.ArgumentParser):
    has_actions = False

    def error(self, message: str) -> NoReturn:
        # A shell's glob can supply any file's name as an argument.
        super().error(printable(message))

    def add_actions(self) -> Callable[[str, str, str], Parser]:
        """Gives a function that adds a subcommand by its name, purpose and examples."""
        self.has_actions = True
        actions = self.add_subparsers(dest="action", metavar="ACTION", required=True)

        def add_action(name: str, purpose: str, examples: str) -> Parser:
            return actions.add_parser(name, help=purpose, **style(purpose, examples))

        return add_action


def style(purpose: str, examples: str) -> dict[str, Any]:
    """The arguments of a command's parser."""
    return {
        "description": f"{purpose[0].upper()}{purpose[1:]}.",
        "epilog": epilog(examples),
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        # An abbreviation that works today would break when an option is added.
        "allow_abbrev": False,
    }


def epilog(examples: str) -> str:
    return "examples:\n" + indent(dedent(examples).strip(), "  ")


def add_sources(parser: Parser, *, can_choose: bool = True) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help=SOURCE)
    add_reading(parser, can_choose=can_choose)


def add_reading(parser: Parser, *, can_choose: bool = True) -> None:
    """The options that `open_dataset` reads."""
    group = parser.add_argument_group("reading")
    group.add_argument(
        "--label",
        action="append",
        metavar="PATTERN",
        help="take labels from the end of each path: {name} takes one, * is anything",
    )
    add_pairs(group, "--tag", "give every file this label")
    if can_choose:
        add_pairs(group, "--where", "use only the runs with this label, or this value in results")
    else:
        parser.set_defaults(where=[])
    group.add_argument(
        "--npkit-events",
        metavar="NAME|FILE",
        help="the producer of NPKit dumps, or its npkit_event.h, where ids are ambiguous",
    )
    add_storage(group)
    group.add_argument("--strict", action="store_true", help="stop if anything cannot be read")
    group.add_argument(
        "-v",
        "--verbose",
        action="store_true",
        help="say why a file was skipped, and why logs became one job",
    )


def open_dataset(args: argparse.Namespace, source: Source, more_where: Pairs = ()) -> Dataset:
    """`more_where` adds to `--where`, and overrides it for the same name."""
    return Dataset.open(
        source,
        progress.watcher(),
        labels=args.label,
        tags=dict(args.tag),
        where=_alternatives(args.where) | _alternatives(more_where),
        strict=args.strict,
        storage_options=dict(args.storage_option),
        npkit_events=args.npkit_events,
    )


def _alternatives(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return values


def add_storage(parser: argparse._ActionsContainer) -> None:
    purpose = "for object stores, such as aws_endpoint_url=URL; keep keys in the environment"
    add_pairs(parser, "--storage-option", purpose)


def add_by(parser: Parser) -> None:
    parser.add_argument(
        "--by",
        action="extend",
        type=comma_list,
        default=[],
        metavar="COLUMN",
        help="also group by this label, column or setting",
    )


def add_measurements(parser: Parser) -> None:
    """The options that say which measurements count."""
    parser.add_argument(
        "--in-place", action="store_true", help="use only the in-place measurements"
    )
    parser.add_argument(
        "--keep-wrong", action="store_true", help="take in launches with wrong results"
    )


def add_margin(parser: Parser, default: float, purpose: str) -> None:
    parser.add_argument(
        "--margin", type=_fraction, default=default, help=f"{purpose} ({default:.0%}%)"
    )


def add_expectations(parser: Parser) -> None:
    parser.add_argument("--expect", metavar="FILE", help="acceptance rules, in TOML")


def add_topology(parser: Parser) -> None:
    parser.add_argument(
        "--topology",
        metavar="FILE",
        help="take the expected bandwidth from this topology XML, not from the runs' own graphs",
    )


def add_format(parser: Parser) -> None:
    parser.add_argument(
        "--format",
        choices=["table", "csv", "json", "markdown"],
        default="table",
        help="csv and json keep every column and digit (table)",
    )


def add_pairs(parser: argparse._ActionsContainer, flag: str, purpose: str) -> None:
    parser.add_argument(flag, action="append", type=_pair, default=[], metavar="K=V", help=purpose)


def baseline(pairs: Pairs) -> dict[str, str]:
    """The values of `--baseline`."""
    values: dict[str, str] = {}
    for name, value in pairs:
        if values.setdefault(name, value) != value:
            raise InputError(
                f"--baseline gives {name} twice; a baseline has one value of each label"
            )
    return values


def comma_list(text: str) -> list[str]:
    return text.split(",")


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, found {text!r}")
    return key, value


def _fraction(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected 5% or 0.05, found {text!r}") from None
