"""The engine that skips work gives the plain engine's bits, and does skip."""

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
def test_a_whole_line_needs_no_plain_block(name, monkeypatch):
    activation = get_activation(name, "e5m2")
    bound = input_bound(activation)
    problem = random_problem(activation, activation.format.values(-bound, bound)[:, None], 3)
    arguments = build_network(problem), problem.x, problem.h[:, None]
    plain = evaluate(*arguments, skip=False)
    monkeypatch.setattr(engine, "_SKIPPING_BLOCK", 16)
    monkeypatch.setattr(engine, "_WORTH_SKIPPING", 0)
    monkeypatch.delattr(dense_engine.DenseEngine, "forward")
    assert same_bits(evaluate(*arguments), plain).all()


@pytest.mark.parametrize(
    ("weights", "x", "y"),
    [
        ([[[1], [60000]], [[1, 0]]], 2, 1),  # an ∞ that only a weight left out reads
        ([[[1], [-1]], [[1, 60000]]], 1, 2),  # an infinite gradient into a dead unit
        ([[[1]], [[1]]], -1, -1),  # a gradient of -0
    ],
)
def test_what_cannot_be_proved_is_declined(weights, x, y):
    layers = [Layer.from_dense(it, np.zeros(len(it))) for it in weights]
    network, x, y = Network(get_activation("relu", "float16"), layers), np.c_[[x]], np.c_[[y]]
    plain = np.hstack(evaluate(network, x, y))
    assert np.isnan(plain).any() or same_bits(plain, -0.0).any()
    assert Skipper(network).run(x * 1.0, y * 1.0, 100) is None
