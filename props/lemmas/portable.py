"""Lemmas about the kinds of sum in a portable network. docs/portable.md describes them.

Each is about one step of a sum. A whole sum, in any order and any tree, follows by induction.
"""

from collections.abc import Iterable
from functools import reduce
from operator import and_

from fpcheck.props.solver import Clauses, Implication, Number, lemma
from fpcheck.props.solver.numbers import Truth
from fpcheck.reference import Format, get_format
from fpcheck.reference.constructions.ranges import is_theorem_format
from fpcheck.reference.portability.declarations import WIDER


def _is_stated(fmt: Format) -> bool:
    """The portable formats, and the others with as long an exponent."""
    return is_theorem_format(fmt) and fmt.has_infinity and fmt.exponent_bits >= 5


def _wider(fmt: Format) -> Format | None:
    """The narrowest accumulator that an engine may have, besides the format itself."""
    if fmt.name in WIDER:
        return get_format(WIDER[fmt.name])
    mantissa_bits = 2 * fmt.mantissa_bits + 1
    return Format(fmt.exponent_bits, mantissa_bits) if mantissa_bits <= 52 else None


def _all(conditions: Iterable[Truth]) -> Truth:
    return reduce(and_, conditions)


def _survive_flushing(*numbers: Number) -> Truth:
    return _all(number.is_normal() | (number == 0) for number in numbers)


@lemma("sum-of-one", applies=_is_stated, free="products")
def sum_of_one(w: Number, v: Number) -> Clauses:
    """A lone product beyond the least normal size is the same with FMA, flushing or wider sums."""
    fmt, product = w.format, w * v
    is_normal = _survive_flushing(w, v) & (abs(product) > 2.0**fmt.emin)
    is_kept = product.flushing() + 0 == product
    claims = {
        "fma": Implication(True, w.fma(v, 0) == product),
        "flushing": Implication(is_normal, is_kept),
    }
    if wide := _wider(fmt):
        claims["wider"] = Implication(is_normal, (w.to(wide) * v.to(wide)).to(fmt) == product)
    return Clauses(claims, {"any-product": Implication(_survive_flushing(w, v), is_kept)})


@lemma("sum-of-two", applies=_is_stated, free="sums-and-products")
def sum_of_two(w: Number, v: Number, b: Number) -> Clauses:
    """If w*v and w*v + b are exact, then FMA, flushing and wider sums all give that result.

    No operand or result may be subnormal. The product is that of `sum_of_one`, so the clauses on
    the addition alone take v for it.
    """
    fused_is_same = w.fma(v, b) == w * v + b
    adds_exactly = v.adds_exactly(b) & _survive_flushing(v, b, v + b)
    claims = {
        "fma": Implication(w.multiplies_exactly(v), fused_is_same),
        "flushing": Implication(adds_exactly, v.flushing() + b == v + b),
    }
    if wide := _wider(w.format):
        claims["wider"] = Implication(adds_exactly, v.to(wide) + b.to(wide) == (v + b).to(wide))
    return Clauses(claims, {"rounded-product": Implication((w * v).is_finite(), fused_is_same)})


def _is_on_grid(x: Number, top: Number) -> Truth:
    """Whether x is a multiple of the gap below the power of two `top`, and no larger in size."""
    gap = top * 2.0 ** -(top.format.mantissa_bits + 1)
    return (abs(x) <= top) & ((x == 0) | (x.last_set_bit() >= gap))


@lemma("sum-on-a-grid", applies=_is_stated, free="sums-and-products")
def sum_on_a_grid(a: Number, b: Number, top: Number) -> Clauses:
    """Small multiples of one normal power of two add exactly, and give another such multiple.

    That power is the gap below `top`, which is a power of two above the size of the sum. An exact
    sum is the same in every rounding mode and in every wider type.
    """
    fmt, total = a.format, a + b
    is_grid = top.is_power_of_two() & (top >= 2.0 ** (fmt.emin + fmt.mantissa_bits + 1))
    are_on_grid = is_grid & _is_on_grid(a, top) & _is_on_grid(b, top)
    is_exact = a.adds_exactly(b) & (a.flushing() + b == total)
    return Clauses(
        {
            "claim": Implication(
                are_on_grid & (abs(total) < top), is_exact & _is_on_grid(total, top)
            )
        },
        {"past-the-top": Implication(are_on_grid & total.is_finite(), is_exact)},
    )


@lemma("sum-in-a-tail", applies=_is_stated, free="sums-and-products")
def sum_in_a_tail(a: Number, b: Number, T: Number) -> Clauses:
    """If an exact sum is at most a normal T, so is that sum when it is rounded or flushed.

    So a whole sum stays in the lower tail if bounds on its terms add exactly to a value there. By
    `oddness` the same goes for the upper tail. Neither term may be subnormal.
    """
    is_normal = _survive_flushing(a, b, T)
    results = [a + b, a.add(b, "toward-zero"), a.flushing() + b]
    stays_below = _all(result <= T for result in results)
    return Clauses(
        {"claim": Implication(is_normal & (a.add(b, "up") <= T), stays_below)},
        {"bound-on-one-rounding": Implication(is_normal & (a + b <= T), stays_below)},
    )


@lemma("sum-of-no-effect", applies=_is_stated)
def sum_of_no_effect(a: Number, b: Number, total: Number) -> Clauses:
    """A finite sum that meets a weight or a slope of 0 adds nothing to a total, with FMA or not."""
    stopped = a + b
    adds_nothing = (stopped * 0 + total == total) & (stopped.fma(0, total) == total)
    return Clauses(
        {"claim": Implication(stopped.is_finite(), adds_nothing)},
        {"after-overflow": Implication(True, adds_nothing)},
    )


LEMMAS = (sum_of_one, sum_of_two, sum_on_a_grid, sum_in_a_tail, sum_of_no_effect)
