"""The bit-vector backend: every operation that a lemma may use, on the circuits."""

import math

import z3

from fpcheck.props.solver.circuits import (
    FALSE,
    Float,
    canonical,
    constant,
    dropped_bits,
    exact_product,
    exponent_width,
    is_well_formed,
    least_exponent,
    magnitudes,
    rounded,
    unrounded_sum,
)
from fpcheck.props.solver.lookups import look_up, tables
from fpcheck.props.solver.words import (
    Bit,
    all_of,
    any_of,
    as_word,
    bit,
    bottom,
    choose,
    negated,
    padded,
    partial_products,
    signed_to,
    word,
)
from fpcheck.reference import Format, NotCovered, RoundedActivation

MAX_TABLE_BITS = 10


class BitVectors:
    """The backend that proves."""

    logic = "QF_BV"

    def variable(self, fmt: Format, name: str) -> tuple[Float, Bit]:
        """Free fields, and the condition under which they are a finite float."""
        exponent = z3.BitVec(f"{name}.exponent", exponent_width(fmt))
        significand = z3.BitVec(f"{name}.significand", fmt.mantissa_bits + 1)
        zero = negated(bit(significand, -1))
        a = Float(FALSE, FALSE, zero, z3.Bool(f"{name}.negative"), exponent, significand)
        return a, is_well_formed(fmt, a)

    def read(self, model: z3.ModelRef, fmt: Format, a: Float) -> float:
        negative, exponent, significand = (model.eval(it, model_completion=True) for it in a[3:])
        size = math.ldexp(significand.as_long(), exponent.as_signed_long() - fmt.mantissa_bits)
        return -size if z3.is_true(negative) else size

    def constant(self, fmt: Format, value: float) -> Float:
        return constant(fmt, value.hex())

    def add(self, fmt: Format, a: Float, b: Float) -> Float:
        return rounded(fmt, unrounded_sum(fmt, a, b), can_underflow=False)[0]

    def multiply(self, fmt: Format, a: Float, b: Float) -> Float:
        return rounded(fmt, exact_product(a, b))[0]

    def fma(self, fmt: Format, a: Float, b: Float, c: Float) -> Float:
        product = exact_product(a, b)
        # Zero and ∞ must lie outside the wider range of products.
        width = product.exponent.size() + 1
        ends = word(2 * least_exponent(fmt) - 1, width), word(2 * fmt.emax + 2, width)

        def ranked(it: Float) -> Float:
            exponent = choose(it.infinite, ends[1], signed_to(it.exponent, width))
            return it._replace(exponent=choose(it.zero, ends[0], exponent))

        return rounded(fmt, unrounded_sum(fmt, ranked(product), ranked(c)))[0]

    def sum_is_exact(self, fmt: Format, a: Float, b: Float) -> Bit:
        return rounded(fmt, unrounded_sum(fmt, a, b), can_underflow=False)[1]

    def product_is_exact(self, fmt: Format, a: Float, b: Float) -> Bit:
        return rounded(fmt, exact_product(a, b))[1]

    def negate(self, fmt: Format, a: Float) -> Float:
        flipped = negated(a.negative if fmt.has_negative_zero else any_of(a.negative, a.zero))
        return a._replace(negative=flipped)

    def absolute(self, fmt: Format, a: Float) -> Float:
        return a._replace(negative=FALSE)

    def convert(self, fmt: Format, a: Float, target: Format) -> Float:
        holds_all = target.has_infinity and target.largest >= fmt.largest
        if (
            holds_all
            and target.mantissa_bits >= fmt.mantissa_bits
            and target.smallest <= fmt.smallest
        ):
            return canonical(target, a)._replace(significand=a.significand)
        return rounded(target, a)[0]

    def next_up(self, fmt: Format, a: Float) -> Float:
        """Step by the last kept bit, which is half as large below a power of two."""
        precision = fmt.mantissa_bits + 1
        narrows = all_of(a.negative, self.is_power_of_two(fmt, a))
        exponent = a.exponent - as_word(narrows, a.exponent.size())
        dropped = z3.ZeroExt(1, dropped_bits(fmt, exponent, precision))
        start = z3.ZeroExt(1, padded(a.significand, precision))
        lower = choose(narrows, ~dropped, start - 1 & ~dropped)
        higher = (start | dropped) + 1
        exponent += as_word(all_of(negated(a.negative), bit(higher, -1)), exponent.size())
        significand = bottom(choose(a.negative, lower, higher), precision - 1)
        vanishes = exponent < least_exponent(fmt)
        negative = all_of(a.negative, negated(vanishes))
        stepped = Float(
            a.nan, FALSE, vanishes, negative, exponent, z3.Concat(word(1, 1), significand)
        )
        result = canonical(fmt, stepped)
        for start_at, end in (
            (a.zero, fmt.smallest),
            (self.equal(a, self.constant(fmt, fmt.largest)), fmt.overflow),
            (all_of(a.infinite, negated(a.negative)), fmt.overflow),
        ):
            result = self.select(start_at, self.constant(fmt, end), result)
        return result._replace(nan=any_of(a.nan, result.nan))

    def ulp(self, fmt: Format, a: Float) -> Float:
        exponent = (
            choose(a.exponent < fmt.emin, word(fmt.emin, a.exponent.size()), a.exponent)
            - fmt.mantissa_bits
        )
        return Float(any_of(a.nan, a.infinite), FALSE, FALSE, FALSE, exponent, word(2, 2))

    def order_steps(self, a: Float, b: Float, factor: Float) -> list[Bit]:
        size = max(a.significand.size(), b.significand.size())
        x, y = padded(a.significand, size), padded(b.significand, size)
        rows = zip(*(partial_products(it, factor.significand) for it in (x, y)), strict=True)
        return [
            all_of(z3.Implies(z3.ULE(x, y), z3.ULE(p, q)), z3.Implies(z3.ULE(y, x), z3.ULE(q, p)))
            for p, q in rows
        ]

    def select(self, condition: Bit, a: Float, b: Float) -> Float:
        size = max(a.significand.size(), b.significand.size())
        a, b = (it._replace(significand=padded(it.significand, size)) for it in (a, b))
        return Float(
            *(x if x.eq(y) else choose(condition, x, y) for x, y in zip(a, b, strict=True))
        )

    def less(self, a: Float, b: Float) -> Bit:
        left, right, _ = magnitudes(a, b)
        if_negative = choose(b.negative, right < left, negated(all_of(a.zero, b.zero)))
        ordered = choose(a.negative, if_negative, all_of(negated(b.negative), left < right))
        return all_of(negated(any_of(a.nan, b.nan)), ordered)

    def equal(self, a: Float, b: Float) -> Bit:
        for number, other in ((a, b), (b, a)):
            if z3.is_true(other.zero):
                return all_of(number.zero, negated(any_of(a.nan, b.nan)))
        left, right, _ = magnitudes(a, b)
        signs_agree = any_of(a.zero, a.negative == b.negative)
        return all_of(negated(any_of(a.nan, b.nan)), left == right, signs_agree)

    def is_nan(self, a: Float) -> Bit:
        return a.nan

    def is_finite(self, a: Float) -> Bit:
        return negated(any_of(a.nan, a.infinite))

    def sign_bit(self, a: Float) -> Bit:
        return a.negative

    def is_even(self, fmt: Format, a: Float) -> Bit:
        precision = fmt.mantissa_bits + 1
        last = dropped_bits(fmt, a.exponent, precision) << 1 | 1
        return all_of(self.is_finite(a), padded(a.significand, precision) & last == 0)

    def is_power_of_two(self, fmt: Format, a: Float) -> Bit:
        return a.significand == 1 << (a.significand.size() - 1)

    def activate(self, activation: RoundedActivation, a: Float) -> tuple[Float, Float]:
        fmt = activation.format
        zero, one = self.constant(fmt, 0.0), self.constant(fmt, 1.0)
        if activation.name == "relu":
            positive = negated(any_of(a.negative, a.zero))
            value, slope = self.select(positive, a, zero), self.select(positive, one, zero)
            return value._replace(nan=a.nan), slope._replace(nan=a.nan)
        if fmt.bits > MAX_TABLE_BITS:
            raise NotCovered(f"the solver takes σ as a table only up to {MAX_TABLE_BITS} bits")
        value, slope = (look_up(fmt, table, a) for table in tables(activation))
        return value, slope
