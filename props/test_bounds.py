"""Each step of the certificate's derivation alone, against exact rationals.

A run seldom errs as much as its bound allows, so a step that is a little too tight would pass the
properties of whole certificates. docs/robustness.md has the steps and the symbols.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from numpy.typing import ArrayLike

from fpcheck.harness import ranges
from fpcheck.harness.claims import Case, Refuted
from fpcheck.harness.for_all import for_all
from fpcheck.props.test_robustness import FORMATS, Row, certifier_for, covered_arithmetics
from fpcheck.reference import Arithmetic, Format, Layer, Network, RoundedActivation, get_format
from fpcheck.reference.arrays import as_floats
from fpcheck.reference.robustness import attacks, binades, layers, upward
from fpcheck.reference.robustness.upward import Bound
from fpcheck.strategies import floats, targets

IN_FLOAT64 = ranges.relu_in(["float64"], most_bits=64)
SIZES = floats("float64", min_value=0)
_ROOT_BITS = 128


def require_above(bound: ArrayLike, exact: Fraction, name: str) -> int:
    """0 if the bound is ∞ or NaN, which claims nothing, and else 1."""
    number = float(as_floats(bound).item())
    if math.isnan(number) or number == math.inf:
        return 0
    if number < exact:
        raise Refuted(f"the bound {number!r} is below {name}", bound=number)
    return 1


def length_of(entries: Iterable[Fraction]) -> Fraction:
    """The Euclidean length, cut to 128 bits or more."""
    square = sum((entry**2 for entry in entries), Fraction(0))
    scaled = square.numerator * square.denominator << 2 * _ROOT_BITS
    return Fraction(math.isqrt(scaled), square.denominator << _ROOT_BITS)


def distance_above(left: Row, right: Row) -> float:
    """A float that is at least the distance between two points, and within two ulps of it."""
    distance = length_of(Fraction(a) - Fraction(b) for a, b in zip(left, right, strict=True))
    if distance > get_format("float64").largest:
        return math.inf
    return math.nextafter(float(distance), math.inf) if distance else 0.0


@for_all(
    "upward-arithmetic",
    over=IN_FLOAT64,
    examples=100,
    sizes=st.lists(SIZES, min_size=4, max_size=4),
    row=st.lists(floats("float64"), min_size=1, max_size=6),
    roundings=st.integers(0, 300),
    bits=st.integers(2, 53),
)
def test_upward_arithmetic(sizes: Row, row: Row, roundings: int, bits: int) -> int:
    """The certifier's own arithmetic errs only to the safe side."""
    fixed, rate, other, radius = sizes
    bound, roundoff = Bound(fixed, rate), Fraction(1, 2**bits)
    exact = Fraction(fixed) + Fraction(rate) * Fraction(radius)
    squares = sum((Fraction(entry) ** 2 for entry in row), Fraction(0))
    with np.errstate(all="ignore"):
        computed = np.dot(row, row)
        steps: dict[str, tuple[ArrayLike, Fraction]] = {
            "a bound at a radius": (bound.at(radius), exact),
            "a sum": ((bound + other).at(radius), exact + Fraction(other)),
            "a product": ((bound * other).at(radius), exact * Fraction(other)),
            "a sum of products": (upward.above_sum(computed, len(row)), squares),
            "a length": (upward.row_norms(as_floats(row)), length_of(map(Fraction, row))),
            "γ": (upward.gamma(roundings, float(roundoff)), (1 + roundoff) ** roundings - 1),
            "a fraction": (upward.float_above(exact), exact),
            "a negated fraction": (-upward.float_below(-exact), exact),
        }
        reach = float(bound.radius_below(other))
    if reach >= 0 and not Fraction(fixed) + Fraction(rate) * Fraction(reach) < other:
        raise Refuted(f"at the radius {reach!r} the bound is not under {other!r}", radius=reach)
    return sum(require_above(*pair, name) for name, pair in steps.items())


