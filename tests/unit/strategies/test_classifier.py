"""Drawn ReLU classifiers."""

from drawing import drawn, simplest

from fpcheck import strategies


def test_classifiers_have_every_shape_within_their_limits():
    networks = drawn(strategies.classifiers("e4m3", max_inputs=2, max_width=3), 100)
    assert {network.inputs for network in networks} == {1, 2}
    assert {network.depth for network in networks} == {1, 2, 3}
    assert {network.outputs for network in networks} == {2, 3}
    assert {layer.outputs for network in networks for layer in network.layers[:-1]} == {1, 2, 3}


def test_a_classifier_shrinks_to_one_weight_of_1():
    network = simplest(
        strategies.classifiers("float32"), lambda network: network.layers[0].weights.any()
    )
    assert repr(network.layers) == "(Layer.from_dense([[0.0], [1.0]], [0.0, 0.0]),)"
