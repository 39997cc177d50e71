"""`fpcheck round`: what a format stores for a number. The names in `__all__` are public."""

import math
from collections.abc import Sequence
from decimal import ROUND_HALF_EVEN, Context, Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fpcheck.reference import Format, get_format
from fpcheck.reference.arrays import Floats
from fpcheck.support.columns import aligned
from fpcheck.support.numerals import Numeral, argument_numeral

__all__ = ["Loss", "Stored", "cast_loss", "stored"]

FORMATS = ("float64", "float32", "bfloat16", "float16", "float8_e4m3fn", "float8_e5m2")
_GUARD_DIGITS = 60


class Stored(NamedTuple):
    """A number in one format. `error` is the value less the number.

    It is None after an overflow, and for a number written with an exponent below -10,000.
    """

    format: str
    value: float
    bits: int
    error: Fraction | None
    fate: str  # exact, rounded, subnormal, underflow or overflow


class Loss(NamedTuple):
    """What a cast does to an array."""

    numbers: int
    changed: int
    subnormal: int
    underflow: int
    worst_error: float
    worst_relative_error: float

    def describe(self) -> str:
        if not self.changed:
            return f"all {self.numbers:,} are stored exactly"
        return (
            f"{self.changed:,} of {self.numbers:,} changed, by at most {self.worst_error:.3g} "
            f"(relative {self.worst_relative_error:.3g}); {self.subnormal:,} are subnormal and "
            f"{self.underflow:,} underflow to 0"
        )


def cast_loss(numbers: Floats, fmt: Format) -> Loss:
    """For finite numbers that do not overflow."""
    given = numbers[numbers != 0]
    kept = fmt.round(given)
    errors, is_small = np.abs(kept - given), np.abs(kept) < 2.0**fmt.emin
    counts = (int(np.count_nonzero(it)) for it in (errors, is_small & (kept != 0), kept == 0))
    changed, subnormal, underflow = counts
    worst, relative = (float(it.max(initial=0)) for it in (errors, errors / np.abs(given)))
    return Loss(numbers.size, changed, subnormal, underflow, worst, relative)


def _bits(fmt: Format, value: float) -> int:
    sign = 1 << (fmt.bits - 1)
    if math.isnan(value) and not fmt.has_negative_zero:
        return sign
    place = fmt.largest_ordinal + 1 if math.isnan(value) else abs(fmt.ordinal(value))
    return place | sign * (math.copysign(1, value) < 0)


def stored(number: str, format: str | Format) -> Stored:
    """A decimal or hex float, read exactly and rounded once."""
    fmt, numeral = get_format(format), argument_numeral(number)
    size = numeral.size
    kept = fmt.round_exact(size)
    value = -kept if numeral.negative and (kept or fmt.has_negative_zero) else kept
    bits = _bits(fmt, value)
    edge = Fraction(fmt.largest) + Fraction(fmt.ulp(fmt.largest)) / 2
    if not math.isfinite(kept) or size > edge:
        return Stored(fmt.name, value, bits, None, "overflow")
    error = (Fraction(kept) - size) * (-1 if numeral.negative else 1)
    if size and not kept:
        return Stored(fmt.name, value, bits, None if numeral.is_far else error, "underflow")
    fate = "subnormal" if 0 < kept < 2.0**fmt.emin else "rounded" if error else "exact"
    return Stored(fmt.name, value, bits, error, fate)


def _scientific(number: Fraction, decades: int = 0) -> str:
    """number·10^decades, to three digits."""
    if not number:
        return "0"
    rounded = Context(prec=3, rounding=ROUND_HALF_EVEN).divide(number.numerator, number.denominator)
    digits, _, exponent = f"{rounded:+.2e}".partition("e")
    return f"{digits}e{int(exponent) + decades:+}"


def _far_scientific(significand: Fraction, radix: int, exponent: int) -> str:
    """significand·radix^exponent, to three digits, by a logarithm in place of the power."""
    context = Context(prec=len(str(exponent)) + _GUARD_DIGITS)
    logarithm = context.multiply(context.log10(radix), exponent)
    decades = math.floor(logarithm)
    rest = Context(prec=_GUARD_DIGITS).power(10, context.subtract(logarithm, decades))
    return _scientific(significand * Fraction(rest), decades)


def _errors(numeral: Numeral, result: Stored) -> tuple[str, str]:
    """The error, and the relative error."""
    sign = -1 if numeral.negative else 1
    if result.fate == "overflow":
        return "-", "-"
    if result.error is None:  # all of the number is lost
        error = _far_scientific(-sign * numeral.significand, numeral.radix, numeral.exponent)
        return error, _scientific(Fraction(-1))
    if result.error == 0:
        return "0", "0"
    return _scientific(result.error), _scientific(result.error / (sign * numeral.size))


def stored_table(numbers: Sequence[str], formats: Sequence[str | Format] = FORMATS) -> list[str]:
    """A block of lines for each number. The exact value comes last, since it can be long."""
    rows = []
    for number in numbers:
        numeral, label = argument_numeral(number), number.strip()
        for fmt in map(get_format, formats):
            result = stored(number, fmt)
            bits = f"0x{result.bits:0{math.ceil(fmt.bits / 4)}x}"
            is_finite = math.isfinite(result.value)
            value = format(Decimal(result.value), "g") if is_finite else repr(result.value)
            rows.append([label, fmt.name, bits, result.fate, *_errors(numeral, result), value])
            label = ""
    return aligned([["number", "format", "bits", "is", "error", "relative", "exact value"], *rows])
