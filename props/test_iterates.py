"""The laws of repeating one map f on floats. docs/iterates.md defines them.

They are checked by plain stepping, which shares nothing with how `fpcheck iterate` finds them.
"""

import math
from collections import Counter
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.harness import ranges
from fpcheck.harness.assertions import require_rows
from fpcheck.harness.claims import Case, Refuted
from fpcheck.harness.for_all import for_all
from fpcheck.reference import Format, Layer, Network, RoundedActivation
from fpcheck.reference.arithmetic import exact
from fpcheck.reference.arrays import Floats, Integers, same_bits
from fpcheck.reference.iterates.deep import deep_iterate
from fpcheck.reference.iterates.maps import get_map
from fpcheck.reference.iterates.shortcuts import fit_or_refute

TINY_FORMATS = ranges.relu_in(("e4m3", "e5m2", "e4m3fn", "e4m5"), most_bits=10)
FORMULAS = ("{}*x*({} - x)", "x*x + {}*x + {}", "max({}*x + {}, 0)", "{}/x - {}", "{}*sin(x) + {}")


@st.composite
def intervals(draw: st.DrawFn, fmt: Format, most_values: int) -> tuple[float, float]:
    low = draw(strategies.floats_within(fmt, 2.0))
    last = min(fmt.ordinal(low) + draw(st.integers(0, most_values - 1)), fmt.largest_ordinal)
    return low, fmt.from_ordinal(last)


