"""Lemmas about rounded sums and products alone.

In a lemma's text and in its first sentence, +, - and * are rounded. Its variables name the values
of a witness, in saved files too.
"""

from collections.abc import Callable
from functools import reduce
from operator import and_
from typing import NamedTuple

from fpcheck.props.solver import Clauses, Implication, Number, lemma, where
from fpcheck.props.solver.long_floats import ieee_format
from fpcheck.props.solver.numbers import Truth
from fpcheck.reference import Format
from fpcheck.reference.arithmetic import rounding
from fpcheck.reference.arithmetic.modes import RoundingMode

Operation = Callable[[Number, Number, RoundingMode], Number]


def _is_wiped(t: Number, C: Number) -> Truth:
    """|t| is under half the gap from C to its neighbour on t's side, or is half and C is even."""
    points_to_zero = (t.sign_bit() != C.sign_bit()) & (C != 0)
    gap = where(points_to_zero, abs(C).next_down(), C).ulp()
    twice_t = abs(t + t)
    return (twice_t < gap) | ((twice_t == gap) & C.is_even())


def _is_under_half_an_ulp(t: Number, C: Number) -> Truth:
    return abs(t + t) < C.ulp()


def _loses_three_bits(fmt: Format) -> bool:
    """Whether a sum can have three bits below its last one. With two exponent bits, none has.

    Where none has, some claims that are wrong in general are true, and so are no variants.
    """
    return fmt.emax - fmt.emin >= 3


def _half_an_ulp_variant(t: Number, C: Number, conclusion: Truth) -> dict[str, Implication]:
    if not _loses_three_bits(C.format):
        return {}
    return {"half-an-ulp": Implication(_is_under_half_an_ulp(t, C), conclusion)}


@lemma("wipe")
def wipe(t: Number, C: Number) -> Clauses:
    """(t + C) - C is 0 exactly when |t| is under half of C's gap, or is half and C is even.

    The gap is that from C to its neighbour on the side to which t points.
    """
    premise = _is_wiped(t, C)
    wiped = (t + C) - C == 0
    wiped_by_rounding = wiped
    if C.format.saturates:  # saturation also wipes whatever pushes the largest value outward
        wiped_by_rounding = wiped & (abs(C) < C.format.largest)
    return Clauses(
        {
            "identity": Implication(premise, wiped),
            "tightness": Implication(wiped_by_rounding, premise),
        },
        _half_an_ulp_variant(t, C, wiped),
    )


@lemma("wipe-as-published", false=True, applies=_loses_three_bits)
def wipe_as_published(t: Number, C: Number) -> Implication:
    """False: (t + C) - C is 0 whenever |t| is under half an ulp of C.

    The gap below a power of two is half as wide as its ulp.
    """
    return Implication(_is_under_half_an_ulp(t, C), (t + C) - C == 0)


@lemma("later-summand")
def later_summand(t: Number, C: Number, u: Number) -> Clauses:
    """Where t is lost in t + C, a later summand u is kept whole: ((t + C) - C) + u = u."""
    survives = ((t + C) - C) + u == u
    return Clauses(
        {"claim": Implication(_is_wiped(t, C), survives)},
        _half_an_ulp_variant(t, C, survives),
    )


@lemma("twin")
def twin(w: Number, v: Number) -> Clauses:
    """A finite product and its negation cancel: w*v + (-w)*v = 0."""
    cancels = w * v + -w * v == 0
    cancels_after_v = (v + w * v) + -w * v == v
    variants = {"after-another-term": Implication((w * v).is_finite(), cancels_after_v)}
    if not w.format.saturates:
        variants["overflow"] = Implication(True, cancels)
    return Clauses({"claim": Implication((w * v).is_finite(), cancels)}, variants)


@lemma("difference-sign")
def difference_sign(x: Number, z: Number) -> Clauses:
    """x - z is 0 only when x = z, and has the sign of the exact difference."""

    def keeps_sign(difference: Number) -> Truth:
        return ((difference == 0) == (x == z)) & ((difference > 0) == (x > z))

    is_number = True if x.format.has_infinity else ~(x - z).is_nan()
    flushed = x.flushing() - z
    are_normal = x.is_normal() & z.is_normal() & flushed.is_finite()
    return Clauses(
        {"claim": Implication(is_number, keeps_sign(x - z))},
        {"flush-to-zero": Implication(are_normal, keeps_sign(flushed))},
    )


