"""The subcommands for the theorems: build, run, export, depths and prove."""

from typing import Any

from fpcheck.cli import arguments
from fpcheck.cli.parsing import Commands, Options, as_keywords
from fpcheck.cli.printing import print_lines, say
from fpcheck.harness.exit_status import ExitStatus, status_of

_NETWORK_HELP = "a network file, as `fpcheck build` writes it"


def declare(commands: Commands) -> None:
    _declare_build(commands)
    _declare_run(commands)
    _declare_export(commands)
    _declare_depths(commands)
    _declare_prove(commands)


def _declare_build(commands: Commands) -> None:
    parser = commands.add(
        "build",
        _build,
        summary="build a network with the values and gradients of a table, check it, and save it",
        description="Build a network that, at each row's input x, has the value f, and whose "
        "backward pass turns the upstream gradient h into g. Check every row, and save it.",
    )
    parser.add_argument(
        "table", metavar="TABLE.csv", help="has the columns x (or x1..xd), f, h and g (or g1..gd)"
    )
    parser.add_argument("--activation", metavar="A", required=True, help=arguments.ACTIVATION_HELP)
    arguments.add_format(parser)
    parser.add_argument(
        "--depth",
        metavar="L",
        type=arguments.positive,
        help="the number of layers (default: the least that the table allows)",
    )
    parser.add_argument(
        "--portable",
        action="store_true",
        help="build a network that is exact in any order of summation, as in PyTorch, JAX and "
        "ONNX Runtime",
    )
    parser.add_argument(
        "-o", "--output", metavar="NET.safetensors", required=True, help="the file to write"
    )


def _build(options: Options) -> int:
    from fpcheck.commands import build

    build(**as_keywords(options), note=say)
    return ExitStatus.OK


def _declare_run(commands: Commands) -> None:
    parser = commands.add(
        "run",
        _run,
        summary="print a network's values and gradients on the rows of a table, as CSV",
        description="For each row's input x and upstream gradient h, print the network's value f "
        "and the gradient g that its backward pass gives, as CSV.",
    )
    parser.add_argument("network", metavar="NET.safetensors", help=_NETWORK_HELP)
    parser.add_argument(
        "table", metavar="TABLE.csv", help="has the columns x (or x1..xd), and h (default: 1)"
    )


def _run(options: Options) -> int:
    from fpcheck.commands import run

    print_lines(run(options.network, options.table, note=say).csv_lines())
    return ExitStatus.OK


def _declare_export(commands: Commands) -> None:
    parser = commands.add(
        "export",
        _export,
        summary="write a network as a PyTorch state dict or an ONNX model",
        description="Write a network with dense weights. Other programs keep its table only if it "
        "was built with --portable.",
    )
    parser.add_argument("network", metavar="NET.safetensors", help=_NETWORK_HELP)
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        required=True,
        help="a .safetensors file gets a state dict for nn.Sequential, and any other gets ONNX",
    )


def _export(options: Options) -> int:
    from fpcheck.commands import export

    export(options.network, options.output)
    if str(options.output).lower().endswith((".pt", ".pth")):
        say(f"{options.output} is an ONNX model; for a state dict, name a .safetensors file")
    return ExitStatus.OK


def _declare_depths(commands: Commands) -> None:
    parser = commands.add(
        "depths",
        _depths,
        summary="print the fewest layers that fpcheck needs for each theorem",
        description="Print the fewest layers with which fpcheck builds the network of each "
        "theorem, by format and activation.",
    )
    arguments.add_formats(parser, default="eight, from e4m2 to float64")
    arguments.add_activations(parser, arguments.ACTIVATION_HELP)


def _depths(options: Options) -> int:
    from fpcheck.depths import least_depths
    from fpcheck.tools.depths import depth_table

    keywords: dict[str, Any] = {}
    if options.formats:
        keywords["formats"] = arguments.comma_separated(options.formats)
    if options.activations:
        keywords["activations"] = options.activations
    print_lines(depth_table(least_depths(**keywords)))
    return ExitStatus.OK


def _declare_prove(commands: Commands) -> None:
    parser = commands.add(
        "prove",
        _prove,
        summary="prove lemmas for every finite input of a format, or Theorem 3.1 for every table",
        description="Prove lemmas of floating-point arithmetic for every finite input of a format, "
        "with an SMT solver or by trying them all, or else show a counterexample. "
        "With theorem-3.1, prove that the builder is exact for every table of a small format, "
        "or for relu in float16.",
    )
    parser.add_argument(
        "lemmas",
        metavar="LEMMA",
        nargs="*",
        help="a lemma's id, module:object for your own, or theorem-3.1 "
        "(default: all of fpcheck's lemmas)",
    )
    parser.add_argument(
        "--format",
        dest="formats",
        metavar="F",
        required=True,
        action="append",
        help="a floating-point format, or several with commas",
    )
    arguments.add_activations(parser, f"for theorem-3.1, {arguments.ACTIVATION_HELP}")
    arguments.add_timeout(
        parser, of="one lemma in one format, or one step of theorem-3.1", default=600.0
    )
    parser.add_argument(
        "--all",
        dest="beyond_reach",
        action="store_true",
        help="also try the lemmas that are known to be too hard in the format",
    )
    arguments.add_json(parser)
    parser.add_argument("--smt2", metavar="DIR", help="write each query to the solver, as SMT-LIB")


def _prove(options: Options) -> int:
    from fpcheck.tools.prove import chosen_lemmas, prove
    from fpcheck.tools.prove_text import proof_lines

    formats = arguments.comma_separated(options.formats)
    results = prove(**as_keywords(options, formats=formats), note=say)
    print_lines(proof_lines(results, chosen_lemmas(options.lemmas)))
    return status_of(result.verdict for result in results if not result.passed)
