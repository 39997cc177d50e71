"""The paper's Conditions 2 and 3 in sentences, for the terminal and the page."""

from functools import partial
from typing import NamedTuple

from fpcheck.audit.findings import Audit
from fpcheck.audit.paper_conditions import (
    CONDITION_2,
    CONDITION_3,
    PaperCondition,
    SlopedPoint,
    SlopePair,
)
from fpcheck.reference import Format
from fpcheck.support.numerals import shortest

SECOND_HAND = (
    "The paper's own conditions are second-hand here, from a public reproduction of its code. They "
    "do not affect the exit status."
)
_CLAIMS = {
    CONDITION_2: (
        "σ has different, moderate values at two floats δ₀ and δ₁. The slope at δ₁ is ±2^k, from "
        "2^{least} to 1 in size, and at least twice as steep as at δ₀."
    ),
    CONDITION_3: (
        "At 0, or at a float with an even mantissa, |σ′| ≥ 2^{least}, and σ is bounded nearby."
    ),
}


class ConditionRow(NamedTuple):
    statement: str
    claim: str
    outcome: str
    evidence: str


def condition_rows(audit: Audit) -> list[ConditionRow]:
    fmt = audit.activation.format
    return [
        ConditionRow(
            statement=condition.statement,
            claim=_CLAIMS[condition.statement].format(least=-fmt.mantissa_bits),
            outcome=condition.outcome.replace("-", " "),
            evidence=_evidence(fmt, condition),
        )
        for condition in audit.paper_conditions
    ]


def _evidence(fmt: Format, condition: PaperCondition) -> str:
    witness, text = condition.witness, partial(shortest, fmt)
    if isinstance(witness, SlopePair):
        return (
            f"δ₀ = {text(witness.delta_0)} has σ = {text(witness.value_0)} and "
            f"σ′ = {text(witness.slope_0)}; δ₁ = {text(witness.delta_1)} has "
            f"σ = {text(witness.value_1)} and σ′ = {text(witness.slope_1)}; k={witness.k}, "
            f"η₀={witness.eta_0}, η₁={witness.eta_1}, η₂={witness.eta_2}"
        )
    if isinstance(witness, SlopedPoint):
        return (
            f"σ′({text(witness.x)}) = {text(witness.slope)}, and |σ| ≤ {text(witness.bound)} "
            "there and at the floats beside it"
        )
    if condition.outcome == "not-met":
        return "every float was tried"
    return f"{condition.inputs:,} floats were tried, which does not rule it out"


def conclusions(audit: Audit) -> list[str]:
    """A sentence wherever the paper's conditions and our own outcome part ways."""
    theorem = audit.theory[-1]
    if audit.our_gaps:
        missing = "Theorem 3.2" if theorem.passed else "either theorem"
        return [
            "Our gap: σ meets both, so the paper's general theorems cover it if Condition 1 holds "
            f"too, but fpcheck does not build {missing} for it."
        ]
    if audit.meets_paper_conditions and theorem.verdict == "refuted":
        return ["Both are met, but the paper also needs Condition 1: that inputs be told apart."]
    if theorem.passed and not audit.meets_paper_conditions:
        return ["fpcheck builds Theorem 3.1 all the same, as its constructions ask other things."]
    return []
