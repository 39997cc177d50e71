"""The subcommand baseline."""

from fpcheck.cli import arguments
from fpcheck.cli.parsing import Commands, Options
from fpcheck.cli.printing import print_lines, say
from fpcheck.harness.exit_status import ExitStatus, status_of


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
