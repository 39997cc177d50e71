"""The subcommand for the suite's reports."""

from fpcheck.cli.arguments import Commands, Options, choices, subcommand


def _report(options: Options) -> int:
    from fpcheck.campaign.reports.merging import report, terminal_lines

    merged = report(**choices(options))
    print("\n".join(terminal_lines(merged)))
    return merged.status


def declare(commands: Commands) -> None:
    text = "open report folders, also of a run that was killed, and merge them"
    add = subcommand(commands, "report", _report, text)
    add("sources", metavar="DIR", nargs="+", help="a folder that --fpcheck-report wrote")
    add("--earlier", metavar="DIR", help="say what has changed since this report")
    add("--html", dest="html_file", metavar="FILE", help="write the page here")
    add("--json", dest="json_file", metavar="FILE", help="write the results here")
    add("-o", "--output", metavar="DIR", help="write a whole report folder here")
