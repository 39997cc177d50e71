"""Floats of any format as pure Z3 bit-vectors: their fields, sums, products and rounding.

A float is held unpacked and normalised, subnormals too. Sums then never round below the normal
range, products need no search for the leading bit, and widening a float changes none of its terms,
so the solver sees that two formats multiply the same bits.
"""

from collections.abc import Callable
from typing import NamedTuple

from fpcheck.props.solver.terms import (
    FALSE,
    TRUE,
    Bit,
    Word,
    all_of,
    any_of,
    choose,
    differ,
    identity,
    joined,
    negated,
    word,
)
from fpcheck.props.solver.words import (
    as_word,
    bit,
    bottom,
    extended,
    last_set_place,
    normalise,
    padded,
    shift_right_sticky,
    signed_to,
    signed_width,
    top,
    with_sticky,
)
from fpcheck.reference import Format
from fpcheck.reference.arithmetic.modes import RoundingMode


class Float(NamedTuple):
    """±significand·2^exponent, with the point after the significand's top bit, which is set.

    Zero has a significand of 0 and an exponent below all others, and ∞ one above all others, so
    magnitudes compare as words. The other fields of a NaN mean nothing.

    Whatever the inputs, a finite value is a multiple of 2^quantum. With the significand's width,
    that often shows that rounding has little or nothing to do.
    """

    nan: Bit
    infinite: Bit
    zero: Bit
    negative: Bit
    exponent: Word  # signed
    significand: Word  # may leave out trailing zeros
    quantum: int

    @property
    def terms(self) -> tuple[Bit | Word, ...]:
        return self.nan, self.infinite, self.zero, self.negative, self.exponent, self.significand

    @property
    def identity(self) -> tuple[int, ...]:
        """The same for floats that have the same terms."""
        return tuple(map(identity, self.terms))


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
    significand = as_word(negated(a.zero))
    if fraction_bits := a.significand.size() - 1:
        has_no_fraction = any_of(a.zero, a.infinite)
        fraction = bottom(a.significand, fraction_bits)
        significand = joined(significand, choose(has_no_fraction, word(0, fraction_bits), fraction))
    negative = a.negative if fmt.has_negative_zero else all_of(a.negative, negated(a.zero))
    return a._replace(negative=negative, exponent=exponent, significand=significand)


def _classify(fmt: Format, negative: Bit, magnitude: Word) -> tuple[Bit, Bit, Bit]:
    """Whether a bit pattern with this sign and these other bits is NaN, is infinite, is zero."""
    is_clear = magnitude == 0
    if not fmt.has_negative_zero:  # its one NaN stands where -0 would
        return all_of(is_clear, negative), FALSE, all_of(is_clear, negated(negative))
    if not fmt.has_infinity:
        return magnitude.exceeds_unsigned(fmt.largest_ordinal), FALSE, is_clear
    infinity = fmt.largest_ordinal + 1
    return magnitude.exceeds_unsigned(infinity), magnitude == infinity, is_clear


def unpack(fmt: Format, bits: Word) -> Float:
    """The float that a bit pattern stands for."""
    negative = bit(bits, -1)
    magnitude = bottom(bits, fmt.bits - 1)
    exponent_field = top(magnitude, fmt.exponent_bits)
    fraction = bottom(bits, fmt.mantissa_bits)
    nan, infinite, zero = _classify(fmt, negative, magnitude)
    subnormal = exponent_field == 0
    significand, leading_zeros = normalise(joined(as_word(negated(subnormal)), fraction))
    width = exponent_width(fmt) + 1
    exponent = choose(
        subnormal,
        word(fmt.emin, width) - signed_to(leading_zeros, width),
        extended(exponent_field, width - fmt.exponent_bits) + (fmt.emin - 1),
    )
    unpacked = Float(
        nan=nan,
        infinite=infinite,
        zero=zero,
        negative=negative,
        exponent=exponent,
        significand=significand,
        quantum=least_exponent(fmt),
    )
    return canonical(fmt, unpacked)


def dropped_bits(fmt: Format, exponent: Word, width: int) -> Word:
    """A mask of the bits of a `width`-bit significand that are worth less than any subnormal."""
    lost = [as_word(exponent < least_exponent(fmt) + place) for place in range(width)]
    return joined(*lost)


