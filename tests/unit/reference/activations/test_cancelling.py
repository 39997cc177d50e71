"""Formulas whose terms cancel are decided on arrays, and as Arb decides them."""

import numpy as np
import pytest
from oracles import assert_bits

from fpcheck.reference import get_activation
from fpcheck.reference.activations import rounded
from fpcheck.reference.arrays import same_bits

SIGN_UNKNOWN_TO_ARB = "log(exp(x) + exp(-x)) - abs(x)"


@pytest.mark.parametrize(
    "formula",
    [
        "x - log(exp(x) + exp(x))",
        "(exp(x) - exp(-x))/(exp(x) + exp(-x))",
        SIGN_UNKNOWN_TO_ARB,
        "sin(x)^2 + cos(x)^2",
        "(exp(x) - 1 - x)/x^2",
        "sqrt(x^2 + 1) - x",
        "tanhshrink",
    ],
)
def test_few_entries_need_arb(formula):
    activation = get_activation(formula, "float32")
    fmt, rng = activation.format, np.random.default_rng(0)
    x = fmt.from_ordinals(rng.integers(-fmt.largest_ordinal, fmt.largest_ordinal, 2000))
    rounded._entries_at.cache_clear()
    found = activation.entries(x).numbers.T
    negative_zeros = same_bits(found, -0.0).any(axis=1).sum()  # Arb has the last word on those
    if formula != SIGN_UNKNOWN_TO_ARB:
        assert rounded._entries_at.cache_info().misses < 50 + negative_zeros
    for point, entries in zip(x[::25].tolist(), found[::25].tolist(), strict=True):
        assert_bits(entries, activation.at(point))