@for_all(
    "ball-membership",
    over=IN_FLOAT64,
    examples=30,
    centre=st.lists(floats("float64", min_value=-8, max_value=8), min_size=3, max_size=3),
    point=st.lists(floats("float64", min_value=-8, max_value=8), min_size=3, max_size=3),
)
def test_ball_membership(centre: Row, point: Row) -> int:
    """An attack takes a point to be in a ball just if it is, even within ulps of the surface."""
    above = distance_above(centre, point)
    below = max(above - 4 * math.ulp(above), 0.0)
    for radius, expected in ((above, True), (below, above == 0)):
        if attacks._is_within(as_floats(point), as_floats(centre), radius) != expected:
            raise Refuted(f"the point is put on the wrong side of the radius {radius!r}")
    return 2


def floor_of(number: float) -> Fraction:
    """The largest power of two that is at most ReLU of the number, or 0."""
    return Fraction(2) ** (math.frexp(number)[1] - 1) if number > 0 else Fraction(0)


@st.composite
def sums_that_change_binade(draw: st.DrawFn) -> Case:
    """Each sum stays where it was measured, or goes just to a power of two above."""
    centre = draw(st.lists(floats("float64", min_value=-1, max_value=8), min_size=1, max_size=4))
    binades_up = st.sampled_from([0, 1, 1, 1, 2])
    moved = []
    for entry in centre:
        steps = draw(binades_up)
        moved.append(float(floor_of(abs(entry))) * 2**steps if steps else entry)
    return {"centre": centre, "moved": moved}


@for_all(
    "whole-ulps",
    over=IN_FLOAT64,
    examples=100,
    cases=sums_that_change_binade(),
    fixed_share=st.sampled_from([0.0, 0.5, 1.0]),
    room=st.sampled_from([1.0, 1.5, 8.0]),
)
def test_whole_ulps(centre: Row, moved: Row, fixed_share: float, room: float) -> int:
    """The floors of any sums near the measured ones are no longer than their bound.

    `fixed_share` of the distance does not grow with the radius, and the bound is asked to hold up
    to `room` times the radius.
    """
    distance = distance_above(centre, moved)
    fixed = distance * fixed_share
    radius = distance - fixed
    with np.errstate(all="ignore"):
        within = Bound(np.array([[fixed]]), np.array([[1.0]]))
        bound = binades.floor_length(as_floats([centre]), within, np.array([[radius * room]]))
    return require_above(bound.at(radius), length_of(map(floor_of, moved)), "the floors' length")


class ExactSizes(NamedTuple):
    """Of one sum, or their lengths over a layer. `runs.Sizes` bounds the same."""

    bulk: Fraction
    products: Fraction
    result: Fraction
    flushable: Fraction


def exact_sizes(fmt: Format, weights: Row, bias: float, z: Row) -> ExactSizes:
    pairs = [*zip(weights, z, strict=True), (bias, 1.0)]
    terms = [Fraction(a) * Fraction(b) for a, b in pairs]
    has_subnormal = [min(abs(a), abs(b)) < 2.0**fmt.emin for a, b in pairs[:-1]]
    has_subnormal.append(abs(bias) < 2.0**fmt.emin)
    zero = Fraction(0)
    return ExactSizes(
        bulk=max(sum((max(sign * term, zero) for term in terms), zero) for sign in (1, -1)),
        products=sum(terms[:-1], zero),
        result=sum(terms, zero),
        flushable=sum((abs(t) for t, lost in zip(terms, has_subnormal, strict=True) if lost), zero),
    )


