"""The contract of each gadget of the flat-tail construction, checked alone on the engine.

docs/construction.md explains the gadgets, and docs/glossary.md their words.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from fpcheck.harness import ranges
from fpcheck.harness.assertions import require_rows, require_table
from fpcheck.harness.checks import Cell, Range
from fpcheck.harness.claims import Case, Refuted
from fpcheck.harness.for_all import for_all
from fpcheck.harness.scope import Scope
from fpcheck.reference import (
    Layer,
    Network,
    RoundedActivation,
    evaluate,
    forward,
    input_bound,
    upstream_bound,
)
from fpcheck.reference.arithmetic.operations import multiply
from fpcheck.reference.arrays import Floats, as_floats
from fpcheck.reference.constructions import weights
from fpcheck.reference.constructions.flat_tail import gradients, losses, selectors
from fpcheck.reference.constructions.flat_tail.circuit import Circuit, quench_weight, twinned
from fpcheck.reference.constructions.flat_tail.detectors import Detectors
from fpcheck.reference.constructions.flat_tail.support import operating_points, orientation
from fpcheck.reference.constructions.wiring import Wiring
from fpcheck.strategies import floats, floats_within, grids

EXAMPLES = 60
SIGNS = st.sampled_from([1, -1])


def upright(over: Range) -> Range:
    """The gadgets are built on the mirror image of σ that rises from a flat tail."""

    def mirrored(activation: RoundedActivation) -> RoundedActivation:
        return orientation(activation).image()

    def cells(scope: Scope) -> list[Cell]:
        with_a_flat_tail = ranges.without_latched(over(scope), scope)
        return [replace(cell, subject=cell.subject.map(mirrored)) for cell in with_a_flat_tail]

    return cells


UPRIGHT_ACTIVATIONS = ranges.favoured(upright(ranges.each_theorem_format), 8)


def inputs(activation: RoundedActivation) -> st.SearchStrategy[float]:
    return floats_within(activation.format, input_bound(activation))


def upstream_sizes(activation: RoundedActivation) -> st.SearchStrategy[float]:
    fmt = activation.format
    return floats(fmt, min_value=fmt.smallest, max_value=upstream_bound(activation))


def up_to_unit(circuit: Wiring, layer: int, unit: int) -> Network:
    """The circuit up to a hidden unit, with that unit's value as the output."""
    network = circuit.network()
    tap = Layer(network.layers[layer - 1].outputs, [0, 1], [unit], [1.0], [0.0])
    return Network(network.activation, [*network.layers[:layer], tap])


def lowest(activation: RoundedActivation) -> float:
    """-∞, or -Ω in a format that saturates."""
    return -activation.format.overflow


def around(activation: RoundedActivation, centre: float, others: Sequence[float]) -> Floats:
    """A column of `centre`, its neighbours, the ends of the domain, and `others`."""
    fmt, bound = activation.format, input_bound(activation)
    near = fmt.next_down(centre), fmt.next_up(centre)
    return np.clip([centre, *near, bound, -bound, *others], -bound, bound)[:, None]


@for_all(
    "gadget-flat-tail",
    over=UPRIGHT_ACTIVATIONS,
    examples=EXAMPLES,
    x=lambda activation: st.lists(floats(activation.format), max_size=12),
)
def test_flat_tail(activation: RoundedActivation, x: Sequence[float] | Floats) -> int:
    """The activation is constant far to the left, stays low up to 0, and then rises.

    The construction reads that shape off a few samples. This checks it between them.
    """
    points, fmt = operating_points(activation), activation.format
    x = np.union1d(x, [points.dead, fmt.next_down(points.dead), lowest(activation), 0.0])
    value, slope = activation.value_and_derivative(x)
    is_dead = (value == points.rest) & (slope == 0)
    require_rows(is_dead | (x > points.dead), "not dead", x=x, value=value, slope=slope)
    is_low = (points.floor <= value) & (value <= activation.value(0.0))
    require_rows(is_low | (x > 0), "outside [floor, σ(0)]", x=x, value=value)
    is_rising = np.append(value[:-1] <= value[1:], True)
    return require_rows(is_rising | (x < 0), "σ falls after", x=x, value=value)