@lemma("sterbenz")
def sterbenz(x: Number, z: Number) -> Clauses:
    """x - z is exact when z/2 ≤ x ≤ 2z."""
    # Doubling is exact or overflows, and an overflow is not less than anything.
    at_least_half = (x >= 0) & (z >= 0) & ~(x + x < z)
    claim = Implication(at_least_half & ~(z + z < x), x.adds_exactly(-z))
    up_to_4z = Implication(at_least_half & ~((z + z) + (z + z) < x), x.adds_exactly(-z))
    # e2m1 has so few values that the variant is true there.
    return Clauses({"claim": claim}, {} if x.format.name == "e2m1" else {"up-to-4z": up_to_4z})


@lemma("oddness")
def oddness(x: Number, y: Number) -> Clauses:
    """Rounded sums and products commute with negation, and zero stays zero."""
    zero = x.constant(0)
    variants = {"one-summand": Implication(True, (-x + y).matches(-(x + y)))}
    if x.format.has_negative_zero:
        variants["sign-of-zero"] = Implication(True, (-x + -y).is_identical(-(x + y)))
    return Clauses(
        {
            "sum": Implication(True, (-x + -y).matches(-(x + y))),
            "product": Implication(True, (-x * y).matches(-(x * y)) & (x * -y).matches(-(x * y))),
            "zero": Implication(x == 0, (x * y == 0) & (y * x == 0) & (x + zero == 0)),
        },
        variants,
    )


def _in_order(low: Number, high: Number) -> Truth:
    """low ≤ high, unless one overflowed in a format that has only NaN for it."""
    return low <= high if low.format.has_infinity else ~(low > high)


@lemma("monotone", free="sums-and-products")
def monotone(a: Number, b: Number, c: Number) -> Clauses:
    """Adding c, or multiplying by c ≥ 0, never reverses the order of two numbers."""
    products_in_order = _in_order(a * c, b * c)
    return Clauses(
        {
            "sum": Implication(a <= b, _in_order(a + c, b + c)),
            "product": Implication((a <= b) & (c >= 0), products_in_order),
        },
        {"negative-factor": Implication(a <= b, products_in_order)},
    )


def _all_ordinary(*numbers: Number) -> Truth:
    """Normal, and strictly inside the range, so that nothing was rounded or saturated into it."""
    fmt = numbers[0].format
    inside = [(abs(x) > 2.0**fmt.emin) & (abs(x) < fmt.largest) for x in numbers]
    return reduce(and_, inside)


@lemma("associativity-add", false=True, applies=lambda fmt: fmt.emax > 1 or fmt.mantissa_bits > 2)
def associativity_add(a: Number, b: Number, c: Number) -> Implication:
    """False: (a + b) + c = a + (b + c), if nothing overflows or underflows."""
    left, right = (a + b) + c, a + (b + c)
    return Implication(_all_ordinary(a, b, c, a + b, b + c, left, right), left == right)


@lemma("associativity-mul", false=True, applies=lambda fmt: fmt.mantissa_bits > 1)
def associativity_mul(a: Number, b: Number, c: Number) -> Implication:
    """False: (a * b) * c = a * (b * c), if nothing overflows or underflows."""
    left, right = (a * b) * c, a * (b * c)
    return Implication(_all_ordinary(a, b, c, a * b, b * c, left, right), left == right)


def did_not_overflow(result: Number) -> Truth:
    """In a format that saturates, its largest value may stand for an overflow."""
    fmt = result.format
    return abs(result) < fmt.largest if fmt.saturates else result.is_finite()


@lemma("scaling")
def scaling(x: Number, s: Number) -> Clauses:
    """Multiplying by a power of two is exact, if nothing overflows or underflows."""
    product = x * s
    fits = s.is_power_of_two() & did_not_overflow(product)
    no_underflow = (abs(product) > 2.0**x.format.emin) | (abs(s) >= 1) | (x == 0)
    return Clauses(
        {"claim": Implication(fits & no_underflow, x.multiplies_exactly(s))},
        {"underflow": Implication(fits, x.multiplies_exactly(s))},
    )


def _rounds_twice(fmt: Format) -> bool:
    """Whether the engine computes in a wider type, and then rounds into the format."""
    _, rule = rounding.working_type_and_rule(fmt)
    return not isinstance(rule, rounding.Native | rounding.Compensated)


