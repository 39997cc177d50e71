"""The compiled engine on whole networks."""

import math

import numpy as np
import pytest
from oracles import assert_bits, dtype_passes

from fpcheck.reference import BadInput, Layer, Network, get_activation
from fpcheck.reference.arithmetic.formats import NAMED_FORMATS
from fpcheck.reference.networks import dense_engine, engine


@pytest.mark.parametrize("fmt", NAMED_FORMATS, ids=str)
@pytest.mark.parametrize("scale", [0.01, 1, 60])
def test_wide_sparse_networks_over_several_blocks(fmt, scale):
    rng = np.random.default_rng(1)

    def draw(*shape):
        values = np.clip(rng.normal(0, scale, shape), -fmt.largest, fmt.largest)
        return fmt.round(values * (rng.random(shape) < 0.6))

    layers = [Layer.from_dense(draw(m, n), draw(m)) for n, m in [(5, 37), (37, 19), (19, 3)]]
    network = Network(get_activation("relu", fmt), layers)
    x, y = draw(531, 5), draw(531, 3)
    got = engine.evaluate(network, x, y)
    values, gradients = dtype_passes(network, x, y)
    assert_bits(got.values, values)
    assert_bits(got.gradients, gradients)


def test_a_weight_left_out_still_acts_as_zero():
    network = Network(get_activation("relu", "float16"), [Layer.from_dense([[1, 0]], [-0.0])])
    x = [[1, math.inf], [-0.0, -1], [-0.0, 1], [math.inf, 1]]
    assert_bits(engine.forward(network, x)[:, 0], [math.nan, -0.0, 0.0, math.inf])


def test_memory_is_bounded_by_running_fewer_lanes(monkeypatch):
    monkeypatch.setattr(dense_engine, "BLOCK_BYTES", 4000)
    for units, lanes in ((1, 256), (10, 96), (50, 20), (5000, 1)):
        layer, blocks = Layer.from_dense(np.ones((units, 1)), np.zeros(units)), []
        network = Network(get_activation("relu", "float32"), [layer])
        assert (engine.forward(network, np.ones((300, 1)), progress=blocks.append) == 1).all()
        assert (blocks[0], sum(blocks)) == (lanes, 300)


def test_batches_are_checked_and_left_unchanged():
    network = Network(get_activation("relu", "float32"), [Layer.from_dense([[2]], [1])] * 2)
    x = np.array([[3.0]])
    assert engine.evaluate(network, x, x) == ([[15]], [[12]])
    assert x == 3
    assert engine.forward(network, np.empty((0, 1))).shape == (0, 1)
    for bad, words in (([1.0], "shape"), ([[0.1]], "round it first"), ([[1], [2]], "rows")):
        with pytest.raises(BadInput, match=words):
            engine.backward(network, x, bad)
