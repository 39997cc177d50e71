"""A report as JUnit XML, as Markdown and as one HTML page."""

import html
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from fpcheck.campaign.reports import views
from fpcheck.campaign.reports.cells import Cell, Place, cells
from fpcheck.campaign.reports.closing import LIMITS_HEADING, limits_of_proofs, statement_order
from fpcheck.campaign.reports.records import Line, Report
from fpcheck.harness.exit_status import ExitStatus
from fpcheck.support.columns import by_width, short_name
from fpcheck.support.pages import render
from fpcheck.support.texts import counted

_FIRST_GROUPS = ("theorems", "robustness", "iterates", "engines", "lemmas", "gadgets", "conditions")
_WHOLENESS_TEST = "the report is whole"


def _encoded(text: str) -> bytes:
    """Without the characters that XML forbids."""
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text).encode()


def _add_test_case(
    suite: ElementTree.Element, group: str, test: str, seconds: float = 0
) -> ElementTree.Element:
    classname = f"fpcheck.{group}" if group else "fpcheck"
    return ElementTree.SubElement(
        suite, "testcase", classname=classname, name=test, time=f"{seconds:.3f}"
    )


def _add_claims(test_case: ElementTree.Element, report: Report, statements: Sequence[str]) -> None:
    claims = {statement: views.claim_of(report, statement) for statement in statements}
    if any(claims.values()):
        properties = ElementTree.SubElement(test_case, "properties")
        for statement, claim in claims.items():
            ElementTree.SubElement(properties, "property", name=statement, value=claim)


def _add_failures(suite: ElementTree.Element, report: Report) -> None:
    for failure in report.finds.values():
        test_case = _add_test_case(suite, "finds", failure.tests[0])
        _add_claims(test_case, report, [failure.statement])
        element = ElementTree.SubElement(test_case, "failure", message=failure.message)
        element.text = "\n".join([failure.text, "", "Met by:", *failure.tests])


def _add_failures_outside(suite: ElementTree.Element, report: Report) -> None:
    for test in report.other_failures:
        message = "It is not one of the properties. pytest's own output says why it failed."
        ElementTree.SubElement(_add_test_case(suite, "", test), "failure", message=message)


def _add_other_results(suite: ElementTree.Element, report: Report) -> None:
    listed = {test for failure in report.finds.values() for test in failure.tests}
    by_test: defaultdict[str, list[Line]] = defaultdict(list)
    for line in report.results:
        if line.test_name not in listed:
            by_test[line.test_name].append(line)
    for test, lines in by_test.items():
        seconds = sum(line.seconds for line in lines)
        test_case = _add_test_case(suite, lines[0].chapter, test, seconds)
        _add_claims(test_case, report, [line.statement for line in lines])
        if failed := next((line for line in lines if not line.passed), None):
            ElementTree.SubElement(test_case, "failure", message=f"{failed.verdict}: {failed.note}")


