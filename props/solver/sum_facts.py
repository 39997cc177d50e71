"""What a proof may assume of an exact sum, without the adder.

Each fact is written once, on the fields of finite numbers. It is assumed of words, and proved of
real numbers, for every precision and range at once.
"""

from itertools import permutations
from typing import Any, NamedTuple

import z3

Field = Any  # a Z3 real, or a word so wide that nothing here overflows or looks negative
Formula = Any


class Fields(NamedTuple):
    """A number, whose significand may be cut short and end in a sticky bit.

    Of zero, only the flag means anything.
    """

    zero: Formula
    negative: Formula
    exponent: Field
    significand: Field


class Addition(NamedTuple):
    """The operands are whole, and only the total is cut."""

    a: Fields
    b: Fields
    total: Fields


def _is_no_larger(x: Fields, y: Fields) -> Formula:
    in_one_binade = z3.And(x.exponent == y.exponent, x.significand <= y.significand)
    return z3.Or(x.exponent < y.exponent, in_one_binade)


def _at_most(x: Fields, y: Fields) -> Formula:
    if_negative = z3.Or(z3.Not(y.negative), _is_no_larger(y, x))
    if_positive = z3.And(z3.Not(y.negative), _is_no_larger(x, y))
    if_neither_is_zero = z3.If(x.negative, if_negative, if_positive)
    if_x_is_zero = z3.Or(y.zero, z3.Not(y.negative))
    return z3.If(x.zero, if_x_is_zero, z3.If(y.zero, x.negative, if_neither_is_zero))


def are_in_order(first: Addition, second: Addition) -> Formula:
    """Larger operands give no smaller a total. The two totals are cut at the same length."""
    operands_rise = z3.And(_at_most(first.a, second.a), _at_most(first.b, second.b))
    return z3.Implies(operands_rise, _at_most(first.total, second.total))


def is_near_its_operand(a: Fields, b: Fields, total: Fields) -> Formula:
    """Where b is the smaller, the total's binade is a's or one beside it, unless they cancel.

    Here the operands are cut at the same length as the total.
    """
    signs_differ = z3.Xor(a.negative, b.negative)
    b_is_far_below = z3.Or(b.zero, b.exponent + 1 < a.exponent)
    a_leads = z3.And(z3.Not(a.zero), z3.Not(total.zero), z3.Or(b.zero, b.exponent <= a.exponent))
    bounds = z3.And(
        total.exponent <= a.exponent + 1,
        z3.Implies(z3.Or(b.zero, signs_differ), _is_no_larger(total, a)),
        z3.Implies(z3.Or(b.zero, z3.Not(signs_differ)), _is_no_larger(a, total)),
        z3.Implies(b_is_far_below, total.exponent + 1 >= a.exponent),
    )
    return z3.Implies(a_leads, bounds)


def stays_on_the_grid(a: Formula, b: Formula, total: Formula, total_is_whole: Formula) -> Formula:
    """The first three say whether each number is a multiple of one power of two.

    `total` says so of the cut total, which is whole if its sticky bit is clear.
    """
    return z3.And(
        z3.Implies(z3.And(a, b), total), z3.Implies(z3.And(total_is_whole, total), a == b)
    )


class _Real(NamedTuple):
    """A real number, with its uncut fields. `unit` stands for 2^exponent."""

    value: Field
    fields: Fields
    unit: Field

    @property
    def size(self) -> Field:
        return z3.If(self.fields.negative, -self.value, self.value)


def _real(name: str, value: Field) -> _Real:
    exponent, unit, significand = z3.Reals(f"{name}.exponent {name}.unit {name}.significand")
    fields = Fields(value == 0, z3.Bool(f"{name}.negative"), exponent, significand)
    return _Real(value=value, fields=fields, unit=unit)


def _have_their_fields(*numbers: _Real) -> Formula:
    """What follows from size = significand·2^exponent, with a significand from 1 up to 2.

    It is all linear, so the solver is sure to decide it.
    """
    relations = []
    for x in numbers:
        is_in_binade = z3.And(x.unit <= x.size, x.size < 2 * x.unit)
        relations += [x.unit > 0, z3.Or(x.fields.zero, is_in_binade)]
    for x, y in permutations(numbers, 2):
        gap = x.fields.exponent - y.fields.exponent
        order_agrees = (x.size <= y.size) == (x.fields.significand <= y.fields.significand)
        relations.append(
            z3.Or(
                x.fields.zero,
                y.fields.zero,
                gap < 0,
                z3.And(gap == 0, x.unit == y.unit, order_agrees),
                z3.And(gap == 1, x.unit == 2 * y.unit),
                z3.And(gap >= 2, x.unit >= 4 * y.unit),
            )
        )
    return z3.And(relations)


def _cut(first: Fields, second: Fields) -> tuple[Fields, Fields, Formula]:
    """Both cut down to a multiple of one step, with half a step for a sticky bit if any is lost."""
    step, first_kept, second_kept = z3.Reals("step first.kept second.kept")
    distance = first_kept - second_kept
    meaning = [step > 0, z3.Or(distance == 0, distance >= step, distance <= -step)]
    cut = []
    for fields, kept in ((first, first_kept), (second, second_kept)):
        meaning += [kept <= fields.significand, fields.significand < kept + step]
        sticky = z3.If(kept < fields.significand, step / 2, 0)
        cut.append(fields._replace(significand=kept + sticky))
    return cut[0], cut[1], z3.And(meaning)


def _real_addition(name: str) -> tuple[_Real, _Real, _Real]:
    a, b = z3.Reals(f"{name}.a {name}.b")
    return _real(f"{name}.a", a), _real(f"{name}.b", b), _real(f"{name}.total", a + b)


def _order_fails() -> Formula:
    (a, b, total), (other_a, other_b, other_total) = map(_real_addition, ("first", "second"))
    cut_total, cut_other_total, are_cut = _cut(total.fields, other_total.fields)
    first = Addition(a.fields, b.fields, cut_total)
    second = Addition(other_a.fields, other_b.fields, cut_other_total)
    return z3.And(
        _have_their_fields(a, other_a),
        _have_their_fields(b, other_b),
        _have_their_fields(total, other_total),
        are_cut,
        z3.Not(are_in_order(first, second)),
    )


def _nearness_fails() -> Formula:
    a, b, total = _real_addition("sum")
    cut_a, cut_total, are_cut = _cut(a.fields, total.fields)
    cut_b = b.fields._replace(significand=z3.Real("b.cut"))  # of which nothing need be known
    is_near = is_near_its_operand(cut_a, cut_b, cut_total)
    return z3.And(_have_their_fields(a, b, total), are_cut, z3.Not(is_near))


def _grid_fails() -> Formula:
    """Each number is known by its remainder, in units of the power of two."""
    a, b = z3.Reals("a.remainder b.remainder")
    total = z3.If(a + b < 1, a + b, a + b - 1)
    cut_total, is_whole = z3.Real("cut.remainder"), z3.Bool("is_whole")
    # A cut that loses bits puts its sticky bit above the lowest of them, so a multiple stays one.
    is_cut = z3.Implies(z3.Or(is_whole, total == 0), cut_total == total)
    stays = stays_on_the_grid(a == 0, b == 0, cut_total == 0, is_whole)
    return z3.And(a >= 0, a < 1, b >= 0, b < 1, is_cut, z3.Not(stays))


def counterexamples() -> dict[str, Formula]:
    """For each fact, the real numbers of which it is false."""
    return {"sum-order": _order_fails(), "sum-size": _nearness_fails(), "sum-grid": _grid_fails()}
