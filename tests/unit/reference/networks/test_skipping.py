"""The engine that skips work gives the dense engine's bits, and its work grows as the rows do."""

import numpy as np
import pytest

from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Layer,
    Network,
    Problem,
    build_network,
    build_shallowest,
    evaluate,
    get_activation,
    input_bound,
)
from fpcheck.reference.arrays import same_bits
from fpcheck.reference.constructions.random_tables import random_odd_table, random_problem
from fpcheck.reference.networks import dense_engine, engine
from fpcheck.reference.networks.remnants import Box, Remnant
from fpcheck.reference.networks.skipping import Skipper, Tuning
from fpcheck.reference.networks.step_bounds import with_step_bounds


def scattered(activation, rows, inputs):
    """Moderate points and targets, with some gradients of 0."""
    rng, fmt = np.random.default_rng(0), activation.format
    x, g = fmt.round(rng.normal(0, 3, (2, rows, inputs)))
    f, h = fmt.round(rng.normal(0, 1, (2, rows)))
    return Problem(activation, x, f, h, np.where(rng.random(g.shape) < 0.1, 0.0, g))


@pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)
def test_a_whole_line_needs_no_dense_block(name, monkeypatch):
    activation = get_activation(name, "e5m2")
    bound = input_bound(activation)
    problem = random_problem(activation, activation.format.values(-bound, bound)[:, None], 3)
    arguments = build_network(problem), problem.x, problem.h[:, None]
    dense = evaluate(*arguments, skip=False)
    monkeypatch.setattr(engine, "_WORTH_SKIPPING", 0)
    monkeypatch.delattr(dense_engine.DenseEngine, "forward")
    finished = []
    assert same_bits(evaluate(*arguments, progress=finished.append), dense).all()
    assert sum(finished) == len(problem)


def share_left(network, problem):
    """The share of the network that is left for the 4 rows in the middle of the first axis."""
    rows = problem.x[:, 0].argsort()[len(problem) // 2 :][:4]
    whole = with_step_bounds(Remnant.whole(network, long_sum=100), network, problem.x)
    return whole.within(Box.around(problem.x[rows], problem.h)).size / whole.size


@pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)
@pytest.mark.parametrize(
    ("format_name", "inputs", "build"),
    [
        ("float32", 1, build_shallowest),
        ("float32", 8, build_network),
        ("float64", 2, build_network),
    ],
)
def test_only_the_circuits_in_a_box_are_left(name, format_name, inputs, build):
    problem = scattered(get_activation(name, format_name), 60, inputs)
    assert share_left(build(problem), problem) < 5 / 60


def test_so_it_is_with_several_losses():
    """The selector is always left, and its size does not depend on the points."""
    activation, sizes = get_activation("elu", "float32"), []
    for count in (100.0, 300.0):
        problem = random_odd_table(activation, np.arange(count)[:, None], np.array([1.0, 2.0]), 0)
        network = build_network(problem)
        sizes.append(share_left(network, problem) * (network.units + network.stored_weights))
    assert sizes[1] < 1.05 * sizes[0]


@pytest.mark.parametrize(
    ("weights", "x", "y"),
    [
        ([[[1], [60000]], [[1, 0]]], 2, 1),  # an ∞ that only a weight left out reads
        ([[[1], [-1]], [[1, 60000]]], 1, 2),  # an infinite gradient into a dead unit
        ([[[1]], [[1]]], -1, -1),  # a gradient of -0
    ],
)
def test_what_cannot_be_proved_is_declined(weights, x, y):
    layers = [Layer.from_dense(matrix, np.zeros(len(matrix))) for matrix in weights]
    network = Network(get_activation("relu", "float16"), layers)
    x, y = np.array([[x]], float), np.array([[y]], float)
    dense = np.hstack(evaluate(network, x, y))
    assert np.isnan(dense).any() or same_bits(dense, -0.0).any()
    (block,) = Skipper(network, x, y, Tuning(block=1, long_sum=100, most_share=1.0)).blocks()
    assert len(block.rows) == 0


@pytest.mark.parametrize("index", range(7))
def test_one_wrong_weight_changes_the_rows_that_it_does_in_the_dense_engine(index, monkeypatch):
    problem = scattered(get_activation("elu", "float32"), 200, 1)
    layers = list(build_network(problem).layers)
    layer = layers[index]
    weights = layer.weights.copy()
    weights[len(weights) // 2] *= -1
    layers[index] = Layer(layer.inputs, layer.indptr, layer.indices, weights, layer.bias)
    arguments = Network(problem.activation, layers), problem.x, problem.h[:, None]
    monkeypatch.setattr(engine, "_WORTH_SKIPPING", 0)
    got = evaluate(*arguments)
    assert same_bits(got, evaluate(*arguments, skip=False)).all()
    assert (got.values[:, 0] != problem.f).any() or (got.gradients != problem.g).any()
