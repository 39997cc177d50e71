"""What the builders promise beside the theorems: their ranges, their refusals, and other σ.

The strategies ask the builders for their ranges, so a range that shrank would fail no theorem.
The figures here are those of the docs, and share no code with the builders.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise, product, starmap
from typing import Any
from unittest import mock

import numpy as np
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.harness import ranges
from fpcheck.harness.assertions import require_rows
from fpcheck.harness.checks import Cell, Range
from fpcheck.harness.claims import Case, Refuted
from fpcheck.harness.for_all import Listing, for_all
from fpcheck.harness.runner import Runner
from fpcheck.harness.scope import Scope
from fpcheck.props.test_theorems import require_odd_extension, require_realised, test_least_depth
from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    BadInput,
    Format,
    FpcheckError,
    Layer,
    Network,
    NotCovered,
    Problem,
    RoundedActivation,
    build_network,
    compose,
    get_activation,
    get_format,
    input_bound,
    upstream_bound,
    value_limit,
)
from fpcheck.reference.arithmetic import exact
from fpcheck.reference.arrays import as_floats, same_bits
from fpcheck.reference.constructions import protocol, scalars
from fpcheck.reference.constructions.builders import full_depth
from fpcheck.reference.constructions.latched import builders as latched
from fpcheck.reference.constructions.portable.anchors import read_anchors
from fpcheck.reference.constructions.portable.limits import Limits
from fpcheck.reference.constructions.portable.random_tables import random_portable_problem
from fpcheck.reference.constructions.random_tables import random_odd_table, random_targets
from fpcheck.reference.constructions.ranges import SATURATING, is_theorem_format
from fpcheck.reference.constructions.selection import is_covered

_EFFORT_FOR_EVERY_FORMAT = 10


def listed(formats_by_name: Mapping[str, Sequence[str]]) -> Range:
    """A cell for each of these activations, in each of its formats that the run has."""

    def cells(scope: Scope) -> list[Cell]:
        if scope.activations:
            return []
        return [
            Cell(
                label=f"{fmt.name}-{name}",
                subject=get_activation(name, fmt),
                format=fmt.name,
                activation="listed",
            )
            for name, formats in formats_by_name.items()
            for fmt in map(get_format, formats)
            if not scope.formats or fmt in scope.formats
        ]

    return cells


def once(runner: Runner, activation: RoundedActivation) -> Listing:
    return Listing([{"activation": activation}], "the one case")


def require_refusal(kind: type[FpcheckError], request: str, call: Callable[[], object]) -> int:
    try:
        call()
    except kind:
        return 1
    raise Refuted(f"{request} is not refused")


# The ranges


def six_activations(scope: Scope) -> list[Cell]:
    return [
        ranges.activation_cell(fmt.name, name, get_activation(name, fmt))
        for fmt in scope.formats_or(ranges.THEOREM_FORMATS)
        for name in scope.activations or THEOREM_ACTIVATIONS
        if name in THEOREM_ACTIVATIONS and is_theorem_format(fmt)
    ]


@for_all("stated-ranges", over=six_activations, every=once)
def test_stated_ranges(activation: RoundedActivation) -> int:
    """The six activations are built on all of the theorems' ranges of x and h.

    f reaches Ω, or for a bounded σ at least 2,048·Ω/Hσ.
    """
    fmt = activation.format
    x_bound, h_bound, f_bound = 2.0 ** (fmt.emax - 2), fmt.largest, fmt.largest
    if activation.name in ("sigmoid", "tanh"):
        x_bound = 2.0 ** (fmt.emax - 1)
        h_bound = 2.0 ** (fmt.mantissa_bits - (1 if activation.name == "sigmoid" else 2))
        f_bound = fmt.largest * min(1, 2048 / h_bound)
    return require_ranges(activation, x_bound, h_bound, f_bound)


def generic_formats(scope: Scope) -> list[Cell]:
    """A default run takes those with the most or the fewest mantissa bits for their exponents."""
    if scope.formats:
        return []
    layouts = [(4, 2), (4, 4), (6, 16), (7, 32), (8, 52), (11, 2)]
    seconds = 0
    if scope.effort >= _EFFORT_FOR_EVERY_FORMAT:
        layouts, seconds = list(product(range(4, 12), range(2, 53))), 4
    formats = [fmt for fmt in starmap(Format, layouts) if is_theorem_format(fmt)]
    return [
        Cell(
            label=name, subject=(name, formats), format="generic", activation=name, seconds=seconds
        )
        for name in scope.activations or THEOREM_ACTIVATIONS
        if name in THEOREM_ACTIVATIONS
    ]


def in_each_format(runner: Runner, subject: tuple[str, list[Format]]) -> Listing:
    name, formats = subject
    cases = ({"activation": get_activation(name, fmt)} for fmt in formats)
    return Listing(cases, f"{len(formats)} formats")


@for_all("stated-ranges", over=generic_formats, every=in_each_format)
def test_stated_ranges_in_generic_formats(activation: RoundedActivation) -> int:
    return test_stated_ranges(activation)


def require_ranges(
    activation: RoundedActivation, x_bound: float, h_bound: float, f_bound: float
) -> int:
    found = input_bound(activation), upstream_bound(activation)
    if found != (x_bound, h_bound):
        raise Refuted(f"the bounds on x and h are {found}, and not {(x_bound, h_bound)}")
    if (limit := value_limit(activation, h_bound)) < f_bound:
        raise Refuted(f"the limit on f is {limit!r}, under {f_bound!r}")
    return 1


# The table of docs/latched.md: the exponents of the bounds on x and h, and the least limit on f.
_OF_A_LEAK = [(2, 4, math.inf), (117, 119, math.inf), (101, 103, math.inf), (968, 970, math.inf)]
FRAMEWORK_FORMATS = ("float16", "bfloat16", "float32", "float64")
LATCHED_RANGES = {
    "leaky_relu": _OF_A_LEAK,
    "abs(x)": _OF_A_LEAK,
    "leaky_relu(x, 1000)": [
        (2, 4, math.inf),
        (117, 118, math.inf),
        (101, 103, math.inf),
        (968, 969, math.inf),
    ],
    "sin": [(13, 4, 1799), (125, 60, 2.0**66), (125, 60, 2.0**66), (1021, 508, 2.0**514)],
    "cos(x)": [(1, 4, 1688), (1, 59, 2.0**66), (1, 60, 2.0**66), (1, 508, 2.0**514)],
    "x + sin(x)": [
        (2, 3, math.inf),
        (118, 117, math.inf),
        (102, 102, math.inf),
        (969, 969, math.inf),
    ],
}


@for_all(
    "latched-ranges", over=listed(dict.fromkeys(LATCHED_RANGES, FRAMEWORK_FORMATS)), every=once
)
def test_latched_ranges(activation: RoundedActivation) -> int:
    """The activations with no flat tail that the docs list have the ranges given there."""
    fmt = activation.format
    rows = {get_activation(name, fmt): row for name, row in LATCHED_RANGES.items()}
    x_exponent, h_exponent, f_bound = rows[activation][FRAMEWORK_FORMATS.index(fmt.name)]
    return require_ranges(activation, 2.0**x_exponent, 2.0**h_exponent, min(f_bound, fmt.largest))


# From docs/portable.md, by format: the exponents of the most inputs and of the most max|f|·max|h|.
_MOST_INPUTS = (6, 5, 21, 50)
PORTABLE_PRODUCTS = {
    **dict.fromkeys(("relu", "elu"), (26, 250, 250, 2042)),
    **dict.fromkeys(("gelu", "swish"), (12, 124, 124, 1020)),
    **dict.fromkeys(("sigmoid", "tanh"), (10, 120, 120, 1013)),
}


@for_all(
    "portable-ranges", over=listed(dict.fromkeys(PORTABLE_PRODUCTS, FRAMEWORK_FORMATS)), every=once
)
def test_portable_ranges(activation: RoundedActivation) -> int:
    """A portable network has the limits on its inputs, on f·h and on g that the docs give."""
    fmt, limits = activation.format, Limits(read_anchors(activation))
    column = FRAMEWORK_FORMATS.index(fmt.name)
    most_g = fmt.largest / (4 if activation.name in ("gelu", "swish", "sigmoid") else 1)
    stated = 2 ** _MOST_INPUTS[column], PORTABLE_PRODUCTS[activation.name][column], most_g
    found = limits.most_inputs, limits.product_exponent, limits.most_gradient
    if found != stated:
        raise Refuted(f"the limits are {found}, and not {stated}")
    return 1


@for_all("portable-tables", over=listed({"relu": FRAMEWORK_FORMATS}), every=once)
def test_portable_tables(activation: RoundedActivation) -> int:
    """A seeded table for an engine's trial reaches both ends of its span, and goes no further."""
    problem = random_portable_problem(activation, rows=200, inputs=4, seed=0, span=16.0)
    for name in "xfhg":
        sizes = np.abs(getattr(problem, name))
        ends = float(sizes[sizes > 0].min()), float(sizes.max())
        if ends != (1 / 16, 16):
            raise Refuted(f"the sizes of {name} have the ends {ends}, and not 1/16 and 16")
    return 4