@lemma("double-rounding", applies=_rounds_twice, free="products")
def double_rounding(a: Number, b: Number) -> Clauses:
    """Computing in the engine's wider type and rounding again equals rounding once."""
    fmt = a.format
    working_type, _ = rounding.working_type_and_rule(fmt)
    wide = working_type.__name__ if _rounds_twice(fmt) else fmt
    x, y = a.to(wide), b.to(wide)
    claims = {
        "sum": Implication(True, (x + y).to(fmt).is_identical(a + b)),
        "product": Implication(True, (x * y).to(fmt).is_identical(a * b)),
    }
    if not _loses_three_bits(fmt):
        return Clauses(claims, {})
    barely_wider = Format(fmt.exponent_bits + 1, fmt.mantissa_bits + 1)
    sum_rounded_twice = (a.to(barely_wider) + b.to(barely_wider)).to(fmt)
    return Clauses(claims, {"one-more-bit": Implication(True, sum_rounded_twice.matches(a + b))})


def _format_of_errors(fmt: Format) -> Format:
    """It holds each midpoint of two floats, and no product or scaled error leaves its range."""
    exponent_bits = max(fmt.exponent_bits + 2, fmt.mantissa_bits.bit_length() + 3)
    least_for_z3 = exponent_bits - 1  # its own floats add only with a significand that long
    return ieee_format(exponent_bits, max(fmt.mantissa_bits + 1, least_for_z3))


class _ErrorBounds(NamedTuple):
    """Whether an operation did not overflow, and whether each bound holds of its error."""

    fits: Truth
    relative: Truth
    absolute: Truth


def _error_bounds(operation: Operation, a: Number, b: Number) -> _ErrorBounds:
    """The exact result lies between its two roundings, down and up, in a wider format.

    The numbers that are within either bound of the rounded result form an interval. So a bound that
    holds at both ends holds of the exact result.
    """
    fmt = a.format
    wide = _format_of_errors(fmt)
    x, y = a.to(wide), b.to(wide)
    ends = operation(x, y, "down"), operation(x, y, "up")
    result = operation(a, b, "nearest-even")
    relative, absolute = [], []
    for end in ends:
        error = abs(end - result.to(wide))
        error_is_exact = end.adds_exactly(-result.to(wide))
        relative += [error_is_exact, error * 2.0 ** (fmt.mantissa_bits + 1) <= abs(end)]
        absolute += [error_is_exact, error + error <= fmt.smallest]
    return _ErrorBounds(
        fits=did_not_overflow(result),
        relative=reduce(and_, relative),
        absolute=reduce(and_, absolute),
    )


@lemma("error-model", free="products")
def error_model(a: Number, b: Number) -> Clauses:
    """A sum or product errs by at most the unit roundoff, or by half the least subnormal.

    The first bound is relative, and the second is needed only for a product. Neither holds after an
    overflow. The errors are computed in floats, and each is also claimed to be exact.
    """
    of_sum = _error_bounds(Number.add, a, b)
    of_product = _error_bounds(Number.multiply, a, b)
    return Clauses(
        {
            "sum": Implication(of_sum.fits, of_sum.relative),
            "product": Implication(of_product.fits, of_product.relative | of_product.absolute),
        },
        {"no-absolute-term": Implication(of_product.fits, of_product.relative)},
    )


@lemma("real-certificate", false=True, applies=lambda fmt: fmt.mantissa_bits > 1 and fmt.emax > 1)
def real_certificate(v: Number, w: Number, x: Number, z: Number) -> Implication:
    """False: a class that is certified over the reals is kept when the logits are rounded.

    Over the reals the logits (v·x, w·x) with v < w keep their class within a radius of x. Rounded,
    they tie at some z in that ball.
    """
    is_moderate = (v >= 1) & (w < 2) & (x >= 1) & (x < 2) & (z >= 1) & (z < 2)
    return Implication(is_moderate & (v < w) & (v * x < w * x), v * z < w * z)


LEMMAS = (
    wipe,
    wipe_as_published,
    later_summand,
    twin,
    difference_sign,
    sterbenz,
    oddness,
    monotone,
    associativity_add,
    associativity_mul,
    scaling,
    double_rounding,
    error_model,
    real_certificate,
)