def stated_error(
    fmt: Format, arithmetic: Arithmetic, terms: int, sizes: ExactSizes, root: Fraction
) -> Fraction:
    """The error of a stored sum, by the formulas of the derivation."""
    accumulator, flushes = arithmetic.accumulator_for(fmt), bool(arithmetic.flushes_subnormals)

    def roundoff(of: Format) -> Fraction:
        return Fraction(1, 2 ** (of.mantissa_bits + 1))

    def underflow(of: Format) -> Fraction:
        return root * (Fraction(2) ** of.emin if flushes else Fraction(of.smallest) / 2)

    gamma = (1 + roundoff(accumulator)) ** (terms + 2) - 1
    error = gamma * sizes.bulk + (2 * terms + 1) * underflow(accumulator) * (1 + gamma)
    if flushes:
        error += sizes.flushable
    if accumulator == fmt:
        return error
    if arithmetic.bias == "after-rounding":
        error += (abs(sizes.products) + error) * roundoff(fmt) + underflow(fmt)
    return error + (abs(sizes.result) + error) * roundoff(fmt) + underflow(fmt)


@st.composite
def layers_with_two_inputs(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """One layer, where it is measured, and where it is run. Some are all subnormal or all small."""
    fmt, inputs = activation.format, draw(st.integers(1, 3))
    bounds = st.sampled_from([2.0, 2.0, 2.0**fmt.emin, math.inf])
    weights = draw(targets(fmt, (2, inputs), bound=draw(bounds)))
    bias = draw(targets(fmt, 2, bound=draw(bounds)))
    points = targets(fmt, inputs, bound=draw(bounds))
    centre = draw(points)
    z = draw(st.just(centre) | points)
    network = Network(activation, [Layer.from_dense(weights, bias)])
    return {"network": network, "x": centre.tolist(), "z": z.tolist()}


@for_all(
    "layer-error",
    over=ranges.relu_in(FORMATS, most_bits=64),
    examples=30,
    cases=layers_with_two_inputs,
    arithmetic=covered_arithmetics,
)
def test_layer_error(network: Network, arithmetic: Arithmetic, x: Row, z: Row) -> int:
    """From a layer measured at one input, the bounds on its sizes and its error hold at another.

    They are at least what the derivation gives for the exact sizes there: unit by unit, as for
    logits, and as one length, as for a hidden layer.
    """
    certifier, fmt = certifier_for(network, arithmetic), network.format
    runs, (layer,), radius = certifier.runs, certifier.layers, distance_above(x, z)
    with np.errstate(all="ignore"):
        measured, spread = layers.measure(layer, as_floats([x])), Bound(0.0, 1.0)
        sizes = layers.unit_sizes(runs, layer, measured, spread)
        bounds = {name: getattr(sizes, name).at(radius) for name in ExactSizes._fields}
        bounds["error"] = runs.error(layer.terms, sizes).at(radius)
        hidden_error = layers.hidden_error(runs, layer, measured, spread, None).at(radius)
    if not runs.flushes:
        del bounds["flushable"]

    terms, compared = int(np.count_nonzero(layer.weights, axis=1).max()), 0
    units: list[ExactSizes] = []
    for unit, (weights, bias) in enumerate(
        zip(layer.weights.tolist(), layer.bias.tolist(), strict=True)
    ):
        exact = exact_sizes(fmt, weights, bias, z)
        error = stated_error(fmt, arithmetic, terms, exact, Fraction(1))
        for name, bound in bounds.items():
            size = error if name == "error" else abs(getattr(exact, name))
            compared += require_above(bound[0, unit], size, f"the {name} of unit {unit}")
        if np.isfinite(measured.pre[0, unit]):
            lost = exact_sizes(fmt, weights, bias, x).result - Fraction(measured.pre[0, unit])
            compared += require_above(measured.error[0, unit], abs(lost), "float64's own error")
        units.append(exact._replace(result=max(exact.result, Fraction(0))))
    lengths = ExactSizes(*map(length_of, zip(*units, strict=True)))
    root = length_of([Fraction(1)] * len(units))
    error = stated_error(fmt, arithmetic, terms, lengths, root)
    return compared + require_above(hidden_error, error, "the error of a hidden layer")
