"""The references of the row operations against MPFR, and the bounds on sums against real sums."""

import math
from dataclasses import replace
from fractions import Fraction

import gmpy2
import numpy as np
import pytest
from row_kernels import in_lanes, in_turn, largest_first, pairwise

from fpcheck.reference import BadInput, get_format
from fpcheck.reference.rows.allowed import allowed_rows
from fpcheck.reference.rows.balls import SAFETY, Balls
from fpcheck.reference.rows.draws import ROW_KINDS, Drawer, upstream_rows
from fpcheck.reference.rows.exact import exact_rows, is_defined
from fpcheck.reference.rows.internals import usual_internals
from fpcheck.reference.rows.operations import read_row_operation

FLOAT32 = get_format("float32")


def drawer(operation, fmt):
    return Drawer(
        rng=np.random.default_rng(1),
        operation=operation,
        format=fmt,
        low=-fmt.largest,
        high=fmt.largest,
        can_mask=not operation.is_norm,
    )


def by_mpfr(operation, row):
    if operation.is_norm:
        mean = gmpy2.fsum(row) / len(row) if operation.is_centred else 0
        variance = gmpy2.fsum((x - mean) ** 2 for x in row) / len(row)
        root = gmpy2.sqrt(variance + operation.eps)
        return [(x - mean) / root for x in row]
    shifted = [x - max(row) for x in row]
    with gmpy2.context(precision=300):
        terms = [gmpy2.exp(x) for x in shifted]
        total = gmpy2.fsum(terms)
        log_of_total = gmpy2.log(total)
    return [x - log_of_total for x in shifted] if operation.is_log else [t / total for t in terms]


def gradient_by_differences(operation, row, upstream, place):
    """This shares no formula with the backward pass that it checks."""
    step = gmpy2.exp2(-1200 if operation.is_norm else -120)
    moved = [x + step * (index == place) for index, x in enumerate(row)]
    pairs = zip(upstream, by_mpfr(operation, moved), by_mpfr(operation, row), strict=True)
    return gmpy2.fsum(g * (new - old) for g, new, old in pairs if gmpy2.is_finite(old)) / step


def encloses(balls, index, true, slack=0):
    middle, radius = float(balls.middle[index]), float(balls.radius[index])
    if math.isinf(middle):
        return middle == float(true)
    return abs(true - middle) <= radius * SAFETY + slack


@pytest.mark.parametrize("format", ["bfloat16", "float64"])
@pytest.mark.parametrize(
    "text", ["softmax", "log_softmax", "rms_norm", "layer_norm", "layer_norm(x, eps=0)"]
)
def test_the_references_enclose_what_mpfr_gives(text, format):
    operation, fmt = read_row_operation(text), get_format(format)
    draw = drawer(operation, fmt)
    for length in (1, 2, 7):
        x = draw.rows(list(ROW_KINDS), length)
        x = x[is_defined(operation, x)]
        if not len(x):
            continue
        upstream = np.where(np.isinf(x), 0.0, upstream_rows(draw, x.shape, fmt))
        exact = exact_rows(operation, x, upstream)
        with gmpy2.context(precision=4000):
            for index, numbers in enumerate(x):
                row, place = list(map(gmpy2.mpfr, numbers)), index % length
                for column, value in enumerate(by_mpfr(operation, row)):
                    assert encloses(exact.values, (index, column), value, 1e-80), numbers
                slope = gradient_by_differences(operation, row, upstream[index].tolist(), place)
                slack = 1e-30 * (1 + abs(slope))
                assert encloses(exact.gradient, (index, place), slope, slack), numbers


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "rms_norm", "layer_norm"])
def test_the_references_stay_tight_on_the_longest_rows(name):
    operation = read_row_operation(name)
    x = np.random.default_rng(0).standard_normal((1, 16384)) + 100
    exact = exact_rows(operation, x)
    assert exact.values.radius.max() < 2.0**-46 * np.abs(exact.values.middle).max()
    with gmpy2.context(precision=120):
        row = list(map(gmpy2.mpfr, x[0]))
        if not operation.is_norm:
            top = max(row)
            log_of_total = gmpy2.log(gmpy2.fsum(gmpy2.exp(number - top) for number in row))
            first = row[0] - top - log_of_total
            true = first if operation.is_log else gmpy2.exp(first)
        else:
            true = by_mpfr(operation, row)[0]
        assert encloses(exact.values, (0, 0), true)


