"""`polars-nccl check`"""

from argparse import Action, ArgumentParser, Namespace

from polars_nccl._base.errors import InputError
from polars_nccl._check.manual import explain
from polars_nccl._check.result import SEVERITIES
from polars_nccl._check.run import check
from polars_nccl._cli import options
from polars_nccl._cli.findings import show_findings
from polars_nccl._cli.status import Exit, verdict

EXAMPLES = """
    polars-nccl check job-1234/
    polars-nccl check archive/ --where cluster=a --expect acceptance.toml
    polars-nccl check runs/ --topology healthy.xml --fail-on warning
    polars-nccl check --explain rank_behind
    """


class _Explain(Action):
    """Prints and exits as `--help` does, so that it needs no source."""

    def __call__(
        self, parser: ArgumentParser, _args: Namespace, code: object, _flag: str | None = None
    ) -> None:
        try:
            print(explain(str(code)), end="")
        except InputError as error:
            parser.error(str(error))
        parser.exit()


def declare(parser: options.Parser) -> None:
    parser.set_defaults(is_gate=True)
    options.add_sources(parser)
    options.add_expectations(parser)
    options.add_topology(parser)
    parser.add_argument(
        "--fail-on",
        choices=["error", "warning"],
        default="error",
        help="the least severity that gives exit status 1 (error)",
    )
    parser.add_argument(
        "--explain",
        action=_Explain,
        metavar="CODE",
        help="say what a finding's code means and what to do, and exit",
    )
    options.add_format(parser)


def run(args: Namespace) -> Exit:
    dataset = options.open_dataset(args, args.sources)
    findings = check(dataset, expect=args.expect, topology=args.topology)
    show_findings(findings, args.format)
    failing = SEVERITIES[: SEVERITIES.index(args.fail_on) + 1]
    return verdict(dataset, has_fault=findings["severity"].is_in(failing).any())