@st.composite
def twins_that_do_not_overflow(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    fmt, z = activation.format, draw(inputs(activation))
    value, slope = activation.at(z)
    weight = draw(floats_within(fmt, weights.largest_weight(fmt, value)))
    y = draw(floats_within(fmt, weights.largest_weight(fmt, weight) / 2 / max(1, abs(slope))))
    return {"z": z, "weight": weight, "bias": draw(floats(fmt)), "y": y}


@for_all(
    "gadget-twin", over=UPRIGHT_ACTIVATIONS, examples=EXAMPLES, cases=twins_that_do_not_overflow
)
def test_twin(activation: RoundedActivation, z: float, weight: float, bias: float, y: float) -> int:
    """At one input, a unit and a constant copy of it cancel in value, and the gradient passes."""
    circuit = Circuit(operating_points(activation), 1, 2)
    unit = circuit.unit(1, [(0, 1.0)], 0.0)
    circuit.unit(2, twinned(unit, circuit.constant_twin(1, z), weight), bias)
    fmt = activation.format
    gradient = multiply(fmt, multiply(fmt, y, weight), activation.derivative(z))
    return require_table(circuit.network(), [[z]], y, bias, gradient)


@st.composite
def gate_inputs(draw: st.DrawFn, activation: RoundedActivation) -> list[list[float]]:
    """A row that is all in the flat tail, and the same with up to three entries of at least 1."""
    fmt = activation.format
    dead = floats(fmt, max_value=operating_points(activation).dead)
    live = floats(fmt, min_value=1, max_value=input_bound(activation))
    width = draw(st.integers(1, 16))
    all_dead = [draw(dead) for _ in range(width)]
    raised = draw(st.dictionaries(st.integers(0, width - 1), live, min_size=1, max_size=3))
    return [all_dead, [raised.get(place, value) for place, value in enumerate(all_dead)]]


@for_all(
    "gadget-nor",
    over=UPRIGHT_ACTIVATIONS,
    examples=EXAMPLES,
    x=gate_inputs,
    bias=lambda activation: floats(activation.format, min_value=0, max_value=4),
)
def test_nor(activation: RoundedActivation, x: Sequence[Sequence[float]], bias: float) -> int:
    """A NOR gate is on exactly when all its inputs are off, and passes no gradient.

    On is σ(bias), and off is the value in the flat tail. Each x is in that tail or at least 1.
    """
    rows = as_floats(x)
    circuit = Circuit(operating_points(activation), rows.shape[1], 3)
    live = float(activation.value(1.0))
    signals = [circuit.signal(1, [(column, 1.0)], 0.0, live) for column in range(circuit.inputs)]
    network = up_to_unit(circuit, 2, circuit.nor(signals, bias).unit)
    has_live_input = (rows >= 1).any(axis=1)
    expected = activation.value(np.where(has_live_input, lowest(activation), bias))
    if quench_weight(circuit.points, circuit.points.rest, bias) is not None:
        raise Refuted("a gate is planned for an input that is the same live as dead", bias=bias)
    return require_table(network, rows, 1.0, expected, 0)


@for_all(
    "gadget-threshold",
    over=UPRIGHT_ACTIVATIONS,
    examples=EXAMPLES,
    sign=SIGNS,
    z=inputs,
    depth=st.sampled_from([7, 8]),
    x=lambda activation: st.lists(inputs(activation), max_size=6),
)
def test_threshold(
    activation: RoundedActivation, sign: int, z: float, depth: int, x: Sequence[float]
) -> int:
    """A threshold is on for every input on one side of a point, and else off with no gradient."""
    detectors = Detectors(Circuit(operating_points(activation), 1, depth))
    signal = detectors.threshold(0, sign, sign * z, detectors.layer)
    column = around(activation, z, x)
    network = up_to_unit(detectors.circuit, signal.layer, signal.unit)
    value, gradient = evaluate(network, column, np.ones_like(column))
    is_off = (value == activation.value(lowest(activation))) & (gradient == 0)
    is_on = (value >= signal.live) & np.isfinite(value) & (signal.live > activation.value(0.0))
    holds = np.where(sign * column > sign * z, is_on, is_off)
    return require_rows(holds, "on the wrong side", x=column, value=value, gradient=gradient)


@st.composite
def shuffled_grids(draw: st.DrawFn, activation: RoundedActivation) -> list[list[float]]:
    dimensions = draw(st.integers(1, 8))
    x = draw(grids(activation.format, bound=input_bound(activation), dimensions=dimensions))
    return draw(st.permutations(x.tolist()))


@for_all(
    "gadget-detector",
    over=UPRIGHT_ACTIVATIONS,
    examples=EXAMPLES,
    x=shuffled_grids,
    depth=st.integers(7, 12),
)
def test_detector(activation: RoundedActivation, x: Sequence[Sequence[float]], depth: int) -> int:
    """A detector is on at its own point and off at every other, and passes no gradient.

    Its own point is x[0], and on is σ(1).
    """
    rows = as_floats(x)
    detectors = Detectors(Circuit(operating_points(activation), rows.shape[1], depth))
    hit = detectors.hit(x[0], 1.0)
    is_own_point = (rows == rows[0]).all(axis=1)
    expected = activation.value(np.where(is_own_point, 1.0, lowest(activation)))
    return require_table(up_to_unit(detectors.circuit, hit.layer, hit.unit), rows, 1, expected, 0)


@st.composite
def gradients_with_a_bound(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    h = draw(upstream_sizes(activation))
    bound = draw(floats(activation.format, min_value=h, max_value=upstream_bound(activation)))
    return {"h": h, "bound": bound}


@for_all(
    "gadget-transfer", over=UPRIGHT_ACTIVATIONS, examples=EXAMPLES, cases=gradients_with_a_bound
)
def test_transfer(activation: RoundedActivation, h: float, bound: float) -> int:
    """Three weights take any positive gradient to one fixed value, the pivot.

    The first of them does not overflow on gradients up to `bound`.
    """
    fmt, points = activation.format, operating_points(activation)
    chosen = weights.transfer(fmt, h, points.pivot, *gradients.free_stages(points, bound))
    if chosen is None or len(chosen) != 3 or not np.isfinite(multiply(fmt, bound, chosen[0])):
        raise Refuted(f"the weights for h = {h!r} are {chosen}", h=h)
    reached = as_floats([h])
    for weight in chosen:
        reached = multiply(fmt, multiply(fmt, reached, weight), activation.derivative(points.relay))
    return require_rows(reached == points.pivot, "missed the pivot", h=[h], got=reached)


@st.composite
def gradients_other_than_0(draw: st.DrawFn, activation: RoundedActivation) -> float:
    fmt = activation.format
    return draw(floats(fmt, min_value=fmt.smallest)) * draw(SIGNS)


@for_all(
    "gadget-carrier",
    over=UPRIGHT_ACTIVATIONS,
    examples=EXAMPLES,
    z=inputs,
    g=gradients_other_than_0,
    layers=st.sampled_from([3, 4]),
    x=lambda activation: st.lists(inputs(activation), max_size=4),
)
def test_carrier(
    activation: RoundedActivation, z: float, g: float, layers: int, x: Sequence[float]
) -> int:
    """At its own point a gradient path adds 0, and turns the pivot into any given gradient.

    Elsewhere its terms stay within their bounds.
    """
    circuit = Circuit(operating_points(activation), 1, layers + 1)
    terms, bounds = gradients.gradient_path_terms(circuit, layers, 0, z, g)
    circuit.unit(layers + 1, terms, 0.0)
    network, column = circuit.network(), around(activation, z, x)
    require_table(network, [[z]], circuit.points.pivot, 0.0, g)
    summing = Network(activation, [Layer.from_dense([[1.0] * len(bounds)], [0.0])])
    total = forward(network, column)
    return require_rows(total <= forward(summing, [bounds]), "over its bound", x=column, got=total)


def some_upstream_gradients(activation: RoundedActivation) -> st.SearchStrategy[list[float]]:
    return st.lists(floats_within(activation.format, upstream_bound(activation)), max_size=8)


def some_sizes(activation: RoundedActivation) -> st.SearchStrategy[list[float]]:
    return st.lists(upstream_sizes(activation), min_size=1, max_size=4, unique=True)


@for_all(
    "gadget-selector",
    over=upright(ranges.theorem_3_2_settings),
    examples=3,
    y=some_upstream_gradients,
    sizes=some_sizes,
)
def test_selector(activation: RoundedActivation, sizes: Sequence[float], y: Sequence[float]) -> int:
    """In the backward pass, a selector tells which of some sizes the upstream gradient has.

    Its line j carries sign(y)·ω if |y| = sizes[j], and else 0.
    """
    points, fmt, bound = operating_points(activation), activation.format, upstream_bound(activation)
    stages = selectors.selector_stages(points, sizes, bound)
    circuit = Circuit(points, len(sizes), len(stages) + 1)
    output = losses.wire_up(circuit, stages, [[(line, 1.0)] for line in range(len(sizes))])
    circuit.unit(circuit.depth, output, 0.0)
    near = [fmt.from_ordinal(fmt.ordinal(size) + step) for size in sizes for step in (-1, 0, 1)]
    upstream = np.clip([*y, *near, *np.negative(sizes)], -bound, bound)[:, None]
    expected = np.where(np.abs(upstream) == np.array(sizes), np.sign(upstream) * fmt.smallest, 0.0)
    return require_table(circuit.network(), np.zeros_like(expected), upstream[:, 0], 0, expected)
