"""Faulty certifiers and iterators, each caught by a property."""

import numpy as np
import pytest
from property_runs import cell_of, failure_of, modules_with_other_properties

from fpcheck.harness.claims import Refuted
from fpcheck.props import test_bounds, test_iterates, test_robustness
from fpcheck.reference import Arithmetic, Certifier, Layer, Network, get_activation
from fpcheck.reference.robustness import (
    attacks,
    binades,
    certificates,
    declared_runs,
    layers,
    runs,
    upward,
)
from fpcheck.reference.robustness.upward import Bound, row_norms


def measure_without_bias(layer, inputs):
    return layers.measure(layer._replace(bias=0 * layer.bias), inputs)


def overflow_only_warns(patch):
    """The flag `no_overflow` is right, but an overflow does not shrink the certified radius."""
    real = Certifier._certify

    def unlimited_radii(runs, layer, centre, spread):
        return [np.inf + centre.bulk]

    def certify(self, *arguments):
        no_overflow = real(self, *arguments).no_overflow
        with pytest.MonkeyPatch.context() as blind:
            blind.setattr(certificates, "overflow_radii", unlimited_radii)
            return real(self, *arguments)._replace(no_overflow=no_overflow)

    patch.setattr(Certifier, "_certify", certify)


def no_output_bias_term(patch):
    def logit_sizes(runs, layer, centre, spread):
        return layers.unit_sizes(runs, layer, measure_without_bias(layer, centre.inputs), spread)

    patch.setattr(certificates, "unit_sizes", logit_sizes)


def measures_without_biases(patch):
    patch.setattr(certificates, "measure", measure_without_bias)


def ignores_rounding(patch):
    patch.setattr(runs.Runs, "accumulation_error", lambda _, terms, sizes: sizes.bulk * 0.0)


def ignores_flushing(patch):
    patch.setattr(layers, "flushable_products", lambda *_, **__: Bound(0.0))


def ignores_the_last_rounding(patch):
    patch.setattr(runs.Runs, "error", runs.Runs.accumulation_error)


def ignores_ties(patch):
    patch.setattr(runs.Runs, "tie_gap", lambda _, size, horizon: size * 0.0)


def stays_in_its_binade(patch):
    def length(centres, distance, horizon):
        return Bound(row_norms(binades.floors(np.maximum(centres, 0)))[:, None])

    patch.setattr(layers, "floor_length", length)
    patch.setattr(binades, "floor_length", length)


def halves_the_ulp_of_a_tie(patch):
    patch.setattr(runs, "floors", lambda sizes: binades.floors(sizes) / 2)


def takes_a_cut_for_a_rounding(patch):
    patch.setattr(declared_runs.DeclaredRuns, "accumulation_error", runs.Runs.accumulation_error)


def covers_one_instruction(patch):
    real = declared_runs._declarations
    patch.setattr(declared_runs, "_declarations", lambda *arguments: real(*arguments)[-1:])


def ignores_narrow_operands(patch):
    patch.setattr(layers, "conversion_error", lambda *_, **__: Bound(0.0))


def plain_svd(patch):
    patch.setattr(test_robustness, "spectral_norm", lambda matrix: float(np.linalg.norm(matrix, 2)))


def ignores_casts(patch):
    patch.setattr(runs.Runs, "cast_error", lambda _, size, root: size * 0.0)


def leaves_its_ball(patch):
    patch.setattr(attacks, "_points_in_ball", lambda _, centre, *rest: 0 * centre[None])
    patch.setattr(attacks, "_is_within", lambda *_: True)


def takes_any_input(patch):
    patch.setattr(Certifier, "_rounded_inputs", lambda _, rows, first: np.zeros_like(rows))


def rounds_to_nearest(patch):
    patch.setattr(upward, "up", np.asarray)


def counts_two_roundings_less(patch):
    patch.setattr(runs, "gamma", lambda count, roundoff: upward.gamma(count - 2, roundoff))


def change_result(patch, function_name, change):
    real = getattr(test_iterates, function_name)
    patch.setattr(test_iterates, function_name, lambda *arguments: change(real(*arguments)))


def takes_any_point_for_within(patch):
    patch.setattr(attacks, "_is_within", lambda *_: True)


def every_tail_is_one_step(patch):
    change_result(patch, "deep_iterate", lambda deep: deep._replace(tail=1))


