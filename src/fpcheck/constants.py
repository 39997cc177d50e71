"""`fpcheck round`: what a format stores for a number. The names in `__all__` are public."""

import math
from collections.abc import Sequence
from decimal import ROUND_HALF_EVEN, Context, Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fpcheck.columns import aligned
from fpcheck.numerals import read_argument
from fpcheck.reference import Format, get_format
from fpcheck.reference.arrays import Floats

__all__ = ["Loss", "Stored", "cast_loss", "stored"]

FORMATS = ("float64", "float32", "bfloat16", "float16", "float8_e4m3fn", "float8_e5m2")


class Stored(NamedTuple):
    """A number in one format. `error` is the value less the number, and None after an overflow."""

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
    fmt, (negative, size) = get_format(format), read_argument(number)
    kept = fmt.round_exact(size)
    value = -kept if negative and (kept or fmt.has_negative_zero) else kept
    edge = Fraction(fmt.largest) + Fraction(fmt.ulp(fmt.largest)) / 2
    if not math.isfinite(kept) or size > edge:
        return Stored(fmt.name, value, _bits(fmt, value), None, "overflow")
    error = (Fraction(kept) - size) * (-1 if negative else 1)
    fate = "subnormal" if 0 < kept < 2.0**fmt.emin else "rounded" if error else "exact"
    return Stored(
        fmt.name, value, _bits(fmt, value), error, "underflow" if size and not kept else fate
    )


def _scientific(number: Fraction) -> str:
    digits = Context(prec=3, rounding=ROUND_HALF_EVEN)
    return f"{digits.divide(number.numerator, number.denominator):+.2e}" if number else "0"


def stored_table(numbers: Sequence[str], formats: Sequence[str | Format] = FORMATS) -> list[str]:
    """A block of lines for each number. The exact value comes last, since it can be long."""
    blocks = [(number, [stored(number, fmt) for fmt in formats]) for number in numbers]
    rows = []
    for number, block in blocks:
        negative, size = read_argument(number)
        for it in block:
            errors = ["-", "-"]
            if it.error is not None:
                relative = it.error / (-size if negative else size) if size else size
                errors = [_scientific(it.error), _scientific(relative)]
            digits = -(-get_format(it.format).bits // 4)
            value = format(Decimal(it.value), "g") if math.isfinite(it.value) else repr(it.value)
            label = number.strip() if it is block[0] else ""
            rows.append([label, it.format, f"0x{it.bits:0{digits}x}", it.fate, *errors, value])
    return aligned([["number", "format", "bits", "is", "error", "relative", "exact value"], *rows])