def test_exp_and_log_keep_to_their_radii():
    rng = np.random.default_rng(0)
    arguments = -np.exp(rng.uniform(-8, 6.6, (2000, 1)))
    totals = 1 + np.exp(rng.uniform(-30, 14, (2000, 1)))
    powers, logs = Balls.exactly(arguments).exp(), Balls.exactly(totals).log()
    with gmpy2.context(precision=120):
        for index in range(len(arguments)):
            assert encloses(powers, (index, 0), gmpy2.exp(arguments[index, 0]))
            assert encloses(logs, (index, 0), gmpy2.log(totals[index, 0]))


@pytest.mark.parametrize("add", [in_turn, in_lanes, largest_first, pairwise])
def test_the_bound_on_a_sum_holds_where_every_addition_rounds_one_way(add):
    internals = usual_internals(FLOAT32, FLOAT32)
    small = np.array([[0.99], [1.01], [2.99], [3.01], [1e-3]]) * 2.0**-24
    terms = np.hstack([np.ones_like(small), np.repeat(small, 500, axis=1)]).astype(np.float32)
    bounds = internals.sum_error(terms.astype(np.float64))
    for row, total, bound in zip(terms.tolist(), add(terms)[:, 0], bounds[:, 0], strict=True):
        assert abs(Fraction(float(total)) - sum(map(Fraction, row))) <= bound


@pytest.mark.parametrize(("name", "number"), [("softmax", 0.0), ("rms_norm", 2.0)])
def test_a_row_whose_sum_is_exact_has_a_small_allowance_at_any_length(name, number):
    operation = read_row_operation(name)
    exact = exact_rows(operation, np.full((1, 16384), number))
    allowed = allowed_rows(operation, exact, usual_internals(FLOAT32, FLOAT32)).values
    assert (allowed.reach < 24 * 2.0**-24 * allowed.exact).all()
    assert not allowed.admits(allowed.exact * 16384 / 16383).any()  # one term is lost


@pytest.mark.parametrize(
    ("name", "format", "row", "right"),
    [
        ("rms_norm", "float16", [1024] + [1] * 15, 4.0),
        ("log_softmax", "float32", [1e8, 1e8], float(np.float32(-0.6931472))),
    ],
)
def test_known_rows_allow_the_right_result_and_not_zero(name, format, row, right):
    operation, fmt = read_row_operation(name), get_format(format)
    exact = exact_rows(operation, np.array([row], dtype=float))
    allowed = allowed_rows(operation, exact, usual_internals(fmt, fmt)).values
    assert allowed.expected[0, 0] == right
    assert allowed.admits(allowed.expected).all()
    assert not allowed.admits(np.zeros((1, len(row)))).any()


def test_a_backward_pass_may_lose_the_cube_of_its_factor_only_by_underflow():
    operation = read_row_operation("layer_norm")
    exact = exact_rows(operation, np.array([[-2e14, 0.0]]), np.array([[0.0, 1.0]]))
    without_the_cube = np.array([[-5e-15, 5e-15]])
    usual = usual_internals(FLOAT32, FLOAT32)
    assert not allowed_rows(operation, exact, usual).gradient.admits(without_the_cube).any()
    flushing = replace(usual, underflows=True)
    assert allowed_rows(operation, exact, flushing).gradient.admits(without_the_cube).all()


def test_operations_are_read_as_calls():
    assert str(read_row_operation("rms_norm")) == "rms_norm(x, eps=1e-06)"
    assert read_row_operation(" layer_norm( x, eps = 1e-5 ) ").eps == 1e-5
    assert read_row_operation("rms_norm(x, 0)").eps == 0
    assert read_row_operation("softmax(x)") == read_row_operation("softmax")


@pytest.mark.parametrize(
    "text",
    ["softmax(x, eps=1)", "softmax(x)*2", "rms_norm(y)", "rms_norm(x, eps=-1)", "rms_norm(x, a=1)"],
)
def test_other_calls_are_refused(text):
    with pytest.raises(BadInput):
        read_row_operation(text)
