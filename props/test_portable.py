"""Theorem 3.1 for any order of summation, and the contract of each gadget that it is built from.

docs/portable.md explains the gadgets. A unit is dead in σ's lower tail, and live in its upper one.
Each case runs on a drawn arithmetic, with a σ that is a drawn number of ulps off between anchors.
"""

import math
from collections.abc import Sequence

import numpy as np
from hypothesis import strategies as st

from fpcheck.harness.assertions import require_rows, require_table
from fpcheck.harness.checks import Cell
from fpcheck.harness.claims import Case, Refuted
from fpcheck.harness.for_all import for_all
from fpcheck.harness.ranges import activation_cell
from fpcheck.harness.scope import Scope
from fpcheck.props.test_gadgets import up_to_unit
from fpcheck.props.test_theorems import require_shape
from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Arithmetic,
    DeclaredEngine,
    Format,
    Network,
    NotCovered,
    Problem,
    RoundedActivation,
    build_network,
    get_activation,
    prove_portable,
)
from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.arithmetic.operations import multiply
from fpcheck.reference.arrays import Floats, Mask, as_floats
from fpcheck.reference.constructions.portable import detectors, gates, paths, transfers
from fpcheck.reference.constructions.portable.anchors import TAILS, read_anchors
from fpcheck.reference.constructions.portable.chains import Step, add_chain
from fpcheck.reference.constructions.portable.limits import Limits
from fpcheck.reference.constructions.wiring import Wiring
from fpcheck.reference.portability.assumptions import ULPS_OFF, assumptions_on
from fpcheck.strategies import floats, portable_arithmetics, portable_problems
from fpcheck.strategies.portable import portable_points, signed_sizes

EXAMPLES = 8


# The ranges


def _with_anchors(scope: Scope) -> dict[Format, list[RoundedActivation]]:
    """By format. An activation of the user's that has no portable network is left out."""
    found: dict[Format, list[RoundedActivation]] = {}
    for fmt in scope.formats_or(list(TAILS)):
        for name in scope.activations or THEOREM_ACTIVATIONS:
            try:
                anchors = read_anchors(get_activation(name, fmt))
            except NotCovered:
                if name in THEOREM_ACTIVATIONS and fmt.name in TAILS:
                    raise  # these are promised, so their cells must not vanish
                continue
            found.setdefault(fmt, []).append(anchors.activation)
    return found


def each_activation(scope: Scope) -> list[Cell]:
    return [
        activation_cell(fmt.name, activation.name, st.just(activation))
        for fmt, activations in _with_anchors(scope).items()
        for activation in activations
    ]


def each_format(scope: Scope) -> list[Cell]:
    if scope.activations:
        return each_activation(scope)
    return [
        activation_cell(fmt.name, "drawn", st.sampled_from(activations))
        for fmt, activations in _with_anchors(scope).items()
    ]


# The engine


class InexactEngine(DeclaredEngine):
    """A declared arithmetic whose σ and σ′ are `ulps` off wherever they may be."""

    def __init__(self, arithmetic: Arithmetic, ulps: int) -> None:
        super().__init__(arithmetic)
        self._ulps = ulps

    def passes(self, network: Network, x: Floats, upstream: Floats) -> tuple[Floats, Floats]:
        return self.forward(network, x), self.backward(network, x, upstream)

    def pre_activation(self, wiring: Wiring, layer: int, unit: int, x: Floats) -> Floats:
        return self.hidden(wiring.network(), x)[0][layer - 1][:, unit]

    def _values(self, network: Network, pre: Floats) -> Floats:
        is_between = _is_between_anchors(network, pre) & (pre != 0)
        return self._moved(network.format, super()._values(network, pre), is_between)

    def _slopes(self, network: Network, pre: Floats) -> Floats:
        is_between = _is_between_anchors(network, pre)
        return self._moved(network.format, super()._slopes(network, pre), is_between)

    def _moved(self, fmt: Format, numbers: Floats, places: Mask) -> Floats:
        places = places & np.isfinite(numbers)
        moved = fmt.from_ordinals(fmt.ordinals(np.where(places, numbers, 0)) + self._ulps)
        return np.where(places, moved, numbers)


