"""The `fpcheck` command: arguments in, exit status out. Heavy imports wait for a subcommand."""

import argparse
import contextlib
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from fpcheck import __version__

FINDING, BAD_INPUT, UNDECIDED = 1, 2, 3

_FORMAT_HELP = "float16, bfloat16, float32, float64, e4m3, e5m2, any e<E>m<M>, ..."
_ACTIVATION_HELP = (
    "relu, gelu, mish, ..., a formula in x, or module:function for a Python definition"
)

Commands = Any  # argparse keeps the type of its subparsers private


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _say(message: str) -> None:
    print(f"fpcheck: {' '.join(message.splitlines())}", file=sys.stderr)


def _choices(options: argparse.Namespace) -> dict[str, Any]:
    return {key: value for key, value in vars(options).items() if key != "command"}


def _depth(text: str) -> int:
    if not text.isdecimal() or len(text) > 18 or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text[:40]!r} is not a positive whole number")
    return int(text)


def _build(options: argparse.Namespace) -> int:
    from fpcheck.commands import build

    choices = {name: getattr(options, name) for name in ("activation", "format", "depth")}
    build(options.table, options.output, **choices, note=_say)
    return 0


def _run(options: argparse.Namespace) -> int:
    from fpcheck.commands import run

    for line in run(options.network, options.table, note=_say).csv_lines():
        print(line)
    return 0


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text[:40]!r} is not a positive number of seconds")


def _prove(options: argparse.Namespace) -> int:
    from fpcheck.proofs import matrix, prove

    formats = [name for text in options.format for name in text.split(",")]
    results = prove(
        options.lemmas,
        formats=formats,
        seconds=options.timeout,
        json_file=options.json,
        smt2=options.smt2,
        beyond_reach=options.all,
        note=_say,
    )
    print("\n".join(matrix(results)))
    failed = {result.verdict for result in results if not result.passed}
    return FINDING if failed - {"unknown"} else UNDECIDED if failed else 0


def _depths(options: argparse.Namespace) -> int:
    from fpcheck.depths import depth_table, least_depths

    chosen = {name: given for name, given in _choices(options).items() if given}
    print("\n".join(depth_table(least_depths(**chosen))))
    return 0


def _add_depths(commands: Commands) -> None:
    text = "print the least depth of each theorem, by format and activation"
    depths = commands.add_parser("depths", help=text, description=text)
    add = depths.add_argument
    add("--format", dest="formats", metavar="F", action="append", help="may be repeated")
    add("--activation", dest="activations", metavar="A", action="append", help="may be repeated")
    depths.set_defaults(command=_depths)


def _shard(text: str) -> tuple[int, int]:
    if found := re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text):
        return int(found[1]), int(found[2])
    raise argparse.ArgumentTypeError(f"{text[:40]!r} is no shard; write I/N, such as 2/8")


def _audit(options: argparse.Namespace) -> int:
    from fpcheck.audit import audit, summary

    found = audit(**_choices(options))
    print("\n".join(summary(found)))
    return found.status


def _add_audit(commands: Commands) -> None:
    text = "see whether the theorems hold for an activation, and whether a kernel of it is right"
    audit = commands.add_parser("audit", help=text, description=text)
    add = audit.add_argument
    add("activation", metavar="A", help=_ACTIVATION_HELP)
    add("--format", metavar="F", required=True, help=_FORMAT_HELP)
    add(
        "--implementation",
        metavar="IMPL",
        help="torch:dotted.name, jax:dotted.name or module:function",
    )
    add("--max-ulps", metavar="N", type=float, default=1, help="the error allowed (default: 1)")
    add(
        "--sweep",
        metavar="I/N",
        type=_shard,
        nargs="?",
        const=(1, 1),
        help="try every input of float32, or shard I of N",
    )
    add("--no-theorems", dest="theorems", action="store_false", help="check the kernel alone")
    add(
        "--timeout",
        dest="seconds",
        metavar="S",
        type=_seconds,
        default=30.0,
        help="the limit for one call of the kernel, in seconds (default: 30)",
    )
    add("--baseline", metavar="FILE", help="an earlier --json: fail only on what is new or worse")
    add("--json", dest="json_file", metavar="FILE", help="write the results here")
    add("--html", dest="html_file", metavar="FILE", help="write a page with plots here")
    add("--table", dest="table_file", metavar="FILE.npz", help="write x, σ and σ′ here")
    add("--reproducers", metavar="DIR", help="write a program for each fault here")
    audit.set_defaults(command=_audit)


def _probe(options: argparse.Namespace) -> int:
    from fpcheck.engines import probe

    found = probe(**_choices(options))
    print("\n".join(found.summary()))
    return found.status


def _baseline(options: argparse.Namespace) -> int:
    from fpcheck.engines import compare_baseline, record_baseline
    from fpcheck.reference import BadInput

    engine, file, seconds = options.engine, options.file, options.seconds
    if options.record:
        formats = [name for text in options.format for name in text.split(",")]
        count = record_baseline(engine, file, formats=formats, seconds=seconds)
        _say(f"wrote {file}: {count:,} trials")
        return 0
    if options.format:
        raise BadInput("--format goes with --record; a comparison runs what the file holds")
    differences = compare_baseline(engine, file, seconds=seconds)
    for it in differences:
        print(f"{it.trial}: {it.part}: {it.results:,} {it.detail}")
    print(
        f"{sum(it.results for it in differences):,} results changed."
        if differences
        else "No bit has changed."
    )
    return FINDING if differences else 0