def junit(report: Report) -> bytes:
    """One test case for each test. Those that met one bug are one failure."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="fpcheck")
    _add_failures(suite, report)
    _add_failures_outside(suite, report)
    _add_other_results(suite, report)
    for test, reason in (report.not_run | report.left_out).items():
        ElementTree.SubElement(_add_test_case(suite, "", test), "skipped", message=str(reason))
    if report.status == ExitStatus.UNDECIDED or not report.is_whole:
        message = " ".join([views.outcome(report), *views.warnings(report)])
        ElementTree.SubElement(_add_test_case(suite, "", _WHOLENESS_TEST), "error", message=message)
    for name, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(name, str(len(suite.findall(f"*/{tag}"))))
    suite.set("tests", str(len(suite)))
    suite.set("time", f"{max((run.seconds for run in report.runs), default=0):.3f}")
    remarks = [
        *views.narrowings(report),
        *views.warnings(report),
        *limits_of_proofs(report.results),
    ]
    ElementTree.SubElement(suite, "system-out").text = "\n".join([views.outcome(report), *remarks])
    return _encoded(ElementTree.tostring(root, "unicode", xml_declaration=True))


def junit_notice(message: str) -> bytes:
    """This and the other notices are the least file that says `message`, and is no pass."""
    error = f'<error message="{html.escape(message)}"/>'
    test_case = f'<testcase name="{_WHOLENESS_TEST}">{error}</testcase>'
    suite = f'<testsuite name="fpcheck" tests="1" errors="1">{test_case}</testsuite>'
    return _encoded(f"<testsuites>{suite}</testsuites>")


def _plain(text: str) -> str:
    """Text that Markdown leaves as text."""
    return re.sub(r"([\\`*_\[\]<>|&#~$@])", r"\\\1", " ".join(text.split()))


def _section(title: str, points: Sequence[str]) -> list[str]:
    if not points:
        return []
    return ["", f"## {title}", "", *(f"- {_plain(point)}" for point in points)]


def _failure_sections(report: Report) -> list[str]:
    lines = []
    for failure in report.finds.values():
        points = [failure.message]
        if claim := views.claim_of(report, failure.statement):
            points.append(f"The claim: {claim}")
        points.append(f"Met by {counted(len(failure.tests), 'test')}; finds/{failure.file}")
        lines += _section(f"Failure in {_plain(failure.statement)}", points)
        lines += ["", "Reproducer:", ""]
        lines += [f"    {code}" for code in failure.reproducer.splitlines()]
    return lines


def _statements_table(report: Report) -> list[str]:
    head, *body = views.totals(report)
    rows = [[head[0], "claim", *head[1:]]]
    rows += [[statement, views.claim_of(report, statement), *rest] for statement, *rest in body]
    head_line, *body_lines = (f"| {' | '.join(map(_plain, row))} |" for row in rows)
    return ["", "## Statements", "", head_line, "|---|---|---|--:|--:|--:|", *body_lines]


def _counts_by_reason(reasons: dict[str, str]) -> list[str]:
    return [
        f"{counted(len(tests), 'test')}: {reason}"
        for reason, tests in views.by_reason(reasons).items()
    ]


def markdown(report: Report) -> bytes:
    lines = ["# fpcheck", "", f"**{_plain(views.outcome(report))}**"]
    for narrowing in views.narrowings(report):
        lines += ["", _plain(narrowing)]
    lines += _section("Warnings", list(views.warnings(report)))
    lines += _failure_sections(report)
    if report.changes is not None:
        lines += _section("Since the earlier report", report.changes or ["No change."])
    lines += _statements_table(report)
    lines += _section(LIMITS_HEADING, limits_of_proofs(report.results))
    lines += _section("Rounding events", views.rounding_events(report))
    lines += _section("Not run", _counts_by_reason(report.not_run))
    lines += _section("Left out", _counts_by_reason(report.left_out))
    machines = dict.fromkeys(
        ", ".join(f"{name} {version}" for name, version in machine.items())
        for run in report.runs
        for machine in run.machines
    )
    lines += _section("Runs", [*map(views.describe, report.runs), *machines])
    return _encoded("\n".join([*lines, ""]))


def markdown_notice(message: str) -> bytes:
    return _encoded(f"# fpcheck\n\n**{_plain(message)}**\n")


class _Row(NamedTuple):
    activation: str
    cells: list[Cell | None]  # one for each format


class _Matrix(NamedTuple):
    """The table of one group of statements."""

    group: str
    formats: list[str]
    rows: dict[str, list[_Row]]  # by statement


def _matrix(group: str, lines: list[Line]) -> _Matrix:
    found = cells(lines)
    formats = sorted({place.format for place in found}, key=by_width)
    pairs = {(place.statement, place.activation) for place in found}
    rows: defaultdict[str, list[_Row]] = defaultdict(list)
    for statement, activation in sorted(pairs, key=lambda pair: (statement_order(pair[0]), pair)):
        in_formats = [found.get(Place(statement, activation, fmt)) for fmt in formats]
        rows[statement].append(_Row(activation, in_formats))
    return _Matrix(group=group, formats=[short_name(fmt) for fmt in formats], rows=rows)


def page(report: Report) -> bytes:
    by_group: defaultdict[str, list[Line]] = defaultdict(list)
    for line in report.results:
        by_group[line.chapter or "results"].append(line)
    groups = [group for group in dict.fromkeys([*_FIRST_GROUPS, *by_group]) if group in by_group]
    failure_numbers = {
        test: number
        for number, failure in enumerate(report.finds.values(), start=1)
        for test in failure.tests
    }
    text = render(
        "report.html",
        report=report,
        views=views,
        matrices=[_matrix(group, by_group[group]) for group in groups],
        failure_numbers=failure_numbers,
        limits=limits_of_proofs(report.results),
    )
    return _encoded(text)


def page_notice(message: str) -> bytes:
    head = '<!doctype html><html lang="en"><meta charset="utf-8"><title>fpcheck</title>'
    return _encoded(f"{head}<p>{html.escape(message)}</p></html>")
