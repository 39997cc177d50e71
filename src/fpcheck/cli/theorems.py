"""The subcommands for the theorems: build, run, export, depths and prove."""

from fpcheck.cli import arguments
from fpcheck.cli.arguments import Commands, Options, listed, say, subcommand


def _build(options: Options) -> int:
    from fpcheck.commands import build

    build(**arguments.choices(options), note=say)
    return 0


def _run(options: Options) -> int:
    from fpcheck.commands import run

    for line in run(options.network, options.table, note=say).csv_lines():
        print(line)
    return 0


def _export(options: Options) -> int:
    from fpcheck.commands import export

    export(options.network, options.output)
    return 0


def _depths(options: Options) -> int:
    from fpcheck.depths import least_depths
    from fpcheck.tools.depths import depth_table

    chosen = {"formats": listed(options.format), "activations": options.activation}
    print("\n".join(depth_table(least_depths(**{key: it for key, it in chosen.items() if it}))))
    return 0


def _prove(options: Options) -> int:
    from fpcheck.harness.exit_status import status_of
    from fpcheck.tools.prove import chosen_lemmas, prove
    from fpcheck.tools.prove_text import proof_lines

    results = prove(**arguments.choices(options, formats=listed(options.formats)), note=say)
    print("\n".join(proof_lines(results, chosen_lemmas(options.lemmas))))
    return status_of(result.verdict for result in results if not result.passed)


def declare(commands: Commands) -> None:
    text = "build a network with the values and gradients of a table, check it, and save it"
    add = subcommand(commands, "build", _build, text)
    add("table", metavar="TABLE.csv", help="columns x (or x1..xd), f, h, g (or g1..gd)")
    add("--activation", metavar="A", required=True, help=arguments.ACTIVATION_HELP)
    add("--format", metavar="F", required=True, help=arguments.FORMAT_HELP)
    text = "layers (default: the least that the table allows)"
    add("--depth", metavar="L", type=arguments.positive, help=text)
    add("-o", "--output", metavar="NET.safetensors", required=True, help="to write")

    text = "print a network's values and gradients on the rows of a table, as CSV"
    add = subcommand(commands, "run", _run, text)
    add("network", metavar="NET.safetensors", help="a network file")
    add("table", metavar="TABLE.csv", help="columns x (or x1..xd), and h (default 1)")

    add = subcommand(commands, "export", _export, "write a network as an ONNX model")
    add("network", metavar="NET.safetensors", help="a network file")
    add("-o", "--output", metavar="NET.onnx", required=True, help="to write")

    text = "print the least depth of each theorem, by format and activation"
    add = subcommand(commands, "depths", _depths, text)
    add("--format", metavar="F", action="append", default=[], help="one, or several with commas")
    add("--activation", metavar="A", action="append", default=[], help="may be repeated")

    add = subcommand(commands, "prove", _prove, "prove lemmas for every finite input of a format")
    text = "an id, or module:object (default: the whole catalogue)"
    add("lemmas", metavar="LEMMA", nargs="*", help=text)
    text = "one, or several with commas"
    add("--format", dest="formats", metavar="F", required=True, action="append", help=text)
    text = "the solver's limit for one lemma in one format, in seconds (default: 600)"
    add("--timeout", dest="seconds", metavar="S", type=arguments.seconds, default=600.0, help=text)
    text = "also try what is known to be too hard"
    add("--all", dest="beyond_reach", action="store_true", help=text)
    add("--json", dest="json_file", metavar="FILE", help="write the results here")
    add("--smt2", metavar="DIR", help="write each query here, as SMT-LIB")