def _is_between_anchors(network: Network, pre: Floats) -> Mask:
    return np.isnan(assumptions_on(network.activation).slopes(Bounds(pre, pre)))


def engines(activation: RoundedActivation) -> st.SearchStrategy[Case]:
    ulps = st.sampled_from([0, ULPS_OFF, -ULPS_OFF]) | st.integers(-ULPS_OFF, ULPS_OFF)
    arithmetic = portable_arithmetics(activation.format)
    return st.fixed_dictionaries({"arithmetic": arithmetic, "ulps": ulps})


# The theorem


@for_all(
    "portable-theorem-3.1",
    over=each_activation,
    examples=6,
    cases=engines,
    problem=lambda activation: portable_problems(activation, max_size=4),
    more_layers=st.sampled_from([0, 0, 0, 1, 2, 5]) | st.integers(0, 20),
)
def test_theorem_3_1(problem: Problem, more_layers: int, arithmetic: Arithmetic, ulps: int) -> int:
    """Some network has any given values and gradients, whatever the order of its sums.

    It is run on one engine, and its rows are proved for all.
    """
    network = build_network(problem, portable=True)
    if more_layers:
        depth = network.depth + more_layers
        network = build_network(problem, depth, portable=True)
        require_shape(network, problem, depth)
    passes = InexactEngine(arithmetic, ulps).passes
    rows = require_table(network, problem.x, problem.h, problem.f, problem.g, passes)
    for row, obstacle in prove_portable(network, problem).unproved.items():
        raise NotCovered(f"{problem.name_rows(row)} is not proved: {obstacle}")
    return rows


# Finding a point


def require_tails(activation: RoundedActivation, x: Floats, pre: Floats, is_live: Mask) -> int:
    """The unit with these pre-activations is live at those inputs, and dead at the others."""
    tail = TAILS[activation.format.name]
    is_right = np.isfinite(pre) & np.where(is_live, pre >= tail, pre <= -tail)
    return require_rows(is_right, "not in its tail", x=x, got=pre, live=is_live)


def first_units(wiring: Wiring) -> list[int]:
    """A unit for each input, whose pre-activation is that input."""
    return [wiring.unit(1, [(source, 1.0)], 0.0) for source in range(wiring.inputs)]


@st.composite
def rows_in_the_tails(draw: st.DrawFn, activation: RoundedActivation) -> Floats:
    """Rows of up to 16 pre-activations. In the first all are dead, and in others up to two live."""
    tail = TAILS[activation.format.name]
    sizes = draw(
        st.lists(
            floats(activation.format, min_value=tail, max_value=4 * tail), min_size=1, max_size=16
        )
    )
    rows = np.tile(np.negative(sizes), (len(sizes) + 1, 1))
    np.fill_diagonal(rows[1:], sizes)
    rows[-1, 0] = sizes[0]
    return rows


@for_all("portable-nor", over=each_format, examples=EXAMPLES, cases=engines, x=rows_in_the_tails)
def test_nor(activation: RoundedActivation, x: Floats, arithmetic: Arithmetic, ulps: int) -> int:
    """A NOR is exactly at the upper tail if all its inputs are dead, and else it is dead.

    No gradient passes either way.
    """
    anchors, engine = read_anchors(activation), InexactEngine(arithmetic, ulps)
    wiring = Wiring(activation, x.shape[1], 3)
    weight, bias = detectors.nor_step(anchors, wiring.inputs)
    nor = wiring.unit(2, [(unit, weight) for unit in first_units(wiring)], bias)
    all_dead = np.asarray((x < 0).all(axis=1))
    pre = engine.pre_activation(wiring, 2, nor, x)
    require_rows((pre == anchors.tail) | ~all_dead, "not exactly at the tail", x=x, got=pre)
    require_tails(activation, x, pre, all_dead)
    values = np.where(all_dead, anchors.live, anchors.rest)
    return require_table(up_to_unit(wiring, 2, nor), x, 1, values, 0, engine.passes)


