"""The subcommands for deployed models and constants: certify, iterate and round."""

import argparse
import re

from fpcheck.cli import arguments
from fpcheck.cli.parsing import Commands, Options, as_keywords
from fpcheck.cli.printing import print_lines
from fpcheck.harness.exit_status import ExitStatus

_INFINITY = re.compile(r"inf(inity)?$", re.IGNORECASE)
_BEYOND_EVERY_FORMAT = "1e999"
_LARGEST_TOLERANCE = 10**308  # so that it is a finite float64


def declare(commands: Commands) -> None:
    _declare_certify(commands)
    _declare_iterate(commands)
    _declare_round(commands)


def _add_layers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--layers",
        metavar="NAME,NAME,...",
        type=lambda names: names.split(","),
        help="the layers of a state dict, in the order in which they run",
    )


def _declare_certify(commands: Commands) -> None:
    parser = commands.add(
        "certify",
        _certify,
        summary="certify a ReLU classifier's robustness, over the reals and as it runs in a format",
        description="For each input, try to prove that every point within the distance --eps gets "
        "the same class: once in real arithmetic, and once with the rounding errors of the format.",
    )
    parser.add_argument(
        "model", metavar="MODEL", help="an ONNX model, a safetensors state dict, or a network file"
    )
    parser.add_argument("inputs", metavar="INPUTS.npy", help="the inputs, along the first axis")
    parser.add_argument(
        "--eps", metavar="E", required=True, help="the Euclidean distance to certify"
    )
    arguments.add_format(parser)
    parser.add_argument(
        "--arithmetic",
        metavar="NAME_OR_FILE",
        help="cover a tensor core such as h100, or the declaration in a JSON file",
    )
    parser.add_argument(
        "--accumulator",
        metavar="F",
        help="the format of the sums (default: --format, or each that the named unit has)",
    )
    parser.add_argument(
        "--flush-to-zero",
        "--ftz",
        action="store_true",
        help="also cover runs that flush subnormals to zero",
    )
    parser.add_argument(
        "--round-before-bias",
        action="store_true",
        help="also cover runs that round a sum into the format before they add the bias",
    )
    parser.add_argument(
        "--cast-inputs",
        action="store_true",
        help="also cover wider inputs, such as float32 ones, that the model casts to the format",
    )
    parser.add_argument(
        "--labels", metavar="Y.npy", help="the true class of each input, for certified accuracy"
    )
    _add_layers(parser)
    parser.add_argument(
        "--attack",
        action="store_true",
        help="search for points at which rounding breaks a certificate of real arithmetic",
    )
    arguments.add_json(parser, "the results for each input")


def _certify(options: Options) -> int:
    from fpcheck.reference.robustness.upward import float_above
    from fpcheck.robustness import certify
    from fpcheck.support.numerals import read_argument

    eps = float_above(read_argument(options.eps, "--eps"))
    findings = certify(**as_keywords(options, eps=eps))
    print_lines(findings.summary())
    return findings.status


def _declare_iterate(commands: Commands) -> None:
    parser = commands.add(
        "iterate",
        _iterate,
        summary="see what a map on floats does when it is applied again and again",
        description="A format has finitely many states, so the repeated application of a map ends "
        "in a cycle. Find the cycles, the steps that lead into them, and a number of steps after "
        "which as many steps again change nothing.",
    )
    parser.add_argument(
        "source",
        metavar="NET_OR_FORMULA",
        help="the map: the file of a network whose output is its next input, or a formula in x",
    )
    arguments.add_format(parser)
    parser.add_argument(
        "--range",
        metavar=("LO", "HI"),
        nargs=2,
        required=True,
        help="the range of each coordinate of a state",
    )
    parser.add_argument(
        "--orbit",
        dest="orbits",
        metavar="X",
        action="append",
        default=[],
        help="follow the map from this state, with commas between coordinates; may be repeated",
    )
    parser.add_argument(
        "--steps",
        metavar="N",
        type=arguments.positive,
        default=2**17,
        help="the most steps to follow from one state (default: %(default)s)",
    )
    _add_layers(parser)
    parser.add_argument("--sweep", action="store_true", help="repeat at other precisions")
    parser.add_argument(
        "--degree",
        metavar="D",
        type=arguments.whole,
        help="fit a polynomial of this degree to the result of those steps, or show that none fits",
    )
    parser.add_argument("--tolerance", metavar="T", help="the error that the polynomial may have")
    arguments.add_json(parser)


def _iterate(options: Options) -> int:
    from fpcheck.iteration import iterate
    from fpcheck.support.numerals import read_argument

    low, high = _read_range(*options.range)
    orbits = [_read_state(text, options.format) for text in options.orbits]
    keywords = as_keywords(options, low=low, high=high, orbits=orbits)
    del keywords["range"]
    if options.tolerance is not None:
        tolerance = read_argument(options.tolerance, "--tolerance")
        keywords["tolerance"] = min(tolerance, _LARGEST_TOLERANCE)
    findings = iterate(**keywords)
    print_lines(findings.summary())
    return findings.status


def _read_range(low: str, high: str) -> tuple[float, float]:
    """The ends as float64, rounded inward so that no state outside the range gets in."""
    from fpcheck.reference.robustness.upward import float_above
    from fpcheck.support.numerals import read_argument

    exact_low = read_argument(_INFINITY.sub(_BEYOND_EVERY_FORMAT, low), "--range")
    exact_high = read_argument(_INFINITY.sub(_BEYOND_EVERY_FORMAT, high), "--range")
    return float_above(exact_low), 0.0 - float_above(-exact_high)  # 0.0 - 0.0 is not -0.0


def _read_state(text: str, format_name: str) -> list[float]:
    from fpcheck.reference import get_format
    from fpcheck.support.numerals import read_argument

    fmt = get_format(format_name)
    return [fmt.round_exact(read_argument(number, "--orbit")) for number in text.split(",")]


def _declare_round(commands: Commands) -> None:
    parser = commands.add(
        "round",
        _round,
        summary="show what each format stores for a number",
        description="Show the value that each format stores for a number, and its error.",
    )
    parser.add_argument("numbers", metavar="NUMBER", nargs="+", help="a decimal or a hex float")
    arguments.add_formats(parser, default="six, from float64 to e5m2")
    parser.add_argument(
        "--rounding",
        metavar="MODE",
        default="nearest-even",
        help="nearest-even (the default), nearest-away, toward-zero, up, down or to-odd",
    )
    parser.add_argument(
        "--scale-rule",
        choices=("floor", "ceil", "rceil", "even"),
        default="floor",
        help="how a block format such as mxfp4 picks the scale that up to 32 of the numbers share "
        "(default: floor)",
    )


def _round(options: Options) -> int:
    from fpcheck.tools.constants_text import FORMATS, stored_table

    formats = arguments.comma_separated(options.formats) or FORMATS
    print_lines(stored_table(options.numbers, formats, options.rounding, options.scale_rule))
    return ExitStatus.OK
