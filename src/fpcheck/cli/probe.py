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
        "rounds: its operands, order, split-K, fused blocks and output. Name the cards that do the "
        "same, check the result, and print it as a declaration that the test suite can hold the "
        "engine to.",
    )
    arguments.add_engine(parser)
    arguments.add_format(parser)
    parser.add_argument(
        "--output",
        metavar="F",
        help="the format of the results (default: the narrowest that holds all that were seen)",
    )
    arguments.add_activations(
        parser, "measure the error of this activation, unless ENGINE is a function"
    )
    arguments.add_json(parser)


def _probe(options: Options) -> int:
    from fpcheck.engines import probe

    findings = probe(**as_keywords(options))
    print_lines(findings.summary())
    return findings.status
