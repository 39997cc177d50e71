"""The subcommand for the test suite's reports."""

from fpcheck.cli import arguments
from fpcheck.cli.parsing import Commands, Options, as_keywords
from fpcheck.cli.printing import print_lines


def declare(commands: Commands) -> None:
    parser = commands.add(
        "report",
        _report,
        summary="show and merge the reports of test runs",
        description="Show the results in report folders, also of a run that was killed. Several "
        "folders, such as those of several machines, are merged into one report.",
    )
    parser.add_argument(
        "sources", metavar="DIR", nargs="+", help="a folder that pytest --fpcheck-report wrote"
    )
    parser.add_argument("--earlier", metavar="DIR", help="say what has changed since this report")
    parser.add_argument("--html", dest="html_file", metavar="FILE", help="write the report's page")
    arguments.add_json(parser)
    parser.add_argument("-o", "--output", metavar="DIR", help="write a whole report folder")


def _report(options: Options) -> int:
    from fpcheck.campaign.reports.merging import report, terminal_lines

    merged = report(**as_keywords(options))
    print_lines(terminal_lines(merged))
    return merged.status
