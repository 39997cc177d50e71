"""Exact sums have one right result, and show what an enclosure alone would let pass."""

import math
from fractions import Fraction

import numpy as np
import pytest

from fpcheck.conformance.checks import Failure, Tally, judge
from fpcheck.conformance.expectations import expect, run_engine
from fpcheck.conformance.trials import fillings
from fpcheck.conformance.trials.fillings import LayerPass
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.reference import Arithmetic, DeclaredEngine, get_activation
from fpcheck.reference.accumulation.declaration import DIRECTIONS

RELU = get_activation("relu", "bfloat16")
OPEN = {"order": "unspecified", "fma": "unspecified"}


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(
    ("fmt", "declared"),
    [
        ("bfloat16", {"accumulator": "float32"}),
        ("float16", {"accumulator": "float32", "flushes_subnormals": "sometimes"}),
        ("float16", {"accumulator": "float32", "rounds_products": True}),
        ("e4m3fn", {"accumulator": "float16"}),
        ("e5m2", {}),
        ("e2m1", {}),
        ("bfloat16", {}),
        ("float32", {}),
        ("float64", {}),
    ],
    ids=str,
)
def test_exact_sums_have_one_right_result_at_any_length(fmt, declared, direction):
    activation, arithmetic = get_activation("relu", fmt), Arithmetic(**declared, **OPEN)
    fmt, rng = activation.format, np.random.default_rng(0)
    for terms in (1, 2, 5, 64, 257, 2049, 16384):
        layer_pass = LayerPass(activation, arithmetic, direction, Shape(3, terms, 4))
        trial = fillings.exact_sums(layer_pass, rng)
        bounds, (layer,) = expect(arithmetic, trial, direction).bounds, trial.network.layers
        assert ((bounds.low == bounds.high) | bounds.is_nan).all()
        assert bounds.is_finite.any()
        if direction == "forward":
            pairs = [*zip(trial.x[2], layer.dense()[1], strict=True), (layer.bias[1], 1)]
        else:
            pairs = zip(trial.upstream[2], layer.dense()[:, 1], strict=True)
        total = Fraction(math.fsum(a * b for a, b in pairs))
        assert bounds.allows(np.full((3, 4), fmt.round_exact(total)))[2, 1]


@pytest.mark.parametrize("terms", [16, 300, 4096])
def test_exact_sums_show_an_accumulator_that_is_a_few_bits_short(terms):
    declared = Arithmetic("float32", **OPEN)
    layer_pass = LayerPass(RELU, declared, "forward", Shape(16, terms, 16))
    trial = fillings.exact_sums(layer_pass, np.random.default_rng(0))
    for accumulator, verdict in (("float32", Tally), ("e8m19", Failure)):
        engine = DeclaredEngine(Arithmetic(accumulator, order="pairwise"))
        got = run_engine(engine, trial, "forward")
        assert isinstance(judge(declared, trial, "forward", got), verdict)
