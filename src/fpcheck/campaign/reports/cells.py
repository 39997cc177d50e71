"""A report's results by statement, activation and format."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from fpcheck.campaign.reports.records import Line

_STRONGEST_FIRST = ("refuted", "proved", "exhausted", "sampled", "unknown")


class Place(NamedTuple):
    statement: str
    activation: str
    format: str


class Cell(NamedTuple):
    """The lines of one place, under the strongest verdict of those that failed, or else of all."""

    verdict: str
    passed: bool
    cases: int
    lines: list[Line]


def _cell_of(lines: list[Line]) -> Cell:
    failed = [line for line in lines if not line.passed]
    return Cell(
        verdict=min((line.verdict for line in failed or lines), key=_STRONGEST_FIRST.index),
        passed=not failed,
        cases=sum(line.cases for line in lines),
        lines=lines,
    )


def cells(lines: Iterable[Line]) -> dict[Place, Cell]:
    by_place: defaultdict[Place, list[Line]] = defaultdict(list)
    for line in lines:
        by_place[Place(line.statement, line.activation or "", line.format)].append(line)
    return {place: _cell_of(lines_there) for place, lines_there in by_place.items()}


def worded_verdict(outcome: Line | Cell) -> str:
    if not outcome.passed:
        return f"{outcome.verdict} (FAILED)"
    if outcome.verdict == "refuted":
        return "refuted, as expected"
    return outcome.verdict
