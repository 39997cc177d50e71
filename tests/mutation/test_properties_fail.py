"""Break one thing under each property, and see the property notice."""

import dataclasses

import numpy as np
import pytest
from property_runs import cell_of, failure_of, modules_with_other_properties

from fpcheck.props import test_conditions, test_gadgets, test_networks, test_theorems
from fpcheck.reference import Layer, Network, NotCovered, build_network, get_activation
from fpcheck.reference.constructions import first_units, weights
from fpcheck.reference.constructions.flat_tail import (
    builders,
    circuit,
    detectors,
    gradients,
    selectors,
    support,
)
from fpcheck.reference.networks import dense_engine, kernels, remnants, step_bounds

ELU = get_activation("elu", "e4m3")


def wrap(target, name, change):
    """A fault: `change` takes the real function's result, then its arguments."""

    def install(monkeypatch):
        real = getattr(target, name)
        monkeypatch.setattr(target, name, lambda *a, **k: change(real(*a, **k), *a))

    return install


def with_output(network, weights=None, bias=None):
    last = network.layers[-1]
    changed = last.weights if weights is None else weights(last.weights)
    layer = Layer(last.inputs, last.indptr, last.indices, changed, bias or last.bias)
    return Network(network.activation, [*network.layers[:-1], layer])


def leaky(network, *_):
    """Right values on small x, but a path from x to the output that is never cut."""
    unit = Layer.from_dense([[2.0**-9]], [0.0])
    first = Layer.from_dense([[1.0] * network.inputs], [0.0])
    passing = [first, *[Layer.from_dense([[1.0]], [0.0])] * (network.depth - 2), unit]
    return test_theorems.compose(Network(network.activation, passing), network)


def reversed_sums(monkeypatch):
    def affine(fmt, layer):
        flipped = real(fmt, Layer.from_dense(layer.dense()[:, ::-1], layer.bias))
        return lambda values, sums: flipped(values[::-1].copy(), sums)

    real = dense_engine.affine
    monkeypatch.setattr(dense_engine, "affine", affine)


def unsigned_products(monkeypatch):
    def multiply_into(a, *rest):
        real(a, *rest)
        np.abs(a, out=a)

    real = kernels.multiply_into
    monkeypatch.setattr(kernels, "multiply_into", multiply_into)


def flattened(monkeypatch):
    flat = get_activation("1", ELU.format)
    monkeypatch.setattr(ELU, "entries", flat.entries)
    monkeypatch.setattr(ELU, "at", flat.at)


def boxes_of_one_row(monkeypatch):
    real = remnants.Box.around
    monkeypatch.setattr(remnants.Box, "around", lambda x, upstream: real(x[:1], upstream))


halved_maxima = wrap(remnants, "cells_of", lambda cells, _: cells._replace(maxima=cells.maxima / 2))
no_gradients = wrap(builders, "gradient_terms", lambda terms, *_: [])
halved_values = wrap(
    builders, "value_terms", lambda terms, *_: [(u, w / 2) for u, w in terms if abs(w) > 0.1]
)
weak_gates = wrap(circuit, "quench_weight", lambda weight, *_: 0.125)
one_loss = wrap(builders, "_entries", lambda entries, *_: list(entries)[1:])
unwiped = wrap(
    selectors,
    "sign_stages",
    lambda stages, *_: [*stages[:3], [stages[3][0][2::3], *stages[3][1:]]],
)
swapped = wrap(test_theorems, "compose", lambda _, first, second: first)