@st.composite
def maps_on_a_box(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """A formula, or a weight-tied network in one or two dimensions."""
    fmt, dimensions = activation.format, draw(st.integers(0, 2))
    source: str | Network
    if dimensions:
        shapes = (2, dimensions), (2,), (dimensions, 2), (dimensions,)
        parts = [draw(strategies.targets(fmt, shape, bound=2.0)) for shape in shapes]
        source = Network(activation, [Layer.from_dense(*parts[:2]), Layer.from_dense(*parts[2:])])
    else:
        constants = [draw(st.integers(-32, 32)) / 8 for _ in range(2)]
        source = draw(st.sampled_from(FORMULAS)).format(*constants)
    low, high = draw(intervals(fmt, most_values=16 if dimensions == 2 else 200))
    return {"source": source, "low": low, "high": high}


class Graph(NamedTuple):
    """Every state that some orbit reaches, and the number of the state after each."""

    states: Floats
    successor: Integers


def step_until_closed(source: str | Network, fmt: Format, starts: Floats) -> Graph:
    f = get_map(source, fmt)
    states = list(starts)
    number_of = {state.tobytes(): number for number, state in enumerate(states)}
    successor: list[int] = []
    while len(successor) < len(states):
        for image in f(np.array(states[len(successor) :])):
            if image.tobytes() not in number_of:
                number_of[image.tobytes()] = len(states)
                states.append(image)
            successor.append(number_of[image.tobytes()])
    return Graph(np.array(states), np.array(successor))


def tail_and_periodic_states(successor: Integers) -> tuple[int, set[int]]:
    """Each step shrinks the set of states, until only those on cycles are left."""
    tail, left = 0, set(range(len(successor)))
    while True:
        image = {int(successor[state]) for state in left}
        if image == left:
            return tail, left
        tail, left = tail + 1, image


def cycles_by_length(successor: Integers, periodic: set[int]) -> Counter[int]:
    cycles: Counter[int] = Counter()
    unseen = set(periodic)
    while unseen:
        state, length = min(unseen), 0
        while state in unseen:
            unseen.remove(state)
            state, length = int(successor[state]), length + 1
        cycles[length] += 1
    return cycles


def power_of(successor: Integers, exponent: int) -> Integers:
    """By squaring and multiplying."""
    power = np.arange(len(successor))
    for bit in f"{exponent:b}":
        power = power[power]
        if bit == "1":
            power = successor[power]
    return power


def is_idempotent(mapping: Integers) -> bool:
    return np.array_equal(mapping[mapping], mapping)


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Refuted(otherwise)


@for_all("deep-iterate", over=TINY_FORMATS, examples=30, cases=maps_on_a_box)
def test_deep_iterate(source: str | Network, fmt: Format, low: float, high: float) -> int:
    """Among the deep powers of a map on floats, exactly one is idempotent, and we find it.

    With tail T and period P, those are f^T to f^(T+P-1), and that one is e = f^N. It commutes with
    f, its image is the periodic states, and f∘e = e only when P = 1.
    """
    found = deep_iterate(get_map(source, fmt), low, high)
    states, f = step_until_closed(source, fmt, found.states)
    tail, periodic = tail_and_periodic_states(f)
    cycles = cycles_by_length(f, periodic)
    outside = len(states) - len(found.states)
    require(
        (tail, cycles, outside) == (found.tail, found.cycles, found.outside),
        "the tail, the cycles or the states outside are wrong",
    )

    period, least = math.lcm(*cycles), max(tail, 1)
    require(
        found.power % period == 0 and least <= found.power < least + period,
        "N is not the least positive multiple of P from T",
    )
    e = power_of(f, found.power)
    require(is_idempotent(e), "e is not idempotent")
    for exponent in range(tail, tail + min(period, 64)):
        other = power_of(f, exponent)
        require(
            np.array_equal(other, e) or not is_idempotent(other),
            "another deep iterate is idempotent",
        )
    require(np.array_equal(e[f], f[e]), "e does not commute with f")
    require(set(e.tolist()) == periodic, "the image of e is not the periodic states")
    require(np.array_equal(f[e], e) == (period == 1), "f∘e = e is not the same as P = 1")

    limits = states[e[: len(found.states)]]
    agree = same_bits(found.limits, limits)
    return require_rows(
        agree, "a limit is not f^N", x=found.states, got=found.limits, expected=limits
    )


@st.composite
def contractions(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    fmt = activation.format
    slope = draw(strategies.floats_within(fmt, fmt.next_down(1.0)))
    offset = draw(strategies.floats_within(fmt, 2 * (1 - max(slope, 0))))
    return {"slope": slope, "offset": offset, "bound": 4.0}


@for_all("contraction", over=TINY_FORMATS, examples=20, cases=contractions)
def test_contraction(fmt: Format, slope: float, offset: float, bound: float) -> int:
    """If a real map contracts by q and a float step errs by at most b, every orbit ends within
    b/(1 - q) of the real fixed point.

    The map is max(slope·x + offset, 0), on a range [0, bound] that it keeps.
    """

    def step_error(x: float) -> Fraction:
        in_floats = max(exact.add(fmt, exact.multiply(fmt, slope, x), offset), 0)
        in_reals = max(Fraction(slope) * Fraction(x) + Fraction(offset), Fraction(0))
        return abs(Fraction(in_floats) - in_reals)

    found = deep_iterate(get_map(f"max({slope!r}*x + {offset!r}, 0)", fmt), 0, bound)
    states, limits = found.states[:, 0].tolist(), found.limits[:, 0].tolist()
    fixed_point = max(Fraction(offset) / (1 - Fraction(slope)), Fraction(0))
    reach = max(map(step_error, states)) / (1 - abs(Fraction(slope)))
    is_near = [abs(Fraction(limit) - fixed_point) <= reach for limit in limits]
    return require_rows(
        is_near, f"an orbit ends further than {float(reach)!r}", x=states, got=limits
    )


@st.composite
def tables_to_fit(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    fmt = activation.format
    x = fmt.values(*draw(intervals(fmt, most_values=40)))
    smooth = fmt.round(x * x / (1 + x * x))
    y = draw(st.just(smooth) | strategies.targets(fmt, len(x), bound=2.0))
    return {"x": x.tolist(), "y": y.tolist()}


def forbids_a_fit(witness: dict[float, float], tolerance: float) -> bool:
    """The divided difference on n + 2 points takes every polynomial of degree n to 0."""
    points = [Fraction(point) for point in witness]
    weights = [
        Fraction(1) / math.prod(point - other for other in points if other != point)
        for point in points
    ]
    values = map(Fraction, witness.values())
    difference = sum(weight * value for weight, value in zip(weights, values, strict=True))
    most = Fraction(tolerance) * sum(abs(weight) for weight in weights)
    return not -most <= difference <= most


@for_all(
    "polynomial-shortcut",
    over=TINY_FORMATS,
    examples=25,
    cases=tables_to_fit,
    tolerance=st.integers(0, 12).map(lambda bits: 2.0**-bits),
    degree=st.integers(0, 5),
)
def test_polynomial_shortcut(x: list[float], y: list[float], degree: int, tolerance: float) -> int:
    """A polynomial that is said to fit a table does, and a witness that none fits forbids all."""
    found = fit_or_refute(np.array(x), np.array(y), degree, Fraction(tolerance))
    if found.verdict == "unknown":
        return 0

    def fit_at(point: float) -> Fraction:
        scaled = (Fraction(point) - Fraction(found.centre)) / Fraction(found.scale)
        terms = (
            Fraction(factor) * scaled**power for power, factor in enumerate(found.coefficients)
        )
        return sum(terms, Fraction(0))

    table = dict(zip(x, y, strict=True))
    if found.verdict == "exhausted" and len(found.coefficients) <= degree + 1:
        allowed = min(tolerance, found.error)
        is_near = [abs(fit_at(point) - Fraction(table[point])) <= allowed for point in x]
        return require_rows(is_near, "the fit is off", x=x, expected=y)
    witness = {point: table[point] for point in found.witness}
    if len(witness) != degree + 2 or not forbids_a_fit(witness, tolerance):
        raise Refuted("the witness forbids no polynomial", x=found.witness)
    return len(witness)
