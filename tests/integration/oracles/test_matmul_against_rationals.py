"""`matmul` and `DeclaredEngine` against the slow twin in rationals, under drawn declarations."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_bits

from fpcheck.reference import DeclaredEngine, Layer, get_format, matmul
from fpcheck.reference.accumulation.declaration import read_declaration
from fpcheck.reference.accumulation.steps import Steps
from fpcheck.reference.accumulation.units import UNITS, named_arithmetic
from fpcheck.reference.matmuls.draws import wild_values
from fpcheck.reference.matmuls.exact_product import exact_matmul
from fpcheck.strategies import arithmetics

FORMATS = [
    "float16",
    "bfloat16",
    "float32",
    "e4m3fn",
    "e5m2fnuz",
    "float4_e2m1fn",
    "float64",
    "e9m30",
]


def check_against_twin(fmt, rules, rng):
    """Wide, tall and batched products take different loops, and the engine takes NumPy's."""
    terms = rng.choice([1, 2, 3, 5, 8, 13, 37])
    a, b = wild_values(rng, fmt, (2, terms)), wild_values(rng, fmt, (terms, 3))
    c = wild_values(rng, Steps(fmt, rules).bias_format, (2, 3))
    expected = exact_matmul(fmt, rules, a, b, c)
    options = {"format": fmt, "arithmetic": rules}
    assert_bits(matmul(a, b, c, **options), expected)
    assert_bits(matmul(a, b[:, 0], c[:, 0], **options), expected[:, 0])
    columns = matmul(a, b.T[:, :, None], c.T[:, :, None], **options)
    assert_bits(columns[:, :, 0].T, expected)
    layer = Layer.from_dense(a, c[:, 0])
    assert_bits(DeclaredEngine(rules).sums(fmt, "forward", layer, b.T[:1]), expected[:, 0])


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=12)
@given(data=st.data(), seed=st.integers(0, 2**32))
def test_drawn_declarations(name, data, seed):
    rules = data.draw(arithmetics(name, kernels=True))
    check_against_twin(get_format(name), rules, np.random.default_rng(seed))


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: f"{unit.cards[0]}-{unit.accumulator}")
def test_named_units(unit):
    rng = np.random.default_rng(0)
    for fmt in map(get_format, unit.formats):
        rules = named_arithmetic(unit.cards[0], fmt, output=get_format(unit.accumulator))
        check_against_twin(fmt, rules, rng)


@pytest.mark.parametrize(
    ("name", "dtype", "declared"),
    [
        ("float16", "float16", {"unit": "h100", "output": "float32"}),
        ("float16", "float32", {"unit": "v100"}),
        ("bfloat16", "bfloat16", {"unit": "mi100"}),
        ("float32", "float32", {"unit": "a100"}),
        ("float32", "float32", {"unit": "mi300", "operand_rounding": "nearest-away"}),
        ("e4m3fn", "e4m3fn", {"unit": "ada", "output": "float32"}),
        ("float16", "float16", {"accumulator": "float32", "order": "lanes(4)", "fma": True}),
    ],
)
def test_large_arrays_in_their_own_types(name, dtype, declared):
    """They span several vectors and panels, and are read by compiled loops. The twin samples."""
    fmt, rng = get_format(name), np.random.default_rng(0)
    rules = read_declaration(declared, fmt)
    for _ in range(3):
        a, b = wild_values(rng, fmt, (35, 70)), wild_values(rng, fmt, (70, 35))
        c = wild_values(rng, rules.output_for(fmt), (35, 35))
        stored_a, stored_b = (values.astype(get_format(dtype).dtype) for values in (a, b))
        stored_c = c.astype(rules.output_for(fmt).dtype)
        results = matmul(stored_a, stored_b, stored_c, format=fmt, arithmetic=rules)
        sample = np.s_[::17]
        expected = exact_matmul(fmt, rules, a[sample], b[:, sample], c[sample, sample])
        assert_bits(results[sample, sample], expected)
        pairs = stored_a[:, None], stored_b.T[:, :, None], stored_c.diagonal()[:, None, None]
        assert_bits(matmul(*pairs, format=fmt, arithmetic=rules).ravel(), results.diagonal())
