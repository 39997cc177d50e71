"""A report as JUnit XML, as Markdown and as one HTML page."""

import html
import re
from collections import defaultdict
from xml.etree import ElementTree

from fpcheck.campaign.reports import views
from fpcheck.campaign.reports.records import Line, Report
from fpcheck.support.columns import by_width, short_name
from fpcheck.support.pages import render

_CHAPTERS = ("theorems", "robustness", "iterates", "engines", "lemmas", "gadgets", "conditions")


def _encoded(text: str) -> bytes:
    """Without the characters that XML forbids."""
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text).encode()


def junit(report: Report) -> bytes:
    """One test case for each test. Those that met one bug are one failure."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="fpcheck")

    def case(chapter: str, test: str, seconds: float = 0) -> ElementTree.Element:
        classname = f"fpcheck.{chapter}".rstrip(".")
        return ElementTree.SubElement(
            suite, "testcase", classname=classname, name=test, time=f"{seconds:.3f}"
        )

    by_test: defaultdict[str, list[Line]] = defaultdict(list)
    for line in report.results:
        by_test[line.test or f"{line.statement}[{line.format}]"].append(line)
    for find in report.finds.values():
        failure = ElementTree.SubElement(
            case("finds", find.tests[0]), "failure", message=find.message
        )
        failure.text = "\n".join([find.text, "", "Met by:", *find.tests])
    folded = {test for it in report.finds.values() for test in it.tests}
    for test, lines in by_test.items():
        if test not in folded:
            element = case(lines[0].chapter, test, sum(it.seconds for it in lines))
            for line in [it for it in lines if not it.passed][:1]:
                ElementTree.SubElement(element, "failure", message=f"{line.verdict}: {line.note}")
    for test, reason in report.not_run.items():
        ElementTree.SubElement(case("", test), "skipped", message=reason)
    if report.status == 3 or not report.is_whole:
        message = " ".join([views.outcome(report), *views.warnings(report)])
        ElementTree.SubElement(case("", "the report is whole"), "error", message=message)
    for name, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(name, str(len(suite.findall(f"*/{tag}"))))
    suite.set("tests", str(len(suite)))
    ElementTree.SubElement(suite, "system-out").text = "\n".join(
        [views.outcome(report), *views.narrowings(report), *views.warnings(report)]
    )
    suite.set("time", f"{max((it.seconds for it in report.runs), default=0):.3f}")
    return _encoded(ElementTree.tostring(root, "unicode", xml_declaration=True))


def _plain(text: str) -> str:
    """Text that Markdown leaves as text."""
    return re.sub(r"([\\`*_\[\]<>|&#~$@])", r"\\\1", " ".join(text.split()))


def markdown(report: Report) -> bytes:
    lines = ["# fpcheck", "", f"**{_plain(views.outcome(report))}**"]
    for narrowing in views.narrowings(report):
        lines += ["", _plain(narrowing)]

    def section(title: str, items: list[str]) -> None:
        lines.extend(["", f"## {title}", "", *(f"- {_plain(it)}" for it in items)] if items else [])

    section("Warnings", list(views.warnings(report)))
    for find in report.finds.values():
        where = f"Met by {views.counted(len(find.tests), 'test')}; finds/{find.file}"
        section(f"Find in {_plain(find.statement)}", [find.message, where])
        lines += ["", "Reproducer:", "", *(f"    {it}" for it in find.reproducer.splitlines())]
    section(
        "Since the earlier report", ["No change."] if report.changes == [] else report.changes or []
    )
    head, *rows = (f"| {' | '.join(map(_plain, it))} |" for it in views.totals(report))
    lines += ["", "## Statements", "", head, "|---|---|--:|--:|--:|", *rows]
    section("Rare roundings", list(filter(None, [views.reached(report)])))
    section(
        "Not run",
        [f"{views.counted(len(it), 'test')}: {why}" for why, it in views.not_run(report).items()],
    )
    machines = {
        ", ".join(f"{k} {v}" for k, v in it.items()): 0
        for run in report.runs
        for it in run.machines
    }
    section("Runs", [*map(views.describe, report.runs), *machines])
    return _encoded("\n".join([*lines, ""]))


def notice(name: str, message: str) -> bytes:
    """The least file of that name's kind that says `message`, and cannot be taken for a pass."""
    if name.endswith(".md"):
        return _encoded(f"# fpcheck\n\n**{_plain(message)}**\n")
    text = html.escape(message)
    if name.endswith(".html"):
        head = '<!doctype html><html lang="en"><meta charset="utf-8"><title>fpcheck</title>'
        return _encoded(f"{head}<p>{text}</p></html>")
    case = f'<testcase name="the report is whole"><error message="{text}"/></testcase>'
    suite = f'<testsuite name="fpcheck" tests="1" errors="1">{case}</testsuite>'
    return _encoded(f"<testsuites>{suite}</testsuites>")


def page(report: Report) -> bytes:
    chapters: defaultdict[str, list[Line]] = defaultdict(list)
    for line in report.results:
        chapters[line.chapter or "results"].append(line)
    matrices = []
    for chapter in sorted(chapters, key=lambda it: (*_CHAPTERS, it).index(it)):
        cells = views.cells(chapters[chapter])
        formats = sorted({fmt for _, _, fmt in cells}, key=by_width)
        rows = sorted(
            {place[:2] for place in cells}, key=lambda it: (not it[0].startswith("theorem"), it)
        )
        body = [(*row, [cells.get((*row, fmt)) for fmt in formats]) for row in rows]
        matrices.append((chapter, [short_name(it) for it in formats], body))
    numbers = {test: k for k, it in enumerate(report.finds.values(), start=1) for test in it.tests}
    return _encoded(
        render("report.html", report=report, views=views, matrices=matrices, numbers=numbers)
    )
