"""The engines on drawn networks, against NumPy, ml_dtypes and each other."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_bits, dtype_passes

from fpcheck import strategies
from fpcheck.reference import DeclaredEngine, ExactEngine, ReferenceEngine
from fpcheck.reference.arithmetic.formats import NAMED_FORMATS


@pytest.mark.parametrize("fmt", NAMED_FORMATS, ids=str)
@settings(max_examples=60)
@given(data=st.data())
def test_both_engines_give_the_bits_of_numpy_and_ml_dtypes(fmt, data):
    network = data.draw(strategies.networks(strategies.activations(fmt, families=False)))
    finite = data.draw(st.booleans())
    x = data.draw(strategies.batches(fmt, 3, network.inputs, finite=finite))
    y = data.draw(strategies.batches(fmt, 3, network.outputs, finite=finite))
    values, gradients = dtype_passes(network, x, y)
    for candidate in (ReferenceEngine(), ExactEngine()):
        assert_bits(candidate.forward(network, x), values)
        assert_bits(candidate.backward(network, x, y), gradients)


@settings(max_examples=300)
@given(st.data())
def test_the_default_declaration_gives_the_bits_of_the_exact_engine(data):
    network = data.draw(
        strategies.networks(strategies.activations(strategies.formats(), families=False))
    )
    x = data.draw(strategies.batches(network.format, 2, network.inputs, finite=False))
    y = data.draw(strategies.batches(network.format, 2, network.outputs, finite=False))
    assert_bits(DeclaredEngine().forward(network, x), ExactEngine().forward(network, x))
    assert_bits(DeclaredEngine().backward(network, x, y), ExactEngine().backward(network, x, y))
