"""Lemmas about the construction, and two tempting statements that cannot hold.

docs/construction.md describes the parts that they speak of.
"""

import math
import operator
from collections.abc import Sequence
from functools import cache, reduce
from itertools import pairwise
from typing import NamedTuple

from fpcheck.props.solver import Clauses, Implication, Number, lemma, where
from fpcheck.props.solver.numbers import Truth
from fpcheck.reference import Format, get_activation, input_bound
from fpcheck.reference.constructions.flat_tail.circuit import quench_weight
from fpcheck.reference.constructions.flat_tail.detectors import (
    Threshold,
    plan_threshold,
    signal_level,
)
from fpcheck.reference.constructions.flat_tail.selectors import sign_stages
from fpcheck.reference.constructions.flat_tail.support import operating_points
from fpcheck.reference.constructions.ranges import is_theorem_format


@lemma("transfer", applies=lambda fmt: fmt.emin <= -fmt.mantissa_bits - 2)
def transfer(m: Number, w: Number) -> Clauses:
    """Any m from 1 up to 2 is brought to exactly 1 by at most two products.

    The builder's first weight w is the value nearest 1/m. If m*w is not 1 it is the value below,
    and the builder's second weight is the value above 1.
    """
    fmt = m.format
    in_range = (m >= 1) & (m < 2) & (w >= 0.5) & (w <= 1)
    nearest = abs(m.fma(w, -1)) <= m * 2.0 ** (-fmt.mantissa_bits - 2)
    first = m * w
    reaches = (first == 1) | ((first == fmt.next_down(1)) & (first * fmt.next_up(1) == 1))
    return Clauses(
        {"claim": Implication(in_range & nearest, reaches)},
        {"any-weight": Implication(in_range, reaches)},
    )


@cache
def _threshold_plans(fmt: Format) -> dict[float, Threshold]:
    """The builder's ReLU threshold for each gap between inputs, in ascending order."""
    points = operating_points(get_activation("relu", fmt))
    exponents = range(fmt.emin - fmt.mantissa_bits, fmt.emax - 1 - fmt.mantissa_bits)
    gaps = [2.0**exponent for exponent in exponents]
    plans = {gap: plan_threshold(points, gap, signal_level(points)) for gap in gaps}
    return {gap: plan for gap, plan in plans.items() if plan}


class _Run(NamedTuple):
    """From `gap` on, a parameter is `value`. It halves at each of the next `halvings` gaps."""

    gap: float
    value: float
    halvings: int


def _runs(gaps: Sequence[float], values: Sequence[float]) -> list[_Run]:
    """A parameter's values at ascending gaps. Each run lasts until the next begins."""
    runs = [_Run(gap=gaps[0], value=values[0], halvings=0)]
    for gap, (before, value) in zip(gaps[1:], pairwise(values), strict=True):
        run = runs[-1]
        if 2 * value == before and gap == math.ldexp(run.gap, run.halvings + 1):
            runs[-1] = run._replace(halvings=run.halvings + 1)
        elif value != before:
            runs.append(_Run(gap=gap, value=value, halvings=0))
    return runs


