import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from oracles import dtype_passes

from fpcheck import strategies
from fpcheck.props import test_theorems
from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    BadInput,
    ExactEngine,
    NotCovered,
    Problem,
    build_gradient_network,
    build_network,
    build_shallowest,
    build_value_network,
    compose,
    get_activation,
    input_bound,
    save_network,
    upstream_bound,
    value_limit,
)
from fpcheck.reference.activations.definitions import BUILT_IN
from fpcheck.reference.constructions.flat_tail.support import operating_points
from fpcheck.reference.constructions.ranges import stated_input_bound, stated_upstream_bound

six = pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)


def corners(activation):
    """The ends of every range, against each other."""
    fmt, m, h = activation.format, input_bound(activation), upstream_bound(activation)
    w, big, f = fmt.smallest, fmt.largest, min(value_limit(activation, h), 8 * (fmt.largest / h))
    f = float(fmt.round(min(f, big)))
    return Problem(
        activation,
        x=[0, w, -w, m, -m, fmt.next_down(m)],
        f=[f, -w, w, -f, 1, 0],
        h=[w, h, -h, -w, min(h, 1), 0],
        g=[big, w, -big, -big, 3 * w, 0],
    )


@six
@pytest.mark.parametrize("fmt", ["e4m3", "e5m2", "float16", "bfloat16", "float32", "float64"])
def test_dense_numpy_agrees_on_the_corners(name, fmt):
    problem = corners(get_activation(name, fmt))
    f, g = dtype_passes(build_network(problem, 9), problem.x, problem.h[:, None])
    assert (f[:, 0].tolist(), g.tolist()) == (problem.f.tolist(), problem.g.tolist())


@six
def test_the_exact_engine_agrees(name):
    problem = corners(get_activation(name, "e4m2"))
    network, x = build_network(problem), problem.x
    assert ExactEngine().forward(network, x)[:, 0].tolist() == problem.f.tolist()
    assert ExactEngine().backward(network, x, problem.h[:, None]).tolist() == problem.g.tolist()


@six
@pytest.mark.parametrize("exponent_bits", range(4, 12))
def test_the_shortest_and_longest_mantissa_of_each_exponent_width(name, exponent_bits):
    for mantissa_bits in (2, min(2 ** (exponent_bits - 2), 52)):
        activation = get_activation(name, f"e{exponent_bits}m{mantissa_bits}")
        assert test_theorems.test_theorem_3_1(corners(activation), 7 + exponent_bits % 2) >= 6


@six
def test_every_point_of_the_saturating_8_bit_format(name):
    activation = get_activation(name, "e4m3fn_sat")
    bound = 128 if name in ("sigmoid", "tanh") else 64
    problem = strategies.random_problem(
        activation, activation.format.values(-bound, bound)[:, None], 0
    )
    assert (input_bound(activation), test_theorems.test_theorem_3_1(problem, 7)) == (
        bound,
        len(problem),
    )
    assert test_theorems.test_theorem_3_2(losses(activation), 15) > 6


@pytest.mark.parametrize("name", ["gelu", "tanh"])
@pytest.mark.parametrize("depth", [*range(7, 17), 200, 201])
def test_every_depth(name, depth):
    assert test_theorems.test_theorem_3_1(corners(get_activation(name, "e4m4")), depth) >= 6


def losses(activation):
    """Several losses at each of two points: the ends of the range, and neighbours."""
    fmt, most = activation.format, upstream_bound(activation)
    w, big = fmt.smallest, fmt.largest
    return Problem(
        activation,
        x=[[0, 1]] * 4 + [[w, 1]] * 2,
        f=[-2] * 4 + [w] * 2,
        h=[w, -2 * w, most, fmt.next_down(most), most, -w],
        g=[[big, w], [0, -3], [-w, 0], [-big, big], [1, 1], [5, 0]],
    )


@six
@pytest.mark.parametrize("fmt", ["e4m3", "float16"])
def test_dense_numpy_agrees_on_several_losses(name, fmt):
    problem = losses(get_activation(name, fmt))
    network = build_network(problem)
    f, g = dtype_passes(network, problem.x, problem.h[:, None])
    assert (network.depth, f[:, 0].tolist(), g.tolist()) == (
        15,
        problem.f.tolist(),
        problem.g.tolist(),
    )


@six
@pytest.mark.parametrize("exponent_bits", range(4, 12))
def test_theorem_3_2_has_one_depth_in_every_format(name, exponent_bits):
    for mantissa_bits in (2, min(2 ** (exponent_bits - 2), 52))[: 2 if exponent_bits < 10 else 1]:
        assert (
            test_theorems.test_theorem_3_2(
                losses(get_activation(name, f"e{exponent_bits}m{mantissa_bits}")), 15
            )
            > 6
        )


