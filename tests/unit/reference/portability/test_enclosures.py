"""The proof's bounds hold what engines really give."""

import numpy as np
import pytest
from liberties import FORMATS, plain_declarations, sharp_sums, unit_declarations
from unruly_engine import UnrulyEngine

from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Arithmetic,
    DeclaredEngine,
    Layer,
    Network,
    get_activation,
    get_format,
)
from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.portability.assumptions import assumptions_on
from fpcheck.reference.portability.declarations import beyond_proof, covered_units
from fpcheck.reference.portability.passes import Passes


def bounds_on_sums(fmt, layer, x):
    network = Network(get_activation("relu", fmt), [layer])
    return Passes(network).enclose(x, np.zeros((len(x), layer.outputs))).values


def count_escapes(fmt, arithmetics, seeds):
    """How many sums leave their bounds, and how many of the bounds are a single number."""
    escapes = single = 0
    for seed in seeds:
        layer, x = sharp_sums(np.random.default_rng(seed), fmt)
        bounds = bounds_on_sums(fmt, layer, x)
        single += int((bounds.is_finite & bounds.is_single & (bounds.low != 0)).sum())
        for arithmetic in arithmetics:
            with np.errstate(all="ignore"):
                sums = DeclaredEngine(arithmetic).sums(fmt, "forward", layer, x)
            escapes += int((bounds.is_finite & ~bounds.allows(sums)).sum())
    return escapes, single


@pytest.mark.parametrize("name", FORMATS)
def test_sums_of_declared_engines_and_matrix_units_are_enclosed(name):
    fmt = get_format(name)
    arithmetics = [*plain_declarations(name), *unit_declarations(name).values()]
    assert [beyond_proof(arithmetic, fmt) for arithmetic in arithmetics] == [None] * len(
        arithmetics
    )
    escapes, single = count_escapes(fmt, arithmetics, range(12))
    assert escapes == 0
    assert single > 500


@pytest.mark.parametrize(
    ("name", "fields", "reason"),
    [
        ("float32", {"operands": "tf32"}, "shortens its operands"),
        ("float32", {"accumulator": "float64", "output_rounding": "up"}, "rounded up"),
        ("float32", {"block_size": 4, "block_rounding": "toward-zero"}, "too few bits"),
        ("float16", {"block_size": 4, "alignment_bits": 13}, "too few bits"),
        ("float16", {"accumulator": "float32", "output": "float32"}, "results are in float32"),
        ("bfloat16", {"accumulator": "tf32"}, "twice"),
        ("float32", {"when": [{"terms": (2, 5), "operands": "bfloat16"}]}, "shortens"),
    ],
)
def test_a_declaration_that_leaves_the_bounds_is_beyond_the_proof(name, fields, reason):
    fmt, arithmetic = get_format(name), Arithmetic(**fields)
    assert reason in beyond_proof(arithmetic, fmt)
    assert any(count_escapes(fmt, [arithmetic], [seed])[0] for seed in range(40))


def test_the_matrix_units_that_are_covered():
    shared = ["a100", "a2", "ada", "l40s", "h100", "h200", "b200", "mi100", "mi250", "mi300"]
    assert covered_units(get_format("float16")) == ["v100", *shared]
    assert covered_units(get_format("bfloat16")) == [*shared, "amx", "avx512-bf16"]
    assert covered_units(get_format("float32")) == covered_units(get_format("float64")) == []


@pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)
def test_every_float16_value_of_an_activation_is_enclosed_with_its_errors(name):
    activation = get_activation(name, "float16")
    fmt, assumptions = activation.format, assumptions_on(activation)
    x = fmt.values(-64, 64)
    is_anchor = (np.abs(x) >= 32) | (x == 0) | (assumptions.is_identity & (x >= 2.0**-14))
    for reach in (0, 1, 5000):
        around = Bounds(*(fmt.from_ordinals(fmt.ordinals(x) + way * reach) for way in (-1, 1)))
        bounds, slopes = assumptions.values(around), assumptions.slopes(around)
        for error in (-8, 8):
            values = fmt.from_ordinals(fmt.ordinals(activation.value(x)) + error * ~is_anchor)
            assert bounds.allows(values).all()
        assert (np.isnan(slopes) | (is_anchor & (slopes == activation.derivative(x)))).all()


@pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)
def test_both_passes_of_ordinary_networks_are_enclosed(name):
    """Large weights put units at the anchors. The wide first layer makes rows share a box."""
    activation, rng = get_activation(name, "bfloat16"), np.random.default_rng(0)
    fmt, layers = activation.format, []
    for inputs, outputs in [(2, 160), (160, 6), (6, 2)]:
        weights = rng.normal(size=(outputs, inputs)) * (rng.random((outputs, inputs)) < 3 / inputs)
        bias = rng.normal(size=outputs)
        layers.append(Layer.from_dense(fmt.round(weights * 2**12) + 0.0, fmt.round(bias * 2**12)))
    network = Network(activation, layers)
    x, upstream = fmt.round(rng.normal(1, 0.2, (32, 2))), fmt.round(rng.normal(size=(32, 2)))
    enclosure = Passes(network).enclose(x, upstream)
    clear = np.setdiff1d(np.arange(32), list(enclosure.obstacles))
    assert len(clear) >= 16
    for seed in range(4):
        engine = UnrulyEngine(activation, seed, skips_roundings=seed % 2 == 1)
        values, gradients = engine.evaluate(network, x, upstream)
        assert enclosure.values.allows(values).all()
        assert enclosure.gradients.allows(gradients)[clear].all()
