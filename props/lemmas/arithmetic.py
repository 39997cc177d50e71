"""Lemmas about ⊕ and ⊗ alone. Letters are those of docs/lemmas.md, and name the witnesses."""

from fpcheck.props.solver import Clauses, Implication, Number, lemma, where
from fpcheck.props.solver.numbers import Truth
from fpcheck.reference import Format
from fpcheck.reference.arithmetic import rounding


def _is_wiped(t: Number, C: Number) -> Truth:
    """|t| is under half the gap from C to its neighbour on t's side, or is half and C is even."""
    inward = (t.sign_bit() != C.sign_bit()) & (C != 0)
    gap = where(inward, abs(C).next_down(), C).ulp()
    twice = abs(t + t)
    return (twice < gap) | ((twice == gap) & C.is_even())


def _is_under_half_an_ulp(t: Number, C: Number) -> Truth:
    return abs(t + t) < C.ulp()


@lemma("wipe")
def wipe(t: Number, C: Number) -> Clauses:
    """(t ⊕ C) ⊖ C = 0 exactly when |t| is under half of C's gap on t's side, or half and C even."""
    premise, wiped = _is_wiped(t, C), (t + C) - C == 0
    # Saturation wipes whatever pushes Ω outward.
    tight = wiped & (abs(C) < C.format.largest) if C.format.saturates else wiped
    return Clauses(
        {"identity": Implication(premise, wiped), "tightness": Implication(tight, premise)},
        {"half-an-ulp": Implication(_is_under_half_an_ulp(t, C), wiped)},
    )


@lemma("wipe-as-published", false=True)
def wipe_as_published(t: Number, C: Number) -> Implication:
    """(t ⊕ C) ⊖ C = 0 whenever |t| < ulp(C)/2. The gap below a power of two is half as wide."""
    return Implication(_is_under_half_an_ulp(t, C), (t + C) - C == 0)


@lemma("later-summand")
def later_summand(t: Number, C: Number, u: Number) -> Clauses:
    """After a wipe, ((t ⊕ C) ⊖ C) ⊕ u = u."""
    survives = ((t + C) - C) + u == u
    return Clauses(
        {"claim": Implication(_is_wiped(t, C), survives)},
        {"half-an-ulp": Implication(_is_under_half_an_ulp(t, C), survives)},
    )


@lemma("twin")
def twin(w: Number, v: Number) -> Clauses:
    """w⊗v ⊕ (-w)⊗v = 0 when the product is finite."""
    cancels = w * v + -w * v == 0
    variants = {"after-another-term": Implication((w * v).is_finite(), (v + w * v) + -w * v == v)}
    if not w.format.saturates:
        variants["overflow"] = Implication(True, cancels)
    return Clauses({"claim": Implication((w * v).is_finite(), cancels)}, variants)


@lemma("difference-sign")
def difference_sign(x: Number, z: Number) -> Clauses:
    """x ⊖ z is zero only when x = z, and has the sign of x - z. Flush-to-zero breaks it."""

    def keeps_sign(difference: Number) -> Truth:
        return ((difference == 0) == (x == z)) & ((difference > 0) == (x > z))

    is_number = True if x.format.has_infinity else ~(x - z).is_nan()
    flushed = x.flushing() - z
    normal = x.is_normal() & z.is_normal() & flushed.is_finite()
    return Clauses(
        {"claim": Implication(is_number, keeps_sign(x - z))},
        {"flush-to-zero": Implication(normal, keeps_sign(flushed))},
    )


@lemma("sterbenz")
def sterbenz(x: Number, z: Number) -> Clauses:
    """x ⊖ z is exact when z/2 ≤ x ≤ 2z."""
    # Doubling is exact or overflows, and an overflow is not less than anything.
    lower = (x >= 0) & (z >= 0) & ~(x + x < z)
    return Clauses(
        {"claim": Implication(lower & ~(z + z < x), x.adds_exactly(-z))},
        {"up-to-4z": Implication(lower & ~((z + z) + (z + z) < x), x.adds_exactly(-z))},
    )


@lemma("oddness")
def oddness(x: Number, y: Number) -> Clauses:
    """⊕ and ⊗ commute with negation, and zero stays zero."""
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


@lemma("monotone", reach=10)
def monotone(a: Number, b: Number, c: Number) -> Clauses:
    """⊕, and ⊗ by a non-negative value, keep order."""
    products = _in_order(a * c, b * c)
    return Clauses(
        {
            "sum": Implication(a <= b, _in_order(a + c, b + c)),
            "product": Implication((a <= b) & (c >= 0), products, c.order_steps(a, b)),
        },
        {"negative-factor": Implication(a <= b, products)},
    )


def _all_ordinary(*numbers: Number) -> Truth:
    """Normal, and strictly inside the range, so that nothing was rounded or saturated into it."""
    fmt = numbers[0].format
    inside = [(abs(it) > 2.0**fmt.emin) & (abs(it) < fmt.largest) for it in numbers]
    return inside[0] if len(inside) == 1 else inside[0] & _all_ordinary(*numbers[1:])


