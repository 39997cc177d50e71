"""Declared arithmetic: the operations, the engine that runs it, and its enclosure."""

import itertools
import json
import math
from functools import partial, reduce

import gmpy2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_bits, ieee

from fpcheck import strategies
from fpcheck.reference import (
    Arithmetic,
    BadInput,
    DeclaredEngine,
    ExactEngine,
    Layer,
    Network,
    get_activation,
    get_format,
)
from fpcheck.reference.accumulation.declaration import read_declaration
from fpcheck.reference.arithmetic import operations
from fpcheck.reference.arithmetic.operations import flushed


@settings(max_examples=400)
@given(st.data())
def test_the_operations_are_mpfrs(data):
    fmt = data.draw(strategies.formats().filter(lambda it: it.has_infinity))
    numbers = strategies.floats(fmt, allow_infinity=True)
    a, b = data.draw(
        st.tuples(numbers, numbers) | strategies.ties(fmt)
        if fmt.bits > 6
        else st.tuples(numbers, numbers)
    )
    c, context = data.draw(numbers), ieee(fmt)
    fused = fmt.round(operations.near_fma(fmt, *np.array([[a], [b], [c]])))[0]
    got = operations.add(fmt, a, b), operations.multiply(fmt, a, b), fused
    a, b, c = map(gmpy2.mpfr, (a, b, c))
    assert_bits(
        got, [float(it) for it in (context.add(a, b), context.mul(a, b), context.fma(a, b, c))]
    )


def one_sum(fmt, weights, values, offset=0.0, **declared):
    network = Network(get_activation("relu", fmt), [Layer.from_dense([weights], [offset])])
    return DeclaredEngine(Arithmetic(**declared)).forward(network, [values])[0, 0]


@pytest.mark.parametrize(
    ("fmt", "weights", "values", "declared", "result"),
    [
        ("fp32", [2.0**67, -(2.0**67)], [1e10, 1e10], {}, 0),
        ("fp32", [2.0**-30, 4097], [1, 4097], {"fma": True}, 16785410),
        ("fp32", [2.0**-30, 4097], [1, 4097], {}, 16785408),
        ("bf16", [1] * 1024, [1] * 1024, {"accumulator": "fp32"}, 1024),
        ("bf16", [1] * 1024, [1] * 1024, {}, 256),
        ("bf16", [1, 2.0**-8, 2.0**-40], [1, 1, 1], {"accumulator": "fp64"}, 1.0078125),
        ("bf16", [1, 2.0**-8, 2.0**-40], [1, 1, 1], {"accumulator": "fp32"}, 1),
        ("bf16", [129, -16640], [129, 1], {"accumulator": "fp32"}, 1),
        ("bf16", [129, -16640], [129, 1], {"accumulator": "fp32", "rounds_products": True}, 0),
        ("e4m3fn", [15, 15], [30, 2], {}, math.nan),
        ("e4m3fn", [15, 15], [30, 2], {"saturates": True}, 448),
        ("e5m2", [57344], [-2], {"saturates": True}, -57344),
        ("fp16", [2.0**-15], [4], {"flushes_subnormals": "inputs"}, 0),
        ("fp16", [2.0**-15], [4], {"flushes_subnormals": "outputs"}, 2.0**-13),
        ("fp16", [2.0**-14], [0.5], {"flushes_subnormals": "outputs"}, 0),
        (
            "fp16",
            [2.0**-14] * 2,
            [0.5] * 2,
            {"flushes_subnormals": True, "accumulator": "fp32"},
            2.0**-14,
        ),
    ],
)
def test_known_sums(fmt, weights, values, declared, result):
    assert_bits(one_sum(fmt, weights, values, **declared), result)


@pytest.mark.parametrize(("name", "zero"), [("fp16", -0.0), ("e4m3fn", -0.0), ("e4m3fnuz", 0.0)])
def test_a_flushed_value_keeps_its_sign_where_zero_has_one(name, zero):
    fmt = get_format(name)
    normal = 2.0**fmt.emin
    values = np.array([-normal, -normal / 2, normal / 2, normal, math.nan])
    assert_bits(flushed(fmt, values), [-normal, zero, 0.0, normal, math.nan])


# Each order on some terms and a bias b, written out. Neighbours in a list are added left to right.
TREES = {
    ("right-to-left", "first"): "[b, 7, 6, 5, 4, 3, 2, 1, 0]",
    ("pairwise", "last"): "[[0, [1, 2]], [[3, 4], [5, 6]], b]",
    ("pairwise", "first"): "[[[b, 0], [1, 2]], [[3, 4], [5, 6]]]",
    (
        "pairwise(long-first)",
        "first",
    ): "[[[[b, 0, 1], 2], [[3, 4], 5]], [[[6, 7], 8], [9, 10]]]",
    ("pairwise", "after-rounding"): "[[[0, 1], [2, 3]], [[4, 5], [6, [7, 8]]], b]",
    ("lanes(2, tail)", "last"): "[[0], [1], 2, b]",
    ("pairwise(long-first)", "last"): "[[[0, 1], 2], [3, 4], b]",
    ("pairwise(adjacent)", "last"): "[[[0, 1], [2, 3]], [4, 5], b]",
    ("blocks(3)", "after-first-block"): "[[0, 1, 2], b, [3, 4, 5], [6, 7]]",
    ("blocks(3)", "first"): "[[b, 0, 1, 2], [3, 4, 5], [6]]",
    ("lanes(3)", "last"): "[[0, 3, 6], [1, 4, 7], [2, 5], b]",
    ("lanes(3, tail)", "first"): "[[b, 0, 3], [1, 4], [2, 5], 6, 7]",
    ("lanes(4, tree)", "last"): "[[[0, 4], [1, 5]], [[2], [3]], b]",
    ("lanes(4, fold, tail)", "last"): "[[[0, 4], [2, 6]], [[1, 5], [3, 7]], 8, 9, b]",
}


