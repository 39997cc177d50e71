"""The subcommands for users' own code: audit, probe and baseline."""

from collections.abc import Callable
from typing import Any

from fpcheck.cli import arguments
from fpcheck.cli.arguments import Commands, Options, choices, subcommand


def _audit(options: Options) -> int:
    from fpcheck.audit import audit, summary

    found = audit(**choices(options))
    print("\n".join(summary(found)))
    return found.status


def _probe(options: Options) -> int:
    from fpcheck.engines import probe

    found = probe(**choices(options))
    print("\n".join(found.summary()))
    return found.status


def _baseline(options: Options) -> int:
    from fpcheck.engines import compare_baseline, record_baseline
    from fpcheck.reference import BadInput

    engine, file, seconds = options.engine, options.file, options.seconds
    if options.record:
        formats = arguments.listed(options.format)
        count = record_baseline(engine, file, formats=formats, seconds=seconds, tell=arguments.say)
        arguments.say(f"wrote {file}: {count:,} trials")
        return 0
    if options.format:
        raise BadInput("--format goes with --record; a comparison runs what the file holds")
    notes: list[str] = []
    differences = compare_baseline(engine, file, seconds=seconds, tell=notes.append)
    for it in differences:
        print(f"{it.trial}: {it.part}: {it.results:,} {it.detail}")
    for note in notes:
        print(note)
    changed = sum(it.results for it in differences)
    print(f"{changed:,} results changed." if differences else "No bit has changed.")
    return arguments.FINDING if differences else 0


def _add_timeout(add: Callable[..., Any], subject: str, default: float) -> None:
    text = f"the limit for one call of the {subject}, in seconds (default: {default:g})"
    add(
        "--timeout", dest="seconds", metavar="S", type=arguments.seconds, default=default, help=text
    )


def _add_engine(add: Callable[..., Any]) -> None:
    text = "reference, torch, jax, jax-jit, onnxruntime or module:object"
    add("engine", metavar="ENGINE", help=text)
    _add_timeout(add, "engine", 20.0)


def declare(commands: Commands) -> None:
    text = "see whether the theorems hold for an activation, and whether a kernel of it is right"
    add = subcommand(commands, "audit", _audit, text)
    add("activation", metavar="A", help=arguments.ACTIVATION_HELP)
    add("--format", metavar="F", required=True, help=arguments.FORMAT_HELP)
    text = "torch:dotted.name, jax:dotted.name or module:function"
    add("--implementation", metavar="IMPL", help=text)
    add("--max-ulps", metavar="N", type=float, default=1, help="the error allowed (default: 1)")
    text = "try every input of float32, or shard I of N"
    add("--sweep", metavar="I/N", type=arguments.shard, nargs="?", const=(1, 1), help=text)
    add("--no-theorems", dest="theorems", action="store_false", help="check the kernel alone")
    add("--vectors-only", action="store_true", help="give the kernel no matrices")
    _add_timeout(add, "kernel", 30.0)
    add("--baseline", metavar="FILE", help="an earlier --json: fail only on what is new or worse")
    add("--json", dest="json_file", metavar="FILE", help="write the results here")
    add("--html", dest="html_file", metavar="FILE", help="write a page with plots here")
    add("--table", dest="table_file", metavar="FILE.npz", help="write x, σ and σ′ here")
    add("--reproducers", metavar="DIR", help="write a program for each fault here")

    text = "infer an engine's arithmetic, check it, and print it as a declaration"
    add = subcommand(commands, "probe", _probe, text)
    _add_engine(add)
    add("--format", metavar="F", required=True, help=arguments.FORMAT_HELP)
    text = "measure this activation in place of the six; may be repeated"
    add("--activation", dest="activations", metavar="A", action="append", default=[], help=text)
    add("--json", dest="json_file", metavar="FILE", help="write the results here")

    text = "see which bits of an engine's results have changed since they were recorded"
    add = subcommand(commands, "baseline", _baseline, text)
    _add_engine(add)
    add("file", metavar="FILE.json", help="the recorded trials and results")
    add("--record", action="store_true", help="write the file")
    text = "one, or several with commas (default: the engine's)"
    add("--format", metavar="F", action="append", default=[], help=text)