def last_set_exponent(a: Float) -> Word:
    """The exponent of the last set bit of a number that is not zero."""
    place = last_set_place(a.significand)
    width = max(a.exponent.size(), place.size()) + 1
    return signed_to(a.exponent, width) - signed_to(place, width)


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
    leading_bit = 1 << fmt.mantissa_bits
    return word(leading_bit + fmt.largest_ordinal % leading_bit, fmt.mantissa_bits + 1)


def _exceeds_largest(fmt: Format, exponent: Word, significand: Word) -> Bit:
    if fmt.has_infinity:  # its last binade is whole
        return exponent > fmt.emax
    is_too_long = padded(significand, fmt.mantissa_bits + 1).exceeds_unsigned(
        _largest_significand(fmt)
    )
    return any_of(exponent > fmt.emax, all_of(exponent == fmt.emax, is_too_long))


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
    below_guard = dropped >> 1
    last_kept_bit = top(joined(dropped ^ below_guard, word(0, 1)), precision + 1)
    kept = extended(top(significand & ~dropped, precision), 1)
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
    largest = _largest_significand(fmt)
    return a._replace(
        infinite=all_of(a.infinite, negated(condition)),
        exponent=choose(condition, word(fmt.emax, a.exponent.size()), a.exponent),
        significand=choose(condition, largest, padded(a.significand, largest.size())),
        quantum=min(a.quantum, fmt.emax - fmt.mantissa_bits),
    )


def _with_overflow_of(fmt: Format, a: Float) -> Float:
    """Replace ∞ by what the format has for it: the largest value, NaN, or ∞ itself."""
    if fmt.saturates:
        return _largest_where(fmt, a.infinite, a)._replace(infinite=FALSE)
    if not fmt.has_infinity:
        return a._replace(nan=any_of(a.nan, a.infinite), infinite=FALSE)
    return a


def _is_to_nearest(mode: RoundingMode) -> bool:
    return mode in ("nearest-even", "nearest-away")


def _rounded_without_overflow(fmt: Format, a: Float, mode: RoundingMode) -> Rounded:
    """Rounded as if the exponent had no upper limit. ∞ and NaN are left to the caller."""
    exponent = signed_to(a.exponent, max(a.exponent.size(), exponent_width(fmt)) + 1)
    can_underflow = a.quantum < least_exponent(fmt)
    precision = min(fmt.mantissa_bits + 1, a.significand.size())  # rounding adds no bits
    if a.significand.size() == precision and not can_underflow:
        return Rounded(value=a._replace(exponent=exponent), is_exact=TRUE)

    if can_underflow and not _is_to_nearest(mode):  # these round all under the least value alike
        just_under = word(least_exponent(fmt) - 1, exponent.size())
        exponent = choose(exponent < just_under, just_under, exponent)
    with_two_more_bits = with_sticky(a.significand, precision + 2)
    if can_underflow:
        dropped = joined(dropped_bits(fmt, exponent, precision), word(0b11, 2))
    else:
        dropped = word(0b11, precision + 2)
    rounding = _round_significand(with_two_more_bits, dropped, mode, a.negative)
    underflows = _underflows_to_zero(fmt, exponent, rounding.went_up) if can_underflow else FALSE

    carry = bit(rounding.bits, -1)
    value = a._replace(
        zero=any_of(a.zero, underflows),
        exponent=exponent + as_word(carry, exponent.size()),
        significand=bottom(rounding.bits, precision) | (1 << (precision - 1)),
        quantum=max(a.quantum, least_exponent(fmt)),
    )
    return Rounded(value=value, is_exact=any_of(a.zero, negated(rounding.is_inexact)))