@pytest.mark.parametrize(
    ("name", "depth"), [("gelu", 16), ("sigmoid", 567), ("selu", 17), ("softplus", 15)]
)
def test_theorem_3_2_at_greater_depths_and_for_others(name, depth):
    assert test_theorems.test_theorem_3_2(losses(get_activation(name, "float32")), depth) > 6


@pytest.mark.parametrize(
    ("name", "depth", "words"), [("relu", 12, "depths 15 to"), ("hardsigmoid", 15, "power of two")]
)
def test_where_theorem_3_2_is_not_covered(name, depth, words):
    with pytest.raises(NotCovered, match=words):
        build_network(losses(get_activation(name, "float16")), depth)


@six
def test_many_dimensions(name):
    activation = get_activation(name, "e4m2")
    points = np.random.default_rng(0).choice(activation.format.values(-32, 32), (3, 100))
    assert test_theorems.test_theorem_3_1(strategies.random_problem(activation, points, 0), 9) >= 3


@pytest.mark.parametrize(
    ("formula", "fmt"),
    [
        ("0.94*max(x, 0)", "float64"),  # no weight takes this slope to 1
        ("0.77*max(x, 0)", "bfloat16"),
        ("x*sigmoid(0.5*x)", "e4m4"),  # its slope of 1/2 at 0 would round ω away
        ("1.0507*where(x > 0, x, 1.6733*expm1(x))", "float16"),  # overflows before Ω
        ("x*tanh(softplus(x))", "e4m3"),
        ("x*min(max(x + 3, 0), 6)/6", "float32"),
    ],
)
def test_other_activations_need_no_new_code(formula, fmt):
    assert test_theorems.test_theorem_3_1(corners(get_activation(formula, fmt)), 9) >= 6


