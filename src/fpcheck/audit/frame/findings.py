"""Everything that one audit of a gated activation, of rows or of a cast found, and its JSON."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from fpcheck.audit.frame.changes import Change
from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.frame.policy import Policy, Standing
from fpcheck.audit.frame.severity import Severity
from fpcheck.harness.documents import document
from fpcheck.harness.exit_status import status_of
from fpcheck.harness.results import Result, Verdict
from fpcheck.reference import Format
from fpcheck.targets.functions import KernelFacts


@dataclass(frozen=True, kw_only=True)
class KernelAudit:
    """The outcome of an audit.

    `title` is as "softmax in float16", and `scope` as "1,024 sampled rows". `conditions` are what a
    baseline must share, besides the policy. `assumptions` say what the kernel was held to, and
    `coverage` what was tried and what was not. `extras` are further keys for the JSON. `changes`
    is None without a baseline. Faults up to the severity `tolerable` are sure to pass under an
    --atol of their own size.
    """

    title: str
    scope: str
    implementation: str
    facts: KernelFacts
    format: Format
    output: Format
    policy: Policy
    conditions: dict[str, Any]
    results: list[Result]
    differences: list[KernelFault]
    assumptions: list[str] = field(default_factory=list)
    coverage: list[str] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)
    changes: list[Change] | None = None
    tolerable: Severity = Severity.MINOR

    @property
    def faults(self) -> list[KernelFault]:
        """The differences that fail, gravest first."""
        return [fault for fault in self.differences if fault.standing == "fault"]

    @property
    def remarks(self) -> list[KernelFault]:
        return [remark for remark in self.differences if remark.standing == "remark"]

    @property
    def accepted(self) -> list[KernelFault]:
        """The differences that --ignore or --atol let pass."""
        return [fault for fault in self.differences if is_accepted(fault)]

    @property
    def is_decided(self) -> bool:
        return bool(self.results) and all(result.verdict != "unknown" for result in self.results)

    @property
    def status(self) -> int:
        """The command's exit status: 1 for a finding, else 3 if something is unknown, else 0.

        With a baseline, only what is new or worse is a finding.
        """
        has_finding = bool(self.faults) or any(
            result.verdict == "refuted" for result in self.results
        )
        if self.changes is not None:
            has_finding = any(change.fails for change in self.changes)
        return status_of(has_finding=has_finding, is_complete=self.is_decided)

    def as_json(self) -> dict[str, Any]:
        stored = document(self.results) | {
            "audit": self.conditions | self.policy.conditions,
            "implementation": self.implementation,
            "framework": self.facts["version"],
            "device": self.facts["device"],
            "assumptions": self.assumptions,
            "coverage": self.coverage,
            **differences_as_json(self.differences),
            **self.extras,
        }
        if self.changes is not None:
            stored["changes"] = [change._asdict() for change in self.changes]
        return stored


class Difference(Protocol):
    @property
    def standing(self) -> Standing: ...

    def as_json(self) -> dict[str, Any]: ...


def is_accepted(difference: Difference) -> bool:
    return difference.standing in ("ignored", "within-atol")


def differences_as_json(differences: Sequence[Difference]) -> dict[str, Any]:
    return {
        "faults": [fault.as_json() for fault in differences if fault.standing == "fault"],
        "remarks": [remark.as_json() for remark in differences if remark.standing == "remark"],
        "accepted": [
            difference.as_json() | {"reason": difference.standing}
            for difference in differences
            if is_accepted(difference)
        ],
    }


def kernel_result(
    statement: str,
    fmt: Format,
    differences: Iterable[KernelFault],
    *,
    cases: int,
    is_exhaustive: bool,
    seconds: float,
    note: str,
    undecided: int = 0,
) -> Result:
    """The verdict on `cases` results, among which `differences` were found.

    `undecided` counts the results that could not be judged.
    """
    faults = [fault for fault in differences if fault.fails]
    verdict: Verdict = "exhausted" if is_exhaustive else "sampled"
    if faults:
        verdict = "refuted"
    elif cases == 0 or undecided:
        verdict = "unknown"
    return Result(
        statement=statement,
        format=fmt.name,
        verdict=verdict,
        cases=cases,
        seconds=seconds,
        passed=verdict in ("exhausted", "sampled"),
        witness=faults[0].hex_example() if faults else None,
        note=note,
    )
