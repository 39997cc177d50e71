"""Kinks, and ranges on which an activation is constant."""

import math

import pytest

from fpcheck.reference import (
    get_activation,
)
from fpcheck.reference.activations import features


def test_a_kink_under_a_root_is_listed():
    activation = get_activation("sqrt((x - 1)^2) + 3*x", "e5m2")
    assert features.kinks(activation, activation.format.values()) == [(1, 2, 2, 4)]


@pytest.mark.parametrize("fmt", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("formula", "order", "bound", "constant"),
    [
        ("3", 0, math.inf, True),
        ("x - x", 0, 8, True),
        ("0*abs(x)", 0, 8, True),
        ("max(x - 9, 0)", 0, 8, True),
        ("max(x - 7.9, 0)", 0, 8, False),
        ("max(0.001 - abs(x - 3), 0)", 0, 8, False),  # a bump between any samples
        ("2*x + 1", 1, math.inf, True),
        ("where(x > 0, 1, 0)", 1, math.inf, True),
        ("relu", 1, math.inf, False),
    ],
)
def test_constancy_is_shown_for_whole_ranges(formula, order, bound, constant, fmt):
    assert features.is_constant(get_activation(formula, fmt), order, bound) == constant
