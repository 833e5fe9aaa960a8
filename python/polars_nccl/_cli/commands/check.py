"""`polars-nccl check`"""

from argparse import Namespace

from polars_nccl._check.run import SEVERITIES, check
from polars_nccl._cli import options
from polars_nccl._cli.findings import show_findings
from polars_nccl._cli.status import Exit, verdict

EXAMPLES = """
    polars-nccl check job-1234/
    polars-nccl check archive/ --where cluster=a --expect acceptance.toml
    """


def declare(parser: options.Parser) -> None:
    parser.set_defaults(is_gate=True)
    options.add_sources(parser)
    options.add_expectations(parser)
    parser.add_argument(
        "--fail-on",
        choices=["error", "warning"],
        default="error",
        help="the least severity that gives exit status 1 (error)",
    )
    options.add_format(parser)


def run(args: Namespace) -> Exit:
    dataset = options.open_dataset(args, args.sources)
    findings = check(dataset, expect=args.expect)
    show_findings(findings, args.format)
    failing = SEVERITIES[: SEVERITIES.index(args.fail_on) + 1]
    return verdict(dataset, has_fault=findings["severity"].is_in(failing).any())
