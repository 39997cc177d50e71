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
    all_of,
    any_of,
    as_word,
    bit,
    bottom,
    choose,
    negated,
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
    exponent = choose(a.infinite, word(fmt.emax + 1, width), signed_to(a.exponent, width))
    exponent = choose(a.zero, word(least_exponent(fmt) - 1, width), exponent)
    special = any_of(a.zero, a.infinite)
    leading = as_word(negated(a.zero))
    fraction = choose(special, word(0, size - 1), bottom(a.significand, size - 1))
    negative = a.negative if fmt.has_negative_zero else all_of(a.negative, negated(a.zero))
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
        nan, zero = all_of(zero, negative), all_of(zero, negated(negative))
    significand, shifted = normalise(z3.Concat(as_word(negated(subnormal)), fraction))
    exponent = choose(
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
    signed = TRUE if fmt.has_negative_zero else negated(a.negative)
    return choose(
        a.zero,
        all_of(a.significand == 0, a.exponent == least_exponent(fmt) - 1, signed),
        all_of(unheld == 0, negated(_is_beyond(fmt, a.exponent, a.significand))),
    )


def _largest_significand(fmt: Format) -> Word:
    return word(int(fmt.largest / fmt.ulp(fmt.largest)), fmt.mantissa_bits + 1)


def _is_beyond(fmt: Format, exponent: Word, significand: Word) -> Bit:
    at_top = all_of(exponent == fmt.emax, z3.UGT(significand, _largest_significand(fmt)))
    return any_of(exponent > fmt.emax, at_top)


def rounds_up(guard: Bit, sticky: Bit, odd: Bit) -> Bit:
    """To nearest, ties to even."""
    return all_of(guard, any_of(sticky, odd))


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
    total = kept + choose(up, unit, word(0, precision + 1))

    vanishes = FALSE
    if can_underflow:  # under ω/2, or not rounded up from there
        vanishes = any_of(
            exponent < least_exponent(fmt) - 1, all_of(exponent < least_exponent(fmt), negated(up))
        )
    exponent += as_word(bit(total, -1), exponent.size())
    significand = z3.Concat(word(1, 1), bottom(total, precision - 1))
    beyond = _is_beyond(fmt, exponent, significand)
    overflows = any_of(a.infinite, all_of(beyond, negated(a.zero)))
    zero = all_of(any_of(a.zero, vanishes), negated(a.infinite))
    result = Float(a.nan, overflows, zero, a.negative, exponent, significand)
    if fmt.saturates:
        result = result._replace(
            infinite=FALSE,
            exponent=choose(overflows, word(fmt.emax, exponent.size()), exponent),
            significand=choose(overflows, _largest_significand(fmt), significand),
        )
    elif not fmt.has_infinity:
        result = result._replace(nan=any_of(a.nan, overflows), infinite=FALSE)
    unchanged = all_of(
        negated(any_of(a.nan, overflows)), any_of(a.zero, negated(any_of(guard, sticky)))
    )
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
    large, small = choose(swap, right, left), choose(swap, left, right)
    width = left.size() - size
    exponent = top(large, width)
    aligned = shift_right_sticky(
        padded(bottom(small, size), size + 3), exponent - top(small, width)
    )
    opposed = z3.Xor(a.negative, b.negative)
    addend = z3.ZeroExt(1, aligned)
    total = z3.ZeroExt(1, padded(bottom(large, size), size + 3))
    total = total + choose(opposed, ~addend, addend) + as_word(opposed, size + 4)
    significand, shifted = normalise(total)
    width = max(width, shifted.size()) + 1
    exponent = signed_to(exponent, width) + 1 - signed_to(shifted, width)

    infinite = any_of(a.infinite, b.infinite)
    # Said without the adder, so that a lemma which only asks for zero does not drag it in.
    zero = all_of(left == right, any_of(opposed, a.zero), negated(infinite))
    negative = choose(zero, all_of(a.negative, b.negative), choose(swap, b.negative, a.negative))
    nan = any_of(a.nan, b.nan, all_of(a.infinite, b.infinite, opposed))
    return Float(nan, infinite, zero, negative, exponent, significand)


def exact_product(a: Float, b: Float) -> Float:
    """a·b, exactly."""
    product = partial_products(a.significand, b.significand)[-1]
    carried = bit(product, -1)
    width = max(a.exponent.size(), b.exponent.size()) + 1
    exponent = signed_to(a.exponent, width) + signed_to(b.exponent, width) + as_word(carried, width)
    infinite, zero = any_of(a.infinite, b.infinite), any_of(a.zero, b.zero)
    nan = any_of(a.nan, b.nan, all_of(infinite, zero))
    significand = choose(carried, product, product << 1)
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
