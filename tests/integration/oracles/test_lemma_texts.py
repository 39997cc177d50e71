"""The lemmas about the construction speak of what the engine and the builder really do."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.props.lemmas import construction, portable
from fpcheck.props.lemmas.networks import network_passes
from fpcheck.props.solver import Implication, Number, lemma, prove
from fpcheck.props.solver.arrays import Arrays
from fpcheck.reference import evaluate, get_activation, get_format, input_bound
from fpcheck.reference.constructions import weights
from fpcheck.reference.constructions.flat_tail.detectors import place_threshold, signal_level
from fpcheck.reference.constructions.flat_tail.support import operating_points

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


@pytest.mark.parametrize("fmt", ["e4m2", "e4m3", "e5m2", "float16", "bfloat16", "float64"])
def test_the_detector_lemma_has_the_builders_weights_at_every_gap(fmt):
    fmt = get_format(fmt)
    relu = get_activation("relu", fmt)
    points = operating_points(relu)
    powers = np.ldexp(1.0, np.arange(fmt.emin - fmt.mantissa_bits, fmt.emax))
    powers = powers[powers <= input_bound(relu)]
    thresholds = np.concatenate([[0.0], powers, -powers])
    gap = construction._gap_above(Number(Arrays(), fmt, thresholds))
    assert gap.value.tolist() == [fmt.next_up(t) - t for t in thresholds.tolist()]
    parameters = [number.value for number in construction._threshold_parameters(gap)]
    built = [place_threshold(points, t, signal_level(points))[0] for t in thresholds.tolist()]
    assert np.array_equal(np.column_stack(np.broadcast_arrays(*parameters)), built)


def test_a_number_is_on_the_grid_if_it_takes_an_exact_part_off_the_top():
    @lemma("two-definitions")
    def agree(x, top):
        is_grid = top.is_power_of_two() & (
            top >= 2.0 ** (x.format.emin + x.format.mantissa_bits + 1)
        )
        by_subtraction = (abs(x) <= top) & top.adds_exactly(-abs(x))
        return Implication(is_grid, portable._is_on_grid(x, top) == by_subtraction)

    assert prove(agree, "float16").verdict == "proved"
