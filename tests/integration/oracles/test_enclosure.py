"""The enclosure of a declaration allows the result of every engine that meets the declaration."""

import itertools

import numpy as np
import pytest

from fpcheck.conformance.probe.schemes import ORDERS
from fpcheck.conformance.trials import families, fillings
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.reference import Arithmetic, DeclaredEngine, get_activation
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
