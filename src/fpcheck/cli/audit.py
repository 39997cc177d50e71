"""The subcommand audit.

An option that is for some operations only has no default here. So it reaches the audit only if it
was given, and can be refused where it does not apply.
"""

from argparse import SUPPRESS, ArgumentParser
from functools import partial

from fpcheck.cli import arguments
from fpcheck.cli.parsing import Commands, Options, as_keywords
from fpcheck.cli.printing import print_lines


def declare(commands: Commands) -> None:
    parser = commands.add(
        "audit",
        _audit,
        summary="check a kernel of an activation or of matmul, and name each kind of fault",
        description="Compare an activation's kernel with the correctly rounded values and "
        "derivatives, and name each kind of fault. Also see whether Theorem 3.1 holds for the "
        "activation: that a network of it can have any values and, independently, any gradients. "
        "With matmul as OP, hold a function f(a, b) to all that its arithmetic allows for a @ b.",
    )
    parser.add_argument(
        "op",
        metavar="OP",
        help=f"matmul, cast, softmax, log_softmax, rms_norm, layer_norm, "
        f"or {arguments.ACTIVATION_HELP}",
    )
    arguments.add_format(parser)
    parser.add_argument(
        "--implementation",
        metavar="IMPL",
        help="the kernel to check: torch:dotted.name, jax:dotted.name, or module:function for "
        "NumPy code",
    )
    arguments.add_device(parser)
    arguments.add_timeout(parser, of="one call of the kernel", default=30.0)
    parser.add_argument(
        "--baseline",
        metavar="FILE",
        help="the --json file of an earlier audit: fail only on what is new or worse",
    )
    arguments.add_json(parser)
    parser.add_argument("--html", dest="html_file", metavar="FILE", help="write a page")
    parser.add_argument(
        "--reproducers", metavar="DIR", help="write a stand-alone program that shows each fault"
    )
    _declare_what_fails(parser)
    _declare_for_activations(parser)
    _declare_for_pairs(parser)
    _declare_for_casts(parser)
    _declare_for_matrices(parser)
    _declare_for_matmul(parser)


def _declare_what_fails(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("what fails, for any OP but matmul")
    add = partial(group.add_argument, default=SUPPRESS)
    add("--range", metavar=("LO", "HI"), nargs=2, help="judge only the inputs from LO to HI")
    add("--atol", metavar="A", help="accept any error up to A in size, but never a NaN or ∞")
    add(
        "--ignore",
        metavar="KIND",
        action="append",
        help="accept a kind of fault, such as lost-tail; may be repeated, or have commas",
    )
    add(
        "--fail-on",
        metavar="KIND",
        action="append",
        help="fail on what is otherwise a remark, such as sign-of-zero or non-finite-input",
    )


def _declare_for_activations(parser: ArgumentParser) -> None:
    add = partial(parser.add_argument_group("for an activation").add_argument, default=SUPPRESS)
    add(
        "--max-ulps",
        metavar="N",
        type=float,
        help="the error allowed, in steps from the correctly rounded result (default: 1)",
    )
    add(
        "--sweep",
        metavar="I/N",
        type=arguments.shard,
        nargs="?",
        const=(1, 1),
        help="try every input of a format of up to 32 bits, or part I of N of them",
    )
    add("--restart", action="store_true", help="do not resume a sweep that was interrupted")
    add("--no-theorems", dest="theorems", action="store_false", help="check the kernel alone")
    add("--vectors-only", action="store_true", help="give the kernel no matrices")
    add(
        "--table",
        dest="table_file",
        metavar="FILE.npz",
        help="write every input with its correctly rounded value and derivative (up to 16 bits)",
    )


def _declare_for_pairs(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(
        "for a formula in x and y, such as swiglu or 'swish(x)*y'",
        "It also takes --output, --max-ulps and --vectors-only. --sweep tries all 16-bit pairs.",
    )
    group.add_argument(
        "--factor-format",
        metavar="F",
        default=SUPPRESS,
        help="the format into which the kernel may round σ(x) before it multiplies "
        "(default: that of the inputs)",
    )


def _declare_for_casts(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(
        "for cast",
        "It also takes --output, which may be a block format such as mxfp4, and --vectors-only. "
        "--sweep tries all of float32.",
    )
    add = partial(group.add_argument, default=SUPPRESS)
    add(
        "--rounding",
        metavar="MODE",
        help="nearest-even (the default), nearest-away, toward-zero, up, down or to-odd",
    )
    add("--saturate", action="store_true", help="an overflow is to give the largest value")
    add(
        "--scale-rule",
        metavar="RULE",
        help="how a block's scale is chosen: floor (the default), ceil, rceil or even",
    )


def _declare_for_matrices(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("for matmul, softmax, log_softmax, rms_norm and layer_norm")
    add = partial(group.add_argument, default=SUPPRESS)
    add("--output", metavar="F", help="the format of the results (default: that of the inputs)")
    add(
        "--shape",
        dest="shapes",
        metavar="SIZES",
        action="extend",
        nargs="+",
        help="also try this shape: M,K,N for an M×K matrix times a K×N one, or ROWS,LENGTH for a "
        "softmax or norm; may be repeated",
    )
    add("--only-shapes", action="store_true", help="try no shapes but those of --shape")
    add("--seed", metavar="N", type=arguments.whole, help="draw other numbers (default: 0)")


def _declare_for_matmul(parser: ArgumentParser) -> None:
    add = partial(parser.add_argument_group("for matmul").add_argument, default=SUPPRESS)
    add(
        "--accumulator",
        metavar="F",
        help="the format of the sums (default: float32, or the format if that is wider)",
    )
    add(
        "--arithmetic",
        metavar="NAME_OR_FILE",
        help="a card such as h100, a declaration as JSON text or a file, or a file from "
        "probe --json (default: any order, with or without FMA)",
    )
    add(
        "--require",
        metavar="WHAT",
        action="append",
        help="fail unless the kernel has batch-invariance, or repeatability; may be repeated",
    )
    add(
        "--effort",
        metavar="X",
        type=float,
        help="below 1, make that share of the trials; above, spend X times as long (default: 1)",
    )
    add("--fail-fast", action="store_true", help="stop at the first fault")


def _audit(options: Options) -> int:
    from fpcheck.audit.operations import run_audit, summary

    keywords = as_keywords(options)
    findings = run_audit(keywords.pop("op"), keywords.pop("format"), keywords)
    print_lines(summary(findings))
    return findings.status
