"""Lemmas about the rounding modes other than nearest-even."""

from fpcheck.props.lemmas.arithmetic import Operation, did_not_overflow
from fpcheck.props.solver import Clauses, Implication, Number, lemma, where
from fpcheck.props.solver.long_floats import ieee_format
from fpcheck.props.solver.numbers import Truth


def _is_enclosed(operation: Operation, a: Number, b: Number, is_exact: Truth) -> Implication:
    down, up = operation(a, b, "down"), operation(a, b, "up")
    nearest = operation(a, b, "nearest-even")
    are_neighbours = up == where(is_exact, down, down.next_up())
    return Implication(
        did_not_overflow(down) & did_not_overflow(up),
        are_neighbours & ((nearest == down) | (nearest == up)),
    )


@lemma("directed-rounding", free="products")
def directed_rounding(a: Number, b: Number) -> Clauses:
    """Rounding down and up gives two neighbours, or an exact result twice; nearest is one of them.

    Neither may overflow.
    """
    of_sum = _is_enclosed(Number.add, a, b, a.adds_exactly(b))
    of_product = _is_enclosed(Number.multiply, a, b, a.multiplies_exactly(b))
    cutting_is_down = a.multiply(b, "toward-zero") == a.multiply(b, "down")
    return Clauses(
        {"sum": of_sum, "product": of_product},
        {"toward-zero-is-down": Implication(of_product.premise, cutting_is_down)},
    )


def _rounds_as_if_once(operation: Operation, a: Number, b: Number, spare_bits: int) -> Truth:
    """Whether rounding to odd with these many more bits, and then to nearest, does no harm."""
    fmt = a.format
    # A format without ∞ has a longer range than the IEEE one of the same exponent width.
    exponent_bits = fmt.exponent_bits if fmt.has_infinity else fmt.exponent_bits + 1
    wide = ieee_format(exponent_bits, fmt.mantissa_bits + spare_bits)
    odd = operation(a.to(wide), b.to(wide), "to-odd")
    return odd.to(fmt).is_identical(operation(a, b, "nearest-even"))


@lemma("round-to-odd", free="products")
def round_to_odd(a: Number, b: Number) -> Clauses:
    """Rounding to odd with two spare bits, and then to nearest, equals rounding to nearest once."""
    claims = {
        "sum": Implication(True, _rounds_as_if_once(Number.add, a, b, spare_bits=2)),
        "product": Implication(True, _rounds_as_if_once(Number.multiply, a, b, spare_bits=2)),
    }
    if a.format.emax - a.format.emin < 2:  # then one spare bit holds every sum that is in range
        return Clauses(claims, {})
    with_one_spare_bit = _rounds_as_if_once(Number.add, a, b, spare_bits=1)
    return Clauses(claims, {"one-spare-bit": Implication(True, with_one_spare_bit)})


LEMMAS = (directed_rounding, round_to_odd)
