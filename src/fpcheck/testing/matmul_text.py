"""The words for a product that failed."""

import math
from fractions import Fraction

import numpy as np

from fpcheck.reference import Arithmetic, Format
from fpcheck.reference.accumulation.declaration import stated_fields
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.matmuls.keywords import Declared
from fpcheck.support.numerals import shortest
from fpcheck.testing.failures import allowed_range, element_name, failure_message
from fpcheck.testing.hints import hints
from fpcheck.testing.judging import Judgement, Worst
from fpcheck.testing.products import Indices, Product, Tile

_FLOAT64 = get_format("float64")
_MOST_TERMS_LISTED = 6
_ENDS_SHOWN = 3


def failure_text(product: Product, declared: Declared, judgement: Judgement, worst: Worst) -> str:
    indices = product.indices_of(worst.place)
    values = product.values(Tile.around(worst.place, 1))
    row, column = values.a.ravel(), values.b.ravel()
    bias = 0.0 if values.c is None else values.c.item()
    facts = {
        "got": _got_text(declared.output, values.got.item(), worst),
        "allowed": _allowed_text(declared.output, worst),
        "exact": _exact_text(row, column, bias),
        **_factor_facts(declared, indices, row, column),
    }
    if declared.has_bias:
        facts["c"] = shortest(declared.output if declared.output.contains(bias) else _FLOAT64, bias)
    return failure_message(
        wrong=judgement.wrong,
        total=judgement.judged,
        claim=f"what {declared.expression} may give",
        index=indices.got,
        facts=facts,
        notes=[
            f"Declared: {_declaration_text(declared, judgement.arithmetic)}.",
            *hints(product, declared, judgement, worst),
        ],
    )


def _got_text(output: Format, got: float, worst: Worst) -> str:
    if not output.contains(got):
        return f"{shortest(_FLOAT64, got)}, which is no {output} value"
    if not math.isfinite(got) or not worst.low <= worst.high:
        return shortest(output, got)
    if got > worst.high:
        steps, side = output.ordinal(got) - output.ordinal(worst.high), "above"
    else:
        steps, side = output.ordinal(worst.low) - output.ordinal(got), "below"
    return f"{shortest(output, got)}, which is {steps:,} ulp {side} what is allowed"


def _allowed_text(output: Format, worst: Worst) -> str:
    if worst.low <= worst.high:
        return allowed_range(output, worst.low, worst.high)
    return "NaN only" if worst.low > worst.high else f"any {output} value"


def _exact_text(row: Floats, column: Floats, bias: float) -> str:
    """The sum over the reals, to the digits of a float64."""
    left, right = np.append(row, bias), np.append(column, 1.0)
    is_finite = np.isfinite(left) & np.isfinite(right)
    if not is_finite.all():
        with np.errstate(invalid="ignore"):
            return shortest(_FLOAT64, float(np.sum(left[~is_finite] * right[~is_finite])))
    is_term = (left != 0) & (right != 0)
    pairs = zip(left[is_term].tolist(), right[is_term].tolist(), strict=True)
    total = sum((Fraction(x) * Fraction(y) for x, y in pairs), Fraction(0))
    nearest = _FLOAT64.round_exact(total)
    if math.isinf(nearest):
        return f"beyond {shortest(_FLOAT64, math.copysign(_FLOAT64.largest, nearest))}"
    text = shortest(_FLOAT64, nearest)
    return text if nearest == total else f"about {text}"


def _factor_facts(
    declared: Declared, indices: Indices, row: Floats, column: Floats
) -> dict[str, str]:
    """Each term if there are few, and else the two ends of the row and of the column."""
    is_finite = np.isfinite(row) & np.isfinite(column)
    places = np.flatnonzero(((row != 0) & (column != 0)) | ~is_finite)
    if len(places) <= _MOST_TERMS_LISTED:
        facts = _term_facts(declared, indices, row, column, places.tolist())
        if len(places) < len(row):
            facts["zero terms"] = f"{len(row) - len(places):,} of {len(row):,}"
        return facts
    non_finite_places = np.flatnonzero(~is_finite)[:_MOST_TERMS_LISTED].tolist()
    return {
        element_name("a", indices.row_of_a): _abridged(declared.a_format, row),
        element_name("b", indices.column_of_b): _abridged(declared.b_format, column),
        **_term_facts(declared, indices, row, column, non_finite_places),
    }


def _term_facts(
    declared: Declared, indices: Indices, row: Floats, column: Floats, places: list[int]
) -> dict[str, str]:
    facts = {}
    for place in places:
        a_name = element_name("a", [place if part == ":" else part for part in indices.row_of_a])
        b_name = element_name("b", [place if part == ":" else part for part in indices.column_of_b])
        a_text = shortest(declared.a_format, float(row[place]))
        b_text = shortest(declared.b_format, float(column[place]))
        facts[f"{a_name} * {b_name}"] = f"{a_text} * {b_text}"
    return facts


def _abridged(fmt: Format, values: Floats) -> str:
    first, last = (
        ", ".join(shortest(fmt, value) for value in end.tolist())
        for end in (values[:_ENDS_SHOWN], values[-_ENDS_SHOWN:])
    )
    return f"{first}, ..., {last} ({len(values):,} values)"


def _declaration_text(declared: Declared, rules: Arithmetic) -> str:
    """As "float16 × float16 → float16, with sums in float32 in any order"."""
    formats = f"{declared.a_format} × {declared.b_format} → {declared.output}"
    text = f"{formats}, with sums in {rules.accumulator_for(declared.format)}"
    stated = {**stated_fields(declared.arithmetic, declared.format), **declared.fields}
    if stated.get("unit") is not None:
        text += f" on {stated['unit']}"
    elif "order" not in stated and declared.arithmetic is None:
        text += " in any order"
    elif "order" not in stated:
        text += " from left to right"
    said = ("unit", "accumulator", "output")
    others = [f"{key}={value!r}" for key, value in stated.items() if key not in said]
    return ", ".join([text, *others])