# Activations and formats that take the builders' rarer branches


OF_THEOREM_3_1 = {
    "-max(x, 0)": ["e4m3", "float32"],  # the three mirror images
    "max(-x, 0)": ["e5m2", "float64"],
    "min(x, 0); slope(0) = 1": ["e4m3", "float32"],
    "2*sigmoid(x)": ["e4m3", "float32"],  # it saturates, but not at 1
    "max(x, 0)^2": ["e4m3", "float32"],  # it overflows early, which narrows the ranges
    "x*sigmoid(x)*(1 + max(x, 0))": ["e5m2"],  # and it dips below 0 too
    "exp(x)": [SATURATING],
    "softplus": ["e5m2", "float32"],  # it is not 0 at 0
    "relu6": ["e4m3", "float32"],
    "hardsigmoid": ["e5m2", "float32"],
    "abs(x)": ["e4m3", "float32"],  # these have no flat tail, and the first no slope at 0
    "sin(32*x)": ["e5m2"],  # it is monotone on short stretches
    "leaky_relu(x, 0.99999994)/16": ["float32"],  # its slopes are gentle and alike
    "16*sin(x)": ["e4m3"],  # a gradient of 1 overflows between its gate and its relay
    "16*leaky_relu(x)": ["e5m2"],  # it overflows where its slope is finite
    "max(x, 0) + max(0, 1 - abs(x + 2))": ["e4m3"],  # these two have a flat tail, but also a bump
    "max(x, 0) - 2*max(0, x - 1) + 2*max(0, x - 2)": ["e4m3"],
}
OF_THEOREM_3_2 = {
    "sigmoid": ["e4m4"],  # the weight that wipes a sum is above Ω
    "1.3*tanh(x)": ["float32"],  # its slope is a power of two only between the samples
    "-max(x, 0)": ["e4m3"],
}


