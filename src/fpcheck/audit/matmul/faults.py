"""The faults that an audit of a matmul reports, each with an example and a program."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from fpcheck.audit.matmul.calls import Call
from fpcheck.audit.matmul.judging import Example, Judge, Miss
from fpcheck.audit.matmul.kinds import Kind
from fpcheck.audit.matmul.ledger import Finding
from fpcheck.audit.matmul.programs import program_for_difference, program_for_miss
from fpcheck.audit.matmul.relations import RELATIONS, Difference, Relation
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.reference import Format
from fpcheck.support.numerals import shortest
from fpcheck.targets.matmul_calls import CONTIGUOUS

_MOST_TERMS_SHOWN = 6

Term = tuple[int, float, float]  # a place k, a[i, k] and b[k, j]


@dataclass(frozen=True, kw_only=True)
class MatmulFault:
    """`count` is of wrong results, or of calls that gave none. `trials` has it for each trial.

    The example is the result at `index` of a product of `shape`. `terms` are its non-zero terms, if
    they are few. `allowed` is the least and the greatest result that the declaration allows, and
    `expected` is the one nearest to the exact sum. A call that failed as a whole has none of these.
    """

    kind: str
    count: int
    trials: dict[str, int]
    shape: tuple[int, int, int]
    example: str
    reproducer: str
    cause: str | None = None
    note: str | None = None
    index: tuple[int, int] | None = None
    terms: list[Term] | None = None
    got: float | None = None
    expected: float | None = None
    allowed: tuple[float, float] | None = None

    def as_json(self) -> dict[str, Any]:
        stored = {
            "kind": self.kind,
            "of": "value",
            "count": self.count,
            "cause": self.cause,
            "example": self.example,
            "note": self.note,
            "shape": list(self.shape),
            "index": self.index and list(self.index),
            "got": _hex(self.got),
            "expected": _hex(self.expected),
            "allowed": self.allowed and [_hex(end) for end in self.allowed],
            "terms": None if self.terms is None else [_term_as_json(*term) for term in self.terms],
            "trials": self.trials,
            "reproducer": self.reproducer,
        }
        always = ("got", "expected")
        return {key: value for key, value in stored.items() if value is not None or key in always}


def _term_as_json(place: int, a: float, b: float) -> dict[str, Any]:
    return {"k": place, "a": a.hex(), "b": b.hex()}


def _hex(number: float | None) -> str | None:
    return None if number is None else number.hex()


def fault_of_finding(judge: Judge, finding: Finding) -> MatmulFault:
    miss = finding.shrunk
    sentence = _describe_miss(judge, miss)
    of_example: dict[str, Any] = {}
    if example := miss.example:
        of_example = {
            "index": example.place,
            "terms": _few_terms(miss.case.call, example.place),
            "got": example.got,
            "expected": _expected(judge, miss.case.call, example),
            "allowed": (example.low, example.high) if example.low <= example.high else None,
        }
    return MatmulFault(
        kind=str(finding.kind),
        count=sum(finding.failed.values()),
        trials={str(trial): count for trial, count in finding.failed.items()},
        shape=miss.case.call.shape,
        example=sentence,
        cause=finding.cause.words if finding.cause else None,
        note=finding.caveat,
        reproducer=program_for_miss(judge, miss, sentence),
        **of_example,
    )


def fault_of_relation(judge: Judge, relation: Relation, difference: Difference) -> MatmulFault:
    sentence = describe_difference(judge, difference)
    return MatmulFault(
        kind=str(RELATIONS[relation.name]),
        count=relation.differing,
        trials={},
        shape=difference.second.shape,
        example=sentence,
        reproducer=program_for_difference(judge, difference, sentence),
        index=difference.second_place,
        got=difference.second_result,
        expected=difference.first_result,
    )


def _few_terms(call: Call, place: tuple[int, int]) -> list[Term] | None:
    row, column = call.factors_of(place)
    one_sum = Call.uniform(row, column, Shape(1, len(row), 1))
    for places in (one_sum.filled_places(), one_sum.used_places()):
        if len(places) <= _MOST_TERMS_SHOWN:
            return [(k, float(row[k]), float(column[k])) for k in places.tolist()]
    return None


def _expected(judge: Judge, call: Call, example: Example) -> float:
    if example.low > example.high:
        return math.nan
    row, column = call.factors_of(example.place)
    if example.low == example.high or not np.isfinite([row, column]).all():
        return example.low
    exact = sum(Fraction(a) * Fraction(b) for a, b in zip(row, column, strict=True) if a and b)
    return float(np.clip(judge.output.round_exact(exact), example.low, example.high))


# Examples in words.


def _describe_miss(judge: Judge, miss: Miss) -> str:
    call = miss.case.call
    where = f"At {call.shape}"
    for name, layout in zip("ab", call.layouts, strict=True):
        if layout != CONTIGUOUS:
            where += f", with {name} {layout}"
    if miss.case.before is not None:
        where += f", after a call at {miss.case.before.shape}"
    if miss.example is None:
        return f"{where}, it {miss.message}."

    example = miss.example
    result = f"result {[*example.place]}"
    if terms := _few_terms(call, example.place):
        products = " + ".join(f"{_factor(judge, a)}·{_factor(judge, b)}" for _, a, b in terms)
        result += f" = {products}"
        if len(terms) < call.shape.terms:
            result += f" (at k = {', '.join(str(k) for k, _, _ in terms)})"
    if miss.symptom == Kind.UNROUNDED_OUTPUT:
        return f"{where}, {result} is {example.got!r}, which is no value of {judge.output}."
    got = _numeral(judge.output, example.got)
    sentence = f"{where}, {result} is {got}; {_describe_allowed(judge, example)}."
    if miss.symptom == Kind.SPURIOUS_NAN and (stray := _non_finite_elsewhere(judge, call, example)):
        sentence += f" Outside that sum, {stray}."
    return sentence


def _non_finite_elsewhere(judge: Judge, call: Call, example: Example) -> str | None:
    """An ∞ or NaN in another row of a or column of b, which the kernel may have read."""
    for name, vectors, chosen, own in (
        ("a", call.rows, call.row_map, example.row),
        ("b", call.columns.T, call.column_map, example.column),
    ):
        others = np.flatnonzero(np.isin(chosen, np.nonzero(~np.isfinite(vectors))[0]))
        others = others[others != own]
        if len(others):
            nearest = int(others[np.abs(others - own).argmin()])
            vector = vectors[chosen[nearest]]
            k = int(np.isfinite(vector).argmin())
            index = [nearest, k] if name == "a" else [k, nearest]
            return f"{name}{index} is {_numeral(judge.format, float(vector[k]))}"
    return None


def _numeral(fmt: Format, number: float) -> str:
    """In full where that is short, so that the sum can be checked by hand."""
    text = f"{number:.10g}"
    is_plain = "e" not in text and math.isfinite(number)
    return text if is_plain and Fraction(text) == number else shortest(fmt, number)


def _factor(judge: Judge, number: float) -> str:
    text = _numeral(judge.format, number)
    return f"({text})" if number < 0 else text


def _describe_allowed(judge: Judge, example: Example) -> str:
    low, high = _numeral(judge.output, example.low), _numeral(judge.output, example.high)
    if example.low > example.high:
        return "it must be NaN"
    if example.low == example.high:
        return f"it must be {low}"
    return f"it must be from {low} to {high}"


def describe_difference(judge: Judge, difference: Difference) -> str:
    first = _numeral(judge.output, difference.first_result)
    second = _numeral(judge.output, difference.second_result)
    shape = difference.second.shape
    if difference.is_of_repeats:
        return f"At {shape}, result {[*difference.first_place]} is {first} and then {second}."
    return (
        f"One sum of {shape.terms:,} terms is {first} in row {difference.first_place[0]} of a "
        f"batch of {difference.first.shape.batch:,}, and {second} in row "
        f"{difference.second_place[0]} of a batch of {shape.batch:,} (N = {shape.units:,})."
    )
