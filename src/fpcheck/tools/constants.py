"""`fpcheck round`: what a format stores for a number."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from fpcheck.reference import BlockFormat, Format
from fpcheck.reference.arithmetic.blocks import ScaleRule
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arithmetic.modes import RoundingMode, rounded_quotient
from fpcheck.support.numerals import Numeral, argument_numeral


class Stored(NamedTuple):
    """A number in one format.

    `error` is the stored value minus the number. It is None after an overflow, for NaN, and for a
    number written with an exponent below -10,000.
    """

    format: str
    value: float
    bits: int
    error: Fraction | None
    fate: str  # exact, rounded, subnormal, underflow, overflow, or invalid (e8m0 has no such sign)


class ScaledElement(NamedTuple):
    """A number in a block. `stored` has the element's bits, and the value that it stands for."""

    stored: Stored
    scale_exponent: int


def _bit_pattern(fmt: Format, value: float) -> int:
    if not fmt.is_signed:  # it has no zero, so its least value has the pattern 0
        return fmt.largest_ordinal if math.isnan(value) else fmt.ordinal(value) - 1
    sign_bit = 1 << (fmt.bits - 1)
    if not math.isnan(value):
        magnitude = abs(fmt.ordinal(value))
    elif fmt.has_negative_zero:
        magnitude = fmt.largest_ordinal + 1
    else:
        return sign_bit  # such a format keeps its one NaN where -0 would be
    is_negative = math.copysign(1, value) < 0
    return sign_bit | magnitude if is_negative else magnitude


def _overflows(fmt: Format, exact: Fraction, mode: RoundingMode) -> bool:
    """Whether the number would round past the largest value, if the format went on."""
    last_ulp = Fraction(fmt.ulp(fmt.largest))
    size, divisor = (abs(exact) / last_ulp).as_integer_ratio()
    return rounded_quotient(size, divisor, mode, is_negative=exact < 0) * last_ulp > fmt.largest


def _fate(fmt: Format, exact: Fraction, rounded: float, mode: RoundingMode) -> str:
    """What rounding did to the number `exact`."""
    if exact <= 0 and not fmt.is_signed:
        return "invalid"
    if _overflows(fmt, exact, mode):
        return "overflow"
    if (rounded == 0 and exact != 0) or (exact < fmt.smallest and not fmt.is_signed):
        return "underflow"
    if 0 < abs(rounded) < 2.0**fmt.emin:
        return "subnormal"
    return "exact" if rounded == exact else "rounded"


def _signed(numeral: Numeral) -> Fraction:
    return -numeral.size if numeral.negative else numeral.size


def _error(numeral: Numeral, value: float, fate: str) -> Fraction | None:
    if fate in ("overflow", "invalid") or numeral.is_far:
        return None
    return Fraction(value) - _signed(numeral)


def _rounded(numeral: Numeral, fmt: Format, mode: RoundingMode) -> float:
    """The numeral in the format. A zero or a NaN keeps its sign, where the format has one."""
    value = fmt.round_exact(_signed(numeral), mode)
    if numeral.negative and fmt.has_negative_zero:
        return math.copysign(value, -1)
    return value


def stored(number: str, format: str | Format, mode: RoundingMode = "nearest-even") -> Stored:
    """A decimal or hex float, read exactly and rounded once."""
    fmt = get_format(format)
    numeral = argument_numeral(number)
    value = _rounded(numeral, fmt, mode)
    fate = _fate(fmt, _signed(numeral), value, mode)
    return Stored(
        format=fmt.name,
        value=value,
        bits=_bit_pattern(fmt, value),
        error=_error(numeral, value, fate),
        fate=fate,
    )


def stored_in_blocks(
    numbers: Sequence[str], fmt: BlockFormat, mode: RoundingMode, scale_rule: ScaleRule
) -> list[ScaledElement]:
    """The numbers as one row of blocks, read exactly and rounded once."""
    numerals = [argument_numeral(number) for number in numbers]
    # Rounding to odd first does not change what a much shorter format makes of a number.
    row = [_rounded(numeral, get_format("float64"), "to-odd") for numeral in numerals]
    blocks = fmt.quantize(row, mode, scale_rule=scale_rule)
    results = []
    for place, numeral in enumerate(numerals):
        element = float(blocks.elements[place])
        scale = float(blocks.scales[place // fmt.block_size])
        fate = _fate(fmt.element_format, _signed(numeral) / Fraction(scale), element, mode)
        scaled = Stored(
            format=fmt.name,
            value=element * scale,
            bits=_bit_pattern(fmt.element_format, element),
            error=_error(numeral, element * scale, fate),
            fate=fate,
        )
        results.append(ScaledElement(stored=scaled, scale_exponent=int(math.log2(scale))))
    return results
