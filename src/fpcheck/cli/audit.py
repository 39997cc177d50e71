"""The subcommand audit."""

from fpcheck.cli import arguments
from fpcheck.cli.parsing import Commands, Options, as_keywords
from fpcheck.cli.printing import print_lines


def declare(commands: Commands) -> None:
    parser = commands.add(
        "audit",
        _audit,
        summary="check a kernel of an activation, and whether the theorems hold for the activation",
        description="Compare an activation's kernel with the correctly rounded values and "
        "derivatives, and name each kind of fault. Also see whether Theorem 3.1 holds for the "
        "activation: that a network of it can have any values and, independently, any gradients.",
    )
    parser.add_argument("activation", metavar="A", help=arguments.ACTIVATION_HELP)
    arguments.add_format(parser)
    parser.add_argument(
        "--implementation",
        metavar="IMPL",
        help="the kernel to check: torch:dotted.name, jax:dotted.name, or module:function for "
        "NumPy code",
    )
    parser.add_argument(
        "--max-ulps",
        metavar="N",
        type=float,
        default=1,
        help="the error allowed, in steps from the correctly rounded result (default: 1)",
    )
    parser.add_argument(
        "--sweep",
        metavar="I/N",
        type=arguments.shard,
        nargs="?",
        const=(1, 1),
        help="try every input of a format of up to 32 bits, or part I of N of them",
    )
    parser.add_argument(
        "--no-theorems", dest="theorems", action="store_false", help="check the kernel alone"
    )
    parser.add_argument("--vectors-only", action="store_true", help="give the kernel no matrices")
    arguments.add_device(parser)
    arguments.add_timeout(parser, of="one call of the kernel", default=30.0)
    parser.add_argument(
        "--baseline",
        metavar="FILE",
        help="the --json file of an earlier audit: fail only on what is new or worse",
    )
    arguments.add_json(parser)
    parser.add_argument("--html", dest="html_file", metavar="FILE", help="write a page with plots")
    parser.add_argument(
        "--table",
        dest="table_file",
        metavar="FILE.npz",
        help="write every input with its correctly rounded value and derivative (up to 16 bits)",
    )
    parser.add_argument(
        "--reproducers", metavar="DIR", help="write a stand-alone program that shows each fault"
    )


def _audit(options: Options) -> int:
    from fpcheck.audit import audit, summary

    findings = audit(**as_keywords(options))
    print_lines(summary(findings))
    return findings.status