FAULTS = [
    (test_theorems.test_theorem_3_1, no_gradients),
    (test_theorems.test_theorem_3_1, halved_values),
    (test_theorems.test_theorem_3_1, weak_gates),
    (
        test_theorems.test_theorem_3_1,
        wrap(test_theorems, "build_network", lambda _, p, depth: build_network(p, depth + 1)),
    ),
    (test_theorems.test_theorem_3_1_with_no_flat_tail, no_gradients),
    (test_theorems.test_theorem_3_1_on_the_whole_line, no_gradients),
    (test_theorems.test_theorem_3_1_on_the_whole_square, halved_values),
    (
        test_theorems.test_theorem_3_1_on_a_long_line,
        wrap(
            builders,
            "bank_terms",
            lambda bank, *_: ([], [v / 2 if abs(v) > 1 else v for v in bank[1]]),
        ),
    ),
    (
        test_theorems.test_least_depth,
        wrap(detectors, "place_step", lambda step, *_: step and (step[0], 0.0)),
    ),
    (test_theorems.test_least_depth_of_a_grid, wrap(detectors, "place_step", lambda *_: None)),
    (test_networks.test_skipping, boxes_of_one_row),
    (test_networks.test_remnant, boxes_of_one_row),
    (test_networks.test_step_bounds, wrap(step_bounds, "_sides", lambda sides, *_: sides[:1])),
    (test_networks.test_bounds_on_the_activation, halved_maxima),
    (test_theorems.test_theorem_3_2, one_loss),
    (test_theorems.test_theorem_3_2, unwiped),
    (test_theorems.test_theorem_3_2_on_every_gradient, one_loss),
    (test_gadgets.test_selector, unwiped),
    (test_theorems.test_lemma_3_4, wrap(test_theorems, "build_value_network", leaky)),
    (test_theorems.test_lemma_3_4_on_the_whole_line, halved_values),
    (
        test_theorems.test_lemma_3_5,
        wrap(
            test_theorems,
            "build_gradient_network",
            lambda network, *_: with_output(network, bias=[2.0**-9]),
        ),
    ),
    (test_theorems.test_lemma_3_5_on_the_whole_line, no_gradients),
    (test_theorems.test_composition, swapped),
    (test_theorems.test_composition_on_the_whole_line, swapped),
    (test_networks.test_necessity, unsigned_products),
    (
        test_networks.test_necessity,
        wrap(test_networks, "backward", lambda g, n, x, y: np.where(np.any(y), g, 1.0)),
    ),
    (
        test_networks.test_distinguishability,
        wrap(test_networks, "forward", lambda f, n, x: f + np.sum(x, 1)[:, None]),
    ),
    (test_networks.test_engines_agree, reversed_sums),
    (test_conditions.test_separation, flattened),
    (test_conditions.test_gain, flattened),
    (test_conditions.test_delivery, flattened),
    (
        test_gadgets.test_flat_tail,
        wrap(
            test_gadgets,
            "operating_points",
            lambda points, _: dataclasses.replace(points, dead=-4.0),
        ),
    ),
    (test_gadgets.test_twin, wrap(test_gadgets, "twinned", lambda terms, *_: terms[:1])),
    (test_gadgets.test_nor, weak_gates),
    (
        test_gadgets.test_threshold,
        wrap(
            detectors, "plan_threshold", lambda plan, *_: plan and plan._replace(third_weight=1.0)
        ),
    ),
    (
        test_gadgets.test_detector,
        wrap(detectors.Detectors, "mismatches", lambda signals, *_: signals[:-1]),
    ),
    (
        test_gadgets.test_transfer,
        wrap(
            weights,
            "transfer",
            lambda chosen, *_: chosen and (*chosen[:-1], ELU.format.next_down(chosen[-1])),
        ),
    ),
    (
        test_gadgets.test_carrier,
        wrap(
            gradients,
            "_plan_path",
            lambda path, *_: path and path._replace(relay_weights=(1.0,) * len(path.relay_weights)),
        ),
    ),
]


@pytest.fixture(autouse=True)
def _forget_faulty_plans():
    yield
    weights.transfer.cache_clear()
    detectors.signal_level.cache_clear()
    support._try_mirror_images.cache_clear()
    support.supported_upstream_bound.cache_clear()


IN_FLOAT32 = [test_theorems.test_least_depth_of_a_grid]
# These fail in the same way on a smaller domain.
ON_A_SMALLER_DOMAIN = [
    test_theorems.test_theorem_3_1_on_the_whole_square,
    test_theorems.test_theorem_3_2_on_every_gradient,
]


def outcome(test):
    activation = get_activation("elu", "float32") if test in IN_FLOAT32 else ELU
    return failure_of(test, cell_of(test, activation), effort=10)


@pytest.mark.parametrize(("test", "fault"), FAULTS, ids=[test.__name__ for test, _ in FAULTS])
def test_the_property_is_refuted(test, fault, monkeypatch):
    if test in ON_A_SMALLER_DOMAIN:
        monkeypatch.setattr(test_theorems, "input_bound", lambda _: 2.0**-7)
    with monkeypatch.context() as broken:
        fault(broken)
        result, message = outcome(test)
    assert result.verdict == "refuted", message
    assert "ready to paste" in message
    assert len(message) < 4000


def test_every_property_has_a_fault():
    """The files named here have their faults in other files of this folder."""
    names = ("robustness", "iterates", "matmuls", "lemmas", "latched", "portable")
    names += ("bounds", "builders", "enclosure")
    elsewhere = {f"fpcheck.props.test_{name}" for name in names}
    assert modules_with_other_properties(test for test, _ in FAULTS) == elsewhere


def test_a_refusal_by_the_builder_fails_as_unknown(monkeypatch):
    def refuse(*_):
        raise NotCovered("too hard")

    monkeypatch.setattr(test_theorems, "build_network", refuse)
    result, message = outcome(test_theorems.test_theorem_3_1)
    assert (result.verdict, "too hard" in message) == ("unknown", True)


@pytest.mark.parametrize("test", [test_conditions.test_separation, test_conditions.test_delivery])
def test_a_search_that_finds_no_unit_fails_as_unknown(test, monkeypatch):
    monkeypatch.setattr(first_units, "is_tame", lambda _, bound, w, b: np.zeros(len(w), bool))
    result, message = outcome(test)
    assert (result.verdict, "no unit was found" in message) == ("unknown", True)
