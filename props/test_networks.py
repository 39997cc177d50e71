"""What holds of every network, and that fpcheck's own engines agree on it.

D(x, y) is a network's gradient at x under the upstream gradient y.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.harness import ranges
from fpcheck.harness.assertions import require_odd, require_rows
from fpcheck.harness.checks import Cell
from fpcheck.harness.claims import Case, Refuted
from fpcheck.harness.for_all import for_all
from fpcheck.harness.scope import Scope
from fpcheck.props.skipping_cases import (
    networks_with_nearby_inputs,
    ranges_with_a_point,
    sums_that_overflow,
)
from fpcheck.reference import (
    DeclaredEngine,
    ExactEngine,
    Layer,
    Network,
    RoundedActivation,
    backward,
    evaluate,
    forward,
)
from fpcheck.reference.arrays import Floats, as_floats, same_bits
from fpcheck.reference.networks.exact_engine import pre_activations

Rows = Sequence[Sequence[float]]


@st.composite
def networks_with_batches(draw: st.DrawFn, activation: RoundedActivation, finite: bool) -> Case:
    network, rows = draw(strategies.networks(activation)), draw(st.integers(1, 3))
    x = draw(strategies.batches(network.format, rows, network.inputs, finite=finite))
    y = draw(strategies.batches(network.format, rows, network.outputs, finite=finite))
    return {"network": network, "x": x.tolist(), "y": y.tolist()}


def has_a_slope_that_is_not_finite(network: Network, point: Sequence[float]) -> bool:
    hidden_sums = chain.from_iterable(pre_activations(network, point)[:-1])
    return not all(math.isfinite(network.activation.at(total).slope) for total in hidden_sums)


@for_all(
    "necessity",
    over=ranges.every_format,
    examples=40,
    cases=partial(networks_with_batches, finite=True),
)
def test_necessity(network: Network, x: Rows, y: Rows) -> int:
    """The gradient of every network changes sign with the upstream gradient, and is 0 when that is.

    NaN is no way out. It is on both sides or on neither, and D(x, 0) is NaN only where some σ′ is
    not finite, which spoils D(x, y) for every y.
    """
    upstream = as_floats(y)
    plus, minus = backward(network, x, upstream), backward(network, x, -upstream)
    require_odd(x, y, plus, minus)
    at_zero = backward(network, x, 0 * upstream)
    is_spoiled = np.array([[has_a_slope_that_is_not_finite(network, point)] for point in x])
    is_excused = is_spoiled & np.isnan(at_zero) & ~np.isfinite(plus)
    return require_rows((at_zero == 0) | is_excused, "D(x, 0) is not 0", x=x, got=at_zero)


@st.composite
def networks_with_neighbours(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """Neighbours are the points that a first layer is likeliest to confuse."""
    network, fmt = draw(strategies.networks(activation, max_width=3)), activation.format
    x = draw(strategies.neighbour_grids(fmt, dimensions=network.inputs)).tolist()
    first, *rest = x[0]
    beside = fmt.next_down(first) if first > 0 else fmt.next_up(first)
    if [beside, *rest] not in x:
        x.append([beside, *rest])
    return {"network": network, "x": x}


def first_layer_outputs(network: Network, point: Sequence[float]) -> tuple[float, ...]:
    sums = pre_activations(network, point)[0]
    if network.depth == 1:
        return tuple(sums)
    return tuple(network.activation.at(total).value for total in sums)


@for_all(
    "distinguishability", over=ranges.every_format, examples=40, cases=networks_with_neighbours
)
def test_distinguishability(network: Network, x: Rows) -> int:
    """Inputs that no unit of the first layer tells apart get the same output.

    It counts the pairs that it compared.
    """
    alike = defaultdict(list)
    for point, output in zip(x, forward(network, x), strict=True):
        first_layer = first_layer_outputs(network, point)
        if not any(map(math.isnan, first_layer)):
            alike[first_layer].append((point, output))
    for (point, output), *others in alike.values():
        for other, other_output in others:
            if not np.array_equal(output, other_output, equal_nan=True):
                message = f"{point} and {other} look alike but give {output} and {other_output}"
                raise Refuted(message, x=point, other=other)
    return sum(len(group) - 1 for group in alike.values())


def networks_with_any_batches(activation: RoundedActivation) -> st.SearchStrategy[Case]:
    return st.booleans().flatmap(lambda finite: networks_with_batches(activation, finite))


@for_all("engine", over=ranges.every_format, examples=60, cases=networks_with_any_batches)
def test_engines_agree(network: Network, x: Rows, y: Rows) -> int:
    """The compiled engine gives the bits of the exact one, overflow and NaN included."""
    values, gradients = evaluate(network, x, y)
    f, g = ExactEngine().forward(network, x), ExactEngine().backward(network, x, y)
    require_rows(same_bits(values, f), "wrong value", x=x, got=values, expected=f)
    return require_rows(
        same_bits(gradients, g), "wrong gradient", x=x, y=y, got=gradients, expected=g
    )


def formats_that_skip(scope: Scope) -> list[Cell]:
    """By default, one for each way in which the dense engine rounds or finds σ."""
    formats = scope.formats_or(["e4m3", "e4m3fn", "float16", "bfloat16", "float32", "float64"])
    names = {fmt.name for fmt in formats}
    return [cell for cell in ranges.every_format(scope) if cell.format in names]


@for_all(
    "skipping",
    over=formats_that_skip,
    examples=60,
    cases=networks_with_nearby_inputs,
    block=st.integers(1, 6),
)
def test_skipping(network: Network, x: Rows, y: Rows, block: int) -> int:
    """The engine that skips idle units gives the bits of the one that runs them all.

    It is tried with all, some and no sums taken for long. It counts the rows that it takes.
    """
    from fpcheck.reference.networks.skipping import Skipper, Tuning  # numba is slow to start

    points = network.as_inputs(x)
    upstream = network.as_upstream(y, points)
    dense, compared = np.hstack(evaluate(network, x, y, skip=False)), 0
    for long_sum in (0, 4, network.stored_weights):
        tuning = Tuning(block=block, long_sum=long_sum, most_share=1.0)
        for rows, *passes in Skipper(network, points, upstream, tuning).blocks():
            got, expected = np.hstack(passes), dense[rows]
            witness = {"x": points[rows], "y": upstream[rows], "got": got, "expected": expected}
            compared += require_rows(same_bits(got, expected), "wrong value or gradient", **witness)
    return compared


@for_all("skipping-bounds", over=formats_that_skip, examples=15, cases=ranges_with_a_point)
def test_bounds_on_the_activation(activation: RoundedActivation, x: Rows) -> int:
    """The skipping engine's bounds over a range hold σ and σ′ at its ends and inside it."""
    from fpcheck.reference.networks.remnants import Remnant

    points, count = as_floats(x), len(x)
    layers = [Layer.from_dense(np.eye(count), np.zeros(count)), Layer(count, [0, 0], [], [], [0])]
    whole = Remnant.whole(Network(activation, layers), long_sum=count)
    bounds = whole.bound_values(points[:, 0], points[:, -1])
    low, high, slope_sizes, slope_signs, _ = np.array(bounds)[:, count:-1, None]
    value, slope = activation.value_and_derivative(points)
    holds = (low <= value) & (value <= high) & (np.abs(slope) <= slope_sizes)
    holds &= slope_signs * np.copysign(1, slope) >= 0
    may_not_be_finite = np.isinf(slope_sizes)
    found = {"value": value, "slope": slope, "low": low, "high": high, "slope_size": slope_sizes}
    return require_rows(holds | may_not_be_finite, "σ or σ′ is out of bounds", x=x, **found)


