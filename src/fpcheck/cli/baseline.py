"""The subcommand baseline."""

from fpcheck.cli import arguments
from fpcheck.cli.parsing import Commands, Options
from fpcheck.cli.printing import print_lines, say
from fpcheck.harness.exit_status import ExitStatus, status_of

_MOST_REFUSALS_SHOWN = 12


def declare(commands: Commands) -> None:
    parser = commands.add(
        "baseline",
        _baseline,
        summary="see which bits of an engine's results have changed since they were recorded",
        description=f"{arguments.ENGINE_DEFINITION} Record its results on a fixed set of "
        "networks and inputs, or run those again and list the results that have changed.",
    )
    arguments.add_engine(parser)
    parser.add_argument("file", metavar="FILE.json", help="the recorded results")
    parser.add_argument(
        "--record", action="store_true", help="write the file in place of comparing"
    )
    parser.add_argument(
        "--allow",
        choices=["no-worse"],
        help="pass a change that keeps the engine's declaration and loses no accuracy",
    )
    arguments.add_formats(parser, default="those that the engine supports")


def _baseline(options: Options) -> int:
    if options.record:
        return _record_baseline(options)
    return _compare_baseline(options)


def _record_baseline(options: Options) -> int:
    from fpcheck.engines import record_baseline
    from fpcheck.reference import BadInput

    if options.allow:
        raise BadInput("--allow goes with a comparison, not with --record")
    formats = arguments.comma_separated(options.formats)
    trials = record_baseline(
        options.engine,
        options.file,
        formats=formats,
        seconds=options.seconds,
        tell=say,
        device=options.device,
    )
    say(f"wrote {options.file}: {trials:,} trials")
    return ExitStatus.OK


def _compare_baseline(options: Options) -> int:
    from fpcheck.conformance.baselines.files import run_comparison
    from fpcheck.reference import BadInput

    if options.formats:
        raise BadInput("--format goes with --record; a comparison runs what the file holds")
    notes: list[str] = []
    comparison = run_comparison(
        options.engine,
        options.file,
        seconds=options.seconds,
        tell=notes.append,
        allow=options.allow,
        device=options.device,
    )
    refused = comparison.refused()
    shown = refused[:_MOST_REFUSALS_SHOWN] if options.allow else refused
    for difference in shown:
        print(f"{difference.trial}: {difference.part}: {difference.results:,} {difference.detail}")
    if len(shown) < len(refused):
        print(f"... and {len(refused) - len(shown):,} more. Without --allow, each is listed.")
    print_lines(notes)
    changed = sum(change.difference.results for change in comparison.changes)
    if not changed:
        print("No bit has changed.")
    elif not options.allow:
        print(f"{changed:,} results changed.")
    elif refused:
        print(f"{changed:,} results changed. The {len(refused):,} changes above are not allowed.")
    else:
        print(f"{changed:,} results changed, and are no worse.")
    return status_of(has_finding=bool(refused))
