"""Networks that only some engines get right, or none, must be left unproved."""

import numpy as np
import pytest
from liberties import FORMATS, unit_declarations
from unruly_engine import UnrulyEngine

from fpcheck.commands import build
from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    BadInput,
    DeclaredEngine,
    Layer,
    Network,
    NotCovered,
    Problem,
    build_network,
    evaluate,
    get_activation,
    prove_portable,
)
from fpcheck.reference.constructions.portable.random_tables import random_portable_problem
from fpcheck.tools import build as build_tool


def drawn(name, fmt, rows=4):
    problem = random_portable_problem(get_activation(name, fmt), rows=rows, inputs=2, seed=3)
    return problem, build_network(problem, portable=True)


def is_exact(problem, values, gradients):
    return (values[:, 0] == problem.f) & (gradients == problem.g).all(axis=1)


@pytest.mark.parametrize("fmt", FORMATS)
@pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)
def test_a_portable_network_is_proved_for_its_table_and_for_no_other(name, fmt):
    problem, network = drawn(name, fmt)
    assert prove_portable(network, problem).verdict == "proved"
    f, g = problem.f.copy(), problem.g.copy()
    row = np.flatnonzero(problem.h)[0]
    f[row - 1], g[row, 1] = np.where([f[row - 1], g[row, 1]], 0.0, 1.0)
    proof = prove_portable(network, Problem(problem.activation, problem.x, f, problem.h, g))
    assert proof.verdict == "unknown"
    assert set(proof.unproved) == {row, (row - 1) % len(problem)}
    assert proof.summary()[0].startswith(f"unknown: proved only {len(problem) - 2} of")


@pytest.mark.parametrize(("name", "fmt"), [("sigmoid", "float16"), ("gelu", "bfloat16")])
def test_the_matrix_units_that_it_names_give_the_table(name, fmt):
    problem, network = drawn(name, fmt)
    for (card, _), arithmetic in unit_declarations(fmt).items():
        assert card in prove_portable(network, problem).units
        engine = DeclaredEngine(arithmetic)
        gradients = engine.backward(network, problem.x, problem.h[:, None])
        assert is_exact(problem, engine.forward(network, problem.x), gradients).all()


def with_one_number_changed(network, rng):
    fmt, layers = network.format, list(network.layers)
    place = rng.integers(network.depth)
    old = layers[place]
    numbers = np.concatenate([old.weights, old.bias])
    changed = rng.integers(len(numbers))
    number = numbers[changed]
    numbers[changed] = fmt.round(rng.choice([fmt.next_up(number), number / 2, number / 64, 0.0]))
    layers[place] = Layer(
        old.inputs, old.indptr, old.indices, *np.split(numbers, [len(old.weights)])
    )
    return Network(network.activation, layers)


@pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)
def test_no_row_that_a_changed_weight_spoils_is_proved(name):
    problem = random_portable_problem(
        get_activation(name, "float16"), rows=3, inputs=2, seed=1, span=16.0
    )
    network, rng, spoilt = build_network(problem, portable=True), np.random.default_rng(0), 0
    for seed in range(20):
        broken = with_one_number_changed(network, rng)
        proved = np.setdiff1d(range(len(problem)), list(prove_portable(broken, problem).unproved))
        spoilt += len(proved) < len(problem)
        if len(proved):
            rows, engine = problem.select(proved), UnrulyEngine(problem.activation, seed)
            assert is_exact(rows, *engine.evaluate(broken, rows.x, rows.h[:, None])).all()
    assert spoilt >= 3


@pytest.mark.parametrize(
    ("name", "layers", "x", "obstacle"),
    [
        ("relu", [([[1, 1]], [1])], [4096, -4096], "f = 1.0 is only bounded by 0.0 and 4.0"),
        ("relu", [([[3.0]], [-3.00390625])], [1 + 2**-10], "f = 0.0 is only bounded by"),
        ("relu", [([[2**-10]], [0]), ([[1024]], [0])], [2**-10], "between anchors in layer 1"),
        ("relu", [([[-4, 4, 4]], [0])], [8192] * 3, "the sum for f may overflow"),
        ("tanh", [([[1024]], [0]), ([[1]], [0])], [1024], "layer 1 may overflow"),
        ("tanh", [([[1]], [0]), ([[1]], [0])], [1], "between anchors in layer 1"),
        ("relu", [([[1]], [0]), ([[1]], [0])], [0], "between anchors in layer 1"),
        ("gelu", [([[-256]], [0]), ([[512]], [0])], [1], "a gradient may overflow in layer 1"),
    ],
    ids=["order", "fma", "flush", "partial-sum", "infinity", "ulps", "kink", "jax-product"],
)
def test_each_liberty_is_an_obstacle_where_it_matters(name, layers, x, obstacle):
    activation = get_activation(name, "float16")
    network = Network(activation, [Layer.from_dense(*layer) for layer in layers])
    values, gradients = evaluate(network, [x], [[1]])
    problem = Problem(activation, [x], values[0], [1], gradients)
    assert obstacle in prove_portable(network, problem).unproved[0]


def test_rows_that_share_a_box_are_still_judged_one_by_one():
    activation, x = get_activation("tanh", "float32"), np.arange(1.0, 65)
    network = build_network(Problem(activation, x, x, np.ones(64), -x), portable=True)
    other = Problem(activation, x, x + (x == 7), np.ones(64), -x + (x == 40))
    assert list(prove_portable(network, other).unproved) == [6, 39]


def test_build_writes_nothing_that_is_exact_only_from_left_to_right(tmp_path, monkeypatch):
    monkeypatch.setattr(
        build_tool, "build_network", lambda problem, *_, **__: build_network(problem)
    )
    table, output = tmp_path / "table.csv", tmp_path / "network"
    table.write_text("x,f,h,g\n1,2,1,3\n2,5,0.5,7\n")
    with pytest.raises(NotCovered, match="row 2 is not proved for every engine"):
        build(table, output, activation="gelu", format="float16", portable=True)
    assert not output.exists()


def test_what_cannot_be_judged_is_refused():
    for name, fmt in [("leaky_relu", "float32"), ("relu6", "float32"), ("relu", "e5m2")]:
        activation = get_activation(name, fmt)
        network = Network(activation, [Layer.from_dense([[1]], [0])])
        with pytest.raises(NotCovered, match="has no anchors for a proof"):
            prove_portable(network, Problem(activation, [1], [1], [1], [1]))
    with pytest.raises(BadInput, match="one value in a row"):
        prove_portable(
            Network(activation, [Layer.from_dense([[1], [1]], [0, 0])]),
            Problem(activation, [1], [1], [1], [1]),
        )
