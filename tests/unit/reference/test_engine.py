import itertools
import math

import numpy as np
import pytest
from gmpy2 import mpfr
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_bits, dtype_passes, every_pattern, ieee, widen

from fpcheck import strategies
from fpcheck.reference import (
    BadInput,
    ExactEngine,
    Layer,
    Network,
    ReferenceEngine,
    get_activation,
    get_format,
)
from fpcheck.reference.arithmetic import exact, rounding
from fpcheck.reference.arithmetic.formats import NAMED_FORMATS
from fpcheck.reference.networks import dense_engine, engine

OPERATIONS = [
    (engine.add, exact.add, np.add, "add"),
    (engine.multiply, exact.multiply, np.multiply, "mul"),
]
operations = pytest.mark.parametrize(("fast", "slow", "ufunc", "name"), OPERATIONS, ids=["⊕", "⊗"])


def products_in_a_layer(fmt, a, b):
    """a[i] ⊗ b[j] by the layer loop, which may pick another rule than `engine.multiply`."""
    layer = Layer(1, np.arange(len(a) + 1), np.zeros(len(a)), a, np.full(len(a), -0.0))
    return engine.forward(Network(get_activation("relu", fmt), [layer]), b[:, None]).T


@operations
@pytest.mark.parametrize("fmt", [fmt for fmt in NAMED_FORMATS if fmt.bits == 8], ids=str)
def test_all_pairs_of_an_8_bit_format(fmt, fast, slow, ufunc, name):
    a, b = (it.ravel() for it in np.meshgrid(*[every_pattern(fmt.dtype)] * 2))
    with np.errstate(all="ignore"):
        expected = ufunc(a, b)
    a, b = widen(a), widen(b)
    assert_bits(fast(fmt, a, b), expected)
    assert_bits([slow(fmt, *pair) for pair in zip(a.tolist(), b.tolist(), strict=True)], expected)


@operations
@pytest.mark.parametrize("fmt", ["e4m3fn_sat", "e4m3fnuz_sat", "e5m2fnuz_sat", "e2m1", "e2m5"])
def test_all_pairs_of_formats_with_no_dtype(fmt, fast, slow, ufunc, name):
    fmt = get_format(fmt)
    a, b = (it.ravel() for it in np.meshgrid(fmt.values(), fmt.values()))
    expected = fmt.round(ufunc(a, b))  # float64 holds these sums and products exactly
    assert_bits(fast(fmt, a, b), expected)
    assert_bits([slow(fmt, *pair) for pair in zip(a.tolist(), b.tolist(), strict=True)], expected)


@operations
@pytest.mark.parametrize("fmt", ["float16", "bfloat16"])
def test_every_16_bit_value_against_a_spread_of_others(fmt, fast, slow, ufunc, name):
    fmt = get_format(fmt)
    every = every_pattern(fmt.dtype)
    a, b = np.meshgrid(every, np.random.default_rng(0).choice(every, 60))
    with np.errstate(all="ignore"):
        assert_bits(fast(fmt, widen(a), widen(b)), ufunc(a, b))


@operations
@settings(max_examples=600)
@given(data=st.data())
def test_generic_formats_against_mpfr(fast, slow, ufunc, name, data):
    fmt = data.draw(strategies.formats().filter(lambda fmt: fmt.has_infinity))
    number = strategies.floats(fmt, allow_infinity=True, allow_nan=True)
    ties = strategies.ties(fmt, operation="add" if name == "add" else "multiply")
    a, b = data.draw(st.tuples(number, number) | ties)
    if math.isfinite(b) and data.draw(st.booleans()):
        b = data.draw(st.sampled_from([fmt.next_up(b), fmt.next_down(b)]))
    expected = float(getattr(ieee(fmt), name)(mpfr(a), mpfr(b)))
    assert_bits([fast(fmt, a, b), slow(fmt, a, b)], expected)


@pytest.mark.parametrize(
    ("fmt", "operation", "a", "b"),
    [
        ("e8m40", "add", 1.0, 2.0**-41 + 2.0**-80),
        ("e8m30", "mul", 1 + 2.0**-30, 1.5 - 2.0**-30),
        ("e8m10", "mul", 2.0**-68 * 1.4384765625, 2.0**-70 * 1.390625),
        ("e11m30", "mul", 2.0**-527 * (1 + 2.0**-30), 2.0**-526 * (1 - 2.0**-31)),
    ],
)
def test_cases_that_rounding_twice_gets_wrong(fmt, operation, a, b):
    fmt = get_format(fmt)
    fast = engine.add if operation == "add" else engine.multiply
    assert fast(fmt, a, b) == float(getattr(ieee(fmt), operation)(mpfr(a), mpfr(b)))


