"""Floats of any format as pure Z3 bit-vectors: their fields, sums, products and rounding.

A float is held unpacked and normalised, subnormals too. Sums then never round below the normal
range, products need no search for the leading bit, and widening a float changes none of its terms,
so the solver sees that two formats multiply the same bits.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import z3

from fpcheck.props.solver.words import (
    Bit,
    Word,
    as_word,
    bit,
    bottom,
    normalise,
    padded,
    partial_products,
    shift_right_sticky,
    signed_to,
    signed_width,
    top,
    with_sticky,
    word,
)
from fpcheck.reference import Format

TRUE, FALSE = z3.BoolVal(True), z3.BoolVal(False)


class Float(NamedTuple):
    """±significand·2^exponent, with the point after the significand's top bit, which is set.

    Zero has a significand of 0 and an exponent below all others, and ∞ one above all others, so
    magnitudes compare as words. The other fields of a NaN mean nothing.
    """

    nan: Bit
    infinite: Bit
    zero: Bit
    negative: Bit
    exponent: Word  # signed
    significand: Word  # may leave out trailing zeros


def least_exponent(fmt: Format) -> int:
    """The exponent of ω."""
    return fmt.emin - fmt.mantissa_bits


def exponent_width(fmt: Format) -> int:
    return signed_width(least_exponent(fmt) - 1, fmt.emax + 1)


def canonical(fmt: Format, a: Float) -> Float:
    """Give zero and ∞ their fixed fields."""
    width, size = exponent_width(fmt), a.significand.size()
    exponent = z3.If(a.infinite, word(fmt.emax + 1, width), signed_to(a.exponent, width))
    exponent = z3.If(a.zero, word(least_exponent(fmt) - 1, width), exponent)
    special = z3.Or(a.zero, a.infinite)
    leading = as_word(z3.Not(a.zero))
    fraction = z3.If(special, word(0, size - 1), bottom(a.significand, size - 1))
    negative = a.negative if fmt.has_negative_zero else z3.And(a.negative, z3.Not(a.zero))
    return a._replace(
        negative=negative, exponent=exponent, significand=z3.Concat(leading, fraction)
    )


def unpack(fmt: Format, bits: Word) -> Float:
    """The float that a bit pattern stands for."""
    width, size = exponent_width(fmt) + 1, fmt.mantissa_bits
    negative, magnitude = bit(bits, -1), bottom(bits, fmt.bits - 1)
    field, fraction = top(magnitude, fmt.exponent_bits), bottom(bits, size)
    zero, subnormal = magnitude == 0, field == 0
    infinite = magnitude == fmt.largest_ordinal + 1 if fmt.has_infinity else FALSE
    if fmt.has_negative_zero:
        nan = z3.UGT(magnitude, fmt.largest_ordinal + fmt.has_infinity)
    else:
        nan, zero = z3.And(zero, negative), z3.And(zero, z3.Not(negative))
    significand, shifted = normalise(z3.Concat(as_word(z3.Not(subnormal)), fraction))
    exponent = z3.If(
        subnormal,
        fmt.emin - signed_to(shifted, width),
        z3.ZeroExt(width - fmt.exponent_bits, field) + (fmt.emin - 1),
    )
    return canonical(fmt, Float(nan, infinite, zero, negative, exponent, significand))


def dropped_bits(fmt: Format, exponent: Word, width: int) -> Word:
    """A mask of the low bits that a `width`-bit significand at that exponent cannot keep."""
    precision = fmt.mantissa_bits + 1
    lost = [as_word(exponent < fmt.emin - place) for place in reversed(range(precision))]
    return z3.Concat(lost + [word(1, 1)] * (width - precision))


def is_well_formed(fmt: Format, a: Float) -> Bit:
    """Whether full-width fields are those of a finite value of the format."""
    unheld = a.significand & dropped_bits(fmt, a.exponent, fmt.mantissa_bits + 1)
    signed = TRUE if fmt.has_negative_zero else z3.Not(a.negative)
    return z3.If(
        a.zero,
        z3.And(a.significand == 0, a.exponent == least_exponent(fmt) - 1, signed),
        z3.And(unheld == 0, z3.Not(_is_beyond(fmt, a.exponent, a.significand))),
    )


def _largest_significand(fmt: Format) -> Word:
    return word(int(fmt.largest / fmt.ulp(fmt.largest)), fmt.mantissa_bits + 1)


def _is_beyond(fmt: Format, exponent: Word, significand: Word) -> Bit:
    at_top = z3.And(exponent == fmt.emax, z3.UGT(significand, _largest_significand(fmt)))
    return z3.Or(exponent > fmt.emax, at_top)


def rounds_up(guard: Bit, sticky: Bit, odd: Bit) -> Bit:
    """To nearest, ties to even."""
    return z3.And(guard, z3.Or(sticky, odd))


def rounded(fmt: Format, a: Float, *, can_underflow: bool = True) -> tuple[Float, Bit]:
    """Round a float of any width once. Also returns whether a finite one was left unchanged."""
    precision = fmt.mantissa_bits + 1
    exponent = signed_to(a.exponent, max(a.exponent.size(), exponent_width(fmt)) + 1)
    wide = with_sticky(a.significand, precision + 2)
    dropped = (
        dropped_bits(fmt, exponent, precision + 2) if can_underflow else word(3, precision + 2)
    )
    below_half = z3.LShR(dropped, 1)
    unit = top(z3.Concat(dropped ^ below_half, word(0, 1)), precision + 1)
    kept = z3.ZeroExt(1, top(wide & ~dropped, precision))
    guard, sticky = wide & dropped & ~below_half != 0, wide & below_half != 0
    up = rounds_up(guard, sticky, kept & unit != 0)
    total = kept + z3.If(up, unit, word(0, precision + 1))

    vanishes = FALSE
    if can_underflow:  # under ω/2, or not rounded up from there
        vanishes = z3.Or(
            exponent < least_exponent(fmt) - 1, z3.And(exponent < least_exponent(fmt), z3.Not(up))
        )
    exponent += as_word(bit(total, -1), exponent.size())
    significand = z3.Concat(word(1, 1), bottom(total, precision - 1))
    beyond = _is_beyond(fmt, exponent, significand)
    overflows = z3.Or(a.infinite, z3.And(beyond, z3.Not(a.zero)))
    zero = z3.And(z3.Or(a.zero, vanishes), z3.Not(a.infinite))
    result = Float(a.nan, overflows, zero, a.negative, exponent, significand)
    if fmt.saturates:
        result = result._replace(
            infinite=FALSE,
            exponent=z3.If(overflows, word(fmt.emax, exponent.size()), exponent),
            significand=z3.If(overflows, _largest_significand(fmt), significand),
        )
    elif not fmt.has_infinity:
        result = result._replace(nan=z3.Or(a.nan, overflows), infinite=FALSE)
    unchanged = z3.And(z3.Not(z3.Or(a.nan, overflows)), z3.Or(a.zero, z3.Not(z3.Or(guard, sticky))))
    return canonical(fmt, result), unchanged


def magnitudes(a: Float, b: Float, least_size: int = 0) -> tuple[Word, Word, int]:
    """Both as signed words that order as |a| and |b| do, and the size of their significands."""
    width = max(a.exponent.size(), b.exponent.size())
    size = max(a.significand.size(), b.significand.size(), least_size)
    left, right = (
        z3.Concat(signed_to(it.exponent, width), padded(it.significand, size)) for it in (a, b)
    )
    return left, right, size


def unrounded_sum(fmt: Format, a: Float, b: Float) -> Float:
    """a + b with three extra bits, the last of them sticky: enough to round it as if exact."""
    if all(x.eq(y) for x, y in zip(a, b, strict=True)):
        return a._replace(exponent=z3.SignExt(1, a.exponent) + 1)
    left, right, size = magnitudes(a, b, fmt.mantissa_bits + 1)
    swap = left < right
    large, small = z3.If(swap, right, left), z3.If(swap, left, right)
    width = left.size() - size
    exponent = top(large, width)
    aligned = shift_right_sticky(
        padded(bottom(small, size), size + 3), exponent - top(small, width)
    )
    opposed = z3.Xor(a.negative, b.negative)
    addend = z3.ZeroExt(1, aligned)
    total = z3.ZeroExt(1, padded(bottom(large, size), size + 3))
    total = total + z3.If(opposed, ~addend, addend) + as_word(opposed, size + 4)
    significand, shifted = normalise(total)
    width = max(width, shifted.size()) + 1
    exponent = signed_to(exponent, width) + 1 - signed_to(shifted, width)

    infinite = z3.Or(a.infinite, b.infinite)
    # Said without the adder, so that a lemma which only asks for zero does not drag it in.
    zero = z3.And(left == right, z3.Or(opposed, a.zero), z3.Not(infinite))
    negative = z3.If(zero, z3.And(a.negative, b.negative), z3.If(swap, b.negative, a.negative))
    nan = z3.Or(a.nan, b.nan, z3.And(a.infinite, b.infinite, opposed))
    return Float(nan, infinite, zero, negative, exponent, significand)


def exact_product(a: Float, b: Float) -> Float:
    """a·b, exactly."""
    product = partial_products(a.significand, b.significand)[-1]
    carried = bit(product, -1)
    width = max(a.exponent.size(), b.exponent.size()) + 1
    exponent = signed_to(a.exponent, width) + signed_to(b.exponent, width) + as_word(carried, width)
    infinite, zero = z3.Or(a.infinite, b.infinite), z3.Or(a.zero, b.zero)
    nan = z3.Or(a.nan, b.nan, z3.And(infinite, zero))
    significand = z3.If(carried, product, product << 1)
    return Float(nan, infinite, zero, z3.Xor(a.negative, b.negative), exponent, significand)


def fields(fmt: Format, value: float) -> tuple[bool, bool, bool, bool, int, int]:
    """The fields of a `Float`, as Python values. The significand has its full width."""
    if value == 0:
        exponent, significand = least_exponent(fmt) - 1, 0
    else:
        fraction, above = math.frexp(abs(value)) if math.isfinite(value) else (0.5, fmt.emax + 2)
        exponent, significand = above - 1, int(math.ldexp(fraction, fmt.mantissa_bits + 1))
    negative = math.copysign(1, value) < 0
    return math.isnan(value), math.isinf(value), value == 0, negative, exponent, significand


@lru_cache(maxsize=4096)
def constant(fmt: Format, text: str) -> Float:
    *flags, exponent, significand = fields(fmt, float.fromhex(text))
    digits = f"{significand:b}".rstrip("0").ljust(2, "0")
    words = word(exponent, exponent_width(fmt)), word(int(digits, 2), len(digits))
    return Float._make([*(TRUE if flag else FALSE for flag in flags), *words])
