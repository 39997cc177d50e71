"""The table that `fpcheck round` prints."""

import math
from collections.abc import Sequence
from decimal import ROUND_HALF_EVEN, Context, Decimal
from fractions import Fraction

from fpcheck.reference import BlockFormat, Format, get_format
from fpcheck.reference.arithmetic.blocks import ScaleRule
from fpcheck.reference.arithmetic.modes import RoundingMode
from fpcheck.support.columns import aligned
from fpcheck.support.numerals import Numeral, argument_numeral
from fpcheck.tools.constants import Stored, stored, stored_in_blocks

FORMATS = ("float64", "float32", "bfloat16", "float16", "float8_e4m3fn", "float8_e5m2")
_GUARD_DIGITS = 60


def _scientific(number: Fraction, decades: int = 0) -> str:
    """number·10^decades, to three digits."""
    if not number:
        return "0"
    three_digits = Context(prec=3, rounding=ROUND_HALF_EVEN)
    rounded = three_digits.divide(number.numerator, number.denominator)
    digits, _, exponent = f"{rounded:+.2e}".partition("e")
    return f"{digits}e{int(exponent) + decades:+}"


def _scientific_by_logarithm(significand: Fraction, radix: int, exponent: int) -> str:
    """significand·radix^exponent, to three digits, where the power is too large to work out."""
    context = Context(prec=len(str(exponent)) + _GUARD_DIGITS)
    logarithm = context.multiply(context.log10(radix), exponent)
    decades = math.floor(logarithm)
    rest = Context(prec=_GUARD_DIGITS).power(10, context.subtract(logarithm, decades))
    return _scientific(significand * Fraction(rest), decades)


def _error_cells(numeral: Numeral, result: Stored) -> tuple[str, str]:
    """The error, and the relative error."""
    sign = -1 if numeral.negative else 1
    if result.fate in ("overflow", "invalid"):
        return "-", "-"
    if result.error is None and result.value != 0:  # the number is nothing beside what is stored
        ratio = abs(Fraction(result.value)) / numeral.significand
        relative = _scientific_by_logarithm(ratio, numeral.radix, -numeral.exponent)
        return _scientific(Fraction(result.value)), relative
    if result.error is None:  # it underflows, so the error is the whole number, negated
        negated = -sign * numeral.significand
        error = _scientific_by_logarithm(negated, numeral.radix, numeral.exponent)
        return error, _scientific(Fraction(-1))
    if result.error == 0:
        return "0", "0"
    return _scientific(result.error), _scientific(result.error / (sign * numeral.size))


def _exact_decimal(value: float) -> str:
    return format(Decimal(value), "g") if math.isfinite(value) else repr(value)


def _cells(title: str, bits: int, number: str, result: Stored) -> list[str]:
    """A row of the table, but for its first cell."""
    pattern = f"0x{result.bits:0{math.ceil(bits / 4)}x}"
    error, relative_error = _error_cells(argument_numeral(number), result)
    return [title, pattern, result.fate, error, relative_error, _exact_decimal(result.value)]


def _rows_in(
    fmt: Format | BlockFormat, numbers: Sequence[str], mode: RoundingMode, scale_rule: ScaleRule
) -> list[list[str]]:
    """A row for each number. That of a block format gives the scale after the format's name."""
    if isinstance(fmt, Format):
        return [_cells(fmt.name, fmt.bits, number, stored(number, fmt, mode)) for number in numbers]
    elements = stored_in_blocks(numbers, fmt, mode, scale_rule)
    return [
        _cells(f"{fmt} × 2^{exponent}", fmt.element_format.bits, number, result)
        for number, (result, exponent) in zip(numbers, elements, strict=True)
    ]


def stored_table(
    numbers: Sequence[str],
    formats: Sequence[str | Format] = FORMATS,
    mode: RoundingMode = "nearest-even",
    scale_rule: ScaleRule = "floor",
) -> list[str]:
    """A group of lines for each number. The exact value comes last, since it can be long."""
    by_format = [_rows_in(get_format(name), numbers, mode, scale_rule) for name in formats]
    rows = [["number", "format", "bits", "is", "error", "relative", "exact value"]]
    for place, number in enumerate(numbers):
        label = number.strip()
        for rows_in_format in by_format:
            rows.append([label, *rows_in_format[place]])
            label = ""  # only the first line of a group repeats the number
    return aligned(rows)