@st.composite
def both_sides_of_a_gap(draw: st.DrawFn, activation: RoundedActivation) -> list[float]:
    """Ascending sizes, from any gap that a threshold's first weight can leave up to the reach."""
    limits = Limits(read_anchors(activation))
    least = limits.least_gap(limits.anchors.reach / 2)  # where the first weight is 1
    sizes = floats(activation.format, min_value=least, max_value=limits.anchors.reach)
    # One step can just widen these gaps, with a weight so large that the next sum has least room.
    hardest = limits.anchors.tail / limits.anchors.reach * 2.0 ** np.arange(5, 12)
    if draw(st.booleans()):
        return sorted([max(draw(st.sampled_from(hardest.tolist())), least), 1.0])
    return sorted(draw(st.lists(sizes, min_size=1, max_size=4)))


def fan_ins(activation: RoundedActivation) -> st.SearchStrategy[int]:
    most = Limits(read_anchors(activation)).most_inputs
    return st.sampled_from([1, 4, 16, most]) | st.integers(1, most)


@for_all(
    "portable-amplifier",
    over=each_format,
    examples=EXAMPLES,
    cases=engines,
    sizes=both_sides_of_a_gap,
    fan_in=fan_ins,
)
def test_amplifier(
    activation: RoundedActivation,
    sizes: Sequence[float],
    arithmetic: Arithmetic,
    ulps: int,
    fan_in: int = 1,  # noqa: PT028, as a case that an earlier release saved has none
) -> int:
    """An amplifier sends the two sides of a gap to the two tails, and each step swaps them.

    A NOR of `fan_in` such units stays within the reach, even if all of them are live.
    """
    anchors = read_anchors(activation)
    steps = detectors.plan_amplifier(anchors, min(sizes[0], anchors.tail), sizes[-1], fan_in)
    last = len(steps) + 1
    wiring = Wiring(activation, 1, last + 1)
    unit = add_chain(wiring, 2, first_units(wiring)[0], steps)
    x = as_floats([0.0, *sizes, *np.negative(sizes)])[:, None]
    pre = InexactEngine(arithmetic, ulps).pre_activation(wiring, last, unit, x)
    most_value = anchors.reach / fan_in / -detectors.nor_step(anchors).weight
    require_rows(activation.value(pre) <= most_value, "too large for a NOR", x=x, got=pre)
    return require_tails(activation, x, pre, is_live=(x[:, 0] > 0) == (len(steps) % 2 == 0))


def points_on_a_line(activation: RoundedActivation) -> st.SearchStrategy[Floats]:
    points = portable_points(activation, dimensions=1, max_size=5)
    return points.map(lambda x: x if len(x) > 1 else as_floats([[0], [1]]))


