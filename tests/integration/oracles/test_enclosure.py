"""The enclosure of a declaration allows the result of every engine that meets the declaration."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fpcheck.conformance.probe.schemes import ORDERS
from fpcheck.conformance.trials import families, fillings
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.props.test_matmuls import fixed_declarations, loosenings
from fpcheck.reference import Arithmetic, DeclaredEngine, get_activation, get_format
from fpcheck.reference.accumulation.declaration import BIAS_PLACES, DIRECTIONS
from fpcheck.reference.networks.enclosure import enclosure


def filled(activations, rng):
    """Each filling of the large trials, in small shapes."""
    each_filling = fillings.scaled_sums, fillings.few_terms, fillings.extremes, fillings.non_finite
    for activation, filling, direction in itertools.product(activations, each_filling, DIRECTIONS):
        shape = Shape(*rng.integers(1, 9, 3).tolist())
        yield filling(fillings.LayerPass(activation, Arithmetic(), direction, shape), rng)


@pytest.mark.parametrize(
    "family", ["random", "ties", "cancellation", "subnormals", "overflow", "activations", "filled"]
)
@pytest.mark.parametrize(
    ("fmt", "wide"),
    [
        ("e4m3fn", "fp16"),
        ("e5m2", None),
        ("fp16", "fp32"),
        ("bf16", None),
        ("fp32", None),
        ("fp64", None),
    ],
)
def test_the_enclosure_holds_every_reading_of_a_declaration(fmt, wide, family):
    rng, bounded = np.random.default_rng(1), 0
    activations = [get_activation(name, fmt) for name in ("relu", "gelu", "tanh", "hardswish")]
    for trial in itertools.islice(families.FAMILIES.get(family, filled)(activations, rng), 34):
        features = {
            "saturates": bool(rng.random() < 0.2),
            "rounds_products": bool(rng.random() < 0.2),
        }
        flush = [False, False, True, "inputs", "outputs"][rng.integers(5)]
        everything = dict.fromkeys(("order", "bias", "fma"), "unspecified") | features
        may_flush = "sometimes" if flush else False
        declared = Arithmetic(wide, flushes_subnormals=may_flush, **everything)
        scheme = {
            "order": rng.choice(ORDERS[:16]),
            "bias": str(rng.choice(BIAS_PLACES)),
            "fma": bool(rng.integers(2)),
        }
        engine = DeclaredEngine(Arithmetic(wide, flushes_subnormals=flush, **features, **scheme))
        for got, upstream in (
            (engine.forward(*trial[:2]), None),
            (engine.backward(*trial), trial.upstream),
        ):
            bounds = enclosure(trial.network, declared, trial.x, upstream)
            assert bounds.allows(got).all(), (engine.arithmetic, trial)
            bounded += bounds.is_finite.sum()
    assert bounded > 100


@pytest.mark.parametrize("fmt", ["e4m3fn", "fp16", "fp32"])
@settings(max_examples=8)
@given(data=st.data(), seed=st.integers(0, 2**32))
def test_a_network_on_matrix_kernels_is_enclosed(fmt, data, seed):
    """With formats for the operands and the output, split sums and fused blocks."""
    fixed = data.draw(fixed_declarations(get_format(fmt)))
    loose, engine = data.draw(loosenings(fixed)), DeclaredEngine(fixed)
    family = data.draw(st.sampled_from(["random", "ties", "subnormals", "overflow"]))
    trials = families.FAMILIES[family]([get_activation("relu", fmt)], np.random.default_rng(seed))
    for network, x, upstream in itertools.islice(trials, 2):
        assert enclosure(network, loose, x).allows(engine.forward(network, x)).all()
        gradients = engine.backward(network, x, upstream)
        assert enclosure(network, loose, x, upstream).allows(gradients).all()
