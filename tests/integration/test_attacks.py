"""`certify --attack` finds inputs on which rounding breaks a certificate over the reals."""

from fractions import Fraction

import numpy as np
import pytest
from sample_models import LAYERS, X, relu_network

from fpcheck.props.lemmas.arithmetic import real_certificate
from fpcheck.props.solver import prove
from fpcheck.props.test_robustness import real_logits
from fpcheck.robustness import certify


def real_class(network, x):
    logits = real_logits(network, x)
    return logits.index(max(logits))


def checked_counterexample(layers, x, eps, fmt="float32"):
    """The attack's counterexample in the ball around the one number x, after checking it."""
    network = relu_network(layers, fmt)
    certification = certify(network, [[x]], eps=eps, format=fmt, attack=True)
    assert certification.certificate.certified_real[0]
    assert not certification.certificate.certified[0]
    (example,) = certification.counterexamples
    assert real_class(network, example.x) == example.real_class != example.float_class
    assert abs(Fraction(example.x[0]) - Fraction(x)) <= eps
    assert certification.as_json()["results"][0]["verdict"] == "refuted"
    return example


def two_neurons(v, w):
    return [([[v], [w]], [0, 0])]


def test_the_published_two_neuron_case():
    v, w, x = np.array([0x3F7D3300, 0x3F7D3301, 0x3E49F207], np.uint32).view(np.float32)
    example = checked_counterexample(two_neurons(v, w), float(x), eps=1e-5)
    z = np.float32(example.x[0])
    assert v * z == w * z


@pytest.mark.parametrize("fmt", ["bfloat16", "float32"])
def test_the_solver_finds_such_a_case_afresh(fmt):
    witness = prove(real_certificate, fmt).witness
    v, w, x, z = (float.fromhex(witness[variable]) for variable in "vwxz")
    checked_counterexample(two_neurons(v, w), x, eps=max(abs(z - x), 0.9), fmt=fmt)


def test_a_cancelling_bias_is_refused_and_attacked():
    checked_counterexample([([[1]], [1e6]), ([[0], [1]], [0.0078125, -1e6])], x=0.125, eps=0.1)


def test_where_no_ball_breaks_a_boundary_does():
    network = relu_network(LAYERS)
    certification = certify(network, X, eps=0, format="float16", attack=True)
    (example,) = [
        example
        for example in certification.counterexamples
        if example.radius or not example.in_ball
    ]
    assert real_class(network.cast(certification.runs.format), example.x) == example.real_class
    assert example.radius > 1e-6
    assert example.logits.argmax() == example.float_class != example.real_class
