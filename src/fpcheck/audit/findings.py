"""Everything that one audit found, and its JSON."""

from dataclasses import dataclass
from decimal import Context
from typing import Any, NamedTuple

import numpy as np

from fpcheck.audit.baselines import Change
from fpcheck.audit.comparison import Comparison
from fpcheck.audit.faults import Fault, Range, ranges_of, runs_of
from fpcheck.audit.judge import QUANTITIES
from fpcheck.harness.documents import document
from fpcheck.harness.results import Result
from fpcheck.reference import RoundedActivation
from fpcheck.reference.activations.features import Kink
from fpcheck.reference.activations.pointwise import Status
from fpcheck.reference.arrays import Floats


class Gap(NamedTuple):
    """The inputs at which the value or the derivative is "undefined", or "unknown"."""

    status: str
    of: str
    inputs: int
    ranges: list[Range]


def gaps_of(activation: RoundedActivation, x: Floats) -> list[Gap]:
    fmt, statuses = activation.format, activation.entries(x).status
    gaps = []
    for status in (Status.UNDEFINED, Status.UNKNOWN):
        value, slope = statuses == status
        for of, chosen in zip(QUANTITIES, (value, slope & ~value), strict=True):
            if chosen.any():
                ranges = ranges_of(fmt, runs_of(fmt, x, chosen))
                gaps.append(Gap(status.name.lower(), of, int(np.sum(chosen)), ranges))
    return gaps


@dataclass(frozen=True)
class Audit:
    """The outcome of `audit`. `bounds` are Mσ and Hσ, if Theorem 3.1 was seen to hold."""

    activation: RoundedActivation
    conditions: dict[str, Any]
    results: list[Result]
    bounds: tuple[float, float] | None
    kinks: list[Kink]
    poles: list[Range]
    gaps: list[Gap]
    comparison: Comparison | None
    changes: list[Change] | None

    @property
    def theory(self) -> list[Result]:
        """The results of the three conditions, and of Theorem 3.1."""
        return [it for it in self.results if it.statement.startswith(("condition", "theorem"))]

    @property
    def faults(self) -> list[Fault]:
        """The kernel's differences that fail, gravest first."""
        return [it for it in self.comparison.faults if it.fails] if self.comparison else []

    @property
    def remarks(self) -> list[Fault]:
        """Its differences that do not."""
        return [it for it in self.comparison.faults if not it.fails] if self.comparison else []

    @property
    def idle_declarations(self) -> list[str]:
        """The declarations that no kernel can be held to, each with the reason."""
        definition, fmt = self.activation.definition, self.activation.format
        declared = (definition.declared_values, definition.declared_slopes)
        idle = []
        for order, quantity in enumerate(("value", "slope")):
            for point in sorted(declared[order]):
                decimal = Context(prec=20).divide(point.numerator, point.denominator)
                name = f"{quantity}({decimal:g})"
                if fmt.round_exact(point) != point:
                    idle.append(f"{name}, as the point is no value of {fmt}")
                elif np.isnan(self.activation.entries(np.array([float(point)])).numbers[order, 0]):
                    idle.append(f"{name}, as there is no number to compare with")
        return idle

    @property
    def status(self) -> int:
        """The command's exit status: 1 for a finding, else 3 if something is unknown, else 0."""
        failed = {it.statement: it.verdict for it in self.results if not it.passed}
        if self.changes is not None:
            failed = {
                it.subject: failed.get(it.subject, "refuted") for it in self.changes if it.fails
            }
        return 1 if "refuted" in failed.values() else 3 if failed else 0

    def as_json(self) -> dict[str, Any]:
        def hexed(numbers: tuple[float, ...]) -> list[str]:
            return [float(it).hex() for it in numbers]

        found = document(self.results) | {"audit": self.conditions}
        if self.bounds:
            found |= dict(zip(("input_bound", "upstream_bound"), hexed(self.bounds), strict=True))
        found["kinks"] = [dict(zip(it._fields, hexed(it), strict=True)) for it in self.kinks]
        found["poles"] = [hexed(it) for it in self.poles]
        found["idle_declarations"] = self.idle_declarations
        for status in ("undefined", "unknown"):
            found[status] = [
                {"of": it.of, "count": it.inputs, "ranges": [hexed(ends) for ends in it.ranges]}
                for it in self.gaps
                if it.status == status
            ]
        if self.comparison:
            found["implementation"] = self.comparison.implementation
            found["framework"] = self.comparison.facts["version"]
            found["faults"] = [it.as_json() for it in self.faults]
            found["remarks"] = [it.as_json() for it in self.remarks]
            found["layouts"] = [family._asdict() for family in self.comparison.coverage]
        if self.changes is not None:
            found["changes"] = [it._asdict() for it in self.changes]
        return found