def no_orbit_leaves(patch):
    change_result(patch, "deep_iterate", lambda deep: deep._replace(outside=0))


def every_state_is_its_own_limit(patch):
    change_result(patch, "deep_iterate", lambda deep: deep._replace(limits=deep.states))


def drops_a_coefficient(patch):
    change_result(
        patch, "fit_or_refute", lambda fit: fit._replace(coefficients=fit.coefficients[:-1])
    )


def drops_a_state_of_the_witness(patch):
    change_result(patch, "fit_or_refute", lambda fit: fit._replace(witness=fit.witness[1:]))


FAULTS = [
    (test_robustness.test_no_overflow, overflow_only_warns),
    (test_robustness.test_certified_ball, overflow_only_warns),
    (test_robustness.test_deviation_bound, no_output_bias_term),
    (test_robustness.test_deviation_bound, measures_without_biases),
    (test_robustness.test_certified_ball, measures_without_biases),
    (test_robustness.test_deviation_bound, ignores_flushing),
    (test_robustness.test_deviation_bound, ignores_the_last_rounding),
    (test_robustness.test_certified_ball, ignores_ties),
    (test_robustness.test_certified_ball, halves_the_ulp_of_a_tie),
    (test_robustness.test_cancelling_bias, ignores_rounding),
    (test_robustness.test_norm_bound, plain_svd),
    (test_robustness.test_declared_certificate, ignores_the_last_rounding),
    (test_robustness.test_cast_inputs, ignores_casts),
    (test_robustness.test_counterexample, leaves_its_ball),
    (test_robustness.test_uncertifiable_input, takes_any_input),
    (test_bounds.test_upward_arithmetic, rounds_to_nearest),
    (test_bounds.test_ball_membership, takes_any_point_for_within),
    (test_bounds.test_whole_ulps, stays_in_its_binade),
    (test_bounds.test_layer_error, counts_two_roundings_less),
    (test_iterates.test_deep_iterate, every_tail_is_one_step),
    (test_iterates.test_deep_iterate, no_orbit_leaves),
    (test_iterates.test_contraction, every_state_is_its_own_limit),
    (test_iterates.test_polynomial_shortcut, drops_a_coefficient),
    (test_iterates.test_polynomial_shortcut, drops_a_state_of_the_witness),
]


@pytest.mark.parametrize(("test", "fault"), FAULTS, ids=lambda function: function.__name__)
def test_the_property_is_refuted(test, fault, monkeypatch):
    fault(monkeypatch)
    cell = cell_of(test, get_activation("relu", "e4m3"))
    result, message = failure_of(test, cell, effort=20, shrinks=False)
    assert (result.verdict, "ready to paste" in message) == ("refuted", True)


FAULTS_ON_UNITS = [
    ("bfloat16", takes_a_cut_for_a_rounding),
    ("float16", covers_one_instruction),
    ("float32", ignores_narrow_operands),
]


@pytest.mark.parametrize(("fmt", "fault"), FAULTS_ON_UNITS)
def test_a_tensor_core_breaks_a_faulty_certificate(fmt, fault, monkeypatch):
    fault(monkeypatch)
    test = test_robustness.test_tensor_core_certificate
    result, _ = failure_of(
        test, cell_of(test, get_activation("relu", fmt)), effort=20, shrinks=False
    )
    assert result.verdict == "refuted"


def test_a_ball_that_reaches_the_next_binade_pays_its_ulp(monkeypatch):
    """1.125 · 1.75 is under 2, and 1.125 · 1.875 rounds down to 2 by nearly half an ulp."""
    hidden, last = Layer.from_dense([[1.125]], [0]), Layer.from_dense([[1], [0]], [-2, -1])
    case = Network(get_activation("relu", "e4m3"), [hidden, last]), Arithmetic("float32")
    assert test_robustness.test_deviation_bound(*case, [1.75], 0.125, [[1.875]]) == 2
    stays_in_its_binade(monkeypatch)
    with pytest.raises(Refuted):
        test_robustness.test_deviation_bound(*case, [1.75], 0.125, [[1.875]])


def test_every_property_has_a_fault():
    with_faults = {test for test, _ in FAULTS} | {test_robustness.test_tensor_core_certificate}
    assert not modules_with_other_properties(with_faults) & {
        test_robustness.__name__,
        test_bounds.__name__,
        test_iterates.__name__,
    }