@pytest.mark.parametrize("mantissa_bits", range(1, 8))
def test_the_shortcut_for_moderate_values_on_all_mantissas(mantissa_bits):
    fmt = get_format(f"e8m{mantissa_bits}")
    a, b = fmt.values(1, 2), np.concatenate([fmt.values(2.0**-26, 4), fmt.values(-4, -(2.0**-26))])
    ones = np.ones(1, np.float32)
    choose = rounding.rule_chooser(rounding.working_type_and_rule(fmt)[1], ones, ones)
    assert isinstance(choose(b.astype(np.float32)), rounding.Veltkamp)
    assert_bits(engine.add(fmt, a[:, None], b), fmt.round(a[:, None] + b))
    assert_bits(products_in_a_layer(fmt, a, b), fmt.round(a[:, None] * b))


@pytest.mark.parametrize("weight", [2.0**-133, 2.0**-70, 1.0, 2.0**60, 2.0**120])
def test_the_shortcut_gives_way_to_underflow_and_overflow(weight):
    fmt = get_format("bfloat16")
    a = fmt.round(weight * np.array([1, 1.0078125, 1.5, 3, 127]))
    b = fmt.values(fmt.smallest)  # ascending, so that some blocks are moderate and some are not
    assert_bits(products_in_a_layer(fmt, a, b), fmt.round(a[:, None] * b))


@pytest.mark.parametrize("fmt", NAMED_FORMATS, ids=str)
@settings(max_examples=60)
@given(data=st.data())
def test_both_engines_give_the_bits_of_numpy_and_ml_dtypes(fmt, data):
    network = data.draw(strategies.networks(strategies.activations(fmt, families=False)))
    finite = data.draw(st.booleans())
    x = data.draw(strategies.batches(fmt, 3, network.inputs, finite=finite))
    y = data.draw(strategies.batches(fmt, 3, network.outputs, finite=finite))
    values, gradients = dtype_passes(network, x, y)
    for candidate in (ReferenceEngine(), ExactEngine()):
        assert_bits(candidate.forward(network, x), values)
        assert_bits(candidate.backward(network, x, y), gradients)


@pytest.mark.parametrize("fmt", NAMED_FORMATS, ids=str)
@pytest.mark.parametrize("scale", [0.01, 1, 60])
def test_wide_sparse_networks_over_several_blocks(fmt, scale):
    rng = np.random.default_rng(1)

    def draw(*shape):
        values = np.clip(rng.normal(0, scale, shape), -fmt.largest, fmt.largest)
        return fmt.round(values * (rng.random(shape) < 0.6))

    layers = [Layer.from_dense(draw(m, n), draw(m)) for n, m in [(5, 37), (37, 19), (19, 3)]]
    network = Network(get_activation("relu", fmt), layers)
    x, y = draw(531, 5), draw(531, 3)
    for got, expected in zip(
        engine.evaluate(network, x, y), dtype_passes(network, x, y), strict=True
    ):
        assert_bits(got, expected)


@pytest.mark.parametrize("fmt", ["e4m3", "float64"])
def test_the_exact_fma_on_special_values(fmt):
    fmt = get_format(fmt)
    sizes = [0.0, fmt.smallest, 1.5, fmt.largest, math.inf]
    for operands in itertools.product([math.nan, *sizes, *(-it for it in sizes)], repeat=3):
        assert_bits(exact.fma(fmt, *operands), float(ieee(fmt).fma(*map(mpfr, operands))))


def test_a_weight_left_out_still_acts_as_zero():
    network = Network(get_activation("relu", "float16"), [Layer.from_dense([[1, 0]], [-0.0])])
    x = [[1, math.inf], [-0.0, -1], [-0.0, 1], [math.inf, 1]]
    assert_bits(engine.forward(network, x)[:, 0], [math.nan, -0.0, 0.0, math.inf])


def test_memory_is_bounded_by_running_fewer_lanes(monkeypatch):
    monkeypatch.setattr(dense_engine, "BLOCK_BYTES", 4000)
    for units, lanes in ((1, 256), (10, 96), (50, 20), (5000, 1)):
        layer, blocks = Layer.from_dense(np.ones((units, 1)), np.zeros(units)), []
        network = Network(get_activation("relu", "float32"), [layer])
        assert (engine.forward(network, np.ones((300, 1)), progress=blocks.append) == 1).all()
        assert (blocks[0], sum(blocks)) == (lanes, 300)


def test_a_nan_with_a_payload_stays_nan():
    nan = np.array([2**63 - 1], dtype=np.uint64).view(np.float64)
    assert math.isnan(engine.add(get_format("bfloat16"), nan, 1.0)[0])


def test_batches_are_checked_and_left_unchanged():
    network = Network(get_activation("relu", "float32"), [Layer.from_dense([[2]], [1])] * 2)
    x = np.array([[3.0]])
    assert engine.evaluate(network, x, x) == ([[15]], [[12]])
    assert x == 3
    assert engine.forward(network, np.empty((0, 1))).shape == (0, 1)
    for bad, words in (([1.0], "shape"), ([[0.1]], "round it first"), ([[1], [2]], "rows")):
        with pytest.raises(BadInput, match=words):
            engine.backward(network, x, bad)
