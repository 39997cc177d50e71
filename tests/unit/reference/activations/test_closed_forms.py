"""The compiled σ and σ′ have the bits of those that come from the formula."""

import numpy as np
import pytest
from oracles import assert_bits

from fpcheck.reference import THEOREM_ACTIVATIONS, get_activation
from fpcheck.reference.activations import closed_forms

# Where the loops change their method, where a tail rounds to its line, and where a slope is 0.
LANDMARKS = [2.0**-60, 0.3466, 0.7518, 1.2785, 8**0.5, 14.3, 22.63, 38.6, 38.99, 103.9, 108.7]
LANDMARKS += [128, 212, 256, 373, 380, 745, 751.7, 760]


def compiled(activation, x):
    values, slopes = np.empty_like(x), x.copy()
    closed_forms.activate(activation, slopes, values)
    return np.array([values, slopes])


@pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)
@pytest.mark.parametrize("format_name", ["float16", "bfloat16"])
def test_every_input_of_16_bits(name, format_name):
    activation = get_activation(name, format_name)
    x = np.append(activation.format.values(), [-0.0, np.inf, -np.inf, np.nan])
    assert_bits(compiled(activation, x), activation.value_and_derivative(x))


@pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)
@pytest.mark.parametrize("format_name", ["float32", "e9m32", "e10m20", "float64"])
def test_wide_formats_against_arb(name, format_name):
    activation, rng = get_activation(name, format_name), np.random.default_rng(0)
    fmt = activation.format
    marks = fmt.ordinals(fmt.round([*LANDMARKS, 2.0**fmt.emin, 2.0 ** (fmt.emin + 1)]))
    ordinals = [0, 1, 3, *marks, *(marks - 1), fmt.largest_ordinal, fmt.largest_ordinal + 1]
    near_ties = np.array([1, 2, 3, 6]) * 2.0 ** (-1 - fmt.mantissa_bits)
    sizes = [*fmt.from_ordinals(ordinals), *near_ties, *fmt.round(rng.exponential(4, 20))]
    x = np.concatenate([sizes, np.negative(sizes)])
    assert_bits(compiled(activation, x).T, [activation.at(point) for point in x.tolist()])


def test_only_the_very_formula_has_a_closed_form():
    assert closed_forms.has_closed_form(get_activation("x*sigmoid(x)", "float32"))
    assert not closed_forms.has_closed_form(get_activation("relu; slope(0) = 1", "float32"))
