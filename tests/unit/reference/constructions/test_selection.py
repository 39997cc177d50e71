"""Which activations are covered, and how large x, h and f may be."""

import math
from fractions import Fraction

import pytest
from hard_problems import (
    each_theorem_activation,
)

from fpcheck.reference import (
    NotCovered,
    get_activation,
    input_bound,
    upstream_bound,
    value_limit,
)
from fpcheck.reference.constructions import selection


@pytest.mark.parametrize(
    ("name", "x_bound", "h_bound"),
    [
        ("relu", 2**13, 65504),
        ("gelu", 2**13, 65504),
        ("sigmoid", 2**14, 2**9),
        ("tanh", 2**14, 2**8),
        ("relu6", 2**12, 2**6),
        ("softplus", 2, 65504),
        ("squared_relu", 1, 2**10),
        ("leaky_relu", 4, 16),
        ("sin", 2**13, 16),
    ],
)
def test_the_ranges(name, x_bound, h_bound):
    activation = get_activation(name, "float16")
    assert (input_bound(activation), upstream_bound(activation)) == (x_bound, h_bound)


@each_theorem_activation
@pytest.mark.parametrize(
    "fmt", ["e4m2", "e5m8", "float16", "bfloat16", "e6m12", "e6m13", "e6m14", "float32", "float64"]
)
def test_only_sigmoid_and_tanh_cap_value_times_upstream_and_at_2048(name, fmt):
    activation = get_activation(name, fmt)
    fmt, h_bound = activation.format, upstream_bound(activation)
    limit = value_limit(activation, h_bound)
    capped_from = {"sigmoid": 13, "tanh": 14}.get(name, math.inf)
    if fmt.mantissa_bits < capped_from:
        assert limit == fmt.largest
    else:
        # The largest float is one ulp under 2^(emax+1).
        assert Fraction(limit) * Fraction(h_bound) == 2048 * 2 ** (fmt.emax + 1)


def test_a_refusal_has_its_reason_apart_from_its_message():
    for _ in range(2):  # the second refusal comes from a cache
        with pytest.raises(NotCovered) as raised:
            selection.construction_for(get_activation("x^2", "float16"))
        reason = (
            "it has no flat tail toward -∞, "
            "and it has no two finite, unequal values at large neighbouring floats"
        )
        assert raised.value.reason == reason
        assert str(raised.value) == f"the construction does not cover x^2 in float16: {reason}"
    assert NotCovered("too deep: 9").reason == "too deep: 9"


def test_an_activation_that_is_not_covered_has_the_stated_bounds():
    activation = get_activation("x^2", "float16")
    assert not selection.is_covered(activation)
    assert (input_bound(activation), upstream_bound(activation)) == (2**13, 65504)
