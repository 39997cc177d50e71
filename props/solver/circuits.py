"""Floats of any format as pure Z3 bit-vectors: their fields, sums, products and rounding.

A float is held unpacked and normalised, subnormals too. Sums then never round below the normal
range, products need no search for the leading bit, and widening a float changes none of its terms,
so the solver sees that two formats multiply the same bits.
"""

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
from fpcheck.reference.arithmetic.modes import RoundingMode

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
    """The exponent of the smallest subnormal."""
    return fmt.emin - fmt.mantissa_bits


def zero_exponent(fmt: Format) -> int:
    return least_exponent(fmt) - 1


def infinite_exponent(fmt: Format) -> int:
    return fmt.emax + 1


def exponent_width(fmt: Format) -> int:
    return signed_width(zero_exponent(fmt), infinite_exponent(fmt))


def canonical(fmt: Format, a: Float) -> Float:
    """Give zero and ∞ their fixed fields."""
    width = exponent_width(fmt)
    exponent = choose(a.infinite, word(infinite_exponent(fmt), width), signed_to(a.exponent, width))
    exponent = choose(a.zero, word(zero_exponent(fmt), width), exponent)
    has_no_fraction = any_of(a.zero, a.infinite)
    leading_bit = as_word(negated(a.zero))
    fraction_bits = a.significand.size() - 1
    fraction = choose(has_no_fraction, word(0, fraction_bits), bottom(a.significand, fraction_bits))
    negative = a.negative if fmt.has_negative_zero else all_of(a.negative, negated(a.zero))
    return a._replace(
        negative=negative, exponent=exponent, significand=z3.Concat(leading_bit, fraction)
    )


def _classify(fmt: Format, negative: Bit, magnitude: Word) -> tuple[Bit, Bit, Bit]:
    """Whether a bit pattern with this sign and these other bits is NaN, is infinite, is zero."""
    is_clear = magnitude == 0
    if not fmt.has_negative_zero:  # its one NaN stands where -0 would
        return all_of(is_clear, negative), FALSE, all_of(is_clear, negated(negative))
    if not fmt.has_infinity:
        return z3.UGT(magnitude, fmt.largest_ordinal), FALSE, is_clear
    infinity = fmt.largest_ordinal + 1
    return z3.UGT(magnitude, infinity), magnitude == infinity, is_clear


def unpack(fmt: Format, bits: Word) -> Float:
    """The float that a bit pattern stands for."""
    negative = bit(bits, -1)
    magnitude = bottom(bits, fmt.bits - 1)
    exponent_field = top(magnitude, fmt.exponent_bits)
    fraction = bottom(bits, fmt.mantissa_bits)
    nan, infinite, zero = _classify(fmt, negative, magnitude)
    subnormal = exponent_field == 0
    significand, leading_zeros = normalise(z3.Concat(as_word(negated(subnormal)), fraction))
    width = exponent_width(fmt) + 1
    exponent = choose(
        subnormal,
        fmt.emin - signed_to(leading_zeros, width),
        z3.ZeroExt(width - fmt.exponent_bits, exponent_field) + (fmt.emin - 1),
    )
    unpacked = Float(
        nan=nan,
        infinite=infinite,
        zero=zero,
        negative=negative,
        exponent=exponent,
        significand=significand,
    )
    return canonical(fmt, unpacked)


def dropped_bits(fmt: Format, exponent: Word, width: int) -> Word:
    """A mask of the low bits that a `width`-bit significand at that exponent cannot keep."""
    precision = fmt.mantissa_bits + 1
    lost = [as_word(exponent < fmt.emin - place) for place in reversed(range(precision))]
    return z3.Concat(lost + [word(1, 1)] * (width - precision))


def is_well_formed(fmt: Format, a: Float) -> Bit:
    """Whether full-width fields are those of a finite value of the format."""
    excess_bits = a.significand & dropped_bits(fmt, a.exponent, fmt.mantissa_bits + 1)
    zero_has_valid_sign = TRUE if fmt.has_negative_zero else negated(a.negative)
    return choose(
        a.zero,
        all_of(a.significand == 0, a.exponent == zero_exponent(fmt), zero_has_valid_sign),
        all_of(excess_bits == 0, negated(_exceeds_largest(fmt, a.exponent, a.significand))),
    )


def _largest_significand(fmt: Format) -> Word:
    return word(int(fmt.largest / fmt.ulp(fmt.largest)), fmt.mantissa_bits + 1)


def _exceeds_largest(fmt: Format, exponent: Word, significand: Word) -> Bit:
    at_top = all_of(exponent == fmt.emax, z3.UGT(significand, _largest_significand(fmt)))
    return any_of(exponent > fmt.emax, at_top)


