"""The sharp operands are values of their format, and are as sharp as they claim."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from fpcheck.reference import Arithmetic, get_format, matmul
from fpcheck.reference.accumulation.units import named_arithmetic
from fpcheck.reference.matmuls.operands import FILLINGS

IN_FLOAT32 = Arithmetic(accumulator="float32")
DECLARATIONS = [
    ("float16", IN_FLOAT32),
    ("float16", Arithmetic()),
    ("float16", replace(IN_FLOAT32, operands="bfloat16", output="float8_e4m3fn")),
    ("bfloat16", replace(IN_FLOAT32, split_k=2, partials="float16")),
    ("float32", replace(IN_FLOAT32, operands="tf32")),
    ("float64", Arithmetic()),
    ("bfloat16", Arithmetic(fma=True)),
    ("float8_e5m2fnuz", replace(IN_FLOAT32, output="bfloat16")),
    ("float8_e4m3fn", named_arithmetic("ada", get_format("e4m3fn"), output=get_format("float32"))),
    ("float6_e2m3fn", replace(IN_FLOAT32, output="float16")),
    ("float4_e2m1fn", IN_FLOAT32),
]


@pytest.mark.parametrize(("name", "rules"), DECLARATIONS)
def test_every_filling_gives_values_of_the_format_in_any_shape(name, rules):
    fmt, rng = get_format(name), np.random.default_rng(0)
    for kind, filling in FILLINGS.items():
        for rows, terms, columns in [(1, 1, 1), (1, 2, 3), (9, 3, 1), (5, 4, 5), (2, 2100, 9)]:
            a, b = filling(rng, (rows, terms, columns), fmt, rules)
            assert (a.shape, b.shape) == ((rows, terms), (terms, columns)), kind
            assert fmt.contains(a).all(), kind
            assert fmt.contains(b).all(), kind
            assert fmt.has_nan or not np.isnan(a).any(), kind


@pytest.mark.parametrize(("name", "rules"), DECLARATIONS)
@pytest.mark.parametrize("kind", ["exact-sums", "rising-sums", "absorbed-terms"])
def test_exact_fillings_are_summed_without_an_error(name, rules, kind):
    fmt = get_format(name)
    a, b = FILLINGS[kind](np.random.default_rng(1), (4, 24, 3), fmt, rules)
    expected = rules.output_for(fmt).round(a @ b)
    assert expected.any()
    assert np.array_equal(matmul(a, b, format=fmt, arithmetic=rules), expected, equal_nan=True)


@pytest.mark.parametrize("kind", ["ties", "ties-at-underflow", "ties-at-overflow"])
@pytest.mark.parametrize(("name", "output"), [("float16", "float16"), ("e5m2", "float16")])
def test_ties_tell_the_modes_to_nearest_apart(kind, name, output):
    fmt, output = get_format(name), get_format(output)
    rules = replace(IN_FLOAT32, output=output.name)
    a, b = FILLINGS[kind](np.random.default_rng(2), (64, 8, 1), fmt, rules)
    sums = [sum(map(Fraction, row * b[:, 0])) for row in a]
    assert any(output.round_exact(s) != output.round_exact(s, "nearest-away") for s in sums)