def _export(options: argparse.Namespace) -> int:
    from fpcheck.commands import export

    export(options.network, options.output)
    return 0


def _add_engine_commands(commands: Commands) -> None:
    text = "infer an engine's arithmetic, check it, and print it as a declaration"
    probe = commands.add_parser("probe", help=text, description=text)
    text = "see which bits of an engine's results have changed since they were recorded"
    baseline = commands.add_parser("baseline", help=text, description=text)
    for command in (probe, baseline):
        command.add_argument(
            "engine",
            metavar="ENGINE",
            help="reference, torch, jax, jax-jit, onnxruntime or module:object",
        )
        command.add_argument(
            "--timeout",
            dest="seconds",
            metavar="S",
            type=_seconds,
            default=20.0,
            help="the limit for one call of the engine, in seconds (default: 20)",
        )
    probe.add_argument("--format", metavar="F", required=True, help=_FORMAT_HELP)
    probe.add_argument(
        "--activation",
        dest="activations",
        metavar="A",
        action="append",
        default=[],
        help="measure this activation in place of the six; may be repeated",
    )
    probe.add_argument("--json", dest="json_file", metavar="FILE", help="write the results here")
    probe.set_defaults(command=_probe)
    baseline.add_argument("file", metavar="FILE.json", help="the recorded trials and results")
    baseline.add_argument("--record", action="store_true", help="write the file")
    baseline.add_argument(
        "--format",
        metavar="F",
        action="append",
        default=[],
        help="one, or several with commas (default: the engine's)",
    )
    baseline.set_defaults(command=_baseline)

    text = "write a network as an ONNX model"
    export = commands.add_parser("export", help=text, description=text)
    export.add_argument("network", metavar="NET.safetensors", help="a network file")
    export.add_argument("-o", "--output", metavar="NET.onnx", required=True, help="to write")
    export.set_defaults(command=_export)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="fpcheck",
        description="Exact checks of floating-point networks and their gradients.",
        epilog="Exit status: 0 as expected, 1 a finding, 2 bad input, 3 undecided or past a limit. "
        "The suite runs with: pytest -n auto --pyargs fpcheck.props",
    )
    parser.add_argument("--version", action="version", version=f"fpcheck {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    text = "build a network with the values and gradients of a table, check it, and save it"
    build = commands.add_parser("build", help=text, description=text)
    build.add_argument(
        "table", metavar="TABLE.csv", help="columns x (or x1..xd), f, h, g (or g1..gd)"
    )
    build.add_argument(
        "--activation",
        metavar="A",
        required=True,
        help=_ACTIVATION_HELP,
    )
    build.add_argument("--format", metavar="F", required=True, help=_FORMAT_HELP)
    build.add_argument(
        "--depth",
        metavar="L",
        type=_depth,
        help="layers (default: the least that the table allows)",
    )
    build.add_argument("-o", "--output", metavar="NET.safetensors", required=True, help="to write")
    build.set_defaults(command=_build)

    text = "print a network's values and gradients on the rows of a table, as CSV"
    run = commands.add_parser("run", help=text, description=text)
    run.add_argument("network", metavar="NET.safetensors", help="a network file")
    run.add_argument("table", metavar="TABLE.csv", help="columns x (or x1..xd), and h (default 1)")
    run.set_defaults(command=_run)

    text = "prove lemmas for every finite input of a format"
    prove = commands.add_parser("prove", help=text, description=text)
    prove.add_argument(
        "lemmas",
        metavar="LEMMA",
        nargs="*",
        help="an id, or module:object (default: the whole book)",
    )
    prove.add_argument(
        "--format", metavar="F", required=True, action="append", help="one, or several with commas"
    )
    prove.add_argument(
        "--timeout",
        metavar="S",
        type=_seconds,
        default=600.0,
        help="the solver's limit for one lemma in one format, in seconds (default: 600)",
    )
    prove.add_argument("--all", action="store_true", help="also try what is known to be too hard")
    prove.add_argument("--json", metavar="FILE", help="write the results here")
    prove.add_argument("--smt2", metavar="DIR", help="write each query here, as SMT-LIB")
    prove.set_defaults(command=_prove)
    _add_depths(commands)
    _add_audit(commands)
    _add_engine_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    options = _parser().parse_args(arguments)
    try:
        return _dispatch(options)
    except KeyboardInterrupt:
        _say("interrupted")
        return 130


def _dispatch(options: argparse.Namespace) -> int:
    from fpcheck.reference.errors import BadInput, FpcheckError, NotCovered

    try:
        status: int = options.command(options)
        sys.stdout.flush()
    except FpcheckError as error:
        _say(str(error))
        return {BadInput: BAD_INPUT, NotCovered: UNDECIDED}.get(type(error), FINDING)
    except BrokenPipeError:  # the reader left, as `head` does; the exit flush must not fail too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        _say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return BAD_INPUT
    except MemoryError:
        _say("out of memory")
        return UNDECIDED
    return status
