"""On drawn formulas, the fast enclosures agree with the slow ones."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fpcheck.reference import (
    get_format,
)
from fpcheck.reference.activations.definitions import define, define_in_x_and_y
from fpcheck.reference.activations.enclosures import Rounding
from fpcheck.reference.activations.expressions import SLOPES
from fpcheck.reference.activations.intervals import round_ranges
from fpcheck.reference.activations.many_points import Quantity, round_many, round_many_infinite
from fpcheck.reference.activations.pointwise import Status, round_at, slope_at, value_at
from fpcheck.reference.arithmetic.modes import ROUNDING_MODES


def formulas(*more_leaves):
    def grow(inner):
        functions = st.sampled_from(sorted({*SLOPES, "abs", "-"} - {"reciprocal"}))
        return (
            st.builds("{}({})".format, functions, inner)
            | st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner)
            | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner)
        )

    leaves = ["x", "x", "(-x)", "x^2", "1", "0.1", "3", "pi", "exp(x)", "exp(-x)", "erfc(x)"]
    return st.recursive(st.sampled_from([*leaves, *more_leaves]), grow, max_leaves=6)


@settings(max_examples=400)
@given(formulas(), st.sampled_from(["e5m2", "bfloat16", "float32", "e10m30"]), st.integers(0, 99))
def test_what_intervals_settle_is_what_balls_settle(formula, name, seed):
    definition, fmt, rng = define(formula), get_format(name), np.random.default_rng(seed)
    anywhere = fmt.from_ordinals(rng.integers(-fmt.largest_ordinal, fmt.largest_ordinal, 8))
    x = fmt.round([*anywhere, *rng.normal(0, 1, 6), *rng.normal(0, 15, 6), *rng.normal(0, 300, 6)])
    fast = round_ranges((definition.value, definition.slope), x, x, fmt).T
    for point, by_intervals in zip(x.tolist(), fast.tolist(), strict=True):
        for got, entry in zip(by_intervals, round_at(definition, point, fmt, 1024), strict=True):
            if not math.isnan(got) and entry.status != Status.UNKNOWN:
                assert got == entry.number, point
            if entry.status == Status.UNDEFINED:
                break  # a slope counts only where there is a value


@settings(max_examples=80)
@given(
    formulas("y", "y", "(x*y)", "(x - y)", "(y/3)"),
    st.sampled_from(["e4m3fn", "e5m2", "bfloat16", "float32", "float64"]),
    st.sampled_from(ROUNDING_MODES),
    st.integers(0, 99),
)
def test_what_arrays_of_pairs_settle_is_what_balls_settle(formula, name, mode, seed):
    definition, fmt, rng = define_in_x_and_y(formula), get_format(name), np.random.default_rng(seed)
    rounding = Rounding(fmt, mode)
    anywhere = fmt.from_ordinals(rng.integers(-fmt.largest_ordinal, fmt.largest_ordinal, 4))
    ordinary = rng.normal(size=6) * [1e-7, 1e-3, 1, 1, 15, 100]
    x, y = rng.choice(fmt.round([*anywhere, *ordinary, 0, 1, -3]), (2, 16)) + 0.0
    values = round_many(Quantity(definition.value), x, y, rounding)
    slopes = round_many(Quantity(definition.value, definition.slope), x, y, rounding)
    x[:2], y[1:3] = rng.choice([-np.inf, np.inf], (2, 2))
    for found, derived in ((values, None), (slopes, definition.slope)):
        quantity = Quantity(definition.value, derived)
        found.put(np.arange(3), round_many_infinite(quantity, x[:3], y[:3], rounding))
    for place, point in enumerate(zip(x.tolist(), y.tolist(), strict=True)):
        value = value_at(definition, *point, rounding, 1024)
        slope = slope_at(definition, *point, rounding, 1024, side=None)
        for fast, slow in ((values, value), (slopes, slope)):
            if np.isinf(point).any() and slow.status == Status.UNDEFINED:
                continue  # it also stands for a limit that balls could not show
            if Status.UNKNOWN not in (fast.status[place], slow.status):
                assert fast.status[place] == slow.status, point
                assert np.array_equal(fast.numbers[place], slow.number, equal_nan=True), point