def rounded(fmt: Format, a: Float, mode: RoundingMode = "nearest-even") -> Rounded:
    """Round a float of any width once."""
    result, is_exact = _rounded_without_overflow(fmt, a, mode)
    too_large = _exceeds_largest(fmt, result.exponent, result.significand)
    overflows = any_of(a.infinite, all_of(too_large, negated(a.zero)))
    result = result._replace(infinite=overflows, zero=all_of(result.zero, negated(a.infinite)))
    if not _is_to_nearest(mode):  # a finite number overflows only in the direction of the mode
        stops = negated(any_of(a.infinite, _points_outward(mode, a.negative)))
        result = _largest_where(fmt, all_of(overflows, stops), result)
    result = _with_overflow_of(fmt, result)
    is_finite = negated(any_of(a.nan, overflows))
    return Rounded(value=canonical(fmt, result), is_exact=all_of(is_finite, is_exact))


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
        return joined(exponent, padded(number.significand, significand_bits))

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
    addend = extended(aligned, 1)  # one more bit, for the carry
    total = extended(padded(bottom(large, significand_bits), width), 1)
    total = total + choose(subtracts, ~addend, addend) + as_word(subtracts, width + 1)
    significand, leading_zeros = normalise(total)
    exponent_bits = max(exponent_bits, leading_zeros.size()) + 1
    exponent = signed_to(exponent, exponent_bits) + 1 - signed_to(leading_zeros, exponent_bits)
    return exponent, significand


def _sign_of_zero_sum(a: Float, b: Float, mode: RoundingMode) -> Bit:
    return any_of(a.negative, b.negative) if mode == "down" else all_of(a.negative, b.negative)


def with_sign_of_zero(total: Float, a: Float, b: Float, mode: RoundingMode) -> Float:
    """The sum of a and b, with the sign that the mode gives it if it is zero."""
    negative = choose(total.zero, _sign_of_zero_sum(a, b, mode), total.negative)
    return total._replace(negative=negative)


def trivial_sum(a: Float, b: Float) -> Float | None:
    """a + b, if that takes no adder: they are the same terms, or one is the constant 0."""
    if a.identity == b.identity:
        return a._replace(exponent=signed_to(a.exponent, a.exponent.size() + 1) + 1)
    if b.zero is TRUE and b.nan is FALSE:
        return a
    if a.zero is TRUE and a.nan is FALSE:
        return b
    return None


def unrounded_sum(a: Float, b: Float, precision: int) -> Float:
    """a + b with three extra bits, the last of them sticky. The sign of a zero is left open.

    That is enough to round it as if exact, to that precision or a lower one.
    """
    left, right, significand_bits = magnitudes(a, b, precision)
    b_is_larger = left < right
    large = choose(b_is_larger, right, left)
    small = choose(b_is_larger, left, right)
    signs_differ = differ(a.negative, b.negative)
    exponent, significand = _add_magnitudes(large, small, significand_bits, subtracts=signs_differ)

    infinite = any_of(a.infinite, b.infinite)
    return Float(
        negative=choose(b_is_larger, b.negative, a.negative),
        nan=any_of(a.nan, b.nan, all_of(a.infinite, b.infinite, signs_differ)),
        infinite=infinite,
        # Said without the adder, so that a lemma which only asks for zero does not drag it in.
        zero=all_of(left == right, any_of(signs_differ, a.zero), negated(infinite)),
        exponent=exponent,
        significand=significand,
        quantum=min(a.quantum, b.quantum),
    )


Multiplier = Callable[[Word, Word], Word]


def exact_product(a: Float, b: Float, multiplier: Multiplier) -> Float:
    """a·b, exactly. A significand of one bit is that of a power of two, and takes no multiplier."""
    width = max(a.exponent.size(), b.exponent.size()) + 1
    exponent = signed_to(a.exponent, width) + signed_to(b.exponent, width)
    if a.significand.size() == 1:
        significand = b.significand
    elif b.significand.size() == 1:
        significand = a.significand
    else:
        product = multiplier(a.significand, b.significand)
        carry = bit(product, -1)
        significand = choose(carry, product, product << 1)
        exponent += as_word(carry, width)
    infinite = any_of(a.infinite, b.infinite)
    zero = any_of(a.zero, b.zero)
    return Float(
        nan=any_of(a.nan, b.nan, all_of(infinite, zero)),
        infinite=infinite,
        zero=zero,
        significand=significand,
        negative=differ(a.negative, b.negative),
        exponent=exponent,
        quantum=a.quantum + b.quantum,
    )
