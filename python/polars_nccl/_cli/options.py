"""The options and the style of help that commands share."""

from __future__ import annotations

import argparse
from textwrap import dedent, indent
from typing import TYPE_CHECKING, NoReturn

from polars_nccl._text import printable


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # A shell's glob can supply any file's name as an argument.
        super().error(printable(message))


if TYPE_CHECKING:
    Commands = argparse._SubParsersAction[Parser]

SOURCE = "a file, folder, glob, archive or object-store URL"


def command(commands: Commands, name: str, purpose: str, examples: str) -> Parser:
    return commands.add_parser(
        name,
        help=purpose,
        description=f"{purpose[0].upper()}{purpose[1:]}.",
        epilog=epilog(examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        # An abbreviation that works today would break when an option is added.
        allow_abbrev=False,
    )


def epilog(lines: str) -> str:
    return "examples:\n" + indent(dedent(lines).strip(), "  ")


def add_sources(parser: Parser, *, where: bool = True) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help=SOURCE)
    add_reading(parser, where=where)


def add_reading(parser: Parser, *, where: bool = True) -> None:
    group = parser.add_argument_group("reading")
    group.add_argument(
        "--label",
        action="append",
        metavar="PATTERN",
        help="take labels from the end of each path: {name} takes one, * is anything",
    )
    add_pairs(group, "--tag", "give every file this label")
    if where:
        add_pairs(group, "--where", "use only the runs with this label, or this value in results")
    group.add_argument(
        "--npkit-events",
        metavar="NAME|FILE",
        help="the producer of NPKit dumps, or its npkit_event.h, where ids are ambiguous",
    )
    add_storage(group)
    group.add_argument("--strict", action="store_true", help="stop if anything cannot be read")


def add_storage(parser: argparse._ActionsContainer) -> None:
    purpose = "for object stores, such as aws_endpoint_url=URL; keep keys in the environment"
    add_pairs(parser, "--storage-option", purpose)


def add_grouping(parser: Parser, *, in_place: bool = True) -> None:
    parser.add_argument(
        "--by",
        action="extend",
        type=comma_list,
        metavar="COLUMN",
        help="also group by this label, column or setting",
    )
    if in_place:
        parser.add_argument(
            "--in-place", action="store_true", help="use only the in-place measurements"
        )
        parser.add_argument(
            "--keep-wrong", action="store_true", help="take in launches with wrong results"
        )


def add_format(parser: Parser) -> None:
    parser.add_argument("--format", choices=["table", "csv", "json", "markdown"], default="table")


def add_pairs(parser: argparse._ActionsContainer, flag: str, purpose: str) -> None:
    parser.add_argument(flag, action="append", type=_pair, default=[], metavar="K=V", help=purpose)


def comma_list(text: str) -> list[str]:
    return text.split(",")


def rank_list(text: str) -> list[int]:
    try:
        return [int(rank) for rank in comma_list(text)]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers like 0,2, found {text!r}") from None


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, found {text!r}")
    return key, value
