"""The subcommand probe."""

from fpcheck.cli import arguments
from fpcheck.cli.parsing import Commands, Options, as_keywords
from fpcheck.cli.printing import print_lines


def declare(commands: Commands) -> None:
    parser = commands.add(
        "probe",
        _probe,
        summary="find out how an engine, such as torch or jax, sums and rounds",
        description=f"{arguments.ENGINE_DEFINITION} Infer from experiments how it sums and "
        "rounds, check the result, and print it as a declaration that the test suite can hold the "
        "engine to.",
    )
    arguments.add_engine(parser)
    arguments.add_format(parser)
    parser.add_argument(
        "--activation",
        dest="activations",
        metavar="A",
        action="append",
        default=[],
        help="measure the error of this activation; may be repeated "
        "(default: relu, elu, gelu, swish, sigmoid and tanh)",
    )
    arguments.add_json(parser)


def _probe(options: Options) -> int:
    from fpcheck.engines import probe

    findings = probe(**as_keywords(options))
    print_lines(findings.summary())
    return findings.status