def hard_points(fmt: Format, bound: float, seed: int) -> list[float]:
    """The ends of the range, 0 and its neighbour, and a few others."""
    drawn = random_targets(fmt, (4,), bound, seed) + 0.0
    return sorted({-bound, 0.0, fmt.smallest, bound, *drawn.tolist()})


@st.composite
def problems_at_the_limits(draw: st.DrawFn, activation: RoundedActivation) -> Problem:
    """Seeded targets on the hardest points. They have the least h, and the largest h and f."""
    fmt, seed = activation.format, draw(st.integers(0, 2**32))
    x = hard_points(fmt, input_bound(activation), seed)
    seeded = strategies.random_problem(activation, np.reshape(x, (-1, 1)), seed)
    f, h = seeded.f.copy(), seeded.h.copy()
    h[:2] = fmt.smallest, upstream_bound(activation)
    f[-1] = value_limit(activation, h[1])
    return Problem(activation, x=x, f=f, h=h, g=np.where(seeded.g == 0, h[:, None] != 0, seeded.g))


@for_all(
    "other-activations",
    over=listed(OF_THEOREM_3_1),
    examples=6,
    problem=problems_at_the_limits,
    more_layers=st.integers(0, 3),
)
def test_other_activations(problem: Problem, more_layers: int) -> int:
    """Theorem 3.1 holds for mirror images and other covered activations, on their own ranges."""
    depth = full_depth(problem) + more_layers
    return require_realised(build_network(problem, depth), problem, depth, problem.f)


@st.composite
def tables_of_several_losses(draw: st.DrawFn, activation: RoundedActivation) -> Problem:
    fmt, seed, most = activation.format, draw(st.integers(0, 2**32)), upstream_bound(activation)
    upstreams = np.unique([fmt.smallest, most, *np.abs(random_targets(fmt, (4,), most, seed))])
    return random_odd_table(activation, np.array([[0.0], [0.5]]), upstreams, seed)