def rounds_up(guard: Bit, sticky: Bit, odd: Bit) -> Bit:
    """To nearest, ties to even."""
    return all_of(guard, any_of(sticky, odd))


def _points_outward(mode: RoundingMode, negative: Bit) -> Bit:
    """Whether the mode is "up" or "down", and leads away from zero for this sign."""
    if mode == "up":
        return negated(negative)
    return negative if mode == "down" else FALSE


def grows(mode: RoundingMode, negative: Bit, guard: Bit, sticky: Bit, odd: Bit) -> Bit:
    """Whether rounding adds one to the last bit that is kept of the magnitude."""
    if mode == "nearest-even":
        return rounds_up(guard, sticky, odd)
    if mode == "nearest-away":
        return guard
    if mode == "to-odd":
        return all_of(any_of(guard, sticky), negated(odd))
    return all_of(any_of(guard, sticky), _points_outward(mode, negative))


class Rounded(NamedTuple):
    """`is_exact` holds if a finite float was left unchanged."""

    value: Float
    is_exact: Bit


class _RoundedSignificand(NamedTuple):
    """`bits` has one bit more than the format keeps, on top, for the carry."""

    bits: Word
    went_up: Bit
    is_inexact: Bit


def _round_significand(
    significand: Word, dropped: Word, mode: RoundingMode, negative: Bit
) -> _RoundedSignificand:
    """Round off the bits under the mask `dropped`, which covers at least the last two.

    The first dropped bit is the guard bit, and the others make the sticky bit.
    """
    precision = significand.size() - 2
    below_guard = z3.LShR(dropped, 1)
    last_kept_bit = top(z3.Concat(dropped ^ below_guard, word(0, 1)), precision + 1)
    kept = z3.ZeroExt(1, top(significand & ~dropped, precision))
    guard = significand & dropped & ~below_guard != 0
    sticky = significand & below_guard != 0
    went_up = grows(mode, negative, guard, sticky, odd=kept & last_kept_bit != 0)
    bits = kept + choose(went_up, last_kept_bit, word(0, precision + 1))
    return _RoundedSignificand(bits=bits, went_up=went_up, is_inexact=any_of(guard, sticky))


def _underflows_to_zero(fmt: Format, exponent: Word, went_up: Bit) -> Bit:
    """Under half the smallest subnormal, or above that and not rounded up to it."""
    least = least_exponent(fmt)
    return any_of(exponent < least - 1, all_of(exponent < least, negated(went_up)))


def _largest_where(fmt: Format, condition: Bit, a: Float) -> Float:
    """The largest value of the same sign if the condition holds, and else `a`."""
    return a._replace(
        infinite=all_of(a.infinite, negated(condition)),
        exponent=choose(condition, word(fmt.emax, a.exponent.size()), a.exponent),
        significand=choose(condition, _largest_significand(fmt), a.significand),
    )


def _with_overflow_of(fmt: Format, a: Float) -> Float:
    """Replace ∞ by what the format has for it: the largest value, NaN, or ∞ itself."""
    if fmt.saturates:
        return _largest_where(fmt, a.infinite, a)._replace(infinite=FALSE)
    if not fmt.has_infinity:
        return a._replace(nan=any_of(a.nan, a.infinite), infinite=FALSE)
    return a


def rounded(
    fmt: Format, a: Float, mode: RoundingMode = "nearest-even", *, can_underflow: bool = True
) -> Rounded:
    """Round a float of any width once. A sum cannot underflow, which makes a smaller circuit."""
    precision = fmt.mantissa_bits + 1
    exponent = signed_to(a.exponent, max(a.exponent.size(), exponent_width(fmt)) + 1)
    is_to_nearest = mode in ("nearest-even", "nearest-away")
    if can_underflow and not is_to_nearest:  # these round all that is under the least value alike
        just_under = word(least_exponent(fmt) - 1, exponent.size())
        exponent = choose(exponent < just_under, just_under, exponent)
    with_two_more_bits = with_sticky(a.significand, precision + 2)
    if can_underflow:
        dropped = dropped_bits(fmt, exponent, precision + 2)
    else:
        dropped = word(0b11, precision + 2)
    rounding = _round_significand(with_two_more_bits, dropped, mode, a.negative)
    underflows = _underflows_to_zero(fmt, exponent, rounding.went_up) if can_underflow else FALSE

    carry = bit(rounding.bits, -1)
    exponent += as_word(carry, exponent.size())
    significand = z3.Concat(word(1, 1), bottom(rounding.bits, precision - 1))
    too_large = _exceeds_largest(fmt, exponent, significand)
    overflows = any_of(a.infinite, all_of(too_large, negated(a.zero)))
    zero = all_of(any_of(a.zero, underflows), negated(a.infinite))
    result = a._replace(infinite=overflows, zero=zero, exponent=exponent, significand=significand)
    if not is_to_nearest:  # a finite number overflows only in the direction of the mode
        stops = negated(any_of(a.infinite, _points_outward(mode, a.negative)))
        result = _largest_where(fmt, all_of(overflows, stops), result)
    result = _with_overflow_of(fmt, result)
    is_finite = negated(any_of(a.nan, overflows))
    is_exact = all_of(is_finite, any_of(a.zero, negated(rounding.is_inexact)))
    return Rounded(value=canonical(fmt, result), is_exact=is_exact)