def _value_in_run(run: _Run, gap: Number) -> Number:
    """By bisection, since a run in float64 has up to a thousand gaps."""
    value, reached = gap.constant(run.value), gap.constant(run.gap)
    halvings_left = run.halvings
    while halvings_left:
        step = min((halvings_left + 1) // 2, gap.format.emax)
        further = reached * 2.0**step
        value = where(gap >= further, value * 2.0**-step, value)
        reached = where(gap >= further, further, reached)
        halvings_left -= step
    return value


def _threshold_parameters(gap: Number) -> list[Number]:
    """The fields of the builder's `Threshold` for a symbolic gap."""
    plans = _threshold_plans(gap.format)
    parameters = []
    for values in zip(*plans.values(), strict=True):
        first, *later = _runs(list(plans), values)
        parameter = _value_in_run(first, gap)
        for run in later:
            parameter = where(gap >= run.gap, _value_in_run(run, gap), parameter)
        parameters.append(parameter)
    return parameters


def _gap_above(t: Number) -> Number:
    return where(t < 0, t.next_up(), t).ulp()


class _Threshold(NamedTuple):
    """`backward_factors` are those that a gradient meets on its way from `signal` to x.

    `steps` say what each layer gives, for the solver to prove in turn.
    """

    signal: Number
    backward_factors: list[Number]
    steps: list[Truth]


def _either(condition: Truth, if_true: Truth, if_false: Truth) -> Truth:
    return (condition & if_true) | (~condition & if_false)


def _threshold(x: Number, t: Number) -> _Threshold:
    """The unit that is active for x > t, with the weights that the builder would give t."""
    relu = get_activation("relu", x.format)
    gap = _gap_above(t)
    scale, second_weight, second_bias, third_weight, third_bias = _threshold_parameters(gap)
    first, first_slope = (scale * x + -scale * t).activate(relu)
    second, second_slope = (-second_weight * first + second_bias).activate(relu)
    third, third_slope = (-third_weight * second + third_bias).activate(relu)
    return _Threshold(
        signal=third,
        backward_factors=[
            *(third_slope, -third_weight),
            *(second_slope, -second_weight),
            *(first_slope, scale),
        ],
        steps=[
            _either(x > t, first >= scale * gap, first == 0),
            _either(x > t, second == 0, second == second_bias),
            _either(x > t, (third == third_bias) & (second == 0), third == 0),
        ],
    )


def _multiplied_in_turn(gradient: Number, factors: Sequence[Number]) -> Number:
    return reduce(operator.mul, factors, gradient)


@lemma("relu-detector", applies=is_theorem_format, activation="relu", free="products")
def relu_detector(x: Number, z: Number, y: Number) -> Clauses:
    """The ReLU units that detect the input z fire only at x = z, and pass back no gradient.

    The weights are the builder's, and y is any upstream gradient up to 1 in size.
    """
    relu = get_activation("relu", x.format)
    points = operating_points(relu)
    level = signal_level(points)
    weight = -(quench_weight(points, level, level) or 0.0)
    above, below = _threshold(x, z), _threshold(-x, -z)
    hit, slope = ((above.signal * weight + below.signal * weight) + level).activate(relu)

    via_above = _multiplied_in_turn((y * slope) * weight, above.backward_factors)
    via_below = _multiplied_in_turn((y * slope) * weight, below.backward_factors)
    in_domain = (abs(x) <= input_bound(relu)) & (abs(z) <= input_bound(relu))
    # Each step is proved from the one before, and the second threshold needs nothing of the first.
    steps = [~in_domain | step for step in [*above.steps, True, *below.steps]]
    fires = hit == where(x == z, x.constant(level), 0)
    no_gradient = via_above - via_below == 0
    return Clauses(
        {
            "fires": Implication(in_domain, fires, steps),
            "no-gradient": Implication(in_domain & (abs(y) <= 1), no_gradient, steps),
        },
        {"also-at-the-neighbour": Implication(in_domain & (x == z.next_up()), hit > 0)},
    )


def _whole_sign_circuit(y: Number) -> Number:
    signals = [y]
    for stage in sign_stages(y.format, 1.0, y.format.largest):
        signals = [
            reduce(operator.add, (signals[source] * weight for source, weight in terms))
            for terms in stage
        ]
    return signals[0]


def _digit_is_right(y: Number, p: Number, last_factor: float, signed_unit: Number) -> Truth:
    """The digit of y at scale p is -1, 0 or 1 unit, and if it is the highest, has y's sign."""
    quotient = (y * p) * last_factor
    next_quotient = (y * (p * 0.5)) * last_factor
    digit = quotient + next_quotient * -2.0
    is_small = (digit == 0) | (abs(digit) == y.format.smallest)
    return is_small & ((next_quotient != 0) | (quotient == 0) | (digit == signed_unit))


def _replaces_the_sum(digit: Number, wiper: float) -> Truth:
    """Adding and taking away digit·wiper wipes the sum so far, and then the digit is added."""
    unit = digit.format.smallest
    totals = (((digit * wiper + so_far) + digit * -wiper) + digit for so_far in (unit, 0.0, -unit))
    return reduce(operator.and_, (total == digit for total in totals))


@lemma("sign-circuit", applies=is_theorem_format)
def sign_circuit(y: Number, p: Number) -> Clauses:
    """The sign circuit turns any gradient y into the least subnormal with the sign of y.

    Call that subnormal the unit, and take the activation's slope to be 1. In e4m2 the claim is
    proved of the builder's whole circuit. In any format it follows by induction over the digits of
    y, from the other clauses. With p = 2^-k, a digit is -1, 0 or 1 unit, whether its scale takes
    one product (near) or two (far). The highest digit that is not 0 has the sign of y, and it
    replaces the sum so far (step).
    """
    fmt = y.format
    unit = fmt.smallest
    signed_unit = where(y == 0, y.constant(0), where(y > 0, y.constant(unit), -unit))
    is_scale = p.is_power_of_two() & (p > unit) & (p <= 1)
    wiper = 2.0 ** (fmt.mantissa_bits + 2)
    claims = {
        "near": Implication(is_scale, _digit_is_right(y, p, 1.0, signed_unit)),
        "far": Implication(is_scale, _digit_is_right(y, p, unit, signed_unit)),
        "step": Implication(y != 0, _replaces_the_sum(signed_unit, wiper)),
    }
    if fmt.bits <= 7:
        claims["whole"] = Implication(True, _whole_sign_circuit(y) == signed_unit)
    variants = {"half-the-wiper": Implication(y != 0, _replaces_the_sum(signed_unit, wiper / 2))}
    return Clauses(claims, variants)


@lemma("gradient-move-as-published", counterexample=lambda fmt: {"g0": 0.0, "g1": 1.0})
def gradient_move_as_published(g: Number, w: Number, s: Number) -> Clauses:
    """False: some weights turn any gradient g0 into any other gradient g1.

    None turn 0 into 1. Every step of a backward pass keeps 0 at 0, whatever the weight w and the
    slope s. The statement does hold for g0 ≠ 0: see `transfer`, and the gadgets that use it.
    """
    stays = (g * w + g * s) * s == 0
    return Clauses({"claim": Implication(g == 0, stays)}, {"any-start": Implication(True, stays)})


@lemma(
    "finite-intermediates-as-published",
    applies=lambda fmt: fmt.has_infinity and fmt.exponent_bits >= 5 and fmt.bits <= 10,
    counterexample=lambda fmt: {"x1": 0.0, "x2": fmt.smallest, "x3": 2.0 ** (fmt.emax - 1)},
    activation="sigmoid",
)
def finite_intermediates_as_published(w: Number, b: Number) -> Clauses:
    """False: the theorems' networks can be built so that no intermediate value is infinite.

    Take sigmoid, and three inputs: 0, the least subnormal, and the largest input that the theorems
    allow. Every first-layer unit that tells the first two apart overflows at the third. What does
    hold allows an infinite pre-activation where the activation has a finite limit.
    """
    fmt = w.format
    sigmoid = get_activation("sigmoid", fmt)
    at_zero, _ = (w * 0.0 + b).activate(sigmoid)
    at_smallest, _ = (w * fmt.smallest + b).activate(sigmoid)
    overflows = ~(w * input_bound(sigmoid) + b).is_finite()
    return Clauses(
        {"claim": Implication(at_zero != at_smallest, overflows)},
        {"any-unit": Implication(True, overflows)},
    )


LEMMAS = (
    transfer,
    relu_detector,
    sign_circuit,
    gradient_move_as_published,
    finite_intermediates_as_published,
)
