"""The subcommands for users' own code: audit, probe and baseline."""

import argparse

from fpcheck.cli import arguments
from fpcheck.cli.parsing import Commands, Options, as_keywords
from fpcheck.cli.printing import print_lines, say
from fpcheck.harness.exit_status import ExitStatus, status_of

_ENGINE_DEFINITION = "An engine is code that runs a network forward, and perhaps backward."


def declare(commands: Commands) -> None:
    _declare_audit(commands)
    _declare_probe(commands)
    _declare_baseline(commands)


def _declare_audit(commands: Commands) -> None:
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


def _add_engine(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "engine",
        metavar="ENGINE",
        help="reference (fpcheck's own), torch, jax, jax-jit, onnxruntime, or module:object",
    )
    arguments.add_timeout(parser, of="one call of the engine", default=20.0)


def _declare_probe(commands: Commands) -> None:
    parser = commands.add(
        "probe",
        _probe,
        summary="find out how an engine, such as torch or jax, sums and rounds",
        description=f"{_ENGINE_DEFINITION} Infer from experiments how it sums and rounds, check "
        "the result, and print it as a declaration that the test suite can hold the engine to.",
    )
    _add_engine(parser)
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


def _declare_baseline(commands: Commands) -> None:
    parser = commands.add(
        "baseline",
        _baseline,
        summary="see which bits of an engine's results have changed since they were recorded",
        description=f"{_ENGINE_DEFINITION} Record its results on a fixed set of networks and "
        "inputs, or run those again and list the results that have changed.",
    )
    _add_engine(parser)
    parser.add_argument("file", metavar="FILE.json", help="the recorded results")
    parser.add_argument(
        "--record", action="store_true", help="write the file in place of comparing"
    )
    arguments.add_formats(parser, default="those that the engine supports")


def _baseline(options: Options) -> int:
    if options.record:
        return _record_baseline(options)
    return _compare_baseline(options)


def _record_baseline(options: Options) -> int:
    from fpcheck.engines import record_baseline

    formats = arguments.comma_separated(options.formats)
    trials = record_baseline(
        options.engine, options.file, formats=formats, seconds=options.seconds, tell=say
    )
    say(f"wrote {options.file}: {trials:,} trials")
    return ExitStatus.OK


def _compare_baseline(options: Options) -> int:
    from fpcheck.engines import compare_baseline
    from fpcheck.reference import BadInput

    if options.formats:
        raise BadInput("--format goes with --record; a comparison runs what the file holds")
    notes: list[str] = []
    differences = compare_baseline(
        options.engine, options.file, seconds=options.seconds, tell=notes.append
    )
    for difference in differences:
        print(f"{difference.trial}: {difference.part}: {difference.results:,} {difference.detail}")
    print_lines(notes)
    if differences:
        print(f"{sum(difference.results for difference in differences):,} results changed.")
    else:
        print("No bit has changed.")
    return status_of(has_finding=bool(differences))
