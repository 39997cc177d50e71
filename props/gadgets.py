"""The contract of each gadget of the construction, checked alone on the engine."""

from collections.abc import Sequence

import numpy as np

from fpcheck.harness.claims import Refuted, require_rows, require_table, statement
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
from fpcheck.reference.constructions.flat_tail import gradients, losses, selectors, weights
from fpcheck.reference.constructions.flat_tail.circuit import Circuit, twinned
from fpcheck.reference.constructions.flat_tail.detectors import Detectors
from fpcheck.reference.constructions.flat_tail.support import operating_points


def _reading(circuit: Circuit, layer: int, unit: int) -> Network:
    """The circuit up to a hidden unit, with that unit's value as the output."""
    network = circuit.network()
    tap = Layer(network.layers[layer - 1].outputs, [0, 1], [unit], [1.0], [0.0])
    return Network(network.activation, [*network.layers[:layer], tap])


def _lowest(activation: RoundedActivation) -> float:
    """-∞, or -Ω in a format that saturates."""
    return -activation.format.overflow


def _around(activation: RoundedActivation, centre: float, others: Sequence[float]) -> Floats:
    """A column of `centre`, its neighbours, the ends of X, and `others`."""
    fmt, bound = activation.format, input_bound(activation)
    near = fmt.next_down(centre), fmt.next_up(centre)
    return np.clip([centre, *near, bound, -bound, *others], -bound, bound)[:, None]


@statement("gadget-flat-tail")
def flat_tail(activation: RoundedActivation, x: Sequence[float] | Floats) -> int:
    """The derived shape holds between the samples that it was read from.

    σ is v₀ with slope 0 from -D down, lies between the floor and σ(0) up to 0, and then rises.
    """
    points = operating_points(activation)
    pre = np.union1d(
        x, [points.dead, activation.format.next_down(points.dead), _lowest(activation), 0.0]
    )
    value, slope = activation.value_and_derivative(pre)
    dead = (value == points.rest) & (slope == 0)
    require_rows(dead | (pre > points.dead), "not dead", x=pre, value=value, slope=slope)
    low = (points.floor <= value) & (value <= activation.value(0.0))
    require_rows(low | (pre > 0), "outside [floor, σ(0)]", x=pre, value=value)
    rising = np.append(value[:-1] <= value[1:], True)
    return require_rows(rising | (pre < 0), "σ falls after", x=pre, value=value)


@statement("gadget-twin")
def twin(activation: RoundedActivation, z: float, weight: float, bias: float, y: float) -> int:
    """A unit σ(x) and its twin σ(z) leave exactly the bias at x = z, and the gradient passes."""
    circuit = Circuit(operating_points(activation), 1, 2)
    unit = circuit.unit(1, [(0, 1.0)], 0.0)
    circuit.unit(2, twinned(unit, circuit.constant_twin(1, z), weight), bias)
    fmt = activation.format
    gradient = multiply(fmt, multiply(fmt, y, weight), activation.derivative(z))
    return require_table(circuit.network(), [[z]], y, bias, gradient)


@statement("gadget-nor")
def nor(activation: RoundedActivation, x: Sequence[Sequence[float]], bias: float) -> int:
    """A NOR of units σ(x[k]) is σ(bias) if all are dead, else dead, and passes no gradient.

    Each x[k] is in the flat tail or at least 1.
    """
    points, inputs = operating_points(activation), as_floats(x)
    circuit = Circuit(points, inputs.shape[1], 3)
    live = float(activation.value(1.0))
    signals = [circuit.signal(1, [(k, 1.0)], 0.0, live) for k in range(circuit.inputs)]
    network = _reading(circuit, 2, circuit.nor(signals, bias).unit)
    expected = activation.value(np.where((inputs >= 1).any(axis=1), _lowest(activation), bias))
    return require_table(network, inputs, 1.0, expected, 0)


