"""Bounds through a whole network."""

import math

import numpy as np

from fpcheck.reference import Arithmetic, Layer, Network, get_activation
from fpcheck.reference.networks.enclosure import enclosure


def test_nan_is_required_through_an_activation_and_back():
    identity = Layer.from_dense([[1]], [0])
    network = Network(get_activation("relu", "fp32"), [identity, identity])
    declared = Arithmetic(order="unspecified", fma="unspecified")
    assert enclosure(network, declared, np.array([[math.nan]])).is_nan.all()
    # Where σ′ is 0, frameworks mask the gradient.
    gradients = enclosure(network, declared, np.array([[1.0], [-1.0]]), np.full((2, 1), math.nan))
    assert gradients.is_nan.ravel().tolist() == [True, False]
    assert gradients.is_open[1, 0]
