"""The engine that skips work gives the dense engine's bits, and does skip."""

import numpy as np
import pytest

from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Layer,
    Network,
    build_network,
    evaluate,
    get_activation,
    input_bound,
)
from fpcheck.reference.arrays import same_bits
from fpcheck.reference.constructions.random_tables import random_problem
from fpcheck.reference.networks import dense_engine, engine
from fpcheck.reference.networks.skipping import Skipper


@pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)
def test_a_whole_line_needs_no_dense_block(name, monkeypatch):
    activation = get_activation(name, "e5m2")
    bound = input_bound(activation)
    problem = random_problem(activation, activation.format.values(-bound, bound)[:, None], 3)
    arguments = build_network(problem), problem.x, problem.h[:, None]
    dense = evaluate(*arguments, skip=False)
    monkeypatch.setattr(engine, "_SKIPPING_BLOCK", 16)
    monkeypatch.setattr(engine, "_WORTH_SKIPPING", 0)
    monkeypatch.delattr(dense_engine.DenseEngine, "forward")
    assert same_bits(evaluate(*arguments), dense).all()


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
    assert Skipper(network).run(x, y, most_active=100) is None
