"""The one result of a dot product under a declaration that fixes it."""

import functools
import json
import math
import re

import numpy as np
import pytest
from oracles import assert_bits, ieee

from fpcheck.conformance.causes import faulty
from fpcheck.reference import Arithmetic, DeclaredEngine, Layer, Network, get_activation, get_format
from fpcheck.reference.accumulation import ordered_sums


def one_sum(fmt, weights, values, offset=0.0, **declared):
    """weights·values + offset, under a declaration."""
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


def test_a_bias_after_rounding():
    row = "bf16", [256, 1], [1, 1], 1
    assert one_sum(*row, accumulator="fp32") == 258
    assert one_sum(*row, accumulator="fp32", bias="after-rounding") == 256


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
    context = ieee(fmt)
    tree = json.loads(TREES[order, bias].replace("b", "-1"))  # the bias is the last pair
    count = len(re.findall(r"\d+", TREES[order, bias]))

    def sum_of(part, pairs):
        if isinstance(part, int):
            return context.mul(*pairs[part])
        total = sum_of(part[0], pairs)
        for branch in part[1:]:
            if fma and isinstance(branch, int):
                total = context.fma(*pairs[branch], total)
            else:
                total = context.add(total, sum_of(branch, pairs))
        return total

    for _ in range(40):
        (*weights, offset), (*values, _) = fmt.round(rng.normal(0, 1, (2, count + 1))).tolist()
        pairs = [*zip(weights, values, strict=True), (offset, 1.0)]
        got = one_sum(fmt, weights, values, offset, order=order, bias=bias, fma=fma)
        assert got == float(sum_of(tree, pairs))


def long_sums(fmt, scale):
    """Sparse and dense rows of 200 terms, on inputs with zeros of both signs and one overflow."""
    rng = np.random.default_rng(0)
    weights = rng.normal(0, 1, (4, 200)) * (rng.random((4, 200)) < [[1], [1], [0.3], [0.02]])
    x = scale * rng.normal(0, 1, (3, 200)) * (rng.random((3, 200)) < [[1], [0.1], [1]])
    x[2, 150:153] = fmt.largest
    layer = Layer.from_dense(fmt.round(weights), np.zeros(4))
    return Network(get_activation("relu", fmt), [layer]), fmt.round(x)


@pytest.mark.parametrize("name", ["e4m3fnuz", "e6m9", "float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    "engine",
    [
        DeclaredEngine(),
        DeclaredEngine(Arithmetic(fma=True, flushes_subnormals=True)),
        DeclaredEngine(Arithmetic(order="lanes(3)", bias="first", saturates=True)),
        faulty.Misrounding(faulty.truncated, None, Arithmetic()),
    ],
    ids=["plain", "fused", "lanes", "truncating"],
)
def test_guessing_partial_sums_changes_no_bit(engine, name, monkeypatch):
    fmt = get_format(name)
    trials = [long_sums(fmt, scale) for scale in (1, 2.0**fmt.emin)]
    guessed = [engine.forward(*trial) for trial in trials]
    monkeypatch.setattr(ordered_sums, "_after_steps", ordered_sums._one_by_one)
    monkeypatch.setattr(ordered_sums, "_NUMBERS_IN_CACHE", 9)
    assert_bits(guessed, [engine.forward(*trial) for trial in trials])


@pytest.mark.parametrize("name", ["e6m9", "float16", "bfloat16", "float32", "float64"])
def test_long_sums_agree_with_mpfr(name):
    fmt = get_format(name)
    network, x = long_sums(fmt, scale=1)
    context, expected = ieee(fmt), np.zeros((3, 4))
    for (row, unit), _ in np.ndenumerate(expected):
        products = map(context.mul, network.layers[0].dense()[unit].tolist(), x[row].tolist())
        expected[row, unit] = context.add(functools.reduce(context.add, products), 0.0)
    assert_bits(DeclaredEngine().forward(network, x), expected)