@for_all(
    "other-selectors", over=listed(OF_THEOREM_3_2), examples=6, problem=tables_of_several_losses
)
def test_other_selectors(problem: Problem) -> int:
    """Theorem 3.2 holds where the selector's wire or its largest weight is hardest to find."""
    network = build_network(problem, 15)
    on_table = require_realised(network, problem, 15, problem.f)
    return on_table + require_odd_extension(network, problem)


@for_all(
    "coarse-grid",
    over=listed(dict.fromkeys(THEOREM_ACTIVATIONS, ("e4m3", "e5m2"))),
    every=once,
)
def test_coarse_grid(activation: RoundedActivation) -> int:
    """Nine points from -1 to 1 take depth 5 in 8 bits too, as `fpcheck depths` says."""
    ones = np.ones(9)
    problem = Problem(activation, x=np.linspace(-1, 1, 9), f=ones, h=ones, g=ones)
    return test_least_depth(problem, 5)


# Refusals


NOT_COVERED = {
    "x": ["e4m3", SATURATING, "float32"],  # no gradient can depend on x
    "1": ["e4m3", "float32"],
    "x^2": ["float32"],
    "sqrt(abs(x))": ["e4m3"],  # its slope is not finite at 0
    "max(x, 0)*(1 + sin(x))": ["e4m3"],  # it has a flat tail, but does not rise
    "abs(x)": [SATURATING],  # it has no flat tail, and latches need ∞
}


@for_all("uncovered-activation", over=listed(NOT_COVERED), every=once)
def test_uncovered_activation(activation: RoundedActivation) -> int:
    """An activation that no construction covers is refused."""
    if is_covered(activation):
        raise Refuted(f"{activation.name} counts as covered")
    problem = Problem(activation, x=[0], f=[1], h=[1], g=[1])
    return require_refusal(NotCovered, activation.name, lambda: build_network(problem))


FAULTS_OF_A_ROW = (
    "x out of range",
    "h out of range",
    "not a number",
    "not in the format",
    "g with no h",
    "two values",
    "two gradients",
    "an even gradient",
)


def with_a_faulty_row(problem: Problem, fault: str) -> dict[str, Any]:
    """The columns of a problem, and one more row. It differs from the first row by that fault."""
    activation, fmt = problem.activation, problem.format
    x, f, h, g = (column[0].tolist() for column in (problem.x, problem.f, problem.h, problem.g))
    other = [1.0 if entry != 1 else 2.0 for entry in g]
    changes: dict[str, dict[str, Any]] = {
        "x out of range": {"x": [*x[1:], fmt.next_up(input_bound(activation))]},
        "h out of range": {"h": -fmt.next_up(upstream_bound(activation))},
        "not a number": {"h": math.nan},
        "not in the format": {"h": fmt.smallest / 2},
        "g with no h": {"h": 0.0, "g": other},
        "two values": {"f": 1.0 if f != 1 else 2.0},
        "two gradients": {"g": other},
        "an even gradient": {"h": -h, "g": g if any(g) else other},
        "none": {"h": -h, "g": [-entry for entry in g]},
    }
    row = {"x": x, "f": f, "h": h, "g": g} | changes[fault]
    return {name: [*getattr(problem, name).tolist(), entry] for name, entry in row.items()}


@for_all(
    "faulty-table",
    over=listed({"relu": ["e4m3"], "tanh": ["float32"]}),
    examples=10,
    problem=lambda activation: strategies.problems(activation, max_dimensions=2, max_size=2),
)
def test_faulty_table(problem: Problem) -> int:
    """A table that is empty, out of range or contradicts itself is refused. A row may repeat."""

    def table(fault: str) -> Problem:
        return Problem(problem.activation, **with_a_faulty_row(problem, fault))

    no_rows = partial(Problem, problem.activation, problem.x[:0], [], [], problem.g[:0])
    require_refusal(BadInput, "a table of no rows", no_rows)
    repeated = table("none")
    if repeated.has_several_losses or len(repeated.leading_rows) != len(problem.leading_rows):
        raise Refuted("a row with h and g negated counts as a row of its own")
    return sum(require_refusal(BadInput, it, partial(table, it)) for it in FAULTS_OF_A_ROW)