@for_all(
    "portable-threshold", over=each_format, examples=EXAMPLES, cases=engines, x=points_on_a_line
)
def test_threshold(
    activation: RoundedActivation, x: Floats, arithmetic: Arithmetic, ulps: int
) -> int:
    """A threshold is dead up to one value of a coordinate, and live from the next one on.

    One is tried in each direction, between the two values in the middle.
    """
    limits, engine = Limits(read_anchors(activation)), InexactEngine(arithmetic, ulps)
    low, high = x[len(x) // 2 - 1 : len(x) // 2 + 1, 0].tolist()
    for inside, outside, is_live in [(low, high, x >= high), (high, low, x <= low)]:
        threshold = detectors.Threshold(0, inside=inside, outside=outside)
        steps = detectors.plan_threshold(limits, threshold, float(np.abs(x).max()), fan_in=1)
        wiring = Wiring(activation, 1, len(steps) + 1)
        pre = engine.pre_activation(wiring, len(steps), add_chain(wiring, 1, 0, steps), x)
        require_tails(activation, x, pre, is_live[:, 0])
    return 2 * len(x)


@st.composite
def points_in_space(draw: st.DrawFn, activation: RoundedActivation) -> Floats:
    return draw(portable_points(activation, dimensions=draw(st.integers(1, 4)), max_size=6))


@for_all(
    "portable-detector",
    over=each_format,
    examples=EXAMPLES,
    cases=engines,
    x=points_in_space,
    more_layers=st.integers(0, 3),
)
def test_detector(
    activation: RoundedActivation, x: Floats, more_layers: int, arithmetic: Arithmetic, ulps: int
) -> int:
    """A point's hit is live at that point, and dead at every other point of the table."""
    planned = detectors.Detectors(Limits(read_anchors(activation)), x)
    last = planned.least_layers + more_layers
    wiring = Wiring(activation, x.shape[1], last + 1)
    hits = planned.add_hits(wiring, last)
    pre = InexactEngine(arithmetic, ulps).hidden(wiring.network(), x)[0][-1][:, hits]
    return require_tails(activation, x, pre, is_live=np.eye(len(x), dtype=bool))


# Turning h into g


def chain_of(activation: RoundedActivation, steps: Sequence[Step]) -> Network:
    """The steps after a unit whose pre-activation is the input. The output is the last value."""
    last = len(steps) + 1
    wiring = Wiring(activation, 1, last + 1)
    return up_to_unit(wiring, last, add_chain(wiring, 2, first_units(wiring)[0], steps))


def gains(activation: RoundedActivation) -> st.SearchStrategy[float]:
    """Those that the builder asks of one wire: any mantissa, and the signs that it gives them."""
    mantissas = floats(activation.format, min_value=0.5, max_value=2)
    if read_anchors(activation).wire:
        return mantissas | st.just(-1.0)
    return mantissas | mantissas.map(lambda gain: -gain)


@for_all("portable-wire", over=each_format, examples=EXAMPLES, cases=engines, gain=gains)
def test_wire(activation: RoundedActivation, gain: float, arithmetic: Arithmetic, ulps: int) -> int:
    """A wire sits exactly at its anchor if the unit before does, and has the gain asked of it."""
    anchors, engine = read_anchors(activation), InexactEngine(arithmetic, ulps)
    network = chain_of(activation, [paths.wire_step(anchors, gain)])
    y = 1 / anchors.slope  # it makes up for the first unit's slope
    return require_table(network, [[anchors.wire]], y, anchors.wire_value, gain, engine.passes)


@st.composite
def exponents_of_gains(draw: st.DrawFn, activation: RoundedActivation) -> int:
    limits = Limits(read_anchors(activation))
    g = floats(activation.format, min_value=limits.least_normal, max_value=limits.most_gradient)
    return math.frexp(draw(g))[1] - 1


@for_all(
    "portable-ramp", over=each_format, examples=EXAMPLES, cases=engines, exponent=exponents_of_gains
)
def test_ramp(
    activation: RoundedActivation, exponent: int, arithmetic: Arithmetic, ulps: int
) -> int:
    """A ramp's gains multiply to a given power of two, and no input makes it overflow."""
    anchors, engine = read_anchors(activation), InexactEngine(arithmetic, ulps)
    bound, final_bound = anchors.reach / 2, anchors.reach / 16
    steps = paths.plan_ramp(anchors, exponent, bound, final_bound)
    network = chain_of(activation, steps)
    x = as_floats([bound, -bound, -1.0, 3.0])[:, None]
    pre_activations, _ = engine.hidden(network, x)
    values = engine.forward(network, x)
    is_finite = np.isfinite(np.hstack(pre_activations)).all(axis=1, keepdims=True)
    require_rows(is_finite & (values <= final_bound), "too large", x=x, got=values)
    y, g = 1 / anchors.slope, (-1) ** len(steps) * 2.0**exponent
    return len(x) + require_table(
        network, [[anchors.wire]], y, anchors.wire_value, g, engine.passes
    )


def relu_alone(scope: Scope) -> list[Cell]:
    return [cell for cell in each_activation(scope) if cell.activation == "relu"]


@st.composite
def starts_of_ladders(draw: st.DrawFn, activation: RoundedActivation) -> float:
    fmt = activation.format
    return draw(st.sampled_from([1, 3])) * 2.0 ** draw(st.integers(fmt.emin, fmt.emax - 2))


@for_all(
    "portable-ladder", over=relu_alone, examples=EXAMPLES, cases=engines, start=starts_of_ladders
)
def test_ladder(
    activation: RoundedActivation, start: float, arithmetic: Arithmetic, ulps: int
) -> int:
    """A ladder steps exactly from a value to 1 and back, and leaves a gradient's size as it is."""
    values, engine = paths.ladder_to_one(activation.format, start), InexactEngine(arithmetic, ulps)
    for first, last, rungs in [(start, 1.0, values), (1.0, start, values[::-1])]:
        steps = paths.ladder_steps(rungs)
        if not activation.format.contains([step.bias for step in steps]).all():
            raise Refuted(f"a bias of the ladder from {start!r} is rounded", start=start)
        network = chain_of(activation, steps)
        require_table(network, [[first]], 3, last, 3 * (-1) ** len(steps), engine.passes)
    return 2


def mantissas(activation: RoundedActivation) -> st.SearchStrategy[float]:
    """Half have no weight that takes them to exactly 2, and so need both wires."""
    fmt = activation.format
    spread = fmt.round(np.linspace(1, 1.99, 199))
    weights = fmt.from_ordinals(fmt.ordinals(fmt.round(2 / spread)) + np.array([[-1], [0], [1]]))
    hardest = spread[(multiply(fmt, spread, weights) != 2).all(axis=0)]
    return st.sampled_from(hardest.tolist()) | floats(fmt, min_value=1, max_value=fmt.next_down(2))


@for_all("portable-transfer", over=each_format, examples=EXAMPLES, cases=engines, h=mantissas)
def test_transfer(
    activation: RoundedActivation, h: float, arithmetic: Arithmetic, ulps: int
) -> int:
    """Two wires take any gradient from 1 up to 2 to exactly 1."""
    anchors, engine = read_anchors(activation), InexactEngine(arithmetic, ulps)
    first, second = transfers.reciprocal_pair(activation.format, h)
    network = chain_of(activation, [paths.wire_step(anchors, gain) for gain in (second, first)])
    y = h / anchors.slope
    return require_table(network, [[anchors.wire]], y, anchors.wire_value, 1, engine.passes)


# Reaching the output


def single_rows(activation: RoundedActivation) -> st.SearchStrategy[Problem]:
    return portable_problems(activation, max_dimensions=1, max_size=1)


@for_all(
    "portable-gate",
    over=each_format,
    examples=EXAMPLES,
    cases=engines,
    row=single_rows,
    other=lambda activation: signed_sizes(activation.format, 2**-4, 1),
)
def test_gate(row: Problem, other: float, arithmetic: Arithmetic, ulps: int) -> int:
    """Where its hit is live, a gate gives a value or lets a gradient through. Elsewhere it adds 0.

    Where σ rests at -1, that takes the gate's twin. The inputs are the pre-activations of the hit
    and of a wire, which is `other` where the hit is dead.
    """
    activation, f = row.activation, float(row.f[0])
    anchors, engine = read_anchors(activation), InexactEngine(arithmetic, ulps)
    before_gates = 1 + gates.layers_of_miss(anchors)
    depth = before_gates + 1 + gates.layers_after_gates(anchors)
    x = [[anchors.tail, anchors.wire], [-anchors.tail, anchors.wire], [-anchors.tail, other]]

    wiring = Wiring(activation, 2, depth)
    hit, _ = first_units(wiring)
    wiring.unit(depth, [gates.Gates(wiring, anchors, hit, f).add_value(f)], 0.0)
    require_table(wiring.network(), x, row.h[0], [f, 0, 0], 0, engine.passes)

    wiring = Wiring(activation, 2, depth)
    hit, wire = first_units(wiring)
    keep = paths.wire_step(anchors, 1.0)
    source = add_chain(wiring, 2, wire, [keep] * (before_gates - 1))
    gate = gates.Gates(wiring, anchors, hit, 0.0).add_gradient(source, paths.wire_step(anchors, -1))
    wiring.unit(depth, [(gate, 1.0)], 0.0)
    values, gradients = [anchors.wire_value, 0, 0], [[0, -1], [0, 0], [0, 0]]
    return require_table(wiring.network(), x, 1 / anchors.slope, values, gradients, engine.passes)
