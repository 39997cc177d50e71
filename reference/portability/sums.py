"""Bounds on sums of products, in any order and any tree, with or without FMA.

An operation may round to the format, or to a type that holds the product of two values, or not at
all. It may flush a subnormal. None of these takes a result past 0 or past a normal value of the
format, so a bound that is such a value holds for all of them.

The upper bound on a sum depends on how many terms are not 0:

- One: the product, rounded to nearest. In 16 bits it may also stay in float32.
- Two: each term is rounded up, and so is their sum.
- More: each term is raised to a multiple of one power of two q, so large that no partial sum of
  those multiples is rounded. By induction on the tree, no partial sum of the terms exceeds that of
  their multiples. A sum whose terms are on that grid already is thus exact.

A lower bound is the upper bound of the negated sum.

The same bounds hold for a matrix unit's fused step on 16-bit operands. It cuts its terms at a bit
c, at least 23 places below the greatest exponent, so the leading term is whole and at least 2^13·c.

- One term is the leading one.
- Of two terms, the other is cut. If it is under half of the first, c is below the last bit of their
  sum in the format. If not, c is below its own last bit. Either way the cut passes no bound.
- Of more terms, a cut with c ≤ q passes no multiple of q. With c > q, the leading term exceeds all
  the positive ones together, which stay under 2^11·q. It is negative, and takes the step's result
  below any partial sum of the multiples.
"""

from typing import NamedTuple

import numpy as np

from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arithmetic.operations import products_fit_float64, sum_and_error
from fpcheck.reference.arrays import Floats, Integers, Mask

_FLOAT32 = get_format("float32")
_MOST_DOUBLINGS = 3  # of a grid on which the raised terms do not fit


class Terms(NamedTuple):
    """The terms of several sums, side by side. A bias is a weight whose factor is 1."""

    weights: Floats  # (terms,)
    factors: Bounds  # (rows, terms)
    starts: Integers  # where each sum begins; none is empty


def maybe_flushed(fmt: Format, bounds: Bounds) -> Bounds:
    """The bounds, with room for a subnormal to become 0."""
    return Bounds(-_unflushed(fmt, -bounds.low), _unflushed(fmt, bounds.high))


def enclose_sums(fmt: Format, terms: Terms) -> Bounds:
    """(rows, sums) bounds. An end is not finite if some order of summation may overflow."""
    is_term = (terms.weights != 0) & ((terms.factors.low != 0) | (terms.factors.high != 0))
    negated = terms._replace(weights=-terms.weights)
    return Bounds(-_highest_sums(fmt, negated, is_term), _highest_sums(fmt, terms, is_term))


def enclose_products(fmt: Format, weights: Floats, factors: Bounds) -> Bounds:
    """Bounds on products that are part of no sum."""
    lowest = -_highest_products(fmt, -weights, factors).alone
    return Bounds(lowest, _highest_products(fmt, weights, factors).alone)


class _Products(NamedTuple):
    """Upper bounds on some products."""

    in_sum: Floats  # however it is rounded; these are values of the format
    alone: Floats  # if it is the only term


def _highest_sums(fmt: Format, terms: Terms, is_term: Mask) -> Floats:
    products = _highest_products(fmt, terms.weights, terms.factors)
    counts = np.add.reduceat(is_term, terms.starts, axis=1, dtype=np.int64)
    sums = np.add.reduceat(products.alone, terms.starts, axis=1)
    if (counts == 2).any():
        pairs = _highest_of_two(fmt, np.where(is_term, products.in_sum, np.nan), terms.starts)
        sums = np.where(counts == 2, pairs, sums)
    if (counts > 2).any():
        sums = np.where(counts > 2, _highest_on_grid(fmt, products.in_sum, terms.starts), sums)
    return sums


def _highest_products(fmt: Format, weights: Floats, factors: Bounds) -> _Products:
    ends = np.where(weights > 0, factors.high, factors.low)
    nearest = above = weights * ends
    if not products_fit_float64(fmt):
        above = np.where(_is_exact(weights, ends), nearest, np.nextafter(nearest, np.inf))
    in_sum = fmt.round(above, "up")
    if fmt.bits == 16:
        unrounded = _FLOAT32.round(above, "up")
        alone = np.maximum(unrounded, fmt.round(unrounded))
    else:
        alone = fmt.round(nearest)
    may_vanish = (np.abs(in_sum) < 2.0**fmt.emin) | (np.abs(weights) < 2.0**fmt.emin)
    return _Products(
        in_sum=np.where(may_vanish, np.maximum(in_sum, 0), in_sum),
        alone=np.where(may_vanish, np.maximum(alone, 0), alone),
    )


def _is_exact(a: Floats, b: Floats) -> Mask:
    """Where float64 surely holds a·b: one is 0, or a power of two that keeps the other's bits."""
    of_a, of_b, of_product = (np.abs(np.frexp(number)[0]) for number in (a, b, a * b))
    is_scaled = ((of_a == 0.5) | (of_b == 0.5)) & (of_product == 2 * of_a * of_b)
    return np.asarray(is_scaled | (a == 0) | (b == 0))


def _highest_of_two(fmt: Format, terms: Floats, starts: Integers) -> Floats:
    """For sums that have two terms, and NaN in each other place."""
    greater, lesser = (pick.reduceat(terms, starts, axis=1) for pick in (np.fmax, np.fmin))
    total, lost = sum_and_error(greater, lesser)
    above = np.where(lost <= 0, total, np.nextafter(total, np.inf))
    return _unflushed(fmt, fmt.round(above, "up"))


def _highest_on_grid(fmt: Format, terms: Floats, starts: Integers) -> Floats:
    """The sum of the terms, each raised to the finest grid on which all partial sums are normal."""
    precision = fmt.mantissa_bits + 1
    lengths = np.diff(starts, append=terms.shape[1])
    bulk = np.maximum(*_totals_by_sign(terms, starts))
    grid = np.maximum(np.ldexp(1.0, np.frexp(bulk)[1] - precision), 2.0**fmt.emin)
    for _ in range(_MOST_DOUBLINGS + 1):
        steps = np.ceil(terms / np.repeat(grid, lengths, axis=1))
        steps = np.where(terms > 0, np.maximum(steps, 1), steps)  # the quotient may underflow
        up, down = _totals_by_sign(steps, starts)
        fits = np.maximum(up, down) < 2.0**precision
        if fits.all():
            break
        grid = np.where(fits, grid, 2 * grid)
    return np.where(fits & (up * grid <= fmt.largest), (up - down) * grid, np.inf)


def _totals_by_sign(terms: Floats, starts: Integers) -> tuple[Floats, Floats]:
    """For each sum, the total of its positive terms, and that of its negative terms' sizes."""
    positive = np.add.reduceat(np.maximum(terms, 0), starts, axis=1)
    return positive, np.add.reduceat(np.maximum(-terms, 0), starts, axis=1)


def _unflushed(fmt: Format, high: Floats) -> Floats:
    """An upper bound that still holds if a subnormal becomes 0."""
    return np.where(high > -(2.0**fmt.emin), np.maximum(high, 0), high)
