"""The table that `fpcheck round` prints."""

import math
from collections.abc import Sequence
from decimal import ROUND_HALF_EVEN, Context, Decimal
from fractions import Fraction

from fpcheck.reference import Format, get_format
from fpcheck.support.columns import aligned
from fpcheck.support.numerals import Numeral, argument_numeral
from fpcheck.tools.constants import Stored, stored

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
    if result.fate == "overflow":
        return "-", "-"
    if result.error is None:  # it underflows, so the error is the whole number, negated
        negated = -sign * numeral.significand
        error = _scientific_by_logarithm(negated, numeral.radix, numeral.exponent)
        return error, _scientific(Fraction(-1))
    if result.error == 0:
        return "0", "0"
    return _scientific(result.error), _scientific(result.error / (sign * numeral.size))


def _exact_decimal(value: float) -> str:
    return format(Decimal(value), "g") if math.isfinite(value) else repr(value)


def stored_table(numbers: Sequence[str], formats: Sequence[str | Format] = FORMATS) -> list[str]:
    """A block of lines for each number. The exact value comes last, since it can be long."""
    rows = [["number", "format", "bits", "is", "error", "relative", "exact value"]]
    for number in numbers:
        numeral = argument_numeral(number)
        label = number.strip()
        for fmt in map(get_format, formats):
            result = stored(number, fmt)
            hex_digits = math.ceil(fmt.bits / 4)
            bits = f"0x{result.bits:0{hex_digits}x}"
            error, relative_error = _error_cells(numeral, result)
            value = _exact_decimal(result.value)
            rows.append([label, fmt.name, bits, result.fate, error, relative_error, value])
            label = ""  # only the first line of a block repeats the number
    return aligned(rows)
