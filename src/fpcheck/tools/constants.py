"""`fpcheck round`: what a format stores for a number."""

import math
from fractions import Fraction
from typing import NamedTuple

from fpcheck.reference import Format, get_format
from fpcheck.support.numerals import Numeral, argument_numeral


class Stored(NamedTuple):
    """A number in one format.

    `error` is the stored value minus the number. It is None after an overflow, and for a number
    written with an exponent below -10,000.
    """

    format: str
    value: float
    bits: int
    error: Fraction | None
    fate: str  # exact, rounded, subnormal, underflow or overflow


def _bit_pattern(fmt: Format, value: float) -> int:
    sign_bit = 1 << (fmt.bits - 1)
    if not math.isnan(value):
        magnitude = abs(fmt.ordinal(value))
    elif fmt.has_negative_zero:
        magnitude = fmt.largest_ordinal + 1
    else:
        return sign_bit  # such a format keeps its one NaN where -0 would be
    is_negative = math.copysign(1, value) < 0
    return sign_bit | magnitude if is_negative else magnitude


def _fate(fmt: Format, exact: Fraction, rounded: float) -> str:
    """What rounding did to the magnitude `exact`."""
    overflow_threshold = Fraction(fmt.largest) + Fraction(fmt.ulp(fmt.largest)) / 2
    if not math.isfinite(rounded) or exact > overflow_threshold:  # a saturated value is finite
        return "overflow"
    if rounded == 0 and exact != 0:
        return "underflow"
    if 0 < rounded < 2.0**fmt.emin:
        return "subnormal"
    return "exact" if rounded == exact else "rounded"


def _error(numeral: Numeral, rounded: float, fate: str) -> Fraction | None:
    """The signed error, given the rounded magnitude."""
    if fate == "overflow" or (fate == "underflow" and numeral.is_far):
        return None
    error = Fraction(rounded) - numeral.size
    return -error if numeral.negative else error


def stored(number: str, format: str | Format) -> Stored:
    """A decimal or hex float, read exactly and rounded once."""
    fmt = get_format(format)
    numeral = argument_numeral(number)
    rounded = fmt.round_exact(numeral.size)
    keeps_minus_sign = numeral.negative and (rounded != 0 or fmt.has_negative_zero)
    value = -rounded if keeps_minus_sign else rounded
    fate = _fate(fmt, numeral.size, rounded)
    return Stored(
        format=fmt.name,
        value=value,
        bits=_bit_pattern(fmt, value),
        error=_error(numeral, rounded, fate),
        fate=fate,
    )
