"""An activation and its derivative as circuits: a decision diagram for each bit of the result."""

import math
from collections.abc import Sequence
from functools import lru_cache

from fpcheck.props.solver.circuits import Float, exponent_width, least_exponent
from fpcheck.props.solver.diagrams import Diagram, as_formulas, build_diagram
from fpcheck.props.solver.literals import Fields, fields_of
from fpcheck.props.solver.terms import any_of, joined
from fpcheck.props.solver.words import as_word, bit, bottom, padded, top
from fpcheck.reference import Format, RoundedActivation

Table = list[Diagram]  # in the order of `_all_bits`


def _key_bits(fmt: Format, fields: Fields) -> list[bool]:
    """The sign, then the bits of the exponent and of the significand."""
    width = exponent_width(fmt)
    exponent = f"{fields.exponent % 2**width:0{width}b}"  # in two's complement
    significand = f"{fields.significand:0{fmt.mantissa_bits + 1}b}"
    return [fields.negative, *(digit == "1" for digit in exponent + significand)]


def _all_bits(fmt: Format, fields: Fields) -> list[bool]:
    return [fields.nan, fields.infinite, fields.zero, *_key_bits(fmt, fields)]


def _all_but_nan(fmt: Format) -> list[float]:
    values: list[float] = fmt.values().tolist()
    if fmt.has_infinity:
        values += [-math.inf, math.inf]
    if fmt.has_negative_zero:
        values.append(-0.0)
    return values


def _table(fmt: Format, inputs: Sequence[float], outputs: Sequence[float]) -> Table:
    keys = [_key_bits(fmt, fields_of(fmt, x)) for x in inputs]
    results = [_all_bits(fmt, fields_of(fmt, y)) for y in outputs]
    return [
        build_diagram(list(zip(keys, one_bit_of_each, strict=True)))
        for one_bit_of_each in zip(*results, strict=True)
    ]


@lru_cache(maxsize=32)
def activation_tables(activation: RoundedActivation) -> tuple[Table, Table]:
    """The tables of the activation's values and of its derivatives."""
    fmt = activation.format
    inputs = _all_but_nan(fmt)
    values, slopes = activation.value_and_derivative(inputs)
    return _table(fmt, inputs, values.tolist()), _table(fmt, inputs, slopes.tolist())


def look_up(fmt: Format, table: Table, a: Float) -> Float:
    """The table's entry for `a`. NaN gives NaN."""
    precision = fmt.mantissa_bits + 1
    magnitude = joined(a.exponent, padded(a.significand, precision))
    key = [a.negative, *(bit(magnitude, place) for place in reversed(range(magnitude.size())))]
    nan, infinite, zero, negative, *result_bits = as_formulas(table, key)
    result = joined(*map(as_word, result_bits))
    return Float(
        nan=any_of(nan, a.nan),
        infinite=infinite,
        zero=zero,
        negative=negative,
        exponent=top(result, result.size() - precision),
        significand=bottom(result, precision),
        quantum=least_exponent(fmt),
    )
