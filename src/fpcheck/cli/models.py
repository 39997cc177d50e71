"""The subcommands for deployed models and constants: certify, iterate and round."""

import re
from typing import TYPE_CHECKING

from fpcheck.cli import arguments
from fpcheck.cli.arguments import Commands, Options, choices, subcommand

if TYPE_CHECKING:
    from fractions import Fraction

_LAYERS_HELP = "the layers of a state dict, in the order in which they run"


def _exact(option: str, text: str) -> "Fraction":
    from fpcheck.support.numerals import read_argument

    return read_argument(text, option)


def _certify(options: Options) -> int:
    from fpcheck.reference.robustness.upward import float_above
    from fpcheck.robustness import certify

    found = certify(**choices(options, eps=float_above(_exact("--eps", options.eps))))
    print("\n".join(found.summary()))
    return found.status


def _iterate(options: Options) -> int:
    from fpcheck.iteration import iterate
    from fpcheck.reference import get_format
    from fpcheck.reference.robustness.upward import float_above

    chosen, fmt = choices(options), get_format(options.format)
    low, high = (
        _exact("--range", re.sub(r"(?i)inf(inity)?$", "1e999", it)) for it in chosen.pop("range")
    )
    chosen["orbits"] = [
        [fmt.round_exact(_exact("--orbit", it)) for it in text.split(",")]
        for text in options.orbits
    ]
    if options.tolerance is not None:
        chosen["tolerance"] = min(_exact("--tolerance", options.tolerance), 10**308)
    found = iterate(**chosen, low=float_above(low), high=0.0 - float_above(-high))
    print("\n".join(found.summary()))
    return found.status


def _round(options: Options) -> int:
    from fpcheck.tools.constants_text import FORMATS, stored_table

    print("\n".join(stored_table(options.numbers, arguments.listed(options.format) or FORMATS)))
    return 0


def _names(text: str) -> list[str]:
    return text.split(",")


def declare(commands: Commands) -> None:
    text = "certify a ReLU classifier's robustness, over the reals and as it runs in a format"
    add = subcommand(commands, "certify", _certify, text)
    add("model", metavar="MODEL", help="ONNX, a safetensors state dict, or a network file")
    add("inputs", metavar="INPUTS.npy", help="one input along the first axis")
    add("--eps", metavar="E", required=True, help="the radius of the ℓ2 ball")
    add("--format", metavar="F", required=True, help=arguments.FORMAT_HELP)
    add("--accumulator", metavar="F", help="the format of the sums (default: --format)")
    text = "also cover runs that flush subnormals"
    add("--flush-to-zero", "--ftz", action="store_true", help=text)
    text = "also cover runs that round a sum into the format before they add the bias"
    add("--round-before-bias", action="store_true", help=text)
    text = "also cover wider inputs, such as float32 ones, that the model casts to the format"
    add("--cast-inputs", action="store_true", help=text)
    add("--labels", metavar="Y.npy", help="the true class of each input, for certified accuracy")
    add("--layers", metavar="NAME,NAME,...", type=_names, help=_LAYERS_HELP)
    add("--attack", action="store_true", help="search for inputs that break the real certificate")
    add("--json", dest="json_file", metavar="FILE", help="write the results for each input here")

    text = "find the tails, cycles and idempotent deep iterate of a map on floats"
    add = subcommand(commands, "iterate", _iterate, text)
    add("source", metavar="NET_OR_FORMULA", help="a weight-tied network's file, or a formula in x")
    add("--format", metavar="F", required=True, help=arguments.FORMAT_HELP)
    add("--range", metavar=("LO", "HI"), nargs=2, required=True, help="of each coordinate")
    text = "follow the orbit of this state, with commas between coordinates; may be repeated"
    add("--orbit", dest="orbits", metavar="X", action="append", default=[], help=text)
    text = "the limit for single orbits (default: 131072)"
    add("--steps", metavar="N", type=arguments.positive, default=2**17, help=text)
    add("--layers", metavar="NAME,NAME,...", type=_names, help=_LAYERS_HELP)
    add("--sweep", action="store_true", help="repeat at other precisions")
    add("--degree", metavar="D", type=arguments.whole, help="fit or refute a polynomial shortcut")
    add("--tolerance", metavar="T", help="the error that the shortcut may have")
    add("--json", dest="json_file", metavar="FILE", help="write the results here")

    add = subcommand(commands, "round", _round, "show what each format stores for a number")
    add("numbers", metavar="NUMBER", nargs="+", help="a decimal or a hex float")
    add("--format", metavar="F", action="append", default=[], help="one, or several with commas")
