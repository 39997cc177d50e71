"""Bounds on a sum in any order: they allow every result, and require what all orders give."""

import itertools
import math

import gmpy2
import numpy as np
import pytest
from oracles import ieee

from fpcheck.reference import (
    Arithmetic,
    BadInput,
    DeclaredEngine,
    Layer,
    Network,
    get_activation,
    get_format,
)
from fpcheck.reference.networks.enclosure import enclosure

INF, NAN, TOP = math.inf, math.nan, 2.0**127
OPEN = {"order": "unspecified", "fma": "unspecified"}


def test_the_enclosure_holds_every_tree_and_is_nearly_reached():
    """Every way to add six terms, where each addition loses almost half an ulp."""
    fmt = get_format("float16")

    def results(terms):
        if len(terms) == 1:
            yield terms[0]
        for i, j in itertools.combinations(range(len(terms)), 2):
            rest = [term for k, term in enumerate(terms) if k not in (i, j)]
            yield from results([*rest, float(np.float16(terms[i]) + np.float16(terms[j]))])

    terms = [1.0, *[2.0**-11] * 5]
    network = Network(get_activation("relu", fmt), [Layer.from_dense([terms], [0])])
    low, high = enclosure(network, Arithmetic(order="unspecified"), np.ones((1, 6)))
    found = set(results(terms))
    assert low <= min(found) <= low + 2 * fmt.ulp(0.5)
    assert max(found) <= high <= max(found) + 3 * fmt.ulp(1)


def test_sums_that_cannot_round_are_enclosed_exactly():
    network = Network(get_activation("relu", "bf16"), [Layer.from_dense(np.ones((1, 1000)), [24])])
    declared = Arithmetic("fp32", order="unspecified")
    assert np.ravel(enclosure(network, declared, np.ones((1, 1000)))).tolist() == [1024, 1024]
    with pytest.raises(BadInput, match="leaves a sum open"):
        DeclaredEngine(declared).forward(network, np.ones((1, 1000)))


def allowed(fmt, weights, values, **declared):
    """NaN, ±∞ or a number if it is required; a pair for a range; None if anything passes."""
    network = Network(get_activation("relu", fmt), [Layer.from_dense([weights], [0])])
    arithmetic = Arithmetic(**{"accumulator": "float32"} | OPEN | declared)
    bounds = enclosure(network, arithmetic, np.array([values], float))
    if bounds.is_open.all():
        return None
    if bounds.is_nan.all():
        return "nan"
    low, high = (end.item() for end in bounds)
    return low if low == high else (low, high)


@pytest.mark.parametrize(
    ("fmt", "weights", "values", "declared", "required"),
    [
        ("fp16", [1, 0], [1, NAN], {}, "nan"),
        ("fp16", [1, 0], [1, INF], {}, "nan"),
        ("fp16", [1, -1], [INF, INF], {}, "nan"),
        ("fp16", [1, -2], [5, INF], {}, -INF),
        ("bf16", [1] * 9, [1] * 8 + [INF], {}, INF),
        ("bf16", [1, -2], [5, INF], {"nan_from_infinity": True}, None),
        ("bf16", [1, 0], [5, INF], {"nan_from_infinity": True}, "nan"),
        ("fp16", [256, 256], [256, 1], {}, INF),
        ("fp16", [256, 256], [256, 1], {"saturates": True}, 65504),
        ("fp16", [256, -256], [256, 256], {}, 0),
        ("e4m3fn", [16, 16], [16, 16], {}, "nan"),
        ("fp32", [TOP], [-2], {}, -INF),
        ("fp32", [TOP] * 9, [1] * 9, {}, INF),
        ("fp32", [TOP, TOP, -TOP], [1, 1, 1], {}, (TOP, INF)),
        ("fp32", [TOP, TOP], [2, -2], {}, None),
        ("fp32", [TOP, 1], [-2, INF], {}, None),
        ("fp64", [2.0**1000, 1], [2.0**100, -1], {"accumulator": "fp64"}, INF),
        ("bf16", [256, 1, -256, *[0] * 2045], [1] * 2048, {}, 1),
        ("fp32", [1 + 2.0**-23], [1 + 2.0**-23], {}, 1 + 2.0**-22),
        ("fp32", [1, 2.0**-24], [1, 1], {}, 1),
    ],
)
def test_what_every_order_gives_is_required(fmt, weights, values, declared, required):
    assert allowed(fmt, weights, values, **declared) == required


def results_of_every_tree(context, pairs):
    """With MPFR. Each product is rounded, or fused into the sum that it joins."""

    def results(parts):
        if len(parts) == 1:
            yield float(context.mul(*parts[0]))
        for i, j in itertools.permutations(range(len(parts)), 2):
            rest = [pair for k, pair in enumerate(parts) if k not in (i, j)]
            other = context.mul(*parts[j])
            fused = context.fma(*parts[i], other)
            unfused = context.add(context.mul(*parts[i]), other)
            for total in (fused, unfused):
                yield from results([*rest, (total, gmpy2.mpfr(1))])

    return set(results([tuple(map(gmpy2.mpfr, pair)) for pair in pairs]))


@pytest.mark.parametrize("name", ["float16", "float32", "float64"])
@pytest.mark.parametrize("terms", [2, 3, 4])
def test_few_terms_are_held_to_their_trees(name, terms):
    fmt, rng, tight = get_format(name), np.random.default_rng(0), 0
    slack = 2 + terms if name == "float64" else 2  # float64 products are known only to an ulp
    for _ in range(20):
        weights, values = fmt.round(rng.normal(0, 1, (2, terms))).tolist()
        found = results_of_every_tree(ieee(fmt), zip(weights, values, strict=True))
        ends = np.ravel(allowed(fmt, weights, values, accumulator=name))
        assert ends[0] <= min(found) <= max(found) <= ends[-1]
        spacing = fmt.ulp(max(abs(a * b) for a, b in zip(weights, values, strict=True)))
        tight += max(min(found) - ends[0], ends[-1] - max(found)) <= slack * spacing
    assert tight >= 18
