"""Lemmas about the construction, and two tempting statements that cannot hold."""

import operator
from functools import cache, reduce

from fpcheck.props.solver import Clauses, Implication, Number, lemma, where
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
    """Any mantissa m reaches 1 in at most two products.

    The builder's first weight w is the value nearest 1/m. If m⊗w is not 1 it is the value below,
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
    """The builder's ReLU threshold for each gap that occurs in X, ascending."""
    points = operating_points(get_activation("relu", fmt))
    exponents = range(fmt.emin - fmt.mantissa_bits, fmt.emax - 1 - fmt.mantissa_bits)
    plans = {2.0**k: plan_threshold(points, 2.0**k, signal_level(points)) for k in exponents}
    return {gap: plan for gap, plan in plans.items() if plan}


def _threshold(x: Number, t: Number) -> tuple[Number, list[Number]]:
    """The unit that is live for x > t, with the weights that the builder would give t.

    Also returns the factors that a gradient meets on its way from that unit to x.
    """
    relu, gap = get_activation("relu", x.format), t.next_up() - t
    chosen: list[Number] = []
    previous = None
    for least_gap, plan in _threshold_plans(x.format).items():
        if previous is None:
            chosen = [x.constant(it) for it in plan]
        else:
            wider = gap >= least_gap
            changes = zip(plan, previous, chosen, strict=True)
            chosen = [
                it if new == old else where(wider, x.constant(new), it) for new, old, it in changes
            ]
        previous = plan
    scale, second, second_bias, third, third_bias = chosen
    factors: list[Number] = []
    for weight, bias in ((scale, -scale * t), (-second, second_bias), (-third, third_bias)):
        x, slope = (weight * x + bias).activate(relu)
        factors = [slope, weight, *factors]
    return x, factors


@lemma("relu-detector", applies=is_theorem_format, activation="relu", reach=23)
def relu_detector(x: Number, z: Number, y: Number) -> Clauses:
    """The builder's ReLU detector for z fires at x = z only, and passes no gradient |y| ≤ 1."""
    relu = get_activation("relu", x.format)
    points = operating_points(relu)
    level = signal_level(points)
    weight = -(quench_weight(points, level, level) or 0.0)
    (above, upward), (below, downward) = _threshold(x, z), _threshold(-x, -z)
    hit, slope = ((above * weight + below * weight) + level).activate(relu)

    gradients = []
    for factors in (upward, downward):
        gradient = (y * slope) * weight
        for factor in factors:
            gradient = gradient * factor
        gradients.append(gradient)
    in_domain = (abs(x) <= input_bound(relu)) & (abs(z) <= input_bound(relu))
    fires = hit == where(x == z, x.constant(level), 0)
    return Clauses(
        {
            "fires": Implication(in_domain, fires),
            "no-gradient": Implication(in_domain & (abs(y) <= 1), gradients[0] - gradients[1] == 0),
        },
        {"also-at-the-neighbour": Implication(in_domain & (x == z.next_up()), hit > 0)},
    )


def _whole_circuit(y: Number) -> Number:
    signals = [y]
    for stage in sign_stages(y.format, 1.0, y.format.largest):
        signals = [reduce(operator.add, (signals[k] * w for k, w in node)) for node in stage]
    return signals[0]


@lemma("sign-circuit", applies=is_theorem_format)
def sign_circuit(y: Number, p: Number) -> Clauses:
    """The backward sign circuit gives sign(y)·ω, at a slope of 1.

    In e4m2 that is proved of the builder's whole circuit. In any format it follows by
    induction over the digits, from the other clauses. With p = 2^-k, a digit is -ω, 0 or ω whether
    its scale takes one product or two; the last that is not 0 is sign(y)·ω; and it replaces the
    sum so far.
    """
    fmt, least = y.format, y.format.smallest
    sign = where(y == 0, y.constant(0), where(y > 0, y.constant(least), -least))
    is_scale = p.is_power_of_two() & (p > least) & (p <= 1)
    clauses = {}
    for name, last in (("near", 1.0), ("far", least)):
        q, above = (y * p) * last, (y * (p * 0.5)) * last
        digit = q + above * -2.0
        is_small = (digit == 0) | (abs(digit) == least)
        clauses[name] = Implication(
            is_scale, is_small & ((above != 0) | (q == 0) | (digit == sign))
        )

    def replaces(wiper: float) -> Implication:
        totals = (((sign * wiper + it) + sign * -wiper) + sign for it in (least, 0.0, -least))
        return Implication(y != 0, reduce(operator.and_, (it == sign for it in totals)))

    clauses["step"] = replaces(2.0 ** (fmt.mantissa_bits + 2))
    if fmt.bits <= 7:
        clauses["whole"] = Implication(True, _whole_circuit(y) == sign)
    return Clauses(clauses, {"half-the-wiper": replaces(2.0 ** (fmt.mantissa_bits + 1))})


@lemma("gradient-move-as-published", counterexample=lambda fmt: {"g0": 0.0, "g1": 1.0})
def gradient_move_as_published(g: Number, w: Number, s: Number) -> Clauses:
    """A gradient can be moved from any g₀ to any g₁. Not from 0 to 1.

    Every step of a backward pass keeps 0 at 0, whatever the weight w and the slope s. The corrected
    statement is for g₀ ≠ 0: `transfer`, and the transfer and carrier gadgets.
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
    """No intermediate of a theorem network is infinite. Not for sigmoid on x = 0, ω and Mσ.

    Every first-layer unit that tells 0 from ω overflows at Mσ. The corrected statement allows an
    infinite pre-activation where σ has a finite limit.
    """
    fmt = w.format
    sigmoid = get_activation("sigmoid", fmt)
    at_zero, at_least = ((w * x + b).activate(sigmoid)[0] for x in (0.0, fmt.smallest))
    overflows = ~(w * input_bound(sigmoid) + b).is_finite()
    return Clauses(
        {"claim": Implication(at_zero != at_least, overflows)},
        {"any-unit": Implication(True, overflows)},
    )
