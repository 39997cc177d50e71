"""A certificate that covers the cast of inputs, against every cast of a real point of its ball."""

import numpy as np
from sample_models import relu_network

from fpcheck.reference import Certifier, get_format

E4M3 = get_format("e4m3")
VALUES = np.unique(E4M3.values(-E4M3.largest, E4M3.largest))
ROUNDING_EDGES = np.concatenate([[-np.inf], (VALUES[1:] + VALUES[:-1]) / 2, [np.inf]])


def distances_to_values(coordinate):
    """For each value of the format, the distance to the nearest real that rounds to it."""
    below, above = ROUNDING_EDGES[:-1], ROUNDING_EDGES[1:]
    return np.maximum(np.maximum(below - coordinate, coordinate - above), 0)


def casts_of_the_ball(centre, radius):
    distances = np.hypot(distances_to_values(centre[0])[:, None], distances_to_values(centre[1]))
    return VALUES[np.argwhere(distances <= radius)]


def certified_and_broken_balls(casts_inputs):
    """How many drawn balls are certified, and how many of those hold a cast of another class."""
    rng = np.random.default_rng(1)
    certified = broken = 0
    for _ in range(40):
        weights = E4M3.round(rng.normal(size=(2, 2)))
        x = rng.normal(size=2) * 2.0 ** rng.integers(-8, 5)
        bias = E4M3.round(-weights @ x + rng.normal(size=2) * np.abs(x).max() / 2)
        network = relu_network([(weights, bias)], "e4m3")
        certifier = Certifier(network, accumulator="float32", casts_inputs=casts_inputs)
        certificate = certifier.certify([x], 0)
        radius, predicted = certificate.radius[0], certificate.predicted[0]
        if radius < 0:
            continue
        certified += 1
        logits = E4M3.round(casts_of_the_ball(x, radius) @ weights.T + bias)
        if not (logits[:, predicted] > logits[:, 1 - predicted]).all():
            broken += 1
    return certified, broken


def test_the_class_holds_at_the_cast_of_every_real_point_of_the_ball():
    certified, broken = certified_and_broken_balls(casts_inputs=True)
    assert certified > 15
    assert broken == 0


def test_it_does_not_hold_there_unless_the_cast_is_covered():
    _, broken = certified_and_broken_balls(casts_inputs=False)
    assert broken > 0