@pytest.mark.parametrize("fmt", ["e4m2", "e4m4", "float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    "name", sorted(BUILT_IN.keys() - {*THEOREM_ACTIVATIONS, "sin", "leaky_relu"})
)
def test_every_built_in_with_a_flat_tail_is_covered(name, fmt):
    assert (
        test_theorems.test_theorem_3_1(corners(get_activation(name, fmt)), 7 + len(name) % 2) >= 6
    )


@pytest.mark.parametrize(
    "formula", ["log(sigmoid(x))", "-max(x, 0)", "sigmoid(-x)", "min(x, 0); slope(0) = 1"]
)
def test_mirror_images_are_covered(formula):
    problem = corners(get_activation(formula, "float16"))
    f, g = dtype_passes(build_network(problem, 8), problem.x, problem.h[:, None])
    assert (f[:, 0].tolist(), g.tolist()) == (problem.f.tolist(), problem.g.tolist())


@settings(max_examples=300)
@given(strategies.activations(strategies.theorem_formats()))
def test_the_six_and_their_families_are_never_narrowed(activation):
    stated = stated_input_bound(activation), stated_upstream_bound(activation)
    assert (operating_points(activation).input_bound, upstream_bound(activation)) == stated


@six
def test_the_builder_is_deterministic_and_blind_to_names(name, tmp_path):
    networks = [
        build_network(corners(get_activation(text, "float16")))
        for text in (name, name, f"({BUILT_IN[name]})")
    ]
    for index in (0, 1):
        save_network(networks[index], tmp_path / str(index))
    assert (tmp_path / "0").read_bytes() == (tmp_path / "1").read_bytes()
    assert repr(networks[0].layers) == repr(networks[2].layers)


@pytest.mark.parametrize(
    ("name", "m", "h"),
    [
        ("relu", 2**13, 65504),
        ("gelu", 2**13, 65504),
        ("sigmoid", 2**14, 2**9),
        ("tanh", 2**14, 2**8),
        ("relu6", 2**12, 2**6),
        ("softplus", 2, 65504),
        ("squared_relu", 1, 2**10),
    ],
)
def test_the_ranges(name, m, h):
    activation = get_activation(name, "float16")
    assert (input_bound(activation), upstream_bound(activation)) == (m, h)


@six
@pytest.mark.parametrize("fmt", ["e4m2", "e5m8", "float16", "bfloat16", "float32", "float64"])
def test_the_stated_limit(name, fmt):
    activation = get_activation(name, fmt)
    fmt, bound = activation.format, upstream_bound(activation)
    limit = value_limit(activation, bound)
    if name not in ("sigmoid", "tanh") or fmt.mantissa_bits <= 10:
        assert limit == fmt.largest
        return
    assert 2**10 <= limit / fmt.largest * bound <= 2**12
    assert test_theorems.test_theorem_3_1(Problem(activation, [1], [-limit], [bound], [1]), 7)
    with pytest.raises(NotCovered, match=r"row 0: .* over the limit of 4,096 a value"):
        build_network(Problem(activation, [1], [fmt.next_up(limit)], [bound], [1]))


def test_an_all_zero_table_still_has_its_depth():
    assert test_theorems.test_theorem_3_1(
        Problem(get_activation("elu", "e4m3"), [1], [0], [0], [0]), 11
    )


@pytest.mark.parametrize(
    ("name", "fmt", "depth", "words"),
    [
        ("relu", "e4m3fn", 9, "a format with ∞"),
        ("relu", "e3m4", 9, "E ≥ 4"),
        ("relu", "float16", 4, "depths 7 to"),
        ("relu", "float16", 10**9, "depths 7 to"),
        ("sin(x)", "float16", 9, "no flat tail"),
        ("1", "float16", 9, "does not rise"),
    ],
)
def test_what_is_not_covered_is_said(name, fmt, depth, words):
    with pytest.raises(NotCovered, match=words):
        build_network(Problem(get_activation(name, fmt), [1], [1], [1], [1]), depth)


def test_a_huge_network_is_refused_before_it_is_built():
    x = np.arange(10_000.0)
    with pytest.raises(NotCovered, match="the limit is"):
        build_network(Problem(get_activation("relu", "float32"), x, x, x, x), 10_000)


def test_only_matching_networks_compose():
    problem = corners(get_activation("relu", "e4m3"))
    with pytest.raises(BadInput):
        compose(build_gradient_network(problem, 9), build_value_network(problem, 8))


@pytest.mark.parametrize("x", [[math.nan], [0.1], [], [[1, 2]]])
def test_a_malformed_problem_is_refused(x):
    with pytest.raises(BadInput):
        Problem(get_activation("relu", "float16"), x, [1], [1], [1])


@six
@pytest.mark.parametrize("points", [np.linspace(-1, 1, 101), np.arange(64.0), np.arange(9) * 1e-3])
def test_a_uniform_grid_takes_depth_5(name, points):
    activation, rng = get_activation(name, "float32"), np.random.default_rng(0)
    sizes = 2 ** rng.uniform(-8, 8, (3, len(points))) * rng.choice([1, -1], (3, len(points)))
    problem = Problem(activation, *activation.format.round([points, *sizes]))
    network = build_shallowest(problem)
    f, g = dtype_passes(network, problem.x, problem.h[:, None])
    assert (network.depth, f[:, 0].tolist()) == (5, problem.f.tolist())
    assert g.tolist() == problem.g.tolist()


def test_a_carrier_far_above_its_relay_is_outweighed_in_the_gate():
    x = [0, 2.0**17, 2.0**18]
    problem = Problem(get_activation("relu", "bfloat16"), x, [0, 0, 0], [0, 1, 0], [0, 1, 0])
    assert test_theorems.test_least_depth(problem, 5) == 3


@six
def test_too_little_depth_is_refused_with_the_depth_that_will_do(name):
    with pytest.raises(NotCovered, match=r"depth 5 is too little here: .*; 7 will do"):
        build_network(corners(get_activation(name, "float32")), 5)


@pytest.mark.parametrize("name", ["sigmoid", "tanh"])
def test_large_values_of_a_bounded_activation_share_their_units(name):
    activation = get_activation(name, "float16")
    x, top, most = np.arange(200.0), activation.format.largest, upstream_bound(activation)
    problem = Problem(activation, x, (top - 32 * x) * (-1) ** x, np.full(200, most), x)
    assert build_network(problem).units < 200 * 60
    assert test_theorems.test_theorem_3_1(problem, 7) > 200


@pytest.mark.parametrize("name", ["sigmoid", "tanh", "tanh(3.75*x)"])
@pytest.mark.parametrize("fmt", ["e4m2", "e4m3", "e5m2", "float16", "bfloat16"])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_values_pass_every_bank_of_the_other_sign(name, fmt, sign):
    activation = get_activation(name, fmt)
    top, most = activation.format.largest, upstream_bound(activation)
    for h, share in product((most, most / 2, most / 8), (1, 0.5)):
        problem = Problem(activation, [0, 1], [sign * top * share, -sign * top], [h, h], [0, 0])
        assert test_theorems.test_theorem_3_1(problem, 7)
