"""Formulas whose terms cancel are decided on arrays, and as Arb decides them."""

import numpy as np
import pytest

from fpcheck.reference import get_activation
from fpcheck.reference.activations import rounded
from fpcheck.reference.activations.pointwise import round_at


@pytest.mark.parametrize(
    "formula",
    [
        "x - log(exp(x) + exp(x))",
        "(exp(x) - exp(-x))/(exp(x) + exp(-x))",
        "log(exp(x) + exp(-x)) - abs(x)",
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
    assert rounded._entries_at.cache_info().misses < 50
    for point, entries in zip(x[::25].tolist(), found[::25].tolist(), strict=True):
        assert entries == [entry.number for entry in round_at(activation.definition, point, fmt)]
