"""Everything that one audit of a matmul found, and its JSON."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from fpcheck.audit.frame.changes import Change
from fpcheck.audit.matmul.faults import MatmulFault
from fpcheck.audit.matmul.running import Coverage
from fpcheck.audit.matmul.trials import Trial
from fpcheck.conformance.trials.shapes import Shape, outermost
from fpcheck.harness.documents import document
from fpcheck.harness.exit_status import status_of
from fpcheck.harness.results import Result
from fpcheck.reference import Arithmetic, Format
from fpcheck.targets.functions import KernelFacts


class Consistency(NamedTuple):
    """Whether a relation `holds` on the calls that were made. It is None if none were."""

    holds: bool | None
    is_required: bool
    calls: int
    example: str | None

    def as_json(self) -> dict[str, Any]:
        return {
            "holds": self.holds,
            "required": self.is_required,
            "calls": self.calls,
            "example": self.example,
        }


@dataclass(frozen=True, kw_only=True)
class MatmulAudit:
    """The outcome of `audit_matmul`.

    `arithmetic` is what the kernel was held to. `suggestion` holds the fields of a declaration
    under which it passed a second, smaller set of trials. `is_complete` is false if a trial that
    must run did not. `changes` is None without a baseline.
    """

    implementation: str
    facts: KernelFacts
    format: Format
    arithmetic: Arithmetic
    assumptions: list[str]
    conditions: dict[str, Any]
    given_shapes: tuple[Shape, ...]
    results: list[Result]
    faults: list[MatmulFault]
    suggestion: dict[str, Any] | None
    batch_invariance: Consistency
    repeatability: Consistency
    coverage: Coverage
    is_complete: bool
    changes: list[Change] | None

    @property
    def output(self) -> Format:
        return self.arithmetic.output_for(self.format)

    @property
    def verdict(self) -> str:
        """`refuted` if any result is, else `unknown` if any is, else `sampled`."""
        verdicts = {result.verdict for result in self.results}
        return next(word for word in ("refuted", "unknown", "sampled") if word in verdicts)

    @property
    def status(self) -> int:
        """The command's exit status: 1 for a finding, else 3 if something is unknown, else 0.

        With a baseline, only what is new or worse is a finding.
        """
        has_finding = bool(self.faults)
        if self.changes is not None:
            has_finding = any(change.fails for change in self.changes)
        unknown = [result.verdict for result in self.results if result.verdict == "unknown"]
        return status_of(unknown, has_finding=has_finding, is_complete=self.is_complete)

    @property
    def not_run(self) -> dict[str, list[Trial]]:
        """The trials that were planned and did not run, by the reason."""
        by_reason: dict[str, list[Trial]] = {}
        for trial, reason in self.coverage.not_run.items():
            by_reason.setdefault(reason, []).append(trial)
        return by_reason

    def as_json(self) -> dict[str, Any]:
        coverage = self.coverage
        stored = document(self.results) | {
            "audit": self.conditions,
            "implementation": self.implementation,
            "framework": self.facts["version"],
            "device": self.facts["device"],
            "accumulator": self.arithmetic.accumulator_for(self.format).name,
            "assumptions": self.assumptions,
            "faults": [fault.as_json() for fault in self.faults],
            "suggestion": self.suggestion,
            "batch_invariance": self.batch_invariance.as_json(),
            "repeatability": self.repeatability.as_json(),
            "coverage": {
                "trials": len(coverage.ran),
                "compared": coverage.compared,
                "left_open": coverage.left_open,
                "shapes": [str(shape) for shape in sorted(coverage.shapes)],
                "outermost": [str(shape) for shape in outermost(coverage.shapes)],
            },
            "not_run": [
                {"reason": reason, "trials": [str(trial) for trial in trials]}
                for reason, trials in self.not_run.items()
            ],
        }
        if self.changes is not None:
            stored["changes"] = [change._asdict() for change in self.changes]
        return stored