@for_all(
    "size-limit",
    over=listed({"relu": ["float32"], "tanh": ["float32"]}),
    examples=6,
    rows=st.integers(2, 6),
    depth=st.integers(30, 60),
)
def test_size_limit(activation: RoundedActivation, rows: int, depth: int) -> int:
    """A deep network of twice the most units allowed is refused. The limit is lowered to try it."""
    ones = np.ones(rows)
    problem = Problem(activation, x=np.arange(rows), f=ones, h=ones, g=ones)
    for portable in (False, True):
        build = partial(build_network, problem, depth, portable=portable)
        with mock.patch.object(protocol, "MAX_UNITS", build().units // 2):
            require_refusal(NotCovered, "a network of twice the limit", build)
    return 2


@for_all("latched-size-limit", over=listed({"abs(x)": ["e4m3"]}), every=once)
def test_latched_size_limit(activation: RoundedActivation) -> int:
    """A latched network of twice the most weights allowed is refused, whether long or wide.

    The limit is lowered to try it.
    """
    for x in (np.arange(8)[:, None] / 16, np.eye(16) / 2):
        ones = np.ones(len(x))
        build = partial(build_network, Problem(activation, x=x, f=ones, h=ones, g=np.ones_like(x)))
        with mock.patch.object(latched, "MAX_WEIGHTS", build().stored_weights // 2):
            require_refusal(NotCovered, "a network of twice the limit", build)
    return 2


# The builders' own arithmetic


@st.composite
def pairs_of_every_size(draw: st.DrawFn) -> Case:
    """Half of the formats have float64's exponents, where a quick rounding has the least room.

    Some sums are just past a midpoint. From 27 mantissa bits on, float64 rounds them onto it.
    """
    widest = st.builds(Format, st.just(11), st.just(40) | st.integers(2, 52))
    fmt, seed = draw(widest | strategies.theorem_formats()), draw(st.integers(0, 2**32))
    a, b = random_targets(fmt, (2, 64), fmt.largest, seed)
    with np.errstate(over="ignore"):
        b[::2] = fmt.round(np.clip(a[::2] * 1.3, -fmt.largest, fmt.largest))  # their sums round
    b[1::4] = [fmt.next_up(float(fmt.round(fmt.ulp(it) / 2))) for it in a[1::4].tolist()]
    return {"fmt": fmt, "a": a.tolist(), "b": b.tolist()}


@for_all("builder-arithmetic", examples=30, cases=pairs_of_every_size())
def test_builder_arithmetic(fmt: Format, a: Sequence[float], b: Sequence[float]) -> int:
    """The quick sums and products that the builders plan with have the bits of the exact ones."""
    pairs = list(zip(a, b, strict=True))
    got = as_floats([(scalars.add(fmt, *it), scalars.multiply(fmt, *it)) for it in pairs])
    expected = as_floats([(exact.add(fmt, *it), exact.multiply(fmt, *it)) for it in pairs])
    return require_rows(same_bits(got, expected), "other bits", a=a, b=b, got=got)


# Joining any two networks


@st.composite
def networks_to_join(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    inputs, depth = draw(st.integers(1, 2)), draw(st.integers(2, 3))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))

    def network(output_bias: float) -> Network:
        widths = [inputs, *rng.integers(1, 4, depth - 1), 1]
        layers = [
            Layer.from_dense(rng.integers(-2, 3, (after, before)), rng.integers(-2, 3, after))
            for before, after in pairwise(widths)
        ]
        last = Layer.from_dense(layers[-1].dense(), [output_bias])
        return Network(activation, [*layers[:-1], last])

    return {"left": network(0.0), "right": network(1.0)}


@for_all("side-by-side", over=listed({"relu": ["e4m3"]}), examples=20, cases=networks_to_join)
def test_side_by_side(left: Network, right: Network) -> int:
    """Joining two networks of any depth from 2 shares their inputs and their output sum alone."""
    joined = compose(left, right)
    triples = zip(joined.layers, left.layers, right.layers, strict=True)
    for index, (layer, first, second) in enumerate(triples):
        before, after = (first.inputs, second.inputs) if index > 0 else (0, 0)
        upper = np.pad(first.dense(), ((0, 0), (0, after)))
        lower = np.pad(second.dense(), ((0, 0), (before, 0)))
        if index < joined.depth - 1:
            weights, bias = np.vstack([upper, lower]), np.concatenate([first.bias, second.bias])
        else:
            weights, bias = upper + lower, second.bias
        if not (np.array_equal(layer.dense(), weights) and np.array_equal(layer.bias, bias)):
            raise Refuted(f"layer {index} is not the two layers side by side")
    return joined.depth