@lemma("associativity-add", false=True)
def associativity_add(a: Number, b: Number, c: Number) -> Implication:
    """(a ⊕ b) ⊕ c = a ⊕ (b ⊕ c), short of overflow and underflow."""
    left, right = (a + b) + c, a + (b + c)
    return Implication(_all_ordinary(a, b, c, a + b, b + c, left, right), left == right)


@lemma("associativity-mul", false=True, applies=lambda fmt: fmt.mantissa_bits > 1)
def associativity_mul(a: Number, b: Number, c: Number) -> Implication:
    """(a ⊗ b) ⊗ c = a ⊗ (b ⊗ c), short of overflow and underflow."""
    left, right = (a * b) * c, a * (b * c)
    return Implication(_all_ordinary(a, b, c, a * b, b * c, left, right), left == right)


@lemma("scaling")
def scaling(x: Number, s: Number) -> Clauses:
    """⊗ by a power of two is exact short of overflow and underflow."""
    fmt, size = x.format, abs(x * s)
    fits = s.is_power_of_two() & (size < fmt.largest if fmt.saturates else size.is_finite())
    no_underflow = (size > 2.0**fmt.emin) | (abs(s) >= 1) | (x == 0)
    return Clauses(
        {"claim": Implication(fits & no_underflow, x.multiplies_exactly(s))},
        {"underflow": Implication(fits, x.multiplies_exactly(s))},
    )


def _carrier(fmt: Format) -> str | None:
    """The wider type in which the engine computes before it rounds again, if it does."""
    carrier, rule = rounding.working_type_and_rule(fmt)
    return None if isinstance(rule, rounding.Native | rounding.Compensated) else carrier.__name__


@lemma("double-rounding", applies=lambda fmt: _carrier(fmt) is not None)
def double_rounding(a: Number, b: Number) -> Clauses:
    """Computing in the engine's carrier and rounding again equals rounding once."""
    fmt = a.format
    x, y = (it.to(_carrier(fmt) or fmt) for it in (a, b))
    short = Format(fmt.exponent_bits + 1, fmt.mantissa_bits + 1)
    return Clauses(
        {
            "sum": Implication(True, (x + y).to(fmt).is_identical(a + b)),
            "product": Implication(True, (x * y).to(fmt).is_identical(a * b)),
        },
        {"one-more-bit": Implication(True, (a.to(short) + b.to(short)).to(fmt).matches(a + b))},
    )


@lemma(
    "error-model", applies=lambda fmt: fmt.exponent_bits <= 9 and fmt.mantissa_bits <= 25, reach=10
)
def error_model(a: Number, b: Number) -> Clauses:
    """Short of overflow, ⊕ errs by at most u·|a + b|, and ⊗ by at most u·|a·b| or ω/2; u = 2^-p.

    The errors are computed in floats, and each step is also claimed to be exact.
    """
    fmt = a.format
    exponent_bits = max(fmt.exponent_bits + 2, fmt.mantissa_bits.bit_length() + 3)
    wide = Format(exponent_bits, 2 * fmt.mantissa_bits + 1)  # holds every product
    x, y, inverse_u = a.to(wide), b.to(wide), 2.0 ** (fmt.mantissa_bits + 1)

    def in_range(result: Number) -> Truth:
        return abs(result) < fmt.largest if fmt.saturates else result.is_finite()

    total = a + b
    a_is_larger = abs(a) >= abs(b)
    large, small = where(a_is_larger, a, b), where(a_is_larger, b, a)
    error = small - (total - large)
    known = total.adds_exactly(-large) & small.adds_exactly(large - total)
    # Strictly under the rounded x ⊕ y is also under the real sum, since rounding keeps order.
    sum_is_close = known & ((error == 0) | (abs(error).to(wide) * inverse_u < abs(x + y)))

    product, rounded = x * y, (a * b).to(wide)
    error = abs(product - rounded)
    known = x.multiplies_exactly(y) & product.adds_exactly(-rounded)
    relative = error * inverse_u <= abs(product)
    return Clauses(
        {
            "sum": Implication(in_range(total), sum_is_close),
            "product": Implication(
                in_range(a * b), known & (relative | (error <= fmt.smallest / 2))
            ),
        },
        {"no-absolute-term": Implication(in_range(a * b), relative)},
    )


@lemma("real-certificate", false=True, applies=lambda fmt: fmt.mantissa_bits > 1 and fmt.emax > 1)
def real_certificate(v: Number, w: Number, x: Number, z: Number) -> Implication:
    """The logits (v·x, w·x) with v < w keep their class to radius x. Rounded, they tie at z."""
    is_moderate = (v >= 1) & (w < 2) & (x >= 1) & (x < 2) & (z >= 1) & (z < 2)
    return Implication(is_moderate & (v < w) & (v * x < w * x), v * z < w * z)