@for_all("skipping-remnant", over=formats_that_skip, examples=15, cases=sums_that_overflow)
def test_remnant(network: Network, x: Rows) -> int:
    """Over a box of inputs, a unit that the skipping engine takes for finite is within its bounds.

    The remnant of that box stores every term that its units name, as its loops check no index.
    """
    from fpcheck.reference.networks.remnants import Box, Remnant

    points, whole = as_floats(x), Remnant.whole(network, long_sum=4)
    box = Box.around(points, np.ones(1))
    kept = whole.within(box).units
    if not kept.indptr[-1] == len(kept.sources) == len(kept.weights):
        raise Refuted(f"a remnant names {kept.indptr[-1]} terms, and stores {len(kept.sources)}")
    bounds = np.array(whole.bound_values(box.low, box.high))[:, network.inputs : -1]
    low, high, slope_sizes = bounds[:3]
    values = DeclaredEngine().hidden(network, points)[1][-1]
    holds = ((low <= values) & (values <= high)) | np.isinf(slope_sizes)
    return require_rows(holds, "a unit is out of its bounds", x=x, got=values)


@st.composite
def steps_on_a_few_rows(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """Each first unit reads one input, and each second unit one or two of those."""
    rng, width = np.random.default_rng(draw(st.integers(0, 2**32))), 16

    def numbers(*shape: int) -> Floats:
        return activation.format.round(rng.uniform(-1, 1, shape))

    first = np.eye(2)[rng.integers(2, size=width)]
    second = np.eye(width) + np.eye(width, k=width // 2)
    layers = [
        Layer.from_dense(is_read * numbers(*is_read.shape), numbers(len(is_read)))
        for is_read in (first, second, np.ones((1, width)))
    ]
    return {"network": Network(activation, layers), "x": numbers(6, 2).tolist()}


@for_all("skipping-steps", over=formats_that_skip, examples=10, cases=steps_on_a_few_rows)
def test_step_bounds(network: Network, x: Rows) -> int:
    """The floors and ceilings that the skipping engine finds for a batch hold on all its rows."""
    from fpcheck.reference.networks.remnants import Remnant
    from fpcheck.reference.networks.step_bounds import with_step_bounds

    points = as_floats(x)
    units = with_step_bounds(Remnant.whole(network, long_sum=4), network, points).units
    floors, ceilings = units.floors[network.inputs : -1], units.ceilings[network.inputs : -1]
    values = np.hstack(DeclaredEngine().hidden(network, points)[1][1:])
    if not np.isfinite(values).all():  # the bounds then claim nothing
        return 0
    holds = (floors <= values) & (values <= ceilings)
    return require_rows(holds, "a unit is out of its bounds", x=x, got=values)
