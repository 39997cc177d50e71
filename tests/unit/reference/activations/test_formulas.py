"""Formulas that are malformed or beyond a limit, and functions that stand for others."""

import numpy as np
import pytest

from fpcheck.reference import (
    BadInput,
    NotCovered,
    formula_of,
    get_activation,
)
from fpcheck.reference.activations.definitions import define
from fpcheck.testing import assert_rounded


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("relux", BadInput, "unknown activation"),
        ("x +", BadInput, "column 4"),
        ("2x", BadInput, "column 2 .*2 ⟨here⟩ x"),
        ("gleu", BadInput, "did you mean gelu"),
        ("x*softplsu(x)", BadInput, "column 3 .* softplus"),
        ("x; slope(x) = 1", BadInput, "column 10 .* a number"),
        ("x; slope(0) = x", BadInput, "a constant"),
        ("x; slope(0) = 1; slope(0) = 2", BadInput, "no slope is declared yet"),
        ("x" + "".join(f"; slope({k}) = 0" for k in range(17)), NotCovered, "at most 16"),
        ("where(x, 1, 2)", BadInput, "a comparison"),
        ("__import__('os')", BadInput, "column 1"),
        ("", BadInput, "the end"),
        ("(" * 900 + "x" + ")" * 900, NotCovered, "nests deeper"),
        ("x+" * 900 + "x", NotCovered, "nests deeper"),
        ("x" + " + x" * 900, NotCovered, "limit"),
        ("1e999999999*x", NotCovered, "exponents"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_formulas(text, error, words):
    with pytest.raises(error, match=words):
        get_activation(text, "float16")


def test_rsqrt_is_the_reciprocal_of_the_square_root():
    assert define("x*rsqrt(1 + x^2)").plain == define("x*(1/sqrt(1 + x^2))").plain
    assert formula_of(lambda x: x.rsqrt()) == "rsqrt(x)"
    assert_rounded(np.float16([0.5, 4, 0.5771]), "rsqrt(x)", np.float16([4, 0.0625, 3]), max_ulps=0)
