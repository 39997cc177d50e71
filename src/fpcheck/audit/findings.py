"""Everything that one audit found, and its JSON."""

from dataclasses import dataclass, field, replace
from decimal import Context
from fractions import Fraction
from typing import Any

import numpy as np

from fpcheck.audit.comparison import Comparison
from fpcheck.audit.faults import Fault
from fpcheck.audit.frame.changes import Change
from fpcheck.audit.frame.findings import differences_as_json, is_accepted
from fpcheck.audit.frame.policy import Policy
from fpcheck.audit.function import Gap
from fpcheck.audit.kinds import KINDS_OF_FAULT
from fpcheck.audit.observations import DERIVATIVE, VALUE
from fpcheck.audit.paper_conditions import PaperCondition
from fpcheck.audit.ranges import Range, hex_ranges
from fpcheck.audit.theory import THEORY_STATEMENTS, coverage_of, theorems_not_built
from fpcheck.harness.documents import document
from fpcheck.harness.exit_status import status_of
from fpcheck.harness.results import Result
from fpcheck.reference import RoundedActivation
from fpcheck.reference.activations.features import Kink


@dataclass(frozen=True)
class Audit:
    """The outcome of `audit`.

    If Theorem 3.1 was seen to hold, `bounds` are the largest input and the largest upstream
    gradient for which it does. `comparison` is None without a kernel, and `changes` without a
    baseline. `paper_conditions` are second-hand, and have no part in `status`.
    """

    activation: RoundedActivation
    conditions: dict[str, Any]
    results: list[Result]
    bounds: tuple[float, float] | None
    kinks: list[Kink]
    poles: list[Range]
    gaps: list[Gap]
    comparison: Comparison | None
    changes: list[Change] | None
    policy: Policy = field(default_factory=lambda: Policy.usual(KINDS_OF_FAULT))
    paper_conditions: list[PaperCondition] = field(default_factory=list)

    @property
    def theory(self) -> list[Result]:
        """The results of the three conditions, and of Theorem 3.1."""
        return [result for result in self.results if result.statement in THEORY_STATEMENTS]

    @property
    def meets_paper_conditions(self) -> bool:
        return {condition.outcome for condition in self.paper_conditions} == {"met"}

    @property
    def our_gaps(self) -> list[str]:
        """The theorems that fpcheck does not build, though σ meets the paper's conditions."""
        if not self.meets_paper_conditions:
            return []
        return theorems_not_built(self.activation, self.theory[-1])

    def without_theory(self) -> "Audit":
        """The same audit, as --no-theorems would have made it."""
        results = [result for result in self.results if result.statement not in THEORY_STATEMENTS]
        changes = self.changes
        if changes is not None:
            changes = [change for change in changes if change.subject not in THEORY_STATEMENTS]
        return replace(self, results=results, bounds=None, changes=changes, paper_conditions=[])

    @property
    def faults(self) -> list[Fault]:
        """The kernel's differences that fail, in the order of their kinds."""
        return [fault for fault in self.differences if fault.fails]

    @property
    def remarks(self) -> list[Fault]:
        """The kernel's differences of the kinds that do not fail."""
        return [fault for fault in self.differences if fault.standing == "remark"]

    @property
    def accepted(self) -> list[Fault]:
        """The kernel's differences that --ignore or --atol let pass."""
        return [fault for fault in self.differences if is_accepted(fault)]

    @property
    def differences(self) -> list[Fault]:
        return self.comparison.faults if self.comparison else []

    @property
    def idle_declarations(self) -> list[str]:
        """The declarations that no kernel can be held to, each with the reason."""
        definition = self.activation.definition
        idle = []
        for name, order, points in (
            ("value", VALUE, definition.declared_values),
            ("slope", DERIVATIVE, definition.declared_slopes),
        ):
            for point in sorted(points):
                if reason := self._why_idle(order, point):
                    decimal = Context(prec=20).divide(point.numerator, point.denominator)
                    idle.append(f"{name}({decimal:g}), as {reason}")
        return idle

    def _why_idle(self, order: int, point: Fraction) -> str | None:
        fmt = self.activation.format
        if fmt.round_exact(point) != point:
            return f"the point is no value of {fmt}"
        if np.isnan(self.activation.entries(np.array([float(point)])).numbers[order, 0]):
            return "there is no number to compare with"
        return None

    @property
    def status(self) -> int:
        """The command's exit status: 1 for a finding, else 3 if something is unknown, else 0.

        With a baseline, only what is new or worse counts.
        """
        failed = {result.statement: result.verdict for result in self.results if not result.passed}
        if self.changes is None:
            return status_of(failed.values())
        regressed = {change.subject for change in self.changes if change.fails}
        return status_of(
            [verdict for statement, verdict in failed.items() if statement in regressed],
            has_finding=any(subject not in failed for subject in regressed),
        )

    def as_json(self) -> dict[str, Any]:
        stored = document(self.results)
        stored["audit"] = self.conditions
        if self.bounds:
            input_bound, upstream_bound = self.bounds
            stored["input_bound"] = float(input_bound).hex()
            stored["upstream_bound"] = float(upstream_bound).hex()
            coverage = coverage_of(self.activation)
            stored["value_limit"] = float(coverage.largest_value).hex()
            stored["depth"] = coverage.depth
            stored["builds_theorem_3_2"] = coverage.why_not_theorem_3_2 is None
        if self.paper_conditions:
            stored["paper_conditions"] = list(map(_condition_as_json, self.paper_conditions))
            stored["our_gaps"] = self.our_gaps
        stored["kinks"] = [_kink_as_json(kink) for kink in self.kinks]
        stored["poles"] = hex_ranges(self.poles)
        stored["idle_declarations"] = self.idle_declarations
        for status in ("undefined", "unknown"):
            stored[status] = [_gap_as_json(gap) for gap in self.gaps if gap.status == status]
        if self.comparison:
            stored["implementation"] = self.comparison.implementation
            stored["framework"] = self.comparison.facts["version"]
            if self.comparison.facts["device"] is not None:
                stored["device"] = self.comparison.facts["device"]
            if self.comparison.facts["notes"]:
                stored["assumptions"] = self.comparison.facts["notes"]
            stored |= differences_as_json(self.differences)
            stored["layouts"] = [coverage._asdict() for coverage in self.comparison.coverage]
        if self.changes is not None:
            stored["changes"] = [change._asdict() for change in self.changes]
        return stored


def _condition_as_json(condition: PaperCondition) -> dict[str, Any]:
    stored = condition._asdict() | {"second_hand": True}
    if condition.witness is not None:
        stored["witness"] = {
            name: number if isinstance(number, int) else number.hex()
            for name, number in condition.witness._asdict().items()
        }
    return stored


def _kink_as_json(kink: Kink) -> dict[str, str]:
    return {name: float(number).hex() for name, number in kink._asdict().items()}


def _gap_as_json(gap: Gap) -> dict[str, Any]:
    return {"of": gap.of, "count": gap.inputs, "ranges": hex_ranges(gap.ranges)}