@pytest.mark.parametrize("fma", [False, True])
@pytest.mark.parametrize(("order", "bias"), TREES)
def test_each_order_is_its_tree(order, bias, fma):
    fmt, rng = get_format("float16"), np.random.default_rng(0)
    tree, context = json.loads(TREES[order, bias].replace("b", "-1")), ieee(fmt)
    count = max(json.loads(f"[{TREES[order, bias].translate(str.maketrans('[]b', '  0'))}]")) + 1

    def step(pairs, total, part):
        if fma and isinstance(part, int):
            return context.fma(*pairs[part], total)
        return context.add(total, value(pairs, part))

    def value(pairs, part):
        if isinstance(part, int):
            return context.mul(*pairs[part])
        return reduce(partial(step, pairs), part[1:], value(pairs, part[0]))

    for _ in range(40):
        weights, values = fmt.round(rng.normal(0, 1, (2, count + 1))).tolist()
        pairs = [*zip(weights[:-1], values, strict=False), (weights[-1], 1.0)]
        got = one_sum(fmt, weights[:-1], values[:-1], weights[-1], order=order, bias=bias, fma=fma)
        assert got == float(value(pairs, tree))


def test_a_sum_to_odd_keeps_both_sides_of_a_tie():
    for fmt in map(get_format, ("float32", "e11m50")):
        half, speck = fmt.ulp(1.0) / 2, 2.0**-90
        sums = operations.add(
            fmt, [1.0, fmt.next_up(1.0)], [fmt.next_up(half), fmt.next_down(half)]
        )
        assert sums.tolist() == [fmt.next_up(1.0)] * 2
    tie = np.array([[1.5] * 2, [1 + 2.0**-23] * 2, [speck, -speck]])
    assert np.diff(operations.near_fma(get_format("float32"), *tie).astype(np.float32)) == -(
        2.0**-23
    )


def test_a_bias_after_rounding():
    row = "bf16", [256, 1], [1, 1], 1
    assert one_sum(*row, accumulator="fp32") == 258
    assert one_sum(*row, accumulator="fp32", bias="after-rounding") == 256


@settings(max_examples=300)
@given(st.data())
def test_the_default_is_the_exact_engine(data):
    network = data.draw(
        strategies.networks(strategies.activations(strategies.formats(), families=False))
    )
    x = data.draw(strategies.batches(network.format, 2, network.inputs, finite=False))
    y = data.draw(strategies.batches(network.format, 2, network.outputs, finite=False))
    assert_bits(DeclaredEngine().forward(network, x), ExactEngine().forward(network, x))
    assert_bits(DeclaredEngine().backward(network, x, y), ExactEngine().backward(network, x, y))


def test_entries_apply_by_direction_and_shape():
    declared = Arithmetic(
        bias="first",
        when=[
            {"terms": [8, None], "order": "Lanes( 8,Tree )"},
            {"direction": "backward", "batch": (2, 3), "order": "pairwise"},
        ],
    )
    shapes = [("forward", 7, 2), ("forward", 8, 2), ("backward", 9, 3), ("backward", 9, 4)]
    assert [(it.order, it.bias) for it in itertools.starmap(declared.for_sum, shapes)] == [
        ("left-to-right", "first"),
        ("lanes(8, tree)", "first"),
        ("pairwise", "last"),
        ("lanes(8, tree)", "last"),
    ]
    assert read_declaration({"fp16": declared.as_dict()}, get_format("half")) == declared
    assert read_declaration({"fp16": declared.as_dict()}, get_format("bf16")) == Arithmetic()


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        ({"oder": "pairwise"}, "no field 'oder'"),
        ({"order": "lanes(0)"}, "the declared order"),
        ({"fma": "yes"}, "the declared fma"),
        ({"accumulator": "bf16"}, "does not hold every value"),
        ({"accumulator": "float33"}, "unknown format"),
        ({"activation_ulps": -1}, "activation_ulps"),
        ({"activation_ulps": {"rleu": 1}}, "unknown activation"),
        ({"when": {"terms": 3}}, "a list"),
        ({"when": [{"terms": 3}]}, "least, most"),
        ({"when": [{"direction": "up"}]}, "forward or backward"),
        ({"when": [{"saturates": True}]}, "the keys"),
        ("pairwise", "a dict"),
    ],
)
def test_a_bad_declaration_is_named(declared, words):
    with pytest.raises(BadInput, match=words):
        read_declaration(declared, get_format("float16"))
