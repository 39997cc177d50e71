"""The lemmas about the construction speak of what the engine and the builder really do."""

from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.props.lemmas import construction
from fpcheck.props.lemmas.networks import network_passes
from fpcheck.props.solver import Number
from fpcheck.props.solver.arrays import Arrays
from fpcheck.reference import evaluate
from fpcheck.reference.constructions import weights

ROWS = 3


def as_numbers(fmt, batch):
    return [Number(Arrays(), fmt, column) for column in batch.T]


def as_batch(numbers):
    return np.column_stack([np.broadcast_to(number.value, ROWS) for number in numbers])


@given(st.data())
def test_network_passes_are_those_of_the_engine_wherever_they_are_finite(data):
    fmt = data.draw(strategies.theorem_formats())
    network = data.draw(strategies.networks(strategies.activations(fmt, families=False)))
    x = data.draw(strategies.batches(fmt, ROWS, network.inputs))
    upstream = data.draw(strategies.batches(fmt, ROWS, network.outputs))
    passes = network_passes(network, as_numbers(fmt, x), as_numbers(fmt, upstream))
    outputs, gradients = evaluate(network, x, upstream)
    finite = passes.all_finite
    assert np.array_equal(as_batch(passes.outputs)[finite], outputs[finite], equal_nan=True)
    assert np.array_equal(as_batch(passes.gradients)[finite], gradients[finite], equal_nan=True)


@given(st.data())
def test_the_builder_picks_the_weights_of_the_transfer_lemma(data):
    fmt = data.draw(strategies.theorem_formats(max_bits=32))
    m = data.draw(strategies.floats(fmt, min_value=1, max_value=fmt.next_down(2)))
    stage = weights.Stage(fmt.largest, 1.0)
    first, second = weights.transfer(fmt, m, 1.0, stage, stage)
    assert first == fmt.round_exact(1 / Fraction(m))
    assert second in (1, fmt.next_up(1))
    assert construction.transfer.on_numbers(fmt, {"m": m, "w": first}).claims["claim"].premise