@statement("gadget-threshold")
def threshold(
    activation: RoundedActivation, sign: int, z: float, depth: int, x: Sequence[float]
) -> int:
    """A threshold is live where sign·x > sign·z, and dead with no gradient at every other x."""
    detectors = Detectors(Circuit(operating_points(activation), 1, depth))
    signal = detectors.threshold(0, sign, sign * z, detectors.layer)
    inputs = _around(activation, z, x)
    network = _reading(detectors.circuit, signal.layer, signal.unit)
    value, gradient = evaluate(network, inputs, np.ones_like(inputs))
    dead = (value == activation.value(_lowest(activation))) & (gradient == 0)
    live = (value >= signal.live) & np.isfinite(value) & (signal.live > activation.value(0.0))
    holds = np.where(sign * inputs > sign * z, live, dead)
    return require_rows(holds, "on the wrong side", x=inputs, value=value, gradient=gradient)


@statement("gadget-detector")
def detector(activation: RoundedActivation, x: Sequence[Sequence[float]], depth: int) -> int:
    """The hit for z = x[0] is σ(1) at z and dead at every other point, with no gradient."""
    inputs = as_floats(x)
    detectors = Detectors(Circuit(operating_points(activation), inputs.shape[1], depth))
    hit = detectors.hit(x[0], 1.0)
    expected = activation.value(
        np.where((inputs == inputs[0]).all(axis=1), 1.0, _lowest(activation))
    )
    return require_table(_reading(detectors.circuit, hit.layer, hit.unit), inputs, 1, expected, 0)


@statement("gadget-transfer")
def transfer(activation: RoundedActivation, h: float, bound: float) -> int:
    """Three weights take any h > 0 to the pivot. The first is safe from gradients up to `bound`."""
    fmt, points = activation.format, operating_points(activation)
    chosen = weights.transfer(fmt, h, points.pivot, *gradients.free_stages(points, bound))
    if chosen is None or len(chosen) != 3 or not np.isfinite(multiply(fmt, bound, chosen[0])):
        raise Refuted(f"the weights for h = {h!r} are {chosen}", h=h)
    reached = as_floats([h])
    for weight in chosen:
        reached = multiply(fmt, multiply(fmt, reached, weight), activation.derivative(points.relay))
    return require_rows(reached == points.pivot, "missed the pivot", h=[h], got=reached)


@statement("gadget-selector")
def selector(activation: RoundedActivation, sizes: Sequence[float], y: Sequence[float]) -> int:
    """Line j of a selector carries sign(y)·ω if |y| = sizes[j], and else 0."""
    points, fmt, bound = operating_points(activation), activation.format, upstream_bound(activation)
    stages = selectors.selector_stages(points, sizes, bound)
    circuit = Circuit(points, len(sizes), len(stages) + 1)
    output = losses.wire_up(circuit, stages, [[(j, 1.0)] for j in range(len(sizes))])
    circuit.unit(circuit.depth, output, 0.0)
    near = [fmt.from_ordinal(fmt.ordinal(it) + step) for it in sizes for step in (-1, 0, 1)]
    upstream = np.clip([*y, *near, *np.negative(sizes)], -bound, bound)[:, None]
    expected = np.sign(upstream) * (np.abs(upstream) == np.array(sizes)) * fmt.smallest
    return require_table(circuit.network(), 0 * expected, upstream[:, 0], 0, expected)


@statement("gadget-carrier")
def carrier(
    activation: RoundedActivation, z: float, g: float, layers: int, x: Sequence[float]
) -> int:
    """At z a carrier's terms add 0 and turn the pivot into g. Elsewhere they stay in bounds."""
    circuit = Circuit(operating_points(activation), 1, layers + 1)
    terms, bounds = gradients.carrier_terms(circuit, layers, 0, z, g)
    circuit.unit(layers + 1, terms, 0.0)
    network, inputs = circuit.network(), _around(activation, z, x)
    require_table(network, [[z]], circuit.points.pivot, 0.0, g)
    summing = Network(activation, [Layer.from_dense([[1.0] * len(bounds)], [0.0])])
    total = forward(network, inputs)
    return require_rows(total <= forward(summing, [bounds]), "over its bound", x=inputs, got=total)