class Magnitudes(NamedTuple):
    """Two floats as signed words that order as their magnitudes do: exponent, then significand."""

    left: Word
    right: Word
    significand_bits: int


def magnitudes(a: Float, b: Float, least_significand_bits: int = 0) -> Magnitudes:
    exponent_bits = max(a.exponent.size(), b.exponent.size())
    significand_bits = max(a.significand.size(), b.significand.size(), least_significand_bits)

    def magnitude(number: Float) -> Word:
        exponent = signed_to(number.exponent, exponent_bits)
        return z3.Concat(exponent, padded(number.significand, significand_bits))

    return Magnitudes(left=magnitude(a), right=magnitude(b), significand_bits=significand_bits)


def _add_magnitudes(
    large: Word, small: Word, significand_bits: int, subtracts: Bit
) -> tuple[Word, Word]:
    """The exponent and the normalised significand of large + small, or of large - small."""
    exponent_bits = large.size() - significand_bits
    exponent = top(large, exponent_bits)
    width = significand_bits + 3  # with the guard, round and sticky bits
    aligned = shift_right_sticky(
        padded(bottom(small, significand_bits), width), exponent - top(small, exponent_bits)
    )
    addend = z3.ZeroExt(1, aligned)  # one more bit, for the carry
    total = z3.ZeroExt(1, padded(bottom(large, significand_bits), width))
    total = total + choose(subtracts, ~addend, addend) + as_word(subtracts, width + 1)
    significand, leading_zeros = normalise(total)
    exponent_bits = max(exponent_bits, leading_zeros.size()) + 1
    exponent = signed_to(exponent, exponent_bits) + 1 - signed_to(leading_zeros, exponent_bits)
    return exponent, significand


def unrounded_sum(fmt: Format, a: Float, b: Float, mode: RoundingMode = "nearest-even") -> Float:
    """a + b with three extra bits, the last of them sticky: enough to round it as if exact.

    The mode decides only the sign of a zero.
    """
    is_doubling = all(field_a.eq(field_b) for field_a, field_b in zip(a, b, strict=True))
    if is_doubling:
        return a._replace(exponent=z3.SignExt(1, a.exponent) + 1)
    left, right, significand_bits = magnitudes(a, b, fmt.mantissa_bits + 1)
    b_is_larger = left < right
    large = choose(b_is_larger, right, left)
    small = choose(b_is_larger, left, right)
    signs_differ = z3.Xor(a.negative, b.negative)
    exponent, significand = _add_magnitudes(large, small, significand_bits, subtracts=signs_differ)

    infinite = any_of(a.infinite, b.infinite)
    # Said without the adder, so that a lemma which only asks for zero does not drag it in.
    zero = all_of(left == right, any_of(signs_differ, a.zero), negated(infinite))
    if mode == "down":
        sign_of_zero = any_of(a.negative, b.negative)
    else:
        sign_of_zero = all_of(a.negative, b.negative)
    sign_of_larger = choose(b_is_larger, b.negative, a.negative)
    return Float(
        negative=choose(zero, sign_of_zero, sign_of_larger),
        nan=any_of(a.nan, b.nan, all_of(a.infinite, b.infinite, signs_differ)),
        infinite=infinite,
        zero=zero,
        exponent=exponent,
        significand=significand,
    )


def exact_product(a: Float, b: Float) -> Float:
    """a·b, exactly."""
    product = partial_products(a.significand, b.significand)[-1]
    carry = bit(product, -1)
    width = max(a.exponent.size(), b.exponent.size()) + 1
    exponent = signed_to(a.exponent, width) + signed_to(b.exponent, width) + as_word(carry, width)
    infinite = any_of(a.infinite, b.infinite)
    zero = any_of(a.zero, b.zero)
    return Float(
        nan=any_of(a.nan, b.nan, all_of(infinite, zero)),
        infinite=infinite,
        zero=zero,
        significand=choose(carry, product, product << 1),
        negative=z3.Xor(a.negative, b.negative),
        exponent=exponent,
    )
